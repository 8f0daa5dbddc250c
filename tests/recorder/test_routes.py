"""What crosses is what arrives and what is stored, in every protocol and on every route."""

import gzip
import json
import threading
from contextlib import suppress
from dataclasses import replace

import brotli
import h2.connection
import h2.events
import httpx
import pytest

from tests.recorder import servers as s
from tests.recorder.rig import Rig
from wirewitness.basics.zstd import zstd

REPLY = b"".join(s.EVENTS)
PACKERS = {"gzip": gzip.compress, "br": brotli.compress, "zstd": zstd.compress}


def stored_reply(call):
    return b"".join(read.data for read in call.exchange.reads)


@pytest.mark.parametrize("tls", [True, False], ids=["https", "http"])
def test_a_call_is_forwarded_and_stored_byte_for_byte(rig, tls):
    server = rig.serve(origin := s.Http1(), tls)
    assert rig.start().post(server, path=s.PATH + "?v=1").content == REPLY
    [call] = rig.finish()
    assert origin.bodies == [s.ask()] == [call.exchange.request]
    assert (call.url, call.status) == (f"{server.url}{s.PATH}?v=1", 200)
    assert (stored_reply(call), call.exchange.ending) == (REPLY, "complete")
    assert not call.exchange.masked


@pytest.mark.parametrize("tls", [True, False], ids=["https", "http"])
def test_the_upstream_sees_the_clients_own_headers(rig, tls):
    server = rig.serve(origin := s.Http1(), tls)
    headers = b"x-ODD-case: 1\r\nAccept-Encoding: br\r\nX-Twice: a\r\nX-Twice: b\r\nCookie: c=1\r\n"
    sock = rig.start().tunnel(server)
    sock.sendall(request := s.post(s.ask(), headers=headers))
    s.read_until(sock, b"0\r\n\r\n")
    arrived = b"".join(b"%s: %s\r\n" % each for each in origin.heads[0].headers.raw_items())
    assert request == b"POST /v1/chat/completions HTTP/1.1\r\n%s\r\n%s" % (arrived, s.ask())


def test_each_event_arrives_before_the_next_is_sent_and_keeps_its_time(either):
    seen = threading.Semaphore(0)

    def answer(sock):
        sock.sendall(s.SSE)
        for event in s.EVENTS:
            sock.sendall(s.chunk(event))
            assert seen.acquire(timeout=s.WAIT)
        sock.sendall(s.chunk(b""))

    sock = either.start().tunnel(either.serve(s.Http1(answer)))
    sock.sendall(s.post(s.ask()))
    for event in s.EVENTS:
        s.read_until(sock, event)
        seen.release()
    exchange = either.ended()[0].exchange
    assert [read.data for read in exchange.reads] == s.EVENTS
    times = [exchange.started, *(read.time for read in exchange.reads), exchange.ended]
    assert times == sorted(set(times))


def test_one_connection_carries_every_kind_of_message(rig):
    answers = iter(
        [
            s.whole(b"{}"),
            b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n",
            b"HTTP/1.1 204 No Content\r\n\r\n",
            s.streamed(),
            s.streamed(),
        ]
    )
    server = rig.serve(origin := s.Http1(lambda sock: sock.sendall(next(answers))))
    client, url = rig.start().client(), server.url + s.PATH
    statuses = [client.request(how, url).status_code for how in ("GET", "HEAD", "OPTIONS")]
    client.post(url, content=iter([s.ask()[:9], s.ask()[9:]]))
    client.post(url, content=s.ask(), headers={"Expect": "100-continue"})
    assert (statuses, server.connections, origin.bodies[3:]) == ([200, 200, 204], 1, [s.ask()] * 2)
    stored = [(call.request_body, call.status, call.response_body) for call in rig.finish()]
    assert stored == [(s.ask(), 200, REPLY)] * 2


