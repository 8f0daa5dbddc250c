"""The third view: what a later request has to carry back."""

from dataclasses import replace

import pytest

import wirewitness
from tests.auditor.building import ANTHROPIC, CHAT, Run, losses, tool_call
from wirewitness import auditor
from wirewitness.model import Opaque, Text, Thinking

THOUGHT, DONE = Thinking("I need the stock list first.\n"), Text("All done.")
SIGNATURE, CALL = Opaque("c2lnbmF0dXJl" * 8, signature=True), tool_call(path="stock.csv", limit=5)
NEXT = tool_call(id="call_77d0c3b1a9e84f25", path="orders.txt")


def wire_only(run):
    return auditor.audit(wirewitness.open(run.capture()), wire_only=True)


def chat(host):
    return f"https://{host}/v1/chat/completions"


@pytest.mark.parametrize(
    ("url", "provider"),
    [
        (chat("api.xiaomimimo.com"), "Xiaomi"),
        (chat("api.z.ai"), "z.ai"),
        (chat("api.moonshot.ai"), "Moonshot"),
        (chat("api.minimax.io"), "MiniMax"),
        (chat("openrouter.ai"), "OpenRouter"),
        (chat("api.deepseek.com.example.test"), None),
        (CHAT, None),
    ],
)
def test_thinking_inside_a_tool_loop_follows_the_hosts_rule(tmp_path, url, provider):
    audit = Run(tmp_path, url).ask("Go").reply(THOUGHT, CALL, send=[CALL]).reply(DONE).audit()
    finding = next(each for each in audit.findings if each.where == "next_request")
    assert (finding.call, finding.next_call, finding.part) == (1, 2, "thinking")
    assert finding.severity == ("loss" if provider else "note")
    assert finding.rule.startswith(f"{provider}, as of 20") if provider else not finding.rule
    assert finding.layer.startswith("request building") if provider else not finding.layer


@pytest.mark.parametrize(
    ("host", "verdict"), [("api.xiaomimimo.com", "loss"), ("api.z.ai", "intact")]
)
def test_once_the_loop_is_over_only_some_want_it_back(tmp_path, host, verdict):
    run = Run(tmp_path, chat(host)).ask("Go").reply(THOUGHT, CALL).reply(DONE)
    del run.history[1]["reasoning_content"]
    assert wire_only(run.ask("More").reply(Text("More."))).verdict == verdict


def test_an_earlier_step_of_the_loop_is_owed_too(tmp_path):
    run = Run(tmp_path, ANTHROPIC).ask("Go").reply(THOUGHT, SIGNATURE, CALL).reply(NEXT)
    del run.history[1]["content"][0]
    audit = wire_only(run.reply(DONE))
    assert {(each.call, each.next_call) for each in audit.losses} == {(1, 3)}


SENT_BACK = {
    "unsigned": ([THOUGHT, CALL], "opaque", "signature-dropped"),
    "trimmed": (
        [Thinking(THOUGHT.text.strip()), SIGNATURE, CALL],
        "thinking",
        "each-delta-trimmed",
    ),
    "after the call": ([CALL, THOUGHT, SIGNATURE], "opaque", "blocks-merged-moved-or-filtered"),
    "emptied": (
        [THOUGHT, SIGNATURE, replace(CALL, arguments={})],
        "tool_call",
        "arguments-emptied",
    ),
    "an argument left out": (
        [THOUGHT, SIGNATURE, replace(CALL, arguments={"limit": 5})],
        "tool_call",
        None,
    ),
}


@pytest.mark.parametrize(("sent", "part", "cause"), SENT_BACK.values(), ids=list(SENT_BACK))
def test_anthropic_wants_the_whole_message(tmp_path, sent, part, cause):
    run = Run(tmp_path, ANTHROPIC).ask("Go").reply(THOUGHT, SIGNATURE, CALL, send=sent).reply(DONE)
    ((call, kind, where, found),) = losses(wire_only(run))
    assert (call, kind, where) == (1, part, "next_request")
    assert found == cause or part == "thinking"


def test_another_model_is_owed_nothing(tmp_path):
    run = Run(tmp_path, ANTHROPIC).ask("Go").reply(THOUGHT, SIGNATURE, CALL, send=[CALL])
    run.model = "model-2"
    assert run.reply(DONE).audit().verdict == "intact"


