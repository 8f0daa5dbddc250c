"""This checks that a later request carries a reply back as its provider asks.

Each reply is compared with what a later request has of it, as it would be with a transcript. A
difference is a loss only if a rule in rules.toml demands that part, or if the provider refused the
request for it. Where all is there, rules can still object to the place in which it stands.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from wirewitness import providers
from wirewitness.agents import Agent
from wirewitness.auditor import arguments
from wirewitness.auditor.compare import (
    Difference,
    compare,
    content,
    disordered,
    pair_calls,
    signatures,
)
from wirewitness.auditor.facts import Cause, Fact, Mismatch, differing
from wirewitness.auditor.result import Severity
from wirewitness.auditor.rules import Rule, find_rule
from wirewitness.basics.text import listed
from wirewitness.conversation import SentBack, Step
from wirewitness.conversation.signs import leaves
from wirewitness.dialects.shapes import as_text, dig
from wirewitness.model import Opaque, Part, ServerTool, Text, Thinking, ToolCall

type SavedWhole = Callable[[Step, str], bool]

# Providers name the field or the block that a refused request lacks.
_ABOUT_REASONING = re.compile(r"reasoning|thinking|thought|signature|encrypted", re.IGNORECASE)
# The providers known to store a response unless asked not to.
_STORING = ("OpenAI", "Azure OpenAI", "Azure AI", "xAI")
# A chat message may have its thinking in one of these lists and in a plain field as well.
_MIRRORED = ("reasoning_details", "thinking_blocks")
_NOTHING = Text("")  # It stands for a part that is not owed, so that the others keep their indexes.


def check_requests(
    steps: Sequence[Step], agent: Agent | None, saved_whole: SavedWhole
) -> Iterator[Fact]:
    """Yield each fact about what requests send back, once for each part of a reply.

    `saved_whole` says whether the agent saved a reply's parts of some kind just as they came.
    """
    seen: set[object] = set()
    warm_ups = {step.reply.id for step in steps if step.prompt.purpose}
    for step in steps:
        if step.side:
            continue
        for returned in step.sent_back:
            source = returned.source
            if not source.whole or (source.host, source.model) != (step.host, step.model):
                continue  # Another model or provider cannot read the reasoning.
            if step.prompt.continues:
                if step.prompt.continues not in warm_ups and _names_the_wrong_reply(step, returned):
                    values = {"named": step.prompt.continues}
                    yield Fact(
                        source, "loss", "reply", "next_request", "astray", values, later=step
                    )
                continue
            for fact in _check(step, returned, agent, saved_whole):
                if (key := (source, fact.index, fact.severity)) not in seen:
                    seen.add(key)
                    yield fact


def _check(
    step: Step, returned: SentBack, agent: Agent | None, saved_whole: SavedWhole
) -> Iterator[Fact]:
    wire, back = _since_compaction(returned.source.parts, returned.parts)
    wire, back = _without_stored(returned.source, wire, back)
    compared = compare(wire, back, agent.harmless if agent else None)
    found = [_strict_about_signed(difference, wire, back) for difference in compared]
    for difference in found + disordered(step.dialect, wire, back):
        if difference.nature not in ("harmless", "rewritten"):
            yield _fact_of(difference, step, replace(returned, parts=tuple(back)), saved_whole)
    if not any(difference.loses for difference in found):
        yield from _in_wrong_field(step, returned)
        yield from _off_its_call(step, returned)
    yield from _own_blocks(step, returned, wire, back)
    yield from _unpaired(step, returned)


def _since_compaction(
    wire: Sequence[Part], back: Sequence[Part]
) -> tuple[Sequence[Part], Sequence[Part]]:
    """Leave out what came before a compaction that goes back, since it stands for all that."""
    sent, returned = _last_compaction(wire), _last_compaction(back)
    if sent is None or returned is None:
        return wire, back
    return [_NOTHING] * sent + list(wire[sent:]), back[returned:]


def _last_compaction(parts: Sequence[Part]) -> int | None:
    found = [at for at, part in enumerate(parts) if _name_of_block(part) == "compaction"]
    return found[-1] if found else None


def _without_stored(
    source: Step, wire: Sequence[Part], back: Sequence[Part]
) -> tuple[Sequence[Part], Sequence[Part]]:
    """Leave out the reasoning that goes back by its id alone, where the server has stored it."""
    by_id = {part.item_id for part in back if isinstance(part, Thinking) and part.item_id}
    by_id -= {part.item_id for part in back if isinstance(part, Opaque)}
    if not by_id or source.prompt.other.get("store") is False:
        return wire, back
    provider = providers.of_url(_provider_call(source).exchange.url)
    if provider and provider.name not in _STORING:
        return wire, back

    def is_stored(part: Part) -> bool:
        return isinstance(part, Thinking | Opaque) and part.item_id in by_id

    owed = [_NOTHING if is_stored(part) else part for part in wire]
    return owed, [part for part in back if not is_stored(part)]


def _fact_of(
    difference: Difference, step: Step, returned: SentBack, saved_whole: SavedWhole
) -> Fact:
    """Make the fact for a difference, which a refusal or a provider's rule turns into a loss."""
    source = returned.source
    rule = _rule_or_advice(difference, returned, _provider_call(source), _provider_call(step))
    demanded = rule is not None and not rule.advice
    edited = _may_be_edited(difference) and not saved_whole(source, difference.wire.kind)
    if is_refused_for(step, difference):
        topic, is_loss = "sent-back-refused", True
    elif demanded and difference.loses and not edited:
        topic, is_loss = "sent-back", True
    elif demanded:
        topic, is_loss = "sent-back-edited", False
    elif rule:
        topic, is_loss = "sent-back-advised", False
    else:
        topic, is_loss = "sent-back" if step.outcome == "error" else "sent-back-unruled", False
    comparison = Mismatch(difference, returned.parts, loss_if_caused=demanded)
    fact = differing(source, "next_request", comparison, topic, rule=rule)
    severity: Severity = "note" if difference.loses else "benign"
    return replace(fact, severity="loss" if is_loss else severity, later=step, rule=rule)


def _provider_call(step: Step) -> Step:
    """Return the call behind a gateway, whose provider's rules are the ones that apply."""
    return step.upstream[-1] if step.upstream else step


def is_refused_for(step: Step, difference: Difference) -> bool:
    """Tell whether a refusal names the reasoning, which proves a rule on whatever host."""
    refused = step.exchange.status in (400, 422) and _ABOUT_REASONING.search(step.reply.error or "")
    return bool(refused) and isinstance(difference.wire, Thinking | Opaque)


def rule_for(
    difference: Difference, returned: SentBack, provider_call: Step, request: Step
) -> Rule | None:
    """Return the rule that demands a part in this request. Advice does not count."""
    rule = _rule_or_advice(difference, returned, provider_call, request)
    return None if rule is None or rule.advice else rule


def _rule_or_advice(
    difference: Difference, returned: SentBack, provider_call: Step, request: Step
) -> Rule | None:
    if isinstance(difference.wire, Thinking | Opaque) and _switched_off(provider_call, request):
        return None
    names = _names_of(difference, returned.source.parts, returned.parts)
    return find_rule(provider_call, request.prompt, names, in_loop=returned.in_loop)


def _switched_off(source: Step, request: Step) -> bool:
    """Tell whether thinking has been turned off since the reply, so that none of it is owed."""
    return request.prompt.thinking_mode == "off" and source.prompt.thinking_mode != "off"


def _names_of(difference: Difference, wire: Sequence[Part], back: Sequence[Part]) -> set[str]:
    """Return the names under which rules.toml may demand the part."""
    part = difference.wire
    if difference.nature == "unlabelled":
        return {"phase"}
    if not isinstance(part, Thinking):
        return {part.kind}
    names = {"thinking"}
    if any(content(wire[index]) in signatures(wire) for index in difference.indexes):
        names.add("signed")
    if not any(isinstance(other, Thinking | Opaque) and content(other) for other in back):
        names.add("summary")  # The text is for people: it counts only if the whole item is gone.
    return names


