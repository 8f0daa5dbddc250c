"""`wirewitness demo`: the whole story, offline, in seconds."""

import shutil
import sys
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wirewitness.capture import locate
from wirewitness.cli.output import echo, styled

if TYPE_CHECKING:
    from wirewitness.launch import Run


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Put the captures in this folder.",
)
def command(out: Path | None) -> None:
    """See the whole story, with no key and no network.

    \b
      wirewitness demo

    Two small agents run through the real proxy against a scripted model. One only looks as if it
    lost its thinking, and one truly does.
    """
    from wirewitness.demo import story

    _say(
        'Two small agents are asked "What is 17*23?". Each is a real process, and goes through the'
        " real proxy over TLS. The model is built in, and its behaviour is scripted."
    )
    with story.Story(out) as demo:
        _step(1, "A chat client saves plenty of thinking. It looks healthy.")
        _verdict(chat := demo.run("chat"))
        _step(2, "A coding agent saves very little. It looks broken.")
        _verdict(coder := demo.run("coder"))


def _say(text: str) -> None:
    echo(textwrap.fill(text, min(shutil.get_terminal_size().columns, 100)))


def _step(number: int, title: str) -> None:
    echo(styled(f"\n{number}. {title}\n", bold=True, fg="cyan"))


def _verdict(run: "Run") -> None:
    from wirewitness.auditor import report

    report.terminal(replace(run.audit, advice=(), transcripts=()), sys.stdout)
