"""Finding the files that changed in a period, without reading any and without seeing them all.

A home can hold a million files, and asking for each one's time takes seconds. But agents save in
folders of their own, which are small or recently used. So each program's folder has its own walk,
which goes to the most recently changed subfolders first, and the walks take turns.
"""

import heapq
import os
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from wirewitness.agents.invocation import Invocation

_TURN = 50  # The entries that a walk looks at before the next has its turn.
_SMALL = 1000  # Entries of one folder.
_ROOT_LIMIT = 100_000  # Entries of a root itself.
_DATA_FOLDERS = (
    ".config",
    ".local/share",
    ".local/state",
    ".cache",
    "Library/Application Support",
    "AppData/Roaming",
    "AppData/Local",
)
_DATA_VARIABLES = (
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "XDG_CACHE_HOME",
    "APPDATA",
    "LOCALAPPDATA",
)
# Code, keys and our own folders; then those that macOS guards with a question to the user.
_SKIPPED = {
    ".git", ".venv", "node_modules", "site-packages", "__pycache__", ".ssh", ".gnupg", "keyrings",
    "wirewitness", ".Trash", "AddressBook", "CallHistoryDB", "CloudDocs", "FileProvider",
    "Knowledge", "MobileSync",
}  # fmt: skip
# Code and media are most of a home's files, and asking for a file's time is most of the work.
_NEVER_TRANSCRIPTS = (
    ".py", ".pyc", ".pyi", ".js", ".mjs", ".cjs", ".ts", ".map", ".css", ".rs", ".go", ".c", ".h",
    ".o", ".so", ".dll", ".dylib", ".class", ".jar", ".png", ".jpg", ".svg", ".woff2",
)  # fmt: skip
_CAPTURE = {"log", "index"}  # The files of a capture.


class FileTimes(NamedTuple):
    """The period in which a file must have been last written to count as changed."""

    since: float
    until: float


class Walk:
    """The changed files in one program's folder, as far as it has been looked through."""

    def __init__(self, top: str, period: FileTimes, skipped: Collection[str]) -> None:
        self.changed: list[Path] = []
        self.finished = False
        self._entries = _walk(top, period, skipped, self.changed)

    def advance(self, count: int) -> int:
        """Look at up to so many more entries, and return how many there were."""
        seen = sum(1 for _ in islice(self._entries, count))
        self.finished = seen < count
        return seen


def _walk(
    top: str, period: FileTimes, skipped: Collection[str], changed: list[Path]
) -> Iterator[os.DirEntry[str]]:
    """Each entry below a folder, once it has been looked at. Changed files go into `changed`."""
    folders = [(0.0, top)]  # A heap, with the latest change first.
    while folders:
        for entry in _entries(heapq.heappop(folders)[1], skipped):
            try:
                if _has_changed(entry, period):
                    changed.append(Path(entry.path))
                elif _is_real_folder(entry):
                    heapq.heappush(folders, (-entry.stat().st_mtime, entry.path))
            except OSError:
                continue  # It has gone since its folder was listed.
            yield entry


class ChangedFiles:
    """The files that changed in the working folder, and wherever programs keep data."""

    def __init__(self, run: Invocation, period: FileTimes, ours: Iterable[Path]) -> None:
        self.roots = _roots(run)
        self.walks: list[Walk] = []
        self._loose: list[Path] = []  # Changed files that lie directly in a root.
        skipped = {str(path) for path in (*self.roots, *map(Path.resolve, ours))}
        for root in self.roots:
            is_home = root == run.home.resolve()
            for entry in islice(_entries(str(root), skipped), _ROOT_LIMIT):
                with suppress(OSError):
                    if _has_changed(entry, period):
                        self._loose.append(Path(entry.path))
                    elif _is_walked(entry, is_home):
                        self.walks.append(Walk(entry.path, period, skipped))

    @property
    def files(self) -> list[Path]:
        """The changed files that have been found so far."""
        return self._loose + [path for walk in self.walks for path in walk.changed]

    def look(self, walks: Iterable[Walk], limit: int) -> None:
        """Let these walks take turns until they end, or have together seen so many entries."""
        waiting = deque(walk for walk in walks if not walk.finished)
        while waiting and limit > 0:
            walk = waiting.popleft()
            limit -= walk.advance(_TURN)
            if not walk.finished:
                waiting.append(walk)


def _roots(run: Invocation) -> list[Path]:
    """The folders to search: the working folder, the home, and those where programs keep data.

    A working folder that contains the home, such as "/", is no project and is left out.
    """
    home, cwd = run.home.resolve(), run.cwd.resolve()
    folders = [home] if home.is_relative_to(cwd) else [cwd, home]
    folders += [home / name for name in _DATA_FOLDERS]
    folders += [run.path(value) for value in map(run.value, _DATA_VARIABLES) if value]
    return list(dict.fromkeys(folder.resolve() for folder in folders if os.path.isdir(folder)))  # noqa: PTH112


def _is_walked(entry: os.DirEntry[str], in_home: bool) -> bool:
    """Whether to search a subfolder. Of the home's, only hidden ones are, links included."""
    if in_home:
        return entry.name.startswith(".") and entry.is_dir()
    return _is_real_folder(entry)


def _is_real_folder(entry: os.DirEntry[str]) -> bool:
    """Links are not followed, nor Windows' junctions, of which some lead to their own parent."""
    return entry.is_dir(follow_symlinks=False) and not entry.is_junction()


def _entries(folder: str, skipped: Collection[str]) -> Iterator[os.DirEntry[str]]:
    """List a folder, unless it is one of our captures.

    Many walks are open at once, so a small folder is read whole and closed, which saves file
    descriptors. A large one is listed as its entries are needed.
    """
    with suppress(OSError), ExitStack() as stack:
        listing = stack.enter_context(os.scandir(folder))
        first = list(islice(listing, _SMALL))
        if len(first) < _SMALL:
            stack.close()
        if not {entry.name for entry in first if entry.is_file()} >= _CAPTURE:
            yield from (entry for entry in chain(first, listing) if not _is_skipped(entry, skipped))


def _is_skipped(entry: os.DirEntry[str], paths: Collection[str]) -> bool:
    return entry.name in _SKIPPED or entry.path in paths or entry.name.startswith("com.apple.")


def _has_changed(entry: os.DirEntry[str], period: FileTimes) -> bool:
    if not entry.is_file(follow_symlinks=False) or entry.name.endswith(_NEVER_TRANSCRIPTS):
        return False
    return period.since <= entry.stat().st_mtime <= period.until
