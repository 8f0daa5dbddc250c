"""`wirewitness demo`: the whole story, offline, in seconds."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wirewitness.basics.text import printable
from wirewitness.capture import locate, open_capture
from wirewitness.cli.options import FOLDER
from wirewitness.cli.output import echo, styled, wrapped

if TYPE_CHECKING:
    from wirewitness.launch import Run

_OPENING = (
    'Two small agents are asked "What is 17*23?". Each is a real process that goes through'
    " the real proxy, over TLS. The model is built in, and its behaviour is scripted."
)


@click.command()
@click.option(
    "--out",
    type=FOLDER,
    metavar="DIR",
    help="Put the captures in this folder.",
)
def command(out: Path | None) -> None:
    """See the whole story, with no key and no network.

    \b
      wirewitness demo

    Three small agents run through the real proxy against a scripted model. One loses its thinking,
    one only looks as if it did, and one cuts a tool's result on its way to the model.
    """
    from wirewitness import diff
    from wirewitness.cli.output import trial_text
    from wirewitness.demo.story import Story

    with Story(out) as story:
        echo(wrapped(_OPENING))
        _step("1. A chat client saves plenty of thinking, so it looks healthy. Is it?")
        chat = _verdict(story.run("chat"))
        _step("2. A coding agent saves very little, so it looks broken. Is it?")
        coder = _verdict(story.run("coder"))
        _step("3. The model really sent it less. `diff` shows how its request (B) differs.")
        found = diff.compare_calls(open_capture(chat).call(1), open_capture(coder).call(1))
        echo(wrapped(found.summary))
        _step("4. Which of the two is the cause? `ablate` tries each on the scripted model.", "")
        for line in trial_text.findings(story.ablate(coder)):
            echo(line)
        _step("5. The other direction. A third agent's model miscounts a file. Whose fault is it?")
        _verdict(story.run("clerk"))
    _step("Try next")
    for line in _next(chat, coder):
        echo(f"  wirewitness {line}")


def _next(*captures: Path) -> list[str]:
    chat, coder = (printable(shlex.quote(locate.name_of(path))) for path in captures)
    return [
        f"show {coder}:1",
        f"audit {chat} --markdown",
        f"diff {chat}:1 {coder}:1",
        "view",
        "run -- YOUR_AGENT",
    ]


def _step(title: str, gap: str = "\n") -> None:
    echo(f"\n{styled(title, bold=True, fg='cyan')}{gap}")


def _verdict(run: "Run") -> Path:
    from wirewitness.auditor import report

    report.terminal(replace(run.audit, advice=(), transcripts=()), sys.stdout)
    return run.capture
