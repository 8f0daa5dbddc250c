"""The other direction: what the user and the tools gave, against what reached the model."""

import json

import pytest

import wirewitness
from tests.auditor.building import ANTHROPIC, START, Run, losses, notes, tool_call
from wirewitness import agents
from wirewitness.auditor.pairing import pair
from wirewitness.auditor.scope import scope
from wirewitness.capture.exchange import About
from wirewitness.conversation import read_steps
from wirewitness.model import Text

DONE, CALL = Text("All done here."), tool_call(path="stock.csv")
OUTPUT = "".join(f"shelf {number}: {number * 7 % 11} jars\n" for number in range(30))
OUTPUT += "café sk-4fj29dk30fkv93kfj49dk2 end\n"
WORDS = "Count the jars on every shelf, and never touch the orders."
REMINDER = "\n\n<system-reminder>Keep the list of tasks current.</system-reminder>"
IMAGE = {"type": "image", "data": "aW1hZ2U=", "mimeType": "image/png"}

RESULTS = {
    "whole": (OUTPUT, "intact", []),
    "with a reminder": (OUTPUT + REMINDER, "intact", []),
    "as JSON": (json.dumps({"output": OUTPUT}), "intact", []),
    "with other line ends": (OUTPUT.replace("\n", "\r\n"), "intact", []),
    "numbered": (OUTPUT.replace("shelf", "1 shelf"), "intact", []),
    "with a masked key": (OUTPUT.replace("sk-4fj29dk30fkv93kfj49dk2", "[masked]"), "intact", []),
    "cut with a notice": (f"{OUTPUT[:90]} [more]", "intact", [(2, "context-edited")]),
    "a notice before its end": (f"[cut]\n{OUTPUT[90:]}", "intact", [(2, "context-edited")]),
    "its end cut": (OUTPUT[:90], "loss", []),
    "its start cut": (OUTPUT[90:], "loss", []),
    "its middle cut": (OUTPUT[:90] + OUTPUT[200:], "loss", []),
    "cut, with a reminder": (OUTPUT[:90] + REMINDER, "loss", []),
    "cut inside tags": (f"<output>\n{OUTPUT[:90]}\n</output>", "loss", []),
    "without what is not ASCII": (OUTPUT.encode("ascii", "replace").decode(), "loss", []),
    "emptied": ("", "loss", []),
    "cut inside JSON": (json.dumps({"output": OUTPUT[:90]}), "loss", []),
    "as JSON that is cut": (json.dumps({"output": OUTPUT})[:200], "loss", []),
    "cut inside a character": (OUTPUT[: OUTPUT.index("é")] + "\ufffd", "loss", []),
    "cut inside JSON that says so": (
        json.dumps({"truncated": True, "output": OUTPUT[:90]}),
        "intact",
        [(2, "context-edited")],
    ),
}


@pytest.mark.parametrize(("sent", "verdict", "noted"), RESULTS.values(), ids=list(RESULTS))
def test_how_a_result_arrives(tmp_path, sent, verdict, noted):
    audit = Run(tmp_path).ask("Go").reply(CALL).result(OUTPUT, sent).reply(DONE).audit()
    assert (audit.verdict, notes(audit)) == (verdict, noted)
    assert losses(audit) == ([(2, "tool_result", "request", None)] if verdict == "loss" else [])


ROWS = {"rows": [{"shelf": f"étagère {n}", "full": n > 4} for n in range(9)], "took": 0.25}
RUN = {"stdout": OUTPUT, "exit_code": 0, "cwd": "/project"}


@pytest.mark.parametrize(
    ("saved", "sent", "verdict"),
    [
        pytest.param(ROWS, json.dumps(ROWS, sort_keys=True), "intact", id="sorted"),
        pytest.param(ROWS, str(ROWS), "intact", id="as Python prints it"),
        pytest.param(RUN, OUTPUT, "intact", id="the output alone"),
        pytest.param(f"\x1b[32m{OUTPUT}\x1b[0m", OUTPUT, "intact", id="without colours"),
        pytest.param(ROWS, json.dumps(ROWS)[:200], "loss", id="cut"),
        pytest.param(ROWS, json.dumps(ROWS | {"rows": ROWS["rows"][:3]}), "loss", id="fewer rows"),
        pytest.param(RUN, OUTPUT[:90], "loss", id="the output cut"),
    ],
)
def test_a_result_that_is_saved_in_another_form(tmp_path, saved, sent, verdict):
    text = saved if isinstance(saved, str) else json.dumps(saved, indent=2, ensure_ascii=False)
    audit = Run(tmp_path).ask("Go").reply(CALL).result(text, sent).reply(DONE).audit()
    assert (audit.verdict, notes(audit)) == (verdict, [])


