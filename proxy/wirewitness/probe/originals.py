"""The user's own files at the paths that --transcript names.

The agent should never meet them, as it works on copies. But a setting may hold an absolute path,
and we cannot know that beforehand. So before the first run each such file gets a spare copy beside
it, with its mode and time. A file counts as the agent's only if it holds the run's marker, and
nothing else is ever put back or removed.
"""

import filecmp
import os
import shutil
import threading
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Self

from wirewitness.basics.errors import UserError
from wirewitness.probe.target import Target
from wirewitness.probe.workspace import SPARE, files_at, with_sidecars

FILE_LIMIT, SIZE_LIMIT = 10_000, 256 << 20

type Stamp = tuple[int, int]  # A file's size and time.


class Originals:
    """Within the `with` block, the spare copies exist."""

    def __init__(self, target: Target, out: Path) -> None:
        # A path such as "." or "~" names the throwaway folder, and says nothing of any one file.
        self._paths = with_sidecars(
            [
                path
                for path in target.named
                if not any(each.is_relative_to(path) for each in (target.cwd, target.home, out))
            ]
        )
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
        for file, spare in self._spares.items():
            if spare.exists() and not _same(file, spare):
                hint = f"A probe was killed, and that is {file} as it was before. Move it."
                raise UserError(f"{spare} exists.", hint)
        for file, spare in self._spares.items():
            _copy_whole(file, spare)
        return self

    def __exit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        for file, spare in self._spares.items():
            if _same(file, spare):
                spare.unlink()
                _remove_empty(spare.parents, spared=self._folders)
            else:
                self.warnings.append(f"{file} changed during the probe. It was as {spare} is.")
        if error and self.warnings:  # There will be no scorecard to say it.
            error.add_note("\n".join(self.warnings))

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
            contents = {file: self._added(file) for file in written}
            new = {file for file in changed if file not in self._stamps}
            for file in written & self._spares.keys():
                shutil.copy2(self._spares[file], file)
            for file in new:
                if new <= written:
                    file.unlink()
                    _remove_empty(file.parents, spared=self._folders)
                else:
                    self._stamps[file] = now[file]
            return contents

    def _added(self, file: Path) -> bytes:
        """The lines that were appended to a log, or the whole of any other file."""
        before = self._spares[file].read_bytes() if file in self._spares else b""
        after = file.read_bytes()
        return after.removeprefix(before) if before.endswith(b"\n") else after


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
    """The spare gets its name only once it is on the disk, and no one else can read it earlier."""
    draft = Path(f"{spare}.part")
    try:
        spare.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        with draft.open("wb") as copy:
            copy.write(file.read_bytes())
            copy.flush()
            os.fsync(copy.fileno())
        shutil.copystat(file, draft)
        draft.replace(spare)
    except OSError as error:
        raise UserError(f"Cannot keep a spare copy of {file}: {error.strerror}.") from error


def _remove_empty(folders: Iterable[Path], spared: set[Path]) -> None:
    """Remove each folder in turn, up to the first that was there before or is not empty."""
    with suppress(OSError):
        for folder in folders:
            if folder in spared:
                return
            folder.rmdir()
