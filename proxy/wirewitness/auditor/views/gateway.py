"""This module compares the two sides of a gateway, between any two dialects.

`near` is the client's call to the gateway, and `far` is the gateway's call to the provider. What
the receiving dialect has no standard field for is a note. What it could have carried is a loss.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from wirewitness.auditor.compare import Difference, compare
from wirewitness.auditor.facts import Fact, Mismatch, differing, note
from wirewitness.auditor.passback import is_refused_for, rule_for
from wirewitness.auditor.views import cuts
from wirewitness.auditor.views.notes import is_other_model, thinking_budget
from wirewitness.basics.jsonio import Json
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
from wirewitness.dialects.shapes import as_object
from wirewitness.model import (
    Media,
    Opaque,
    Part,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolResult,
    text_of,
    thinking_of,
)

_BILLING_LINE = "x-anthropic-billing-header:"  # Claude Code puts it in the system prompt.
# Each API has its own names for the levels above "high" and below "low".
_NEAREST_LEVELS = {
    ("xhigh", "high"),
    ("max", "high"),
    ("max", "xhigh"),
    ("xhigh", "max"),
    ("minimal", "low"),
}


def check_gateways(steps: Sequence[Step]) -> Iterator[Fact]:
    for far in steps:
        if near := far.serves:
            facts = [*_reply(near, far), *_ending(near, far), *_usage(near, far)]
            if not far.is_retry or near.is_retry:
                facts += _model(near, far)
                facts += _settings(near, far)
                facts += _messages(near, far)
                facts += _turns(near, far)
                facts += _earlier_replies(near, far)
            yield from (replace(fact, layer="gateway") for fact in facts)


def _reply(near: Step, far: Step) -> Iterator[Fact]:
    if not (far.whole and far is near.upstream[-1] and _was_owed_the_reply(near)):
        return
    for found in compare(_in_the_clients_names(near, far), near.parts):
        comparison = Mismatch(found, near.parts, loss_if_caused=found.nature == "added")
        fact = differing(far, "gateway", comparison, "passed-on", near=near.number)
        if found.loses and not near.dialect.carries(_bare(found.wire)):
            fact = replace(fact, severity="note", topic="passed-on-no-field")
        yield fact


def _was_owed_the_reply(near: Step) -> bool:
    """Tell whether the client should have got the whole reply.

    It should not if it hung up, if we stopped listening, or if its call failed and was sent again.
    """
    if near.whole:
        return True
    unheard = near.exchange.ending in (None, "client closed", "recorder stopped", "damaged")
    return not unheard and not near.retried_by


def _in_the_clients_names(near: Step, far: Step) -> list[Part]:
    """Return the provider's reply, with each tool under the name that the client gave it.

    A gateway renames the tools whose names the provider would refuse.
    """
    own, passed = ([tool.name for tool in step.prompt.tools] for step in (near, far))
    names = {}
    if len(own) == len(passed):
        names = {new: old for old, new in zip(own, passed, strict=True) if new not in own}
    return [
        replace(part, name=names.get(part.name, part.name)) if isinstance(part, ToolCall) else part
        for part in far.parts
    ]


def _bare(part: Part) -> Part:
    """Return the part without the name of its field, which is the other dialect's."""
    return replace(part, field=None) if isinstance(part, Thinking | Opaque) else part


def _ending(near: Step, far: Step) -> Iterator[Fact]:
    """Find an error, a cut or a token limit that the gateway passed off as a finished reply."""
    if not near.whole or far is not near.upstream[-1] or far.outcome == "in_flight":
        return
    values = {"near": near.number, "stop": near.reply.stop_reason}
    if far.outcome == "error":
        yield Fact(far, "loss", "reply", "gateway", "error-hidden", values)
    elif far.outcome == "cut" and far.exchange.ending not in ("recorder stopped", "damaged"):
        # A gateway may hang up once it has the stop reason, without waiting for the last event.
        if not (far.stopped_by_client and far.reply.stop_reason):
            yield Fact(far, "loss", "reply", "gateway", "cut-hidden", values)
    elif far.reply.out_of_tokens and not near.reply.out_of_tokens:
        yield Fact(far, "loss", "reply", "gateway", "limit-hidden", values)


