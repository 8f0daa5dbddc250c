"""The APIs that we read and write. A dialect is told by path and body shape, never by host."""

import re
from collections.abc import Iterator
from functools import cache

from wirewitness.dialects.anthropic import Anthropic
from wirewitness.dialects.base import Decoder, Dialect
from wirewitness.dialects.bedrock_converse import BedrockConverse
from wirewitness.dialects.bedrock_invoke import BedrockInvoke
from wirewitness.dialects.encoding import Encoded, Style
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.gemini import Gemini
from wirewitness.dialects.ollama import Ollama
from wirewitness.dialects.openai_chat import OpenAIChat
from wirewitness.dialects.openai_responses import OpenAIResponses
from wirewitness.dialects.reader import ReplyReader
from wirewitness.dialects.shapes import as_text, dig
from wirewitness.errors import UserError
from wirewitness.jsonio import Json, loads

__all__ = [
    "BUILT_IN",
    "Decoder",
    "Dialect",
    "Encoded",
    "Fold",
    "ReplyReader",
    "Style",
    "by_path",
    "ends_turn",
    "for_path",
    "named",
    "recognise",
]

BUILT_IN: tuple[Dialect, ...] = (
    OpenAIChat(),
    OpenAIResponses(),
    Anthropic(),
    Gemini(),
    BedrockConverse(),
    BedrockInvoke(),
    Ollama(),
)

_LAST_TYPES = r"response\.(?:completed|done|failed|incomplete|cancelled)|error"
_LAST_EVENT = re.compile(f'"(?:{_LAST_TYPES})"'.encode())


@cache
def _added() -> tuple[Dialect, ...]:
    """Other packages' dialects. The search is slow, so it waits until none of ours will do."""
    from importlib.metadata import entry_points

    return tuple(point.load()() for point in entry_points(group="wirewitness.dialects"))


def _all() -> Iterator[Dialect]:
    yield from BUILT_IN
    yield from _added()


def for_path(url: str) -> Dialect | None:
    """The dialect that a URL's path points to, for a request already known to be a model call."""
    return next((each for each in _all() if each.serves(url)), None)


def by_path(url: str) -> bool:
    """Could a request to this URL be a model call?"""
    return for_path(url) is not None


def recognise(url: str, body: Json) -> Dialect | None:
    """The dialect of a request or of a WebSocket message, or None if it is no model call.

    With None for the body, only a path that no other kind of service uses gets an answer.
    """
    if body is None:
        found = for_path(url)
        return found if found and found.is_surely(url) else None
    if not isinstance(body, dict):
        return None
    return next((each for each in _all() if each.serves(url) and each.fits(url, body)), None)


def ends_turn(message: bytes) -> bool:
    """Is this WebSocket message the last of a reply? Deltas are told without parsing them."""
    if not _LAST_EVENT.search(message):
        return False
    try:
        return bool(re.fullmatch(_LAST_TYPES, as_text(dig(loads(message), "type"))))
    except ValueError:
        return False


def named(name: str) -> Dialect:
    if found := next((each for each in _all() if each.name == name), None):
        return found
    known = ", ".join(each.name for each in _all())
    raise UserError(f"There is no dialect called {name!r}.", f"Choose from: {known}.")
