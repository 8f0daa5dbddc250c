"""A capture that is still being written, in Chromium."""

import json
import random
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.captures import ENDING, SSE, URL, chunk, exchange, request, tool
from tests.support import ROOT, WIREWITNESS
from wirewitness import agents
from wirewitness.capture.exchange import About
from wirewitness.capture.store import Writer
from wirewitness.viewer.application import application
from wirewitness.viewer.library import Library


@pytest.fixture
def writer(tmp_path):
    with Writer(tmp_path / "live", About()) as writer:
        writer.flush()
        yield writer


def begin(writer, body, status=200):
    call = writer.begin(time.time(), "POST", URL, ())
    writer.sent(call, time.time(), body)
    writer.answered(call, time.time(), status, SSE if status == 200 else ())
    return call


def send(writer, call, *events, last=False):
    for event in (*events, *(ENDING if last else ())):
        writer.received(call, (time.time(), event))
    if last:
        writer.end(call, time.time(), "complete")
    writer.flush()


def test_thinking_grows_token_by_token_and_the_page_follows(page, serve, writer, tmp_path):
    page.goto(serve(tmp_path / "live"))
    expect(page.locator("#live")).to_contain_text("Waiting")
    call, said = begin(writer, request("First?")), ""
    for token in ("Let ", "me ", "<b>think</b>."):
        send(writer, call, chunk(reasoning_content=token))
        expect(page.locator("#live .thought")).to_have_text(said := said + token)
    send(writer, call, tool(0, "read", '{"path": "a.py"}'), last=True)
    expect(page.locator("#live code")).to_contain_text("a.py")
    page.click("#call-1 .tool > summary")

    function = {"name": "read", "arguments": '{"path": "a.py"}'}
    history = json.loads(request("First?"))["messages"] + [
        {"role": "assistant", "tool_calls": [{"id": "call_0", "function": function}]},
        {"role": "tool", "tool_call_id": "call_0", "content": "print(1)"},
    ]
    send(writer, begin(writer, request(messages=history)), chunk(content="One."), last=True)
    expect(page.locator("#call-2 .prose")).to_have_text("One.")
    expect(page.locator("#call-1 .result pre")).to_be_visible()
    expect(page.locator(".round")).to_have_count(2)

    writer.close()
    expect(page.locator("#live h2")).to_contain_text("the recording has ended")


def test_a_page_opened_in_the_middle_of_a_reply_shows_all_of_it(page, serve, writer, tmp_path):
    for _ in range(30):
        writer.add(exchange())
    call = begin(writer, request("Last?"))
    send(writer, call, chunk(reasoning_content="Before, "))
    page.goto(serve(tmp_path / "live") + "1/calls")
    send(writer, call, chunk(reasoning_content="after."))
    expect(page.locator("#live .thought").last).to_have_text("Before, after.")
    expect(page.locator("#row-31")).to_contain_text("in flight")
    send(writer, call, chunk(content="Done."), last=True)
    expect(page.locator("#row-31")).to_contain_text("Done.")


def test_transcripts_are_searched_for_only_when_a_call_begins_or_ends(
    writer, tmp_path, monkeypatch
):
    searches = []
    monkeypatch.setattr(
        agents, "find_transcripts", lambda **asked: searches.append(asked) or agents.FoundFiles([])
    )
    client = application(Library.of([tmp_path / "live"])).test_client()

    def searches_after(*addresses):
        assert {client.get(each).status_code for each in addresses} == {200}
        return len(searches)

    call = begin(writer, request("First?"))
    for token in ("Let ", "me ", "think."):
        send(writer, call, chunk(reasoning_content=token))
        assert searches_after("/1/verdict", "/1/outline") == 1
    send(writer, call, chunk(content="Done."), last=True)
    assert searches_after("/1/verdict") == 2
    writer.close()
    assert searches_after("/all", "/1/index_row", "/1/audit", "/all", "/1/index_row") == 3


