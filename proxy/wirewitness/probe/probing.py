"""A whole probe: a plain run to get to know the agent, then a run for each check that applies."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from wirewitness.errors import UserError
from wirewitness.files import is_vacant
from wirewitness.launch import program
from wirewitness.probe import home, saved
from wirewitness.probe.checks import CHECKS, Check
from wirewitness.probe.player import Player, why_not
from wirewitness.probe.result import Result, Scorecard
from wirewitness.probe.side_calls import Survey
from wirewitness.probe.subject import Subject
from wirewitness.probe.tools import NO_SUCH_TOOL
from wirewitness.probe.trial import Trial, try_check
from wirewitness.text import one_line

JOBS = min(4, os.cpu_count() or 1)
PLAIN = CHECKS["text"]


def probe(
    subject: Subject,
    out: Path,
    names: Sequence[str] = (),
    *,
    jobs: int = JOBS,
    on_result: Callable[[Result], object] = lambda result: None,
) -> Scorecard:
    """Run the checks with these names, or all. `out` gets a capture for each run."""
    checks = chosen(names)
    validate(subject)
    if not is_vacant(out):
        raise UserError(f"{out} is already in use.", "A probe needs a new or empty folder.")
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    with saved.set_aside(saved.shared_paths(subject)):
        runs = _Runs(subject, out.resolve())
        results = []
        with runs.results(checks, jobs) as coming:
            for result in coming:
                on_result(result)
                results.append(result)
    return _scorecard(runs, tuple(results))


def chosen(names: Sequence[str]) -> list[Check]:
    if unknown := [name for name in names if name not in CHECKS]:
        raise UserError(f"There is no check called {unknown[0]!r}.", "--list shows them all.")
    return [check for name, check in CHECKS.items() if name in names or not names]


def validate(subject: Subject) -> None:
    """Refuse what could not run, before anything is made."""
    program.resolve(subject.command, subject.env, str(subject.cwd))
    home.copied_files(subject)


class _Runs:
    """The plain run shows the dialect, the tools, the side calls and where the agent saves."""

    def __init__(self, subject: Subject, out: Path) -> None:
        self.subject, self.out = subject, out
        self._players: list[Player] = []
        self.survey = Survey(subject.command)
        self.control = self._try(PLAIN, PLAIN.name)
        self.survey = self.control.survey()
        if self.survey.has_unknown_side_calls:  # They were answered as the conversation is.
            self.control = self._try(PLAIN, f"{PLAIN.name}-2")

    @contextmanager
    def results(self, checks: Sequence[Check], jobs: int) -> Iterator[Iterator[Result]]:
        """In the checks' order. Runs overlap only if each saves in its own home."""
        apart = self.control.private and not saved.shared_paths(self.subject)
        with ThreadPoolExecutor(jobs) as pool:
            try:
                yield pool.map(self._result, checks) if apart else map(self._result, checks)
            finally:  # Ctrl-C reaches neither the other threads nor the agents.
                pool.shutdown(wait=False, cancel_futures=True)
                for player in self._players:
                    player.stop()

    def _result(self, check: Check) -> Result:
        if check is PLAIN:
            return self.control.result(self.control)
        opening = self.survey.opening
        if opening is None:
            return Result(check, "skipped", "the agent called no model")
        if reason := why_not(check, opening, self.subject.cwd):
            return Result(check, "skipped", reason)
        return self._try(check, check.name).result(self.control)

    def _try(self, check: Check, name: str) -> Trial:
        player = Player(check, self.survey, self.subject.cwd)
        self._players.append(player)
        return try_check(player, self.subject, self.out / name)


def _scorecard(runs: _Runs, results: tuple[Result, ...]) -> Scorecard:
    opening, subject = runs.survey.opening, runs.subject
    known = runs.control.audit.agent
    return Scorecard(
        subject,
        runs.out,
        agent=known if known and known != "generic" else "the agent",
        dialect=opening.dialect.name if opening and opening.dialect else None,
        model=opening.prompt.model if opening else None,
        results=results,
        advice=(*_troubles(runs.control), *_tools(results)),
    )


def _troubles(control: Trial) -> Iterator[str]:
    run = control.run
    if run.timed_out:
        yield "The agent did not end. Give it a prompt to answer unattended, or raise --timeout."
    elif run.status or not control.requests:
        said = (run.stderr.strip() or run.stdout.strip()).decode(errors="replace")
        last = f" It said: {one_line(said[-300:], 300)}" * bool(said)
        yield f"In a plain run the agent exited with status {run.status}.{last}"
    if not control.requests:
        yield from (problem.partition(". ")[0].rstrip(".") + "." for problem in run.problems)
        yield "Its home is empty and its keys are made up: bring its configuration with --copy."
    elif not control.audit.transcripts and control.subject.transcripts:
        yield "A plain run left its reply in no file that --transcript names."
    elif not control.audit.transcripts:
        yield "No transcript was found. Name it with --transcript; '~' names the whole home."


def _tools(results: Sequence[Result]) -> Iterator[str]:
    for tool in {result.tool for result in results if result.tool}:
        if tool == NO_SUCH_TOOL:
            yield f"No tool is clearly read-only, so calls named `{tool}`, which no tool has."
        else:
            yield f"Its tool calls were harmless: `{tool}`, on a file that does not exist."
