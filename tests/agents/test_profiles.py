"""Profiles: a user's own, and what is said about one that is wrong."""

from pathlib import Path

import pytest

from wirewitness import agents
from wirewitness.basics.errors import UserError
from wirewitness.model import Message, Prompt, Text

DIARY = """
format = "pi"
commands = ["Diary-CLI"]
saves = ["~/.diary/**/*.jsonl", "$DIARY_HOME/*.jsonl"]

[[side_calls]]
kind = "title"
headers.X-Purpose = '^name$'
last_text = '^Name it'
"""


@pytest.fixture
def keep(tmp_path, monkeypatch):
    def keep(name, content):
        (tmp_path / name).write_bytes(content)
        agents.registry._listings.cache_clear()

    monkeypatch.setenv("WIREWITNESS_PROFILES", str(tmp_path))
    yield keep
    agents.registry._listings.cache_clear()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_profile_makes_an_agent_known(keep, encoding):
    keep("Diary.TOML", DIARY.replace("\n", "\r\n").encode(encoding))
    diary = agents.of_command(["npx", "diary-cli"])
    assert (diary.name, diary.home_variables) == ("diary", {"DIARY_HOME"})
    assert diary.readers == agents.named("pi").readers
    assert agents.of_path(Path("/backup/.diary/2027/01/a.jsonl")) is diary
    prompt = Prompt(messages=(Message("user", (Text("Name it."),)),))
    assert diary.side_call((("x-purpose", "name"),), prompt) == "title"
    assert diary.side_call((), prompt) is None


def test_a_users_profile_replaces_ours(keep):
    keep("crush.toml", b'commands = ["my-crush"]')
    assert [agent.commands for agent in agents.all_agents() if agent.name == "crush"] == [
        ("my-crush",)
    ]


MISTAKES = {
    "save = []": "Did you mean 'saves'",
    'saves = "~/x"': "saves must be a list",
    "[side_calls]\nkind = 'title'": "side_calls must be a list.*double brackets",
    'saves = ["x/*.json"]': "must begin with",
    'saves = ["~/x/**.json"]': "must stand alone",
    'format = "claude"': "Did you mean 'claude-code'",
    'rewrites = ["all"]': "there is no rewrite 'all'",
    "kept_summary = '.*'": "one group",
    "[[side_calls]]\nmodel = 'x'": "item 1 of side_calls: kind is missing",
    "[[side_calls]]\nkind = 'title'": "every call would fit",
    "[[subagents]]\nmodel = '('": "not a regular expression",
    "saves = [": "not valid TOML",
}


@pytest.mark.parametrize(("content", "message"), MISTAKES.items())
def test_a_mistake_names_the_file_and_the_cause(keep, content, message):
    keep("diary.toml", content.encode())
    with pytest.raises(UserError, match=rf"(?s)diary\.toml.*{message}"):
        agents.all_agents()


@pytest.mark.parametrize("name", ["diary.toml", "missing"])
def test_the_variable_must_name_a_folder(keep, tmp_path, monkeypatch, name):
    keep("diary.toml", b"")
    monkeypatch.setenv("WIREWITNESS_PROFILES", str(tmp_path / name))
    with pytest.raises(UserError, match=rf"WIREWITNESS_PROFILES names .*{name}, which is not a"):
        agents.all_agents()


COPIES = [
    (".copilot/session-state/1/events.jsonl", None, "copilot-cli", True),
    (".copilot/logs/process-1.log", None, "copilot-cli", False),
    (".openclaw/agents/main/agent/openclaw-agent.sqlite", "transcript_events", "openclaw", True),
    (".openclaw/agents/main/agent/openclaw-agent.sqlite", "runtime_events", "openclaw", False),
    (".continue/sessions/sessions.json", None, "continue", False),
]


@pytest.mark.parametrize(("path", "table", "name", "counts"), COPIES)
def test_which_copy_counts(path, table, name, counts):
    agent = agents.of_path(Path(path))
    assert (agent.name, agent.is_conversation(Path(path), table)) == (name, counts)
    assert agent.is_conversation(Path("renamed.jsonl")) is None
