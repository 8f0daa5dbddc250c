"""The user's files come through a probe whole, whatever happens to the probe."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.launch.agent import wait_for
from tests.support import WIREWITNESS, posix_only
from wirewitness.basics.errors import UserError
from wirewitness.probe import Target, probe
from wirewitness.probe.context import Markers
from wirewitness.probe.originals import SPARE, Originals

HISTORY = b'{"role": "user", "content": "three months of my own chat"}\n'
MARKER = "probe0123456789"


def mine(folder, *names):
    for name in names:
        file = folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(HISTORY)
        file.chmod(0o640)
        os.utime(file, (1e9, 1e9))


def state(file):
    return file.read_bytes(), file.stat().st_mode, file.stat().st_mtime_ns


def tree(folder):
    return {path: path.is_file() and state(path) for path in folder.rglob("*")}


def outcomes(card):
    return [result.outcome for result in card.results]


@pytest.mark.parametrize("named", [["logs/chat.jsonl"], ["logs"], ["."], []], ids=str)
def test_the_project_is_left_as_it_was_and_its_history_is_in_no_capture(named, client, tmp_path):
    project = tmp_path / "project"
    mine(project, "logs/chat.jsonl", "logs/notes.txt")
    before = tree(project)
    paths = [Path(name) for name in named]
    target = client(
        "chat", "drop-reasoning", saves="logs/chat.jsonl", cwd=project, transcripts=paths
    )
    card = probe(target, tmp_path / "out", ["text", "reasoning"])
    assert (outcomes(card), tree(project)) == (["pass", "fail"], before)
    saved = [file for file in card.folder.glob("*/saved/**/*") if file.is_file()]
    assert [file.name for file in saved] == ["chat.jsonl"] * 2
    assert not any(b"three months" in file.read_bytes() for file in saved)


def test_a_transcript_in_the_real_home_means_the_throwaway_one(client, tmp_path, private_home):
    mine(private_home, ".agent/chat.jsonl")
    before = tree(private_home / ".agent")
    target = client(saves="~/.agent/chat.jsonl", transcripts=[private_home / ".agent/chat.jsonl"])
    assert outcomes(probe(target, tmp_path / "out", ["text"])) == ["pass"]
    assert tree(private_home / ".agent") == before


# It overwrites a path that nothing in its command shows, as a setting would have it do.
OVERWRITER = """
import json, urllib.request
from pathlib import Path
question = {{"role": "user", "content": "hi"}}
body = json.dumps({{"model": "m", "messages": [question]}}).encode()
url, headers = "https://provider.test/v1/chat/completions", {{"content-type": "application/json"}}
response = urllib.request.urlopen(urllib.request.Request(url, body, headers))
text = json.dumps([question, json.load(response)["choices"][0]["message"]])
for name in {paths!r}:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
"""


def overwriter(folder, *paths):
    script = folder / "agent.py"
    script.write_text(OVERWRITER.format(paths=[str(path) for path in paths]))
    return [sys.executable, "-I", "agent.py"]


@pytest.mark.parametrize("saves", ["chat.json", "new/session/chat.json"])
def test_what_the_agent_writes_at_an_absolute_path_is_taken_back(saves, tmp_path):
    logs, project = tmp_path / "data" / "logs", tmp_path / "project"
    mine(logs, "chat.json", "other.json")
    project.mkdir()
    before = tree(logs.parent)
    target = Target(overwriter(project, logs / saves), transcripts=[logs], cwd=project)
    card = probe(target, tmp_path / "out", ["text", "markup"])
    assert (outcomes(card), tree(logs.parent)) == (["pass", "pass"], before)


def test_what_the_user_saves_meanwhile_stays(tmp_path):
    logs = tmp_path / "logs"
    mine(logs, "chat.json", "notes.md")
    with Originals(Target(["agent"], [logs], cwd=tmp_path), tmp_path / "out") as originals:
        (logs / "chat.json").write_text(MARKER)
        (logs / "notes.md").write_text("edited")
        (logs / "new.md").write_text("an hour of work")
        assert originals.take_back(MARKER) == {logs / "chat.json": MARKER.encode()}
    files = {file.name: file.read_bytes() for file in logs.iterdir()}
    assert files == {"chat.json": HISTORY, "notes.md": b"edited", "new.md": b"an hour of work"}
    assert (tmp_path / f"logs{SPARE}" / "notes.md").read_bytes() == HISTORY
    assert "notes.md changed during the probe" in originals.warnings[0]


def killed(logs):
    """Leave the spares of a probe that never got to remove them."""
    code = (
        "import os, sys; from pathlib import Path\n"
        "from wirewitness.probe import Target, originals\n"
        "originals.Originals(Target(['agent'], [Path(sys.argv[1])]), Path('out')).__enter__()\n"
        "os._exit(9)"
    )
    assert subprocess.call([sys.executable, "-c", code, logs]) == 9
    return Originals(Target(["agent"], [logs], cwd=logs.parent), logs.parent / "out")


@pytest.mark.parametrize("named", ["logs", "logs/a/chat.jsonl"])
def test_the_next_probe_removes_the_spares_that_hold_nothing_more(named, tmp_path):
    mine(tmp_path / "data", "logs/a/chat.jsonl", "logs/b/notes.part")
    before = tree(tmp_path / "data")
    next_probe = killed(tmp_path / "data" / named)
    (spare,) = [file for file in tmp_path.rglob("chat.jsonl*") if SPARE in str(file)]
    Path(f"{spare}.part{SPARE}").write_bytes(HISTORY[:9])
    with next_probe:
        pass
    assert (tree(tmp_path / "data"), next_probe.warnings) == (before, [])


def test_what_was_appended_since_the_killed_probe_stays(tmp_path):
    mine(tmp_path, "logs/mine.jsonl", "logs/probed.jsonl")
    killed(tmp_path / "logs")
    (tmp_path / "logs/mine.jsonl").write_bytes(HISTORY + b"more of mine\n")
    (tmp_path / "logs/probed.jsonl").write_bytes(HISTORY + f"{Markers().reply}\n".encode())
    after = tree(tmp_path / "logs")
    with Originals(Target(["agent"], [Path("logs")], cwd=tmp_path), tmp_path / "out") as originals:
        pass
    assert (tree(tmp_path / "logs"), list(tmp_path.glob(f"*{SPARE}"))) == (after, [])
    (warning,) = originals.warnings
    assert warning.endswith("probed.jsonl.")


@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_text(MARKER)])
def test_a_spare_that_is_the_only_copy_stops_the_next_probe(harm, tmp_path):
    mine(tmp_path / "data", "logs/chat.json", "logs/other.json")
    killed(tmp_path / "data/logs")
    harm(tmp_path / "data/logs/chat.json")
    left = tree(tmp_path / "data")
    target = Target([sys.executable], [Path("logs")], cwd=tmp_path / "data")
    with pytest.raises(UserError, match=r"An earlier probe left .*chat\.json"):
        probe(target, tmp_path / "out")
    assert tree(tmp_path / "data") == left


def test_a_second_probe_leaves_the_spares_of_a_running_one(tmp_path):
    mine(tmp_path, "chat.json")
    target = Target([sys.executable], [Path("chat.json")], cwd=tmp_path)
    with Originals(target, tmp_path / "first"):
        with pytest.raises(UserError, match="Another probe is using"):
            probe(target, tmp_path / "second")
        assert (tmp_path / f"chat.json{SPARE}").read_bytes() == HISTORY


@posix_only
@pytest.mark.parametrize("seed", range(6))
def test_a_probe_that_is_killed_at_any_moment_harms_no_file(seed, tmp_path, private_home):
    """The moment is drawn after one of the probe's stages. Any moment at all has to pass."""
    chance = random.Random(seed)
    project, out, setting = tmp_path / "project", tmp_path / "out", private_home / ".a/chat.json"
    mine(project, "logs/chat.json", "logs/notes.md", "unnamed.json")
    mine(private_home, ".a/chat.json")
    command = overwriter(project, setting, "logs/chat.json", "unnamed.json")
    before = {file: was for file, was in tree(project).items() if was}
    options = ["--out", out, "--transcript", "logs", "--transcript", setting]
    env = os.environ | {"TMPDIR": str(tmp_path)}
    was = state(setting)
    with subprocess.Popen(
        [*WIREWITNESS, "probe", *options, "--", *command], cwd=project, env=env
    ) as process:
        stage = [out, out / "text", out / "text" / "stdout"][seed % 3]
        wait_for(lambda: stage.exists() or process.poll() is not None)
        time.sleep(chance.uniform(0, 0.4))
        agents = psutil.Process(process.pid).children(recursive=True)
        for number in chance.choice([[signal.SIGKILL], [signal.SIGINT, signal.SIGINT]]):
            process.send_signal(number)
            time.sleep(chance.uniform(0, 0.02))
        process.kill()
    for agent in agents:
        with suppress(psutil.NoSuchProcess):
            agent.kill()
    assert {file: state(file) for file in before} == before
    # Nothing can keep an agent from a path that it has in a setting, so that file has a spare.
    assert was in [state(file) for file in setting.parent.iterdir()]
