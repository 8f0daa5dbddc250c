"""HAR files and flow files, as browsers and mitmproxy write them and as people save them."""

import base64
import codecs
import contextlib
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mitmproxy import flow, http, websocket
from mitmproxy.addons.savehar import SaveHar
from mitmproxy.io import FlowWriter
from mitmproxy.net.encoding import encode
from mitmproxy.test import tflow

from tests.captures import ENDING, EVENTS, URL, chunk, har, har_entry, request
from tests.support import corpus
from wirewitness.basics.errors import UserError
from wirewitness.capture import is_recording, open_capture
from wirewitness.capture.exchange import Traffic
from wirewitness.model import text_of

BODY = b"".join([chunk(content="crème 抹茶 \u0085"), *ENDING])
KEY = "secret-4f9a1c77d2"
CREATE = '{"type": "response.create", "model": "m", "input": [], "instructions": "%s"}'
DONE = '{"type": "response.completed", "response": {"id": "%s", "output": []}}'


def real_flow(encoding=None, url=URL):
    made = tflow.tflow(resp=True)
    made.request = http.Request.make("POST", url, request("¿Qué?"), {"x-api-key": KEY})
    made.response = http.Response.make(200, BODY, {"content-type": "text/event-stream"})
    if encoding:
        made.request.encode(encoding)
        made.response.encode(encoding)
    return made


def socket_flow():
    made = tflow.twebsocketflow()
    made.request.url = "https://api.example.com/v1/responses"
    texts = [(True, CREATE % "first"), (False, DONE % "a"), (True, CREATE % "second")]
    made.websocket.messages = [
        websocket.WebSocketMessage(1, sent, text.encode(), 1e9 + n)
        for n, (sent, text) in enumerate(texts)
    ]
    return made


def flow_file(path, *flows):
    with path.open("wb") as file:
        for each in flows:
            FlowWriter(file).add(each)
    return path


def mitmproxy_har(path, *flows):
    path.write_text(json.dumps(SaveHar().make_har(flows)))
    return path


@pytest.mark.parametrize("save", [flow_file, mitmproxy_har])
@pytest.mark.parametrize("encoding", [None, "gzip", "br", "zstd"])
def test_mitmproxy_files_give_the_exact_bytes(tmp_path, save, encoding):
    path = save(tmp_path / "saved", real_flow(url="https://example.com/x"), real_flow(encoding))
    capture = open_capture(path)
    [call] = capture
    assert (call.request_body, call.response_body) == (request("¿Qué?"), BODY)
    assert (call.outcome, call.header("x-api-key")) == ("complete", "[masked]")
    assert capture.about.hosts == {"example.com": Traffic(1, len(request("¿Qué?") + BODY))}
    assert is_recording(path)


@pytest.mark.parametrize("save", [flow_file, mitmproxy_har])
def test_each_request_on_a_websocket_is_a_call(tmp_path, save):
    calls = open_capture(save(tmp_path / "saved", socket_flow()))
    found = [(call.prompt.system, call.reply.id, call.outcome) for call in calls]
    assert found == [("first", "a", "complete"), ("second", None, "cut")]


@pytest.mark.parametrize("save", [flow_file, mitmproxy_har])
def test_a_body_that_mitmproxy_streamed_and_did_not_keep_is_a_gap(tmp_path, save):
    streamed, failed = real_flow(), real_flow()
    streamed.response.raw_content = None
    failed.response, failed.error = None, flow.Error("Client disconnected.")
    capture = open_capture(save(tmp_path / "saved", streamed, failed))
    assert [call.exchange.ending for call in capture] == ["damaged", "client closed"]
    assert capture.about.gaps == ("The file was saved without the whole body of 1 call.",)


def test_a_flow_file_cut_anywhere_gives_its_whole_flows_or_an_error(tmp_path):
    path = flow_file(tmp_path / "flows", real_flow())
    data = path.read_bytes()
    for size in range(1, len(data), 37):
        path.write_bytes(data + data[:size])
        capture = open_capture(path)
        assert (len(capture), len(capture.about.gaps)) == (1, 1)
        path.write_bytes(data[:size])
        with pytest.raises(UserError):
            open_capture(path)


def test_calls_are_numbered_in_order_of_time_across_sockets():
    capture = open_capture(corpus("agents/codex-websocket-tools/wire.har"))
    assert [call.prompt.purpose for call in capture] == ["warm-up", None, None, "warm-up", None]
    assert {call.outcome for call in capture} == {"complete"}


