"""A tool call among strings whose format we don't know: its name or id, and its arguments."""

import re
from collections.abc import Sequence
from decimal import Decimal

from wirewitness.auditor import arguments
from wirewitness.auditor.searching.haystack import Haystack, Kept, Span
from wirewitness.auditor.searching.remains import assembled, in_pieces, remains
from wirewitness.jsonio import Json
from wirewitness.model import ToolCall

_NUMBER = re.compile(r"-?\d{1,400}(?:\.\d{1,400})?(?:[eE][-+]?\d{1,3})?")


def find_call(call: ToolCall, haystack: Haystack, near: Sequence[Span]) -> Kept | None:
    """The call with those of its arguments that are there. Each mention proves one call."""
    mentions = (haystack.find(text, span) for span in near for text in (call.name, call.id) if text)
    if not (mention := next(filter(None, mentions), None)):
        return None
    haystack.take(mention)
    value = call.raw if call.arguments is None else call.arguments
    kept = _kept(value, haystack, near)
    if not any(arguments.changes(value, kept)) or _in_deltas(call, haystack, near):
        return Kept(call, mention.start)
    return Kept(ToolCall(call.id, call.name, kept or {}), mention.start)


def _kept(value: Json, haystack: Haystack, near: Sequence[Span]) -> Json:
    """A value as far as its strings and numbers are there. What is gone is None, or left out."""
    if isinstance(value, dict):
        items = ((key, _kept(item, haystack, near)) for key, item in value.items())
        return {key: item for key, item in items if item is not None}
    if isinstance(value, list):
        return [_kept(item, haystack, near) for item in value]
    text = "".join(arguments.leaves(value))
    if not text.strip() or any(_has(haystack, span, text) for span in near):
        return value
    if not isinstance(value, str):
        return _number(text, value, haystack, near)
    if in_pieces(text, haystack, near):
        return value
    found = remains(text, haystack, near)
    return found.text if found else None


def _has(haystack: Haystack, span: Span, text: str) -> bool:
    """An argument counts also where it is the whole of a string that a reply has taken."""
    strings = (string for string in haystack.within(span) if string.may_be_the_models)
    return bool(haystack.find(text, span)) or any(string.text == text for string in strings)


def _number(text: str, value: Json, haystack: Haystack, near: Sequence[Span]) -> Json:
    """The same number in another spelling, or what a float has made of it."""
    numbers = [each for span in near for each in _NUMBER.findall(haystack.free_text(span))]
    if Decimal(text) in map(Decimal, numbers):
        return value
    return next((float(each) for each in numbers if float(each) == float(text)), None)


def _in_deltas(call: ToolCall, haystack: Haystack, near: Sequence[Span]) -> bool:
    strings = [s for span in near for s in haystack.within(span) if s.may_be_the_models]
    found = call.raw and assembled(call.raw, strings)
    return bool(found and call.raw and found.text.strip() == call.raw.strip())
