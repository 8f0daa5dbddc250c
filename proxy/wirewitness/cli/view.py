"""`wirewitness view`: open captures, transcripts and experiments in the browser."""

import os
import sys
import threading
import webbrowser
from contextlib import suppress

import click

from wirewitness.basics.errors import UserError
from wirewitness.capture import locate


@click.command("view")
@click.argument("specs", metavar="[PATH]...", nargs=-1)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="0 takes any free port.  [default: 8090, or any if that is taken]",
)
@click.option("--no-open", is_flag=True, help="Only print the URL; don't start a browser.")
def command(specs: tuple[str, ...], port: int | None, no_open: bool) -> None:
    """Open captures, transcripts and experiments in the browser.

    \b
      wirewitness view                       the newest capture, live if it is growing
      wirewitness view run.har session.jsonl audit one against the other
      wirewitness view ~/.pi/agent/sessions  transcripts alone
      wirewitness view 3                     the newest capture's third call

    The server listens on loopback and answers only under the URL that it prints.
    """
    from wirewitness.viewer.library import Library
    from wirewitness.viewer.server import PORT, Server

    places = [locate.resolve(spec) for spec in specs]
    library = Library.of([path for path, _ in places])
    try:
        server = Server(library, PORT if port is None else port)
    except UserError:
        if port is not None:
            raise
        server = Server(library, 0)
    with server, suppress(KeyboardInterrupt):
        url = server.url_of(*places[0]) if places else server.url
        click.echo(url)
        server.prepare()
        click.echo("Serving until Ctrl-C.", err=True)
        if not no_open and _has_a_screen():
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        server.serve_forever()


def _has_a_screen() -> bool:
    """Whether there is a graphical desktop. Otherwise a text browser would take the terminal."""
    displays = os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}
    return sys.stdout.isatty() and (sys.platform in ("darwin", "win32") or bool(displays))
