"""Files as people really have them, and input that has to be refused."""

import gzip
import json
import random
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.agents import invented
from tests.agents.samples import parts, pi_reply, pi_session, read_one, text, write_lines
from tests.support import corpus
from wirewitness.agents import read_transcripts
from wirewitness.agents.reading import file_strings
from wirewitness.agents.values import timestamp
from wirewitness.basics import jsonio
from wirewitness.basics.errors import UserError
from wirewitness.model import Text, to_json

WORDS = "Crème\u2028brûlée\x85 🍵"
RECORDS = pi_session(pi_reply(text(WORDS)), pi_reply(text("Two")))
CLEAN = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "blank lines": ("\n \n" + CLEAN.replace("\n", "\n\n")).encode(),
    "indented lines": CLEAN.replace("\n", "\n  ").encode(),
    "no last line end": CLEAN.rstrip("\n").encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "through jq": "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
    "one array": json.dumps(RECORDS, indent=1).encode(),
    "one array, a record to a line": ("[" + ",\n".join(map(json.dumps, RECORDS)) + "]").encode(),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=list(SAVED))
def test_every_way_of_saving_reads_alike(tmp_path, data):
    path = tmp_path / "séance #1 抹茶.JSONL"
    path.write_bytes(data)
    transcript = read_one(path)
    assert parts(transcript) == [[Text(WORDS)], [Text("Two")]]
    assert (transcript.damaged, transcript.unread) == ((), ())


def test_a_file_cut_anywhere_gives_its_whole_lines_and_the_damage(tmp_path):
    data, path = CLEAN.encode(), tmp_path / "cut.jsonl"
    start = data.rindex(b"\n", 0, -1) + 1
    for end in range(start + 1, len(data) - 1):
        path.write_bytes(data[:end])
        transcript = read_one(path)
        assert parts(transcript) == [[Text(WORDS)]]
        assert [record.place.line for record in transcript.damaged] == [3]


def test_log_lines_in_captured_output_are_no_damage(tmp_path):
    end = {"type": "message_end", "message": pi_reply(text("Hi"))["message"]}
    lines = ["(node:1) Warning: x", "[INFO] ready", end, '{"type":"message_en', "Done."]
    transcript = read_one(write_lines(tmp_path / "out.txt", lines))
    assert parts(transcript) == [[Text("Hi")]]
    assert [record.place.line for record in transcript.damaged] == [4]


def test_a_folder_holds_several_agents_and_other_files(tmp_path):
    write_lines(tmp_path / "a/pi.jsonl", RECORDS)
    write_lines(tmp_path / "b/gemini.jsonl", [{"id": "1", "type": "gemini", "content": "Hi"}])
    write_lines(tmp_path / "notes.txt", ["Hello"])
    write_lines(tmp_path / "wire.har", [{"log": {"entries": []}}])
    (tmp_path / "image.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\r")
    (tmp_path / "torn.gz").write_bytes(SAVED["gzip"][:20])
    found = read_transcripts([tmp_path, tmp_path / "a/pi.jsonl"])
    assert [(each.path.name, each.agent, len(each.damaged)) for each in found] == [
        ("torn.gz", "generic", 1),
        ("pi.jsonl", "pi", 0),
        ("gemini.jsonl", "gemini-cli", 0),
        ("notes.txt", "generic", 0),
    ]
    assert [each.agent for each in read_transcripts([tmp_path / "a", tmp_path / "b"], "pi")] == [
        "pi"
    ]


REFUSED = {
    "missing": (None, None, "No such file"),
    "binary": (b"\x89PNG\r\n\x1a\n\0\0\0\r", None, "is not JSON"),
    "a capture": (b'{"log": {"entries": []}}', None, "HAR file"),
    "broken database": (b"SQLite format 3\0" + b"x" * 200, None, "Cannot read the database"),
    "another agent's": (CLEAN.encode(), "codex", "not in a format of codex"),
    "an unknown agent": (CLEAN.encode(), "nobody", "Choose one of: aider, claude-code"),
}


