"""`wirewitness playback`: serve a capture's replies as the provider."""

from typing import Any

import click

from wirewitness.basics.text import count
from wirewitness.capture import locate, open_capture
from wirewitness.cli import record
from wirewitness.cli.env import env_command
from wirewitness.cli.options import FOLDER
from wirewitness.cli.options.recording import ca_dir_option
from wirewitness.cli.output import say
from wirewitness.playback import Playback


@click.command()
@click.argument("spec", metavar="[CAPTURE]", required=False)
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
@click.option("--timing", is_flag=True, help="Keep the recorded pace.")
@click.option("--strict", is_flag=True, help="Answer only requests that have not changed.")
@click.option(
    "--out",
    type=FOLDER,
    metavar="DIR",
    help="Where the new capture goes: a new or empty folder.",
)
@ca_dir_option
@click.pass_context
def command(
    context: click.Context, /, spec: str | None, timing: bool, strict: bool, **options: Any
) -> None:
    """Serve a capture's replies as the provider, until Ctrl-C or SIGTERM.

    \b
      wirewitness playback reported-loss
      eval "$(wirewitness env)"     # in the shell that starts the agent

    One port is both a proxy and a base URL. What the agent sends is recorded, to be audited.
    `wirewitness run --playback CAPTURE -- COMMAND` does it all in one step.
    """
    capture = open_capture(locate.resolve(spec)[0])
    player = Playback(capture, timing=timing, strict=strict, remark=say)
    say(f"Playing back {count(len(capture), 'call')} from {capture.path}")
    say(f"No provider is reached, and any key will do. As a proxy: {env_command()}")
    with player.provider() as provider:
        reverse = player.origin or provider.url
        context.invoke(record.command, stand_in=provider.port, reverse=reverse, **options)
