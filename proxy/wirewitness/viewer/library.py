"""Finding what is on view, again and again: runs are recorded while the viewer is up."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from wirewitness import agents, conversation
from wirewitness.agents.transcript import WireCall
from wirewitness.basics.errors import UserError
from wirewitness.capture import is_recording, locate, open_capture
from wirewitness.capture.folder.log import LOG
from wirewitness.viewer.saved_rounds import split_conversations
from wirewitness.viewer.sources import (
    SUMMARY,
    CaptureSource,
    ExperimentSource,
    Source,
    TranscriptSource,
)

_RECORDINGS = (".har", ".har.gz", ".flow", ".flows", ".mitm")  # As files in subfolders are named.


class Library:
    def __init__(self, places: Sequence[Path] | None, saved: Sequence[Path] = ()) -> None:
        """`places` hold captures or experiments, and None stands for all of the user's."""
        self._places, self._saved = places, saved
        self._lock = threading.Lock()
        self._known: dict[tuple[Path, type[Source]], Source] = {}
        self.sources: list[Source] = []  # In the order of their keys.
        self.listed: list[Source] = []
        self.home: Source | None = None  # What opens first; with none, the index does.
        self._sessions = _sessions(saved, places or ())
        self.look_again()

    @classmethod
    def of(cls, paths: Sequence[Path]) -> Self:
        """Captures are audited against the transcripts among `paths`.

        With no path, all of the user's captures are on view, and the newest opens.
        """
        if not paths:
            library = cls(None)
            if not library.listed or isinstance(library.listed[0], CaptureSource):
                locate.newest()  # It says what to do where there is none.
                library.home = library.listed[0]
            return library
        places = [path for path in paths if any(_recordings(path))]
        library = cls(places, [path for path in paths if path not in places])
        leading = [each for each in library.listed if not isinstance(each, TranscriptSource)]
        if len(leading or library.listed) == 1:
            library.home = library.listed[0]
        for source in leading:
            if isinstance(source, CaptureSource) and source.path in paths:
                source.dialogue()  # A file that cannot be read is refused now, in the terminal.
        return library

    def look_again(self) -> None:
        """A source keeps its key for as long as the server runs."""
        with self._lock:
            found = [self._source(path) for path in dict.fromkeys(self._paths())]
            for session in self._sessions:
                if not session.key:
                    self._add(session)
            self.listed = [*found, *self._sessions]
            _name_apart(self.listed)

    def _paths(self) -> list[Path]:
        if self._places is not None:
            return [path for place in self._places for path in _recordings(place)]
        experiments = sorted(filter(_is_experiment, locate.captures_folder().glob("*")))
        return [*reversed(locate.all_captures()), *experiments]

    def _source(self, path: Path) -> Source:
        kind = ExperimentSource if _is_experiment(path) else CaptureSource
        if (path, kind) not in self._known:
            agent = self._sessions[0].agent if self._sessions else ""
            new = (
                ExperimentSource(path)
                if kind is ExperimentSource
                else CaptureSource(path, self._saved, agent)
            )
            self._known[path, kind] = self._add(new)
        return self._known[path, kind]

    def _add(self, source: Source) -> Source:
        self.sources.append(source)
        source.key = len(self.sources)
        return source

    def trials(self, path: Path, experiment: Source) -> CaptureSource:
        """Return the source for one of an experiment's captures."""
        with self._lock:
            for each in self.sources:
                if isinstance(each, CaptureSource) and (each.path, each.parent) == (
                    path,
                    experiment,
                ):
                    return each
            self._add(new := CaptureSource(path))
            new.parent = experiment
            return new


def _name_apart(sources: Sequence[Source]) -> None:
    """Give each source as many of its folders as tell it from the others."""
    waiting = {source.path.absolute() for source in sources}
    names: dict[Path, str] = {}
    depth = 0
    while waiting:
        depth += 1
        ends = {path: Path(*path.parts[-depth:]).as_posix() for path in waiting}
        times = Counter(ends.values())
        names |= ends
        waiting = {path for path in waiting if times[ends[path]] > 1 and depth < len(path.parts)}
    for source in sources:
        source.name = names[source.path.absolute()]


def _is_experiment(path: Path) -> bool:
    return (path / SUMMARY).is_file()


def _recordings(path: Path) -> Iterator[Path]:
    """Yield the captures and experiments at or under a path, but no experiment's captures."""
    if _is_experiment(path) or is_recording(path) or path.name == LOG:
        yield path
        return
    for folder, folders, names in path.walk():
        folders.sort()
        if SUMMARY in names or (LOG in names and is_recording(folder)):
            folders.clear()
            yield folder
            continue
        likely = (name for name in names if folder == path or name.lower().endswith(_RECORDINGS))
        yield from filter(is_recording, (folder / name for name in sorted(likely)))


def _sessions(paths: Sequence[Path], places: Sequence[Path]) -> list[TranscriptSource]:
    """A folder's unknown files stay out unless it holds nothing else.

    If no reader knows any of the files, the captures that were named show how to read them.
    """
    sessions = _read_sessions(paths, [])
    if paths and not any(map(_has_reader, sessions)):
        captures = (open_capture(place) for place in places if is_recording(place))
        wire = [
            call
            for each in captures
            for call in conversation.wire_of(conversation.read_steps(each))
        ]
        sessions = _read_sessions(paths, wire) if wire else sessions
    if paths and not sessions:
        raise UserError(f"{paths[0]} holds no capture, transcript or experiment.")
    return [each for each in sessions if each.has_turns or each.path in paths] or sessions


def _read_sessions(paths: Sequence[Path], wire: Sequence[WireCall]) -> list[TranscriptSource]:
    transcripts = agents.each_transcript(paths, wire=wire)
    return [TranscriptSource(group, wire) for group in split_conversations(transcripts)]


def _has_reader(session: TranscriptSource) -> bool:
    agent = agents.named(session.agent)
    return bool(agent and agent.readers)
