"""Checking that citations and other parts of no fixed shape were saved.

Each agent stores them in a way of its own, so we only look for their strings in its records.
"""

import re
from collections.abc import Iterable, Sequence

from wirewitness.agents.generic import strings
from wirewitness.agents.log import LogEntry
from wirewitness.agents.transcript import WireCall
from wirewitness.model import Citation, Media, ServerTool, Unknown

_URL = re.compile(r"https?://[^\s\"'<>]+")


def shapeless_strings(calls: Sequence[WireCall]) -> frozenset[str]:
    """The strings in the replies' citations, media, server tools and unknown parts."""
    found: set[str] = set()
    for part in (part for call in calls for part in call.reply.parts):
        if isinstance(part, Media):
            found.add(part.data)
        elif isinstance(part, Citation | ServerTool | Unknown):
            found.update(strings(part.raw))
    return frozenset(found)


def mentioned(wanted: frozenset[str], entries: Iterable[LogEntry]) -> frozenset[str]:
    """The wanted strings that some record has: as a value, as a link, or in a data URL."""
    if not wanted:
        return frozenset()
    found: set[str] = set()
    for _, record in entries:
        for text in strings(record):
            links = _URL.findall(text)
            found.update(wanted.intersection((text, text.strip(), *links)))
            found.update(wanted.intersection(link.rstrip(").,;]") for link in links))
            if text.startswith("data:"):
                found.update(wanted.intersection([text.partition(",")[2]]))
    return frozenset(found)
