import json
import shlex
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.agents import real
from tests.launch.agent import wait_for
from tests.support import WIREWITNESS, wirewitness
from wirewitness.probe import CHECKS

THREE = ["--check", "text", "--check", "reasoning", "--check", "thinking"]


@pytest.fixture
def lossy(client):
    command = client("chat", "drop-reasoning", "--api-key", "hunter2", saves="chat.jsonl").command
    return ["--transcript", "chat.jsonl", "--", *command]


def test_the_terminal_gives_cause_capture_and_command(lossy, tmp_path):
    done = wirewitness("probe", *THREE, "--out", "out", *lossy, cwd=tmp_path)
    rows = dict(line.split(maxsplit=1) for line in done.stdout.splitlines() if line[:1] == " ")
    assert done.returncode == 1
    assert "field-ignored" in rows["cause"]
    assert rows["capture"] == str(tmp_path.resolve() / "out" / "reasoning")
    assert "failed 1 of 2 checks; 1 skipped" in done.stdout
    assert "hunter2" not in done.stdout

    _, name, *words = shlex.split(rows["repeat"])
    again = json.loads(wirewitness(name, "--json", *words, cwd=tmp_path).stdout)
    assert [(each["name"], each["result"]) for each in again["checks"]] == [("reasoning", "fail")]


def test_markdown_and_junit(lossy, tmp_path):
    done = wirewitness("probe", *THREE, "--markdown", "--junit", "a.xml", *lossy, cwd=tmp_path)
    assert "| `reasoning` | **fail** | thinking lost on disk (field-ignored) |" in done.stdout
    assert "captures" not in done.stdout
    suite = ElementTree.parse(tmp_path / "a.xml").getroot()
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert "--check reasoning" in suite.find("testcase[@name='reasoning']/failure").text


def test_junit_is_red_where_nothing_was_judged(tmp_path):
    done = wirewitness("probe", "--junit", "a.xml", "--", sys.executable, "-c", "", cwd=tmp_path)
    assert (done.returncode, ElementTree.parse(tmp_path / "a.xml").getroot().get("errors")) == (
        3,
        "1",
    )


def test_list():
    listed = json.loads(wirewitness("probe", "--list", "--json").stdout)["checks"]
    assert [check["name"] for check in listed] == list(CHECKS)


BAD = {
    "no command": ([], "Give the agent's command"),
    "no such program": (["--", "no-such-agent"], "no such command"),
    "no such check": (["--check", "nope", "--", sys.executable], "no check called 'nope'"),
    "a folder in use": (["--out", "..", "--", sys.executable], "already in use"),
}


@pytest.mark.parametrize(("arguments", "message"), BAD.values(), ids=list(BAD))
def test_bad_usage_leaves_nothing_behind(arguments, message, tmp_path, private_home):
    done = wirewitness("probe", *arguments, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not (private_home / "captures").exists()


def test_a_probe_that_is_stopped_puts_the_users_file_back(tmp_path):
    (tmp_path / "chat.jsonl").write_text("mine")
    agent = "import time; open('chat.jsonl', 'w'); open('started', 'w'); time.sleep(600)"
    arguments = ["probe", "--transcript", "chat.jsonl", "--", sys.executable, "-c", agent]
    with subprocess.Popen([*WIREWITNESS, *arguments], cwd=tmp_path) as process:
        wait_for((tmp_path / "started").exists)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130
    assert (tmp_path / "chat.jsonl").read_text() == "mine"


REAL = {
    "pi": (["-p", "hi"], {"signature": "pass", "large-integer": "fail", "refusal": "skipped"}),
    "llm": (["hi"], {"encrypted-reasoning": "pass", "cut-stream": "fail"}),
}


@pytest.mark.parametrize("name", REAL)
def test_a_real_agent_needs_no_set_up(name, tmp_path):
    arguments, expected = REAL[name]
    path = {"PATH": real.prepare(name, tmp_path, "").env["PATH"], "HOME": str(tmp_path)}
    checks = [word for check in expected for word in ("--check", check)]
    with real.loopback_only():
        command = ["--json", *checks, "--", real.program(name), *arguments]
        done = wirewitness("probe", *command, cwd=tmp_path, env=path)
    assert {each["name"]: each["result"] for each in json.loads(done.stdout)["checks"]} == expected
