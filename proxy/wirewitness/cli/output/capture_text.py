"""A capture as lines for the terminal."""

import shlex
from collections.abc import Iterable, Iterator

from wirewitness.basics import units
from wirewitness.basics.text import count, one_line, printable
from wirewitness.capture import Call, Capture, locate
from wirewitness.capture.exchange import About
from wirewitness.cli import output

OUTCOME_COLOURS = {"complete": None, "error": "red", "cut": "yellow", "in_flight": "cyan"}


def lines(capture: Capture, calls: Iterable[str]) -> Iterator[str]:
    """Yield the heading of a capture, the given lines of its calls, and its other traffic."""
    about, name = capture.about, printable(locate.name_of(capture.path))
    facts = [count(len(capture), "call"), units.moment(about.started) if about.started else ""]
    if about.live:
        facts.append("still recording")
    yield f"{output.styled(name, bold=True)}: {', '.join(filter(None, facts))}"
    if about.command:
        status = "" if about.exit_status is None else f"  (exit status {about.exit_status})"
        yield f"$ {one_line(shlex.join(about.command), 200)}{status}"
    for gap in about.gaps:
        yield output.styled(f"Warning: {printable(gap)}", fg="yellow")
    if len(capture):
        yield ""
        yield from calls
    yield from _hosts(about)


def warn_of_gaps(capture: Capture) -> list[str]:
    """Say on stderr why calls may be missing or damaged, and return those sentences."""
    gaps = [f"{gap} ({locate.name_of(capture.path)})" for gap in capture.about.gaps]
    for gap in gaps:
        output.say(f"Warning: {gap}")
    return gaps


def status(call: Call) -> str:
    """A call's HTTP status with any trouble, such as "200", "429" or "200 cut"."""
    trouble = ""
    if call.head.ending == "damaged":
        trouble = "damaged"
    elif call.outcome != "complete" and (call.status or 0) < 400:
        trouble = call.outcome.replace("_", " ")
    return f"{call.status or ''} {trouble}".strip()


def _hosts(about: About) -> Iterator[str]:
    if about.hosts:
        busiest = sorted(about.hosts.items(), key=lambda item: -item[1].requests)
        rows = [
            [one_line(host, 100), units.number(traffic.requests), units.size(traffic.size)]
            for host, traffic in busiest
        ]
        yield ""
        yield from output.table(["other traffic, not stored", ">requests", ">size"], rows)
