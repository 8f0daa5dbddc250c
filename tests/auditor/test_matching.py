"""Which turn is whose, and what is no loss."""

from dataclasses import replace

import pytest

import wirewitness
from tests.auditor.building import ANTHROPIC, START, Run, losses, tool_call
from wirewitness import agents
from wirewitness.auditor.compare import compare
from wirewitness.basics import jsonio
from wirewitness.capture.exchange import About
from wirewitness.capture.store import Writer
from wirewitness.model import Opaque, Refusal, Text, Thinking

READY, OTHER = Text("Ready when you are."), Text("Something else entirely, at length.")
THOUGHT = Thinking("The shelf has to be counted before the orders.")
NEVER = "turn-never-saved"


def statuses(audit):
    return [check.status for check in audit.checks]


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("lost", [1, 2, 3, 4])
def test_identical_replies_each_need_a_record(tmp_path, ids, lost):
    run = Run(tmp_path, ids=ids)
    for number, part in enumerate([READY, OTHER, READY, READY], 1):
        run.ask(f"Question {number}").reply(part, save=None if number == lost else ...)
    assert losses(run.audit()) == [(lost, "reply", "disk", NEVER)]


def test_text_inside_another_turn_is_no_proof(tmp_path):
    run = Run(tmp_path, ids=False).ask("One").reply(Text("391"), save=None)
    run.ask("Two").reply(Text("As I said, it is 391 in all."))
    assert losses(run.audit()) == [(1, "reply", "disk", NEVER)]


def test_the_only_reply_is_lost_where_its_question_is_saved(tmp_path):
    run = Run(tmp_path).ask("Are you ready?").reply(READY, save=None)
    assert losses(run.audit()) == [(1, "reply", "disk", NEVER)]


def test_a_resumed_conversation_has_older_turns(tmp_path):
    run = Run(tmp_path, ids=False).ask("Ready?").reply(READY).ask("Again?").reply(THOUGHT, READY)
    del run.exchanges[0]
    assert run.audit().verdict == "intact"


def test_a_branch_is_judged_alone(tmp_path):
    run = Run(tmp_path, ids=False).ask("Ready?").reply(READY).ask("Left").reply(OTHER)
    audit = run.rewind(2).ask("Right").reply(THOUGHT, Text("The other way.")).audit()
    assert (audit.verdict, [check.follows for check in audit.checks]) == ("intact", [None, 1, 1])


def test_after_compaction_the_disk_is_still_checked(tmp_path):
    run = Run(tmp_path).ask("Ready?").reply(THOUGHT, READY, save=[READY])
    audit = run.compact("A summary of all before").ask("Go on").reply(OTHER).audit()
    assert losses(audit) == [(1, "thinking", "disk", "field-ignored")]


def test_one_reply_may_span_several_records(tmp_path):
    run = Run(tmp_path, ids=False).ask("Ready?").reply(THOUGHT, READY, save=[THOUGHT])
    run.saved.append({"role": "assistant", "content": [{"type": "text", "text": READY.text}]})
    assert run.audit().verdict == "intact"


def test_only_the_superseded_attempt_is_excused(tmp_path):
    cut = {
        "reads": lambda frames: frames[:5],
        "ending": "server closed",
        "save": None,
        "send": None,
    }
    run = Run(tmp_path).ask("Ready?").fail(429).reply(THOUGHT, READY, **cut).reply(THOUGHT, READY)
    audit = run.ask("And now?").reply(THOUGHT, OTHER, **cut).audit()
    assert statuses(audit) == ["retried", "retried", "intact", "loss"]
    assert losses(audit) == [(4, "reply", "disk", "interrupted")]


def test_a_cut_reply_may_be_kept_as_far_as_it_got(tmp_path):
    cut = {"reads": lambda frames: frames[:-4], "ending": "server closed"}
    run = Run(tmp_path / "a").ask("Go").reply(THOUGHT, READY, save=[THOUGHT, Text("Ready")], **cut)
    assert run.audit().verdict == "intact"
    run = Run(tmp_path / "b").ask("Go").reply(THOUGHT, READY, save=[Text("Ready")], **cut)
    assert losses(run.audit()) == [(1, "thinking", "disk", "interrupted")]


def test_a_hang_up_after_the_final_event_excuses_nothing(tmp_path):
    run = Run(tmp_path).ask("Go").reply(READY, save=[Text("Ready when")], ending="client closed")
    assert losses(run.audit()) == [(1, "text", "disk", "stopped-early")]


