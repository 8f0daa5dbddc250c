"""Which records are this run's, and what is no proof of that."""

import json
import os

import pytest

import wirewitness
from tests.auditor.building import START, Run, losses, tool_call
from wirewitness import auditor
from wirewitness.capture.store import amend
from wirewitness.launch.verdict import settled_audit
from wirewitness.model import Text, Thinking
from wirewitness.recorder import Settings

THOUGHT, READY = Thinking("The shelf has to be counted before the orders."), Text("Ready.")


def lines(*messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


QUESTION = {"role": "user", "content": "Are you ready?"}
WHOLE = {"role": "assistant", "reasoning_content": THOUGHT.text, "content": READY.text}
LOSSY = {"role": "assistant", "reasoning_content": "", "content": READY.text}


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path).ask(QUESTION["content"]).reply(THOUGHT, READY)


@pytest.mark.parametrize("asked", [[QUESTION], []])
@pytest.mark.parametrize(
    ("own", "other", "verdict"), [(LOSSY, WHOLE, "loss"), (WHOLE, LOSSY, "intact")]
)
def test_a_later_audit_judges_what_the_run_judged(run, asked, own, other, verdict):
    log = run.write("log.jsonl", lines(*asked, other))
    before = auditor.look_at([log])
    run.write("log.jsonl", lines(*asked, other, *asked, own))
    audit = auditor.audit_run(wirewitness.open(run.capture()), [log], before=before)
    assert audit.verdict == verdict
    amend(run.capture(), extents=audit.extents)
    run.write("log.jsonl", lines(*asked, other, *asked, own, *asked, other))
    assert run.audit(log).verdict == verdict


def test_without_the_runs_note_two_stretches_that_disagree_prove_nothing(run):
    assert (
        run.audit(run.write("log.jsonl", lines(QUESTION, WHOLE, QUESTION, LOSSY))).verdict
        == "inconclusive"
    )
    assert (
        run.audit(run.write("log.jsonl", lines(QUESTION, WHOLE, QUESTION, WHOLE))).verdict
        == "intact"
    )


def test_another_answer_to_the_same_question_is_another_run(run):
    other = {"role": "assistant", "content": "I have a different thing to say about that."}
    assert run.audit(run.write("a.jsonl", lines(QUESTION, other))).verdict == "inconclusive"
    assert (
        run.audit(run.write("b.jsonl", lines(QUESTION, WHOLE, QUESTION, other))).verdict == "intact"
    )


def stamped(run, *times):
    for message, time in zip(run.saved, times, strict=True):
        message["timestamp"] = int((START + time) * 1000)
    return run


@pytest.mark.parametrize(
    ("asked", "answered", "verdict"),
    [
        (0.5, 1.1, "intact"),
        (-20, -0.5, "intact"),  # The agent stamps its reply as it prepares the request.
        (0.5, 9, "intact"),  # A child process writes it late.
        (-20, -10, "inconclusive"),
        (8, 9, "inconclusive"),
    ],
)
def test_times_without_ids(tmp_path, asked, answered, verdict):
    run = Run(tmp_path, ids=False).ask("Ready?").reply(THOUGHT, READY)
    assert stamped(run, asked, answered).audit().verdict == verdict


@pytest.mark.parametrize(("asked", "verdict"), [(-20, "loss"), (-60, "inconclusive")])
def test_an_unanswered_question_is_this_runs_only_if_it_is_recent(tmp_path, asked, verdict):
    run = Run(tmp_path).ask("Ready?").reply(THOUGHT, READY, save=None)
    assert stamped(run, asked).audit().verdict == verdict


@pytest.mark.parametrize(("saved_at", "verdict"), [(1.5, "intact"), (-0.5, "inconclusive")])
def test_a_call_under_another_id_needs_its_time_to_vouch_for_it(tmp_path, saved_at, verdict):
    call, renamed = tool_call(path="a.txt"), tool_call(id="local-1799999", path="a.txt")
    run = Run(tmp_path, ids=False).ask("Go").reply(call, save=[renamed])
    assert stamped(run, -0.6, saved_at).audit().verdict == verdict


