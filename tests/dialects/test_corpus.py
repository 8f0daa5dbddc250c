"""Real recordings of every dialect, against values that an independent script computed."""

import base64
import json

import pytest

from tests.dialects.helpers import read
from tests.support import corpus_files
from wirewitness import dialects
from wirewitness.basics.text import join
from wirewitness.model import Opaque, Refusal, ToolCall, Unknown, text_of, thinking_of

RECORDINGS = corpus_files("wire/*/*.har")


def exchanges(path):
    for entry in json.loads(path.read_bytes())["log"]["entries"]:
        url, request = entry["request"]["url"], json.loads(entry["request"]["postData"]["text"])
        content = entry["response"]["content"]
        body = content.get("text", "").encode()
        body = base64.b64decode(body) if content.get("encoding") == "base64" else body
        yield dialects.recognise(url, request), url, request, entry["response"]["status"], body


def call_of(call):
    raw = {"arguments_raw": call.raw} if call.arguments is None else {}
    return {"name": call.name, "arguments": call.arguments} | raw


@pytest.mark.parametrize("path", RECORDINGS)
def test_a_recording_decodes_to_its_expected_values(path):
    expectations = json.loads(path.with_suffix(".expected.json").read_bytes())
    for (dialect, url, request, status, body), expected in zip(
        exchanges(path), expectations, strict=True
    ):
        reply = read(dialect, body, status=status).reply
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
        stream = read(dialect, body, status=status)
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
        assert read(dialect, *pieces, status=status) == read(dialect, body, status=status)


@pytest.mark.parametrize("path", RECORDINGS)
def test_every_request_is_read_in_full(path):
    for dialect, url, request, _, _ in exchanges(path):
        prompt = dialect.prompt(url, request)
        parts = [part for message in prompt.messages for part in message.parts]
        assert prompt.model
        assert parts
        assert not [part for part in parts if isinstance(part, Unknown)]
        assert all(tool.name for tool in prompt.tools)


@pytest.mark.parametrize("path", corpus_files("wire/*/*roundtrip*.har"))
def test_what_a_client_sends_back_is_spelled_like_the_reply(path):
    (dialect, _, _, status, body), (_, url, request, _, _), *_ = exchanges(path)
    reply = read(dialect, body, status=status).reply
    turns = [each for each in dialect.prompt(url, request).messages if each.role == "assistant"]
    back = [part for turn in turns for part in turn.parts]
    sent = reply.parts
    if dialect.name == "gemini" and not thinking_of(back):  # Its thoughts need not go back.
        sent = [part for part in sent if part.kind != "thinking"]
    assert thinking_of(back) == thinking_of(sent)
    assert [part.kind for part in back] == [part.kind for part in sent]
