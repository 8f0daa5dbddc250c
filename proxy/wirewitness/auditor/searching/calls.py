"""A tool call among strings whose format we don't know: its name or id, and its arguments."""

import re
from collections.abc import Sequence
from decimal import Decimal

from wirewitness.auditor import arguments
from wirewitness.auditor.searching.haystack import Haystack, Kept, Span
from wirewitness.auditor.searching.remains import assembled, remains
from wirewitness.jsonio import Json
from wirewitness.model import ToolCall

_NUMBER = re.compile(r"-?\d{1,400}(?:\.\d{1,400})?(?:[eE][-+]?\d{1,3})?")


def find_call(call: ToolCall, haystack: Haystack, near: Sequence[Span]) -> Kept | None:
    """The call with those of its arguments that are there. Each mention proves one call."""
    mentions = (haystack.find(text, span) for span in near for text in (call.name, call.id) if text)
    if not (mention := next(filter(None, mentions), None)):
        return None
    haystack.take(mention)
    if _holds(haystack, near, _value(call)) or _in_deltas(call, haystack, near):
        return Kept(call, mention.start)
    given = call.arguments.items() if isinstance(call.arguments, dict) else ()
    left = {key: value for key, value in given if _holds(haystack, near, value)}
    return Kept(ToolCall(call.id, call.name, left), mention.start)


def _value(call: ToolCall) -> Json:
    return call.raw if call.arguments is None else call.arguments


def _holds(haystack: Haystack, near: Sequence[Span], value: Json) -> bool:
    leaves = filter(str.strip, arguments.leaves(value))
    return all(any(_has(haystack, span, leaf) for span in near) for leaf in leaves)


def _has(haystack: Haystack, span: Span, leaf: str) -> bool:
    """An argument counts also where it is the whole of a string that a reply has taken."""
    if haystack.find(leaf, span):
        return True
    if any(s.text == leaf and s.may_be_the_models for s in haystack.within(span)):
        return True
    if _NUMBER.fullmatch(leaf):
        return Decimal(leaf) in map(Decimal, _NUMBER.findall(haystack.free_text(span)))
    found = remains(leaf, haystack, [span])
    return bool(found and found.text.strip() == leaf.strip())


def _in_deltas(call: ToolCall, haystack: Haystack, near: Sequence[Span]) -> bool:
    strings = [s for span in near for s in haystack.within(span) if s.may_be_the_models]
    found = call.raw and assembled(call.raw, strings)
    return bool(found and call.raw and found.text.strip() == call.raw.strip())