def test_a_cut_result_has_sizes_a_place_and_the_bytes_of_both_sides(tmp_path):
    run = Run(tmp_path).ask("Go").reply(CALL).result(OUTPUT, OUTPUT[:90]).reply(DONE)
    (loss,) = run.audit().losses
    assert f"{len(OUTPUT)} characters on disk, and 90 in the request" in loss.message
    assert (loss.evidence.wire, loss.evidence.offset) == (OUTPUT[:90], 90)
    assert loss.evidence.kept == OUTPUT.replace("sk-4fj29dk30fkv93kfj49dk2", "*" * 25)
    assert (loss.place.line, loss.prompt) == (4, "Go")
    assert run.audit(accept="tool_result:request").verdict == "intact"


@pytest.mark.parametrize(
    ("words", "sent", "verdict"),
    [
        (WORDS, f"<user>{WORDS}</user>{REMINDER}", "intact"),
        (WORDS, f"{WORDS[:30]}… [cut]", "intact"),
        ("/effort low", "Go on.", "intact"),
        (WORDS, WORDS[:30], "loss"),
        (WORDS, "Go on.", "loss"),
        ("no", "Take note of nothing.", "loss"),
    ],
)
def test_how_the_users_words_arrive(tmp_path, words, sent, verdict):
    audit = Run(tmp_path).ask("Hello").reply(Text("Hi.")).ask(words, sent).reply(DONE).audit()
    assert losses(audit) == ([(2, "input", "request", None)] if verdict == "loss" else [])


def test_a_message_typed_in_a_tool_loop_may_wait_for_its_end(tmp_path):
    run = Run(tmp_path).ask("Go").reply(CALL).result(OUTPUT).ask(WORDS)
    queued = run.history.pop()
    run.reply(DONE).history.append(queued)
    assert run.reply(Text("Understood.")).audit().verdict == "intact"


def test_no_notice_excuses_the_users_attachment(tmp_path):
    run = Run(tmp_path).ask("What is this?", "What is this? [image omitted]").reply(DONE)
    run.saved[0]["content"].append(IMAGE)
    assert losses(run.audit()) == [(1, "input", "request", None)]


@pytest.mark.parametrize(("sent", "verdict"), [("Read.", "loss"), ("Read. [no images]", "intact")])
def test_a_notice_excuses_a_tools_image(tmp_path, sent, verdict):
    run = Run(tmp_path).ask("Go").reply(CALL).result("Read.", sent).reply(DONE)
    run.saved[2]["content"].append(IMAGE)
    assert run.audit().verdict == verdict


@pytest.mark.parametrize(("removed", "part"), [(2, "tool_result"), (1, "history")])
def test_orphans_need_no_transcript_and_are_named_once(tmp_path, removed, part):
    run = Run(tmp_path).ask("Go").reply(CALL).reply(DONE).ask("More")
    del run.history[removed], run.exchanges[:]
    audit = wirewitness.audit(run.reply(DONE).ask("Again").reply(DONE).capture(), wire_only=True)
    assert losses(audit) == [(1, part, "request", None)]


def test_an_empty_result_is_no_orphan(tmp_path):
    assert Run(tmp_path).ask("Go").reply(CALL).result("").reply(DONE).audit().verdict == "intact"


@pytest.mark.parametrize(("now", "verdict"), [("[cleared]", "intact"), (OUTPUT[:90], "loss")])
def test_a_result_that_the_model_has_seen_is_changed_later(tmp_path, now, verdict):
    run = Run(tmp_path).ask("Go").reply(CALL).result(OUTPUT).reply(DONE).ask("More")
    run.history[2]["content"] = now
    audit = run.reply(Text("More.")).audit()
    assert audit.verdict == verdict
    assert notes(audit) == ([(3, "context-edited")] if verdict == "intact" else [])


def three_turns(folder, **settings):
    run = Run(folder, **settings)
    for name in ("first", "second", "third"):
        run.ask(f"The {name} question.").reply(Text(f"The {name} answer, at some length."))
    return run


def test_saved_turns_that_leave_the_request_are_lost_unless_a_notice_stands_for_them(tmp_path):
    silent, announced = three_turns(tmp_path / "a"), three_turns(tmp_path / "b")
    del silent.history[2:4]
    announced.history[2:4] = [{"role": "user", "content": "[Two messages are left out.]"}]
    assert losses(silent.ask("Next").reply(DONE).audit()) == [(4, "history", "request", None)]
    audit = announced.ask("Next").reply(DONE).audit()
    assert (audit.verdict, notes(audit)) == ("intact", [(4, "context-edited")])


@pytest.mark.parametrize(("gone", "verdict"), [(slice(0, 2), "intact"), (slice(2, 4), "loss")])
def test_in_an_unknown_format_a_window_is_a_note_and_a_hole_is_a_loss(tmp_path, gone, verdict):
    run = three_turns(tmp_path)
    log = [*run.history, {"role": "user", "content": "Next"}]
    del run.history[gone]
    run.ask("Next").reply(DONE)
    assert run.audit(run.write("chat.json", json.dumps([*log, run.history[-1]]))).verdict == verdict


