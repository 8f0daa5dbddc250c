"""No credential reaches the disk, the provider gets them all, and nothing else is touched."""

import gzip
import json
import zlib

import pytest

from tests.recorder import servers as s
from tests.recorder.test_routes import PACKERS
from wirewitness.capture.compression import Decompressor
from wirewitness.secrets.masks import MASK

KEY, MASKED = s.KEY.encode(), MASK.encode()
HEADERS = {
    "x-api-key": "canary-1",
    "api-key": "canary-2",
    "x-goog-api-key": "canary-3",
    "Cookie": "session=canary-4",
    "X-Amz-Security-Token": "canary-5",
    "cf-aig-authorization": "Bearer canary-6",
    "Ocp-Apim-Subscription-Key": "canary-7",
    "Authorization": "AWS4-HMAC-SHA256 Credential=canary8/x, SignedHeaders=host, Signature=canary9",
    "X-Copy": "canary-1",
}


@pytest.mark.parametrize("http2", [False, True], ids=["http1", "http2"])
def test_headers_urls_and_the_command_line(rig, http2):
    origin = s.Http2() if http2 else s.Http1(s.whole(b"{}", 200, b"Set-Cookie: a=canary\r\n"))
    server = rig.serve(origin, alpn=["h2"] * http2)
    rig.start(command=["agent", "--api-key", "canary", "-p", f"use {s.KEY}"])
    path = s.PATH + "?alt=sse&key=canary-a&X-Amz-Signature=canary-b"
    rig.post(server, path=path, headers=HEADERS, client={"http2": http2})
    assert b"canary" not in rig.stored()
    assert KEY not in rig.stored()
    [call] = rig.calls()
    assert call.url == f"{server.url}{s.PATH}?alt=sse&key={MASK}&X-Amz-Signature={MASK}"
    assert (call.header("x-api-key"), call.exchange.masked) == (MASK, False)
    assert all(value in str(origin.heads) for value in HEADERS.values())


def test_a_websocket_subprotocol_and_its_echo(rig):
    offered = ["realtime", f"openai-insecure-api-key.{s.KEY}"]
    with s.websocket_server(s.echo_turns, subprotocols=offered[::-1]) as url:
        with rig.start().websocket(url, subprotocols=offered) as socket:
            socket.send(s.create(s.KEY))
            assert s.KEY in [socket.recv(), socket.recv()][1]
        [call] = rig.ended()
    assert KEY not in rig.stored()
    assert call.header("sec-websocket-protocol") == f"realtime, {MASK}"
    assert (call.request_body.decode(), call.exchange.masked) == (s.create(MASK), True)


TOKEN = "mcp/canary-77"
FIELDS = {
    "anthropic": {"mcp_servers": [{"name": "a", "authorization_token": TOKEN}]},
    "in its url": {"mcp_servers": [{"url": f"https://m.test/sse?token={TOKEN}"}]},
    "openai": {"tools": [{"authorization": TOKEN, "type": "mcp", "server_label": "a"}]},
    "headers": {"tools": [{"server_label": "a", "headers": {"Authorization": f"Bearer {TOKEN}"}}]},
    "gateway": {"api_key": TOKEN},
}


@pytest.mark.parametrize("fields", FIELDS.values(), ids=list(FIELDS))
def test_a_token_in_a_request_is_masked_there_and_in_the_reply(rig, fields):
    server = rig.serve(origin := s.Http1(s.whole(TOKEN.replace("/", "\\/").encode())))
    rig.start().post(server, body := s.ask(**fields))
    [call] = rig.finish()
    assert (origin.bodies, call.request_body) == ([body], body.replace(TOKEN.encode(), MASKED))
    assert (call.response_body, call.exchange.masked) == (MASKED, True)


@pytest.mark.parametrize("before_the_edge", [5, 40, 70_000])
def test_a_token_at_the_edge_of_a_block_of_a_long_request(rig, before_the_edge, monkeypatch):
    monkeypatch.setattr("wirewitness.recorder.storing.taps.BLOCK", 200_000)
    body = s.ask("x" * 200_000 + s.KEY, **FIELDS["anthropic"], after="y" * 300_000)
    request = s.post(body, headers=b"x-api-key: %s\r\n" % KEY)
    sock = rig.start().tunnel(rig.serve(s.Http1()))
    edge = request.index(TOKEN.encode()) + before_the_edge
    sock.sendall(request[:edge])
    s.until(rig.calls)
    sock.sendall(request[edge:])
    expected = body.replace(TOKEN.encode(), MASKED).replace(KEY, MASKED)
    assert rig.ended()[0].request_body == expected


def test_content_that_only_looks_secret_is_left_alone(rig):
    use = {"type": "tool_use", "input": {"authorization": "approved-by-legal-12"}}
    text = 'ollama says {"api_key": "in-a-file-1234"} and sk-ant-api03-' + "A" * 40
    body = s.ask(text, history=[use, {"signature": "AIza" + "b" * 35}])
    rig.start().post(rig.serve(s.Http1()), body, headers={"Authorization": "Bearer ollama"})
    [call] = rig.finish()
    assert (call.exchange.request, call.exchange.masked) == (body, False)


