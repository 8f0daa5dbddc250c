"""Formats that no reader knows: what is read from each, and what the audit makes of it."""

import csv
import gzip
import html
import io
import json
import pickle
import textwrap
import zlib
from itertools import chain

import msgpack
import pytest

import wirewitness
from tests.agents.samples import write_lines, write_tables
from tests.auditor.building import ANTHROPIC, Run, tool_call
from tests.support import ROOT, corpus, corpus_files
from wirewitness.agents import read_transcripts, registry
from wirewitness.agents.generic import unpacking
from wirewitness.agents.transcript import WireCall
from wirewitness.basics.text import words
from wirewitness.basics.zstd import zstd
from wirewitness.model import Citation, Media, Message, Opaque, Reply, Text, Thinking, text_of

ASK = "How many jars are left?"
THOUGHT = 'Count the "jars" first.\nThen the crème pots, which stand behind them.'
ANSWER = "There are twelve jars and three pots on the shelf."
CALL = tool_call(path="stock.csv", limit=20)
USE = {"id": CALL.id, "name": "read", "arguments": CALL.arguments}
USER = {"role": "user", "content": ASK}
CALLING = [{"role": "assistant", "tool_calls": [USE]}, {"role": "tool", "content": "ok"}]


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path).ask(ASK).reply(CALL).reply(Thinking(THOUGHT), Text(ANSWER))


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "saved").mkdir()
    return tmp_path / "saved"


def outcome(run, path):
    """The losses on disk, or else the verdict."""
    audit = run.audit(path)
    return [(each.call, each.part) for each in audit.losses] or audit.verdict


def chat(thought, **more):
    reply = {"role": "assistant", "reasoning": thought, "content": ANSWER}
    return [USER, *CALLING, reply | more]


def lines(*records):
    return lambda saved: write_lines(saved / "chat.jsonl", records)


def text_file(name, text):
    return lambda saved: (saved / name).write_text(text, "utf-8")


def tables(**rows):
    return lambda saved: write_tables(saved / "chat.db", **rows)


def both(*savers):
    return lambda saved: [save(saved) for save in savers]


def a_row_for_each_exchange(thought):
    return tables(
        exchanges=[{"prompt": ASK, "response": ""}, {"response": ANSWER, "mind": thought}],
        used=[USE],
    )


def roles_in_another_table(thought):
    parts = [
        ("m1", {"type": "text", "text": ASK}),
        (
            "m2",
            {"type": "tool", "tool": "read", "state": {"input": CALL.arguments, "output": "ok"}},
        ),
        ("m3", {"type": "reasoning", "text": thought}),
        ("m3", {"type": "text", "text": ANSWER}),
    ]
    roles = {"m1": "user", "m2": "assistant", "m3": "assistant"}
    return tables(
        message=[{"id": id, "role": role} for id, role in roles.items()],
        part=[{"message_id": id, "data": data} for id, data in parts],
    )


def several_replies_in_a_message(thought):
    use = {"type": "tool-read", "toolCallId": CALL.id, "input": CALL.arguments, "output": "ok"}
    parts = [use, {"type": "reasoning", "text": thought}, {"type": "text", "text": ANSWER}]
    return lines(USER, {"role": "assistant", "parts": parts})


def the_last_answer_above_the_messages(thought):
    run = {"run_type": "agent", "input": ASK, "content": ANSWER, "messages": chat(thought)}
    return tables(runs=[{"run_data": json.dumps(json.dumps(run))}])


def messages_under_their_ids(thought):
    return lines({"history": {f"a1b2c3d{n}": each for n, each in enumerate(chat(thought))}})


def one_text_with_markup(thought):
    use = {"role": "assistant", "content": f"@read({CALL.id}): {CALL.raw}"}
    answer = {"role": "assistant", "content": f"<think>\n{thought}\n</think>\n\n{ANSWER}"}
    return lines(USER, use, CALLING[1], answer)


