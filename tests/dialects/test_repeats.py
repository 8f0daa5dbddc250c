"""The short cut through a stream gives just what the full path gives."""

from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import traffic
from tests.dialects.helpers import encode, read
from tests.dialects.test_corpus import RECORDINGS, exchanges
from wirewitness import dialects
from wirewitness.dialects import repeats
from wirewitness.model import Reply, Text, Thinking, ToolCall

WORDS = 'One "two" thrée \\ \n <b> 抹茶 🌶 and x<y, all said twice over. '
REPLIES = [
    ("openai-chat", "reasoning_content"),
    ("openai-chat", "reasoning_details"),
    ("openai-chat", "<think>"),
    ("openai-responses", "summary"),
    ("anthropic", "thinking"),
    ("gemini", "thought"),
    ("gemini", "counted"),
]
# Each turns one event of a series into something that must not be taken for more of the same.
SPOILERS = [
    (b'{"', b'{"error":"busy","'),
    (b'index":0', b'index":1'),
    (b'index":1', b'index":0'),
    (b'"finish_reason":null', b'"finish_reason":"length"'),
    (b'"model":"m"', b'"model":"other"'),
    (b'"content":', b'"refusal":'),
    (b'"text":"', b'"text":"!'),
    (b'"function":{', b'"id":"c2","function":{"name":"g",'),
    (b'"}', b'\\x"}'),
    (b'",', b'\xff",'),
    (b'"}', b'\\ud83c"}'),
    (b'"}', b'\x01"}'),
    (b'"sequence_number":', b'"sequence_number":0'),
    (b',"thought":true', b',"thought":false'),
    (b'"index":0', b'"index":0,"finishReason":"STOP"'),
    (b'"modelVersion":"m"', b'"modelVersion":"other"'),
    (b'"responseId":"', b'"responseId":"x'),
    (b'"promptTokenCount":', b'"promptTokenCount":9'),
    (b'"promptTokenCount":', b'"thoughtsTokenCount":'),
    (b"}\n\n", b"   }  \n\n"),
    (b"\n\n", b"\n"),
    (b"\n\n", b"\n\n: a comment\n\n"),
    (b"data: ", b"event: error\ndata: "),
    (b'{"', b'{\ndata: "'),
]


def events(name, field):
    parts = (Thinking(WORDS, field), Text(WORDS), ToolCall("c", "f", {"a": WORDS}))
    frames = [frame.replace(b"\r", b"") for frame in encode(name, Reply(parts, model="m")).frames]
    if field == "counted":  # Gemini's API has the counts so far in every event.
        usage = b',"usageMetadata":{"promptTokenCount":7,"candidatesTokenCount":%d}}\n\n'
        return [frame[:-3] + usage % at for at, frame in enumerate(frames[:-1])]
    return frames


def slowly(*arguments, **options):
    with mock.patch.object(repeats, "_PATIENCE", 0):
        return read(*arguments, **options)


@pytest.mark.parametrize(("name", "field"), REPLIES)
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_most_events_are_never_parsed(name, field, newline):
    frames, decoder = events(name, field), dialects.named(name).decoder
    with mock.patch.object(decoder, "event", autospec=True, side_effect=decoder.event) as parsed:
        read(name, b"".join(frames).replace(b"\n", newline))
    assert parsed.call_count < len(frames) / 2


@pytest.mark.parametrize(("name", "field"), REPLIES)
@settings(max_examples=60)
@given(data=st.data(), newline=st.sampled_from([b"\n", b"\r\n", b"\r"]), size=st.integers(20, 5000))
def test_an_event_that_differs_ends_a_series(name, field, data, newline, size):
    frames = events(name, field)
    places = st.integers(0, len(frames) - 1)
    for at, (old, new) in data.draw(st.lists(st.tuples(places, st.sampled_from(SPOILERS)))):
        frames[at : at + 3] = [frame.replace(old, new, 1) for frame in frames[at : at + 3]]
    body = b"".join(frames).replace(b"\n", newline)
    expected = slowly(name, body)
    assert read(name, *(body[at : at + size] for at in range(0, len(body), size))) == expected
    assert dialects.read_reply(dialects.named(name), body) == expected.reply


@pytest.mark.parametrize(("name", "field"), REPLIES)
@settings(max_examples=30)
@given(newline=st.sampled_from([b"\n", b"\r\n", b"\r"]), window=st.integers(1, 2000))
def test_a_series_may_be_longer_than_what_is_searched_at_a_time(name, field, newline, window):
    body = b"".join(events(name, field)).replace(b"\n", newline)
    with mock.patch.object(repeats, "_WINDOW", window):
        assert read(name, body) == slowly(name, body)


def test_a_tag_is_found_after_a_finish_reason_however_the_bytes_are_split():
    frames = events("openai-chat", "<think>")
    frames[0] = frames[0].replace(b'"finish_reason":null', b'"finish_reason":"length"')
    assert read("openai-chat", *frames).reply.parts[0] == Thinking(WORDS, "<think>")


def test_a_series_keeps_its_counts_where_its_last_event_is_no_json():
    frames = events("gemini", "counted")[:12]
    frames[-1] = frames[-1].replace(b'"text":"', b'"text":"\\x')
    assert read("gemini", b"".join(frames)).reply.usage.output == 10


@pytest.mark.parametrize("name", traffic.DIALECTS)
@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), share=st.floats(0, 1))
def test_a_stored_reply_is_the_same_either_way_wherever_it_is_cut(name, seed, share):
    exchange = next(traffic.generate(1, name, seed)).exchange
    whole = b"".join(each.data for each in exchange.reads)
    for body in (whole, whole[: int(len(whole) * share)]):
        assert dialects.read_reply(dialects.named(name), body) == slowly(name, body).reply


@pytest.mark.parametrize("path", RECORDINGS)
def test_a_recording_is_the_same_either_way(path):
    for dialect, _, _, status, body in exchanges(path):
        assert read(dialect, body, status=status) == slowly(dialect, body, status=status)
