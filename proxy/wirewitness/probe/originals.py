"""This protects the user's own files at the paths that --transcript names.

The agent should never meet them, as it works on copies. But a setting may hold an absolute path,
and we cannot know that beforehand. So before the first run each such file gets a spare copy beside
it, with its mode and time. A file counts as the agent's only if it holds the run's marker, and
nothing else is ever put back or removed.

A probe that is killed leaves its spares. The next one removes them if the user's files still have
all that they hold. Otherwise it stops and names them, since the user may have worked on a file in
the meantime, and only the user knows which of the two to keep.
"""

import filecmp
import hashlib
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Self

from wirewitness.basics.errors import UserError
from wirewitness.basics.text import count
from wirewitness.capture.folder import locks
from wirewitness.capture.locate import data_folder
from wirewitness.probe.context import Markers
from wirewitness.probe.target import Target
from wirewitness.probe.workspace import SPARE, files_at, with_sidecars

FILE_LIMIT, SIZE_LIMIT = 10_000, 256 << 20
_DRAFT = f".part{SPARE}"  # The end of the name of a spare that is still being written.

type Stamp = tuple[int, int]  # A file's size and time.


class Originals:
    """Within the `with` block, the spare copies exist."""

    def __init__(self, target: Target, out: Path) -> None:
        # A path such as "." or "~" names the throwaway folder, and says nothing of any one file.
        self._named = {
            path
            for path in target.named
            if not any(each.is_relative_to(path) for each in (target.cwd, target.home, out))
        }
        self._paths = with_sidecars(self._named)
        self._lock = threading.Lock()
        self._spares = {
            file: Path(f"{path}{SPARE}") / file.relative_to(path)
            for path in self._paths
            for file in islice(files_at(path), FILE_LIMIT + 1)
        }
        self._stamps = {file: _stamp(file) for file in self._spares}
        self._folders = {folder for path in self._paths for folder, _, _ in path.walk()}
        self._folders |= {up for path in self._paths for up in path.parents if up.exists()}
        self.warnings: list[str] = []

    def __enter__(self) -> Self:
        size = sum(size for size, _ in self._stamps.values())
        if len(self._spares) > FILE_LIMIT or size > SIZE_LIMIT:
            limit = f"{FILE_LIMIT:,} files or {SIZE_LIMIT >> 20} MiB"
            hint = "Leave it out: the probe finds what is saved in its own folders."
            raise UserError(f"--transcript names more than {limit} of yours.", hint)
        with ExitStack() as stack:
            for path in filter(Path.exists, self._named):
                stack.enter_context(_reserved(path))
            self._clear_leftovers()
            for file, spare in self._spares.items():
                _copy_whole(file, spare)
            self._reservations = stack.pop_all()
        return self

    def __exit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        with self._reservations:
            for file, spare in self._spares.items():
                if _same(file, spare):
                    self._remove(spare)
                else:
                    self.warnings.append(
                        f"{file} changed during the probe. {spare} is the file as it was before."
                    )
        if error and self.warnings:  # There will be no scorecard to say it.
            error.add_note("\n".join(self.warnings))

    def _clear_leftovers(self) -> None:
        """Remove the spares of an earlier probe: all of them, or none if one is still needed."""
        leftovers = {}
        for path in self._paths:
            top = Path(f"{path}{SPARE}")
            for spare in (*files_at(top), *files_at(Path(f"{top}{_DRAFT}"))):
                if spare.name.endswith(_DRAFT):
                    spare.unlink()
                else:
                    leftovers[path / spare.relative_to(top)] = spare
        needed = [file for file, spare in leftovers.items() if _appended(file, spare) is None]
        if needed:
            file, spare = needed[0], leftovers[needed[0]]
            more = f", and {count(len(needed) - 1, 'more such file')}" if needed[1:] else ""
            raise UserError(
                f"An earlier probe left {spare}, which is {file} as it was then{more}.",
                "Move the spare back to restore your file, or delete it to keep the file as it is.",
            )
        for file, spare in leftovers.items():
            if Markers.PATTERN.search(_appended(file, spare) or b""):
                self.warnings.append(
                    f"An earlier probe was killed, and left its replies in {file}."
                )
            self._remove(spare)

    def _remove(self, file: Path) -> None:
        """Remove a file, and the folders around it that are now empty and were not the user's."""
        file.unlink()
        with suppress(OSError):
            for folder in file.parents:
                if folder in self._folders:
                    return
                folder.rmdir()

    def take_back(self, marker: str) -> dict[Path, bytes]:
        """Undo what a run wrote among the user's files, and return it.

        New files stay if any came with them that lacks the marker. That one may be the user's, or
        the agent may need it together with the others.
        """
        with self._lock:
            now = {file: _stamp(file) for path in self._paths for file in files_at(path)}
            changed = [file for file, stamp in now.items() if stamp != self._stamps.get(file)]
            marked = [file for file in changed if holds(file, marker)]
            written = set(with_sidecars([_database_of(file) for file in marked])) & now.keys()
            contents = {file: self._written_in(file) for file in written}
            new = {file for file in changed if file not in self._stamps}
            for file in written & self._spares.keys():
                shutil.copy2(self._spares[file], file)
            for file in new:
                if new <= written:
                    self._remove(file)
                else:
                    self._stamps[file] = now[file]
            return contents

    def _written_in(self, file: Path) -> bytes:
        """Return the lines that were appended to a log, or the whole of any other file."""
        appended = _appended(file, self._spares[file]) if file in self._spares else None
        return appended or file.read_bytes()


def _appended(file: Path, spare: Path) -> bytes | None:
    """Return the lines that a file has after its spare's, or None if it changed otherwise."""
    before = spare.read_bytes()
    after = file.read_bytes() if file.is_file() else b""
    is_log = before.endswith(b"\n") or not before
    if after == before or (is_log and after.startswith(before)):
        return after.removeprefix(before)
    return None


@contextmanager
def _reserved(path: Path) -> Iterator[None]:
    """Keep other probes away from a path, as they would take our spares for leftovers."""
    lock = data_folder() / "locks" / hashlib.sha256(bytes(path.resolve())).hexdigest()
    lock.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with lock.open("ab") as file:
        if locks.is_locked(lock):
            raise UserError(f"Another probe is using {path}.", "Wait until it has ended.")
        locks.lock(file, wait=True)
        try:
            yield
        finally:
            locks.unlock(file)


def holds(file: Path, marker: str) -> bool:
    with suppress(OSError):
        return marker.encode() in file.read_bytes()
    return False


def _database_of(file: Path) -> Path:
    return file.with_name(file.name.removesuffix("-wal"))


def _stamp(file: Path) -> Stamp:
    state = file.stat()
    return state.st_size, state.st_mtime_ns


def _same(file: Path, spare: Path) -> bool:
    filecmp.clear_cache()
    return file.is_file() and spare.is_file() and filecmp.cmp(file, spare, shallow=False)


def _copy_whole(file: Path, spare: Path) -> None:
    """Write a spare, which gets its name and can be read only once it is whole on the disk."""
    draft = Path(f"{spare}{_DRAFT}")
    try:
        spare.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.touch(mode=0o600)
        with draft.open("wb") as copy:
            copy.write(file.read_bytes())
            copy.flush()
            os.fsync(copy.fileno())
        shutil.copystat(file, draft)
        draft.replace(spare)
    except OSError as error:
        raise UserError(f"Cannot keep a spare copy of {file}: {error.strerror}.") from error
