"""Printing for every command: tables, a pager and JSON lines. It is light, so commands start fast.

Only `say` makes text safe. Recorded text goes through `text.printable` or `one_line` first.
"""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain
from typing import Any
from unicodedata import combining, east_asian_width

import click

from wirewitness.basics import jsonio
from wirewitness.basics.text import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead.")


def print_json(value: jsonio.Json) -> None:
    """Print a value as one line of JSON, and flush it."""
    data = jsonio.dumps(value)
    if sys.stdout.isatty():  # JSON may leave C1 controls bare, and a terminal obeys them.
        import json

        data = json.dumps(jsonio.loads(data), separators=(",", ":")).encode()
    sys.stdout.flush()
    sys.stdout.buffer.write(data + b"\n")
    sys.stdout.buffer.flush()


def styled(text: str, **style: Any) -> str:
    """Style text for stdout with `click.style`, unless colour is not wanted there."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return text if plain or not text or not sys.stdout.isatty() else click.style(text, **style)


def echo(text: str, end: str = "\n") -> None:
    click.echo(text + end, nl=False)


def say(message: str) -> None:
    """Print a message on stderr, with its control characters spelt out."""
    click.echo(printable(message), err=True)


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def page(lines: Iterable[str]) -> None:
    """Print lines, through the user's pager once they overflow a terminal."""
    rest, shown, rows = iter(lines), [], 0
    if sys.stdout.isatty() and sys.stdin and sys.stdin.isatty():
        columns, height = shutil.get_terminal_size()
        for line in rest:
            shown.append(line)
            rows += sum(1 + len(row) // columns for row in click.unstyle(line).split("\n"))
            if rows >= height:
                return click.echo_via_pager(_encodable(f"{it}\n") for it in chain(shown, rest))
    for some in batched(chain(shown, rest), 100):
        echo("\n".join(some))
    return None


def wrapped(text: str) -> str:
    import textwrap

    return textwrap.fill(text, min(shutil.get_terminal_size().columns, 100))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Aligned lines. A heading that starts with ">" marks a column of numbers."""
    right = [heading.startswith(">") for heading in headings]
    body = [[styled(heading.lstrip(">"), bold=True) for heading in headings], *rows]
    widths = [max(map(_width, column)) for column in zip(*body, strict=True)]
    for row in body:
        yield "  ".join(map(_padded, row, widths, right)).rstrip()


def _padded(cell: str, width: int, right: bool) -> str:
    padding = " " * (width - _width(cell))
    return padding + cell if right else cell + padding


def _width(cell: str) -> int:
    text = click.unstyle(cell) if "\x1b" in cell else cell
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(it) in "WF" else 1 for it in text if not combining(it))
