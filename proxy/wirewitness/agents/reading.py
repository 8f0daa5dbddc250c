"""From the paths that a user gives to transcripts."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from wirewitness import files
from wirewitness.agents import generic
from wirewitness.agents.base import Agent
from wirewitness.agents.database import MAGIC, Database, open_database
from wirewitness.agents.log import SAMPLE, Log
from wirewitness.agents.reader import DatabaseReader
from wirewitness.agents.registry import all_agents, named
from wirewitness.agents.transcript import Place, Record, Transcript
from wirewitness.agents.values import at
from wirewitness.errors import UserError

LINE_LIMIT = 5_000_000
FILE_LIMIT = 50_000  # In one folder, with its subfolders.
_SKIPPED_FOLDERS = {".git", ".venv", "node_modules", "__pycache__"}
_SKIPPED_FILES = ("-wal", "-shm", "-journal")


class NotATranscript(UserError):
    """A file that is passed over in a folder, and refused when it is named."""


def read_transcripts(
    paths: Iterable[Path | str], agent: str | None = None, *, since: float = 0.0
) -> list[Transcript]:
    """Read files and folders, each file once, with the files of their sub-agents.

    With `agent`, only that agent's readers are used. In a database, `since` leaves out the
    conversations that were over by then.
    """
    shelf = _Shelf(_candidates(agent), agent not in (None, generic.GENERIC), since)
    for path in map(Path, paths):
        if path.is_dir():
            shelf.add_all(_walk(path))
        else:
            shelf.add(path)
    return list(shelf.transcripts.values())


def _candidates(name: str | None) -> Sequence[Agent]:
    if name is None:
        return all_agents()
    if name == generic.GENERIC:
        return ()
    if agent := named(name):
        return (agent,)
    names = ", ".join([*sorted(agent.name for agent in all_agents()), generic.GENERIC])
    raise UserError(f"There is no reader for the agent {name!r}.", f"Choose one of: {names}.")


def _walk(folder: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, names in folder.walk(on_error=lambda error: _refuse(error, folder)):
        folders[:] = sorted(set(folders) - _SKIPPED_FOLDERS)
        found += (parent / name for name in sorted(names) if not name.endswith(_SKIPPED_FILES))
        if len(found) > FILE_LIMIT:
            hint = "Name the agent's own folder or file."
            raise UserError(f"{folder} holds more than {FILE_LIMIT:,} files.", hint)
    return found


def _refuse(error: OSError, folder: Path) -> None:
    if error.filename == str(folder):
        raise UserError(f"Cannot read {folder}: {error.strerror}.") from error


class _Shelf:
    """The transcripts read so far."""

    def __init__(self, agents: Sequence[Agent], chosen: bool, since: float) -> None:
        self.agents = agents
        self.chosen = chosen
        self.since = since
        self.transcripts: dict[str, Transcript] = {}

    def add(self, path: Path) -> None:
        key = os.path.realpath(path)
        if key in self.transcripts:
            return
        try:
            transcript = self.transcripts[key] = self._read(path)
        except RecursionError:
            raise UserError(f"Cannot read {path}: its JSON is nested too deeply.") from None
        if agent := named(transcript.agent):
            self.add_all(sorted(agent.companions(transcript)))

    def add_all(self, paths: Iterable[Path]) -> None:
        """Files that the user didn't name: one that can't be read is damage, not an error."""
        for path in filter(os.path.isfile, paths):
            try:
                self.add(path)
            except NotATranscript:
                continue
            except UserError as error:
                damage = (Record((str(error),), Place(path)),)
                self.transcripts[str(path)] = Transcript(generic.GENERIC, path, damaged=damage)

    def _read(self, path: Path) -> Transcript:
        data = None if _is_database(path) else files.read_bytes(path)
        if data is not None and not data.startswith(MAGIC):
            return self._read_log(Log(path, data))
        with open_database(path, data) as database:
            return self._read_database(database)

    def _read_database(self, database: Database) -> Transcript:
        for agent in self.agents:
            for reader in agent.readers:
                if issubclass(reader, DatabaseReader) and reader.fits(database):
                    return reader(database.path).read_database(agent.name, database, self.since)
        self._allow_generic(database.path)
        return generic.read_database(database)

    def _read_log(self, log: Log) -> Transcript:
        if log.is_binary:
            raise NotATranscript(f"{log.path} is not JSON, JSON Lines, SQLite or text.")
        if log.data.count(b"\n") > LINE_LIMIT:
            raise UserError(
                f"{log.path} has more than {LINE_LIMIT:,} lines, the limit for one file."
            )
        for record in _sample(log):
            if at(record, "log", "entries") is not None:
                raise NotATranscript(f"{log.path} is a HAR file: a capture, not a transcript.")
            for agent in self.agents:
                for reader in agent.readers:
                    if reader.claims(record):
                        return reader(log.path).read(agent.name, log)
        self._allow_generic(log.path)
        return generic.read_log(log)

    def _allow_generic(self, path: Path) -> None:
        if self.chosen:
            hint = "Without --agent, any format is read."
            raise NotATranscript(f"{path} is not in a format of {self.agents[0].name}.", hint)


def _sample(log: Log) -> Iterator[dict[str, object]]:
    return (record for _, record in islice(log, SAMPLE) if isinstance(record, dict))


def _is_database(path: Path) -> bool:
    """Only a regular file is looked at: a pipe can be read but once."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC
