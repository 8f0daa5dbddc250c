import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from wirewitness import auditor
from wirewitness.capture import open_capture
from wirewitness.errors import UserError
from wirewitness.probe import Subject, probe

TWO = ["reasoning", "refusal"]


def outcomes(card):
    return [result.outcome for result in card.results]


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("named", ["logs/chat.jsonl", "logs", "."])
def test_a_shared_transcript_is_left_as_it_was(named, client, tmp_path):
    project = tmp_path / "project"
    (project / "logs").mkdir(parents=True)
    (project / "logs" / "chat.jsonl").write_text('{"role": "user", "content": "torn\n')
    (project / "logs" / "notes.txt").write_text("mine")
    before = files_in(project)
    subject = client("chat", "drop-refusal", saves="logs/chat.jsonl", cwd=project)
    card = probe(replace(subject, transcripts=[Path(named)]), tmp_path / "out", TWO, jobs=2)
    assert outcomes(card) == ["pass", "fail"]
    assert files_in(project) == before
    for result in card.results:
        ((name, data),) = files_in(result.capture / "saved").items()
        assert (name.as_posix(), data.count(b'"user"')) == ("logs/chat.jsonl", 1)


def test_a_relative_transcript_is_shared_even_in_the_real_home(client, tmp_path, private_home):
    (private_home / ".chat").write_text("mine")
    card = probe(client(saves=".chat", cwd=private_home), tmp_path / "out", ["text"])
    assert (outcomes(card), (private_home / ".chat").read_text()) == (["pass"], "mine")


def test_a_file_that_an_earlier_probe_set_aside_is_not_overwritten(client, tmp_path):
    (tmp_path / "chat.jsonl").write_text("newer")
    (tmp_path / "chat.jsonl.before-probe").write_text("original")
    with pytest.raises(UserError, match="before-probe exists"):
        probe(client(saves="chat.jsonl"), tmp_path / "out")
    assert (tmp_path / "chat.jsonl.before-probe").read_text() == "original"


def test_a_transcript_in_the_real_home_means_the_throwaway_one(client, tmp_path, private_home):
    history = private_home / ".agent" / "chat.jsonl"
    history.parent.mkdir()
    history.write_text("mine")
    subject = client(saves="~/.agent/chat.jsonl", transcripts=[history])
    assert outcomes(probe(subject, tmp_path / "out", TWO)) == ["pass", "pass"]
    assert files_in(history.parent) == {Path("chat.jsonl"): b"mine"}


@pytest.mark.parametrize("spelt_out", [False, True])
def test_the_whole_home_may_be_named(spelt_out, client, tmp_path, private_home):
    subject = client(transcripts=[private_home if spelt_out else Path("~")])
    (result,) = probe(subject, tmp_path / "out", ["text"]).results
    assert result.outcome == "pass"
    assert list(files_in(result.capture / "saved")) == [Path("chat.jsonl")]


def test_a_capture_gives_the_same_verdict_once_it_is_moved(client, tmp_path):
    (result,) = probe(client("chat", "drop-reasoning"), tmp_path / "out", ["reasoning"]).results
    audit = auditor.audit_run(open_capture(result.capture.rename(tmp_path / "moved")))
    assert [loss.message for loss in audit.losses] == [loss.message for loss in result.losses] != []


def test_the_side_call_of_an_unknown_agent_is_not_the_check(client, tmp_path):
    card = probe(client("chat", "title", "no-tools"), tmp_path / "out", ["text", "reasoning"])
    assert outcomes(card) == ["pass", "pass"]
    title, main = open_capture(card.results[1].capture)
    assert [part.kind for part in title.reply.parts] == ["text"]
    assert [part.kind for part in main.reply.parts] == ["thinking", "text"]


SKIPPED = {
    "thinking": ("chat", "not sent in openai-chat"),
    "tool-call": ("chat no-tools", "the agent offers no tool"),
    "rate-limit": ("chat no-retry", "the agent did not try again"),
    "sigterm": ("chat no-tools", "the agent had ended before the signal"),
    "reasoning": ("chat no-saving", "could not be checked"),
}


@pytest.mark.parametrize("name", SKIPPED)
def test_what_was_not_judged_is_skipped(name, client, tmp_path):
    words, reason = SKIPPED[name]
    card = probe(client(*words.split()), tmp_path / "out", [name])
    assert (outcomes(card), card.exit_status) == (["skipped"], 3)
    assert reason in card.results[0].reason


def test_an_accepted_loss_passes_and_says_so(client, tmp_path):
    subject = client("chat", "drop-reasoning", "no-retry", accept=["thinking", "interrupted"])
    card = probe(subject, tmp_path / "out", ["reasoning", "cut-stream"])
    assert outcomes(card) == ["pass", "skipped"]
    assert card.results[0].reason == "thinking lost on disk (accepted)"


def test_an_agent_that_calls_no_model_runs_once(tmp_path):
    command = [sys.executable, "-c", "import sys; sys.exit('No such model.')"]
    card = probe(Subject(command, cwd=tmp_path), tmp_path / "out")
    assert (set(outcomes(card)), card.exit_status) == ({"skipped"}, 3)
    assert "No such model." in card.advice[0]
    assert [path.name for path in card.folder.iterdir()] == ["text"]


def test_an_agent_that_never_ends_is_stopped(tmp_path):
    command = [sys.executable, "-c", "import time; time.sleep(600)"]
    card = probe(Subject(command, cwd=tmp_path, timeout=0.5), tmp_path / "out", ["text"])
    assert card.results[0].reason == "the agent did not end within 0.5 s"


def test_the_agent_gets_made_up_keys_and_another_home(client, tmp_path, private_home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-real-one")
    (result,) = probe(client("chat", "print-environment"), tmp_path / "out", ["text"]).results
    env = json.loads((result.capture / "stdout").read_text())
    assert env["OPENAI_API_KEY"].startswith("made-up")
    assert not Path(env["HOME"]).exists()
    assert not (private_home / "chat.jsonl").exists()
