"""A capture, a transcript or an experiment on view. Each is read anew once its files change."""

import shlex
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from wirewitness import agents
from wirewitness.agents.transcript import Transcript, WireCall
from wirewitness.basics.errors import UserError
from wirewitness.basics.text import count
from wirewitness.capture import open_capture
from wirewitness.capture.folder.locks import is_locked
from wirewitness.capture.folder.log import LOG
from wirewitness.viewer.dialogue import CaptureSnapshot, Dialogue, SavedDialogue, TranscriptSearch
from wirewitness.viewer.feed import Feed
from wirewitness.viewer.saved_rounds import split_conversations

SUMMARY = "summary.json"


@dataclass(frozen=True, slots=True)
class IndexRow:
    """This is what the index says of a source."""

    subject: str = ""  # The first prompt, or an experiment's headline.
    facts: str = ""
    started: float | None = None  # By what was recorded, never by a file's own time.
    verdict: str = ""
    headline: str = ""


class Source(ABC):
    kind: ClassVar[str]
    key = 0  # Its number in URLs.
    parent: "Source | None" = None  # The experiment that a capture belongs to.

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.absolute().name  # The library lengthens it to tell it from others.
        self.row = IndexRow()
        self._row_stamps: dict[Path, object] | None = None

    @property
    def row_is_current(self) -> bool:
        """Tell whether `row` is up to date."""
        return bool(self._row_stamps and self._row_stamps == _stamps(list(self._row_stamps)))

    def renew_row(self) -> None:
        before = _stamps(self._files())
        try:
            self.row, more_files = self._read_row()
        except (UserError, OSError, RecursionError) as error:
            self.row, more_files = IndexRow(str(error), verdict="unreadable"), []
        self._row_stamps = _stamps(more_files) | before

    @abstractmethod
    def _files(self) -> Sequence[Path]: ...

    @abstractmethod
    def _read_row(self) -> tuple[IndexRow, Sequence[Path]]:
        """Return the index's row, and any further files on which it rests."""


def _stamps(paths: Sequence[Path]) -> dict[Path, object]:
    return {path: _stamp(path) for path in paths}


def _stamp(path: Path) -> object:
    """A recorder that is killed changes no byte of its log, but lets go of the lock."""
    stamps: list[object] = []
    for file in (path, Path(f"{path}-wal")):
        with suppress(OSError):
            stamps.append((file.stat().st_size, file.stat().st_mtime_ns))
            stamps.append(file.name == LOG and is_locked(file))
    return stamps


class ExperimentSource(Source):
    kind = "experiment"

    def _files(self) -> Sequence[Path]:
        return [self.path / SUMMARY]

    def _read_row(self) -> tuple[IndexRow, Sequence[Path]]:
        from wirewitness.experiment import load  # It brings statistics, which are slow to import.

        results, started = load(self.path), None
        trials = [trial for cell in results.cells for trial in cell.trials]
        with suppress(UserError, IndexError):
            started = open_capture(self.path / trials[0].capture).about.started
        return IndexRow(results.headline.replace("`", ""), count(len(trials), "trial"), started), []


class DialogueSource[T: Dialogue](Source):
    """This source is read as a dialogue, and read again when its files change."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._lock = threading.Lock()
        self._current: T | None = None
        self._stamps: dict[Path, object] = {}

    def dialogue(self) -> T:
        with self._lock:
            if self._is_stale() or not self._current:
                self._stamps = _stamps(self._files())
                self._current = self._read()
            return self._current

    def _is_stale(self) -> bool:
        stamps = _stamps(self._files())
        return any(self._stamps.setdefault(path, now) != now for path, now in stamps.items())

    @abstractmethod
    def _read(self) -> T: ...


def _first_prompt(dialogue: Dialogue) -> str:
    numbers = range(1, dialogue.total + 1)
    prompts = (words for number in numbers for words in dialogue.rounds(number, 1)[0].asked)
    return next(prompts, "")


class CaptureSource(DialogueSource[CaptureSnapshot]):
    kind = "capture"

    def __init__(self, path: Path, transcripts: Sequence[Path] = (), agent: str = "") -> None:
        """`agent` wrote the transcripts."""
        super().__init__(path.parent if path.name == LOG else path)
        self._file = self.path / LOG if self.path.is_dir() else self.path
        self.transcripts, self._agent = transcripts, agent
        self._search = TranscriptSearch()
        self.labels: dict[int, str] = {}  # Which trial each call is, in an experiment.

    @cached_property
    def feed(self) -> Feed:
        return Feed(self.path)

    def _files(self) -> Sequence[Path]:
        audited = self._current.audited_files if self._current else ()
        return [self._file, *self.transcripts, *audited]

    def _read(self) -> CaptureSnapshot:
        capture, agent = open_capture(self.path), agents.named(self._agent)
        return CaptureSnapshot(capture, self.transcripts, agent, self._search)

    def _read_row(self) -> tuple[IndexRow, Sequence[Path]]:
        """An index may list hundreds of runs, so one that is not open is not kept in memory."""
        run = self.dialogue() if self._current else self._read()
        facts = " · ".join(filter(None, (count(run.total, "call"), shlex.join(run.about.command))))
        started = run.about.started or (run.capture.call(1).head.started if run.total else None)
        row = IndexRow(_first_prompt(run), facts, started, "recording")
        if run.live:
            return row, []
        audit = run.audit
        return replace(row, verdict=audit.verdict, headline=audit.headline), audit.transcripts


class TranscriptSource(DialogueSource[SavedDialogue]):
    """This is one conversation of a transcript, with those of its sub-agents."""

    kind = "transcript"

    def __init__(self, transcripts: Sequence[Transcript], wire: Sequence[WireCall] = ()) -> None:
        super().__init__(transcripts[0].path)
        paths = [each.path for each in transcripts]
        paths += [turn.place.path for each in transcripts for turn in each.turns]
        self._paths, self._wire = list(dict.fromkeys(paths)), wire
        self._identity, self.agent = _identity(transcripts), transcripts[0].agent
        self.has_turns = any(each.turns for each in transcripts)
        # Only the row is kept: a folder may hold thousands of sessions, of which few are opened.
        self.row, self._row_stamps = _row_of(SavedDialogue(transcripts)), _stamps(self._paths)

    def _files(self) -> Sequence[Path]:
        return self._paths

    def _read(self) -> SavedDialogue:
        groups = list(split_conversations(agents.each_transcript(self._paths, wire=self._wire)))
        own = [group for group in groups if _identity(group) == self._identity]
        if not own and len(groups) != 1:
            raise UserError(f"{self.path} no longer holds this conversation.")
        return SavedDialogue((own or groups)[0])

    def _read_row(self) -> tuple[IndexRow, Sequence[Path]]:
        return _row_of(self.dialogue()), []


def _row_of(saved: SavedDialogue) -> IndexRow:
    rounds = saved.rounds()
    replies = count(sum(each.reply is not None for each in rounds), "reply", "replies")
    started = next((each.time for each in rounds if each.time), None)
    return IndexRow(_first_prompt(saved), f"{replies} · {saved.transcripts[0].agent}", started)


def _identity(group: Sequence[Transcript]) -> tuple[Path, str, str]:
    first = group[0]
    return first.path, first.copy, next((turn.thread for turn in first.turns), "")
