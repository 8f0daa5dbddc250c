import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import click

from wirewitness.capture import locate
from wirewitness.cli.options import recorder_options
from wirewitness.credentials import mask_url
from wirewitness.recorder import Proxy, Recorded, Settings, standing
from wirewitness.recorder.proxy import proxy_url
from wirewitness.text import count, printable

_SIGNALS = [getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--password",
    envvar="WIREWITNESS_PASSWORD",
    show_envvar=True,
    help="What clients must give; needed on any address but loopback.",
)
@click.option("--reverse", metavar="URL", help="Also serve as a base URL that stands for this one.")
@recorder_options
@click.option(
    "--splice/--no-splice",
    default=True,
    help="--no-splice sends all traffic through mitmproxy's HTTP layer, which is slower.",
)
def command(out: Path | None, **options: Any) -> None:
    """Run a standing proxy that prints a line per call, until Ctrl-C or SIGTERM.

    \b
      wirewitness record
      eval "$(wirewitness env)"     # in the shell that starts the agent
    """
    settings = Settings(out or locate.new_capture_path("record"), **options)
    calls: SimpleQueue[Recorded] = SimpleQueue()
    _show_remarks()
    _interrupt_on_signals()
    try:
        with Proxy(settings, calls.put) as proxy:
            locate.remember(settings.out)
            _serve(proxy, calls)
    finally:
        if not out:
            with suppress(OSError):
                settings.out.rmdir()  # Only a proxy that failed to start leaves it empty.
    while not calls.empty():
        click.echo(_line(calls.get()))
    _say(f"Recorded {count(proxy.diagnosis.calls, 'call')} in {settings.out}")
    if proxy.diagnosis.stopped:
        _say(f"Recording stopped early ({proxy.diagnosis.stopped}), so the capture has a gap.")
        sys.exit(2)
    if proxy.diagnosis.calls:
        _say("Next: wirewitness show, or wirewitness audit CAPTURE TRANSCRIPT")


def _serve(proxy: Proxy, calls: SimpleQueue[Recorded]) -> None:
    """Lines are printed here, so that a terminal that is stuck cannot hold up the recording."""
    settings = proxy.settings
    announced = standing.announced(settings.host, proxy.port, proxy.ca_file, settings.out)
    with announced, suppress(KeyboardInterrupt):
        url = proxy_url(settings.host, proxy.port)
        _say(f"Recording on {url} to {settings.out}")
        if settings.reverse:
            _say(f"Give the agent {url} as its base URL, for {mask_url(settings.reverse)}")
        else:
            _say('In the agent\'s shell: eval "$(wirewitness env)"')
        while True:
            with suppress(Empty):  # Windows delivers Ctrl-C only between waits.
                click.echo(_line(calls.get(timeout=1)))


def _interrupt_on_signals() -> None:
    """The first signal ends the recording, and later ones cannot cut its last write short."""

    def once(number: int, frame: object) -> None:
        for each in filter(None, _SIGNALS):
            signal.signal(each, signal.SIG_IGN)
        raise KeyboardInterrupt

    for each in filter(None, _SIGNALS):
        if each.name != "SIGHUP" or signal.getsignal(each) != signal.SIG_IGN:  # nohup
            signal.signal(each, once)


def _show_remarks() -> None:
    log = logging.getLogger("wirewitness.recorder")
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())


def _line(call: Recorded) -> str:
    sizes = f"{call.sent / 1000:8,.1f} kB sent {call.received / 1000:7,.1f} kB back"
    ending = "" if call.ending == "complete" else f"  ({call.ending})"
    place = printable(call.url)
    return f"{call.number:4}  {call.status or '---'} {sizes} {call.seconds:6.1f} s  {place}{ending}"


def _say(message: str) -> None:
    click.echo(printable(message), err=True)
