"""From the paths that a user gives to transcripts."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path

from wirewitness.agents import generic
from wirewitness.agents.base import Agent
from wirewitness.agents.database import MAGIC, Database, open_database
from wirewitness.agents.log import SAMPLE, Log, LogEntry
from wirewitness.agents.mentions import mentioned, shapeless_strings
from wirewitness.agents.reader import DatabaseReader
from wirewitness.agents.registry import all_agents, named, of_path
from wirewitness.agents.transcript import GENERIC, OtherRecord, Place, Transcript, Turn, WireCall
from wirewitness.agents.values import at
from wirewitness.agents.window import Window
from wirewitness.basics.errors import UserError

FILE_LIMIT = 50_000  # In one folder, with its subfolders.
_SKIPPED_FOLDERS = {".git", ".venv", "node_modules", "__pycache__"}
# What SQLite keeps beside a database, and what macOS and Windows leave in folders.
_SKIPPED_FILES = re.compile(r"-(wal|shm|journal)$|^\._|^(\.DS_Store|Thumbs\.db|desktop\.ini)$")

type FileFilter = Callable[[list[Path]], list[Path]]  # Chooses among the files of a folder.


class NotATranscript(UserError):
    """A file that is passed over in a folder, and refused when it is named."""


def read_transcripts(
    paths: Iterable[Path | str],
    agent: str | None = None,
    *,
    since: float = 0.0,
    wire: Sequence[WireCall] = (),
    choose: FileFilter = list,
) -> list[Transcript]:
    """Read files and folders, each file once, with the files of their sub-agents.

    With `agent`, only that agent's readers are used. In a database, `since` leaves out the
    conversations that were over by then. `wire` teaches the formats that no reader knows. In a
    folder, only the files that `choose` returns are read.
    """
    return list(each_transcript(paths, agent, since=since, wire=wire, choose=choose))


def each_transcript(
    paths: Iterable[Path | str],
    agent: str | None = None,
    *,
    since: float = 0.0,
    wire: Sequence[WireCall] = (),
    choose: FileFilter = list,
    forgotten: Callable[[Turn], None] | None = None,
) -> Iterator[Transcript]:
    """As `read_transcripts`, but one at a time.

    A very large transcript lacks the turns that `Window` lets go. `forgotten` is shown each.
    """
    with ExitStack() as databases:
        shelf = _FileReader(agent, since, Window(wire, forgotten), databases)
        for path in map(Path, paths):
            if path.is_dir():
                yield from shelf.add_all(choose(_walk(path)))
            else:
                yield from shelf.add(path)
        yield from shelf.read_unknown()


def file_strings(path: Path) -> Iterator[str]:
    """Every string in a file of any format, with JSON, msgpack and compressed values opened."""
    with ExitStack() as databases:
        for _, record in _entries(_open(path, databases)):
            yield from generic.strings(record)


def _candidates(name: str | None) -> Sequence[Agent]:
    if name is None:
        return all_agents()
    if name == GENERIC:
        return ()
    if agent := named(name):
        return (agent,)
    names = ", ".join([*sorted(agent.name for agent in all_agents()), GENERIC])
    raise UserError(f"There is no reader for the agent {name!r}.", f"Choose one of: {names}.")


def _walk(folder: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, names in folder.walk(on_error=lambda error: _refuse(error, folder)):
        folders[:] = sorted(set(folders) - _SKIPPED_FOLDERS)
        found += (parent / name for name in sorted(names) if not _SKIPPED_FILES.search(name))
        if len(found) > FILE_LIMIT:
            hint = "Name the agent's own folder or file."
            raise UserError(f"{folder} holds more than {FILE_LIMIT:,} files.", hint)
    return found


def _refuse(error: OSError, folder: Path) -> None:
    if error.filename == str(folder):
        raise UserError(f"Cannot read {folder}: {error.strerror}.") from error


class _FileReader:
    """Reads each file once. Files of unknown format are put aside and read together at the end."""

    def __init__(
        self, agent: str | None, since: float, window: Window, databases: ExitStack
    ) -> None:
        self._agents = _candidates(agent)
        self._chosen = self._agents[0] if agent and self._agents else None
        self._since, self._window, self._databases = since, window, databases
        self._shapeless = shapeless_strings(window.wire)
        self._seen: set[str] = set()
        self._unknown: dict[Agent | None, dict[Path, Log | Database]] = {}

    def add(self, path: Path) -> Iterator[Transcript]:
        if (key := os.path.realpath(path)) in self._seen:
            return
        self._seen.add(key)
        with ExitStack() as database:
            content = _open(path, database)
            try:
                transcript = self._read_known(content)
            except RecursionError:
                raise UserError(f"Cannot read {path}: its JSON is nested too deeply.") from None
            if not transcript:
                self._put_aside(content)
                self._databases.push(database.pop_all())
                return
            leaves = mentioned(self._shapeless, _entries(content))
        yield replace(transcript, leaves=leaves)
        if agent := named(transcript.agent):
            yield from self.add_all(sorted(agent.companions(transcript)))

    def add_all(self, paths: Iterable[Path]) -> Iterator[Transcript]:
        """Read files that the user didn't name. One that can't be read is damage, not an error."""
        for path in filter(os.path.isfile, paths):
            try:
                yield from self.add(path)
            except NotATranscript:
                continue
            except UserError as error:
                damage = (OtherRecord((str(error),), Place(path)),)
                yield Transcript(GENERIC, path, damaged=damage)

    def read_unknown(self) -> Iterator[Transcript]:
        from wirewitness.agents.generic.files import read  # `run` must start without loading it.

        for agent, contents in self._unknown.items():
            counts = agent.is_conversation if agent else None
            for transcript in read(contents.values(), self._window.wire, counts):
                paths = {transcript.path, *(turn.place.path for turn in transcript.turns)}
                entries = (entry for path in paths for entry in _entries(contents[path]))
                name = agent.name if agent else GENERIC
                yield replace(transcript, agent=name, leaves=mentioned(self._shapeless, entries))

    def _read_known(self, content: Log | Database) -> Transcript | None:
        """Read a file with the first reader that claims it, or give None.

        A fork writes its parent's format, so the agent in whose usual place the file lies is tried
        first.
        """
        owner = self._owner(content.path)
        readers = [
            (agent.name, reader)
            for agent in ([owner, *self._agents] if owner else self._agents)
            for reader in agent.readers
        ]
        if isinstance(content, Database):
            for name, reader in readers:
                if issubclass(reader, DatabaseReader) and reader.fits(content):
                    return reader(content.path).read_database(
                        name, content, self._since, self._window
                    )
        elif not content.is_binary:
            for record in _sample(content):
                if at(record, "log", "entries") is not None:
                    message = f"{content.path} is a HAR file: a capture, not a transcript."
                    raise NotATranscript(message)
                for name, reader in readers:
                    if reader.claims(record):
                        return reader(content.path).read(name, content, self._window)
        return None

    def _owner(self, path: Path) -> Agent | None:
        return self._chosen or (of_path(path) if self._agents else None)

    def _put_aside(self, content: Log | Database) -> None:
        path = content.path
        if isinstance(content, Log) and content.is_binary and not self._window.wire:
            raise NotATranscript(f"{path} is not JSON, JSON Lines, SQLite or text.")
        if self._chosen and self._chosen.readers:
            hint = "Without --agent, any format is read."
            raise NotATranscript(f"{path} is not in a format of {self._chosen.name}.", hint)
        owner = self._owner(path)
        self._unknown.setdefault(owner if owner and not owner.readers else None, {})[path] = content


def _open(path: Path, database: ExitStack) -> Log | Database:
    """Open a file as a database or else as a log. `database` closes it."""
    log = Log(path)
    if not log.head.startswith(MAGIC):
        return log
    unpacked = None if _is_database(path) else log.read()
    return database.enter_context(open_database(path, unpacked))


def _entries(content: Log | Database) -> Iterator[LogEntry]:
    if isinstance(content, Database):
        for table in content.tables:
            yield from content.rows(table)
    else:
        yield from content


def _sample(log: Log) -> Iterator[dict[str, object]]:
    return (record for _, record in islice(log, SAMPLE) if isinstance(record, dict))


def _is_database(path: Path) -> bool:
    """Whether SQLite can open the file as it is. A pipe is not read, as that would use it up."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC
