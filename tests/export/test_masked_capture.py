import gzip
import json
import re
from base64 import b64decode
from dataclasses import replace

import pytest
from botocore.eventstream import EventStreamBuffer

from tests import captures
from tests.captures import ENDING, chunk, exchange, stored, tool
from tests.export.helpers import KEY, WAYS, called, rechunked
from tests.support import corpus_files
from wirewitness.capture import open_capture
from wirewitness.export.keys import kinds
from wirewitness.export.masked_capture import MaskedCapture
from wirewitness.model import Opaque, Reply, Text, Thinking, ToolCall, text_of
from wirewitness.secrets.masks import MASK

SIGNATURE = "AIza" + "Sy4kQ" * 8  # Valid base64 that happens to open like a key.


def reply(key):
    call = ToolCall("c1", "bash", {"command": f"export A=1\n{key}"})
    thinking = Thinking(f"I see {key}. Hm."), Opaque(SIGNATURE, signature=True)
    return Reply((*thinking, Text(f"é\n{key}\nand {key}"), call), id="r1", model="m")


def shared(folder, *exchanges):
    return MaskedCapture(open_capture(stored(folder, *exchanges)))


def assert_no_piece_of_the_key(body):
    opened = b"".join(b64decode(each) for each in re.findall(rb'"bytes":"([^"]*)"', body))
    assert not [at for at in range(8, len(KEY) - 4) if KEY[at : at + 5].encode() in body + opened]


@pytest.mark.parametrize("size", [1, 5, 27, 1000])
@pytest.mark.parametrize("way", WAYS)
def test_a_key_in_deltas_of_any_size_is_masked_and_the_stream_still_decodes(tmp_path, way, size):
    capture = shared(tmp_path / "a", called(way, reply(KEY), f"Mine is\n{KEY}", size))
    (call,), original = capture, capture.source.call(1)
    wanted = shared(tmp_path / "b", called(way, reply(MASK), f"Mine is\n{MASK}")).source.call(1)
    assert (call.reply.parts, call.prompt) == (wanted.reply.parts, wanted.prompt)
    assert (call.outcome, call.exchange.masked, capture.masked_calls) == ("complete", True, {1})
    times = [[frame.time for frame in each.stream().frames] for each in (call, original)]
    assert times[0] == times[1]
    assert_no_piece_of_the_key(call.request_body + call.response_body)
    assert kinds(capture.secrets.found) == {"sk-proj-…": 1}


@pytest.mark.parametrize("way", [way for way in WAYS if not WAYS[way]])
def test_whole_replies_and_reads_that_end_anywhere(tmp_path, way):
    whole, streamed = called(way, reply(KEY), stream=False), called(way, reply(KEY))
    capture = shared(tmp_path, rechunked(whole, 7), rechunked(streamed, 7))
    for call, original in zip(capture, capture.source, strict=True):
        assert text_of(call.reply.parts) == f"é\n{MASK}\nand {MASK}"
        assert [frame.time for frame in call.stream().frames] == [
            frame.time for frame in original.stream().frames
        ]


@pytest.mark.parametrize("way", ["bedrock-converse", "bedrock-invoke"])
def test_botocore_accepts_the_checksums_of_masked_events(tmp_path, way):
    capture = shared(tmp_path, called(way, reply(KEY)))
    events = EventStreamBuffer()
    events.add_data(capture.call(1).response_body)
    assert len(list(events)) == len(capture.source.call(1).stream().frames)


@pytest.mark.parametrize("way", ["openai-chat", "bedrock-converse", "bedrock-invoke"])
def test_a_key_in_an_event_that_was_cut_short(tmp_path, way):
    whole = called(way, Reply((Text(f"{KEY} {'a' * 900}"),)), size=1000)
    longest = max(range(len(whole.reads)), key=lambda index: len(whole.reads[index].data))
    keep = sum(len(read.data) for read in whole.reads[: longest + 1]) - 500
    capture = shared(tmp_path, replace(rechunked(whole, 100, keep), ending="server closed"))
    assert_no_piece_of_the_key(capture.call(1).response_body.replace(b"aaaa", b""))
    assert (capture.call(1).outcome, kinds(capture.secrets.found)) == ("cut", {"sk-proj-…": 1})


