"""`wirewitness replay`: send a recorded request again."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from wirewitness import replay
from wirewitness.basics import files
from wirewitness.basics.text import count
from wirewitness.cli import output
from wirewitness.cli.options import PATH
from wirewitness.cli.options.trials import TrialOptions, carry_out, chosen_call, trial_options
from wirewitness.experiment import Cell, CellName, Plan
from wirewitness.model import thinking_of


@click.command("replay")
@click.argument("spec", metavar="CAPTURE:N", required=False)
@click.option(
    "--set", "sets", metavar="PATH=VALUE", multiple=True, help="Set a field, to JSON or text."
)
@click.option("--unset", metavar="PATH", multiple=True, help="Remove a field.")
@click.option("--no-system", is_flag=True, help="Drop the system prompt.")
@click.option("--system", type=PATH, metavar="FILE", help="Use this system prompt.")
@click.option("--no-tools", is_flag=True, help="Drop the tools.")
@click.option(
    "--prompt", metavar="TEXT", help="Replace the user's last words, and drop what followed."
)
@click.option("--model", metavar="NAME", help="Ask another model.")
@click.option("--curl", is_flag=True, help="Print a curl command, and send nothing.")
@trial_options("How often to send it (1).")
def command(
    spec: str | None,
    sets: tuple[str, ...],
    unset: tuple[str, ...],
    no_system: bool,
    system: Path | None,
    no_tools: bool,
    prompt: str | None,
    model: str | None,
    curl: bool,
    **options: Any,
) -> None:
    """Send a recorded request again, byte for byte unless you edit it.

    \b
      wirewitness replay run:1 --trials 5
      wirewitness replay run:1 --no-tools --set thinking.budget_tokens=8000
      wirewitness replay run:1 --curl

    The key comes from the provider's usual variable, and goes only to that provider. For any other
    host, give both --url and --key-env. The calls go into a new capture.
    """
    if no_system and system:
        raise click.UsageError("--no-system and --system contradict each other.")
    given = TrialOptions(**options)
    edits = replay.Edits(
        tools=() if no_tools else ...,
        prompt=... if prompt is None else prompt,
        model=... if model is None else model,
        unset=unset,
        set=[replay.setting(text) for text in sets],
    )
    if system or no_system:
        edits = replace(edits, system=files.read_typed(system).strip("\n") if system else "")
    capture, number = chosen_call(spec)
    request = edits(replay.recorded(capture, number))
    if curl:
        _print_curl(request, given)
        return
    size = count(len(thinking_of(capture.call(number).reply.parts)), "character")
    notes = (f"The recorded reply has {size} of thinking.",)
    cells = (Cell(CellName("replay"), request),)
    carry_out(Plan("replay", cells, trials=1, kind="replay", notes=notes), given)


def _print_curl(request: replay.ReplayRequest, given: TrialOptions) -> None:
    line = replay.curl(request, given.destination)
    for note in request.notes:
        output.say(note)
    if given.as_json:
        output.print_json({"curl": line})
    else:
        click.echo(line.encode())
