"""`wirewitness experiment`: run trials of each config with each prompt."""

from pathlib import Path
from typing import Any

import click

from wirewitness import replay
from wirewitness.cli.options import PATH
from wirewitness.cli.options.trials import (
    TrialOptions,
    carry_out,
    chosen_call,
    measure_option,
    trial_options,
)
from wirewitness.experiment.spec import read_spec


@click.command("experiment")
@click.argument("spec", metavar="SPEC.toml", type=PATH)
@click.option(
    "--from", "call", metavar="CAPTURE:N", help="Start from this call, not the spec's [request]."
)
@click.option(
    "--allow-read",
    type=PATH,
    metavar="PATH",
    multiple=True,
    help="Let the spec send this file, or files of this folder; may repeat.",
)
@measure_option
@trial_options("Trials of each cell (the spec's, or 5).")
def command(spec: Path, call: str | None, allow_read: tuple[Path, ...], **options: Any) -> None:
    """Run trials of each config with each prompt, and say what the results establish.

    \b
      wirewitness experiment examples/context.toml --dry-run
      wirewitness experiment examples/context.toml --from run:1

    A config edits a request, or is an agent's command, which is recorded and audited in each
    trial. A spec can run commands: read a stranger's as you would a script. A rerun pays for no
    trial twice.
    """
    request = replay.recorded(*chosen_call(call)) if call else None
    plan = read_spec(spec, request, allow_read)
    carry_out(plan, TrialOptions(**options), ascii((spec.resolve(), request and request.body)))