def a_message_saved_as_it_grows(thought):
    growing = (chat(thought, id="7", content=ANSWER[:end])[-1] for end in (0, 20, None))
    return lines(USER, *CALLING, *growing)


def deltas_without_kinds(thought):
    tokens = [{"event": "token", "value": piece} for piece in words(thought) + words(ANSWER)]
    return lines({"use": "read", "with": CALL.arguments}, *tokens)


def keys_that_sound_like_bookkeeping(thought):
    return lines({"user": ASK, "tool": USE}, {"reason": thought, "model": ANSWER})


def a_tag_beside_the_role(thought):
    said = {"analysis": thought, "final": ANSWER}
    replies = ({"role": "assistant", "channel": key, "content": text} for key, text in said.items())
    return lines(USER, *CALLING, *replies)


def lines_of_text(thought):
    return lines(*chat(thought.split("\n")))


def escaped_for_a_page(thought):
    return lines(*chat(html.escape(thought)))


def packed(pack):
    return lambda thought: tables(said=[{"value": pack(each)} for each in chat(thought)])


def instance(fields):
    return msgpack.packb(msgpack.ExtType(5, msgpack.packb(["module", "Class", fields])))


def msgpack_file(thought):
    return lambda saved: (saved / "state.bin").write_bytes(msgpack.packb({"all": chat(thought)}))


def markdown(thought):
    quoted, wrapped = textwrap.indent(thought, "> "), textwrap.fill(ANSWER, 20)
    return text_file("chat.md", f"# {ASK}\n\nread(stock.csv, 20)\n\n{quoted}\n\n{wrapped}\n")


def python_log(thought):
    return text_file("agent.log", f"INFO read {CALL.arguments}\nINFO {thought!r} {ANSWER!r}\n")


def spreadsheet(thought):
    csv.writer(file := io.StringIO()).writerows([["read", CALL.raw], [thought, ANSWER]])
    return lambda saved: (saved / "chat.csv").write_bytes(file.getvalue().encode())


def page(thought):
    said = map(html.escape, [f"read {CALL.raw}", thought, ANSWER])
    return text_file("chat.html", "".join(f"<p>{each}</p>" for each in said))


FORMATS = {
    "gzip": packed(lambda each: gzip.compress(json.dumps(each).encode())),
    "zlib": packed(lambda each: zlib.compress(json.dumps(each).encode())),
    "msgpack in zstd": packed(lambda each: zstd.compress(msgpack.packb(each))),
    "msgpack instances": packed(instance),
} | {
    format.__name__: format
    for format in [
        a_row_for_each_exchange,
        roles_in_another_table,
        several_replies_in_a_message,
        the_last_answer_above_the_messages,
        messages_under_their_ids,
        one_text_with_markup,
        a_message_saved_as_it_grows,
        deltas_without_kinds,
        keys_that_sound_like_bookkeeping,
        a_tag_beside_the_role,
        lines_of_text,
        escaped_for_a_page,
        msgpack_file,
        markdown,
        python_log,
        spreadsheet,
        page,
    ]
}
THOUGHTS = {
    "whole": (THOUGHT, "intact"),
    "missing": ("", [(2, "thinking")]),
    "cut": (THOUGHT[:50], [(2, "thinking")]),
    "with a hole": (THOUGHT.replace(" the crème", ""), [(2, "thinking")]),
}


@pytest.mark.parametrize(("thought", "expected"), THOUGHTS.values(), ids=list(THOUGHTS))
@pytest.mark.parametrize("format", FORMATS.values(), ids=list(FORMATS))
def test_a_format_is_judged_by_what_it_holds(run, saved, format, thought, expected):
    format(thought)(saved)
    assert outcome(run, saved) == expected


