import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from email.utils import formatdate
from pathlib import Path

import pytest

from tests import captures
from tests.support import WIREWITNESS, cli
from tests.trials import recording, thinks
from wirewitness import experiment
from wirewitness.capture import Call, open_capture
from wirewitness.experiment.runner import pacing
from wirewitness.model import Opaque, Reply, Text, Thinking, Usage, thinking_of
from wirewitness.playback import Provider, Response, encoded, failure, in_turn
from wirewitness.replay import sender


@pytest.fixture
def send(tmp_path):
    """Run a command on one recorded call into one folder, and give its output."""
    path = recording(tmp_path).path

    def send(command, provider, *options):
        return cli(command, path, "--url", provider.url, "--out", tmp_path / "out", *options)

    return send


def first_cell(done):
    return json.loads(done.stdout)["cells"][0]


def test_nothing_is_sent_or_written_without_a_yes(send, tmp_path):
    with Provider(in_turn(thinks(9))) as provider:
        dry, unasked = send("ablate", provider, "--dry-run", "--json"), send("ablate", provider)
        capped = send("ablate", provider, "--yes", "--max-calls", 19)
    plan = json.loads(dry.stdout)
    assert (dry.exit_code, plan["calls"], plan["input_tokens"] > 1000) == (0, 20, True)
    assert (unasked.exit_code, "Add --yes" in unasked.stderr) == (2, True)
    assert (capped.exit_code, "20 calls would pass the cap of 19" in capped.stderr) == (2, True)
    assert (provider.requests, (tmp_path / "out").exists()) == ([], False)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("answer", "calls"), [(b"y\n", 1), (b"\n", 0)])
def test_a_terminal_is_asked(tmp_path, answer, calls):
    ours, theirs = os.openpty()
    os.write(ours, answer)
    with Provider(in_turn(thinks(9))) as provider:
        command = [*WIREWITNESS, "replay", recording(tmp_path).path, "--url", provider.url]
        done = subprocess.run(command, stdin=theirs, capture_output=True, check=False)
    os.close(ours)
    os.close(theirs)
    assert (b"Send them?" in done.stderr, len(provider.requests)) == (True, calls)


