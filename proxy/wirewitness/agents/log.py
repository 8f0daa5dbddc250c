"""A file of JSON records or of text, as people really save them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wirewitness import jsonio
from wirewitness.agents.transcript import Place
from wirewitness.jsonio import Json

# An indented JSON document, as far as it goes, or else one line.
_CHUNK = re.compile(rb"^[{\[]\r?\n(?:[ \t].*\n?|\r?\n)*+[}\]]?|\S.*", re.MULTILINE)
_REMAINS_OF_JSON = re.compile(r'^[{\[]\s*["{]|\{"type":|[]}"]\}\r?$|\x00')


class Entry(NamedTuple):
    place: Place
    value: Json  # An object, or the text of a line that is none.


class Log:
    """JSON Lines, one JSON document or several, or any other text."""

    def __init__(self, path: Path, data: bytes) -> None:
        encoding = json.detect_encoding(data)
        self.path = path
        self.data = data if encoding == "utf-8" else data.decode(encoding, "replace").encode()

    @property
    def is_binary(self) -> bool:
        head = self.data[:4096]
        return b"\0" in head and b'\n{"' not in b"\n" + head

    @property
    def opens_like_json(self) -> bool:
        return re.match(rb'\s*[{\[]\s*["{]', self.data) is not None

    def __iter__(self) -> Iterator[Entry]:
        line, position = 1, 0
        for chunk in _CHUNK.finditer(self.data):
            line += self.data.count(b"\n", position, chunk.start())
            first, position = chunk.start() < 2, chunk.start()
            value = _parse(chunk[0])
            if value is None and first and (whole := _parse(self.data)) is not None:
                yield from self._entries(whole, line)
                return
            yield from self._entries(
                chunk[0].decode("utf-8", "replace") if value is None else value, line
            )

    def _entries(self, value: Json, line: int) -> Iterator[Entry]:
        if not isinstance(value, list):
            yield Entry(Place(self.path, line), value)
            return
        for index, item in enumerate(value):
            record = item if isinstance(item, dict) else {"item": item}
            yield Entry(Place(self.path, row=f"[{index}]"), record)


def _parse(chunk: bytes) -> Json:
    with suppress(ValueError):
        return jsonio.loads(chunk) if chunk[:1] in (b"{", b"[") else None
    return None


def is_torn(line: str) -> bool:
    """Whether a line that doesn't parse was once a record, and not a log message."""
    return _REMAINS_OF_JSON.search(line) is not None