RESPONSE = {"id": "r", "content": chat(THOUGHT)[-1], "usage": {"output_tokens": 9}}
LOST = [(2, "thinking")]
SHOWN = [{"say": "text", "text": ASK}, {"say": "reasoning", "text": THOUGHT}]
COPIES = {
    "a raw response": (lines(*chat("", extra={"original": RESPONSE})), LOST),
    "a request": (lines(*chat(""), {"request": {"messages": chat(THOUGHT)}}), LOST),
    "a debug record": (lines(*chat(""), {"type": "debug", "data": chat(THOUGHT)[-1]}), LOST),
    "a debug log": (both(lines(*chat("")), text_file("a.log", f"{THOUGHT}\n{ANSWER}")), LOST),
    "telemetry": (tables(said=chat(""), telemetry=[{"doc": chat(THOUGHT)}]), LOST),
    "an index": (tables(said=chat(""), search_index=[{"text": THOUGHT}]), LOST),
    "an index that has less": (
        tables(said=chat(THOUGHT), turns=[{"a": ASK, "b": ANSWER}]),
        "intact",
    ),
    "a preview": (lines(*chat(THOUGHT, short=ANSWER[:20])), "intact"),
    "two that agree": (lines({"sent": chat(THOUGHT), "shown": chat(THOUGHT)}), "intact"),
    "two that disagree": (lines({"sent": chat(""), "shown": chat(THOUGHT)}), "inconclusive"),
    "two that both lack it": (lines({"sent": chat(""), "shown": chat("")}), LOST),
    "a display that has more": (
        both(lines(*chat("")), text_file("ui.json", json.dumps(SHOWN))),
        "inconclusive",
    ),
    "a whole copy beside an empty answer": (
        lines(*chat(THOUGHT, content="", spoken=ANSWER)),
        "inconclusive",
    ),
    "a last snapshot that has lost it": (
        lines(*({"all": [m | {"id": n} for n, m in enumerate(chat(t))]} for t in (THOUGHT, ""))),
        LOST,
    ),
    "thinking filed as the answer": (
        lines(*chat("", content=f"{THOUGHT}\n{ANSWER}")),
        LOST,
    ),
    "a template of its own": (
        lines(*chat("", content=f"Thought: {THOUGHT}\nAnswer: {ANSWER}")),
        "inconclusive",
    ),
    "arguments among other fields": (
        lines(USER, {"role": "assistant", "did": "read"} | CALL.arguments, *chat(THOUGHT)[2:]),
        "inconclusive",
    ),
}


@pytest.mark.parametrize(("save", "expected"), COPIES.values(), ids=list(COPIES))
def test_copies_and_shapes_neither_clear_a_loss_nor_make_one(run, saved, save, expected):
    save(saved)
    assert outcome(run, saved) == expected


def test_copies_that_differ_only_in_a_result_are_both_given(tmp_path, saved):
    output = "A line of the stock list, with its price.\n" * 9
    run = Run(tmp_path).ask(ASK).reply(CALL).result(output, output[:90]).reply(Text(ANSWER))

    def with_result(result):
        return [
            each | {"content": result} if each["role"] == "tool" else each for each in run.history
        ]

    lines({"shown": with_result(output), "kept": with_result(output[:90])})(saved)
    assert outcome(run, saved) == "inconclusive"


@pytest.mark.parametrize(
    ("command", "expected"),
    [("ls stock", "inconclusive"), ("ls", [(1, "tool_call")])],
    ids=["as other agents do on purpose", "in any other way"],
)
def test_a_changed_call_is_a_loss_unless_a_known_rewrite_gives_it(
    tmp_path, saved, command, expected
):
    call = tool_call("bash", command="cd /home/zoe/shop && ls stock")
    run = Run(tmp_path).ask(ASK).reply(call).reply(Thinking(THOUGHT), Text(ANSWER))
    use = {"id": call.id, "name": "bash", "arguments": {"command": command}}
    lines(USER, {"role": "assistant", "tool_calls": [use]}, *chat(THOUGHT)[2:])(saved)
    assert outcome(run, saved) == expected


