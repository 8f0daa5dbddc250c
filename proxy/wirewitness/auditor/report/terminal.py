"""The report that a person reads."""

import os
from typing import TextIO

from rich.console import Console
from rich.text import Text

from wirewitness.auditor.report.groups import Group, safe, sections
from wirewitness.auditor.result import Audit
from wirewitness.text import count

_COLOURS = {"intact": "green", "loss": "red", "inconclusive": "yellow"}
_MOST = 12  # Entries in one section; --json has them all.


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with 1, which is our word for a loss.


def terminal(audit: Audit, file: TextIO) -> None:
    width = None if file.isatty() else 10_000  # A log wraps nothing, so that it can be searched.
    console = _Console(
        file=file, width=width, highlight=False, no_color=bool(os.environ.get("NO_COLOR"))
    )
    verdict = Text(audit.verdict.upper(), style=f"bold {_COLOURS[audit.verdict]}")
    console.print(verdict + Text(f": {safe(audit.headline)}", style="bold default"))
    losses, unchecked, rest = sections(audit)
    for group in losses[:_MOST]:
        _print_loss(console, group)
    if len(losses) > _MOST:
        console.print(f"\n… and {len(losses) - _MOST:,} more; --json lists every finding.")
    for title, groups in (("Not checked", unchecked), ("Not losses", rest)):
        if groups:
            console.print(Text(f"\n{title}", style="bold"))
        for group in groups[:_MOST]:
            console.print(Text(f"  {group.summary}"))
        if len(groups) > _MOST:
            console.print(f"  … and {len(groups) - _MOST:,} more.")
    if audit.advice or audit.transcripts:
        console.print()
    for line in audit.advice:
        console.print(Text(safe(line)), soft_wrap=True)
    if audit.transcripts:
        more = f" and {count(len(audit.transcripts) - 1, 'more file')}" * (
            len(audit.transcripts) > 1
        )
        read = f"Compared {count(audit.calls, 'call')} with {audit.transcripts[0]}{more}"
        console.print(Text(safe(read), style="dim"), soft_wrap=True)


def _print_loss(console: Console, group: Group) -> None:
    console.print(Text(f"\n{group.title}", style="bold" if group.first.accepted else "bold red"))
    console.print(Text(f"  {group.message}"))
    rows = [(name, Text(text)) for name, text in group.facts()]
    if (evidence := group.first.evidence) and evidence.kept:
        rows.append(("differs", Text(f"at character {evidence.offset + 1:,}")))
    for name, shared, rest in group.excerpts():
        style = "red" if name == "wire" else "yellow"
        rows.append((name, Text(shared) + Text("▸" * bool(shared), "dim") + Text(rest, style)))
    if place := group.first.place:
        rows.append(("file", Text(safe(str(place)))))
    for name, text in rows:
        console.print(Text.assemble((f"  {name:<9}", "dim"), text), soft_wrap=True)