def _usage(near: Step, far: Step) -> Iterator[Fact]:
    if not (near.whole and far.whole):
        return
    billed, told = far.reply.usage, near.reply.usage
    counts = {
        "input": (billed.prompt_tokens, told.prompt_tokens, [billed.input_tokens]),
        "output": (billed.output_tokens, told.output_tokens, [billed.output]),
    }
    for kind, (real, passed, also_right) in counts.items():
        if real and passed is not None and passed not in (real, *also_right):
            values = {"kind": kind, "real": real, "told": passed}
            yield note(near, "usage-differs", "reply", "gateway", "usage-forwarded", **values)


def _could_carry(near: Step, far: Step, field: str | None) -> bool:
    return field is None or near.dialect is far.dialect or field in far.dialect.request_fields


def _lacks(
    near: Step,
    far: Step,
    topic: str,
    field: str | None = None,
    part: str = "request",
    **values: Any,
) -> Fact:
    """Make the fact for something in the request that is not forwarded.

    It is a loss, unless the far dialect lacks the `field` that would have to carry it.
    """
    values["far"] = far.number
    fact = Fact(near, "loss", part, "gateway", topic, values, later=far)
    if not _could_carry(near, far, field):
        return replace(fact, severity="note", values=values | {"no_field": far.dialect.name})
    return fact


def _model(near: Step, far: Step) -> Iterator[Fact]:
    asked, passed = near.prompt.model, far.prompt.model
    if asked and passed and not near.side and is_other_model(asked, passed):
        values = {"asked": asked, "passed": passed, "far": far.number}
        yield note(near, "model-differs", "request", "gateway", "model-changed", **values)


def _settings(near: Step, far: Step) -> Iterator[Fact]:
    if far.prompt.continues:
        return  # The server may hold them from an earlier call.
    yield from _system(near, far)
    yield from _tools(near, far)
    yield from _thinking(near, far)
    if near.cache_marked and not far.cache_marked:
        yield _lacks(near, far, "markers-dropped", "cache_markers")
    elif _caches_the_history(near) and not _caches_the_history(far):
        yield _lacks(near, far, "last-marker-dropped", "cache_markers")


def _caches_the_history(step: Step) -> bool:
    """Tell whether a cache marker stands on a new message, or on the request as a whole."""
    on_the_whole = any("[" not in place for place in step.prompt.cache_markers)
    return on_the_whole or any(message.cached for message in step.prompt.messages)


def _thinking(near: Step, far: Step) -> Iterator[Fact]:
    """Find changes to the settings for thinking.

    Between two dialects, a budget may stand for an effort, and no switch at all for "off".
    """
    sent, passed = near.prompt, far.prompt
    translated, switch = near.dialect is not far.dialect, ", ".join(sent.thinking)
    modes = sent.thinking_mode, passed.thinking_mode
    budget, new_budget = thinking_budget(sent), thinking_budget(passed)
    if sent.effort and passed.effort and sent.effort != passed.effort:
        fact = _lacks(near, far, "effort-changed", was=sent.effort, now=passed.effort)
        is_nearest = translated and (sent.effort, passed.effort) in _NEAREST_LEVELS
        yield replace(fact, severity="note") if is_nearest else fact
    elif sent.effort and passed.effort:
        return
    elif modes in (("on", "off"), ("on", "default"), ("off", "on")):
        yield _lacks(near, far, "switch-dropped", switch=switch)
    elif modes == ("off", "default"):
        if not translated or thinking_of(far.parts).strip():
            yield _lacks(near, far, "switch-dropped", switch=switch)
    elif sent.effort and not (translated and passed.thinking):
        yield _lacks(near, far, "switch-dropped", "effort", switch=switch)
    elif budget and new_budget and budget != new_budget and not translated:
        yield _lacks(near, far, "budget-changed", was=budget, now=new_budget)