def test_calls_that_only_failed_prove_nothing(tmp_path):
    audit = Run(tmp_path).ask("Go").fail(401).audit()
    assert (audit.verdict, statuses(audit)) == ("inconclusive", ["failed"])


def test_an_empty_capture_is_inconclusive(tmp_path):
    audit = Run(tmp_path).ask("Go").audit()
    assert (audit.verdict, audit.headline) == ("inconclusive", "the capture holds no model call.")


def test_a_gap_in_the_capture_is_never_intact(tmp_path):
    run = Run(tmp_path).ask("Go").reply(READY)
    run.capture(gaps=("The disk was full.",))
    assert run.audit().verdict == "inconclusive"


def test_a_running_agent_may_yet_write_its_last_turn(tmp_path):
    run = Run(tmp_path).ask("One").reply(READY).ask("Two").reply(OTHER, save=None)
    with Writer(tmp_path / "capture", About()) as writer:
        for exchange in run.exchanges:
            writer.add(exchange)
        assert (run.audit().verdict, statuses(run.audit())) == (
            "inconclusive",
            ["intact", "pending"],
        )
    assert losses(run.audit()) == [(2, "reply", "disk", NEVER)]


def test_a_damaged_line_is_not_the_agents_loss(tmp_path):
    run = Run(tmp_path).ask("One").reply(READY).ask("Two").reply(OTHER)
    audit = run.audit(run.write("torn.jsonl", run.transcript().read_bytes()[:-40]))
    assert (audit.verdict, statuses(audit)) == ("inconclusive", ["intact", "unchecked"])
    assert "damaged at" in audit.headline
    assert "torn.jsonl:5" in audit.headline


def test_a_record_that_we_dont_know_leaves_a_doubt(tmp_path):
    run = Run(tmp_path).ask("Go").reply(THOUGHT, READY, save=[READY])
    extra = jsonio.dumps({"type": "future_thoughts", "data": {"words": THOUGHT.text}})
    audit = run.audit(run.write("new.jsonl", run.transcript().read_bytes() + extra))
    assert audit.verdict == "inconclusive"
    assert "new.jsonl:4" in audit.headline


def test_a_debug_log_does_not_excuse_the_transcript(tmp_path):
    run = Run(tmp_path).ask("Go").reply(THOUGHT, READY, save=[READY])
    audit = run.audit(run.transcript(), run.write("debug.log", f"saw: {THOUGHT.text}"))
    assert losses(audit) == [(1, "thinking", "disk", "field-ignored")]


def test_text_in_a_field_that_we_dont_know_is_not_passed(tmp_path):
    def rename(frames):
        return [frame.replace(b"reasoning_content", b"inner_voice") for frame in frames]

    audit = Run(tmp_path).ask("Go").reply(THOUGHT, READY, save=[READY], reads=rename).audit()
    assert (audit.verdict, statuses(audit)) == ("inconclusive", ["unchecked"])


def test_another_conversation_in_the_capture_is_named_not_lost(tmp_path):
    run = Run(tmp_path).ask("Ready?").reply(READY)
    run.history[:] = [{"role": "user", "content": "A task of some helper's"}]
    audit = run.reply(OTHER, save=None).audit()
    assert (audit.verdict, statuses(audit)) == ("inconclusive", ["intact", "unchecked"])


CALL = tool_call(path="a.txt", limit=1.0, note=None)
KEY = "sk-proj-4fj29dk30fkv93kfj49dk2"
SIGNATURE = Opaque("ab+/cd+/" * 9, signature=True)
HARMLESS = {
    "think tags kept": (
        [replace(THOUGHT, field="<think>"), READY],
        [Text(f"<think>{THOUGHT.text}</think>\n{READY.text}")],
    ),
    "other tags split out": (
        [Text("<thought>Hm.</thought> Yes.")],
        [Thinking("Hm."), Text("Yes.")],
    ),
    "text split in two": ([READY], [Text("Ready when"), Text("you are.")]),
    "a refusal kept as text": ([Refusal("I cannot.")], [Text("I cannot.")]),
    "json spelling": ([CALL], [replace(CALL, arguments={"limit": 1, "path": "a.txt"})]),
    "a default added": ([CALL], [replace(CALL, arguments=CALL.arguments | {"offset": 0})]),
    "a key masked by the agent": ([Text(f"Use {KEY} now")], [Text("Use sk-p...9dk2 now")]),
    "a key masked by the recorder": ([Text("Use [masked] now")], [Text("Use hunter2 now")]),
}


