"""Parts of no fixed shape, such as citations, which each agent stores in a way of its own."""

import re
from collections.abc import Iterable, Sequence

from wirewitness.agents.generic import strings
from wirewitness.agents.log import LogEntry
from wirewitness.agents.transcript import WireCall
from wirewitness.model import Citation, Media, ServerTool, Unknown

_URL = re.compile(r"https?://[^\s\"'<>]+")


def shapeless_strings(calls: Sequence[WireCall]) -> frozenset[str]:
    """The strings by which such parts of the replies would be recognised."""
    found: set[str] = set()
    for part in (part for call in calls for part in call.reply.parts):
        if isinstance(part, Media):
            found.add(part.data)
        elif isinstance(part, Citation | ServerTool | Unknown):
            found.update(strings(part.raw))
    return frozenset(found)


def mentioned(wanted: frozenset[str], entries: Iterable[LogEntry]) -> frozenset[str]:
    """Those that the records have as a value, as a link in one, or as the data of a URL."""
    found: set[str] = set()
    for _, record in entries if wanted else []:
        for text in strings(record):
            links = _URL.findall(text)
            found.update(wanted.intersection((text, text.strip(), *links)))
            found.update(wanted.intersection(link.rstrip(").,;]") for link in links))
            if text.startswith("data:"):
                found.update(wanted.intersection([text.partition(",")[2]]))
    return frozenset(found)
