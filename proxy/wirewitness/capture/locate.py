"""Where captures live, and what the CAPTURE[:N] of a command means."""

import gzip
import os
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from wirewitness.basics.errors import UserError
from wirewitness.basics.files import append_private, open_bytes
from wirewitness.capture.folder.index import INDEX
from wirewitness.capture.folder.log import LOG, starts_as_log

FLOW_FILE = re.compile(rb"[0-9]{3,12}:[0-9]{1,2}:[a-z_]+[;,]")  # A tnetstring and its first key.
_HAR_FILE = re.compile(rb'\W*"log"\s*:\s*\{')
_RECENT = ".recent"  # A line for each capture that was made, the newest last.


def data_folder() -> Path:
    import platformdirs

    return platformdirs.user_data_path("wirewitness", appauthor=False)


def captures_folder() -> Path:
    chosen = os.environ.get("WIREWITNESS_CAPTURES")
    return Path(chosen).expanduser().absolute() if chosen else data_folder() / "captures"


def _made_captures_folder() -> Path:
    folder = captures_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def new_capture_path(label: str) -> Path:
    """A new, empty folder of its own, even when several recorders start at once."""
    slug = re.sub(r"[^\w.]+", "-", label)[:40].strip("-.") or "capture"
    first = _made_captures_folder() / f"{time.strftime('%Y%m%d-%H%M%S')}-{slug}"
    return next(filter(_claim, numbered(first)))


def numbered(first: Path) -> Iterator[Path]:
    """NAME, NAME-2, NAME-3 and so on."""
    return (first.with_name(f"{first.name}-{n}") if n > 1 else first for n in count(1))


def _claim(path: Path) -> bool:
    try:
        path.mkdir(mode=0o700)
    except FileExistsError:
        return False
    return True


def remember(path: Path) -> None:
    """Make this the capture that commands use when they are given none."""
    with suppress(OSError):  # A read-only home must not stop a recording that goes elsewhere.
        append_private(_made_captures_folder() / _RECENT, os.fsencode(path.resolve()) + b"\n")


def is_capture(path: Path) -> bool:
    return os.path.isfile(path / LOG)  # noqa: PTH113  # Path.is_file raises without permission.


def is_recording(path: Path) -> bool:
    """Is this for `open_capture`, rather than a transcript? Only a file's first bytes are read."""
    if is_capture(path):
        return starts_as_log(path / LOG) or (path / INDEX).exists()
    try:
        with open_bytes(path) as file, gzip.open(file) as packed:
            head = (packed if file.peek(2)[:2] == b"\x1f\x8b" else file).read(256)
    except (OSError, EOFError, zlib.error):
        return False
    named_so = path.name.lower().endswith((".har", ".har.gz"))
    return named_so or bool(FLOW_FILE.match(head) or _HAR_FILE.match(head.replace(b"\0", b"")))


def all_captures() -> list[Path]:
    """Oldest first: those that were only put in the captures folder, then those remembered."""
    folder, lines = captures_folder().resolve(), []
    with suppress(OSError):
        lines = (folder / _RECENT).read_bytes().split(b"\n")
    paths = [*sorted(folder.glob("*")), *(Path(os.fsdecode(line)) for line in lines if line)]
    return list(filter(is_capture, dict.fromkeys(reversed(paths))))[::-1]


def newest() -> Path:
    if captures := all_captures():
        return captures[-1]
    hint = "Record one with `wirewitness run -- YOUR_AGENT`, or try `wirewitness demo`."
    raise UserError("There is no capture yet.", hint)


def resolve(spec: str | None) -> tuple[Path, int | None]:
    """Read CAPTURE, CAPTURE:N, N or nothing."""
    if not spec:
        return newest(), None
    found = re.fullmatch(r"(?:(.*):)?(-?[0-9]{1,12})", spec, re.DOTALL)
    if not found or is_capture(Path(spec)) or (found[1] and os.path.exists(spec)):  # noqa: PTH110
        return named(spec), None
    return named(found[1]) if found[1] else newest(), int(found[2])


def named(name: str) -> Path:
    """A path, or a name in the captures folder as `ls` prints it."""
    path = Path(name).expanduser() if name.startswith("~/") else Path(name)
    if not os.path.exists(path) and is_capture(captures_folder() / name):  # noqa: PTH110
        return captures_folder() / name
    return path


def name_of(path: Path) -> str:
    """The shortest way to give a capture to a command."""
    is_enough = path.name and named(path.name).resolve() == path.resolve()
    return path.name if is_enough else str(path)


def captures_under(folder: Path) -> list[Path]:
    return sorted(log.parent for log in folder.rglob(LOG) if starts_as_log(log))