@pytest.mark.parametrize(("kept", "verdict"), [(0, "intact"), (4, "loss")])
def test_a_resumed_conversation_has_to_bring_its_history(tmp_path, kept, verdict):
    run = three_turns(tmp_path)
    del run.history[:kept], run.exchanges[:]
    run.salt = "b"
    assert run.ask("Next").reply(DONE).audit().verdict == verdict


@pytest.mark.parametrize(
    ("index", "now", "lost"),
    [
        (2, OUTPUT, []),
        (2, "[cleared]", []),
        (2, OUTPUT[:90], ["tool_result"]),
        (0, WORDS[:30], ["input"]),
        (0, "", ["input"]),
    ],
)
def test_a_resumed_conversation_has_to_bring_its_old_inputs(tmp_path, index, now, lost):
    run = (
        Run(tmp_path)
        .ask(WORDS)
        .reply(CALL)
        .result(OUTPUT)
        .reply(Text("There are 151 jars in all."))
    )
    run.history[index]["content"], run.exchanges, run.salt = now, [], "b"
    audit = run.ask("Next").reply(DONE).audit()
    assert losses(audit) == [(1, part, "request", None) for part in lost]


@pytest.mark.parametrize(("now", "verdict"), [("The second", "loss"), ("The second […]", "intact")])
def test_a_prompt_that_the_model_has_seen_is_cut_later(tmp_path, now, verdict):
    run = three_turns(tmp_path)
    run.history[2]["content"] = now
    assert run.ask("Next").reply(DONE).audit().verdict == verdict


def test_a_recording_that_begins_inside_a_tool_loop_does_not_answer_the_first_question(tmp_path):
    run = Run(tmp_path, ids=False).ask("Go").reply(CALL).result(OUTPUT)
    run.exchanges, run.salt = [], "b"
    run.reply(Text("Cut short."), save=None)
    (step,) = read_steps(wirewitness.open(run.capture(started=START)))
    step.thread = "session-1"
    transcripts = agents.read_transcripts([run.transcript()])
    (copy,) = scope([step], transcripts, About(), None).copies
    assert pair([step], copy.threads).pairs == {}


def test_inputs_are_followed_where_the_server_holds_the_history(tmp_path):
    run = Run(tmp_path, ANTHROPIC).ask("Go").reply(CALL).result(OUTPUT, OUTPUT[:90])
    del run.history[:2]
    run.body = {"thread": {"type": "continue", "previous_message_id": "reply-aaaaaaaa-0001"}}
    assert losses(run.reply(DONE).audit()) == [(2, "tool_result", "request", None)]


SUMMARY = "The user wants the jars counted. Three shelves are done, and the orders are off limits."


@pytest.mark.parametrize(
    ("saved", "sent", "lost"),
    [
        (SUMMARY, SUMMARY, []),
        (SUMMARY[:40], SUMMARY, ["disk"]),
        (SUMMARY, SUMMARY[:40], ["next_request"]),
    ],
)
def test_a_compactions_summary_is_audited_too(tmp_path, saved, sent, lost):
    run = three_turns(tmp_path)
    run.history[:] = [{"role": "user", "content": "<conversation>\n…\n</conversation>"}]
    run.reply(Text(SUMMARY), save=None, send=None).compact(saved)
    run.history[0]["content"] = sent
    audit = run.ask("Next").reply(DONE).audit()
    assert losses(audit) == [(4, "text", where, None) for where in lost]
    assert (5, "context-edited") in notes(audit)


@pytest.mark.parametrize(("other", "verdict"), [(OUTPUT, "loss")], ids=["agrees"])
def test_a_cut_is_proved_only_if_no_other_copy_denies_it(tmp_path, other, verdict):
    run = Run(tmp_path).ask("Go").reply(CALL).result(OUTPUT, OUTPUT[:90]).reply(DONE)

    def saved_with(result):
        return [
            each | {"content": result} if each["role"] == "tool" else each for each in run.history
        ]

    copies = {"shown": saved_with(OUTPUT), "kept": saved_with(other)}
    assert run.audit(run.write("chat.json", json.dumps(copies))).verdict == verdict


@pytest.mark.parametrize(("before", "after"), [("Result: ", ""), ("The tool said\n", "\nThe end.")])
@pytest.mark.parametrize(("notice", "lost"), [("", True), (" [cut]", False)])
def test_words_that_stand_around_whole_results_too_are_no_notice(
    tmp_path, before, after, notice, lost
):
    listing = "".join(f"shelf {number} holds {number * 7} boxes\n" for number in range(40))
    run = Run(tmp_path).ask("Count them.")
    run.reply(tool_call(id="call_7c0d1e5f93ab24", path="a")).result("two", f"{before}two{after}")
    run.reply(tool_call(path="b")).result(listing, before + listing[:200] + notice + after)
    audit = run.reply(Text("They are counted.")).audit()
    assert losses(audit) == ([(3, "tool_result", "request", None)] if lost else [])
