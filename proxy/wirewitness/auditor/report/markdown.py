"""This report is for pasting into an issue, so it has no key, system prompt or local folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from wirewitness.auditor.report.groups import Group, safe, sections
from wirewitness.auditor.result import Audit
from wirewitness.basics.text import count

_SPECIAL = re.compile(r"[\\`*_<>\[\]|~&@#!$]")


def markdown(audit: Audit) -> str:
    from importlib.metadata import version  # It is slow to import.

    losses, unchecked, notes, _ = sections(audit)
    lines = [
        "### wirewitness audit",
        "",
        f"**{audit.verdict.upper()}:** {escaped(audit.headline)}",
    ]
    models = escaped(
        ", ".join(dict.fromkeys(c.model for c in audit.checks if c.model)) or "a model"
    )
    for group in losses:
        lines += _loss(group)
    for title, groups in (("Not checked", unchecked), ("Notes", notes)):
        if groups:
            lines += ["", f"#### {title}", "", *(f"- {escaped(each.summary)}" for each in groups)]
    tool = f"wirewitness {version('wirewitness')}"
    lines += ["", f"{count(audit.calls, 'call')} to {models}, audited by {tool}."]
    text = "\n".join(lines) + "\n"
    for path in audit.transcripts:
        text = text.replace(escaped(str(path)), escaped(path.name))
    return text


def _loss(group: Group) -> Iterator[str]:
    yield from ("", f"#### {escaped(group.title.capitalize())}", "", escaped(group.message), "")
    for name, text in group.facts():
        yield f"- **{name.capitalize()}:** {text if name == 'rule' else escaped(text)}"
    if place := group.first.place:
        yield f"- **File:** {escaped(str(place).replace(str(place.path), Path(place.path).name))}"
    if (evidence := group.first.evidence) and evidence.kept and evidence.wire:
        yield f"- **Differs** at character {evidence.offset + 1:,}, marked ▸"
    if rows := [
        f"{n:<8}{shared}{'▸' if shared else ''}{rest}" for n, shared, rest in group.excerpts()
    ]:
        yield from ("", *fenced(rows))


def fenced(rows: list[str]) -> list[str]:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`*", "".join(rows)))))
    return [f"{fence}text", *rows, fence]


def escaped(text: str) -> str:
    """Escape recorded text, so that it cannot become a link, a mention or a tag."""
    pieces = re.split(r"(`[\w.<>{}]+`)", safe(text))
    pieces[::2] = [_SPECIAL.sub(r"\\\g<0>", piece) for piece in pieces[::2]]
    return "".join(pieces)
