"""Telling a kind of request from its headers and its shape, as a profile describes it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from wirewitness.agents.values import as_text
from wirewitness.basics.headers import Headers
from wirewitness.model import Prompt, Text, text_of


def first_header(headers: Headers, *names: str) -> str | None:
    """The value of the first of these headers that is present."""
    values = {name.lower(): value for name, value in headers}
    return next((values[name] for name in names if values.get(name)), None)


def last_words(prompt: Prompt) -> str:
    """The text with which a request ends, if it ends in text."""
    return text_of(prompt.messages[-1].parts[-1:]) if prompt.messages else ""


def _first_words(prompt: Prompt) -> str:
    parts = prompt.messages[0].parts if prompt.messages else ()
    return next((part.text for part in parts if isinstance(part, Text)), "")


def _previous_words(prompt: Prompt) -> str:
    return text_of(prompt.messages[-2].parts) if len(prompt.messages) > 1 else ""


# What a pattern can be searched for in, the cheapest first.
FEATURES: Mapping[str, Callable[[Prompt], str]] = {
    "model": lambda prompt: prompt.model or "",
    "tools": lambda prompt: " ".join(sorted(tool.name for tool in prompt.tools)),
    "first_text": _first_words,
    "last_text": last_words,
    "previous_text": _previous_words,
    "system": lambda prompt: prompt.system,
    "roles": lambda prompt: " ".join(message.role for message in prompt.messages),
    "settings": lambda prompt: as_text({**prompt.sampling, **prompt.other}),
}


@dataclass(frozen=True, slots=True)
class RequestPattern:
    """Conditions that a kind of request meets, all at once. A missing header counts as empty."""

    kind: str
    stream: bool | None
    headers: Mapping[str, re.Pattern[str]]
    features: Mapping[str, re.Pattern[str]]

    def fits(self, headers: Headers, prompt: Prompt) -> bool:
        if self.stream not in (None, prompt.stream):
            return False
        for name, pattern in self.headers.items():
            if not pattern.search(first_header(headers, name) or ""):
                return False
        return all(each.search(FEATURES[name](prompt)) for name, each in self.features.items())
