"""The plan, the progress and the results of trials, for a terminal."""

import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import click

from wirewitness.basics import units
from wirewitness.basics.text import count, one_line, printable
from wirewitness.capture import locate
from wirewitness.cli import output
from wirewitness.experiment import Cell, CellName, Plan, Progress, Results, Trial, tables
from wirewitness.experiment.estimate import LONGER_WHEN_CHANGED, Estimate
from wirewitness.experiment.report import REPORT

_BAR = 24


def plan(costs: Estimate) -> Iterator[str]:
    yield _amount_of_work(costs)
    if costs.calls > costs.agent_runs:
        yield f"Estimated: about {costs.input_tokens:,} input tokens, plus {_output(costs)}."
    if costs.agent_runs:
        yield "An agent decides its own calls and tokens, so these cannot be estimated."
    for step in [f"read {source}" for source in costs.reads] + list(costs.targets):
        yield "  " + printable(step).replace("\n", "\\n")
    yield from map(printable, costs.notes)


def _amount_of_work(costs: Estimate) -> str:
    kinds = {"call": costs.calls - costs.agent_runs, "agent run": costs.agent_runs}
    what = " and ".join(count(number, noun) for noun, number in kinds.items() if number)
    grid = count(costs.trials, "trial")
    if costs.cells > 1:
        grid = f"{count(costs.cells, 'cell')} × {grid}"
    if costs.done:
        grid += f", {costs.done:,} done in an earlier run"
    more = f", then up to {costs.more_calls:,} more to narrow down" if costs.more_calls else ""
    return f"{what or 'No calls'} to make ({grid}){more}."


def _output(costs: Estimate) -> str:
    if not costs.output_tokens:
        return "replies"
    if costs.output_tokens == costs.output_tokens_as_recorded:
        return f"about {costs.output_tokens:,} output tokens"
    return (
        f"{costs.output_tokens_as_recorded:,} to {costs.output_tokens:,} output tokens"
        f" (in another context a model can think {LONGER_WHEN_CHANGED} times as long)"
    )


class Bar(Progress):
    """Progress on stderr: a bar on a terminal, and elsewhere a line for each trial."""

    def __init__(self) -> None:
        self._total = self._done = self._failed = 0
        self._live = sys.stderr.isatty()
        self._names: list[CellName] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._draw("")

    def added(self, plan: Plan, trials: int) -> None:
        self._names = [cell.name for cell in plan.cells]
        self._total += trials
        self._show()

    def ended(self, cell: Cell, trial: Trial) -> None:
        self._done += 1
        which = f"Trial {trial.number} of {one_line(cell.name.label(self._names))}"
        so_far = f"[{self._done:,}/{self._total:,}]"
        if trial.failure:
            self._failed += 1
            self._say(f"{so_far} {which} failed: {trial.failure}")
        elif not self._live:
            thinking = count(trial.thinking_chars or 0, "character")
            took = units.seconds((trial.latency_ms or 0) / 1000)
            self._say(f"{so_far} {which}: {thinking} of thinking, {took}")
        self._show()

    def waiting(self, seconds: float, reason: str) -> None:
        self._say(f"Waiting {units.seconds(seconds)}: {reason}")
        self._show()

    def interrupted(self) -> None:
        self._say("Stopping. Replies under way are paid for, so we wait; Ctrl-C again drops them.")
        self._show()

    def _say(self, line: str) -> None:
        self._draw("")
        output.say(line)

    def _show(self) -> None:
        filled = _BAR * self._done // self._total
        failed = f", {self._failed:,} failed" if self._failed else ""
        bar = "#" * filled + "-" * (_BAR - filled)
        self._draw(f"[{bar}] {self._done:,} of {count(self._total, 'trial')}{failed}")

    def _draw(self, line: str) -> None:
        if self._live:
            click.echo(f"\r{line:{_BAR + 40}}\r{line}", err=True, nl=False)


def report(results: Results, folder: Path) -> Iterator[str]:
    yield from findings(results)
    if results.kind == "replay":
        kept, step = f"Capture: {folder}", ["show", locate.name_of(folder)]
    else:
        kept, step = f"Results: {folder / REPORT}", ["view", str(folder)]
    yield printable(f"\n{kept}")
    if results.stopped:
        yield "The same command resumes the run."
    else:
        yield printable(f"Next: wirewitness {shlex.join(step)}")


def findings(results: Results) -> Iterator[str]:
    """The results themselves, without where they are kept."""
    if results.kind != "replay":
        yield "\n" + output.styled(_wrapped(results.headline), bold=True)
    yield from map(_wrapped, results.findings)
    for table in (tables.cells(results), tables.comparisons(results)):
        if table.rows:
            yield f"\n{table.title}:"
            rows = [[one_line(text) for text in row] for row in table.rows]
            yield from output.table(table.headings, rows)
    if any(
        it.p is not None and not (it.established or it.same_request) for it in results.comparisons
    ):
        yield '"Not established" does not mean that there is no effect.'
    if results.notes:
        yield ""
    yield from map(_wrapped, results.notes)


def _wrapped(text: str) -> str:
    """Wrap text on a terminal only, so that in a log each sentence stays on one line."""
    text = one_line(text, 2000)
    return output.wrapped(text) if sys.stdout.isatty() else text
