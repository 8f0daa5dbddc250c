import gzip
import json
import zlib

import pytest

from tests.captures import ENDING, EVENTS, SSE, USAGE, chunk, exchange, request
from wirewitness.basics.zstd import zstd
from wirewitness.capture import Call
from wirewitness.model import Prompt, Reply, text_of

JSON = (("content-type", "application/json"),)
WHOLE = {"choices": [{"message": {"content": "391"}, "finish_reason": "stop"}], "usage": USAGE}
OUTCOMES = {
    "whole": (exchange(), "complete"),
    "hang-up after the last event": (exchange(ending="client closed"), "complete"),
    "last event on an open connection": (exchange(ending=None), "complete"),
    "clean end with no last event": (exchange(EVENTS), "cut"),
    "reset": (exchange(EVENTS, ending="server closed"), "cut"),
    "no answer": (exchange([], status=None, response_headers=(), ending="timeout"), "cut"),
    "arriving": (exchange(EVENTS, ending=None), "in_flight"),
    "status": (exchange([b"<html>"], status=502, response_headers=()), "error"),
    "error in the stream": (exchange([*EVENTS, b'data: {"error": "busy"}\n\n']), "error"),
    "other traffic": (exchange([b"hello"], url="https://example.com/", method="GET"), "complete"),
}


@pytest.mark.parametrize(("found", "outcome"), OUTCOMES.values(), ids=list(OUTCOMES))
def test_outcome(found, outcome):
    assert Call(1, found).outcome == outcome


@pytest.mark.parametrize(
    "found", [exchange(), exchange([json.dumps(WHOLE).encode()], response_headers=JSON)]
)
def test_a_reply_is_read_without_its_request(found):
    call = Call(1, found, lambda: pytest.fail("The request was fetched."))
    assert (call.dialect.name, call.outcome) == ("openai-chat", "complete")
    assert text_of(call.reply.parts) == "391"


@pytest.mark.parametrize("body", [b'{"jsonrpc": "2.0", "method": "ping"}', b"To=1&Body=hello"])
@pytest.mark.parametrize("answer", [b'{"id": "1"}', b'data: {"id": "1", "result": {}}\n\n'])
def test_a_model_path_alone_makes_no_model_call(body, answer):
    found = exchange([answer], request=body)
    call = Call(1, found)
    assert (call.dialect, call.prompt, call.reply) == (None, Prompt(), Reply())
    assert call.request_body == body


def test_an_upload_that_broke_off_is_still_a_model_call():
    fields = {"status": None, "response_headers": (), "ending": "client closed"}
    call = Call(1, exchange([], request=request()[:30], **fields))
    assert (call.dialect.name, call.request, call.outcome) == ("openai-chat", None, "cut")


def test_content_encodings_are_removed_in_both_directions_and_times_kept():
    packer = zlib.compressobj(wbits=31)
    events = [chunk(role="assistant"), *EVENTS, *ENDING]
    found = exchange(
        [packer.compress(event) + packer.flush(zlib.Z_SYNC_FLUSH) for event in events],
        request=zstd.compress(request()),
        request_headers=(("Content-Encoding", "zstd"),),
        response_headers=(*SSE, ("Content-Encoding", "gzip")),
    )
    call = Call(1, found)
    assert (call.request_body, call.response_body) == (request(), b"".join(events))
    assert [frame.time for frame in call.stream().frames] == [0.25, 0.5, 0.75, 1, 1.25, 1.5]
    assert (call.first_token, call.duration, call.prompt.system) == (0.5, 1.5, "Be brief.")


def test_a_body_that_its_source_decoded_is_not_decoded_again():
    body = gzip.compress(b"a file")
    found = exchange([body], response_headers=(("content-encoding", "gzip"),), decoded=True)
    assert (Call(1, found).response_body, Call(1, found).first_token) == (body, None)


def test_the_model_that_answered_comes_before_the_one_asked_for():
    assert [Call(1, it).model for it in (exchange(), exchange([], status=500))] == ["m-1", "m"]


def test_headers_are_found_in_any_case_and_joined():
    call = Call(1, exchange(request_headers=(("X-Beta", "a"), ("x-beta", "b"))))
    assert (call.header("X-BETA"), call.header("other")) == ("a, b", None)
