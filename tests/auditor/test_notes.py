"""What else went wrong, where nothing was lost."""

import io
from dataclasses import replace

import pytest

from tests.auditor.building import ANTHROPIC, Run, losses, notes, tool_call
from wirewitness.auditor import report
from wirewitness.model import Text, Thinking, Usage

DONE, THOUGHT = Text("All done here."), Thinking("The shelf has to be counted first.")
HANG_UP = {"reads": lambda frames: frames[:-4], "ending": "client closed", "send": None}


def printed(audit, **options):
    report.terminal(audit, text := io.StringIO(), **options)
    return text.getvalue()


@pytest.mark.parametrize(
    ("asked", "answered", "differs"),
    [
        ("gpt-5.5", "gpt-5.5-2026-04-23", False),
        ("claude-sonnet-4-5", "anthropic/claude-4.5-sonnet-20250929", False),
        ("us.anthropic.claude-opus-4-5-20251101-v1:0", "claude-opus-4-5-20251101", False),
        ("gemini-flash-latest", "gemini-2.5-flash", False),
        ("smollm3", "smollm3:latest", False),
        ("openrouter/auto", "z-ai/glm-5.1", False),
        ("claude-sonnet-4-0", "claude-sonnet-4-20250514", False),
        ("global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6", False),
        ("gpt-5.5", "gpt-5.5-mini", True),
        ("gpt-5.4", "gpt-4.5", True),
        ("qwen3-480b", "qwen3-235b", True),
        ("claude-opus-4-5", "claude-opus-4-1-20250805", True),
    ],
)
def test_another_model_answers(tmp_path, asked, answered, differs):
    audit = Run(tmp_path, model=asked).ask("Go").reply(DONE, model=answered).audit()
    assert notes(audit) == ([(1, "model-differs")] if differs else [])


