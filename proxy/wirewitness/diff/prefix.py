"""Where a request stops repeating the one before it. A prompt cache ends there at the latest."""

from dataclasses import dataclass
from typing import Literal

from rapidfuzz.distance import Prefix as Common

from wirewitness.diff.content import content_of, message_changes, tool_changes
from wirewitness.diff.meaning import system_of
from wirewitness.diff.values import changes
from wirewitness.model import Message, Prompt
from wirewitness.text import count, one_line

type Place = Literal["model", "tools", "system", "messages"]


@dataclass(frozen=True, slots=True)
class Prefix:
    breaks: Place | None  # None where the earlier prompt is repeated whole.
    sentence: str
    index: int | None = None  # Of the first tool or message that differs.
    offset: int | None = None  # In the system prompt or that message's text.
    new: int = 0  # The later prompt's first message that the earlier didn't have in its place.
    extends: bool = False  # It holds all of the earlier one's messages.


def cached_prefix(a: Prompt, b: Prompt) -> Prefix:
    """Providers put tools and the system prompt before the history, and cache for each model."""
    if b.continues:
        return Prefix(None, "The server holds the history, so the request shows no prefix.")
    new = _shared(a.messages, b.messages)
    extends = new == len(a.messages)
    if found := _model(a, b) or _tools(a, b) or _system(a, b) or _history(a, b, new):
        place, where, index, offset = found
        return Prefix(place, f"The cached prefix breaks {where}.", index, offset, new, extends)
    sentence = f"The cached prefix holds: {count(len(b.messages) - new, 'new message')} after it."
    if changes(a.thinking, b.thinking):
        sentence += " The thinking switches change, at which some providers drop cached messages."
    return Prefix(None, sentence, new=new, extends=extends)


def _shared(a: tuple[Message, ...], b: tuple[Message, ...]) -> int:
    """A cache marker moves on with every call, and is no part of what is cached."""
    if b[: len(a)] == a:
        return len(a)
    pairs = enumerate(zip(a, b, strict=False))
    differing = (
        at for at, (x, y) in pairs if x is not y and (x.role, x.parts) != (y.role, y.parts)
    )
    return next(differing, min(len(a), len(b)))


type _Break = tuple[Place, str, int | None, int | None] | None


def _model(a: Prompt, b: Prompt) -> _Break:
    return ("model", "at the start: the model changes", None, None) if a.model != b.model else None


def _tools(a: Prompt, b: Prompt) -> _Break:
    if not (changed := tool_changes(a.tools, b.tools)):
        return None
    pairs = enumerate(zip(a.tools, b.tools, strict=False))
    index = next((at for at, (x, y) in pairs if x != y), min(len(a.tools), len(b.tools)))
    names = [tool.name for side in (a, b) for tool in side.tools[index : index + 1]]
    first = next((change for change in changed if change.name in names), changed[0])
    return "tools", f"at tool {index + 1}: {one_line(first.name)} is {first.kind}", index, None


def _system(a: Prompt, b: Prompt) -> _Break:
    old, new = system_of(a), system_of(b)
    if old == new:
        return None
    offset = Common.similarity(old, new)
    at = offset + len(b.system) - len(new)
    return "system", f"in the system prompt, {_around(old, new, offset)}", None, at


def _history(a: Prompt, b: Prompt, index: int) -> _Break:
    if index == len(a.messages):
        return None
    where = f"at message {index + 1} of {len(a.messages):,}"
    if index == len(b.messages):
        return "messages", f"{where}: the history now ends before it", index, None
    old, new = a.messages[index], b.messages[index]
    first = next(iter(message_changes([old], [new])), None)
    if first is None:
        return "messages", f"{where}: its ids or its spelling change", index, None
    what = f"its {first.part.replace('_', ' ')} is {first.kind}"
    if old.role != new.role:
        what = f"a message of role {new.role} takes its place"
    if first.kind != "changed":
        return "messages", f"{where} ({old.role}): {what}", index, None
    texts = ["".join(map(content_of, message.parts)) for message in (old, new)]
    offset = Common.similarity(*texts)
    return "messages", f"{where} ({old.role}), {_around(texts[0], texts[1], offset)}", index, offset


def _around(a: str, b: str, offset: int) -> str:
    old, new = (one_line(text[max(offset - 20, 0) :], 45) for text in (a, b))
    return f'at character {offset + 1:,}: "{old}" → "{new}"'