def test_a_key_that_fits_by_chance_does_not_split_a_conversation(tmp_path, saved):
    """An earlier run's answer begins like this run's thinking. Only later records have the key."""

    def message(role, text, **more):
        return {"role": role, "content": [{"type": "text", "text": text}], **more}

    earlier = [message("user", "What comes first?"), message("assistant", THOUGHT[:30] + ".")]
    answer = message("assistant", ANSWER, nickname="merry")
    answer["content"].insert(0, {"type": "thinking", "thinking": THOUGHT})
    lines(*earlier, message("user", ASK, nickname="merry"), answer)(saved)
    wire = [WireCall((Message("user", (Text(ASK),)),), Reply((Thinking(THOUGHT), Text(ANSWER))))]
    [transcript] = read_transcripts([saved], wire=wire)
    assert "nickname" not in transcript.copy


@pytest.mark.parametrize(("patched", "lost"), [((1, 2), []), ((1,), [(2, "opaque")])])
def test_a_part_that_a_later_record_patches_in_is_not_called_lost(tmp_path, saved, patched, lost):
    run, records, updates = Run(tmp_path, ANTHROPIC).ask(ASK), [USER], []
    for number in (1, 2):
        call = tool_call(id=f"toolu_4f1c9a7be2d0583{number}", path=f"shelf-{number}.csv")
        signature = f"c2lnbmF0dXJlIG9mIHRoZSB0aG91Z2h0IG51bWJlcg{number}"
        run.reply(Thinking(f"{number}. {THOUGHT}"), Opaque(signature, signature=True), call)
        use = {"id": call.id, "name": call.name, "arguments": call.arguments}
        reply = {"role": "assistant", "reasoning": f"{number}. {THOUGHT}", "tool_calls": [use]}
        records += [reply, {"role": "tool", "content": "ok"}]
        signed = {"signature": signature} if number in patched else {}
        updates.append({"content": [{"call": use} | signed]})
    lines(*records, {"patch": {"updates": updates}})(saved)
    assert outcome(run, saved) == (lost or "inconclusive")


class Explosive:
    def __reduce__(self):
        return pytest.fail, ("A pickle was loaded.",)


UNOPENED = {
    "pickle": (pickle.dumps([Explosive(), THOUGHT]), "a pickle"),
    "unknown": (bytes(range(256)), "binary data"),
    "torn": (gzip.compress(THOUGHT.encode())[:-9], "cannot be unpacked"),
    "too large": (zstd.compress(b"x" * 2000) + bytes(40), "the limit"),
    "too deep": ("[" * 1000 + "]" * 1000, "nested too deeply"),
}


@pytest.mark.parametrize(("value", "reason"), UNOPENED.values(), ids=list(UNOPENED))
def test_a_value_that_we_cannot_open_may_hold_what_is_missing(
    run, saved, monkeypatch, value, reason
):
    monkeypatch.setattr(unpacking, "VALUE_LIMIT", 1000)
    path = tables(said=chat(""), more=[{"value": value}])(saved)
    (record,) = read_transcripts([path])[0].unopened
    assert record.place.row == "more row 1"
    assert reason in record.strings[0]
    assert outcome(run, saved) == "inconclusive"


def test_a_torn_document_is_damage(run, saved):
    text_file("chat.json", json.dumps({"messages": chat(THOUGHT)}, indent=2)[:-20])(saved)
    assert outcome(run, saved) == "inconclusive"


def test_a_file_about_something_else_is_inconclusive(run, saved):
    text_file("notes.txt", "read stock.csv, 20 lines")(saved)
    lines({"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"})(saved)
    assert outcome(run, saved) == "inconclusive"


@pytest.mark.parametrize("name", ["chat.jsonl", "chat.md"])
@pytest.mark.parametrize("lost", [1, 2, 3])
def test_the_questions_show_which_identical_reply_is_missing(tmp_path, saved, name, lost):
    run, turns = Run(tmp_path), []
    for number in (1, 2, 3):
        run.ask(f"How many on shelf {number}?").reply(Text(ANSWER))
        turns.append(("user", f"How many on shelf {number}?"))
        if number != lost:
            turns.append(("assistant", ANSWER))
    if name.endswith(".md"):
        text_file(name, "".join(f"## {role}\n{text}\n" for role, text in turns))(saved)
    else:
        lines(*({"role": role, "text": text, "shown": text} for role, text in turns))(saved)
    assert outcome(run, saved) == [(lost, "reply")]


