"""Agents that we have never seen."""

import json
import sqlite3
import textwrap
from contextlib import closing

import pytest

from tests.auditor.building import Run, losses, tool_call, words
from wirewitness.model import Text, Thinking

THOUGHT = 'Count the "jars" first.\nThen the crème pots, which stand behind them.'
ANSWER = "There are twelve jars and three pots on the shelf."
CALL = tool_call(path="stock.csv", limit=20)


@pytest.fixture
def run(tmp_path):
    run = Run(tmp_path).ask("How many?").reply(CALL)
    return run.reply(Thinking(THOUGHT), Text(ANSWER))


def as_json(run, thought):
    messages = [
        {"who": "me", "role": "user", "say": "How many?"},
        {"role": "assistant", "tool": "read", "args": json.dumps(CALL.arguments)},
        {"role": "assistant", "mind": thought, "say": ANSWER},
    ]
    return run.write("chat.json", json.dumps({"chat": messages}, indent=1))


def as_deltas(run, thought):
    events = [{"use": "read", "with": CALL.arguments}]
    events += [{"event": "token", "value": piece} for piece in words(thought) + words(ANSWER)]
    return run.write("events.ndjson", "".join(json.dumps(event) + "\n" for event in events))


def as_sqlite(run, thought):
    run.folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(run.folder / "chat.db")) as database, database:
        database.execute("create table said (kind, body)")
        rows = [("call", f"read {json.dumps(CALL.arguments)}"), ("mind", thought), ("say", ANSWER)]
        database.executemany("insert into said values (?, ?)", rows)
    return run.folder / "chat.db"


def as_text(run, thought):
    quoted = textwrap.indent(thought, "> ")
    return run.write("chat.md", f"read(stock.csv, 20)\n\n{quoted}\n\n{textwrap.fill(ANSWER, 20)}\n")


def as_python_log(run, thought):
    return run.write("agent.log", f"INFO read {CALL.arguments}\nINFO {thought!r} {ANSWER!r}\n")


FORMATS = [as_json, as_deltas, as_sqlite, as_text, as_python_log]


@pytest.mark.parametrize("save", FORMATS)
def test_any_format_that_has_everything_is_intact(run, save):
    audit = run.audit(save(run, THOUGHT))
    assert (audit.verdict, audit.agent) == ("intact", "generic")


@pytest.mark.parametrize("save", FORMATS)
def test_missing_thinking_is_found_in_any_format(run, save):
    assert losses(run.audit(save(run, ""))) == [(2, "thinking", "disk", "field-ignored")]


@pytest.mark.parametrize("save", FORMATS)
def test_cut_thinking_is_not_called_ignored(run, save):
    (loss,) = run.audit(save(run, THOUGHT[:50])).losses
    assert (loss.call, loss.part) == (2, "thinking")
    assert loss.evidence.kept.strip() == THOUGHT[:50].strip()


def test_the_echo_of_a_request_is_no_proof(tmp_path):
    run = Run(tmp_path).ask("One").reply(Text(ANSWER)).ask("Two").reply(Text(THOUGHT))
    lines = [{"request": {"messages": run.history[:3]}}, {"role": "assistant", "say": THOUGHT}]
    audit = run.audit(run.write("log.jsonl", "\n".join(map(json.dumps, lines))))
    assert losses(audit) == [(1, "reply", "disk", "turn-never-saved")]


def test_a_short_reply_is_not_found_inside_another(tmp_path):
    run = Run(tmp_path).ask("One").reply(Text("twelve")).ask("Two").reply(Text(ANSWER))
    audit = run.audit(run.write("log.txt", f"One\nTwo\n{ANSWER}\n"))
    assert losses(audit) == [(1, "reply", "disk", "turn-never-saved")]


def test_identical_replies_need_two_records(tmp_path):
    run = Run(tmp_path).ask("One").reply(Text(ANSWER)).ask("Two").reply(Text(ANSWER))
    line = json.dumps({"role": "assistant", "say": ANSWER}) + "\n"
    assert run.audit(run.write("both.jsonl", line * 2)).verdict == "intact"
    assert [loss.part for loss in run.audit(run.write("one.jsonl", line)).losses] == ["reply"]


def test_a_file_about_something_else_is_inconclusive(run):
    assert run.audit(run.write("notes.txt", "read stock.csv, 20 lines")).verdict == "inconclusive"


def test_the_same_words_under_other_ids_are_another_run(run):
    other = {"id": "call_0000000000000000", "name": "read", "args": CALL.arguments, "say": ANSWER}
    assert run.audit(run.write("other.json", json.dumps(other))).verdict == "inconclusive"


def test_a_title_call_is_set_aside(run):
    run.history[:] = [{"role": "system", "content": "Write a short title."}]
    audit = run.ask("How many?").reply(Text("Counting jars")).audit(as_json(run, THOUGHT))
    assert (audit.verdict, audit.checks[-1].status) == ("intact", "side")
