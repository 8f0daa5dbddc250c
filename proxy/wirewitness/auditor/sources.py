"""This module gets an audit's transcripts: those that the user names, or those that we find."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wirewitness import agents
from wirewitness.agents.transcript import Transcript
from wirewitness.auditor.scope import Before, period_of
from wirewitness.basics.errors import UserError
from wirewitness.basics.files import changed_since, last_change
from wirewitness.capture import Capture
from wirewitness.conversation import Step, wire_of

type TranscriptFinder = Callable[..., agents.FoundFiles]  # As `agents.find_transcripts` is.


class AuditSources(NamedTuple):
    """These are the transcripts of an audit, and how we came by them."""

    transcripts: Sequence[Transcript]
    named: bool = True  # The user named them. Those that we found may be of other runs.
    search: agents.FoundFiles | None = None
    before: Before | None = None


def named_sources(
    capture: Capture, steps: Sequence[Step], paths: Sequence[Path], agent: str | None
) -> AuditSources:
    choose = partial(_files_of_the_run, capture)
    return AuditSources(agents.read_transcripts(paths, agent, wire=wire_of(steps), choose=choose))


def _files_of_the_run(capture: Capture, files: list[Path]) -> list[Path]:
    """Pick the files that this run wrote, from a folder that may have one for each run.

    A file that was last written after the run may be a later run's, or this one's that was resumed.
    Where the run noted which files it judged, that decides.
    """
    about = capture.about
    if not about.started_the_agent:  # Then it may have been timed by another machine's clock.
        return files
    recent = [file for file in files if changed_since(file, about.started or 0)]
    noted = {(capture.path / name).resolve() for name in about.transcripts}
    judged = {file for file in recent if file.resolve() in noted}
    if judged and about.ended:
        return [file for file in recent if file in judged or last_change(file) <= about.ended]
    return recent or files


def found_sources(
    capture: Capture,
    steps: Sequence[Step],
    agent: str | None,
    env: Mapping[str, str],
    find: TranscriptFinder | None = None,
) -> AuditSources:
    """Read the files that the run noted, or else the changed files that hold its replies."""
    about, period = capture.about, period_of(steps, capture.about)
    wire = wire_of(steps)
    search = agents.FoundFiles([capture.path / path for path in about.transcripts])
    if steps and not search.paths:
        search = (find or agents.find_transcripts)(
            command=about.command,
            cwd=about.cwd,
            env=env,
            since=period.since,
            until=None if about.live else period.until,
            headers=steps[0].exchange.request_headers,
            wire=wire,
            ours=[capture.path],
            agent=agent,
        )
    paths = [path for path in search.paths if path.exists()]
    since = period.asked_since  # In a database, what was over by then is not read.
    try:
        transcripts = agents.read_transcripts(paths, agent, since=since, wire=wire)
    except UserError:  # A file that nobody named may be unreadable, or another agent's.
        readable = [path for path in paths if _is_readable(path, agent)]
        transcripts = agents.read_transcripts(readable, agent, since=since, wire=wire)
    return AuditSources(transcripts, named=False, search=search)


def _is_readable(path: Path, agent: str | None) -> bool:
    with suppress(UserError):
        agents.read_transcripts([path], agent)
        return True
    return False