def test_bytes_that_trickle_are_put_together(rig):
    def answer(sock):
        for byte in s.streamed():
            sock.sendall(bytes([byte]))

    sock = rig.start().tunnel(rig.serve(s.Http1(answer)))
    request = s.post(s.ask())
    sock.sendall(request[:40])
    for byte in request[40:]:
        sock.sendall(bytes([byte]))
    [call] = rig.ended()
    assert (call.request_body, call.response_body) == (s.ask(), REPLY)


def test_a_reply_that_ends_with_its_connection_is_complete(either):
    def answer(sock):
        sock.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + REPLY)
        sock.unwrap()

    assert either.start().post(either.serve(s.Http1(answer))).content == REPLY
    [call] = either.ended()
    assert (call.response_body, call.exchange.ending) == (REPLY, "complete")


def test_an_answer_that_comes_before_the_upload_ends(either):
    def refuse(sock):
        s.read_until(sock, b"xxxx")
        sock.sendall(s.whole(b'{"error":{"message":"too large"}}', 413))
        s.read_rest(sock)

    sock = either.start().tunnel(either.serve(refuse))
    sock.sendall(s.post(s.ask("x" * 9000))[:5000])
    s.read_until(sock, b"too large")
    [call] = either.ended()
    assert call.status == 413
    assert b"xxxx" in call.request_body
    assert s.ask("x" * 9000).startswith(call.request_body)


@pytest.mark.parametrize("name", PACKERS)
def test_compressed_bodies_cross_and_are_stored_as_they_are(rig, name):
    request, reply = PACKERS[name](s.ask()), PACKERS[name](REPLY)
    head = s.SSE.replace(b"\r\n\r\n", b"\r\nContent-Encoding: %s\r\n\r\n" % name.encode())
    answer = head + s.chunk(reply[:20]) + s.chunk(reply[20:]) + s.chunk(b"")
    server = rig.serve(origin := s.Http1(answer))
    options = {"content": request, "headers": {"Content-Encoding": name}}
    with rig.start().client().stream("POST", server.url + s.PATH, **options) as response:
        assert b"".join(response.iter_raw()) == reply
    [call] = rig.finish()
    assert (origin.bodies, call.exchange.request, stored_reply(call)) == ([request], request, reply)
    assert (call.request_body, call.reply.parts[0].text) == (s.ask(), "Grüß dich")


def test_http2_streams_are_told_apart(either):
    server = either.serve(origin := s.Http2(together=3), alpn=["h2"])
    trust, peer = either.start().trust, h2.connection.H2Connection()
    trust.set_alpn_protocols(["h2"])
    sock, bodies = either.tunnel(server, trust), [s.ask(digit * 10_000) for digit in "135"]
    head = {":method": "POST", ":scheme": "https", ":authority": server.authority, ":path": s.PATH}
    peer.initiate_connection()
    for stream in (1, 3, 5):
        peer.send_headers(stream, head.items())
    for last, part in enumerate([slice(50), slice(50, None)]):
        for stream, body in zip((1, 3, 5), bodies, strict=True):
            peer.send_data(stream, body[part], end_stream=bool(last))
    answers = dict.fromkeys((1, 3, 5), b"")
    while set(answers.values()) != {REPLY}:
        sock.sendall(peer.data_to_send())
        for each in peer.receive_data(sock.recv(1 << 16)):
            if isinstance(each, h2.events.DataReceived):
                answers[each.stream_id] += each.data
    calls = either.ended(3)
    assert sorted(origin.bodies.values()) == bodies == sorted(call.request_body for call in calls)
    assert {(call.url, call.response_body) for call in calls} == {(server.url + s.PATH, REPLY)}


def test_a_client_that_offers_http2_follows_a_server_that_lacks_it(rig):
    answer = rig.start().post(rig.serve(s.Http1()), client={"http2": True})
    assert (answer.http_version, rig.ended()[0].response_body) == ("HTTP/1.1", REPLY)