@pytest.mark.parametrize(("parts", "saved"), HARMLESS.values(), ids=list(HARMLESS))
def test_harmless_normalisation(tmp_path, parts, saved):
    assert Run(tmp_path).ask("Go").reply(*parts, save=saved).audit().verdict == "intact"


def test_base64_may_be_respelled(tmp_path):
    respelled = replace(SIGNATURE, data="ab-_cd-_" * 9)
    run = Run(tmp_path, ANTHROPIC).ask("Go").reply(THOUGHT, SIGNATURE, save=[THOUGHT, respelled])
    assert run.audit().verdict == "intact"


HARMFUL = {
    "white space inside an argument": replace(CALL, arguments=CALL.arguments | {"path": "a.txt "}),
    "a number turned into true": replace(CALL, arguments=CALL.arguments | {"limit": True}),
    "another tool": replace(CALL, name="write"),
}


@pytest.mark.parametrize("saved", HARMFUL.values(), ids=list(HARMFUL))
def test_a_changed_tool_call_is_a_loss(tmp_path, saved):
    audit = Run(tmp_path).ask("Go").reply(CALL, save=[saved]).audit()
    assert losses(audit) == [(1, "tool_call", "disk", None)]


SILENCES = {
    "the model sent no thinking": ({}, {}),
    "is not a reasoning model": ({"model": "gpt-4o-mini"}, {}),
    "thinking was off in the request": ({"body": {"enable_thinking": False}}, {}),
    "stopped at the token limit": ({}, {"out_of_tokens": True}),
}


@pytest.mark.parametrize("words", SILENCES)
def test_what_is_no_loss_is_said(tmp_path, words):
    settings, how = SILENCES[words]
    audit = Run(tmp_path, **settings).ask("Go").reply(READY, **how).audit()
    assert audit.verdict == "intact"
    assert any(words in finding.explanation for finding in audit.findings)


def test_short_thinking_gives_the_requests_facts_and_the_next_command(tmp_path):
    run = Run(tmp_path, body={"enable_thinking": True})
    run.history.append({"role": "system", "content": "x" * 4112})
    audit = run.ask("Go").reply(THOUGHT, READY).audit()
    assert audit.headline == "the model sent 46 characters of thinking; pi saved all 46."
    assert "4,112-character system prompt, 0 tools and enable_thinking=true" in audit.advice[0]
    assert audit.advice[1].endswith(f"wirewitness ablate {run.capture()}:1")


def test_an_accepted_loss_passes_and_a_new_one_fails(tmp_path):
    run = Run(tmp_path).ask("One").reply(THOUGHT, READY, save=[READY])
    assert run.audit(accept=["Field-Ignored"]).verdict == "intact"
    assert run.audit(accept=["thinking:disk"]).findings[0].accepted
    assert run.audit(accept=["thinking:next_request", "text"]).verdict == "loss"
    with pytest.raises(wirewitness.UserError, match="thinkng"):
        run.audit(accept=["thinkng"])


def test_tags_in_the_text_beside_a_thinking_block(tmp_path):
    tagged = Text("<think>Hm.</think> Yes.")
    run = Run(tmp_path, ANTHROPIC).ask("Go").reply(THOUGHT, SIGNATURE, tagged)
    assert run.audit().verdict == "intact"


def test_a_cut_text_may_share_a_record_with_its_continuation(tmp_path):
    cut = {"reads": lambda frames: frames[:-4], "ending": "server closed"}
    run = Run(tmp_path).ask("Go").reply(THOUGHT, READY, save=None, send=[Text("Ready when")], **cut)
    run.history.append({"role": "user", "content": "Continue."})
    assert run.reply(Text(" you are."), save=[READY]).audit().verdict == "intact"


def test_asking_again_excuses_a_broken_call_but_not_a_refusal(tmp_path):
    def audit(folder, part):
        return Run(folder).ask("Go").reply(part, save=None, send=None).reply(READY).audit()

    broken = replace(CALL, arguments=None, raw='{"path": ')
    assert statuses(audit(tmp_path / "a", broken)) == ["retried", "intact"]
    assert losses(audit(tmp_path / "b", Refusal("I cannot."))) == [(1, "reply", "disk", NEVER)]


def test_every_reply_may_be_missing(tmp_path):
    run = Run(tmp_path).ask("First").reply(READY, save=None).ask("Second").reply(OTHER, save=None)
    assert losses(run.audit()) == [(1, "reply", "disk", NEVER), (2, "reply", "disk", NEVER)]