def test_state_on_the_server_needs_nothing_sent_again(tmp_path):
    run = Run(tmp_path, ANTHROPIC).ask("Go").reply(THOUGHT, SIGNATURE, CALL)
    del run.history[:2]
    run.body = {"thread": {"type": "continue", "previous_message_id": "reply-aaaaaaaa-0001"}}
    audit = run.reply(DONE).audit()
    assert (audit.verdict, audit.checks[1].follows) == ("intact", 1)


def test_ids_that_repeat_do_not_confuse_two_replies(tmp_path):
    run = Run(tmp_path, chat("api.xiaomimimo.com"), ids=False).ask("Go")
    for number in range(12):
        call = tool_call(id="call_0", path="same.txt")
        run.reply(Thinking(f"Step {number}"), call, send=[call] if number == 9 else ...)
    assert losses(run.reply(DONE).audit()) == [(10, "thinking", "next_request", "field-ignored")]


def test_the_wire_alone_is_intact_only_if_something_was_sent_back(tmp_path):
    assert wire_only(Run(tmp_path / "a").ask("Go").reply(DONE)).verdict == "inconclusive"
    assert wire_only(Run(tmp_path / "b").ask("Go").reply(CALL).reply(DONE)).verdict == "intact"


EDITED = replace(CALL, arguments={"path": "other.csv", "limit": 5})


@pytest.mark.parametrize(
    ("saved", "where"), [(CALL, ["next_request"]), (EDITED, ["disk"])], ids=["whole", "edited"]
)
def test_an_edit_is_the_requests_fault_if_the_saved_call_is_whole(tmp_path, saved, where):
    run = Run(tmp_path, ANTHROPIC).ask("Go").reply(CALL, save=[saved], send=[EDITED]).reply(DONE)
    assert [loss.where for loss in run.audit().losses] == where


def test_an_argument_that_is_cut_short_needs_no_transcript(tmp_path):
    short = replace(CALL, arguments={"path": "stoc", "limit": 5})
    run = Run(tmp_path, ANTHROPIC).ask("Go").reply(CALL, send=[short]).reply(DONE)
    assert losses(wire_only(run)) == [(1, "tool_call", "next_request", None)]


@pytest.mark.parametrize("ids", [(CALL.id, NEXT.id), ("call_0", "call_0")])
def test_a_whole_reply_is_missing_before_its_results(tmp_path, ids):
    run = Run(tmp_path).ask("Go").reply(replace(CALL, id=ids[0])).reply(replace(NEXT, id=ids[1]))
    del run.history[3]
    assert losses(wire_only(run.reply(DONE))) == [(2, "tool_call", "next_request", None)]


@pytest.mark.parametrize(("named", "lost"), [("msg_1", []), ("msg_0", [1]), ("conv_1", [])])
def test_the_id_of_the_previous_reply_has_to_lead_to_it(tmp_path, named, lost):
    def renamed(frames):
        return [frame.replace(b"reply-aaaaaaaa-0001", b"msg_1") for frame in frames]

    run = Run(tmp_path, ANTHROPIC).ask("Go").reply(THOUGHT, SIGNATURE, CALL, reads=renamed)
    del run.history[:2]
    run.body = {"thread": {"type": "continue", "previous_message_id": named}}
    assert [loss.call for loss in wire_only(run.reply(DONE)).losses] == lost


def test_thinking_that_the_provider_drops_is_noted(tmp_path):
    def listing(frames):
        entry = (
            b'{"type":"thinking_dropped","path":"messages.1","reason":"prefix_binding_mismatch"}'
        )
        return [
            frames[0].replace(b'"role"', b'"input_transformations":[%b],"role"' % entry),
            *frames[1:],
        ]

    audit = Run(tmp_path, ANTHROPIC).ask("Go").reply(DONE, reads=listing).audit()
    (note,) = (each for each in audit.findings if each.where == "next_request")
    assert (audit.verdict, note.severity) == ("intact", "note")
    assert "prefix_binding_mismatch" in note.message


def test_progress_updates_are_thinking_with_no_text(tmp_path):
    second = replace(SIGNATURE, data="dXBkYXRl" * 8)
    parts = [Thinking(""), SIGNATURE, Thinking(""), second, CALL]
    assert Run(tmp_path, ANTHROPIC).ask("Go").reply(*parts).reply(DONE).audit().verdict == "intact"