def test_chrome(tmp_path):
    headers = {":path": f"/v1/chat/completions?key={KEY}", "authorization": f"Bearer {KEY}"}
    packed, aborted, blocked, preflight = (har_entry(headers=headers) for _ in range(4))
    packed["response"]["headers"].append({"name": "content-encoding", "value": "br"})
    packed["response"]["content"] = {"text": base64.b64encode(BODY).decode(), "encoding": "base64"}
    aborted["response"] |= {"content": {"text": EVENTS[0].decode()}, "_error": "net::ERR_ABORTED"}
    blocked["response"] = {"status": 0, "content": {"size": 0}, "_error": "net::ERR_TIMED_OUT"}
    preflight["request"]["method"] = "OPTIONS"
    calls = list(open_capture(har(tmp_path / "a.har", preflight, packed, aborted, blocked)))
    endings = [(call.status, call.exchange.ending, call.outcome) for call in calls]
    assert endings == [
        (200, "complete", "complete"),
        (200, "client closed", "cut"),
        (None, "timeout", "cut"),
    ]
    assert calls[0].response_body == BODY
    assert calls[0].exchange.request_headers == (("authorization", "Bearer [masked]"),)


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "br", "zstd"])
@pytest.mark.parametrize("body", [BODY, b": ping\n\n" + BODY, b"<html>Bad gateway</html>"])
def test_a_har_body_may_or_may_not_be_still_encoded(tmp_path, encoding, body):
    for data in (body, encode(body, encoding)):
        entry = har_entry()
        entry["response"]["headers"].append({"name": "Content-Encoding", "value": encoding})
        entry["response"]["content"] = {
            "text": base64.b64encode(data).decode(),
            "encoding": "base64",
        }
        assert open_capture(har(tmp_path / "a.har", entry)).call(1).response_body == body


@given(st.lists(st.tuples(st.integers(0, 5000), st.sampled_from(b"09:;~]\xff-e")), max_size=3))
def test_a_flow_file_with_any_bytes_changed_is_read_or_refused(tmp_path_factory, changes):
    path = flow_file(tmp_path_factory.mktemp("flows") / "saved", real_flow("gzip"), socket_flow())
    data = bytearray(path.read_bytes())
    for at, byte in changes:
        data[at % len(data)] = byte
    path.write_bytes(data)
    with contextlib.suppress(UserError):
        assert len([call.to_json() for call in open_capture(path)]) <= 3


def test_firefox_keeps_only_the_first_megabyte(tmp_path):
    entry = har_entry(received=(EVENTS[0] * 10_000).decode()[: 1 << 20])
    entry["response"]["content"]["size"] = 3 << 20
    entry["startedDateTime"] = "2027-01-15T09:00:00.000+01:00"
    capture = open_capture(har(tmp_path / "a.har", entry))
    assert (capture.call(1).exchange.ending, capture.about.started) == ("damaged", 1.8e9)


def test_firefox_leaves_out_the_messages_of_a_websocket(tmp_path):
    entry = har_entry("wss://api.example.com/v1/responses", response={"status": 101})
    entry["request"]["method"] = "GET"
    assert "WebSocket" in open_capture(har(tmp_path / "a.har", entry)).about.gaps[0]


def test_text_that_is_latin_1_by_right_is_kept(tmp_path):
    entry = har_entry(received=b"".join([chunk(content="crème"), *ENDING]).decode())
    entry["response"]["content"]["size"] -= 1
    assert text_of(open_capture(har(tmp_path / "a.har", entry)).call(1).reply.parts) == "crème"


def test_credentials_are_masked_wherever_they_are(tmp_path):
    servers = [{"url": "https://mcp.example.com", "authorization_token": "mcp-77d2c1f9a4"}]
    entry = har_entry(f"{URL}?key={KEY}", request(mcp_servers=servers), f"Wrong key {KEY}")
    found = open_capture(har(tmp_path / "a.har", entry)).call(1).exchange
    assert found.masked
    assert KEY not in repr(found)
    assert "77d2c1f9a4" not in repr(found)


SAVED = {
    "BOM": lambda text: codecs.BOM_UTF8 + text.encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "CRLF and blank lines": lambda text: f"\n\n{text}\n\n".replace("\n", "\r\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=list(SAVED))
def test_a_har_file_as_people_save_it(tmp_path, save):
    clean = har(tmp_path / "a.har", har_entry(received=BODY.decode()))
    (path := tmp_path / "données 抹茶").write_bytes(save(clean.read_text()))
    assert is_recording(path)
    assert open_capture(path).call(1).exchange == open_capture(clean).call(1).exchange


REFUSED = {
    "empty": (b" \n", "it is empty"),
    "half written": (b'{"log": {"entries": [{"request', "not JSON .*at character 22"),
    "a transcript": (b'{"type": "session"}', "no log.entries"),
    "nested": (b"[" * 100_000, "not JSON"),
    "no request": (b'{"log": {"entries": [{}]}}', "Entry 1 .* has no 'request'"),
    "cut gzip": (gzip.compress(b"{}")[:-5], "Cannot read"),
}


@pytest.mark.parametrize(("data", "message"), REFUSED.values(), ids=list(REFUSED))
def test_the_message_names_the_cause(tmp_path, data, message):
    (tmp_path / "a.har").write_bytes(data)
    with pytest.raises(UserError, match=message):
        open_capture(tmp_path / "a.har")


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


ODD = [None, True, -1, 10**400, float("nan"), "", "x", "\ud800", "http://[", [], [1], {}, {"a": 1}]


@given(st.data())
def test_any_value_in_any_place_is_read_or_refused(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("har") / "a.har"
    entries = SaveHar().make_har([real_flow(), socket_flow()])["log"]["entries"]
    for _ in range(3):
        spots = list(places(entries))
        holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
        holder[key] = json.loads(json.dumps(data.draw(st.sampled_from(ODD))))
    with contextlib.suppress(UserError):
        capture = open_capture(har(path, *entries))
        assert [call.to_json()["call"] for call in capture] == list(range(1, len(capture) + 1))
