"""Reading the files that users hand us, and writing files that only they can read."""

import gzip
import json
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from io import BufferedIOBase, BufferedReader, BytesIO
from pathlib import Path
from typing import BinaryIO

from wirewitness.basics.errors import UserError
from wirewitness.basics.zstd import zstd

type AnyPath = str | os.PathLike[str]

SIZE_LIMIT = 1 << 30
_STEP = 1 << 24
_WRITE_BUFFER = 1 << 17  # With the usual 8 kB, an export makes a system call for each piece.
_UNPACKERS: dict[bytes, Callable[[BinaryIO], BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5": zstd.open,
}


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzip or zstd. Trouble of any kind is a UserError."""
    with open_unpacked(path) as file:
        return file.read()


@contextmanager
def open_unpacked(path: Path) -> Iterator[BufferedIOBase]:
    """Open a file to read its content in pieces, as `read_bytes` reads it whole."""
    try:
        with open_bytes(path) as file:
            if not (unpack := _UNPACKERS.get(file.peek(2)[:2])):
                _check_size(path, path.stat().st_size)
                yield file
                return
            with unpack(file) as packed:
                # Measure before keeping anything, so that a compression bomb costs no memory.
                while packed.read(_STEP):
                    _check_size(path, packed.tell())
                packed.seek(0)
                yield packed
    except (OSError, ValueError, EOFError, zlib.error, zstd.ZstdError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {path}: {reason}.") from error


def open_bytes(path: Path) -> BufferedReader:
    """Open a file at its start. A pipe can be read only once, so its bytes are kept in memory."""
    if path.is_file() or path.is_dir():
        return path.open("rb")
    return BufferedReader(BytesIO(_piped(path, path.stat().st_ino)))


@lru_cache(maxsize=16)
def _piped(path: Path, _inode: int) -> bytes:
    data = bytearray()
    with path.open("rb") as file:
        while piece := file.read(_STEP):
            data += piece
            _check_size(path, len(data))
    return bytes(data)


def read_text(path: Path) -> str:
    """A file's text without its byte-order mark. Bytes that aren't text become U+FFFD."""
    data = read_bytes(path)
    return data.decode(json.detect_encoding(data), "replace")


def read_typed(path: Path) -> str:
    """Read text that a user wrote for us. Line ends become LF, and a bad byte is an error."""
    data = read_bytes(path)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"Line {line} of {path} is not UTF-8.", "Save it as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _check_size(path: Path, size: int) -> None:
    if size > SIZE_LIMIT:
        raise UserError(f"{path} holds more than {SIZE_LIMIT >> 30} GiB, the limit for one file.")


def is_vacant(folder: Path) -> bool:
    """Whether a folder does not exist yet or is empty."""
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


def _private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)


def create_private(path: Path) -> BinaryIO:
    """Open a file for writing from its start; a new file is private to the user."""
    return open(path, "wb", buffering=_WRITE_BUFFER, opener=_private)


def write_private(path: Path, data: bytes) -> None:
    with create_private(path) as file:
        file.write(data)


def append_private(path: Path, data: bytes) -> None:
    with open(path, "ab", opener=_private) as file:
        file.write(data)


def publish(path: Path, data: bytes, move: Callable[[Path, Path], None] = os.replace) -> None:
    """Write a private file that no reader ever sees in part."""
    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    try:
        write_private(draft, data)
        move(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def last_change(path: Path) -> float:
    """When a file was last written, or 0 if it is not there. SQLite may write only to its log."""
    times = [0.0]
    for file in (path, Path(f"{path}-wal")):
        with suppress(OSError):
            times.append(file.stat().st_mtime)
    return max(times)


def changed_since(path: Path, time: float) -> bool:
    """Whether a file was written at or after a time, allowing for the file system's clock.

    That clock is coarser than ours, and FAT counts in steps of two seconds.
    """
    changed = last_change(path)
    return changed + (2 if changed.is_integer() else 0.05) >= time
