"""Runs of real agents, with model-labelled verdicts."""

import json

import pytest

import wirewitness
from tests.support import CORPUS, corpus_files
from wirewitness import agents, auditor

CASES = corpus_files("agents/*/truth.json")


def transcripts_of(truth):
    return agents.read_transcripts([truth.parent / json.loads(truth.read_text())["transcript"]])


@pytest.mark.parametrize("truth", CASES)
@pytest.mark.parametrize("whole_folder", [False, True])
def test_each_case_gets_its_verdict_and_exactly_its_losses(truth, whole_folder):
    expected = json.loads(truth.read_text())
    transcript = truth.parent / ("persisted" if whole_folder else expected["transcript"])
    audit = wirewitness.audit(truth.parent / "wire.har", transcript)
    assert (audit.verdict, audit.calls) == (expected["verdict"], expected["calls"])
    assert audit.agent == expected["agent"]
    assert {(loss.call, loss.part, loss.where) for loss in audit.losses} == {
        (loss["call"], loss["part"], loss["where"]) for loss in expected["losses"]
    }


@pytest.mark.parametrize("truth", CASES)
def test_the_third_view_needs_no_transcript(truth):
    expected = json.loads(truth.read_text())["losses"]
    audit = auditor.audit(wirewitness.open(truth.parent / "wire.har"))
    found = {(loss.call, loss.part, loss.where) for loss in audit.losses}
    assert found == {
        (loss["call"], loss["part"], loss["where"])
        for loss in expected
        if loss["where"] == "next_request"
    }
    assert audit.verdict == ("loss" if found else "inconclusive")


@pytest.mark.parametrize("truth", CASES)
def test_no_other_run_is_taken_for_this_one(truth):
    """The runs share prompts and scripted replies, and some lie two seconds apart."""
    transcripts = transcripts_of(truth)
    for har in CORPUS.glob("agents/*/wire.har"):
        if har.parent != truth.parent:
            audit = auditor.audit(wirewitness.open(har), transcripts)
            assert audit.verdict != "intact", har
            assert {loss.where for loss in audit.losses} <= {"next_request"}, har


@pytest.mark.parametrize("har", corpus_files("wire/*/*roundtrip*.har"))
def test_clients_that_pass_reasoning_back_raise_no_alarm(har):
    assert auditor.audit(wirewitness.open(har), wire_only=True).losses == ()
