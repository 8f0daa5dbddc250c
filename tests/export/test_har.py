import gzip
import json
import shutil
from base64 import b64decode
from dataclasses import replace

import pytest
from mitmproxy.io import read_flows_from_paths
from playwright.sync_api import sync_playwright

import wirewitness
from tests.captures import ENDING, EVENTS, START, chunk, exchange, stored
from tests.export.helpers import KEY, WAYS, called, exported, rechunked
from tests.support import ROOT, corpus_files
from wirewitness.capture import open_capture
from wirewitness.model import Reply, Text, Thinking, ToolCall

REPLY = Reply((Thinking("Hm \u2028 😀"), Text("é"), ToolCall("c", "read", {"n": 10**30})))
PACKED = (("Content-Encoding", "gzip"),)
# What HAR 1.2 requires of an entry.
REQUIRED = {
    "request": "method url httpVersion cookies headers queryString headersSize bodySize",
    "response": "status statusText httpVersion cookies headers content redirectURL headersSize"
    " bodySize",
    "timings": "send wait receive",
    "cache": "",
}


@pytest.fixture
def varied(tmp_path):
    """Every dialect, and every way in which a call can go wrong."""
    socket = called("openai-responses on a WebSocket", REPLY)
    torn = chunk(content="é").partition("é".encode())[0] + b"\xc3"
    calls = [called(way, REPLY) for way in WAYS] + [
        replace(socket, reads=socket.reads[:4], ending="server closed"),
        replace(socket, reads=(), ending="timeout"),
        called("gemini", REPLY, stream=False),
        replace(rechunked(called("bedrock-invoke", REPLY), 50, 700), ending="client closed"),
        exchange([*EVENTS, torn], ending="server closed"),
        exchange([chunk(content="café"), *ENDING]),
        exchange(EVENTS, ending="recorder stopped", masked=True),
        exchange((), status=None, response_headers=(), ending="timeout"),
        exchange(()),
        exchange([b'{"error": {"message": "slow down"}}'], status=429, started=START - 9),
        rechunked(exchange([gzip.compress(b"".join(EVENTS))], response_headers=PACKED), 20),
        exchange([b"\x89PNG\0"], method="PUT", url="https://example.com/a?b=c", request=b"\xff"),
    ]
    return open_capture(stored(tmp_path / "capture", *calls, gaps=("The disk was full.",)))


def as_har(capture, folder, **options):
    (folder / "out.har").write_bytes(exported(capture, "har", **options))
    return folder / "out.har"


def facts(capture):
    return [
        (
            call.to_json(),
            call.request_body,
            call.body_reads(),
            call.stream().frames,
            call.head.request_headers,
            call.head.response_headers,
            call.head.ended,
        )
        for call in capture
    ]


def assert_round_trip(capture, folder):
    again = open_capture(as_har(capture, folder, mask=False))
    assert len(capture) > 0
    assert facts(again) == facts(capture)
    assert set(again.about.gaps) == set(capture.about.gaps)


def test_every_kind_of_call_reads_back_the_same(varied, tmp_path):
    assert_round_trip(varied, tmp_path)


@pytest.mark.parametrize("path", corpus_files("**/*.har"))
def test_real_recordings_read_back_the_same(path, tmp_path):
    assert_round_trip(open_capture(path), tmp_path)


@pytest.mark.parametrize("name", ["chat-loss", "coder-intact"])
def test_the_sample_captures_read_back_the_same(name, tmp_path):
    assert_round_trip(open_capture(ROOT / "captures" / name), tmp_path)


def test_it_is_valid_har(varied):
    log = json.loads(exported(varied, "har"))["log"]
    assert (log["version"], set(log["creator"])) == ("1.2", {"name", "version"})
    for entry in log["entries"]:
        for name, keys in REQUIRED.items():
            own = {key for key in entry[name] if not key.startswith("_")}
            assert own - {"postData"} == set(keys.split())
        assert {"size", "mimeType"} <= set(entry["response"]["content"])
        assert entry["time"] == sum(entry["timings"].values())
        assert min(entry["timings"].values()) >= 0


def test_mitmproxy_reads_the_same_bodies(varied, tmp_path):
    flows = read_flows_from_paths([as_har(varied, tmp_path)])
    for flow, call in zip(flows, varied, strict=True):
        if call.dialect and not call.head.websocket:
            assert (flow.request.url, flow.request.content) == (call.url, call.request_body)
            assert flow.response.content == call.response_body


def test_the_standard_fields_alone_give_the_same_replies(varied, tmp_path):
    """As after another tool has loaded and saved the file."""
    path = as_har(varied, tmp_path)
    path.write_text(path.read_text("utf-8").replace('"_wirewitness"', '"_other"'), "utf-8")
    replies = [
        sorted(repr((call.reply, call.outcome)) for call in capture if call.dialect)
        for capture in (open_capture(path), varied)
    ]
    assert replies[0] == replies[1]


def test_a_body_that_was_edited_by_hand_still_reads(tmp_path):
    path = as_har(open_capture(stored(tmp_path / "capture", exchange())), tmp_path)
    path.write_text(path.read_text().replace("Let me ", "Let us all together "))
    (call,) = open_capture(path)
    assert (call.reply.parts[0].text, call.outcome) == ("Let us all together think.", "complete")


def test_a_body_that_was_taken_out_is_a_gap(tmp_path):
    path = as_har(open_capture(stored(tmp_path / "capture", exchange())), tmp_path)
    document = json.loads(path.read_bytes())
    del document["log"]["entries"][0]["response"]["content"]["text"]
    path.write_text(json.dumps(document))
    assert "without the whole body of 1 call" in open_capture(path).about.gaps[0]


def test_a_masked_export_audits_as_the_capture_does(tmp_path):
    parts = Thinking(f"The key is {KEY}, I see."), Text(f"Set API_KEY={KEY} and run it.")
    capture = open_capture(stored(tmp_path / "capture", called("anthropic", Reply(parts))))
    saved = {"role": "assistant", "thinking": parts[0].text, "content": parts[1].text}
    (tmp_path / "saved.json").write_text(json.dumps([{"role": "user", "content": "Hello"}, saved]))
    path = as_har(capture, tmp_path)
    assert open_capture(path).call(1).exchange.masked
    assert wirewitness.audit(path, tmp_path / "saved.json").verdict == "intact"


CHROME_IMPORT = """async text => {
    const {HARFormat, Importer} = await import("./models/har/har.js");
    const {log} = new HARFormat.HARRoot(JSON.parse(text));
    const requests = Importer.Importer.requestsFromHARLog(log);
    return Promise.all(requests.map(async request => {
        const content = await request.requestContentData();
        const body = content.createdFromBase64 ? [content.base64] : content.text;
        return [request.url(), request.statusCode, request.frames().length, body];
    }));
}"""


def test_the_network_panel_of_chrome_reads_it(varied):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto("devtools://devtools/bundled/inspector.html")
        imported = page.evaluate(CHROME_IMPORT, exported(varied, "har").decode())
    by_time = sorted(varied, key=lambda call: call.head.started)
    for (url, status, messages, body), call in zip(imported, by_time, strict=True):
        assert (url, status) == (call.url, call.status or 0)
        if call.head.websocket:
            assert messages == 1 + len(call.head.reads)
        else:
            data = b64decode(body[0]) if isinstance(body, list) else (body or "").encode()
            assert data == call.response_body
