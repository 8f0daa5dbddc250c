"""Where a request stops repeating the one before it. A prompt cache ends there at the latest."""

from dataclasses import dataclass

from wirewitness import cache
from wirewitness.basics.text import count
from wirewitness.dialects import Caching, Dialect
from wirewitness.model import Message, Prompt

HELD = "The server holds the history. Only what was sent is compared."


@dataclass(frozen=True, slots=True)
class Prefix:
    breaks: str | None  # The place, such as "tools"; None where all of the earlier is repeated.
    sentence: str
    index: int | None = None  # Of the first tool or message that differs.
    offset: int | None = None  # In the text that differs.
    new: int = 0  # The later prompt's first message that the earlier didn't have in its place.
    extends: bool = False  # It holds all of the earlier one's messages.


def cached_prefix(a: Prompt, b: Prompt, dialect: Dialect | None) -> Prefix:
    new = 0 if b.continues else _shared(a.messages, b.messages)
    extends = not b.continues and new == len(a.messages)
    if change := cache.first_change(a, b, dialect.caching if dialect else Caching()):
        sentence = f"The cached prefix breaks: {cache.describe_change(change)}."
        return Prefix(change.place, sentence, change.index, change.offset, new, extends)
    if a.continues or b.continues:
        return Prefix(None, HELD)
    added = count(len(b.messages) - len(a.messages), "new message")
    if not extends:
        added = f"a block appended to message {new + 1}"
    elif len(a.messages) == len(b.messages):
        added = "nothing new"
    return Prefix(None, f"The cached prefix holds, with {added}.", new=new, extends=extends)


def _shared(a: tuple[Message, ...], b: tuple[Message, ...]) -> int:
    """A cache marker moves on with every call, and is no part of what is cached."""
    for index, (old, new) in enumerate(zip(a, b, strict=False)):
        if old is not new and (old.role, old.parts) != (new.role, new.parts):
            return index
    return min(len(a), len(b))
