"""The audit of a run that has just ended, whose transcripts may still be on their way to disk."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from wirewitness import auditor
from wirewitness.auditor import Audit
from wirewitness.capture import open_capture
from wirewitness.errors import UserError

SETTLE = 1.0  # Seconds for which the files have to stand still before a loss is believed.
ROUNDS = 10


def settled_audit(
    path: Path,
    transcripts: Sequence[Path],
    agent: str | None = None,
    env: Mapping[str, str] | None = None,
    accept: Sequence[str] = (),
    settle: float = SETTLE,
) -> tuple[Audit, list[str]]:
    """The audit, and why any transcript is not in it. An intact run waits for nothing."""
    capture = open_capture(path)

    def attempt() -> tuple[Audit, list[str]]:
        try:
            return auditor.audit_run(capture, transcripts, agent=agent, env=env, accept=accept), []
        except UserError as error:
            return auditor.audit(capture, accept=accept), [str(error)]

    since = time.time()
    audit, problems = attempt()
    for _ in range(ROUNDS if settle and len(capture) else 0):
        if audit.verdict == "intact" and not problems:
            break
        time.sleep(settle)
        previous, since = since, time.time()
        audit, problems = attempt()
        if _last_change([*transcripts, *audit.transcripts]) < previous:
            break
    return audit, problems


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