def _strict_about_signed(
    difference: Difference, wire: Sequence[Part], back: Sequence[Part]
) -> Difference:
    """Count even a trim of signed thinking as a change: the signature covers every character."""
    signed, returned = signatures(wire), signatures(back)
    if isinstance(difference.wire, Thinking) and not difference.loses and returned:
        covered = [t for t, s in signed.items() if s.field in ("signature", "thinking_blocks")]
        if any(text not in returned for text in covered) and difference.reason != "masked":
            return replace(difference, nature="altered", reason=None)
    return difference


def _may_be_edited(difference: Difference) -> bool:
    """Tell whether this could be an edit that an agent made on purpose to a call or a text."""
    wire, kept = difference.wire, difference.kept
    if isinstance(wire, ToolCall) and isinstance(kept, ToolCall):
        changes = arguments.changes(wire.arguments, kept.arguments)
        cut = wire.arguments is not None and any(map(arguments.cut_short, changes))
        return wire.name != kept.name or not cut
    return isinstance(wire, Text) and difference.nature == "altered"


def _placement_rule(step: Step, returned: SentBack, name: str) -> Rule | None:
    """Find a rule about where reasoning goes in a request.

    No such rule binds a gateway's client, because the gateway may move the reasoning.
    """
    source = returned.source
    if source.upstream or _switched_off(source, step):
        return None
    return find_rule(source, step.prompt, {name}, in_loop=returned.in_loop)


def _in_wrong_field(step: Step, returned: SentBack) -> Iterator[Fact]:
    """Find thinking that goes back whole, but in a field that the provider does not read."""
    sent, back = _thinking_fields(returned.source.parts), _thinking_fields(returned.parts)
    if not back or not back.keys().isdisjoint([*sent, *_MIRRORED]):
        return
    rule = _placement_rule(step, returned, "thinking")
    if rule and rule.field in sent:
        values = {"found": next(iter(back)), "field": rule.field}
        fact = Fact(returned.source, "loss", "thinking", "next_request", "wrong-field", values)
        yield replace(fact, index=sent[rule.field], later=step, rule=rule)


def _thinking_fields(parts: Sequence[Part]) -> dict[str | None, int]:
    """Map each field that holds readable thinking to the index of one part in it."""
    return {it.field: at for at, it in enumerate(parts) if isinstance(it, Thinking) and it.text}


def _off_its_call(step: Step, returned: SentBack) -> Iterator[Fact]:
    """Find the signature of a reply's first tool call, if it goes back on some other part."""
    wire, back = returned.source.parts, returned.parts
    index = _signature_of_first_call(wire)
    if index is None or _signature_of_first_call(back) is not None or step.dialect.ordered_blocks:
        return
    rule = _placement_rule(step, returned, "opaque")
    if rule and rule.on_its_call:
        causes = (Cause("blocks-merged-moved-or-filtered", "off-its-call"),)
        fact = Fact(returned.source, "loss", "opaque", "next_request", "off-its-call", {}, causes)
        yield replace(fact, index=index, later=step, rule=rule)


def _signature_of_first_call(parts: Sequence[Part]) -> int | None:
    call = next((at for at, part in enumerate(parts) if isinstance(part, ToolCall)), len(parts))
    following = parts[call + 1] if call + 1 < len(parts) else None
    return call + 1 if isinstance(following, Opaque) and following.signature else None