@pytest.mark.parametrize(("ids", "saved", "basis"), [(True, ..., "id"), (False, ..., "content")])
def test_a_check_says_what_paired_it(tmp_path, ids, saved, basis):
    run = Run(tmp_path, ids=ids).ask("One").reply(THOUGHT, READY, save=saved)
    audit = run.ask("Two").reply(Text("Two it is."), save=[Text("Unrelated words.")]).audit()
    assert [check.basis for check in audit.checks] == [basis, "id" if ids else "position"]


def test_the_word_title_excuses_nothing(tmp_path):
    run = Run(tmp_path).ask("Plan an essay.").reply(Text("Start with the hive."))
    run.ask("Now suggest a title for it.").reply(Text("The Hive"), save=None).saved.pop()
    assert losses(run.audit()) == [(2, "reply", "disk", "turn-never-saved")]


@pytest.mark.parametrize(
    ("system", "verdict"), [("Name this chat.", "intact"), ("", "inconclusive")]
)
def test_an_errand_is_told_by_its_shape(tmp_path, system, verdict):
    run = Run(tmp_path).ask("Plan an essay.").reply(Text("Start with the hive."))
    run.history[:] = [
        {"role": "system", "content": system},
        {"role": "user", "content": "About: Plan an essay."},
    ]
    assert run.reply(Text("An essay"), save=None).audit().verdict == verdict


def test_an_id_vouches_for_a_reply_that_is_stamped_long_before_its_request(tmp_path):
    run = Run(tmp_path).ask("One").reply(READY).ask("Two").reply(THOUGHT, READY)
    assert stamped(run, -6, -5, 1.9, 2.1).audit().verdict == "intact"


def test_in_prose_two_replies_may_follow_one_question(tmp_path):
    first, rest = Text("The shelves are counted, and the"), Text("orders come next of all.")
    run = Run(tmp_path).ask("Count them.").reply(first, out_of_tokens=True).reply(rest)
    history = run.write("history.md", f"#### Count them.\n\n{first.text}\n{rest.text}\n")
    assert run.audit(history).verdict == "intact"


@pytest.mark.parametrize(
    ("ids", "answered", "cwd", "verdict"),
    [
        (True, -30, None, "intact"),
        (False, -0.5, None, "intact"),
        (False, -30, None, "inconclusive"),
        (True, -0.5, "/project", "inconclusive"),  # An agent that we started cannot be so early.
    ],
)
def test_a_reply_may_be_stamped_before_a_recorder_that_joins_late(
    tmp_path, ids, answered, cwd, verdict
):
    run = Run(tmp_path, ids=ids).ask("Ready?").reply(THOUGHT, READY)
    run.capture(started=START + 0.9, cwd=cwd)
    assert stamped(run, -40, answered).audit().verdict == verdict


def test_an_earlier_playback_does_not_hide_a_loss_from_a_recorder_that_joins_late(tmp_path):
    run = Run(tmp_path).ask("Ready?").reply(THOUGHT, READY)
    run.saved.append(dict(run.saved[0]))
    run.capture(started=START + 0.9)
    assert stamped(run, 0.1, 0.2, 0.95).audit().verdict == "loss"


@pytest.mark.parametrize(
    ("own", "other", "verdict"), [(LOSSY, WHOLE, "loss"), (WHOLE, LOSSY, "intact")]
)
def test_the_files_of_later_runs_in_a_named_folder_change_nothing(run, own, other, verdict):
    def save(name, reply, time):
        os.utime(run.write(f"logs/{name}", lines(QUESTION, reply)), (time, time))

    logs = run.folder / "logs"
    logs.mkdir()
    save("first.jsonl", own, START + 1.5)
    run.capture(started=START, cwd=str(run.folder))
    amend(run.capture(), ended=START + 2)
    settings = Settings(run.capture())
    assert settled_audit(settings, [logs], settle=0)[0].verdict == verdict
    save("second.jsonl", other, START + 60)
    assert run.audit(logs).verdict == verdict
    save("first.jsonl", own, START + 90)  # The user has resumed it since.
    assert run.audit(logs).verdict == verdict
