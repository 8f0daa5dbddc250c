import json
import random
from itertools import accumulate, batched, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.captures import ENDING, chunk
from tests.export.helpers import WAYS, called
from wirewitness.capture import Call
from wirewitness.capture.exchange import Read
from wirewitness.capture.masking import ReplyMasker, replies, with_bodies
from wirewitness.framing import aws
from wirewitness.model import Reply, Text, Thinking, ToolCall
from wirewitness.secrets.known import Secrets
from wirewitness.secrets.masks import MASK, PART_MASK

KEY, PASSWORD = "wJal3rXUtnFEMI+K7MDENG/bPxRfiCYzzQ3vT8wA", 'pa"ss1234'


def masked(pieces, websocket=False, batch=1):
    masker = ReplyMasker(Secrets([KEY, PASSWORD]), websocket=websocket)
    batches = batched((Read(*each) for each in enumerate(pieces)), batch)
    reads = [read for each in batches for read in masker.feed_all(each)]
    reads += masker.finish()
    assert [read.time for read in reads] == list(range(len(pieces)))
    return tuple(reads)


def reply(key, password, cut):
    thinking = Thinking(f"We saw {key} and www{password}{password}, or {cut}. Now w")
    return Reply((thinking, Text(key), ToolCall("c1", "bash", {"a": f"\n{password} {key}"})), "r")


@pytest.mark.parametrize("way", WAYS)
def test_deltas_and_reads_of_any_size_decode_to_the_masked_reply(way):
    chance = random.Random(way)
    wanted = Call(1, called(way, reply(MASK, MASK, PART_MASK))).reply.parts
    for size in (1, 2, 3, 7, 17, 30, 1000):
        call = Call(1, called(way, reply(KEY, PASSWORD, KEY[:30]), size=size))
        pieces = [read.data for read in call.head.reads]
        splittings = [pieces]
        if not call.head.websocket:
            body = b"".join(pieces)
            ends = [0, *accumulate(chance.randint(1, 300) for _ in range(len(body) // 50))]
            splittings += [[body], [body[a:b] for a, b in pairwise([*ends, None])]]
        for each in splittings:
            reads = masked(each, call.head.websocket, chance.choice([1, 3, 8, 500]))
            assert with_bodies(call, call.request_body, reads, None).reply.parts == wanted


LAYOUTS = {
    "the same each time": 'data: {"id":"a","delta":{"content":%(text)s}}\n\n',
    "CRLF": 'data: {"parts":[{"text": %(text)s}]}\r\n\r\n',
    "mirrored": 'data: {"reasoning":%(text)s,"details":[{"text":%(text)s,"format":"new"}]}\n\n',
    "counted": 'data: {"sequence_number":%(n)d,"delta":%(text)s,"obfuscation":"a%(n)d"}\n\n',
    "padded": 'event: content_block_delta\ndata: {"delta":{"text":%(text)s}%(spaces)s}\n\n',
    "never alike": 'data: {"delta":%(text)s,"tokens":%(n)d}\n\n',
    "two choices": 'data: {"index":0,"text":%(text)s}\n\ndata: {"index":1,"text":"w%(n)d"}\n\n',
    "with pings": 'data: {"delta":%(text)s}\n\n: ping\n\n',
    "after pings": 'data: {"type":"ping"}\n\ndata: {"delta":%(text)s}\n\n',
    "a message": '{"sequence_number":%(n)d,"delta":%(text)s}',
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_batch_is_masked_as_its_events_are_when_each_is_parsed(layout, monkeypatch):
    chance, websocket = random.Random(layout), layout == "a message"
    words = [KEY, KEY[:20], KEY[:9], PASSWORD, " now", " so", "\n", '"', "\\", " }"]
    for _ in range(25):
        text = "".join(chance.choices(words, [1, 1, 1, 1, 9, 20, 3, 3, 2, 2], k=40))
        ends = [0, *accumulate(chance.randint(0, 6) for _ in range(len(text) // 3)), None]
        events = [
            LAYOUTS[layout] % {"text": json.dumps(text[a:b]), "n": n, "spaces": " " * (n % 3)}
            for n, (a, b) in enumerate(pairwise(ends))
        ]
        per_read = 1 if websocket else chance.choice([1, 1, 2, 5])
        pieces = ["".join(each).encode() for each in batched(events, per_read)]
        with monkeypatch.context() as patch:
            patch.setattr(replies, "count_clear", lambda *_: 0)
            wanted = masked(pieces, websocket)
        assert masked(pieces, websocket, chance.choice([1, 2, 7, 200])) == wanted
        if KEY in text:
            assert MASK.encode() in b"".join(read.data for read in wanted)


def test_a_long_piece_from_the_middle_of_a_key():
    events = [chunk(content=KEY[at : at + 2]) for at in range(10, 36, 2)]
    call = Call(1, called("openai-chat", Reply()))
    assert with_bodies(call, b"", masked([*events, *ENDING]), None).reply.parts == (
        Text(PART_MASK),
    )


def test_an_event_waits_only_while_its_text_may_begin_a_credential():
    masker = ReplyMasker(Secrets([KEY]))
    texts = ["Hello", " no", "w", "J", "ust so", " then"]
    assert [len(masker.feed(0, chunk(content=text))) for text in texts] == [1, 1, 0, 0, 3, 1]
    assert not masker.changed


def test_a_text_that_has_ended_holds_nothing_up_for_long():
    masker = ReplyMasker(Secrets([KEY]))
    events = [chunk(reasoning="now"), *[chunk(content=" so")] * 20]
    assert [read.data for event in events for read in masker.feed(0, event)] == events


@given(st.lists(st.sampled_from([KEY, KEY[:5], "w", "x", "\\"])), st.lists(st.integers(0, 99)))
def test_where_the_reads_of_a_plain_body_split_changes_nothing(parts, cuts):
    body = "<p>" + " ".join(parts)
    pieces = [body[a:b].encode() for a, b in pairwise([0, *sorted(cuts), None])]
    assert b"".join(read.data for read in masked(pieces)).decode() == body.replace(KEY, MASK)


PIECES = [b"data: ", b"\n\n", b"\r", b'{"a":"', b'"}', b"[", b"\\", b"\xff", b"w", b": ping\n\n"]
PIECES += [b" %s " % KEY.encode(), aws.encode(f'"{KEY}"'.encode(), "aException")]
PIECES += [aws.encode(b'{"bytes":"eyJ"}', "chunk"), b"\0"]


@given(st.lists(st.sampled_from(PIECES), max_size=12), st.booleans())
def test_no_bytes_break_it_and_only_a_key_changes_them(pieces, websocket):
    result = [read.data for read in masked(pieces, websocket)]
    assert KEY.encode() not in b"".join(result)
    assert result == pieces or KEY.encode() in b"".join(pieces)