@pytest.mark.parametrize(
    ("size", "tokens", "cut"), [(40_000, 2_050, True), (40_000, 5_000, False), (900, 10, False)]
)
def test_a_prompt_that_the_server_cuts(tmp_path, size, tokens, cut):
    audit = Run(tmp_path).ask("word " * (size // 5)).reply(DONE, usage=Usage(tokens, 5)).audit()
    assert notes(audit) == ([(1, "prompt-cut")] if cut else [])


def test_settings_that_are_not_followed(tmp_path):
    thought = Run(tmp_path / "a", body={"enable_thinking": False}).ask("Go").reply(THOUGHT, DONE)
    too_long = Run(tmp_path / "b").ask("Go").reply(DONE, usage=Usage(5, 500))
    assert notes(thought.audit()) == notes(too_long.audit()) == [(1, "setting-ignored")]


@pytest.mark.parametrize(
    ("given", "output", "differs"), [(5, 50, False), (5, 1, True), (0, 0, True), (10, 50, True)]
)
def test_saved_token_counts(tmp_path, given, output, differs):
    run = Run(tmp_path).ask("Go").reply(DONE, usage=Usage(5, 50))
    run.saved[-1]["usage"] = {"input": given, "output": output}
    assert notes(run.audit()) == ([(1, "usage-differs")] if differs else [])


def test_a_refusal_leads_the_report_and_no_ablation_is_advised(tmp_path):
    run = Run(tmp_path, body={"enable_thinking": True, "tools": [{"name": "read"}]})
    audit = run.ask("Go").reply(THOUGHT, DONE).ask("More").fail(400, "No such field.").audit()
    assert audit.headline.endswith('The provider refused call 2: "No such field."')
    assert (audit.verdict, notes(audit), audit.advice) == ("intact", [(2, "provider-error")], ())


def test_an_error_that_a_retry_mends_is_only_counted(tmp_path):
    audit = Run(tmp_path).ask("Go").fail(529).reply(THOUGHT, DONE).audit()
    assert notes(audit) == []
    assert "529" not in printed(audit)
    assert "Also 1 retried attempt" in printed(audit)
    assert "529" in printed(audit, verbose=True)


def test_the_providers_word_is_proof_of_a_rule_on_any_host(tmp_path):
    call = tool_call(path="a.txt")
    run = Run(tmp_path).ask("Go").reply(THOUGHT, call, send=[call])
    audit = run.fail(400, "The reasoning_content must be passed back.").audit()
    assert losses(audit) == [(1, "thinking", "next_request", "field-ignored")]
    assert "no rule" not in printed(audit)


def test_a_hang_up_is_a_cancellation_if_the_session_goes_on_or_part_is_saved(tmp_path):
    goes_on = Run(tmp_path / "a").ask("Go").reply(THOUGHT, DONE, save=None, **HANG_UP)
    partly = Run(tmp_path / "b").ask("Go").reply(THOUGHT, DONE, save=[Text("All")], **HANG_UP)
    for audit in (goes_on.ask("Never mind").reply(DONE).audit(), partly.audit()):
        assert (audit.verdict, notes(audit)) == ("intact", [(1, "cancelled")])


def test_a_hang_up_is_a_cancellation_if_the_same_request_follows(tmp_path):
    audit = Run(tmp_path).ask("Go").reply(THOUGHT, DONE, save=None, **HANG_UP).reply(DONE).audit()
    assert (audit.verdict, notes(audit)) == ("intact", [(1, "cancelled")])


def test_a_hang_up_may_be_seen_only_after_the_next_request(tmp_path):
    run = Run(tmp_path).ask("Go").reply(THOUGHT, DONE, save=None, **HANG_UP)
    run.ask("Never mind").reply(Text("As you wish."))
    run.exchanges[0] = replace(run.exchanges[0], ended=run.exchanges[1].started + 0.1)
    assert (run.audit().verdict, notes(run.audit())) == ("intact", [(1, "cancelled")])


def test_a_hang_up_with_nothing_after_it_is_a_loss(tmp_path):
    audit = Run(tmp_path).ask("Go").reply(THOUGHT, DONE, save=None, **HANG_UP).audit()
    assert (losses(audit), notes(audit)) == ([(1, "reply", "disk", "interrupted")], [])
    assert "stopped or cancelled, and none of it was saved" in printed(audit)


def test_calls_that_we_cannot_read_are_named_beside_those_that_we_can(tmp_path):
    run = Run(tmp_path).ask("Go").reply(DONE)
    run.capture(unread={"https://llm.example.test/v9/talk": 3})
    audit = run.audit()
    assert notes(audit) == [(1, "unread-calls")]
    assert "3 requests to https://llm.example.test/v9/talk" in printed(audit)
    assert "call 1: 3 requests" not in printed(audit)


def test_every_miss_of_the_cache_is_counted_though_only_the_dearest_are_explained(tmp_path):
    run = Run(tmp_path, ANTHROPIC, body={"cache_control": {"type": "ephemeral"}})
    for number in range(25):
        usage = Usage(input=5, output=5, cache_read=0, cache_write=100_000 + number)
        run.ask(f"Question {number}").reply(Text(f"Answer {number}."), usage=usage)
    misses = [each for each in run.audit().notes if each.cause == "cache-broken"]
    assert [each.call for each in misses] == list(range(2, 26))
    assert sum("prefix" in each.message for each in misses) == 20


def test_the_report_of_a_long_run_fits_a_screen(tmp_path):
    run = Run(tmp_path)
    for number in range(250):
        call = tool_call(id=f"call_{number:03}abcdef0123456789", path=str(number))
        run.ask(f"Question {number}").reply(THOUGHT, call, save=[call] if number % 9 else ...)
        run.result("x" * 300, "x" * 100 + " [cut]")
        answer = Text(f"Answer {number}, which is long enough to be told from the others.")
        run.reply(answer, save=[Text(answer.text[: -number % 30 - 1])] if number % 10 == 0 else ...)
        if number % 20 == 19:
            run.compact(f"Summary {number}")
    text = printed(run.audit())
    assert text.count("\n") < 50
    assert 'after "Question 1"' in text


def test_the_check_of_a_cancelled_reply_counts_only_the_thinking_that_was_saved(tmp_path):
    run = Run(tmp_path).ask("Count them.")
    thought, cut = Thinking("First the jars, and then the tins."), lambda frames: frames[:6]
    run.reply(thought, save=[Thinking("First the")], send=None, reads=cut, ending="client closed")
    audit = run.ask("Stop.").reply(Text("Stopped.")).audit()
    assert (audit.verdict, audit.checks[0].thinking_kept) == ("intact", len("First the"))
