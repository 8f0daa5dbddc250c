"""`wirewitness record`: run a standing proxy."""

import logging
import signal
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import click

from wirewitness.basics.text import count
from wirewitness.basics.units import MISSING, seconds, size
from wirewitness.capture import locate
from wirewitness.cli.env import env_command
from wirewitness.cli.options.recording import capture_folder, recorder_options
from wirewitness.cli.output.outlet import Outlet
from wirewitness.recorder import EndedCall, Proxy, Settings, put_traffic_first, standing
from wirewitness.recorder.proxy import proxy_url
from wirewitness.secrets.by_pattern import mask_url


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
def command(out: Path | None, **options: Any) -> None:
    """Run a standing proxy that prints a line per call, until Ctrl-C or SIGTERM.

    \b
      wirewitness record
      eval "$(wirewitness env)"     # in the shell that starts the agent
    """
    stop: SimpleQueue[None] = SimpleQueue()  # Unlike an Event, it is safe in a signal handler.
    put_traffic_first()
    _on_signals(lambda *_: stop.put(None))
    with closing(Outlet(sys.stderr)) as stderr:
        _show_log(stderr)
        with capture_folder(out, "record") as path, closing(Outlet(sys.stdout)) as calls:
            proxy = Proxy(Settings(path, **options), lambda call: calls.say(_line(call)))
            _record(proxy, stderr, stop)
        _sum_up(proxy, stderr)
    if proxy.diagnosis.stopped:
        sys.exit(2)


def _record(proxy: Proxy, stderr: Outlet, stop: SimpleQueue[None]) -> None:
    path = proxy.settings.out
    with proxy:
        locate.remember(path)
        with standing.announced(proxy.settings.host, proxy.port, proxy.ca_file, path):
            _greet(proxy, stderr)
            while True:
                with suppress(Empty):  # Windows delivers Ctrl-C only between waits.
                    return stop.get(timeout=1)


def _on_signals(handler: Callable[..., None]) -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        is_nohup = number and name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
        if number and not is_nohup:
            signal.signal(number, handler)


def _show_log(stderr: Outlet) -> None:
    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            stderr.say(self.format(record))

    log = logging.getLogger("wirewitness.recorder")
    log.setLevel(logging.INFO)
    log.addHandler(Handler())


def _greet(proxy: Proxy, stderr: Outlet) -> None:
    settings = proxy.settings
    url = proxy_url(settings.host, proxy.port)
    stderr.say(f"Recording on {url} to {settings.out}")
    if settings.reverse:
        stderr.say(f"Give the agent {url} as its base URL, for {mask_url(settings.reverse)}")
    else:
        stderr.say(f"In the agent's shell: {env_command()}")


def _line(call: EndedCall) -> str:
    figures = f"{size(call.sent):>7} sent {size(call.received):>7} back {seconds(call.seconds):>7}"
    ending = "" if call.ending == "complete" else f"  ({call.ending})"
    return f"{call.number:4}  {call.status or MISSING:^3} {figures}  {call.url}{ending}"


def _sum_up(proxy: Proxy, stderr: Outlet) -> None:
    diagnosis = proxy.diagnosis
    stderr.say(f"Recorded {count(diagnosis.calls, 'call')} in {proxy.settings.out}")
    if diagnosis.calls and not diagnosis.stopped:
        stderr.say("Next: wirewitness show, or wirewitness audit")
        return
    from wirewitness.launch.diagnosis import explain

    for line in explain(diagnosis):
        stderr.say(line)
