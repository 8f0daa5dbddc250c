"""This module compares a reply with another view of it, part by part.

Agents split and join blocks freely, so all the thinking is compared as one text, and so are the
answer and any refusal. Signatures and tool calls are matched one by one. Each difference has one of
these natures, of which the last four lose something:

harmless    only white space, a masked key, mended JSON or added arguments differ
rewritten   the agent's profile says that it always makes this change
added       all of it is there, with more around it
missing     none of it is there
altered     something else stands in its place
moved       a signed or encrypted block has changed its place among the others
unlabelled  a text has lost its phase, or a tool call its id
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from wirewitness.auditor import arguments, harmless
from wirewitness.conversation.signs import leaves, tool_calls
from wirewitness.dialects import Dialect, think_tags
from wirewitness.model import Opaque, Part, Refusal, Text, Thinking, ToolCall, text_of, thinking_of
from wirewitness.secrets import comparing
from wirewitness.secrets.masks import has_mask

type Excuse = Callable[[Part, Part], str | None]
type Nature = Literal["harmless", "rewritten", "added", "missing", "altered", "moved", "unlabelled"]
type HarmlessReason = Literal[
    "white-space", "masked", "surrounded", "mended", "defaults", "profile"
]
type Ruling = tuple[Nature, HarmlessReason | None, str]


@dataclass(frozen=True, slots=True)
class Difference:
    """This is one way in which another view departs from a reply on the wire."""

    nature: Nature
    indexes: tuple[int, ...]  # Of the wire's parts.
    wire: Part
    kept: Part | None
    reason: HarmlessReason | None = None  # Why it loses nothing.
    detail: str = ""  # The added arguments, or what the agent's profile calls its rewrite.

    @property
    def loses(self) -> bool:
        return self.nature not in ("harmless", "rewritten", "added")


def content(part: Part | None) -> str:
    """Return the text by which a part is compared, which is empty for kinds that have none."""
    match part:
        case Thinking() | Text() | Refusal():
            return part.text
        case Opaque():
            return part.data
        case ToolCall():
            return arguments.written(part)
        case _:
            return ""


def unmasked(one: str, other: str) -> tuple[str, str]:
    """Return both texts, each with the other's words where the recorder has masked a key."""
    if has_mask(one):
        one = comparing.unmask(one, other)
    if has_mask(other):
        other = comparing.unmask(other, one)
    return one, other


def compare(
    wire: Sequence[Part], kept: Sequence[Part], excuse: Excuse | None = None
) -> list[Difference]:
    """List the differences. `excuse` may name one as a change that the agent always makes."""
    if len(wire) == len(kept) and all(map(_identical, wire, kept)):
        return []
    found = [*_texts(wire, kept), *_payloads(wire, kept), *_calls(wire, kept)]
    return [_excused(difference, excuse) for difference in found] if excuse else found


def _identical(wire: Part, kept: Part) -> bool:
    if isinstance(wire, ToolCall) and isinstance(kept, ToolCall):
        return not _judge_call(wire, kept)
    return wire.kind == kept.kind and content(wire) == content(kept)


def _excused(difference: Difference, excuse: Excuse) -> Difference:
    wire, kept = difference.wire, difference.kept
    if isinstance(wire, Text | Thinking):
        wire = replace(wire, text=comparing.unmask(wire.text, content(kept)))
    if not (reason := kept and difference.loses and excuse(wire, kept)):
        return difference
    return replace(difference, nature="rewritten", reason="profile", detail=reason)


def _texts(wire: Sequence[Part], kept: Sequence[Part]) -> Iterator[Difference]:
    kept = _refusal_apart(wire, kept)
    if any(isinstance(part, Thinking) and part.inline for part in wire):
        twice = thinking_of(wire).strip() == thinking_of(kept).strip()
        split = think_tags.split(kept)  # The agent may keep the tags, or both forms.
        kept = [p for p in split if p in kept or not (twice and isinstance(p, Thinking))]
    elif thinking_of(kept) and not thinking_of(wire):  # The agent split at a tag and we did not.
        split = think_tags.split(wire)
        if thinking_of(split) and not any(found.loses for found in _texts(split, kept)):
            return
    for kind in (Thinking, Text, Refusal):
        sent = {index: part for index, part in enumerate(wire) if isinstance(part, kind)}
        blocks = [part.text for part in sent.values()]
        saved = [part.text for part in kept if isinstance(part, kind)]
        whole, other = "".join(blocks), "".join(saved)
        if whole != other and whole.strip():
            first = next(part for part in sent.values() if part.text)
            nature, reason = _judge(blocks, saved)
            counterpart = kind(other) if other else None
            yield Difference(nature, tuple(sent), replace(first, text=whole), counterpart, reason)


def _judge(blocks: list[str], saved: list[str]) -> tuple[Nature, HarmlessReason | None]:
    whole, other = "".join(blocks), "".join(saved)
    if harmless.regrouped(blocks, saved):
        return "harmless", "white-space"
    if comparing.differ_only_by_masks(whole, other):
        return "harmless", "masked"
    if has_mask(whole) or has_mask(other):
        whole, other = unmasked(whole, other)
        blocks = [whole]
    if harmless.surrounded(blocks, other):
        return "added", "surrounded"
    return "altered" if other.strip() else "missing", None


def _refusal_apart(wire: Sequence[Part], kept: Sequence[Part]) -> Sequence[Part]:
    """Return `kept` with the refusal as a part of its own, if it was kept as ordinary text."""
    refusal = "".join(part.text for part in wire if isinstance(part, Refusal)).strip()
    if not refusal or any(isinstance(part, Refusal) for part in kept):
        return kept
    text = text_of(kept)
    if refusal not in text and text_of(wire).strip():
        return kept
    others = [part for part in kept if not isinstance(part, Text)]
    if refusal not in text:
        return [*others, Refusal(text)]
    return [*others, Text(text.replace(refusal, "", 1)), Refusal(refusal)]


def _payloads(wire: Sequence[Part], kept: Sequence[Part]) -> Iterator[Difference]:
    """Yield the differences in signatures and encrypted reasoning."""
    sent = {i: part for i, part in enumerate(wire) if isinstance(part, Opaque) and part.data}
    saved = [part for part in kept if isinstance(part, Opaque) and part.data]
    unmatched = [part for part in saved if not any(_holds(part, o) for o in sent.values())]
    for index, part in sent.items():
        twin = next((other for other in saved if _holds(other, part)), None)
        if not twin:
            other = unmatched.pop(0) if unmatched else None
            yield Difference("altered" if other else "missing", (index,), part, other)
        elif other := _swapped(wire, part, kept):
            yield Difference("altered", (index,), part, other)


def _holds(kept: Opaque, wire: Opaque) -> bool:
    """Tell whether a kept value is the wire's, perhaps inside JSON or in another spelling."""
    nested = kept.data.startswith(("{", "[")) and wire.data in kept.data
    return (
        kept.data in (wire.data, *wire.alternatives)
        or nested
        or harmless.same_bytes(wire.data, kept.data)
    )


def _swapped(wire: Sequence[Part], signature: Opaque, kept: Sequence[Part]) -> Opaque | None:
    """Return another block's signature, if it stands on the thinking that this one signs."""
    sent, saved = signatures(wire), signatures(kept)
    for text, own in sent.items():
        other = saved.get(text)
        if own is signature and other and other.data != own.data:
            return other if any(other.data == each.data for each in sent.values()) else None
    return None


def signatures(parts: Sequence[Part]) -> dict[str, Opaque]:
    """Map each signed thinking text to its signature."""
    return {
        block.text: signature
        for block, signature in pairwise(parts)
        if isinstance(block, Thinking) and isinstance(signature, Opaque) and signature.signature
    }


def pair_calls(wire: Sequence[Part], kept: Sequence[Part]) -> dict[int, ToolCall]:
    """Map the index of each tool call on the wire to the kept one: by id, content or order."""
    tests: list[Callable[[ToolCall, ToolCall], object]] = [
        lambda a, b: a.id == b.id and a.arguments == b.arguments and a.name == b.name,
        lambda a, b: a.id and a.id == b.id,
        lambda a, b: a.name == b.name and a.arguments == b.arguments,
        lambda a, b: a.name == b.name,
        lambda a, b: True,
    ]
    pairs, left = dict[int, ToolCall](), tool_calls(kept)
    for test in tests:
        for index, call in enumerate(wire):
            if index in pairs or not isinstance(call, ToolCall):
                continue
            if twin := next((other for other in left if test(call, other)), None):
                pairs[index] = twin
                left.remove(twin)
    return pairs


def _calls(wire: Sequence[Part], kept: Sequence[Part]) -> Iterator[Difference]:
    pairs = pair_calls(wire, kept)
    for index, call in enumerate(wire):
        if isinstance(call, ToolCall):
            twin = pairs.get(index)
            if twin is None:
                yield Difference("missing", (index,), call, None)
            elif ruling := _judge_call(call, twin):
                nature, reason, detail = ruling
                yield Difference(nature, (index,), call, twin, reason, detail)


def _judge_call(wire: ToolCall, kept: ToolCall) -> Ruling | None:
    """Return the nature, reason and detail of a tool call's change, or None if it has none."""
    if wire.name != kept.name:
        return "altered", None, ""
    if wire.raw is not None and wire.raw == kept.raw:
        return None
    if wire.arguments is None:
        raw = (wire.raw or "").strip()
        if any(raw in text for text in (kept.raw or "", *leaves(kept.arguments))):
            return None
        said = list(leaves(kept.arguments))
        if said and all(repr(leaf)[1:-1] in raw or leaf in raw for leaf in said):
            return "harmless", "mended", ""
        return "altered", None, ""
    changes = list(arguments.changes(wire.arguments, {} if _blank(kept) else kept.arguments))
    edits = [change for change in changes if change.wire is not None]
    if not edits:
        added = ", ".join(change.path for change in changes)
        return ("harmless", "defaults", added) if added else None
    texts = [c for c in edits if isinstance(c.wire, str) and isinstance(c.kept, str)]
    if texts == edits and all(_only_masked(c.wire, c.kept) for c in texts):
        return "harmless", "masked", ""
    return "altered", None, ""


def _blank(call: ToolCall) -> bool:
    return call.arguments is None and not (call.raw or "").strip()


def _only_masked(wire: str, kept: str) -> bool:
    return wire.strip() != kept.strip() and comparing.differ_only_by_masks(wire, kept)


def disordered(
    dialect: Dialect, wire: Sequence[Part], kept: Sequence[Part], *, with_order: bool = True
) -> list[Difference]:
    """List the changes of order and labels, in dialects whose replies are lists of blocks."""
    if not dialect.ordered_blocks or wire == kept:
        return []
    moved = list(_moved(wire, kept)) if with_order else []
    return [*moved, *_unlabelled(wire, kept)]


def _moved(wire: Sequence[Part], kept: Sequence[Part]) -> Iterator[Difference]:
    """Yield the first signed or encrypted block that has changed its place among the others."""
    sent, saved = _standing(wire), _standing(kept)
    if sent.keys() == saved.keys() and len(tool_calls(wire)) == len(tool_calls(kept)):
        for index, part in enumerate(wire):
            if isinstance(part, Opaque) and sent.get(part.data) != saved.get(part.data):
                yield Difference("moved", (index,), part, part)
                return


def _standing(parts: Sequence[Part]) -> dict[str, tuple[int, int]]:
    """Map each opaque value to the number of such values, and of tool calls, before it."""
    standing, calls = dict[str, tuple[int, int]](), 0
    for part in parts:
        if isinstance(part, ToolCall):
            calls += 1
        elif isinstance(part, Opaque):
            standing.setdefault(part.data, (len(standing), calls))
    return standing


def _unlabelled(wire: Sequence[Part], kept: Sequence[Part]) -> Iterator[Difference]:
    """Yield a difference for each text that is kept without its `phase`."""
    phases = {part.phase for part in kept if isinstance(part, Text)}
    for index, part in enumerate(wire):
        if (
            isinstance(part, Text)
            and part.phase not in (None, *phases)
            and part.text in text_of(kept)
        ):
            yield Difference("unlabelled", (index,), part, replace(part, phase=None))
