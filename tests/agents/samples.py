"""Small transcripts in each agent's format, for tests to vary."""

import json
import sqlite3
from contextlib import closing

from wirewitness.agents import read_transcripts

TIME = "2027-01-02T09:00:00.000Z"
SECONDS = 1798880400


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (r if isinstance(r, str) else json.dumps(r, ensure_ascii=False) for r in records)
    path.write_bytes("".join(f"{line}\n" for line in lines).encode("utf-8", "backslashreplace"))
    return path


def write_tables(path, **tables):
    """Each table is a list of rows; objects and lists in them are stored as JSON."""
    with closing(sqlite3.connect(path)) as database, database:
        for name, rows in tables.items():
            columns = list(dict.fromkeys(column for row in rows for column in row))
            database.execute(f"create table {name} ({', '.join(columns)})")
            values = [[_stored(row.get(column)) for column in columns] for row in rows]
            database.executemany(
                f"insert into {name} values ({','.join('?' * len(columns))})", values
            )
    return path


def _stored(value):
    return json.dumps(value) if isinstance(value, dict | list) else value


def read_one(path, agent=None):
    (transcript,) = read_transcripts([path], agent)
    return transcript


def replies(transcript):
    return [turn for turn in transcript.turns if turn.role == "assistant"]


def parts(transcript):
    return [list(turn.parts) for turn in replies(transcript)]


def unread(transcript):
    return [text for record in transcript.unread for text in record.strings]


def pi_reply(*content, **fields):
    message = {"role": "assistant", "content": list(content), "timestamp": SECONDS * 1000}
    return {"type": "message", "timestamp": TIME, "message": message | fields}


def pi_session(*records):
    return [{"type": "session", "version": 3, "id": "s1", "timestamp": TIME}, *records]


def text(words):
    return {"type": "text", "text": words}


def claude_line(uuid, kind, content, id=None, **fields):
    message = {"role": kind, "content": content} | ({"id": id, "model": "m"} if id else {})
    envelope = {"type": kind, "uuid": uuid, "parentUuid": None, "sessionId": "s1"}
    return envelope | {"message": message} | fields


def codex_line(kind, request=None, **payload):
    marker = {} if request is None else {"metadata": {"sampled_through_sequence": request}}
    return {"timestamp": TIME, "type": kind, "payload": payload} | marker


def codex_says(words, request=None):
    content = [{"type": "output_text", "text": words}]
    return codex_line("response_item", request, type="message", role="assistant", content=content)