@pytest.mark.parametrize("name", [None, *PACKERS])
def test_a_key_in_a_prompt_and_echoed_in_an_error(rig, name):
    pack = PACKERS.get(name, bytes)
    error = json.dumps({"error": {"message": f"Incorrect API key: {s.KEY}"}}).encode()
    encoding = f"Content-Encoding: {name}\r\n".encode() if name else b""
    server = rig.serve(s.Http1(s.whole(pack(error), 401, encoding)))
    headers = {"Content-Encoding": name} if name else {}
    options = {"content": pack(s.ask(s.KEY)), "headers": headers}
    with rig.start().client().stream("POST", server.url + s.PATH, **options) as response:
        assert Decompressor(name).feed(b"".join(response.iter_raw())) == error
    assert KEY not in rig.stored()
    [call] = rig.calls()
    assert (call.request_body, call.response_body) == (s.ask(MASK), error.replace(KEY, MASKED))
    assert call.exchange.masked


@pytest.mark.parametrize("compressed", [False, True], ids=["plain", "gzip"])
def test_a_key_split_across_reads_in_the_middle_of_a_stream(rig, compressed):
    before, after = s.event(s.KEY).split(KEY[10:])
    pieces, head = [s.EVENTS[0], before, KEY[10:] + after, s.DONE], s.SSE
    expected = b"".join(pieces).replace(KEY, MASKED)
    if compressed:
        packer = zlib.compressobj(wbits=31)
        pieces = [packer.compress(each) + packer.flush(zlib.Z_SYNC_FLUSH) for each in pieces]
        pieces.append(packer.flush())
        head = head.replace(b"\r\n\r\n", b"\r\nContent-Encoding: gzip\r\n\r\n")

    def answer(sock):
        sock.sendall(head + s.chunk(pieces[0]))
        s.until(lambda: [call for call in rig.calls() if call.response_body])
        for piece in [*pieces[1:], b""]:
            sock.sendall(s.chunk(piece))

    assert KEY in rig.start().post(rig.serve(s.Http1(answer))).content
    assert KEY[:10] not in rig.stored()
    [call] = rig.calls()
    assert (call.response_body, call.exchange.masked) == (expected, True)


def test_a_compression_bomb_costs_only_its_call(rig, monkeypatch):
    monkeypatch.setattr("wirewitness.capture.compression.BODY_LIMIT", 1 << 20)
    bomb = gzip.compress(s.ask("0" * (4 << 20)))
    server = rig.serve(s.Http1(s.whole(bomb, 200, b"Content-Encoding: gzip\r\n")))
    rig.start().post(server)
    rig.post(rig.serve(s.Http1()), bomb, headers={"Content-Encoding": "gzip"})
    rig.post(rig.serve(s.Http1()))
    capture = rig.finish()
    assert [call.exchange.ending for call in capture] == ["damaged", "complete"]
    assert capture.about.gaps


def test_inherited_keys_that_a_tool_prints_into_the_prompt(rig):
    keys = {"OTHER_API_KEY": "canary-0123456789", "DB": "pg://me:canary-9876543210@h/db"}
    harmless = {"SSH_KEY": "/home/me/.ssh/id_ed25519", "LOCAL_API_KEY": "not-needed-here"}
    rig.start(environ=keys | harmless, command=["agent", "-k", keys["OTHER_API_KEY"]])
    rig.post(rig.serve(s.Http1()), s.ask(str(keys | harmless)))
    assert b"canary" not in rig.stored()
    assert all(value.encode() in rig.calls()[0].request_body for value in harmless.values())


def test_a_sign_in_that_is_stored_on_request(rig):
    server = rig.serve(s.Http1(s.whole(b'{"access_token": "canary-12345", "scope": "read"}')))
    form = b"grant_type=refresh&client_secret=canary%2B67890"
    rig.start(include=["localhost"]).post(server, form, path="/oauth/token")
    assert b"canary" not in rig.stored()
    assert json.loads(rig.calls()[0].response_body) == {"access_token": MASK, "scope": "read"}


def test_a_key_that_the_model_spells_out_over_many_events(rig):
    events = [s.event(s.KEY[at : at + 3]) for at in range(0, len(KEY), 3)]

    def answer(sock):
        sock.sendall(s.SSE)
        for piece in [s.event("It is "), *events, s.event(", I see."), s.DONE, b""]:
            sock.sendall(s.chunk(piece))

    assert b"".join(events) in rig.start().post(rig.serve(s.Http1(answer))).content
    [call] = rig.finish()
    assert "".join(part.text for part in call.reply.parts) == f"It is {MASK}, I see."


def test_a_key_in_the_path_of_a_post_that_is_no_model_call(rig):
    rig.start(environ={"BOT_TOKEN": "12345:canary"}).post(
        rig.serve(s.Http1()), b"a", "/bot12345:canary/send"
    )
    rig.finish()
    [url] = rig.proxy.diagnosis.unrecognised
    assert url.endswith(f"/bot{MASK}/send")