def test_two_turns_with_their_texts_swapped(tmp_path):
    run = Run(tmp_path, ids=False).ask("First").reply(THOUGHT, READY, save=[THOUGHT, OTHER])
    audit = run.ask("Second").reply(OTHER, save=[READY]).audit()
    assert losses(audit) == [(1, "text", "disk", None), (2, "text", "disk", None)]


def stamped(run, *times):
    for message, time in zip(run.saved, times, strict=True):
        message["timestamp"] = int((START + time) * 1000)
    return run


@pytest.mark.parametrize(("asked", "verdict"), [(0.9, "loss"), (1.9, "inconclusive")])
def test_a_whole_reply_that_is_thrown_away_and_asked_for_again(tmp_path, asked, verdict):
    """If the question was saved only after the first call, that call was another run's."""
    run = Run(tmp_path).ask("Go").reply(OTHER, save=None, send=None).reply(READY)
    assert stamped(run, asked, 2.1).audit().verdict == verdict


@pytest.mark.parametrize("offset", [7200, -1e8, 600])
@pytest.mark.parametrize(("ids", "verdict"), [(True, "intact"), (False, "inconclusive")])
def test_only_an_id_outweighs_times_that_lie_outside_the_run(tmp_path, offset, ids, verdict):
    run = Run(tmp_path, ids=ids).ask("Go").reply(THOUGHT, READY)
    assert stamped(run, offset + 1, offset + 1).audit().verdict == verdict


def test_a_torn_line_before_a_later_turn_is_a_broken_write(tmp_path):
    run = Run(tmp_path).ask("One").reply(OTHER).ask("Two").reply(READY)
    lines = run.transcript().read_bytes().split(b"\n")
    lines[2] = lines[2][:-40]
    (loss,) = run.audit(run.write("torn.jsonl", b"\n".join(lines))).losses
    assert (loss.call, loss.cause, loss.place.line) == (1, NEVER, 3)


@pytest.mark.parametrize(
    "resave", [lambda data: data.replace(b"\n", b"\r"), lambda data: b"[warn] slow\n" + data]
)
def test_a_loss_is_found_in_a_file_that_is_not_clean(tmp_path, resave):
    run = Run(tmp_path).ask("Go").reply(THOUGHT, READY, save=[READY])
    audit = run.audit(run.write("saved.jsonl", resave(run.transcript().read_bytes())))
    assert losses(audit) == [(1, "thinking", "disk", "field-ignored")]


def test_deltas_that_no_final_message_follows_are_no_turn(tmp_path):
    run = Run(tmp_path).ask("Go").reply(OTHER)
    update = {"type": "text_delta", "contentIndex": 0, "delta": OTHER.text}
    event = jsonio.dumps({"type": "message_update", "assistantMessageEvent": update})
    assert losses(run.audit(run.write("events.jsonl", event))) == [(1, "reply", "events", NEVER)]


def test_words_removed_from_the_middle_are_no_cap(tmp_path):
    text = "a" * 98 + "<!-- note -->\n<p>👩\u200d🔬</p>" + "b" * 88
    kept = Text(text.replace("<!-- note -->", "").replace("\u200d", ""))
    audit = Run(tmp_path).ask("Go").reply(Text(text), save=[kept]).audit()
    assert losses(audit) == [(1, "text", "disk", None)]


@pytest.mark.parametrize(
    ("renamed", "lost"), [("call_elsewhere01", []), (CALL.id, ["label-dropped"])]
)
def test_a_saved_call_has_to_pair_with_its_result(tmp_path, renamed, lost):
    run = Run(tmp_path).ask("Go").reply(CALL, save=[replace(CALL, id="call_elsewhere01")])
    run.saved.append({"role": "toolResult", "toolCallId": renamed, "content": "ok"})
    assert [loss.cause for loss in run.audit().losses] == lost


def test_a_missing_first_step_does_not_take_the_second_ones_turn(tmp_path):
    first, second = (tool_call(id=f"call_{n}", path="same.txt") for n in (1, 2))
    run = Run(tmp_path, ids=False).ask("Go").reply(READY, first, save=None).reply(READY, second)
    assert losses(run.audit()) == [(1, "reply", "disk", NEVER)]


def test_a_mask_of_ours_beside_one_of_the_agents():
    sent, saved = (
        Text("Key [masked] here PASSWORD=hunter2"),
        Text("Key sk-abc...1234 here PASSWORD=***"),
    )
    (found,) = compare([sent], [saved], agents.named("hermes-agent").harmless)
    assert not found.loses
