"""`wirewitness watch`: follow a capture as it is written."""

from collections.abc import Iterable, Iterator

import click

from wirewitness.basics import jsonio, units
from wirewitness.basics.text import one_line, printable
from wirewitness.capture import live, locate, open_capture
from wirewitness.capture.live import LiveEvent
from wirewitness.cli import output
from wirewitness.cli.output.capture_text import OUTCOME_COLOURS, warn_of_gaps


@click.command("watch")
@click.argument("spec", metavar="[CAPTURE]", required=False)
@output.json_option
def command(spec: str | None, as_json: bool) -> None:
    """Follow a capture: thinking, text and tool calls as they arrive.

    \b
      wirewitness watch                 the newest capture, from a second terminal
      wirewitness watch --json | jq 'select(.type == "reasoning_completed")'

    It starts at the first call, or at N in CAPTURE:N, and ends when the recorder does.
    """
    path, first = locate.resolve(spec)
    capture = open_capture(path)
    if first is not None and not capture.about.live:
        capture.call(first)  # It refuses a call that will never come.
    events = live.events(call for call in capture.updates() if call.number >= (first or 1))
    if as_json:
        for event in events:
            output.print_json(event)
    else:
        output.say(f"Watching {locate.name_of(path)}")
        for text in _texts(events):
            output.echo(text, end="")
    warn_of_gaps(open_capture(path) if capture.about.live else capture)


def _texts(events: Iterable[LiveEvent]) -> Iterator[str]:
    """Deltas run on in a paragraph, which gets a new label when another call breaks in."""
    paragraph = None
    for event in events:
        kind, label = event["type"], f"[{event['call']}]"
        if kind in ("reasoning_delta", "text_delta"):
            thinking = kind == "reasoning_delta"
            if paragraph != (label, kind):
                title = output.styled(f"{label} {'thinking' if thinking else 'text'}", fg="cyan")
                yield f"\n{title}\n" if paragraph else f"{title}\n"
                paragraph = label, kind
            text = printable(event["text"].replace("\r\n", "\n"))
            yield output.styled(text, dim=True) if thinking else text
        elif line := _line(event, label):
            yield f"\n{line}\n" if paragraph else f"{line}\n"
            paragraph = None


def _line(event: LiveEvent, label: str) -> str | None:
    match event["type"]:
        case "call_started":
            return output.styled(f"{label} {one_line(event['url'], 200)}", bold=True)
        case "tool_called":
            arguments = event["raw"] or jsonio.dumps(event["arguments"]).decode()
            title = output.styled(f"{label} tool {one_line(event['name'])}", fg="cyan")
            return f"{title} {one_line(arguments, 200)}"
        case "call_completed":
            colour = OUTCOME_COLOURS[event["outcome"]] or "green"
            return output.styled(f"{label} {_ending(event)}", fg=colour) + "\n"
    return None


def _ending(event: LiveEvent) -> str:
    tokens = event["usage"]["output"]
    facts = [
        event["model"],
        event["error"] or event["stop_reason"],
        None if tokens is None else f"{tokens:,} tokens out",
        units.seconds(event["duration"]) if event["duration"] else None,
    ]
    state = live.state_of(event["outcome"], event["status"], event["ending"])
    return one_line(f"{state}: {', '.join(filter(None, facts))}".rstrip(": "), 300)
