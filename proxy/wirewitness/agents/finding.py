"""Finding the files in which an agent saved a run, whether we know the agent or not."""

import math
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wirewitness.agents.base import Agent
from wirewitness.agents.changes import ChangedFiles, FileTimes
from wirewitness.agents.invocation import Invocation
from wirewitness.agents.registry import all_agents, named, of_command, of_path, of_request
from wirewitness.agents.traces import FileMatch, Traces
from wirewitness.agents.transcript import WireCall
from wirewitness.basics.files import last_change
from wirewitness.basics.headers import Headers

GLANCE = 10_000  # The entries of folders that are always looked at.
ENTRY_LIMIT = 300_000  # And those that are looked at beyond them, if there is reason to.
FILE_LIMIT = 2_000  # The changed files that are read.
_EARLY = 2.0  # Seconds. Some file systems round times to this.
_LATE = 60.0  # Seconds after the run in which a child process may still be writing.
_LOG = re.compile(r"debug|trace|telemetry|^(?!.*(chat|conversation|transcript)).*\.log$")
_NUMBERED = re.compile(r"[\w-]*\d[\w-]*")


class FoundFiles(NamedTuple):
    """The result of a search for transcripts."""

    paths: list[Path]
    looked: Sequence[Path] = ()  # The folders that were searched, if the profiles did not suffice.
    complete: bool = True  # False if a limit ended the search.


def find_transcripts(
    *,
    command: Sequence[str],
    cwd: Path | str | None,
    env: Mapping[str, str],
    since: float,
    until: float | None = None,
    headers: Headers = (),
    wire: Sequence[WireCall] = (),
    ours: Iterable[Path] = (),
    agent: str | None = None,
) -> FoundFiles:
    """The files that changed during a run and hold some of `wire`, leaving out those in `ours`.

    A known agent is looked for where its profile says. If nothing there holds the run, or the
    agent is unknown, the working folder and the home are searched.
    """
    run = Invocation(command, Path(cwd or Path.cwd()), env)
    told = [named(agent)] if agent else [of_command(command), of_request(headers)]
    known = [each for each in all_agents() if each in told]
    period = FileTimes(since - _EARLY, math.inf if until is None else until + _LATE)
    usual = _in_usual_places(known or all_agents(), run, period.since)
    # Whatever a known agent wrote meanwhile is evidence, even if it has nothing of the run.
    meanwhile = [path for path in usual if last_change(path) <= period.until]
    if not wire:
        return FoundFiles(sorted(meanwhile))
    judge = _FileSorter(Traces(wire), known)
    if known and (held := judge.holding(usual)):
        return FoundFiles(sorted(held.union(meanwhile)))

    search = _search(ChangedFiles(run, period, ours), judge, usual)
    return search if search.paths else search._replace(paths=meanwhile)


def _search(changes: ChangedFiles, judge: "_FileSorter", usual: list[Path]) -> FoundFiles:
    """Search the changed files for the run, looking no further than is needed.

    First every program's folder gets a short look. If that finds replies, only the folders that
    have them are searched to the end. If not, all folders are, up to ENTRY_LIMIT.
    """
    changes.look(changes.walks, GLANCE)
    held = judge.holding(usual + _candidates(changes))
    further = changes.walks
    if judge.has_reply(held):
        further = [walk for walk in further if not held.isdisjoint(map(_main_file, walk.changed))]
    changes.look(further, ENTRY_LIMIT)

    files = usual + _candidates(changes)
    held = judge.holding(files)
    complete = all(walk.finished for walk in further) and len(judge.holds) < FILE_LIMIT
    if not (complete or judge.has_reply(held)):
        held = set()  # The question alone would prove a loss, and the replies may lie further on.
    return FoundFiles(_with_related(held, files, changes.roots), changes.roots, complete)


def _in_usual_places(agents: Iterable[Agent], run: Invocation, since: float) -> list[Path]:
    """The files in these agents' usual places that changed after the run began.

    One that went on changing after the run counts too, as the session may have been resumed.
    """
    paths = {path for agent in agents for path in agent.locations(run)}
    changed = (path for path in paths if last_change(path) >= since)
    return sorted({path.resolve() for path in changed if path.is_file()}, key=last_change)


def _main_file(path: Path) -> Path:
    """The database that a -wal, -shm or -journal file belongs to. Any other path is unchanged."""
    return Path(re.sub(r"(?<=[^/\\])-(wal|shm|journal)$", "", str(path)))


def _candidates(changes: ChangedFiles) -> list[Path]:
    return [path for path in dict.fromkeys(map(_main_file, changes.files)) if not _is_output(path)]


def _is_output(path: Path) -> bool:
    """Whether our own output goes to this file. What an agent prints is not what it saves."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return True
    return False


class _FileSorter:
    """Decides which files hold the run, and reads each of them once."""

    def __init__(self, traces: Traces, known: Sequence[Agent]) -> None:
        self.holds: dict[Path, FileMatch] = {}
        self._traces = traces
        self._known = known

    def holding(self, files: Iterable[Path]) -> set[Path]:
        """The files that hold the run's replies or, if none does, its question.

        The question alone counts because the agent may have died before it saved a reply. A plain
        text file needs both, or else a shell's history and a file that quotes an answer would
        count. A log is only returned beside another file, because it doesn't show that the agent
        kept anything.
        """
        for path in files:
            if path not in self.holds and len(self.holds) < FILE_LIMIT:
                self.holds[path] = self._traces.held_by(path)
        replying = {path for path, holds in self.holds.items() if holds.reply}
        logs = set(filter(self._is_log, replying))
        sure = {p for p in replying - logs if self.holds[p].structured or self.holds[p].question}
        asking = {path for path, holds in self.holds.items() if self._asks(path, holds)}
        found = sure or (replying - logs) | asking
        return found | logs if found else set()

    def has_reply(self, files: Iterable[Path]) -> bool:
        return any(self.holds[path].reply and not self._is_log(path) for path in files)

    def _owners(self, path: Path) -> Sequence[Agent]:
        return self._known or list(filter(None, [of_path(path)]))

    def _is_log(self, path: Path) -> bool:
        verdicts = {agent.is_conversation(path) for agent in self._owners(path)} - {None}
        return False in verdicts if verdicts else _LOG.search(path.name.lower()) is not None

    def _asks(self, path: Path, holds: FileMatch) -> bool:
        """Whether a file is a conversation that has the question, and no list of past prompts."""
        if not holds.question:
            return False
        if owners := self._owners(path):
            return any(agent.is_conversation(path) for agent in owners)
        return holds.structured and not self._is_log(path)


def _with_related(held: set[Path], files: Iterable[Path], roots: Collection[Path]) -> list[Path]:
    """The files that hold the run, and those that may hold a message too short to tell.

    Such a file is named like one of them but for a number, or lies in a folder with one.
    """
    shapes = {_NUMBERED.sub("*", str(path)) for path in held}
    folders = {path.parent for path in held}.difference(roots)
    return sorted({p for p in files if p.parent in folders or _NUMBERED.sub("*", str(p)) in shapes})