def test_in_prose_a_short_answer_is_not_found_inside_other_words(tmp_path, saved):
    run = Run(tmp_path).ask("Say stand").reply(Thinking(THOUGHT), Text("stand"))
    text_file("chat.md", f"Say stand\n{THOUGHT}\nI understand.")(saved)
    assert outcome(run, saved) == [(1, "text")]


QUOTINGS = {
    "ending with the last reply": "# USER\n{question}\n# ASSISTANT\n{answer}",
    "beginning with the first question": ASK + "\n\nGive this conversation a title.",
}


@pytest.mark.parametrize("quoting", QUOTINGS.values(), ids=list(QUOTINGS))
def test_in_prose_a_side_call_that_quotes_the_conversation_hides_no_turn(saved, quoting):
    def call(question, answer):
        return WireCall((Message("user", (Text(question),)),), Reply((Text(answer),)))

    said = {ASK: ANSWER, "And how many boxes?": "There are seven boxes behind the door."}
    wire = []
    for question, answer in said.items():
        summary = call(quoting.format(question=question, answer=answer), "The stock was counted.")
        wire += [call(question, answer), summary]
    text_file("chat.md", "".join(f"#### {q}\n\n{a}\n\n" for q, a in said.items()))(saved)
    [transcript] = read_transcripts([saved], wire=wire)
    assert [text_of(turn.parts) for turn in transcript.turns] == [*chain(*said.items())]


def test_a_turn_has_its_details_and_its_place(saved):
    image, link = "iVBORw0KGgoAAAANSUhEUg==", "https://example.test/stock"
    asked = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}]
    details = {"ref": "resp_1", "usage": {"output_tokens": 9}, "stop_reason": "aborted"}
    reply = {"role": "ai", "text": ANSWER, "time": "2027-01-02T09:00:00Z", "see": [link]}
    messages = [{"role": "human", "content": asked, "time": "2027-01-02 09:00"}, reply | details]
    path = lines({"session_id": "s1", "title": "Jars", "messages": messages})(saved)
    parts = Text(ANSWER), Citation({"url": link, "title": "The stock list"})
    wire = [WireCall((Message("user", (Media(image),)),), Reply(parts, "resp_1"))]
    (transcript,) = read_transcripts([path], wire=wire)
    question, answer = transcript.turns
    assert (question.parts, question.time) == ((Media(image, "image/png"),), None)
    assert (answer.place.row, answer.thread, answer.response_id) == ("messages[1]", "s1", "resp_1")
    assert (answer.usage.output, answer.failed, answer.time) == (9, True, 1798880400)
    assert (transcript.asides[0].strings, transcript.leaves) == (("Jars",), {link})


def test_without_a_wire_the_usual_names_give_turns(saved):
    (transcript,) = read_transcripts([lines(*chat(THOUGHT))(saved)])
    assert [turn.role for turn in transcript.turns] == ["user", "assistant", "tool", "assistant"]
    assert text_of(transcript.turns[-1].parts) == ANSWER


def is_right(case, audit):
    """Whether it has the labelled verdict, and losses on disk in exactly the labelled calls."""
    truth = json.loads((case / "truth.json").read_text())
    calls = {each["call"] for each in truth["losses"] if each["where"] == "disk"}
    found = {each.call for each in audit.losses if each.where == "disk"}
    may_differ = any("disk" in each["where"] for each in truth.get("allowed", ()))
    return audit.verdict in truth["verdict"].split("|") and (found == calls or may_differ)


def audits(folder):
    for case in sorted(path.parent for path in folder.glob("*/truth.json")):
        transcript = case / json.loads((case / "truth.json").read_text())["transcript"]
        yield case, wirewitness.audit(case / "wire.har", [transcript], agent="generic")


