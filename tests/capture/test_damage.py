"""A log that is cut or altered gives what is sound, says so, and never gives anything wrong."""

import gzip
import json
import random
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.captures import EVENTS, SSE, START, URL, exchange, request, stored
from tests.support import cli
from wirewitness.basics.errors import UserError
from wirewitness.basics.zstd import zstd
from wirewitness.capture import open_capture
from wirewitness.capture.exchange import About, Traffic
from wirewitness.capture.folder.log import Batch, Lane
from wirewitness.capture.store import Writer
from wirewitness.model import Text, Thinking

RELEASED = Path(__file__).parent / "format-1"


@pytest.fixture
def small(tmp_path):
    """Three calls, of which the first stays open while the others come and go."""
    with Writer(tmp_path, About(started=START)) as writer:
        call = writer.begin(START, "POST", URL, ())
        writer.sent(call, START, request())
        writer.answered(call, START, 200, SSE)
        for event, question in zip(EVENTS, ("Why?", "How?"), strict=False):
            writer.received(call, (START, event))
            writer.add(exchange(request=request(question)))
        writer.end(call, START, "client closed")
    return tmp_path


def read(path):
    return [call.exchange for call in open_capture(path)]


def is_prefix(found, true):
    return (
        found.url in ("", true.url)
        and true.request.startswith(found.request)
        and found.reads == true.reads[: len(found.reads)]
    )


def flipped(data, at, bit=0):
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


@pytest.mark.parametrize("indexed", [True, False])
def test_a_log_cut_at_any_byte_reads_as_a_prefix(small, indexed):
    truth, log, index = read(small), (small / "log").read_bytes(), (small / "index").read_bytes()
    counts = []
    for size in range(len(log)):
        (small / "log").write_bytes(log[:size])
        (small / "index").write_bytes(index if indexed else b"")
        capture = open_capture(small)
        assert ["broke off" in gap for gap in capture.about.gaps] == [True], size
        for call, true in zip(capture, truth, strict=False):
            found = call.exchange
            assert found == true or (found.ending == "recorder stopped" and is_prefix(found, true))
        counts.append(len(capture))
    assert counts == sorted(counts)
    assert counts[-1] == 3


@pytest.mark.parametrize("indexed", [True, False])
def test_a_bit_flipped_in_any_byte_is_noticed_and_marks_what_it_touches(small, indexed):
    truth, log, index = read(small), (small / "log").read_bytes(), (small / "index").read_bytes()
    for at in range(len(log)):
        (small / "log").write_bytes(flipped(log, at, at % 8))
        (small / "index").write_bytes(index if indexed else b"")
        capture = open_capture(small)
        assert any("damaged at byte" in gap for gap in capture.about.gaps), at
        for call, true in zip(capture, truth, strict=True):
            found = call.exchange
            assert found == true or (found.ending == "damaged" and is_prefix(found, true)), at
            assert capture.call(call.number).to_json()["call"] == call.number
        assert all(is_prefix(it.exchange, truth[it.number - 1]) for it in capture.updates())


def test_damage_costs_a_bounded_part(tmp_path):
    written = [exchange(request=b"%d" % n) for n in range(6000)]
    log = (stored(tmp_path, *written) / "log").read_bytes()
    (tmp_path / "log").write_bytes(log[:5000] + bytes(300) + log[5300:])
    (tmp_path / "index").unlink()
    sound = [found == true for found, true in zip(read(tmp_path), written, strict=True)]
    assert sound[0]
    assert not all(sound)
    assert all(sound[2100:])


def test_an_index_that_is_missing_stale_or_damaged_is_rebuilt(small, tmp_path_factory):
    truth, index = read(small), (small / "index").read_bytes()
    another = stored(tmp_path_factory.mktemp("another"), exchange()) / "index"
    wrong = [flipped(index, at) for at in range(len(index))] + [index[:30], another.read_bytes()]
    for content in [None, *wrong]:
        (small / "index").write_bytes(content) if content else (small / "index").unlink()
        assert (read(small), open_capture(small).about.gaps) == (truth, ())
        assert (small / "index").read_bytes() == index


def test_an_index_that_cannot_be_saved_is_not_needed(small):
    truth = read(small)
    (small / "index").unlink()
    (small / "index").mkdir()
    assert read(small) == truth
    assert sorted(each.name for each in small.iterdir()) == ["index", "log"]


def test_someone_elses_folder_is_left_alone(tmp_path):
    (tmp_path / "log").write_text("A line of some other program's log.\n" * 3)
    (tmp_path / "index").write_text("theirs")
    assert len(open_capture(tmp_path)) == 0
    assert (tmp_path / "index").read_text() == "theirs"


