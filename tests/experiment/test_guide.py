"""The guide's commands, as written, with the real pi. A scripted model answers on loopback."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripts import install_agents
from tests.agents import real
from tests.support import ROOT, cli
from tests.trials import model, recording
from wirewitness import experiment
from wirewitness.experiment.spec import read_spec
from wirewitness.playback import Provider

GUIDE = (ROOT / "docs/investigation.md").read_text(encoding="utf-8")
STEPS = [
    step.split("\n", 1)
    for block in re.findall(r"```console\n(.*?)```", GUIDE, re.DOTALL)
    for step in re.split(r"(?m)^\$ ", block)[1:]
]


def pattern(shown):
    """What the guide shows, with any figures, any spacing and anything at each ellipsis."""
    words = [re.sub(r"\d[\d,]*", r"[\\d,]+", re.escape(word)) for word in shown.split()]
    return r"\s*".join(words).replace("…", ".*?")


@pytest.mark.skipif(not shutil.which("sh"), reason="needs sh")
def test_the_guides_commands_print_what_it_shows(tmp_path, private_home):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    folders = [Path(real.program("pi-1", "pi")).parent, Path(sys.executable).parent]
    path = os.pathsep.join([*map(str, folders), install_agents.search_path(os.environ["PATH"])])
    env = {"HOME": str(private_home), "PATH": path, "LANG": "C.UTF-8", "PI_OFFLINE": "1"}
    script = "".join(f"{command} >{n}.txt 2>&1\n" for n, (command, _) in enumerate(STEPS))
    with real.loopback_only(), Provider(model(lambda it: 0 if it.system else 900)) as provider:
        models = tmp_path / "examples/local/models.json"
        models.write_text(models.read_text().replace("http://127.0.0.1:11500", provider.url))
        command = ["sh", "-e", "-c", script]
        subprocess.run(command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, check=True)
    for number, (command, shown) in enumerate(STEPS):
        output = (tmp_path / f"{number}.txt").read_text(encoding="utf-8")
        assert re.search(pattern(shown), output, re.DOTALL), f"{command}\n{output}"


def test_levels_that_an_agent_sends_alike_are_found_without_statistics(tmp_path, monkeypatch):
    folder = Path(real.program("pi")).parent
    path = os.pathsep.join([str(folder), install_agents.search_path(os.environ["PATH"])])
    monkeypatch.setenv("PATH", path)
    monkeypatch.chdir(tmp_path)
    with real.loopback_only(), Provider(model(lambda prompt: 200)) as provider:
        options = ["--url", provider.url, "--trials", 1, "--out", "levels", "--yes"]
        done = cli("experiment", ROOT / "examples/levels.toml", *options)
    assert done.exit_code == 0, done.output
    (group,) = experiment.load(tmp_path / "levels").same_requests
    assert [name.config for name in group] == ["minimal", "low", "medium", "high"]
    assert "B sets enable_thinking true → false" in done.stdout


def test_the_spec_in_the_reference_is_valid(tmp_path):
    recording(tmp_path).path.rename(tmp_path / "agent")
    page = (ROOT / "docs/experiments.md").read_text(encoding="utf-8")
    (tmp_path / "spec.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    ((a, b),) = read_spec(tmp_path / "spec.toml").families[0]
    assert (a.config, b.config) == ("budget 1024", "budget 8192")
