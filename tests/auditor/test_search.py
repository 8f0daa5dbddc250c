"""Agents that we have never seen."""

import csv
import html
import io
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


def as_tables(run, thought):
    """The calls stand apart from the replies, and after them."""
    run.folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(run.folder / "chat.db")) as database, database:
        database.executescript("create table said (mind, say); create table used (name, args)")
        database.execute("insert into said values (?, ?)", (thought, ANSWER))
        database.execute("insert into used values (?, ?)", ("read", CALL.raw))
    return run.folder / "chat.db"


def as_csv(run, thought):
    csv.writer(file := io.StringIO(), lineterminator="\n").writerows(
        [["read", CALL.raw], [thought, ANSWER]]
    )
    return run.write("chat.csv", file.getvalue())


def as_html(run, thought):
    said = map(html.escape, [f"read {CALL.raw}", thought, ANSWER])
    return run.write("chat.html", "".join(f"<p>{each}</p>" for each in said))


FORMATS = [as_json, as_deltas, as_sqlite, as_tables, as_text, as_python_log, as_csv, as_html]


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


@pytest.mark.parametrize("save", FORMATS)
@pytest.mark.parametrize("kept", [THOUGHT.replace(" the crème", ""), THOUGHT.replace(" ", "")])
def test_damage_in_the_middle_is_found_and_is_no_cut(run, save, kept):
    (loss,) = run.audit(save(run, kept)).losses
    assert (loss.call, loss.part) == (2, "thinking")
    assert loss.cause not in ("stopped-early", "length-cap")


def dialogue(run, name, turns):
    """A format that keeps each answer twice."""
    if name.endswith(".md"):
        return run.write(name, "".join(f"## {role}\n{text}\n" for role, text in turns))
    lines = ({"role": role, "text": text, "shown": text} for role, text in turns)
    return run.write(name, "\n".join(map(json.dumps, lines)))


@pytest.mark.parametrize("name", ["chat.jsonl", "chat.md"])
@pytest.mark.parametrize("lost", [1, 2, 3])
def test_the_questions_show_which_identical_reply_is_missing(tmp_path, name, lost):
    run, turns = Run(tmp_path), []
    for number in (1, 2, 3):
        run.ask("How many now?").reply(Text(ANSWER))
        turns += [("user", "How many now?"), ("assistant", ANSWER)][: 1 if number == lost else 2]
    assert losses(run.audit(dialogue(run, name, turns))) == [
        (lost, "reply", "disk", "turn-never-saved")
    ]


@pytest.mark.parametrize("name", ["chat.jsonl", "chat.md"])
def test_a_reply_is_not_found_inside_its_question(tmp_path, name):
    run = Run(tmp_path).ask("How many?").reply(Text(ANSWER)).ask("Say jars").reply(Text("jars"))
    turns = [("user", "How many?"), ("assistant", ANSWER), ("user", "Say jars")]
    assert [loss.call for loss in run.audit(dialogue(run, name, turns)).losses] == [2]


def test_arguments_are_not_found_inside_the_thinking(tmp_path):
    thought = "I will open stock.csv and take 20 lines of it."
    run = Run(tmp_path).ask("How many?").reply(Thinking(thought), CALL)
    audit = run.audit(run.write("chat.md", f"{thought}\n\nread()\n"))
    assert losses(audit) == [(1, "tool_call", "disk", "arguments-emptied")]


def test_arguments_may_be_saved_as_deltas(tmp_path):
    run = Run(tmp_path).ask("Go").reply(CALL)
    pieces = [{"delta": CALL.raw[at : at + 5]} for at in range(0, len(CALL.raw), 5)]
    lines = map(json.dumps, [{"tool": "read", "id": CALL.id}, *pieces])
    assert run.audit(run.write("events.jsonl", "\n".join(lines))).verdict == "intact"


