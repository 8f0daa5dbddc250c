"""This module checks the new messages and the history that a gateway forwards."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wirewitness.auditor.compare import Difference, compare
from wirewitness.auditor.facts import Fact, Mismatch, differing
from wirewitness.auditor.passback import is_refused_for, rule_for
from wirewitness.auditor.views import cuts
from wirewitness.auditor.views.gateway.lacking import could_carry, lacks
from wirewitness.conversation import Step
from wirewitness.conversation.signs import (
    DISTINCTIVE,
    contents,
    has_content,
    parts_of,
    texts_in,
    tool_results,
)
from wirewitness.conversation.step import SentBack
from wirewitness.model import Media, Part, Text, ToolResult


def check_messages(near: Step, far: Step) -> Iterator[Fact]:
    yield from _new_messages(near, far)
    yield from _turns(near, far)
    yield from _earlier_replies(near, far)


def _new_messages(near: Step, far: Step) -> Iterator[Fact]:
    """Compare what the client's request adds with what the gateway's adds."""
    new = parts_of(near.changes.added) if near.previous or not far.previous else ()
    new = new or near.inputs
    passed = [*parts_of(far.changes.added), *far.inputs]
    texts = [text for part in passed for text in texts_in(part)]
    texts += [far.asked, far.prompt.system]
    for part in new:
        if isinstance(part, Text | ToolResult):
            yield from _text(near, far, part, passed, texts)
    # A gateway may scale an image or fetch it from its URL, so files are only counted.
    for file in _files(new)[len(_files(passed)) :]:
        if file.of_result:
            yield lacks(near, far, "file-dropped", "tool_result_media", part="tool_result")
        elif not (file.media_type or "").startswith("text/"):  # That may go as words.
            yield lacks(near, far, "file-dropped", "media", part="input")


def _files(parts: Sequence[Part]) -> list[Media]:
    return list({part.data: part for part in parts if isinstance(part, Media)}.values())


def _text(
    near: Step, far: Step, part: Text | ToolResult, passed: Sequence[Part], texts: Sequence[str]
) -> Iterator[Fact]:
    """Check that one text or result is forwarded. `twin` is the far result with the same id."""
    kind = "tool_result" if isinstance(part, ToolResult) else "input"
    results = tool_results(passed)
    twin = next((r for r in results if isinstance(part, ToolResult) and r.id == part.id), None)
    if isinstance(part, ToolResult) and part.error and twin and not twin.error:
        yield lacks(near, far, "error-flag-dropped", "tool_result_error", part=kind)
    if part.text.strip():
        is_forwarded = any(cuts.holds(text, part.text) for text in texts)
    else:  # An empty result is missed only where its call is left without one.
        is_forwarded = bool(twin) or kind == "input" or not far.orphans
    if is_forwarded:
        return
    begun = (text for text in texts if text and part.text.startswith(text[:DISTINCTIVE]))
    sent = twin.text if twin else next(begun, "")
    fact = lacks(near, far, "text-dropped", part=kind, was=len(part.text), now=len(sent))
    yield replace(fact, evidence=cuts.evidence(sent, part.text))


def _turns(near: Step, far: Step) -> Iterator[Fact]:
    """Find earlier turns that the client sent, and the gateway did not."""
    if far.previous:
        missing = _replies_dropped(far) - _replies_dropped(near)
    else:
        missing = 0 if far.prompt.continues or far.side else len(_never_forwarded(near, far))
    if missing <= 0 and not near.orphans and not _drops_a_new_result(near, far):
        missing = len(far.orphans)
    if missing > 0:
        yield lacks(near, far, "turns-dropped", part="history", pieces=missing)


def _replies_dropped(step: Step) -> int:
    """Count the dropped replies, but for a last one that the client never got whole."""
    replies = [piece.parts for piece in step.changes.dropped if piece.role == "assistant"]
    last = step.previous
    if last and last.parts in replies and not (last.whole and (last.serves or last).whole):
        return len(replies) - 1
    return len(replies)


def _drops_a_new_result(near: Step, far: Step) -> bool:
    """Tell whether a new result is gone. That leaves an orphan too, but is a finding already."""
    return len(tool_results(far.inputs)) < len(tool_results(near.inputs))


def _never_forwarded(near: Step, far: Step) -> list[str]:
    """List the earlier answers that a gateway's first call lacks, even joined, split or quoted."""
    sent = near.earlier_replies.union(*(contents(each.parts) for each in near.sent_back))
    answers = [text for kind, text in sent - far.earlier_replies if kind == "text"]
    passed = [text for kind, text in far.earlier_replies if kind == "text"]
    anywhere = "\n".join([*passed, *far.added_texts])
    return [
        answer
        for answer in answers
        if not cuts.holds(anywhere, answer) and not answer.startswith(tuple(passed))
    ]


def _earlier_replies(near: Step, far: Step) -> Iterator[Fact]:
    """Find the parts of a reply that the client sent back, and the gateway did not."""
    passed = {each.source.serves: each for each in far.sent_back}
    for sent in near.sent_back:
        forwarded = passed.get(sent.source)
        if not forwarded or far.prompt.continues or not has_content(sent.parts):
            continue
        wire = forwarded.source.parts
        never_had = {found.indexes for found in compare(wire, sent.parts) if found.loses}
        for found in compare(wire, forwarded.parts):
            if found.loses and found.indexes not in never_had:
                yield _not_forwarded(near, far, forwarded, found)


def _not_forwarded(near: Step, far: Step, forwarded: SentBack, found: Difference) -> Fact:
    """Make the fact for a part of an earlier reply that the gateway left out.

    Text and tool calls are always owed. Reasoning is owed inside a tool loop, or by a rule.
    """
    rule = rule_for(found, forwarded, forwarded.source, far)
    field = {"thinking": "thinking", "opaque": "signature"}.get(found.wire.kind)
    is_expected = field is None or (forwarded.in_loop and could_carry(near, far, field))
    is_owed = rule or is_expected or is_refused_for(far, found)
    comparison = Mismatch(found, forwarded.parts)
    fact = differing(forwarded.source, "gateway", comparison, "forwarded", near=near.number)
    return replace(fact, severity="loss" if is_owed else "note", later=far, rule=rule)