def test_known_agents_are_judged_rightly_without_their_readers():
    results = list(audits(corpus("agents")))
    wrong = {case.name: audit.verdict for case, audit in results if not is_right(case, audit)}
    assert len(results) == 30
    assert wrong == {"gemini-cli-thoughts": "inconclusive"}


# Only a profile can say that a rewrite is on purpose, or which table is the conversation.
UNDECIDED = {
    "agents": ["claude-code-rewritten-arguments"],
    "guesses": [],
    "long": ["claude-code-long-resumed", "opencode-long-undo"],
}


@pytest.mark.parametrize("folder", UNDECIDED)
def test_other_agents_are_judged_rightly_without_their_profiles(folder):
    results = audits(corpus("cases") / folder)
    wrong = {case.name: audit.verdict for case, audit in results if not is_right(case, audit)}
    assert wrong == dict.fromkeys(UNDECIDED[folder], "inconclusive")


@pytest.mark.parametrize("truth", corpus_files("cases/long/*/truth.json"))
def test_a_long_run_of_an_agent_that_no_profile_knows_has_no_false_loss(monkeypatch, truth):
    """Without a profile, nothing in a request marks it as a side call or names its thread."""
    monkeypatch.setattr(registry, "_listings", list)
    labels = json.loads(truth.read_text())
    audit = wirewitness.audit(truth.with_name("wire.har"), truth.parent / labels["transcript"])
    lost = {(each["call"], each["part"]) for each in labels["losses"]}
    assert {(each.call, each.part) for each in audit.losses if each.where == "disk"} == lost
    assert "allowed" in labels or len(audit.losses) == len(lost)


@pytest.mark.parametrize("name", ["gemini-cli", "shipit-agent"])
def test_thinking_in_small_pieces_or_beside_metadata_is_not_called_lost(name):
    folder = ROOT / "tests" / "agents" / "runs" / name
    audit = wirewitness.audit(folder / "wire.har", folder / "home", agent="generic")
    assert audit.checks
    assert "thinking" not in {each.part for each in audit.losses}


NEXT = [
    {"role": "user", "content": "And how many boxes?"},
    {"role": "assistant", "content": "There are seven boxes behind the door."},
]
ASIDE = {"role": "user", "content": "Suggest what the user might ask next."}


@pytest.mark.parametrize(("kept", "expected"), [([], "inconclusive"), ([ASIDE], [(3, "reply")])])
def test_a_call_that_borrows_the_conversation_is_lost_only_if_its_question_is_saved(
    run, saved, kept, expected
):
    run.ask(ASIDE["content"]).reply(Text("You could ask about the boxes."), send=None)
    run.history.pop()
    run.ask(NEXT[0]["content"]).reply(Text(NEXT[1]["content"]))
    lines(*chat(THOUGHT), *kept, *NEXT)(saved)
    assert outcome(run, saved) == expected


@pytest.mark.parametrize(("kept", "expected"), [([], "inconclusive"), ([ASIDE], [(3, "reply")])])
def test_the_last_call_may_borrow_the_conversation_too(run, saved, kept, expected):
    run.ask(ASIDE["content"]).reply(Text("You could ask about the boxes."))
    lines(*chat(THOUGHT), *kept)(saved)
    assert outcome(run, saved) == expected


def test_a_summary_that_is_joined_to_a_kept_reply_accounts_for_what_it_replaces(tmp_path):
    summary = "So far we have counted the jars."
    run = Run(tmp_path).ask(NEXT[0]["content"]).reply(Text(NEXT[1]["content"]))
    run.ask(ASK).reply(CALL)
    (calling, result), run.history = run.history[-2:], []
    run.ask("Sum this conversation up.").reply(Text(summary))
    asking = {"role": "user", "content": "What did we do?"}
    run.history = [asking, calling | {"content": summary}, result]
    run.reply(Text(ANSWER))
    *_, summarising, last = wirewitness.audit(run.capture(), wire_only=True).steps
    assert (summarising.side, last.summary) == ("compaction", summarising)