def test_mirrors_unknown_fields_parallel_calls_and_log_probabilities(tmp_path):
    def event(piece):
        details = [{"type": "reasoning.text", "text": piece, "index": 0}]
        calls = [{"index": index, "function": {"arguments": piece}} for index in (0, 1)]
        delta = {"reasoning": piece, "reasoning_details": details, "novel": piece}
        tokens = {"content": [{"token": piece, "bytes": list(piece.encode())}]}
        choice = {"index": 0, "delta": delta | {"tool_calls": calls}, "logprobs": tokens}
        data = json.dumps({"model": "pplx-7b-online", "choices": [choice]}, indent=0)
        return "".join(f"data: {line}\r\n" for line in data.splitlines()).encode() + b"\r\n"

    call = shared(tmp_path, exchange([*map(event, re.findall(".{8}", KEY)), *ENDING])).call(1)
    assert_no_piece_of_the_key(call.response_body)
    assert call.response_body.count(MASK.encode()) == 5
    assert b"bytes" not in call.response_body
    assert call.response_body.count(b'"pplx-7b-online"') == 4


def test_a_key_that_begins_in_the_event_which_names_the_tool(tmp_path):
    function = {"name": "bash", "arguments": '{"a": "' + KEY[:12]}
    first = chunk(tool_calls=[{"index": 0, "id": "c", "type": "function", "function": function}])
    call = shared(tmp_path, exchange([first, tool(0, None, KEY[12:] + '"}'), *ENDING])).call(1)
    assert call.reply.parts[0].arguments == {"a": MASK}


def test_only_the_key_changes_in_compressed_bodies(tmp_path):
    request, body = captures.request(f"a {KEY}"), b"".join([chunk(content=KEY), *ENDING])
    packed = (("Content-Encoding", "gzip"),)
    call = exchange([gzip.compress(body)], request=gzip.compress(request))
    call = shared(tmp_path, replace(call, request_headers=packed, response_headers=packed)).call(1)
    assert call.request_body == request.replace(KEY.encode(), MASK.encode())
    assert call.response_body == body.replace(KEY.encode(), MASK.encode())


def test_history_is_masked_in_every_request_and_its_signatures_stay(tmp_path):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE}
    redacted = {"type": "redacted_thinking", "data": SIGNATURE + "AAAA"}
    call = {"type": "tool_use", "id": "c", "name": "sign", "input": {"signature": KEY}}
    turn = [{"role": "user", "content": KEY}]
    turn += [{"role": "assistant", "content": [thinking, redacted, call]}]
    bodies = [json.dumps({"model": "m", "messages": turn * n}).encode() for n in (1, 2, 3)]
    url = "https://api.example.com/v1/messages"
    capture = shared(tmp_path, *(exchange((), url=url, request=body) for body in bodies))
    wanted = [body.replace(KEY.encode(), MASK.encode()) for body in bodies]
    assert [call.request_body for call in capture] == wanted
    assert capture.masked_calls == {1, 2, 3}


def test_a_key_that_a_later_request_lists_is_masked_in_an_earlier_reply(tmp_path):
    key = "Zq7Lm2Vx9Rt4Kp8Wn3Yb6Hd1"
    early = exchange([chunk(content=key), *ENDING])
    first, _ = shared(tmp_path, early, exchange(request=captures.request(api_keys=[key])))
    assert text_of(first.reply.parts) == MASK


def test_errors_and_traffic_that_is_no_model_call(tmp_path):
    page = exchange([b"<p>Bad key: " + KEY[:9].encode(), KEY[9:].encode() + b"</p>"], status=401)
    other = exchange([b"token=" + KEY.encode()], url="https://example.com/x", request=b"\xff\xfe")
    calls = list(shared(tmp_path, page, other))
    assert [call.response_body for call in calls] == [
        b"<p>Bad key: [masked]</p>",
        b"token=[masked]",
    ]
    assert calls[1].request_body == b"\xff\xfe"


@pytest.mark.parametrize("path", corpus_files("wire/*/*.har"))
def test_real_recordings_lose_nothing_to_masking(path):
    capture = MaskedCapture(open_capture(path))
    assert [call.exchange for call in capture] == [call.exchange for call in capture.source]


def test_what_an_earlier_release_left_in_a_capture(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY_2", "inherited-12345")
    events = [chunk(content="inheri"), chunk(content="ted-12345"), *ENDING]
    sent = captures.request(extra_headers={"Authorization": "Bearer in-a-field-12345"})
    url, headers = f"{captures.URL}?code=in-a-url-12345", (("x-note", "inherited-12345"),)
    [call] = shared(tmp_path, exchange(events, url=url, request=sent, request_headers=headers))
    assert "12345" not in repr(call.exchange)
    assert text_of(call.reply.parts) == MASK
