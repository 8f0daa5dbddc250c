import json

import pytest

from tests.agents.samples import read_one, write_lines, write_tables

USER = {"role": "user", "content": "Q"}
REPLY = {"role": "assistant", "content": "A"}
ASKED, ANSWERED = ("user", ["user", "Q"]), ("assistant", ["assistant", "A"])
CALL = {"name": "f", "input": {"role": "user", "prompt": "P", "n": 1.5}}
CASES = {
    "a line each": ([USER, REPLY], [ASKED, ANSWERED]),
    "one document": (
        [{"model": "m", "messages": [USER, REPLY]}],
        [(None, ["m"]), ASKED, ANSWERED],
    ),
    "json in a string": ([{"data": json.dumps([USER, REPLY])}], [ASKED, ANSWERED]),
    "snapshots": (
        [{"step": 1, "all": [USER, REPLY]}, {"all": [USER, REPLY, USER]}],
        [(None, ["1"]), ASKED, ANSWERED, ASKED],
    ),
    "a wrapped message": (
        [{"thinking": "T", "message": REPLY}],
        [("assistant", ["T", "assistant", "A"])],
    ),
    "a copy of a request": (
        [{"request": {"messages": [REPLY]}, "response": {"text": "B"}}],
        [(None, ["B"]), ("request", ["assistant", "A"])],
    ),
    "a history beside its answer": (
        [{"messages": [REPLY, USER], "response": "B"}],
        [(None, ["B"]), ("request", ["assistant", "A", "user", "Q"])],
    ),
    "a line that says it is a request": (
        [{"type": "llm_request", "body": [REPLY]}],
        [("request", ["llm_request", "assistant", "A"])],
    ),
    "prompt and answer": ([{"prompt": "Q", "answer": "A"}], [("user", ["Q"]), (None, ["A"])]),
    "arguments stay with their call": ([{"calls": [CALL]}], [(None, ["f", "user", "P", "1.5"])]),
    "items without roles": (
        [{"turns": [{"a": "1", "b": "2"}, {"a": "3"}]}],
        [(None, ["1", "2"]), (None, ["3"])],
    ),
    "a reply that is itself json": (
        [{"role": "ai", "text": '{"role": "user"}'}],
        [("assistant", ["ai", '{"role": "user"}', "user"])],
    ),
    "exact numbers": (['{"n": 0.12345678901234567891}'], [(None, ["0.12345678901234567891"])]),
    "text": (["One\r", "two\r"], [(None, ["One\ntwo\n"])]),
    "json at the end of a log line": (
        ['INFO {"text": "a\\nb"}'],
        [(None, ['INFO {"text": "a\\nb"}\n']), (None, ["a\nb"])],
    ),
}


def found(transcript):
    assert (transcript.agent, transcript.turns) == ("generic", ())
    return [(record.role, list(record.strings)) for record in transcript.unread]


@pytest.mark.parametrize(("lines", "expected"), CASES.values(), ids=list(CASES))
def test_records_and_whose_words_they_are(tmp_path, lines, expected):
    assert found(read_one(write_lines(tmp_path / "log", lines))) == expected


def test_rows_of_any_database(tmp_path):
    rows = [{"data": USER}, {"data": json.dumps(REPLY).encode()}]
    transcript = read_one(write_tables(tmp_path / "a.db", log=rows, requests=[{"body": "E"}]))
    assert found(transcript) == [ASKED, ANSWERED, ("request", ["E"])]
    assert transcript.unread[1].place.row == "log row 2.data"


def test_a_torn_document_is_damage(tmp_path):
    path = tmp_path / "chat.json"
    path.write_text(json.dumps({"messages": [USER, REPLY]}, indent=2)[:-20])
    transcript = read_one(path)
    assert (transcript.unread, len(transcript.damaged)) == ((), 1)