def test_200_quick_parallel_cut_and_refused_calls_all_end_true(page, serve, writer, tmp_path):
    page.set_viewport_size({"width": 1360, "height": 30_000})  # Every call is in view.
    page.goto(serve(tmp_path / "live") + "1/?first=1")
    expect(page.locator("#live")).to_contain_text("Waiting")
    page.evaluate(KEEP_SECTIONS)
    slow = begin(writer, request("The slow one?"))
    send(writer, slow, chunk(content="Begun, "))
    expect(page.locator("#call-1.in-flight")).to_be_visible()
    page.locator("#call-1 .asked .plain").select_text()

    chance, open_calls, expected = random.Random(1), [], {1: ("m-1", "Begun, and done.")}
    for number in range(2, 201):
        status = chance.choice([200, 200, 200, 429])
        open_calls.append((number, begin(writer, request(f"Question {number}?"), status), status))
        while open_calls and (number == 200 or chance.random() < 0.5):
            ending = open_calls.pop(chance.randrange(len(open_calls)))
            expected[ending[0]] = finish(writer, *ending, chance)
    send(writer, slow, chunk(content="and done."), last=True)

    page.wait_for_function("() => [...window.told].filter(it => it.matches('.done')).length == 200")
    told = page.evaluate(
        "[...window.told].map(it => [it.querySelector('small').textContent,"
        " it.querySelector('.spoken')?.textContent ?? ''])"
    )
    assert dict(enumerate(map(tuple, told), 1)) == expected
    at_end = "() => (scrollTo(0, 1e9), document.querySelectorAll('.round:not(.in-flight)').length)"
    page.wait_for_function(f"() => ({at_end})() == 200", polling=100)
    shown = page.eval_on_selector_all(
        ".round",
        "all => all.map(it => [it.querySelector('.meta .warn')?.textContent ?? 'm-1',"
        " it.querySelector('.prose')?.textContent ?? ''])",
    )
    assert dict(enumerate(map(tuple, shown), 1)) == expected
    assert page.evaluate("getSelection().toString()") == "The slow one?"


KEEP_SECTIONS = """window.told = new Set();
new MutationObserver((all) => all.forEach((it) => it.addedNodes.forEach((n) => told.add(n))))
  .observe(document.querySelector(".feed"), { childList: true })"""


def finish(writer, number, call, status, chance):
    """End a call in some way, and give the state and the text that the page should show."""
    if status != 200:
        writer.received(call, (time.time(), b'{"error": {"message": "Slow down."}}'))
        writer.end(call, time.time(), "complete")
        return "error 429", ""
    send(writer, call, chunk(content="Answer "), chunk(content=f"{number}."))
    if who := chance.choice([None, None, "client", "server"]):
        writer.end(call, time.time(), f"{who} closed")
        return f"cut by the {who}", f"Answer {number}."
    send(writer, call, last=True)
    return "m-1", f"Answer {number}."


def test_a_long_call_is_in_the_panel_however_many_follow(page, serve, writer, tmp_path):
    slow = begin(writer, request("Slow?"))
    send(writer, slow, chunk(reasoning_content="Still "))
    for _ in range(30):
        writer.add(exchange())
    writer.flush()
    page.goto(serve(tmp_path / "live") + "1/calls")
    expect(page.locator("#live .thought").first).to_have_text("Still ")
    send(writer, slow, chunk(reasoning_content="here."))
    expect(page.locator("#row-1 > :nth-child(4)")).to_have_text("11")


RECORDER = """
import sys, time
from pathlib import Path
from tests.viewer.test_live import About, Writer, begin, chunk, request, send
writer = Writer(Path(sys.argv[1]), About())
send(writer, begin(writer, request()), chunk(reasoning_content="Half a"))
print(flush=True)
sys.stdin.read()
"""


def started(stack, *command):
    """A process that is killed when the test ends, and its first line."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.kill)
    return process, process.stdout.readline().strip()


def test_a_killed_viewer_and_a_killed_recorder_are_told_from_a_clean_stop(context, tmp_path):
    with ExitStack() as stack:
        recorder, _ = started(stack, sys.executable, "-c", RECORDER, tmp_path / "live")
        view = [*WIREWITNESS, "view", tmp_path / "live", "--port", "0", "--no-open"]
        (viewer, url), page = started(stack, *view), context.new_page()
        page.goto(url)
        expect(page.locator("#live .thought")).to_have_text("Half a")
        viewer.kill()
        expect(page.locator("#live h2")).to_contain_text("the viewer has stopped")

        page.goto(started(stack, *view)[1])
        expect(page.locator("#live .thought")).to_have_text("Half a")
        recorder.kill()
        expect(page.locator("#live h2")).to_contain_text("ended, with a gap")
        expect(page.locator("#live header")).to_contain_text("cut when the recorder stopped")
        expect(page.locator("#call-1 .meta")).to_contain_text("cut when the recorder stopped")
        expect(page.locator("#gaps .notice")).to_be_visible()
