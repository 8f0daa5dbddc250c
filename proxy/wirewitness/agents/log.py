"""A file of JSON records or of text, as people really save them."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from wirewitness.agents.transcript import Place
from wirewitness.basics import files, jsonio
from wirewitness.basics.errors import UserError
from wirewitness.basics.jsonio import Json

LINE_LIMIT = 5_000_000
VALUE_LIMIT = 64 << 20  # Bytes of one binary value, once it is decompressed.
SAMPLE = 1_000  # The records in which a file has to show what it is.
_OPENINGS = (b"{", b"[")
_CLOSINGS = (b"}", b"]")
_HEAD = 4096  # Bytes that show what kind of file it is.
_JSON = re.compile(rb'\s*[{\[]\s*["{]')
_REMAINS_OF_JSON = re.compile(r'^[{\[]\s*["{]|\{"type":|[]}"]\}\r?$|\x00')


class LogEntry(NamedTuple):
    place: Place
    value: Json  # An object, the text of a line that is none, or the bytes of a binary file.


class Log:
    """JSON Lines, one JSON document or several, or any other text.

    The file is read anew, a record at a time, whenever it is iterated.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with files.open_unpacked(path) as file:
            self.head = file.read(_HEAD)
        self._recoded: bytes | None = None  # All of a file that isn't lines of UTF-8.
        encoding = json.detect_encoding(self.head)
        if encoding in ("utf-8", "utf-8-sig"):
            self.head = self.head.removeprefix(codecs.BOM_UTF8)
        else:
            self._recoded = files.read_text(path).encode("utf-8", "replace")
            self.head = self._recoded[:_HEAD]
        if b"\r" in self.head and b"\n" not in self.head and not self.is_binary:
            data = self.read()
            self._recoded = data if b"\n" in data else data.replace(b"\r", b"\n")

    def read(self, limit: int = -1) -> bytes:
        with self._open() as file:
            return file.read(limit)

    @contextmanager
    def _open(self) -> Iterator[io.BufferedIOBase]:
        if self._recoded is not None:
            yield io.BytesIO(self._recoded)
            return
        with files.open_unpacked(self.path) as file:
            if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
                file.seek(0)
            yield file

    @property
    def is_binary(self) -> bool:
        if self.head.decode("utf-8", "replace").startswith("\ufffd"):  # As msgpack and pickles do.
            return True
        return b"\0" in self.head and b'\n{"' not in b"\n" + self.head

    @property
    def is_text(self) -> bool:
        """Whether it is prose or a program's log: it doesn't open as JSON, nor is most of it."""
        if self.is_binary or _JSON.match(self.head):
            return False
        kinds = [isinstance(value, str) for _, value in islice(self, SAMPLE)]
        return sum(kinds) * 2 > len(kinds)

    def __iter__(self) -> Iterator[LogEntry]:
        if self.is_binary:
            yield LogEntry(Place(self.path), self.read(VALUE_LIMIT + 1))
            return
        for index, (line, chunk) in enumerate(self._chunks()):
            value = _parse(chunk)
            if value is None and index == 0 and (whole := self._document()) is not None:
                yield from self._entries(whole, line)
                return
            if value is None:
                value = chunk.decode("utf-8", "replace")
            yield from self._entries(value, line)

    def _document(self) -> Json:
        """Parse the whole file as one document. Give None for JSON Lines with a torn first line."""
        chunks = [chunk for _, chunk in islice(self._chunks(), 3)]
        is_lines = len(chunks) == 3 and all(_parse(chunk) for chunk in chunks[1:])
        if is_lines or not chunks[0].startswith(_OPENINGS):
            return None
        return _parse(self.read().strip())

    def _chunks(self) -> Iterator[tuple[int, bytes]]:
        """Each line that isn't blank, or each indented document, with its line number."""
        start, document = 0, bytearray()
        with self._open() as file:
            for number, line in enumerate(file, 1):
                if number > LINE_LIMIT:
                    problem = f"has more than {LINE_LIMIT:,} lines, the limit for one file"
                    raise UserError(f"{self.path} {problem}.")
                if document:
                    if line[:1].isspace():
                        document += line
                        continue
                    if line.startswith(_CLOSINGS):
                        document += line[:1]
                        line = line[1:]
                    yield start, bytes(document)
                    document.clear()
                chunk = line.strip()
                if len(chunk) == 1 and line.startswith(_OPENINGS):
                    start, document = number, bytearray(line)
                elif chunk:
                    yield number, chunk
        if document:
            yield start, bytes(document)

    def _entries(self, value: Json, line: int) -> Iterator[LogEntry]:
        if not isinstance(value, list):
            yield LogEntry(Place(self.path, line), value)
            return
        for index, item in enumerate(value):
            record = item if isinstance(item, dict) else {"item": item}
            yield LogEntry(Place(self.path, row=f"[{index}]"), record)


def _parse(chunk: bytes) -> Json:
    return jsonio.loads_or_none(chunk) if chunk.startswith(_OPENINGS) else None


def first_record(path: Path) -> Json:
    """The first line of a file, parsed, without reading the rest. None if there is no such JSON."""
    try:
        with path.open("rb") as file:
            return _parse(file.readline(1 << 22).removeprefix(codecs.BOM_UTF8))
    except OSError:
        return None


def is_torn(line: str) -> bool:
    """Whether a line that doesn't parse was once a record, and not a log message."""
    return _REMAINS_OF_JSON.search(line) is not None
