"""How `env` finds the recorder that is running."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from wirewitness.basics import jsonio
from wirewitness.basics.errors import UserError
from wirewitness.basics.files import publish
from wirewitness.capture import open_capture
from wirewitness.capture.locate import data_folder


class Standing(NamedTuple):
    host: str
    port: int
    ca_file: str
    capture: str


def _folder() -> Path:
    return data_folder() / "recorders"


@contextmanager
def announced(host: str, port: int, ca_file: Path, capture: Path) -> Iterator[None]:
    note = _folder() / f"{os.getpid()}.json"
    with suppress(OSError):  # A read-only home must not stop a recording that goes elsewhere.
        note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        publish(note, jsonio.dumps([host, port, str(ca_file), str(capture.absolute())]))
    try:
        yield
    finally:
        with suppress(OSError):
            note.unlink()


def running() -> list[Standing]:
    """Return the running recorders, the newest first. A killed one's note has no live capture."""
    found = []
    for note in _folder().glob("*.json"):
        with suppress(OSError, TypeError, ValueError, UserError):
            standing = Standing(*jsonio.loads(note.read_bytes()))
            if open_capture(Path(standing.capture)).about.live:
                found.append((note.stat().st_mtime_ns, standing))
    return [standing for _, standing in sorted(found, reverse=True)]