@pytest.mark.parametrize(("data", "agent", "message"), REFUSED.values(), ids=list(REFUSED))
def test_refusals_name_the_cause(tmp_path, data, agent, message):
    if data:
        (tmp_path / "file").write_bytes(data)
    with pytest.raises(UserError, match=message):
        read_transcripts([tmp_path / "file"], agent)


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("state", ["open", "closed", "killed", "copied without -shm", "gzip"])
def test_a_database_is_read_whole_and_never_changed(tmp_path, state):
    live, folder = tmp_path / "live", tmp_path / "copy ?#é"
    live.mkdir(), folder.mkdir()
    with closing(sqlite3.connect(live / "a.db", isolation_level=None)) as writer:
        writer.executescript(
            "pragma journal_mode=wal; create table t(x); insert into t values ('Committed')"
        )
        if state in ("closed", "gzip"):
            writer.close()
        for name, data in snapshot(live).items():
            if not (name.endswith("-shm") and state.startswith("copied")):
                (folder / name).write_bytes(gzip.compress(data) if state == "gzip" else data)
        if state == "open":
            writer.executescript("begin; insert into t values ('Not yet')")
            folder = live
        before = snapshot(folder).keys() if state == "open" else snapshot(folder)
        assert list(file_strings(folder / "a.db")) == ["Committed"]
        assert (snapshot(folder).keys() if state == "open" else snapshot(folder)) == before


def mutate(value, draw):
    """Replace or remove one value, anywhere inside."""
    if not (isinstance(value, dict | list) and value) or draw(st.integers(0, 5)) == 0:
        return draw(st.sampled_from([None, 7, True, "", "x", [], [7], {}, {"type": []}]))
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if draw(st.integers(0, 5)) == 0:
        del value[key]
    else:
        value[key] = mutate(value[key], draw)
    return value


@settings(max_examples=300)
@given(st.data())
def test_records_of_any_shape_give_well_typed_turns(tmp_path_factory, data):
    sources = sorted(corpus("agents").glob("*/persisted/**/*.json*"))
    source = data.draw(st.sampled_from(sources)).read_bytes()
    lines = source.splitlines() if source.startswith(b'{"') else [source]
    records = [jsonio.loads(line) for line in lines]
    for _ in range(8):
        index = data.draw(st.integers(0, len(records) - 1))
        records[index] = mutate(records[index], data.draw)
    path = write_lines(tmp_path_factory.getbasetemp() / "mutated.jsonl", records)
    for turn in read_one(path).turns:
        assert isinstance(turn.thread, str)
        for part in to_json(turn.parts):
            assert all(isinstance(part.get(name, ""), str) for name in ("text", "data"))


@settings(max_examples=150)
@given(st.data(), st.integers(0, 1000))
def test_records_of_any_shape_never_stop_the_generic_reader(tmp_path_factory, data, seed):
    rng, folder = random.Random(seed), tmp_path_factory.mktemp("invented")
    turns, calls = invented.conversation(rng)
    replace(invented.Format.invent(rng), container="lines").save(turns, folder)
    records = [jsonio.loads(line) for line in (folder / "chat.jsonl").read_bytes().splitlines()]
    for _ in range(8):
        index = data.draw(st.integers(0, len(records) - 1))
        records[index] = mutate(records[index], data.draw)
    path = write_lines(folder / "chat.jsonl", records)
    for transcript in read_transcripts([path], "generic", wire=calls):
        for part in to_json(tuple(part for turn in transcript.turns for part in turn.parts)):
            assert all(isinstance(part.get(name, ""), str) for name in ("text", "data"))


@given(st.lists(st.sampled_from([*b'{}[]",:\\\n\r \0\xff1', *b"ab"]), max_size=40).map(bytes))
def test_any_bytes_at_the_end_leave_the_turns_alone(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "bytes"
    path.write_bytes(CLEAN.encode() + data)
    assert parts(read_one(path)) == [[Text(WORDS)], [Text("Two")]]


@pytest.mark.parametrize("time", [1e308, 10**30, -1, float("nan"), "0001-01-01", "9999-12-31"])
def test_a_time_that_no_clock_shows_is_no_time(time):
    assert timestamp(time) is None


def test_the_deltas_of_a_reply_whose_start_is_cut_off_are_not_added_up(tmp_path):
    message = pi_reply(text("Hello"))["message"]
    start, end = ({"type": f"message_{kind}", "message": message} for kind in ("start", "end"))
    delta = {"type": "text_delta", "contentIndex": 0, "delta": "lo"}
    update = {"type": "message_update", "assistantMessageEvent": delta}
    cut = read_one(write_lines(tmp_path / "tail.jsonl", [update, end, start, update, end]))
    assert [turn.streamed for turn in cut.turns] == [None, (Text("lo"),)]