def test_one_call_is_read_without_the_rest_of_the_log(tmp_path):
    written = [exchange(request=b"%d" % n) for n in range(5000)]
    log = (stored(tmp_path, *written) / "log").read_bytes()
    half = len(log) // 2
    (tmp_path / "log").write_bytes(bytes(half) + log[half:])
    assert open_capture(tmp_path).call(4999).exchange == written[4998]


@given(st.binary(), st.binary(max_size=30), st.booleans())
def test_nonsense_under_a_sound_checksum_is_damage(tmp_path_factory, noise, data, packed):
    path, kind = tmp_path_factory.mktemp("capture"), random.Random(data).randrange(8)
    record = bytes([kind, 1, 0, 0, 0, *bytes(8), len(data), 0, 0, 0]) + data + noise
    payload = zstd.compress(record) if packed else record
    (path / "log").write_bytes(Batch.of(payload, 0, Lane.EVENTS, 1).header() + payload)
    assert [it.ending for it in read(path)] == ["damaged"]


def test_bodies_past_the_limit_are_not_held(tmp_path, monkeypatch):
    stored(tmp_path, exchange(request=bytes(1000)))
    for module in ("reader", "records"):
        monkeypatch.setattr(f"wirewitness.capture.folder.{module}.BODY_LIMIT", 100)
    [call] = open_capture(tmp_path)
    assert (call.head.reads, call.head.ending) == ((), "damaged")
    assert (call.request, call.exchange.ending) == (None, "damaged")


def test_one_oversized_request_costs_only_its_call(tmp_path, monkeypatch):
    for module in ("store", "folder.reader"):
        monkeypatch.setattr(f"wirewitness.capture.{module}.BODY_LIMIT", 1000)
    stored(tmp_path, exchange(), exchange(request=request("a" * 1000)), exchange())
    capture = open_capture(tmp_path)
    assert [call.exchange.ending for call in capture] == ["complete", "damaged", "complete"]
    assert "Call 2 has a request of more than" in capture.about.gaps[0]
    assert [cli(name, tmp_path).exit_code for name in ("show", "stats", "audit")] == [0, 0, 3]


def test_a_body_that_unpacks_past_the_limit_costs_only_its_call(tmp_path, monkeypatch):
    monkeypatch.setattr("wirewitness.capture.compression.BODY_LIMIT", 1000)
    bomb, packed = gzip.compress(request("a" * 1000)), (("Content-Encoding", "gzip"),)
    both = exchange([bomb], request=bomb, request_headers=packed, response_headers=packed)
    first, second = open_capture(stored(tmp_path, both, exchange()))
    assert (first.request_body, first.response_body, second.outcome) == (b"", b"", "complete")


@pytest.mark.parametrize("command", [["stats"], ["diff"], ["diff", RELEASED]], ids=str)
def test_figures_of_a_damaged_capture_come_with_a_warning(tmp_path, command):
    log = stored(tmp_path, exchange(), exchange(request=request("Why?"))) / "log"
    data = bytearray(log.read_bytes())
    data[-100] ^= 1
    log.write_bytes(data)
    assert "Warning: The log is damaged" in cli(*command, tmp_path).stderr
    assert "The log is damaged" in json.loads(cli(*command, tmp_path, "--json").stdout)["gaps"][-1]


def test_a_later_format_is_refused_by_name(small):
    fields = b"\x89WW\x02" + (small / "log").read_bytes()[4:18]
    (small / "log").write_bytes(fields + zlib.crc32(fields).to_bytes(4, "little"))
    with pytest.raises(UserError, match=r"capture format 2.*Upgrade"):
        open_capture(small)


@pytest.mark.parametrize("indexed", [True, False])
def test_the_released_format_stays_readable(tmp_path, indexed):
    path = shutil.copytree(RELEASED, tmp_path / "capture")
    if not indexed:
        (path / "index").unlink()
    capture = open_capture(path)
    assert capture.about == About(
        START,
        START + 9,
        "forward",
        ("agent", "--print"),
        "/project",
        exit_status=0,
        hosts={"telemetry.example.com": Traffic(2, 512)},
    )
    whole, cut, socket = capture
    assert whole.exchange == exchange(request_headers=(("Authorization", "Bearer [masked]"),))
    assert whole.reply.parts == (Thinking("Let me think.", "reasoning_content"), Text("391"))
    assert cut.exchange == exchange(EVENTS[:2], ending="server closed", masked=True)
    assert socket.exchange == replace(exchange([b"{}", b"[]"]), websocket=True, status=101)
