"""The audit of a run that has just ended, whose transcripts may still be on their way to disk."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from wirewitness.basics.errors import UserError
from wirewitness.basics.files import changed_since
from wirewitness.capture import open_capture
from wirewitness.capture.store import amend
from wirewitness.recorder import Settings

if TYPE_CHECKING:
    from wirewitness.auditor import Audit, Before
    from wirewitness.capture import Capture

SETTLE = 1.0  # Seconds for which the files have to stand still before a loss is believed.
PATIENCE = 15.0  # Seconds for which we wait on a process that the agent has left running.


def settled_audit(
    settings: Settings,
    transcripts: Sequence[Path],
    agent: str | None = None,
    env: Mapping[str, str] | None = None,
    accept: Sequence[str] = (),
    settle: float = SETTLE,
    before: Before | None = None,
    has_survivors: Callable[[], object] = lambda: False,
) -> tuple[Audit, list[str]]:
    """Return the audit, and why any transcript is not in it. An intact run waits for nothing.

    The capture is told which files and turns were judged, so that a later audit agrees.
    """
    # It is slow to load, and the agent must not wait for that.
    from wirewitness import auditor

    capture = open_capture(settings.out)
    # A stand-in gives every run the same replies, so only its time tells an old transcript.
    fresh_from = capture.about.started if settings.stand_in else None

    def attempt() -> tuple[Audit, list[str]]:
        try:
            for path in transcripts:
                _check_written(path, fresh_from)
            audit = auditor.audit_run(
                capture, transcripts, agent=agent, env=env, accept=accept, before=before or {}
            )
            return audit, []
        except UserError as error:
            return auditor.audit(capture, accept=accept), [str(error)]

    read_at, deadline = time.time(), time.time() + PATIENCE
    audit, problems = attempt()
    while settle and _lacks_its_end(audit) and time.time() < deadline:
        time.sleep(settle)
        still_writing = has_survivors()
        changed = _any_changed([*transcripts, *audit.transcripts], read_at)
        if changed or not audit.transcripts:
            read_at = time.time()
            audit, problems = attempt()
        if not (changed or still_writing):
            break
    _note_scope(capture, audit)
    return audit, problems


def _lacks_its_end(audit: Audit) -> bool:
    """Return whether a record that is written late could change what the audit says."""
    turns = [check for check in audit.checks if check.status in ("intact", "loss", "unchecked")]
    if any(check.status == "unchecked" for check in turns):
        return True
    unsaved = {finding.call for finding in audit.losses if finding.where in ("disk", "events")}
    followed = {check.follows for check in turns}
    return any(check.call in unsaved and check.call not in followed for check in turns)


def _note_scope(capture: Capture, audit: Audit) -> None:
    """A transcript inside the capture is named from there, so that it moves with it."""
    root = capture.path.resolve()
    paths = [path.resolve() for path in audit.transcripts]
    names = [p.relative_to(root).as_posix() if p.is_relative_to(root) else str(p) for p in paths]
    with suppress(OSError):  # On a full disk the agent's status and the verdict still matter.
        amend(capture.path, transcripts=names, extents=audit.extents)


def _check_written(path: Path, since: float | None) -> None:
    if not path.exists():
        raise UserError(f"The agent wrote nothing at {path}.")
    if since and not _any_changed([path], since):
        raise UserError(f"{path} is left from an earlier run: this one did not write to it.")


def with_problems(audit: Audit, problems: Iterable[str]) -> Audit:
    """Return the audit as a report shows it.

    Of an empty capture, the run knows more than the audit.
    """
    lines = [line for problem in problems for line in problem.split("\n")]
    return replace(audit, advice=(*lines, *(audit.advice if audit.calls else ())))


def _any_changed(paths: Iterable[Path], time: float) -> bool:
    found = (file for path in paths for file in (path, *path.glob("**/*")))
    return any(changed_since(file, time) for file in found)
