"""This module prints the report that a person reads in a terminal."""

import os
from collections import Counter
from typing import TextIO

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from wirewitness.auditor.facts import NOTES
from wirewitness.auditor.report.groups import Group, safe, sections
from wirewitness.auditor.result import Audit
from wirewitness.basics.text import count, listed

_COLOURS = {"intact": "green", "loss": "red", "inconclusive": "yellow"}
# So that a long run's report fits a screen: losses in full, further ones by title, and other lines.
_IN_FULL, _BY_TITLE, _LINES = 3, 6, 10


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with 1, which is our word for a loss.


def print_report(audit: Audit, file: TextIO, verbose: bool) -> None:
    """Print the verdict, the losses, and then the notes."""
    width = None if file.isatty() else 10_000  # A log wraps nothing, so that it can be searched.
    console = _Console(
        file=file, width=width, highlight=False, no_color=bool(os.environ.get("NO_COLOR"))
    )
    verdict = Text(audit.verdict.upper(), style=f"bold {_COLOURS[audit.verdict]}")
    console.print(verdict + Text(f": {safe(audit.headline)}", style="bold default"))
    losses, unchecked, notes, harmless = sections(audit)
    _print_losses(console, losses, verbose)
    _print_list(console, "Not checked", unchecked, verbose)
    _print_list(console, "Notes", _one_by_one(notes) if verbose else notes, verbose)
    if verbose:
        _print_list(console, "Harmless", harmless, verbose)
    closing = [Text(safe(line)) for line in audit.advice]
    if harmless and not verbose:
        closing.append(Text(_counted(audit), style="dim"))
    if audit.transcripts:
        closing.append(Text(safe(_compared(audit)), style="dim"))
    if closing:
        console.print()
    for line in closing:
        console.print(line, soft_wrap=True)


def _print_losses(console: Console, losses: list[Group], verbose: bool) -> None:
    in_full = len(losses) if verbose else _IN_FULL
    for group in losses[:in_full]:
        _print_loss(console, group)
    if rest := losses[in_full:]:
        console.print()
        for group in rest[:_BY_TITLE]:
            console.print(Text.assemble((group.title, "bold red"), f" ({group.when})"))
        console.print(Text(f"--verbose shows all {len(losses):,} in full.", style="dim"))


def _print_loss(console: Console, group: Group) -> None:
    console.print(Text(f"\n{group.title}", style="bold" if group.first.accepted else "bold red"))
    console.print(Text(f"  {group.message}"))
    rows = [(name, Text(text)) for name, text in (("when", group.when), *group.facts())]
    if (evidence := group.first.evidence) and evidence.kept and evidence.wire:
        rows.append(("differs", Text(f"at character {evidence.offset + 1:,}")))
    for (name, shared, rest), style in zip(group.excerpts(), ("red", "yellow"), strict=False):
        mark = Text("▸" if shared else "", "dim")
        rows.append((name, Text(shared) + mark + Text(rest, style)))
    if place := group.first.place:
        rows.append(("file", Text(safe(str(place)))))
    for name, text in rows:
        console.print(Text.assemble((f"  {name:<9}", "dim"), text), soft_wrap=True)


def _one_by_one(notes: list[Group]) -> list[Group]:
    """Split the groups so that each note with a cause gets a line of its own."""
    groups = []
    for group in notes:
        groups += [Group((each,)) for each in group.findings] if group.first.cause else [group]
    return groups


def _print_list(console: Console, title: str, groups: list[Group], verbose: bool) -> None:
    if not groups:
        return
    console.print(Text(f"\n{title}", style="bold"))
    shown = groups if verbose else groups[:_LINES]
    for group in shown:
        line = Text(group.summary)
        if group.first.cause in NOTES:
            when = (
                f"{group.first.cause}, {group.when}" if len(group.calls) == 1 else group.first.cause
            )
            line.append(f" ({when})", style="dim")
        console.print(Padding(line, (0, 0, 0, 2), expand=False))
    if len(shown) < len(groups):
        console.print(f"  … and {len(groups) - len(shown):,} more; --verbose lists them.")


def _counted(audit: Audit) -> str:
    statuses = Counter(check.status for check in audit.checks if not check.serves)
    benign = sum(finding.severity == "benign" for finding in audit.findings)
    others = benign - statuses["side"] - statuses["retried"]
    kinds = [
        (statuses["side"], "side call"),
        (statuses["retried"], "retried attempt"),
        (others, "harmless difference"),
    ]
    return f"Also {listed([count(*kind) for kind in kinds if kind[0] > 0])}; see --verbose."


def _compared(audit: Audit) -> str:
    first, *others = audit.transcripts
    more = f" and {count(len(others), 'more file')}" if others else ""
    return f"Compared {count(audit.calls, 'call')} with {first}{more}"
