"""A large capture's replies are decoded by a second process, and nothing else changes."""

import os
import sys

import psutil
import pytest

import wirewitness
from tests.auditor.building import Run, tool_call
from wirewitness.capture.folder import ahead
from wirewitness.model import Text, Thinking
from wirewitness.viewer.dialogue import CaptureSnapshot


@pytest.fixture
def capture(tmp_path, monkeypatch):
    monkeypatch.setattr(ahead, "FEWEST_CALLS", 2)
    monkeypatch.setattr(ahead, "OWN_CALLS", 3)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    run = Run(tmp_path)
    for number in range(20):
        run.ask(f"Count shelf {number}.").fail(429)
        run.reply(Thinking("Look first. " * 900), tool_call(shelf=number)).reply(Text("Done é."))
    return wirewitness.open(run.capture())


def decoded_ahead(call):
    return "reply_by_path" in vars(call)


def test_the_replies_are_those_that_each_call_decodes(capture):
    calls = list(capture.decoded())
    assert [decoded_ahead(call) for call in calls] == [call.number > 3 for call in calls]
    assert [repr(call.reply) for call in calls] == [repr(call.reply) for call in capture]


def test_the_times_are_those_that_each_call_works_out(capture):
    calls = list(capture.decoded(timed=True))
    assert all("first_token" in vars(call) for call in calls[3:])
    times = [[(it.first_token, it.duration) for it in each] for each in (calls, capture)]
    assert times[0] == times[1]


@pytest.mark.parametrize("failure", ["no interpreter", "it ends at once", "it prints something"])
def test_calls_decode_themselves_where_the_process_fails(capture, monkeypatch, failure):
    if failure == "no interpreter":
        monkeypatch.setattr(sys, "executable", str(capture.path / "missing"))
    else:
        monkeypatch.setattr(ahead, "_PROGRAM", "print('hello')" if "prints" in failure else "")
    calls = list(capture.decoded())
    assert not any(map(decoded_ahead, calls))
    assert [call.reply for call in calls] == [call.reply for call in capture]


def test_a_reader_that_stops_early_leaves_no_process(capture):
    before = set(psutil.Process().children())
    calls = capture.decoded()
    next(calls)
    assert set(psutil.Process().children()) > before
    calls.close()
    assert set(psutil.Process().children()) <= before


def test_the_viewer_goes_on_from_its_first_screen_to_the_same_rounds(capture):
    before, run = set(psutil.Process().children()), CaptureSnapshot(capture)
    run.rounds(1, 2)
    assert repr(run.rounds()) == repr(CaptureSnapshot(capture).rounds(1, len(capture)))
    assert set(psutil.Process().children()) <= before
