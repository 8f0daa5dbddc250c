import gzip
import json

import httpx
import pytest
from websockets.sync.client import connect

from tests.support import corpus_files
from wirewitness.basics.errors import UserError
from wirewitness.capture import open_capture
from wirewitness.capture.exchange import About, Exchange, Read
from wirewitness.capture.store import Writer
from wirewitness.playback import Playback, Request, recorded

URL = "https://api.example.test/v1/chat/completions"
SSE = (("content-type", "text/event-stream"), ("x-request-id", "r1"), ("set-cookie", "s=1"))
CALL = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": "{}"}}
LOOP = [
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "x"},
]


def body(question="Hi", system="Today is Monday.", after=(), **fields):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    return {"model": "m", "stream": True, "messages": [*messages, *after]} | fields


def pieces(text):
    delta = {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": "stop"}]}
    return [b"da", f"ta: {json.dumps(delta)}\n\n".encode(), b"data: [DONE]\n\n"]


def exchange(request, chunks, **fields):
    reads = tuple(Read(100.0 + index, chunk) for index, chunk in enumerate(chunks, 1))
    fields = {"status": 200, "response_headers": SSE, "ending": "complete"} | fields
    return Exchange("POST", URL, 100.0, (), json.dumps(request).encode(), reads=reads, **fields)


@pytest.fixture
def playback(tmp_path):
    def build(*exchanges, **options):
        with Writer(tmp_path / "capture", About()) as writer:
            for each in exchanges:
                writer.add(each)
        return Playback(open_capture(tmp_path / "capture"), **options)

    return build


def ask(player, request):
    response = player(Request("POST", URL, body=json.dumps(request).encode()))
    return response.status, list(response.chunks)


def test_a_reply_keeps_its_chunks_and_headers_over_http(playback):
    with (
        playback(exchange(body(), pieces("one"))).provider() as provider,
        httpx.stream("POST", f"{provider.url}/v1/chat/completions", json=body()) as response,
    ):
        assert list(response.iter_raw()) == pieces("one")
    assert (response.headers["x-request-id"], response.cookies) == ("r1", {})


def test_a_compressed_reply_suits_any_client(playback):
    plain = b"".join(pieces("one"))
    headers = (*SSE, ("Content-Encoding", "gzip"))
    player = playback(exchange(body(), [gzip.compress(plain)], response_headers=headers))
    with player.provider() as provider:
        assert httpx.post(f"{provider.url}/chat/completions", json=body()).content == plain


def test_headers_that_only_a_har_file_can_hold_are_made_fit_for_the_wire(playback):
    headers = (*SSE, (":status", "200"), ("vary", "a\r\nb "), ("x-note", "é\0"))
    with playback(exchange(body(), pieces("one"), response_headers=headers)).provider() as provider:
        response = httpx.post(f"{provider.url}/chat/completions", json=body())
    assert (response.headers["vary"], response.content) == ("a b", b"".join(pieces("one")))


@pytest.mark.parametrize("status", [None, 0])
def test_a_call_that_got_no_response_gives_502(playback, status):
    assert ask(playback(exchange(body(), [], status=status)), body())[0] == 502


def test_a_cut_reply_is_cut_again(playback):
    player = playback(exchange(body(), pieces("one")[:1], ending="server closed"))
    with player.provider() as provider, pytest.raises(httpx.RemoteProtocolError):
        httpx.post(f"{provider.url}/chat/completions", json=body())


def test_timing_waits_for_each_recorded_moment(playback, monkeypatch):
    class Clock:
        now = 5000.0

        def time(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(recorded, "time", clock := Clock())
    player = playback(exchange(body(), pieces("one")), timing=True)
    response = player(Request("POST", URL, body=json.dumps(body()).encode()))
    assert [clock.now for _ in response.chunks] == [5001, 5002, 5003]


def test_a_failure_and_its_retry_come_in_order_on_every_run(playback):
    player = playback(exchange(body(), [b"{}"], status=429), exchange(body(), pieces("one")))
    assert [ask(player, body())[0] for _ in range(4)] == [429, 200, 429, 200]


FIXED = [LOOP[0] | {"reasoning_content": "Now it goes back."}, LOOP[1] | {"content": "y"}]
MATCHES = {
    "the same request": (body(), "first"),
    "another day": (body(system="Today is Friday."), "first"),
    "a side call with the same words": (body(system="Write a title."), "title"),
    "a later step": (body(after=LOOP), "second"),
    "a fixed agent, with another tool result": (body(after=FIXED), "second"),
}


@pytest.mark.parametrize(("request_body", "text"), MATCHES.values(), ids=list(MATCHES))
def test_a_request_gets_the_reply_of_its_moment(playback, request_body, text):
    player = playback(
        exchange(body(), pieces("first")),
        exchange(body(system="Write a title."), pieces("title")),
        exchange(body(after=LOOP), pieces("second")),
    )
    assert ask(player, request_body) == (200, pieces(text))


MISSES = {
    "another question": (body("Hi there, friend"), False, "friend"),
    "another model": (body(model="bigger"), False, "bigger"),
    "not streamed": (body(stream=False), False, "stream"),
    "another day, when strict": (body(system="Today is Friday."), True, "Friday"),
}


@pytest.mark.parametrize(("request_body", "strict", "word"), MISSES.values(), ids=list(MISSES))
def test_an_unmatched_request_is_shown_against_the_nearest(playback, request_body, strict, word):
    player = playback(
        exchange(body("Other", after=LOOP), pieces("far")),
        exchange(body(), pieces("near")),
        strict=strict,
    )
    status, [error] = ask(player, request_body)
    message = json.loads(error)["error"]["message"]
    assert (status, len(player.unmatched)) == (400, 1)
    assert "Call 2" in message
    assert word in message


def test_a_capture_without_calls_is_refused(playback):
    with pytest.raises(UserError, match="no model call"):
        playback()


@pytest.mark.parametrize("har", corpus_files("agents/*/*.har"))
def test_every_request_of_a_real_agent_gets_its_own_reply(har):
    capture = open_capture(har)
    player = Playback(capture, strict=True)
    for call in capture:
        request = Request("POST", call.url, body=call.request_body, websocket=call.head.websocket)
        assert list(player(request).chunks) == [read.data for read in call.body_reads()]


@pytest.mark.parametrize("har", corpus_files("agents/codex-websocket-tools/*.har"))
def test_a_websocket_is_played_back_message_by_message(har):
    capture = open_capture(har)
    with (
        Playback(capture).provider() as provider,
        connect(f"ws://127.0.0.1:{provider.port}/v1/responses", proxy=None) as socket,
    ):
        for call in capture:
            socket.send(call.request_body.decode())
            expected = [read.data for read in call.body_reads()]
            assert [socket.recv(decode=False) for _ in expected] == expected
