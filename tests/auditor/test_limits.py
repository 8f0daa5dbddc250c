"""The auditor's constants that no other test depends on, each from the side where it matters."""

import io

import pytest

from tests.auditor.building import Run, losses, tool_call
from wirewitness.auditor import report, summary
from wirewitness.auditor.causes import caps
from wirewitness.model import Text, Thinking
from wirewitness.secrets import comparing

DONE = Text("All done here.")


def printed(audit):
    report.terminal(audit, text := io.StringIO())
    return text.getvalue()


@pytest.mark.parametrize(
    ("value", "verdict"), [("v2 ok", "intact"), ("Mind the gap here", "inconclusive")]
)
def test_only_a_long_string_in_an_unknown_field_may_be_content(tmp_path, value, verdict):
    def with_field(frames):
        extra = f'"delta":{{"aside":"{value}",'.encode()
        return [frames[0].replace(b'"delta":{', extra), *frames[1:]]

    assert Run(tmp_path).ask("Go").reply(DONE, reads=with_field).audit().verdict == verdict


@pytest.mark.parametrize(("size", "spans"), [(100, 2), (30_000, 1)])
def test_a_very_long_difference_is_one_span(tmp_path, size, spans):
    middle = "m" * size
    run = Run(tmp_path).ask("Go").reply(Text(f"a XXX {middle} YYY z"), save=[Text(f"a {middle} z")])
    (loss,) = run.audit().losses
    assert len(loss.evidence.missing) == spans


def test_a_cap_is_found_though_its_marker_ends_as_the_text_does():
    assert caps.Size(50, "characters") in caps.sizes("w" * 90 + ".", "w" * 50 + "...")
    assert caps.Size(50, "characters") in caps.sizes("w" * 90 + "]", "w" * 50 + "[cut]")


def test_a_long_text_in_place_of_the_rest_is_no_cap():
    assert caps.sizes("w" * 900, "w" * 50 + " truncated " + "other words " * 20) == []


def test_a_short_id_that_another_run_has_too_pairs_nothing(tmp_path):
    run = Run(tmp_path, ids=False).ask("Go").reply(tool_call(id="call_abc", path="a.txt"))
    other = Run(tmp_path / "other", ids=False).ask("Stop")
    other.reply(tool_call("write", id="call_abc", path="b.txt"))
    assert run.audit(other.transcript()).verdict == "inconclusive"


def test_a_short_answer_under_another_question_is_no_proof(tmp_path):
    run = Run(tmp_path, ids=False).ask("Is it raining?").reply(Text("Yes."))
    other = Run(tmp_path / "other", ids=False).ask("Are the tests green?").reply(Text("Yes."))
    assert run.audit(other.transcript()).verdict == "inconclusive"


def test_a_retry_is_found_past_other_calls(tmp_path):
    run = Run(tmp_path).ask("Go").fail(429)
    asked = run.history[:]
    for number in range(20):
        run.history = [{"role": "user", "content": f"Errand {number}"}]
        run.reply(Text(f"Errand {number} is done."), save=None)
    run.history = asked
    assert run.reply(DONE).audit().checks[0].status == "retried"


@pytest.mark.parametrize(("size", "advised"), [(100, True), (2000, False)])
def test_ablation_is_advised_only_for_short_thinking(tmp_path, size, advised):
    run = Run(tmp_path, body={"enable_thinking": True, "tools": [{"name": "read"}]})
    assert bool(run.ask("Go").reply(Thinking("t" * size), DONE).audit().advice) == advised


@pytest.mark.parametrize(("edits", "lines"), [(3, 3), (8, 1)])
def test_a_few_edits_of_the_context_have_a_line_each(tmp_path, edits, lines):
    run = Run(tmp_path).ask("Go")
    for number in range(edits):
        run.reply(tool_call(id=f"call_{number}f1c9a7be2d05836")).result(
            "x" * 300, "x" * 90 + " [cut]"
        )
    assert printed(run.reply(DONE).audit()).count("context-edited") == lines


def test_a_report_shows_a_few_losses_in_full_and_an_excerpt_of_each(tmp_path):
    run = Run(tmp_path)
    for number in range(20):
        text = f"{'a' * 500} answer {number} {'z' * 500}"
        run.ask(f"Question {number}").reply(
            Text(text), save=[Text(text.replace("answer", "reply"))]
        )
    audit = run.audit()
    text = printed(audit)
    assert (len(losses(audit)), text.count("\n  wire "), text.count("lost on disk")) == (20, 3, 9)
    assert "a" * 40 not in text
    assert "z" * 60 not in text


def test_only_the_beginning_of_a_long_prompt_is_searched_for_keys(tmp_path, monkeypatch):
    """Each word that looks like a key is sought in the whole request, which would take long."""
    searched = []

    def hide_unsent(saved, sent):
        searched.append(len(saved))
        return comparing.hide_unsent(saved, sent)

    monkeypatch.setattr(summary, "hide_unsent", hide_unsent)
    audit = Run(tmp_path).ask("Read this log. " + "A line of it. " * 5000).reply(DONE).audit()
    assert audit.checks[0].prompt.startswith("Read this log.")
    assert searched == [4096]