@pytest.mark.parametrize("name", ["chat.jsonl", "chat.md"])
def test_another_answer_that_begins_alike_is_another_run(tmp_path, name):
    run = Run(tmp_path).ask("How many?").reply(Text(ANSWER))
    turns = [("user", "How many?"), ("assistant", "There are twelve jars, as I count on the rack.")]
    assert run.audit(dialogue(run, name, turns)).verdict == "inconclusive"


def test_a_file_that_ends_with_the_question_has_lost_the_reply(tmp_path):
    run = Run(tmp_path).ask("How many?").reply(Text(ANSWER))
    audit = run.audit(dialogue(run, "chat.jsonl", [("user", "How many?")]))
    assert losses(audit) == [(1, "reply", "disk", "turn-never-saved")]


KEYS = ["sk-proj-" + "Zq7" * 40, "-----BEGIN PRIVATE KEY-----\nMIIE\n-----END PRIVATE KEY-----"]


@pytest.mark.parametrize("key", KEYS)
def test_a_key_that_the_recorder_masked_stands_for_any(tmp_path, key):
    run = Run(tmp_path).ask("Go").reply(Thinking("It is [masked], I see."), Text(ANSWER))
    turn = {"role": "assistant", "mind": f"It is {key}, I see.", "say": ANSWER}
    assert run.audit(run.write("chat.json", json.dumps(turn))).verdict == "intact"


@pytest.mark.parametrize(
    ("system", "question", "status"),
    [
        ("You summarise conversations.", "User: One", "side"),
        (None, "Give this chat a title: One", "side"),
        (None, "Summarise the stock list", "loss"),
    ],
)
def test_side_calls_of_an_unknown_agent(tmp_path, system, question, status):
    run = Run(tmp_path).ask("One").reply(Text(ANSWER))
    run.history[:] = [{"role": "system", "content": system}] * bool(system)
    run.ask(question).reply(Text("Counting"))
    audit = run.audit(dialogue(run, "chat.jsonl", [("user", "One"), ("assistant", ANSWER)]))
    assert audit.checks[-1].status == status


@pytest.mark.parametrize(
    ("sent", "saved", "cause"),
    [
        ("shelves/stock.csv", "shelves/stok.csv", None),
        (1234567890123456789, 1234567890123456800, "numbers-rounded"),
    ],
)
def test_a_changed_argument_is_not_called_emptied(tmp_path, sent, saved, cause):
    run = Run(tmp_path).ask("Go").reply(call := tool_call(what=sent))
    line = json.dumps({"tool": "read", "id": call.id, "args": {"what": saved}})
    assert losses(run.audit(run.write("chat.json", line))) == [(1, "tool_call", "disk", cause)]


def test_an_empty_record_under_the_replys_id_has_lost_the_reply(tmp_path):
    run = Run(tmp_path).ask("Go").reply(Text(ANSWER))
    audit = run.audit(run.write("chat.json", json.dumps({"id": "reply-aaaaaaaa-0001", "say": ""})))
    assert losses(audit) == [(1, "reply", "disk", "turn-never-saved")]


@pytest.mark.parametrize(
    "saved",
    ["\n".join(json.dumps({"token": x}) for x in words(THOUGHT)), textwrap.indent(THOUGHT, "> ")],
    ids=["deltas", "quoted"],
)
def test_a_short_answer_is_not_found_inside_the_thinking(tmp_path, saved):
    run = Run(tmp_path).ask("How many?").reply(Thinking(THOUGHT), Text("stand"))
    assert losses(run.audit(run.write("saved", saved))) == [(1, "text", "disk", None)]


def test_one_stock_sentence_in_common_is_not_this_run(tmp_path):
    stock = "Let me look at the shelf first."
    run = Run(tmp_path).ask("One").reply(Text(stock))
    run.ask("Two").reply(Thinking(THOUGHT), Text(ANSWER))
    others = [
        "Nobody has dusted this cupboard in a very long while.",
        "My, what big boxes of old paperwork you keep up here.",
    ]
    turns = [("assistant", text) for text in (stock, *others)]
    assert run.audit(dialogue(run, "chat.jsonl", turns)).verdict == "inconclusive"
