import gzip
import json

import pytest

from tests.captures import ENDING, EVENTS, SSE, START, URL, chunk, exchange, request, stored, tool
from tests.support import corpus_files
from wirewitness.capture import Call, live, open_capture
from wirewitness.capture.exchange import About
from wirewitness.capture.store import Writer
from wirewitness.model import Refusal, Text, ToolCall, thinking_of


def brief(event):
    detail = next(
        (event[key] for key in ("text", "content", "name", "outcome") if key in event), ""
    )
    return f"{event['type']} {detail}".strip(" ")


def thought(*pieces):
    deltas = [f"reasoning_delta {piece}".strip(" ") for piece in pieces]
    return ["reasoning_started", *deltas, f"reasoning_completed {''.join(pieces)}"]


def thinking(text):
    return chunk(reasoning_content=text)


STORIES = {
    "thinking, then text": (EVENTS, [*thought("Let me ", "think."), "text_delta 391"]),
    "a silent model": ([thinking(""), chunk(content="391")], ["text_delta 391"]),
    "blank thinking": ([thinking("\n\n"), chunk(content="391")], ["text_delta 391"]),
    "thinking that opens with a blank": ([thinking("\n"), thinking("Hm")], thought("\nHm")),
    "a pair of surrogates in two events": ([thinking("\ud83d"), thinking("\ude00")], thought("😀")),
    "inline tags": (
        [chunk(content="<thi"), chunk(content="nk>Hm</think>391")],
        [*thought("Hm"), "text_delta 391"],
    ),
    "parallel tools after their reason": (
        [thinking("Hm"), tool(0, "read"), tool(1, "ls", "{}"), tool(0, None, '{"path": "a"}')],
        [*thought("Hm"), "tool_called read", "tool_called ls"],
    ),
    "thinking between tools": (
        [thinking("One"), tool(0, "read", "{}"), thinking("Two"), tool(1, "ls")],
        [*thought("One"), "tool_called read", *thought("Two"), "tool_called ls"],
    ),
}


@pytest.mark.parametrize(("events", "story"), STORIES.values(), ids=list(STORIES))
def test_stories(tmp_path, events, story):
    told = [brief(event) for event in live.follow(stored(tmp_path, exchange([*events, *ENDING])))]
    assert told == ["call_started", *story, "call_completed complete"]


def test_a_whole_response_gives_one_pair():
    message = {"reasoning_content": "Hm", "content": "391"}
    body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
    told = map(brief, live.events([Call(1, exchange([body], response_headers=()))]))
    assert list(told)[1:-1] == [*thought("Hm"), "text_delta 391"]


@pytest.mark.parametrize("last", ["think.</think>391", "think.</think>", "</think>391"])
def test_thinking_with_no_opening_tag_is_complete_in_the_end(last):
    call = Call(1, exchange([chunk(content="Hm."), chunk(content=last), *ENDING]))
    contents = [event["content"] for event in live.events([call]) if "content" in event]
    assert contents == ["Hm." + last.partition("<")[0]]


def test_events_arrive_as_they_are_written_and_end_with_the_recorder(tmp_path):
    with Writer(tmp_path, About()) as writer:
        events = map(brief, live.follow(tmp_path))
        call = writer.begin(START, "POST", URL, ())
        writer.flush()
        assert next(events) == "call_started"
        writer.sent(call, START, request())
        writer.answered(call, START, 200, SSE)
        writer.received(call, (START, EVENTS[0] + EVENTS[1][:20]))
        writer.flush()
        assert [next(events), next(events)] == thought("Let me ")[:2]
        writer.received(call, (START, EVENTS[1][20:]))
    ending = ["reasoning_completed Let me think.", "call_completed cut"]
    assert list(events) == ["reasoning_delta think.", *ending]


def test_a_response_that_is_stored_afresh_is_told_once():
    packed = (*SSE, ("content-encoding", "gzip"))
    first = exchange([gzip.compress(EVENTS[0])], response_headers=packed, ending=None)
    told = [brief(event) for event in live.events([Call(1, first), Call(1, exchange())])]
    assert told[1:-1] == STORIES["thinking, then text"][1]


@pytest.mark.parametrize("path", corpus_files("wire/*/*.har"))
def test_events_add_up_to_the_reply(path):
    events = list(live.follow(path))
    for call in open_capture(path):

        def all_of(kind, key, call=call):
            return [it[key] for it in events if (it["call"], it["type"]) == (call.number, kind)]

        parts = call.reply.parts
        for kind, key in (("reasoning_completed", "content"), ("reasoning_delta", "text")):
            assert "".join(all_of(kind, key)).strip() == thinking_of(parts).strip()
        said = "".join(part.text for part in parts if isinstance(part, Text | Refusal))
        assert "".join(all_of("text_delta", "text")) == said
        tools = [part.arguments for part in parts if isinstance(part, ToolCall)]
        assert all_of("tool_called", "arguments") == tools
        assert all_of("call_completed", "outcome") == [call.outcome]