def test_a_folder_with_other_content_is_left_alone(send, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/summary.json").write_text("mine")
    with Provider(in_turn(thinks(9))) as provider:
        assert "already in use" in send("ablate", provider, "--yes").stderr
    assert (tmp_path / "out/summary.json").read_text() == "mine"


def test_trials_run_side_by_side(send):
    all_here = threading.Barrier(4, timeout=60)
    with Provider(lambda request: thinks(9 + all_here.wait())) as provider:
        assert send("ablate", provider, "--trials", 2, "--yes").exit_code == 0


def test_each_round_holds_every_config_in_an_order_of_its_own(send):
    with Provider(in_turn(thinks(9))) as provider:
        send("ablate", provider, "--trials", 10, "--jobs", 1, "--yes")
    rounds = [tuple(it.body for it in provider.requests[at : at + 4]) for at in range(0, 40, 4)]
    assert {len(set(each)) for each in rounds} == {4}
    assert len(set(rounds)) > 1


FAILURES = {
    "HTTP 400: No.": lambda request: failure(request, 400, "No."),
    "the reply was cut short": lambda request: encoded(request, thinks(50)).cut_after(2),
    "Overloaded": replace(thinks(50), error="Overloaded"),
    "the token limit cut": Reply((Thinking("So far"),), out_of_tokens=True),
    "not a model's reply": Response([b"<html>Sign in</html>"]),
}


@pytest.mark.parametrize(("words", "bad"), FAILURES.items(), ids=list(FAILURES))
def test_a_failed_trial_is_reported_and_is_no_zero(send, words, bad):
    with Provider(in_turn(thinks(100), bad, thinks(300))) as provider:
        done = send("replay", provider, "--trials", 3, "--jobs", 1, "--yes", "--json")
        cell = first_cell(done)
        assert (cell["thinking_chars"], cell["mean"], cell["failed"]) == ([100, 300], 200, 1)
        assert words in cell["trials"][1]["failure"]
        assert words in " ".join(json.loads(done.stdout)["notes"])
        cell = first_cell(send("replay", provider, "--trials", 3, "--yes", "--json"))
    assert (len(provider.requests), len(cell["thinking_chars"]), cell["failed"]) == (4, 3, 1)


def test_a_reply_can_be_read_from_the_capture_while_it_arrives(tmp_path, monkeypatch):
    def pieces(response):
        yield from body(response)
        seen.append(thinking_of(open_capture(tmp_path / "out").call(1).reply.parts))

    seen, body = [], sender._body
    monkeypatch.setattr(sender, "_body", pieces)
    monkeypatch.setattr(sender, "_FLUSH_INTERVAL", 0)
    with Provider(in_turn(thinks(9))) as provider:
        options = ["--url", provider.url, "--out", tmp_path / "out", "--yes"]
        cli("replay", recording(tmp_path).path, *options)
    assert seen == ["x" * 9]


def test_a_provider_that_goes_silent_fails_the_trial(send):
    over = threading.Event()
    with Provider(lambda request: over.wait(60) and thinks(9)) as provider:
        done = send("replay", provider, "--timeout", 1, "--yes")
        over.set()
    assert (done.exit_code, "timed out" in done.stderr) == (2, True)


def test_a_wrong_key_or_address_ends_the_run_at_once(send, tmp_path):
    with Provider(lambda request: failure(request, 401, "Wrong key.")) as provider:
        done = send("ablate", provider, "--jobs", 1, "--yes")
    assert (done.exit_code, len(provider.requests)) == (2, 1)
    assert done.stderr.endswith("Error: No trial succeeded: HTTP 401: Wrong key.\n")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        done = cli("replay", tmp_path / "recorded", "--url", url, "--yes")
    assert (done.exit_code, f"no answer from {url}" in done.stderr) == (2, True)


def busy(wait):
    return lambda request: failure(request, 429, "Slow down.", (("retry-after", wait),))


def test_a_busy_provider_is_asked_again_after_the_time_that_it_names(send, monkeypatch):
    pauses, pause = [], pacing.CallGate.pause
    monkeypatch.setattr(
        pacing.CallGate, "pause", lambda gate, s: pauses.append(s) or pause(gate, s)
    )
    with Provider(in_turn(busy("0.05"), thinks(70))) as provider:
        cell = first_cell(send("replay", provider, "--yes", "--json"))
    assert (cell["thinking_chars"], cell["trials"][0]["retries"], pauses) == ([70], 1, [0.05])


def test_a_paused_gate_lets_no_call_out_until_it_is_stopped():
    gate, entered = pacing.CallGate(cap=9), []
    gate.pause(250)
    (thread := threading.Thread(target=lambda: entered.append(gate.enter()))).start()
    thread.join(0.1)
    gate.stop("enough")
    thread.join()
    assert (entered, gate.calls) == ([False], 0)


def test_retry_after_may_be_a_date_or_milliseconds(monkeypatch):
    monkeypatch.setattr(pacing.time, "time", lambda: captures.START)
    date = formatdate(captures.START + 90, usegmt=True)
    headers = [("Retry-After", date), ("retry-after-ms", "250"), ("Retry-After", "soon")]
    calls = [Call(1, captures.exchange(response_headers=(each,))) for each in headers]
    assert [*map(pacing.retry_after, calls)] == [90, 0.25, None]


RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "50.5s"}
QUOTA = json.dumps({"error": {"code": 429, "message": "Quota.", "details": [RETRY_INFO]}})
TURNED_AWAY = {
    "Gemini's wait": (429, QUOTA, (), (50.5, 50.5)),
    "the same through a gateway": (
        429,
        json.dumps({"error": {"message": QUOTA}}),
        (),
        (50.5, 50.5),
    ),
    "a plain 500": (500, "Oops", (), (0.5, 1)),
    "a 500 that says not to": (500, "Oops", (("x-should-retry", "false"),), None),
    "a 400": (400, QUOTA, (), None),
}


@pytest.mark.parametrize(
    ("status", "body", "headers", "wait"), TURNED_AWAY.values(), ids=list(TURNED_AWAY)
)
def test_what_the_sdks_repeat_is_repeated(send, monkeypatch, status, body, headers, wait):
    pauses = []
    monkeypatch.setattr(pacing.CallGate, "pause", lambda gate, seconds: pauses.append(seconds))
    with Provider(in_turn(Response([body.encode()], status, headers), thinks(70))) as provider:
        done = send("replay", provider, "--yes")
    assert (done.exit_code, len(pauses)) == ((0, 1) if wait else (2, 0))
    assert all(wait[0] <= pause <= wait[1] for pause in pauses)


