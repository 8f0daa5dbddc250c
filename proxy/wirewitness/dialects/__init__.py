"""The APIs that we read and write. A dialect is told by path and body shape, never by host."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from wirewitness.dialects.base import Decoder, Dialect
from wirewitness.dialects.encoding import Encoded, Sends, Style
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.reader import ReplyReader
from wirewitness.dialects.shapes import as_text, dig
from wirewitness.errors import UserError
from wirewitness.jsonio import Json, loads

__all__ = [
    "Decoder",
    "Dialect",
    "Encoded",
    "Fold",
    "ReplyReader",
    "Sends",
    "Style",
    "all_dialects",
    "by_path",
    "ends_turn",
    "for_path",
    "named",
    "recognise",
]

# Each is imported when the search reaches it, so that a command starts quickly.
_BUILT_IN = (
    "openai_chat:OpenAIChat",
    "anthropic:Anthropic",
    "openai_responses:OpenAIResponses",
    "gemini:Gemini",
    "ollama:Ollama",
    "bedrock_converse:BedrockConverse",
    "bedrock_invoke:BedrockInvoke",
)

_LAST_TYPES = r"response\.(?:completed|done|failed|incomplete|cancelled)|error"
_LAST_EVENT = re.compile(f'"(?:{_LAST_TYPES})"'.encode())


@cache
def _built_in(name: str) -> Dialect:
    module, _, kind = name.partition(":")
    dialect: Dialect = getattr(import_module(f"{__name__}.{module}"), kind)()
    return dialect


@cache
def _added() -> tuple[Dialect, ...]:
    """Other packages' dialects. The search is slow, so it waits until none of ours will do."""
    from importlib.metadata import entry_points

    return tuple(point.load()() for point in entry_points(group="wirewitness.dialects"))


def all_dialects() -> Iterator[Dialect]:
    yield from map(_built_in, _BUILT_IN)
    yield from _added()


def for_path(url: str) -> Dialect | None:
    """The dialect that a URL's path points to, for a request already known to be a model call."""
    return next((each for each in all_dialects() if each.serves(url)), None)


def by_path(url: str) -> bool:
    """Could a request to this URL be a model call?"""
    return for_path(url) is not None


def recognise(url: str, body: Json) -> Dialect | None:
    """The dialect of a request or of a WebSocket message, or None if it is no model call."""
    if not isinstance(body, dict):
        return None
    return next(
        (each for each in all_dialects() if each.serves(url) and each.fits(url, body)), None
    )


def ends_turn(message: bytes) -> bool:
    """Is this WebSocket message the last of a reply? Deltas are told without parsing them."""
    if not _LAST_EVENT.search(message):
        return False
    try:
        return bool(re.fullmatch(_LAST_TYPES, as_text(dig(loads(message), "type"))))
    except ValueError:
        return False


def named(name: str) -> Dialect:
    if found := next((each for each in all_dialects() if each.name == name), None):
        return found
    known = ", ".join(each.name for each in all_dialects())
    raise UserError(f"There is no dialect called {name!r}.", f"Choose from: {known}.")
