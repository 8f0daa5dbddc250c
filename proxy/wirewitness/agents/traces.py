"""Telling whether a file holds a run, from snippets of its replies and questions.

Files are searched as bytes, because most changed files are no transcripts and parsing them would
be slow. So a snippet has no character that a format might escape, apart from those outside ASCII,
which are also sought as JSON escapes them. Only a file with compressed data is opened properly.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wirewitness.agents.database import MAGIC
from wirewitness.agents.reading import file_strings
from wirewitness.agents.transcript import WireCall
from wirewitness.basics.errors import UserError
from wirewitness.model import Opaque, Part, Text, Thinking, ToolCall

TAIL = 1 << 24  # What is read of a larger file: its end, where a run's records are.
_WORK = 1 << 26  # Bytes to scan in one file. A large one is searched for fewer snippets.
_LONGEST = 40  # Characters. A longer snippet is more often split by a database's pages.
# A shorter snippet turns up by chance. That matters less for a question, which only counts where
# no file has a reply.
_SHORTEST_REPLY, _SHORTEST_QUESTION = 12, 4
_PLAIN = re.compile(r"[\w ,.:;?!()*+-]+")
_PACKED = re.compile(rb"\x28\xb5\x2f\xfd|\x1f\x8b\x08|\A\xff\xfe")  # zstd, gzip or UTF-16.
_JSON = re.compile(rb'\{\s*\\*"[\w$-]+\\*"\s*:')


class FileMatch(NamedTuple):
    """What a file has of a run."""

    reply: bool
    question: bool
    structured: bool  # It is JSON, a database or packed, and not prose.


class Traces:
    """Snippets of a run's replies and questions, to look for in files."""

    def __init__(self, wire: Sequence[WireCall]) -> None:
        said = [call.reply.id or "" for call in wire]
        said += [_identity(part) for call in wire for part in call.reply.parts]
        asked = [
            part.text
            for call in wire
            for message in call.inputs
            for part in message.parts
            if message.role == "user" and isinstance(part, Text)
        ]
        self._replies = _snippets(said, _SHORTEST_REPLY)
        self._questions = _snippets(asked, _SHORTEST_QUESTION)

    def held_by(self, path: Path) -> FileMatch:
        data = _tail(path) + _tail(Path(f"{path}-wal"))
        structured = data.startswith(MAGIC) or b"\0" in data or _JSON.search(data) is not None
        has_reply = _has(data, self._replies)
        if not has_reply and len(data) < TAIL and _PACKED.search(data):
            data += _unpacked(path)
            has_reply = _has(data, self._replies)
        return FileMatch(has_reply, _has(data, self._questions), structured)


def _identity(part: Part) -> str:
    """The text by which a part is sought.

    A tool call is sought by its id, because its arguments also stand in the files that the tool
    wrote.
    """
    match part:
        case Text(text) | Thinking(text) | Opaque(text):
            return text
        case ToolCall(str(id)):
            return id
    return ""


def _snippets(texts: Iterable[str], shortest: int) -> list[bytes]:
    """The longest plain stretch near the start of each text, in each spelling, the latest first."""
    found: dict[bytes, None] = {}
    for text in texts:
        stretch = max(_PLAIN.findall(text[:1000]), key=len, default="").strip()[:_LONGEST]
        if len(stretch.encode()) >= shortest:
            found |= dict.fromkeys(_spellings(stretch))
    return list(reversed(found))


def _spellings(text: str) -> Iterator[bytes]:
    """As it is, in JSON, and in JSON that is itself a string in JSON."""
    for _ in range(3):
        yield text.encode()
        text = json.dumps(text).strip('"')


def _has(data: bytes, snippets: Sequence[bytes]) -> bool:
    """Whether any snippet is in the data. In a large file only a sample of them is tried."""
    step = max(1, math.ceil(len(data) * len(snippets) / _WORK))
    return any(snippet in data for snippet in snippets[::step])


def _unpacked(path: Path) -> bytes:
    try:
        return "\n".join(file_strings(path)).encode(errors="replace")
    except (UserError, RecursionError):
        return b""


def _tail(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - TAIL))
        return file.read(TAIL)
    return b""
