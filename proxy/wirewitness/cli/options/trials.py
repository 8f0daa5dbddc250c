"""What `replay`, `ablate` and `experiment` share: their options, and running a plan."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import click

from wirewitness import experiment, replay
from wirewitness.basics.errors import UserError
from wirewitness.basics.interrupts import like_ctrl_c
from wirewitness.basics.text import count
from wirewitness.capture import Capture, locate, open_capture
from wirewitness.cli import output
from wirewitness.cli.options import PATH, Decorator, stacked
from wirewitness.cli.output import trial_text
from wirewitness.experiment import Narrowing, Options, Plan, Results, Runner
from wirewitness.experiment.estimate import Estimate, estimate
from wirewitness.experiment.plan import MOST_TRIALS
from wirewitness.experiment.runner import INTERRUPTED

_DEFAULTS = Options()

measure_option = click.option(
    "--measure",
    type=click.Choice(list(experiment.MEASURES)),
    metavar="NAME",
    help=f"What to compare: {', '.join(experiment.MEASURES)}. By default, thinking.",
)


def trial_options(trials: str) -> Decorator:
    """The options of a command that runs trials. Their values are the fields of `Asked`."""
    return stacked(
        click.option(
            "--url", metavar="URL", help="Send there instead: an endpoint, a base URL or an origin."
        ),
        click.option("--key-env", metavar="NAME", help="The variable that holds the key."),
        click.option("--trials", type=click.IntRange(1, MOST_TRIALS), metavar="N", help=trials),
        click.option(
            "--out",
            type=PATH,
            metavar="DIR",
            help="A new folder, or that of a run to resume.",
        ),
        click.option("--dry-run", is_flag=True, help="Show what would be sent, and send nothing."),
        click.option("--yes", "-y", is_flag=True, help="Don't ask first."),
        _number("--max-calls", _DEFAULTS.max_calls, "A cap on calls, repeats included"),
        _number("--jobs", _DEFAULTS.jobs, "Trials at a time", most=256),
        _number(
            "--timeout",
            int(_DEFAULTS.timeout),
            "Seconds of silence, or of an agent's run",
            most=86_400,
        ),
        output.json_option,
    )


def _number(name: str, default: int, text: str, most: int | None = None) -> Decorator:
    kind = click.IntRange(1, most)
    return click.option(name, type=kind, metavar="N", default=default, help=f"{text} ({default}).")


@dataclass(frozen=True, slots=True)
class TrialOptions:
    """The values of the options that `trial_options` adds."""

    url: str | None
    key_env: str | None
    trials: int | None
    out: Path | None
    dry_run: bool
    yes: bool
    max_calls: int
    jobs: int
    timeout: int
    as_json: bool
    measure: str | None = None

    @property
    def destination(self) -> replay.Destination:
        return replay.Destination(self.url, self.key_env)


def chosen_call(spec: str | None) -> tuple[Capture, int]:
    path, number = locate.resolve(spec)
    capture = open_capture(path)
    if number is None and len(capture) > 1:
        hint = "Add its number, as in CAPTURE:1; `wirewitness show` lists them."
        raise UserError(f"{path} holds {count(len(capture), 'call')}. Which one?", hint)
    return capture, 1 if number is None else number


def carry_out(
    plan: Plan, given: TrialOptions, source: str = "", narrowing: Narrowing | None = None
) -> None:
    """Show what a plan will cost, ask the user, run it, print the results and exit.

    Plans with the same `source` get the same default folder, so that a rerun resumes.
    """
    plan = replace(plan, trials=given.trials or plan.trials, measure=given.measure or plan.measure)
    plan = plan.aimed(given.destination)
    folder = given.out or experiment.default_folder(plan, source or plan.cells[0].id)
    options = Options(given.destination, given.jobs, given.max_calls, given.timeout)
    bar = trial_text.Bar()
    runner = Runner(folder, options, bar)
    costs = estimate(plan, runner, narrowing)
    if given.dry_run:
        if given.as_json:
            output.print_json(costs.to_json())
        else:
            output.page(trial_text.plan(costs))
        return
    runner.check(runner.jobs(plan))
    click.echo("\n".join(trial_text.plan(costs)), err=True)
    _confirm(costs, given)
    with bar, like_ctrl_c("SIGTERM"):  # It must leave no agent running.
        results = experiment.conduct(plan, runner, narrowing)
    if given.as_json:
        output.print_json(results.to_json() | {"out": str(folder)})
    else:
        for line in trial_text.report(results, folder):
            output.echo(line)
    sys.exit(_status(results))


def _confirm(costs: Estimate, given: TrialOptions) -> None:
    if costs.calls > given.max_calls:
        problem = f"{count(costs.calls, 'call')} would pass the cap of {given.max_calls:,}."
        raise UserError(f"Nothing was sent: {problem}", "Raise it with --max-calls.")
    if given.yes or not (costs.calls or costs.more_calls):
        return
    if not (sys.stdin and sys.stdin.isatty()):
        hint = "Add --yes to send without being asked, or --dry-run."
        raise UserError("Nothing was sent: calls may cost money, and there is no terminal.", hint)
    if not click.confirm("Send them?", err=True):
        raise UserError("Nothing was sent.")


def _status(results: Results) -> int:
    whole = [trial for cell in results.cells for trial in cell.trials if not trial.failure]
    if results.stopped == INTERRUPTED:
        return 130
    failures = (trial.failure for cell in results.cells for trial in cell.failed)
    reason = results.stopped or next(failures, None) or f"too few trials have {results.measure}"
    reason = reason.rstrip(".")
    if not whole:
        raise UserError(f"No trial succeeded: {reason}.")
    if results.stopped:
        raise UserError(f"The run stopped: {reason}.")
    if any(trial.verdict == "loss" for trial in whole):
        return 1
    if results.compared_nothing:
        raise UserError(f"Nothing was compared: {reason}.")
    return 0