def _system(near: Step, far: Step) -> Iterator[Fact]:
    """Find lines of the system prompt that are not forwarded, even in a message.

    A prompt that is only reworded here and there is a note.
    """
    sent, passed = near.prompt.system, far.prompt.system
    if sent == passed:
        return
    lines = [line for line in sent.splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith(_BILLING_LINE)]
    anywhere = "\n".join([*far.added_texts, text_of(far.opening)])
    missing = [line for line in lines if not cuts.holds(anywhere, line)]
    if missing:
        fact = _lacks(near, far, "system-dropped", was=len(sent), now=len(passed))
        has_own_words = any(not cuts.holds(sent, line) for line in passed.splitlines())
        is_reworded = has_own_words and len(missing) < len(lines)
        yield replace(fact, severity="note") if is_reworded else fact


def _tools(near: Step, far: Step) -> Iterator[Fact]:
    passed = {tool.name: tool for tool in far.prompt.tools}
    if names := [tool.name for tool in near.prompt.tools if tool.name not in passed]:
        fact = _lacks(near, far, "tools-dropped", tools=", ".join(names))
        # Tools may be renamed, and a provider's own tools are not for any other.
        functions = [tool for tool in near.prompt.tools if _is_function(tool.schema)]
        yield fact if len(passed) < len(functions) else replace(fact, severity="note")
    for tool in near.prompt.tools:
        other = passed.get(tool.name)
        if other and other != tool:
            yield from _definition(near, far, tool, other)


def _definition(near: Step, far: Step, tool: Tool, passed: Tool) -> Iterator[Fact]:
    """Find a property that is gone from a tool's schema, or a description that is cut.

    A gateway may reword a description and rearrange a schema, as its provider needs them.
    """
    if missing := _properties(tool.schema) - _properties_anywhere(passed.schema):
        lost = ", ".join(sorted(missing))
        yield _lacks(near, far, "schema-cut", tool=tool.name, properties=lost)
    was, now = tool.description.strip(), passed.description.strip()
    if was != now and was.startswith(now) and not cuts.holds(far.prompt.system, was):
        yield _lacks(near, far, "description-cut", tool=tool.name, was=len(was), now=len(now))


def _is_function(schema: Json) -> bool:
    return not isinstance(schema, dict) or str(schema.get("type", "object")).lower() == "object"


def _properties(schema: Json) -> set[str]:
    """Return the names of an object's properties, and of those in its objects and lists."""
    if not isinstance(schema, dict):
        return set()
    own = as_object(schema.get("properties"))
    return set(own).union(*map(_properties, [*own.values(), schema.get("items")]))


def _properties_anywhere(value: Json) -> set[str]:
    """Return those names, and also the ones inside `anyOf`, `$defs` or any other keyword."""
    if isinstance(value, dict):
        own = as_object(value.get("properties"))
        return set(own) | _properties_anywhere(list(value.values()))
    if isinstance(value, list):
        return {name for each in value for name in _properties_anywhere(each)}
    return set()


def _messages(near: Step, far: Step) -> Iterator[Fact]:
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
            yield _lacks(near, far, "file-dropped", "tool_result_media", part="tool_result")
        elif not (file.media_type or "").startswith("text/"):  # That may go as words.
            yield _lacks(near, far, "file-dropped", "media", part="input")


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
        yield _lacks(near, far, "error-flag-dropped", "tool_result_error", part=kind)
    if part.text.strip():
        is_forwarded = any(cuts.holds(text, part.text) for text in texts)
    else:  # An empty result is missed only where its call is left without one.
        is_forwarded = bool(twin) or kind == "input" or not far.orphans
    if is_forwarded:
        return
    begun = (text for text in texts if text and part.text.startswith(text[:DISTINCTIVE]))
    sent = twin.text if twin else next(begun, "")
    fact = _lacks(near, far, "text-dropped", part=kind, was=len(part.text), now=len(sent))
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
        yield _lacks(near, far, "turns-dropped", part="history", pieces=missing)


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
    is_expected = field is None or (forwarded.in_loop and _could_carry(near, far, field))
    is_owed = rule or is_expected or is_refused_for(far, found)
    comparison = Mismatch(found, forwarded.parts)
    fact = differing(forwarded.source, "gateway", comparison, "forwarded", near=near.number)
    return replace(fact, severity="loss" if is_owed else "note", later=far, rule=rule)
