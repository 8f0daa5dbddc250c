"""Which agent is which, and the changes that each is known to make."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agents.samples import read_one, replies, write_lines
from tests.support import wirewitness
from wirewitness import agents
from wirewitness.model import Message, Prompt, Text, Thinking, Tool, ToolCall, thinking_of

COMMANDS = {
    "/usr/bin/pi -p claude": "pi",
    r"C:\npm\Claude.CMD -p hi": "claude-code",
    "npx -y @openai/codex@latest exec": "codex",
    "timeout 60 env A=b uvx llm==0.36 hi": "llm",
    "python3 -m shipit_agent": "shipit-agent",
    "python calc.py pi": None,
    "": None,
}


@pytest.mark.parametrize(("command", "name"), COMMANDS.items())
def test_the_agent_of_a_command(command, name):
    assert getattr(agents.of_command(command.split()), "name", None) == name


@pytest.mark.parametrize(
    ("wire", "saved", "harmless"),
    [
        ({"offset": "1", "all": "true"}, {"offset": 1, "all": True}, True),
        ({"todos": '["a", "b"]'}, {"todos": ["a", "b"]}, True),
        ({"offset": "1"}, {"offset": 2}, False),
        ({"offset": "1", "command": "cd x && ls"}, {"offset": 1, "command": "ls"}, False),
        ({"offset": "1", "limit": 2}, {"offset": 1}, False),
    ],
)
def test_claude_code_coerces_arguments(wire, saved, harmless):
    calls = ToolCall("t", "Read", wire), ToolCall("t", "Read", saved)
    assert bool(agents.named("claude-code").harmless(*calls)) == harmless


EDIT = {"file_path": "a.py", "old_string": "a ", "new_string": "b \t\r\nc\xa0"}
REWRITTEN = [
    ("Bash", {"command": "cd /work && ls"}, {"command": "ls"}, True),
    ("Bash", {"command": "cd /work && ls", "timeout": "5"}, {"command": "ls", "timeout": 5}, True),
    ("Bash", {"command": "cd /other && ls"}, {"command": "ls"}, False),
    ("Bash", {"command": "pwd; cd /work && ls"}, {"command": "pwd; ls"}, False),
    ("Bash", {"command": "cd /work && ls -l"}, {"command": "ls"}, False),
    ("Edit", EDIT, EDIT | {"new_string": "b\r\nc", "replace_all": False}, True),
    ("Edit", EDIT, EDIT | {"replace_all": True}, False),
    ("Edit", EDIT, EDIT | {"old_string": "a"}, False),
    ("Write", {"content": "a \n b"}, {"content": "a\n b"}, True),
    ("Write", {"content": "a \n b"}, {"content": "a\nb"}, False),
    ("Write", {"file_path": "a.MD", "content": "a "}, {"file_path": "a.MD", "content": "a"}, False),
]


@pytest.mark.parametrize(("tool", "wire", "saved", "harmless"), REWRITTEN)
def test_only_claude_codes_own_rewrites_are_harmless(tool, wire, saved, harmless):
    claude = agents.named("claude-code").working_in(["/work"])
    calls = ToolCall("t", tool, wire), ToolCall("t", tool, saved)
    assert bool(claude.harmless(*calls)) == harmless


SNAPSHOT = "<state_snapshot>A</state_snapshot>"
SUMMARIES = [
    ("claude", "<analysis>Use <summary>.</analysis>\n<summary>\nA\n\n\nB </summary>", "A\n\nB"),
    ("claude", "No tags.", None),
    ("qwen", f"<analysis>Write {SNAPSHOT}.</analysis>{SNAPSHOT}", SNAPSHOT),
    ("pi", "## Goal\nA\n", "## Goal\nA"),
    ("llm", "A", None),
]


@pytest.mark.parametrize(("name", "reply", "kept"), SUMMARIES)
def test_the_part_of_a_summary_that_is_kept(name, reply, kept):
    assert agents.named(name).summary(reply) == kept


@pytest.mark.parametrize(
    ("saved", "harmless"),
    [
        ("Use sk-abc...6789 and PASS=***", True),
        ("Use sk-abc...6789 PASS=***", False),
        ("Use", False),
    ],
)
def test_hermes_masks_secrets(saved, harmless):
    wire = Text("Use sk-abcdefghij0123456789 and PASS=hunter2")
    assert bool(agents.named("hermes").harmless(wire, Text(saved))) == harmless


def asking(words, *, tools=("read",), cached="user", **fields):
    answer = Message("assistant", (Text("Done."),), cached == "assistant")
    question = Message("user", (Text(words),), cached == "user")
    return Prompt(messages=(answer, question), tools=tuple(map(Tool, tools)), stream=True, **fields)


TITLE = {"x-codex-turn-metadata": '{"request_kind": "turn", "thread_source": "thread_title"}'}
COMMIT = "You are an expert software engineer that generates concise, one-line Git commit messages"
SIDE_CALLS = [
    ("claude-code", asking("Go on."), None),
    ("claude-code", asking("Suggest what comes next.", cached="assistant"), "auxiliary"),
    (
        "claude-code",
        asking("CRITICAL: Respond with TEXT ONLY. Do NOT call any tools."),
        "compaction",
    ),
    ("qwen-code", asking("Go on."), None),
    ("qwen-code", asking("First, reason in your notes. Then the <state_snapshot>."), "compaction"),
    ("qwen-code", asking("What is a <state_snapshot>?"), None),
    ("qwen-code", asking("[SUGGESTION MODE: Suggest what comes next.]"), "suggestion"),
    ("codex", asking("Name it.", other={"client_metadata": TITLE}), "title"),
    ("pi", asking("# Conversation\n[User]: …", tools=()), "compaction"),
    ("pi", asking("<conversation>\n…", tools=()), "compaction"),
    ("pi", asking("Go on.", tools=()), None),
    ("opencode", asking("Go on:\n", tools=()), None),
    ("aider", Prompt(system=COMMIT), "commit message"),
    ("aider", Prompt(system=COMMIT, stream=True), None),
    ("aider", Prompt(system="*Briefly* summarize this partial conversation about"), "compaction"),
    ("aider", Prompt(system="Act as an expert software developer."), None),
]


@pytest.mark.parametrize(("name", "prompt", "kind"), SIDE_CALLS)
def test_side_calls_that_no_header_marks(name, prompt, kind):
    assert agents.named(name).side_call((), prompt) == kind


PHRASE = st.lists(st.sampled_from(["a", "bc", "é."]), min_size=1, max_size=3).map(" ".join)
SPACE = st.sampled_from(["", " ", "\n", "\n\n"])
MAYBE = st.just("") | PHRASE
THOUGHT = st.tuples(MAYBE, SPACE, MAYBE, SPACE, PHRASE, SPACE)


@given(st.lists(THOUGHT, min_size=1, max_size=4), st.data())
def test_gemini_cli_thoughts_are_harmless_until_a_character_goes(tmp_path_factory, thoughts, data):
    def is_harmless(saved):
        reply = {"id": "1", "type": "gemini", "content": "", "thoughts": saved}
        path = write_lines(tmp_path_factory.getbasetemp() / "thoughts.jsonl", [reply])
        kept = thinking_of(replies(read_one(path))[0].parts)
        return kept == wire or agents.named("gemini-cli").harmless(Thinking(wire), Thinking(kept))

    wire, saved = "", []
    for before, gap, subject, *after in thoughts:
        wire += before + gap + (subject and f"**{subject}**") + "".join(after)
        saved.append({"subject": subject, "description": (before + gap + "".join(after)).strip()})
    assert is_harmless(saved)
    thought = data.draw(st.sampled_from(saved))
    words = thought["description"]
    cut = data.draw(st.sampled_from([n for n, letter in enumerate(words) if letter != "\n"]))
    thought["description"] = words[:cut] + words[cut + 1 :]
    beside_a_break = words[cut] == " " and "\n" in words[cut - 1 : cut + 2]
    assert beside_a_break or not is_harmless(saved)


def test_a_display_holds_less_than_the_file():
    codex = agents.named("codex")
    assert [codex.holds("opaque", view) for view in ("disk", "events")] == [True, False]


PLUGIN = """
from wirewitness.agents import Agent, Reader
from wirewitness.model import Thinking

class DiaryReader(Reader):
    @staticmethod
    def claims(record):
        return "diary" in record

    def add(self, record):
        self.turn("assistant", [Thinking(record["diary"])], model="m")

class Diary(Agent):
    name = "diary"
    readers = (DiaryReader,)

AGENT = Diary()
"""


def test_a_package_adds_an_agent(tmp_path):
    (tmp_path / "diary.py").write_text(PLUGIN)
    write_lines(tmp_path / "diary-1.dist-info/METADATA", ["Name: diary", "Version: 1"])
    points = ["[wirewitness.agents]", "diary = diary:AGENT"]
    write_lines(tmp_path / "diary-1.dist-info/entry_points.txt", points)
    saved = write_lines(tmp_path / "saved.jsonl", [{"diary": "Hmm."}])
    done = wirewitness("stats", "--json", saved, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert json.loads(done.stdout)["models"]["m"]["thinking_chars"] == 4
