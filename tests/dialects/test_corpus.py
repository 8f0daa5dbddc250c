"""Real recordings of every dialect, against values that an independent script computed."""

import base64
import json

import pytest

from tests.support import corpus_files
from wirewitness import dialects
from wirewitness.model import Opaque, Refusal, ToolCall, Unknown, text_of, thinking_of
from wirewitness.text import join

RECORDINGS = corpus_files("wire/*/*.har")


def exchanges(path):
    for entry in json.loads(path.read_bytes())["log"]["entries"]:
        url, request = entry["request"]["url"], json.loads(entry["request"]["postData"]["text"])
        content = entry["response"]["content"]
        body = content.get("text", "").encode()
        body = base64.b64decode(body) if content.get("encoding") == "base64" else body
        yield dialects.recognise(url, request), url, request, entry["response"]["status"], body


def read(dialect, status, *chunks):
    reader = dialects.ReplyReader(dialect, status)
    for chunk in chunks:
        reader.feed(chunk)
    reader.finish()
    return reader.stream()


def call_of(call):
    raw = {"arguments_raw": call.raw} if call.arguments is None else {}
    return {"name": call.name, "arguments": call.arguments} | raw


@pytest.mark.parametrize("path", RECORDINGS)
def test_a_recording_decodes_to_its_expected_values(path):
    expectations = json.loads(path.with_suffix(".expected.json").read_bytes())
    for (dialect, url, request, status, body), expected in zip(
        exchanges(path), expectations, strict=True
    ):
        reply = read(dialect, status, body).reply
        inline = any(getattr(part, "field", None) == "<think>" for part in reply.parts)
        tidy = str.strip if inline else str
        got = {
            "dialect": dialect.name,
            "model": reply.model or dialect.prompt(url, request).model,
            "thinking": tidy(thinking_of(reply.parts)),
            "text": tidy(text_of(reply.parts)),
            "refusal": "".join(part.text for part in reply.parts if isinstance(part, Refusal)),
            "tool_calls": [call_of(part) for part in reply.parts if isinstance(part, ToolCall)],
            "opaque": [part.data for part in reply.parts if isinstance(part, Opaque)],
            "usage": {name: getattr(reply.usage, name) for name in expected["usage"]},
            "error": reply.error is not None,
            "think_tags": inline,
        }
        assert got == {name: expected[name] for name in got}
        assert reply.finished or reply.error
        assert not [part for part in reply.parts if isinstance(part, Unknown)]


@pytest.mark.parametrize("path", RECORDINGS)
def test_deltas_make_up_their_parts_and_point_at_their_frames(path):
    for dialect, _, _, status, body in exchanges(path):
        stream = read(dialect, status, body)
        for index, part in enumerate(stream.reply.parts):
            deltas = [delta for delta in stream.deltas if delta.part == index]
            assert all(delta.kind == part.kind and delta.text for delta in deltas)
            if part.kind in ("thinking", "text", "refusal"):
                assert join(delta.text for delta in deltas) == part.text
        for delta in stream.deltas:
            frame = stream.frames[delta.frame]
            if delta.text.isalpha() and delta.text.isascii() and dialect.name != "bedrock-invoke":
                assert delta.text.encode() in body[frame.start : frame.end]


@pytest.mark.parametrize("path", RECORDINGS)
def test_small_reads_give_the_same_stream(path):
    for dialect, _, _, status, body in exchanges(path):
        pieces = [body[at : at + 13] for at in range(0, len(body), 13)]
        assert read(dialect, status, *pieces) == read(dialect, status, body)


@pytest.mark.parametrize("path", RECORDINGS)
def test_every_request_is_read_in_full(path):
    for dialect, url, request, _, _ in exchanges(path):
        prompt = dialect.prompt(url, request)
        parts = [part for message in prompt.messages for part in message.parts]
        assert prompt.model
        assert parts
        assert not [part for part in parts if isinstance(part, Unknown)]
        assert all(tool.name for tool in prompt.tools)
