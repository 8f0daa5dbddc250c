"""`wirewitness ablate`: find the part of a request that moves the thinking."""

from typing import Any

import click

from wirewitness import experiment, replay
from wirewitness.cli.options.trials import (
    TrialOptions,
    carry_out,
    chosen_call,
    measure_option,
    trial_options,
)
from wirewitness.experiment.narrow import BUDGET


@click.command("ablate")
@click.argument("spec", metavar="CAPTURE:N", required=False)
@click.option(
    "--narrow",
    type=click.Choice(["tools", "system"]),
    help="Go on to find the tools, or the system prompt's sections, that matter.",
)
@click.option(
    "--budget", type=click.IntRange(1), metavar="N", help=f"Calls for --narrow ({BUDGET})."
)
@measure_option
@trial_options("Trials of each config (5).")
def command(spec: str | None, narrow: str | None, budget: int | None, **options: Any) -> None:
    """Find the part of a request that moves the thinking.

    \b
      wirewitness ablate run:1
      wirewitness ablate run:1 --narrow tools --budget 40

    It sends the request as recorded (full), with neither system prompt nor tools (bare), with the
    system prompt only (system) and with the tools only (tools). A rerun pays for no trial twice.
    """
    if budget and not narrow:
        raise click.UsageError("--budget goes with --narrow. The cap on all calls is --max-calls.")
    request = replay.recorded(*chosen_call(spec))
    narrowing = experiment.Narrowing(narrow, budget or BUDGET) if narrow else None
    if narrowing:
        narrowing.labels(request)
    carry_out(experiment.ablation(request), TrialOptions(**options), narrowing=narrowing)
