import gzip
import json
import os
from pathlib import Path

import pytest

from tests.agents.samples import SECONDS, pi_reply, pi_session, text, write_lines, write_tables
from wirewitness import agents
from wirewitness.agents import finding, traces
from wirewitness.agents.transcript import WireCall
from wirewitness.basics.zstd import zstd
from wirewitness.model import Message, Reply, Text

QUESTION, ANSWER = "Which drink is the cheapest?", '"抹茶ラテがいちばん安いです"'
WIRE = [WireCall((Message("user", (Text(QUESTION),)),), Reply((Text(ANSWER),)))]
ASKED, ANSWERED = {"role": "user", "content": QUESTION}, {"role": "assistant", "content": ANSWER}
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
    ("copilot", {"COPILOT_HOME": "x"}, "cwd/x/session-state/1/events.jsonl"),
    ("crush -D x run", {}, "cwd/x/crush.db"),
    ("aider", {}, "cwd/.aider.chat.history.md"),
    ("python agent.py", {}, "home/.shipit/sessions/a.json"),
    ("./wrapper.sh", {}, "home/.claude/projects/-p/a.jsonl"),
]


@pytest.fixture
def find(tmp_path):
    def find(command, env=(), since=0, **more):
        env = {"HOME": str(tmp_path / "home"), **dict(env)}
        where = {"command": command.split(), "cwd": tmp_path / "cwd", "env": env}
        return agents.find_transcripts(**where, since=since, **more).paths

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


def test_a_session_that_went_on_later_counts_if_it_holds_the_run(tmp_path, find):
    folder = tmp_path / "home/.pi/agent/sessions/p"
    ours = write_lines(folder / "a.jsonl", pi_session(pi_reply(text(ANSWER))))
    for path in (ours, write_lines(folder / "b.jsonl", pi_session())):
        os.utime(path, (SECONDS + 1000, SECONDS + 1000))
    assert find("pi", since=SECONDS, until=SECONDS + 10, wire=WIRE) == [ours]
    assert find("pi", since=SECONDS + 1010, wire=WIRE) == []


def test_a_database_counts_as_written_when_its_wal_is(tmp_path, find):
    path = write_lines(tmp_path / "home/.hermes/state.db", [])
    os.utime(path, (1, 1))
    assert find("hermes", since=100) == []
    write_lines(tmp_path / "home/.hermes/state.db-wal", [])
    assert find("hermes", since=100) == [path]


@pytest.mark.parametrize(
    "place",
    [
        "cwd/chat.json",
        "cwd/data/runs/1/chat.json",
        "home/chat.json",
        "home/.app/a/b/c/d/e/f/g/chat",
        "home/.config/app/chat.json",
        "home/.local/share/app/chat.json",
        "home/Library/Application Support/app/chat.json",
        "home/AppData/Roaming/app/chat.json",
        "cwd/../data/app/chat.json",
    ],
)
def test_an_unknown_agent_is_found_wherever_programs_keep_data(tmp_path, find, place):
    path = write_lines(Path(os.path.normpath(tmp_path / place)), [ANSWERED])
    write_lines(tmp_path / "cwd/settings.json", [{"theme": "dark"}])
    assert find("app", {"XDG_DATA_HOME": str(tmp_path / "data")}, wire=WIRE) == [path]


SAVED = json.dumps([ANSWERED]).encode()
FORMS = {
    "escaped": lambda path: path.write_bytes(SAVED),
    "escaped twice": lambda path: path.write_text(json.dumps({"state": SAVED.decode()})),
    "gzip": lambda path: path.write_bytes(gzip.compress(SAVED)),
    "UTF-16": lambda path: path.write_text(SAVED.decode(), encoding="utf-16"),
    "zstd in a row": lambda path: write_tables(path, rows=[{"data": zstd.compress(SAVED)}]),
    "prose": lambda path: path.write_text(f"> {QUESTION}\n{ANSWER}", encoding="utf-8"),
    "the question alone": lambda path: write_lines(path, [ASKED]),
}


@pytest.mark.parametrize("write", FORMS.values(), ids=list(FORMS))
def test_a_run_is_recognised_in_any_form(tmp_path, find, write):
    (tmp_path / "cwd").mkdir()
    write(tmp_path / "cwd/saved")
    assert find("app", wire=WIRE) == [tmp_path / "cwd/saved"]


def test_what_only_mentions_the_run_is_not_taken(tmp_path, find):
    write_lines(tmp_path / "home/.zsh_history", [f"app '{QUESTION}'"])
    write_lines(tmp_path / "home/.app/debug.jsonl", [ASKED, ANSWERED])
    write_lines(tmp_path / "home/Documents/chat.json", [ANSWERED])
    write_lines(tmp_path / "cwd/node_modules/x/chat.json", [ANSWERED])
    write_lines(tmp_path / "cwd/ours/report.json", [ANSWERED])
    for name in ("log", "index"):
        write_lines(tmp_path / "cwd/capture" / name, [ANSWERED])
    assert find("app", wire=WIRE, ours=[tmp_path / "cwd/ours"]) == []

    write_lines(tmp_path / "cwd/answer.txt", [ANSWER])
    write_lines(tmp_path / "cwd/chat.json", [ASKED, ANSWERED])
    found = find("app", wire=WIRE, ours=[tmp_path / "cwd/ours"])
    assert [path.name for path in found] == ["chat.json", "debug.jsonl"]


def test_a_message_too_short_to_tell_comes_with_its_neighbours(tmp_path, find):
    paths = [
        write_lines(tmp_path / f"cwd/parts/msg_{number}/part.json", [message])
        for number, message in enumerate([ANSWERED, {"role": "assistant", "content": "4"}])
    ]
    assert find("app", wire=WIRE) == paths


def test_no_unchanged_file_is_read(tmp_path, find, monkeypatch):
    old, new = (write_lines(tmp_path / "home/.app" / name, [ANSWERED]) for name in ("old", "new"))
    os.utime(old, (1, 1))
    read, tail = [], traces._tail
    monkeypatch.setattr(traces, "_tail", lambda path: read.append(path.name) or tail(path))
    assert find("app", since=100, wire=WIRE) == [new]
    assert "old" not in read


def test_the_search_is_bounded_and_says_so(tmp_path, monkeypatch):
    def search():
        where = {"cwd": tmp_path, "env": {"HOME": str(tmp_path)}}
        return agents.find_transcripts(command=["app"], **where, since=100, wire=WIRE)

    for number in range(400):
        os.utime(write_lines(tmp_path / f".big/{number // 20}/{number}", []), (1, 1))
    monkeypatch.setattr(finding, "GLANCE", 100)
    monkeypatch.setattr(finding, "ENTRY_LIMIT", 100)
    write_lines(tmp_path / ".prompts/history.json", [ASKED])
    assert search() == ([], [tmp_path], False)
    path = write_lines(tmp_path / ".small/chat.json", [ANSWERED])
    assert search() == ([path], [tmp_path], True)


def test_a_known_agent_that_saves_elsewhere_is_searched_for(tmp_path, find):
    write_lines(tmp_path / "home/.pi/agent/sessions/p/other.jsonl", pi_session())
    write_lines(tmp_path / "home/.pi/prompts.jsonl", [ASKED])
    path = write_lines(tmp_path / "cwd/saved.jsonl", pi_session(pi_reply(text(ANSWER))))
    assert find("pi", wire=WIRE) == [path]
