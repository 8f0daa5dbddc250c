"""These short phrases say what was lost where, and what a program said."""

import re
from collections.abc import Iterable

from wirewitness.auditor import Audit, Finding
from wirewitness.basics.text import one_line
from wirewitness.secrets.by_pattern import mask_text

QUOTE_LIMIT = 300

_PLACES = {
    "disk": "on disk",
    "next_request": "in the next request",
    "request": "on the way to the model",
    "events": "in the event stream",
    "gateway": "at the gateway",
}
_PARTS = {
    "opaque": "signature or encrypted reasoning",
    "input": "user's input",
    "request": "part of the request",
}
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_ERROR = re.compile("error|exception|panic", re.IGNORECASE)
_STACK_FRAME = re.compile(r"\s+at .*|Node\.js v.*|\W*")


def places(wheres: Iterable[str]) -> str:
    """Name places, as in "on disk and in the next request"."""
    return " and ".join(_PLACES[where] for where in dict.fromkeys(wheres))


def lost(part: str, wheres: Iterable[str]) -> str:
    return f"{_PARTS.get(part, part.replace('_', ' '))} lost {places(wheres)}"


def summary(losses: Iterable[Finding]) -> str:
    """Sum losses up, as in "thinking lost on disk; text lost in the next request"."""
    wheres: dict[str, list[str]] = {}
    for loss in losses:
        wheres.setdefault(loss.part, []).append(loss.where)
    return "; ".join(lost(part, each) for part, each in wheres.items())


def caveat(audit: Audit) -> str:
    """Say what a pass leaves out: an accepted loss, or a part that need not go back."""
    if accepted := summary(finding for finding in audit.findings if finding.accepted):
        return f"{accepted} (accepted)"
    notes = (note for note in audit.notes if note.where == "next_request")
    dropped = summary(note for note in notes if note.index is not None)
    return f"{dropped}, which no rule of the provider forbids" if dropped else ""


def error_in(*outputs: bytes) -> str:
    """Quote the end of the first output that has any, from its last line about an error."""
    for output in outputs:
        text = mask_text(_COLOUR.sub("", output.decode(errors="replace")))[0]
        lines = [line for line in text.splitlines() if not _STACK_FRAME.fullmatch(line)]
        errors = [at for at, line in enumerate(lines) if _ERROR.search(line)]
        if lines:
            last = lines[errors[-1] :] if errors else lines[-3:]
            return one_line(" ".join(line.strip() for line in last), QUOTE_LIMIT)
    return ""