@pytest.mark.parametrize("compression", ["deflate", None])
def test_each_turn_on_a_websocket_is_a_call(rig, compression):
    texts = ["één", "x" * 300_000, "three"]
    with s.websocket_server(s.echo_turns) as url:
        with rig.start().websocket(url, compression=compression) as socket:
            for text in texts:
                socket.send([s.create(text)[:10], s.create(text)[10:]])
                socket.ping()
                assert [socket.recv() for _ in range(3)] == s.turn(text)
        calls = rig.ended(3)
    assert [call.request_body.decode() for call in calls] == list(map(s.create, texts))
    for call, text in zip(calls, texts, strict=True):
        assert [read.data.decode() for read in call.exchange.reads] == s.turn(text)
        assert (call.url, call.exchange.websocket, call.exchange.ending) == (url, True, "complete")


def test_websocket_lanes_and_steering(either):
    first, second = s.turn("a", stream_id="a"), s.turn("b", stream_id="b")
    steer = json.dumps({"type": "response.steer", "previous_response_id": "r", "input": "no"})

    def converse(socket):
        socket.recv(), socket.recv()
        for pair in zip(second, first, strict=True):
            socket.send(pair[0]), socket.send(pair[1])
        socket.recv()
        for each in first:
            socket.send(each)

    with s.websocket_server(converse) as url, either.start().websocket(url) as socket:
        socket.send(s.create(stream_id="a")), socket.send(s.create(stream_id="b"))
        assert len([socket.recv() for _ in range(6)]) == 6
        socket.send(steer)
        calls = either.ended(3)
    replies = [[read.data.decode() for read in call.exchange.reads] for call in calls]
    assert (replies, calls[2].request_body.decode()) == ([first, second, first], steer)


def test_a_refused_upgrade_is_no_call_and_the_connection_goes_on(rig):
    answers = iter([s.whole(b"no", 426), s.streamed()])
    sock = rig.start().tunnel(rig.serve(s.Http1(lambda sock: sock.sendall(next(answers)))))
    upgrade = b"Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\r\n"
    sock.sendall(b"GET /v1/responses HTTP/1.1\r\nHost: localhost\r\n" + upgrade)
    s.read_until(sock, b"no")
    sock.sendall(s.post(s.ask()))
    assert [call.response_body for call in rig.ended()] == [REPLY]


def mixed_traffic(rig, origins, websocket):
    one, plain, two, cut = origins
    rig.start()
    for number, server in enumerate([one, plain, two], 1):
        rig.post(server, s.ask(f"my key is {s.KEY}"), client={"http2": True})
        rig.post(server, b"not a call", path="/upload", client={"http2": True})
        rig.ended(number)
    with suppress(httpx.RemoteProtocolError):
        rig.post(cut)
    with rig.websocket(websocket, compression=None) as socket:
        socket.send(s.create())
        rig.ended(5)
    capture = rig.finish()
    return [timeless(call) for call in capture], capture.about.hosts


def timeless(call):
    def steady(headers):
        return [
            each for each in headers if "websocket" not in each[0].lower() and each[0] != "Date"
        ]

    it = call.exchange
    heads = {name: steady(getattr(it, name)) for name in ("request_headers", "response_headers")}
    return replace(it, started=0, ended=0, reads=stored_reply(call), **heads)


def test_both_routes_write_the_same_capture(rig, tmp_path, ca_dir):
    origins = (
        rig.serve(s.Http1()),
        rig.serve(s.Http1(), tls=False),
        rig.serve(s.Http2(), alpn=["h2"]),
        rig.serve(s.Http1(lambda it: (it.sendall(s.SSE + s.chunk(s.EVENTS[0])), it.close()))),
    )
    captures = []
    with s.websocket_server(s.echo_turns) as websocket:
        for route in ("relay", "stock"):
            with Rig(tmp_path / route, ca_dir, route) as rig:
                captures.append(mixed_traffic(rig, origins, websocket))
    assert [len(part) for part in captures[0]] == [5, 3]
    assert captures[0] == captures[1]
