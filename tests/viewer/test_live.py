"""A capture that is still being written, in Chromium."""

import json
import time

import pytest
from playwright.sync_api import expect

from tests.captures import ENDING, SSE, URL, chunk, exchange, request, tool
from wirewitness.capture.exchange import About
from wirewitness.capture.store import Writer


@pytest.fixture
def writer(tmp_path):
    with Writer(tmp_path / "live", About()) as writer:
        writer.flush()
        yield writer


def begin(writer, body):
    call = writer.begin(time.time(), "POST", URL, ())
    writer.sent(call, time.time(), body)
    writer.answered(call, time.time(), 200, SSE)
    return call


def send(writer, call, *events, last=False):
    for event in (*events, *(ENDING if last else ())):
        writer.received(call, time.time(), event)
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
