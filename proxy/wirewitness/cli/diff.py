"""`wirewitness diff`: show what differs between two calls or two captures."""

import sys
from collections.abc import Callable, Iterable

import click

from wirewitness import diff
from wirewitness.basics.errors import UserError
from wirewitness.basics.jsonio import Json
from wirewitness.capture import Capture, locate, open_capture
from wirewitness.cli import output
from wirewitness.cli.output.capture_text import warn_of_gaps
from wirewitness.diff.text import Printer, captures_summary
from wirewitness.model import to_json

_COLOURS = {"added": "green", "removed": "red", "changed": "yellow"}


def paint(text: str, kind: str) -> str:
    return output.styled(text, fg=_COLOURS.get(kind), bold=True if kind == "heading" else None)


@click.command("diff")
@click.argument("first", metavar="[A[:N]]", required=False)
@click.argument("second", metavar="[B[:N]]", required=False)
@click.option("--full", is_flag=True, help="Shorten nothing, and show ids too.")
@output.json_option
def command(first: str | None, second: str | None, full: bool, as_json: bool) -> None:
    """Show what differs between two calls or two captures, by meaning.

    \b
      wirewitness diff curl-run:1 agent-run:1    two calls, in any dialects
      wirewitness diff old-version new-version   two captures, call by call
      wirewitness diff agent-run:7               a call and the last good one before it
      wirewitness diff agent-run                 where each call breaks the cached prefix
      wirewitness diff                           the same, for the newest capture

    Exit status: 0 the requests are the same (or no cache breaks), 1 they differ, 2 bad input.
    """
    printer = Printer(full, paint)
    a, m = _opened(first)
    b, n = _opened(second) if second else (a, m)
    gaps = warn_of_gaps(a) + (warn_of_gaps(b) if b.path != a.path else [])
    if not second and n is not None and (m := diff.previous_call(a, n)) is None:
        raise UserError(f"Call {n} follows no other.", "Name a second call to compare it with.")
    if m is not None or n is not None or (second and len(a) == len(b) == 1):
        same, lines, value = _calls(printer, a, _only(a, m), b, _only(b, n))
    else:
        same, lines, value = _captures(printer, a, b) if second else _successions(printer, a)
    if as_json:
        output.print_json(value() | {"gaps": gaps})
    else:
        output.page(lines)
    sys.exit(0 if same else 1)


def _opened(spec: str | None) -> tuple[Capture, int | None]:
    path, number = locate.resolve(spec)
    if not len(capture := open_capture(path)):
        raise UserError(f"{path} holds no call.")
    return capture, number


def _only(capture: Capture, number: int | None) -> int:
    if number is None and len(capture) > 1:
        raise UserError(f"Which call of {capture.path}?", "Add its number, as in CAPTURE:1.")
    return 1 if number is None else number


type Report = tuple[bool, Iterable[str], Callable[[], Json]]


def _calls(printer: Printer, a: Capture, m: int, b: Capture, n: int) -> Report:
    successive = a.path.resolve() == b.path.resolve() and m < n
    found = diff.compare_calls(a.call(m), b.call(n), successive=successive)
    return found.same, printer.calls(found), lambda: {"a": m, "b": n} | found.to_json()


def _captures(printer: Printer, a: Capture, b: Capture) -> Report:
    pairs = list(diff.align_captures(a, b))
    same = all(pair.same for pair in pairs)

    def value() -> Json:
        calls = [{"a": it.a, "b": it.b, "diff": it.diff and it.diff.to_json()} for it in pairs]
        return {"same": same, "summary": captures_summary(pairs), "calls": calls}

    return same, printer.captures(pairs), value


def _successions(printer: Printer, capture: Capture) -> Report:
    calls = list(diff.successions(capture))
    holds = not any(call.cache or (call.prefix and call.prefix.breaks) for call in calls)
    return holds, printer.successions(calls), lambda: {"calls": [*map(to_json, calls)]}
