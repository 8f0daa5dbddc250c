"""The audit of a run that has just ended, whose transcripts may still be on their way to disk."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from wirewitness import auditor
from wirewitness.agents.transcript import Transcript
from wirewitness.auditor import Audit
from wirewitness.capture import open_capture
from wirewitness.errors import UserError
from wirewitness.launch import earlier
from wirewitness.recorder import Settings

SETTLE = 1.0  # Seconds for which the files have to stand still before a loss is believed.
ROUNDS = 10


def settled_audit(
    settings: Settings,
    transcripts: Sequence[Path],
    agent: str | None = None,
    env: Mapping[str, str] | None = None,
    accept: Sequence[str] = (),
    settle: float = SETTLE,
    before: Sequence[Transcript] = (),
) -> tuple[Audit, list[str]]:
    """The audit, and why any transcript is not in it. An intact run waits for nothing."""
    capture = open_capture(settings.out)
    # A stand-in gives every run the same replies, so only its time tells an old transcript.
    fresh_from = capture.about.started if settings.stand_in else None

    def without_earlier_copies(audit: Audit) -> Audit:
        """Where the logs would have passed before the run, only what it added can prove it."""
        if not before or audit.verdict == "loss":
            return audit
        if auditor.audit(capture, before, accept).verdict != "intact":
            return audit
        logs = earlier.read_logs(transcripts, agent)
        written = [log for log in logs if _changed_since(log.path, capture.about.started)]
        return auditor.audit(capture, earlier.added(before, written), accept) if written else audit

    def attempt() -> tuple[Audit, list[str]]:
        try:
            for path in transcripts:
                _check_written(path, fresh_from)
            audit = auditor.audit_run(capture, transcripts, agent=agent, env=env, accept=accept)
            return without_earlier_copies(audit), []
        except UserError as error:
            return auditor.audit(capture, accept=accept), [str(error)]

    since = time.time()
    audit, problems = attempt()
    for _ in range(ROUNDS if settle and len(capture) else 0):
        if audit.verdict == "intact":
            break
        time.sleep(settle)
        previous, since = since, time.time()
        audit, problems = attempt()
        if _last_change([*transcripts, *audit.transcripts]) < previous:
            break
    return audit, problems


def _check_written(path: Path, since: float | None) -> None:
    if not _last_change([path]):
        raise UserError(f"The agent wrote nothing at {path}.")
    if not _changed_since(path, since):
        raise UserError(f"{path} is left from an earlier run: this one did not write to it.")


def _changed_since(path: Path, since: float | None) -> bool:
    changed = _last_change([path])
    slack = 2 if changed.is_integer() else 0.05  # File systems keep coarser time than we do.
    return changed >= (since or 0) - slack


def with_problems(audit: Audit, problems: Iterable[str]) -> Audit:
    """The audit as a report shows it. Of an empty capture, the run knows more than the audit."""
    lines = [line for problem in problems for line in problem.split("\n")]
    return replace(audit, advice=(*lines, *(audit.advice if audit.calls else ())))


def _last_change(paths: Iterable[Path]) -> float:
    times = [0.0]
    for path in paths:
        for file in (path, Path(f"{path}-wal"), *path.glob("**/*")):
            with suppress(OSError):
                times.append(file.stat().st_mtime)
    return max(times)
