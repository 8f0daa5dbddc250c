"""The captures, transcripts and experiments on view."""

import shlex
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

from wirewitness import agents
from wirewitness.agents.transcript import Transcript
from wirewitness.capture import is_recording, locate, open_capture
from wirewitness.capture.folder.locks import is_locked
from wirewitness.capture.folder.log import LOG
from wirewitness.errors import UserError
from wirewitness.model import text_of
from wirewitness.text import count
from wirewitness.viewer.dialogue import Dialogue, Recorded, Saved
from wirewitness.viewer.feed import Feed

SUMMARY = "summary.json"


class Source:
    kind: ClassVar[str]
    key = 0  # Its number in URLs.
    parent: "Source | None" = None  # The experiment that a capture belongs to.

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def name(self) -> str:
        return self.path.absolute().name

    @property
    def subject(self) -> str:
        """What tells it from its neighbours in a list."""
        return str(self.path.absolute().parent)

    @property
    def changed(self) -> float | None:
        with suppress(OSError):
            return self.path.stat().st_mtime
        return None


class Experiment(Source):
    kind = "experiment"


class Conversation[T: Dialogue](Source, ABC):
    """A source with a dialogue, which is read anew once one of its files has changed."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._lock = threading.Lock()
        self._current: T | None = None
        self._stamps: dict[Path, object] = {}

    def dialogue(self) -> T:
        with self._lock:
            if self._is_stale() or not self._current:
                self._stamps = {path: _stamp(path) for path in self._files()}
                self._current = self._read()
            return self._current

    def _is_stale(self) -> bool:
        stamps = {path: _stamp(path) for path in self._files()}
        return any(self._stamps.setdefault(path, now) != now for path, now in stamps.items())

    @abstractmethod
    def _files(self) -> Sequence[Path]: ...

    @abstractmethod
    def _read(self) -> T: ...


def _stamp(path: Path) -> object:
    stamps = []
    for file in (path, Path(f"{path}-wal")):
        with suppress(OSError):
            stamps.append((file.stat().st_size, file.stat().st_mtime_ns))
    return stamps


class Recording(Conversation[Recorded]):
    kind = "capture"

    def __init__(self, path: Path, transcripts: Sequence[Path] = ()) -> None:
        super().__init__(path.parent if path.name == LOG else path)
        self._file = self.path / LOG if self.path.is_dir() else self.path
        self.transcripts = transcripts
        self.labels: dict[int, str] = {}  # Which trial each call is, in an experiment.

    @property
    def subject(self) -> str:
        with suppress(OSError, UserError):
            if locate.is_capture(self.path) and (about := self.dialogue().about).command:
                return f"{count(self.dialogue().total, 'call')} · {shlex.join(about.command)}"
        return super().subject

    @cached_property
    def feed(self) -> Feed:
        return Feed(open_capture(self.path))

    def _is_stale(self) -> bool:
        killed = self._current and self._current.live and not is_locked(self._file)
        return bool(killed) or super()._is_stale()

    def _files(self) -> Sequence[Path]:
        return [
            self._file,
            *self.transcripts,
            *(self._current.audited_files if self._current else ()),
        ]

    def _read(self) -> Recorded:
        return Recorded(open_capture(self.path), self.transcripts)


class Session(Conversation[Saved]):
    kind = "transcript"

    def __init__(self, transcripts: Sequence[Transcript]) -> None:
        super().__init__(transcripts[0].path)
        self._paths = [each.path for each in transcripts]
        asked = (text_of(turn.parts) for turn in transcripts[0].turns if turn.role == "user")
        self._subject = f"{transcripts[0].agent} · {next(asked, '')}"
        self._as_first_read: Sequence[Transcript] | None = transcripts
        self._stamps = {path: _stamp(path) for path in self._paths}

    @property
    def subject(self) -> str:
        return self._subject

    def _is_stale(self) -> bool:
        if stale := super()._is_stale():
            self._as_first_read = None
        return stale

    def _files(self) -> Sequence[Path]:
        return self._paths

    def _read(self) -> Saved:
        return Saved(self._as_first_read or agents.read_transcripts(self._paths))


class Library:
    def __init__(self, sources: Sequence[Source], home: Source | None = None) -> None:
        self.sources: list[Source] = []
        self.home = home  # What opens first; with none, the list does.
        self._lock = threading.Lock()
        for source in sources:
            self._add(source)

    @classmethod
    def of(cls, paths: Sequence[Path]) -> Self:
        """Captures are audited against the transcripts among `paths`. With no path, all of the
        user's captures are on view."""
        if not paths:
            return cls._of_user()
        found = {path: list(_recordings(path)) for path in paths}
        saved = [path for path in paths if not found[path]]
        sessions = _sessions(saved)
        sources = [
            Experiment(each) if _is_experiment(each) else Recording(each, saved)
            for path in paths
            for each in found[path]
        ]
        leading = sources or sessions
        library = cls([*sources, *sessions], leading[0] if len(leading) == 1 else None)
        for source in sources:
            if isinstance(source, Recording) and source.path in paths:
                source.dialogue()  # A file that cannot be read is refused now, in the terminal.
        return library

    @classmethod
    def _of_user(cls) -> Self:
        experiments = sorted(filter(_is_experiment, locate.captures_folder().glob("*")))
        if experiments and not locate.all_captures():
            return cls([*map(Experiment, experiments)])
        newest = Recording(locate.newest())
        older = map(Recording, locate.all_captures()[-2::-1])
        return cls([newest, *older, *map(Experiment, experiments)], newest)

    def _add(self, source: Source) -> None:
        self.sources.append(source)
        source.key = len(self.sources)

    def trials(self, path: Path, experiment: Source) -> Recording:
        """The source for one of an experiment's captures."""
        with self._lock:
            for each in self.sources:
                if isinstance(each, Recording) and (each.path, each.parent) == (path, experiment):
                    return each
            self._add(new := Recording(path))
            new.parent = experiment
            return new


def _is_experiment(path: Path) -> bool:
    return (path / SUMMARY).is_file()


def _recordings(path: Path) -> Iterator[Path]:
    """The captures and experiments at or under a path."""
    if _is_experiment(path) or is_recording(path) or path.name == LOG:
        yield path
    elif path.is_dir():
        files = (each for each in sorted(path.iterdir()) if each.is_file())
        yield from filter(is_recording, files)
        owners = (
            next(filter(_is_experiment, (each, *each.parents[:2])), each)
            for each in locate.captures_under(path)
        )
        yield from dict.fromkeys(owners)


def _sessions(paths: Sequence[Path]) -> list[Session]:
    """A sub-agent's file goes with the conversation before it. A folder's unknown files stay out
    unless it holds nothing else."""
    transcripts = agents.read_transcripts(paths) if paths else []
    wanted = [each for each in transcripts if each.turns or each.path in paths] or transcripts
    if paths and not wanted:
        raise UserError(f"{paths[0]} holds no capture, transcript or experiment.")
    groups: list[list[Transcript]] = []
    for each in wanted:
        if groups and each.turns and all(turn.subagent for turn in each.turns):
            groups[-1].append(each)
        else:
            groups.append([each])
    return [Session(group) for group in groups]
