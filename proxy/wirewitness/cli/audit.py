"""`wirewitness audit`: compare the wire with what the agent saved and sent back."""

import shlex
import sys
from pathlib import Path

import click

from wirewitness.basics import files
from wirewitness.basics.errors import UserError
from wirewitness.capture import Capture, is_recording, locate, open_capture
from wirewitness.cli.options import PATH
from wirewitness.cli.options.auditing import (
    accept_option,
    agent_option,
    report_options,
    verbose_option,
)
from wirewitness.cli.output import echo, print_json


def _opened(path: Path) -> Capture:
    try:
        return open_capture(path)
    except UserError as error:
        if is_recording(path) or not (path.is_file() and (captures := locate.all_captures())):
            raise
        example = shlex.join(["wirewitness", "audit", locate.name_of(captures[-1]), str(path)])
        raise UserError(str(error), f"A transcript comes second: `{example}`.") from error


@click.command()
@click.argument("capture", required=False, type=click.Path())
@click.argument("transcripts", nargs=-1, type=PATH, metavar="[TRANSCRIPT]…")
@agent_option
@accept_option
@click.option("--wire-only", is_flag=True, help="Judge only later requests and gateways.")
@verbose_option
@report_options
def command(
    capture: str | None,
    transcripts: tuple[Path, ...],
    agent: str | None,
    accept: tuple[str, ...],
    wire_only: bool,
    verbose: bool,
    as_json: bool,
    markdown: bool,
    junit: Path | None,
) -> None:
    """Compare the wire with what the agent saved and what it sent back.

    \b
      wirewitness audit                      the newest capture; finds the transcript
      wirewitness audit wire.har chat.jsonl

    A transcript is a file, a database or a folder, of any agent.
    Exit status: 0 intact, 1 loss, 3 inconclusive.
    """
    from wirewitness import auditor

    path, call = locate.resolve(capture)
    if len(transcripts) == 1 and is_recording(transcripts[0]) and not is_recording(path):
        path, transcripts = transcripts[0], (path,)  # They were given the other way round.
    if call is not None:
        raise UserError("An audit takes a whole capture, not one call.", f"Leave out :{call}.")
    if (wire_only and transcripts) or (as_json and markdown):
        clash = "--json and --markdown" if as_json and markdown else "--wire-only and a transcript"
        raise UserError(f"{clash} do not go together.")
    recorded = _opened(path)
    if wire_only:
        audit = auditor.audit(recorded, accept=accept, wire_only=True)
    else:
        audit = auditor.audit_run(recorded, transcripts, agent=agent, accept=accept)
    if as_json:
        print_json(audit.to_json())
    if junit or not as_json:
        from wirewitness.auditor import report

        if junit:
            files.write_private(junit, report.junit(audit).encode())
        if markdown:
            echo(report.markdown(audit), end="")
        elif not as_json:
            report.terminal(audit, sys.stdout, verbose=verbose)
    sys.exit(audit.exit_status)
