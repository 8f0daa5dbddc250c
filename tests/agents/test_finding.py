import os

import pytest

from tests.agents.samples import SECONDS, pi_session, write_lines
from wirewitness import agents

ROLLOUT = "sessions/2027/01/02/rollout-1.jsonl"
PLACES = [
    ("pi", {}, "home/.pi/agent/sessions/--p--/a.jsonl"),
    ("pi", {"PI_CODING_AGENT_DIR": "~/x"}, "home/x/sessions/--p--/a.jsonl"),
    ("pi", {"PI_CODING_AGENT_SESSION_DIR": "x"}, "cwd/x/a.jsonl"),
    ("pi --session-dir x", {}, "cwd/x/a.jsonl"),
    ("pi --session=a.jsonl", {}, "cwd/a.jsonl"),
    ("env PI_CODING_AGENT_SESSION_DIR=x pi", {}, "cwd/x/a.jsonl"),
    ("claude", {}, "home/.claude/projects/-p/a.jsonl"),
    ("claude", {"CLAUDE_CONFIG_DIR": "x"}, "cwd/x/projects/-p/a.jsonl"),
    ("codex", {}, f"home/.codex/{ROLLOUT}"),
    ("codex", {"CODEX_HOME": "x"}, f"cwd/x/{ROLLOUT}"),
    ("gemini", {}, "home/.gemini/tmp/p/chats/session-1.jsonl"),
    ("gemini", {"GEMINI_CLI_HOME": "x"}, "cwd/x/.gemini/tmp/p/chats/session-1.json"),
    ("qwen", {}, "home/.qwen/projects/-p/chats/a.jsonl"),
    ("qwen", {"QWEN_HOME": "x", "QWEN_RUNTIME_DIR": "y"}, "cwd/y/projects/-p/chats/a.jsonl"),
    ("opencode", {}, "home/.local/share/opencode/opencode.db"),
    ("opencode", {"XDG_DATA_HOME": "x", "OPENCODE_DB": "a.db"}, "cwd/x/opencode/a.db"),
    ("hermes", {}, "home/.hermes/state.db"),
    ("hermes -p work", {"HERMES_HOME": "x"}, "cwd/x/profiles/work/state.db"),
    ("llm", {}, "home/.config/io.datasette.llm/logs.db"),
    ("llm", {}, "home/Library/Application Support/io.datasette.llm/logs.db"),
    ("llm", {"LLM_USER_PATH": "x"}, "cwd/x/logs.db"),
    ("llm -d a.db", {}, "cwd/a.db"),
    ("shipit chat --session-dir x", {}, "cwd/x/a.json"),
    ("python agent.py", {}, "home/.shipit/sessions/a.json"),
    ("./wrapper.sh", {}, "home/.claude/projects/-p/a.jsonl"),
]


@pytest.fixture
def find(tmp_path):
    def find(command, env=(), since=0, until=None, headers=()):
        env = {"HOME": str(tmp_path / "home"), **dict(env)}
        where = {"command": command.split(), "cwd": tmp_path / "cwd", "env": env}
        return agents.find_transcripts(**where, since=since, until=until, headers=headers)

    return find


@pytest.mark.parametrize(("command", "env", "place"), PLACES)
def test_where_each_agent_saves(tmp_path, find, command, env, place):
    assert find(command, env) == []
    path = write_lines(tmp_path / place, [])
    assert find(command, env) == [path]


def test_a_folder_named_in_the_settings(tmp_path, find):
    write_lines(tmp_path / "cwd/.pi/settings.json", [{"sessionDir": "x"}])
    path = write_lines(tmp_path / "cwd/x/a.jsonl", [])
    assert find("pi") == [path]


def test_the_command_or_the_requests_tell_the_agent(tmp_path, find):
    pi = write_lines(tmp_path / "home/.pi/agent/sessions/p/a.jsonl", [])
    claude = write_lines(tmp_path / "home/.claude/projects/p/a.jsonl", [])
    assert find("npx -y @mariozechner/pi-coding-agent@0.73.1") == [pi]
    assert find("make", headers=(("User-Agent", "claude-cli/2.1"),)) == [claude]
    assert find("make") == [claude, pi]


def test_only_files_that_overlap_the_run(tmp_path, find):
    path = write_lines(tmp_path / "home/.pi/agent/sessions/p/a.jsonl", pi_session())
    os.utime(path, (SECONDS + 100, SECONDS + 100))
    assert find("pi", since=SECONDS + 50, until=SECONDS + 60) == [path]
    assert find("pi", since=SECONDS + 110) == []
    assert find("pi", since=SECONDS - 60, until=SECONDS - 50) == []


def test_a_database_counts_as_written_when_its_wal_is(tmp_path, find):
    path = write_lines(tmp_path / "home/.hermes/state.db", [])
    os.utime(path, (1, 1))
    assert find("hermes", since=100) == []
    write_lines(tmp_path / "home/.hermes/state.db-wal", [])
    assert find("hermes", since=100) == [path]