def _own_blocks(
    step: Step, returned: SentBack, wire: Sequence[Part], back: Sequence[Part]
) -> Iterator[Fact]:
    """Find the provider's own blocks that a rule asks for and the request lacks."""
    source, request = returned.source, _provider_call(step).prompt
    lacking: dict[Rule, dict[int, str]] = defaultdict(dict)
    for index, block in _lacking_blocks(wire, back):
        names = {_name_of_block(block) or ""}
        if rule := find_rule(_provider_call(source), request, names, in_loop=returned.in_loop):
            lacking[rule][index] = f"`{_type_of(block)}`"
    for rule, blocks in lacking.items():
        values = {"blocks": listed(list(dict.fromkeys(blocks.values()))), "rule": rule}
        severity: Severity = "note" if rule.advice else "loss"
        topic = "own-block-advised" if rule.advice else "own-block"
        fact = Fact(source, severity, "server_tool", "next_request", topic, values)
        yield replace(fact, index=min(blocks), later=step, rule=rule)


def _lacking_blocks(wire: Sequence[Part], back: Sequence[Part]) -> Iterator[tuple[int, ServerTool]]:
    """Yield the blocks that did not go back whole. They pair by type and order, not by id."""
    spare: dict[str, deque[ServerTool]] = defaultdict(deque)
    for part in back:
        if isinstance(part, ServerTool):
            spare[_type_of(part)].append(part)
    for index, block in enumerate(wire):
        if isinstance(block, ServerTool):
            twins = spare[_type_of(block)]
            if not (twins and _is_whole(block, twins.popleft())):
                yield index, block


def _type_of(block: ServerTool) -> str:
    return as_text(dig(block.raw, "type")) or block.name


def _name_of_block(part: Part) -> str | None:
    """Return a block's name in rules.toml. A failed compaction or a reminder has none."""
    if not isinstance(part, ServerTool):
        return None
    kind = _type_of(part)
    if kind.startswith("compaction"):
        succeeded = dig(part.raw, "content") or dig(part.raw, "encrypted_content")
        return "compaction" if succeeded else None
    if kind == "fallback":
        return kind
    return "server_tool" if kind.endswith(("_call", "_output", "_use", "_result")) else None


def _is_whole(block: ServerTool, twin: ServerTool) -> bool:
    """Tell whether a block kept all that the model reads again. Its bookkeeping may change."""
    if dig(block.raw, "encrypted_content") and not dig(twin.raw, "encrypted_content"):
        return False
    kept = set(leaves(dig(twin.raw, "content")))
    return all(text in kept for text in _read_again(block))


def _read_again(block: ServerTool) -> Iterator[str]:
    """Yield a compaction's summary, or the encrypted pages of a search's results."""
    content = dig(block.raw, "content")
    if isinstance(content, str) and _name_of_block(block) == "compaction":
        yield content
    elif isinstance(content, list):
        yield from filter(None, (as_text(dig(each, "encrypted_content")) for each in content))


def _names_the_wrong_reply(step: Step, returned: SentBack) -> bool:
    """Tell whether a request answers one reply's tool calls, and names another as the last."""
    named, own = step.prompt.continues or "", returned.source.reply.id or ""
    same_make = named.partition("_")[0] == own.partition("_")[0]  # It is no conversation's id.
    return returned.in_loop and not returned.parts and same_make and named != own


def _unpaired(step: Step, returned: SentBack) -> Iterator[Fact]:
    """Find a tool call that goes back under an id which its result does not name."""
    if not step.orphans or step.dialect.pairs_by_name:
        return
    pairs = pair_calls(returned.source.parts, returned.parts)
    answered = {result.id for result in returned.results}
    called = {part.id for part in returned.parts if isinstance(part, ToolCall)}
    orphans = [index for index, call in pairs.items() if call.id not in answered]
    rule = find_rule(returned.source, step.prompt, {"tool_call"}, in_loop=returned.in_loop)
    if orphans and answered - called and rule:
        values, causes = {"tool": pairs[orphans[0]].name}, (Cause("label-dropped", "id"),)
        fact = Fact(returned.source, "loss", "tool_call", "next_request", "two-ids", values, causes)
        yield replace(fact, index=orphans[0], later=step, rule=rule)