def test_the_estimate_allows_for_longer_thinking_and_a_log_shows_each_trial(send, tmp_path):
    with Provider(in_turn(thinks(800))) as provider:
        send("replay", provider, "--yes")
        done = cli("ablate", tmp_path / "out", "--url", provider.url, "--trials", 1, "--yes")
    assert "plus 820 to 6,355 output tokens" in done.stderr
    lines = re.findall(r"\[(\d)/4\] Trial 1 of (\w+): 800 characters of thinking", done.stderr)
    assert {name for _, name in lines} == {"full", "bare", "system", "tools"}
    assert [number for number, _ in lines] == ["1", "2", "3", "4"]


@pytest.mark.parametrize(("wait", "words", "calls"), [("0", "cap of 3", 3), ("3600", "3,600", 1)])
def test_repeats_stop_at_the_cap_and_at_a_long_wait(send, wait, words, calls):
    with Provider(busy(wait)) as provider:
        done = send("replay", provider, "--max-calls", 3, "--yes")
    assert (done.exit_code, words in done.stderr, len(provider.requests)) == (2, True, calls)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(("command", "total"), [("ablate", 20), ("replay", 5)])
@pytest.mark.parametrize(("name", "lost"), [("SIGINT", 0), ("SIGKILL", 1)])
def test_a_rerun_pays_for_no_finished_trial_twice(tmp_path, command, total, name, lost):
    def script(request):
        if request.number == 3:
            first.send_signal(getattr(signal, name))
            any("Stopping" in line for line in first.stderr)
        return thinks(100 + request.number)

    with Provider(script) as provider:
        options = [command, str(recording(tmp_path).path), "--url", provider.url, "--trials=5"]
        options += ["--jobs=1", "--yes", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([*WIREWITNESS, *options], **pipes) as first:
            first.stdout.read()
        assert (first.returncode, len(provider.requests)) == (-9 if lost else 130, 3)
        summary = json.loads(cli(*options).stdout)
    assert len(provider.requests) == total + lost
    trials = [trial for cell in summary["cells"] for trial in cell["trials"]]
    capture = open_capture(f"{summary['out']}/{trials[0]['capture']}")
    assert len({trial["call"] for trial in trials}) == total
    for trial in trials:
        assert len(thinking_of(capture.call(trial["call"]).reply.parts)) == trial["thinking_chars"]


def test_more_trials_add_to_the_earlier_ones_even_after_a_torn_line(send, tmp_path):
    with Provider(in_turn(thinks(9))) as provider:
        send("ablate", provider, "--trials", 2, "--yes")
        with (tmp_path / "out/trials.jsonl").open("a") as journal:
            journal.write('{"cell": "torn')
        send("ablate", provider, "--trials", 3, "--yes")
        assert send("ablate", provider, "--trials", 3).exit_code == 0
    assert len(provider.requests) == 12


def test_hidden_thinking_is_measured_in_tokens(send, tmp_path):
    def script(request):
        tokens = (50 if request.prompt.tools else 900) + request.number
        return Reply((Opaque("sealed"), Text("391")), usage=Usage(9, 1000, reasoning=tokens))

    with Provider(script) as provider:
        assert "The tools alone cut reasoning by 9" in send("ablate", provider, "--yes").stdout
    assert experiment.load(tmp_path / "out").measure == "reasoning_tokens"


def test_an_experiment_of_release_0_1_opens_whole_and_none_of_its_trials_is_sent_again(tmp_path):
    stored = shutil.copytree(Path(__file__).with_name("stored-0.1.0"), tmp_path / "stored")
    results, capture = (
        experiment.load(stored / "ablation"),
        open_capture(stored / "ablation/capture"),
    )
    assert [it.established for it in results.comparisons] == [True, False, True]
    for trial in (trial for cell in results.cells for trial in cell.trials):
        assert len(thinking_of(capture.call(trial.call).reply.parts)) == trial.thinking_chars
    options = ["--url", capture.call(1).url, "--out", stored / "ablation", "--dry-run", "--json"]
    plan = json.loads(cli("ablate", stored / "recorded", *options).stdout)
    assert (plan["done"], plan["calls"]) == (8, 12)
