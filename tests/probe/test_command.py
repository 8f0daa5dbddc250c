import json
import shlex
import sys
from xml.etree import ElementTree

import pytest

from tests.agents import real
from tests.support import wirewitness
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
    assert "failed 1 of 2 checks (1 bug); 1 skipped" in done.stdout
    assert "hunter2" not in done.stdout

    _, name, *words = shlex.split(rows["repeat"])
    again = json.loads(wirewitness(name, "--json", *words, cwd=tmp_path).stdout)
    assert [(each["name"], each["result"]) for each in again["checks"]] == [("reasoning", "fail")]


def test_markdown_and_junit(lossy, tmp_path):
    done = wirewitness("probe", *THREE, "--markdown", "--junit", "a.xml", *lossy, cwd=tmp_path)
    assert "#### thinking lost on disk" in done.stdout
    assert "- **skipped** 1: not sent in openai-chat" in done.stdout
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


GATEWAY = ["--gateway", "http://127.0.0.1:1/v1/messages"]
BAD = {
    "no command": ([], "Give the agent's command"),
    "no such program": (["--", "no-such-agent"], "no such command"),
    "no such check": (["--check", "nope", "--", sys.executable], "no check called 'nope'"),
    "bad arguments": (["--tool", "sh=[", "--", sys.executable], "not a JSON object"),
    "no place for a prompt": (["--resume", "-c", "--", sys.executable], "lacks the word {prompt}"),
    "an open quote": (["--resume", "'", "--", sys.executable], "No closing quotation"),
    "a model for an agent": (["--model", "m", "--", sys.executable], "go with --gateway"),
    "no model": ([*GATEWAY, "--", sys.executable], "needs --model"),
    "no endpoint": (["--gateway", "http://127.0.0.1:1", "--", sys.executable], "no dialect"),
    "no URL": (["--gateway", "4000", "--", sys.executable], "http:// URL"),
    "no header": ([*GATEWAY, "--header", "x", "--", sys.executable], "NAME: VALUE"),
    "a folder in use": (["--out", "..", "--", sys.executable], "already in use"),
}


@pytest.mark.parametrize(("arguments", "message"), BAD.values(), ids=list(BAD))
def test_bad_usage_leaves_nothing_behind(arguments, message, tmp_path, private_home):
    done = wirewitness("probe", *arguments, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not (private_home / "captures").exists()


REAL = {
    "pi": (["-p", "hi"], {"signature": "pass", "large-integer": "fail", "resume": "pass"}),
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
