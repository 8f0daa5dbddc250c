"""The third view: does a later request carry the reply back as its provider asks?"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from wirewitness.auditor import arguments
from wirewitness.auditor.claims import Claim
from wirewitness.auditor.compare import (
    Difference,
    compare,
    content,
    disordered,
    pair_calls,
    signatures,
)
from wirewitness.auditor.conversation import Return, Step
from wirewitness.auditor.result import Finding
from wirewitness.auditor.rules import demanding
from wirewitness.model import Opaque, Part, Text, Thinking, ToolCall
from wirewitness.text import one_line

_UNRULED = "it is left out or changed, and no rule of this provider forbids that"
_EDITED = "it is edited, perhaps on purpose"


def check_requests(
    steps: Sequence[Step], behind: dict[Step, Step], saved_whole: Callable[[Step, str], bool]
) -> Iterator[Claim | Finding]:
    """`behind` gives, for a call to a gateway, the gateway's own call to the provider.

    `saved_whole` says whether the agent saved a reply's parts of some kind just as they came.
    """
    seen, warm_ups = set[object](), {step.reply.id for step in steps if step.prompt.purpose}
    for step in (step for step in steps if not step.side):
        for returned in step.returns:
            source = returned.source
            if not source.whole or (source.host, source.model) != (step.host, step.model):
                continue  # Another model or provider cannot read the reasoning.
            if not step.sends_back:
                if step.prompt.continues not in warm_ups and _leads_astray(step, returned):
                    yield _astray(step, returned)
                continue
            for claim in _claims(step, returned, behind.get(source, source), saved_whole):
                if (key := (source, claim.difference.indexes, claim.severity)) not in seen:
                    seen.add(key)
                    yield claim
            if source not in seen and (finding := _unpaired(step, returned)):
                seen.add(source)
                yield finding


def _claims(
    step: Step, returned: Return, provider_call: Step, saved_whole: Callable[[Step, str], bool]
) -> Iterator[Claim]:
    source, wire, back = returned.source, returned.source.parts, returned.parts
    found = [_strict(difference, wire, back) for difference in compare(wire, back)]
    found += disordered(step.dialect, wire, back)
    switched_off = step.prompt.thinking_mode == "off" != source.prompt.thinking_mode
    for difference in found:
        if difference.nature == "harmless":
            continue
        rule = demanding(provider_call, names_of(difference, wire, back), in_loop=returned.in_loop)
        if switched_off and isinstance(difference.wire, Thinking | Opaque):
            rule = None
        edited = _may_be_edited(difference) and not saved_whole(source, difference.wire.kind)
        omitted = difference.loses and not edited
        yield Claim(
            *(source, difference, back, "next_request", f"call {step.number} sends back"),
            severity="loss" if rule and omitted else "note",
            loss_if_caused=bool(rule),
            remark=_UNRULED if not rule else "" if omitted else _EDITED,
            next_call=step.number,
            rule=str(rule) if rule else None,
        )


def names_of(difference: Difference, wire: Sequence[Part], back: Sequence[Part]) -> set[str]:
    """The names under which rules.toml may demand the part."""
    part = difference.wire
    if difference.nature == "unlabelled":
        return {"phase"}
    if not isinstance(part, Thinking):
        return {part.kind}
    names = {"thinking"}
    if any(content(wire[index]) in signatures(wire) for index in difference.indexes):
        names.add("signed")
    if not any(isinstance(other, Thinking | Opaque) for other in back):
        names.add("summary")  # The text is for people: it counts only if the whole item is gone.
    return names


def _strict(difference: Difference, wire: Sequence[Part], back: Sequence[Part]) -> Difference:
    """A signature covers every character, so signed thinking may not even be trimmed."""
    signed, returned = signatures(wire), signatures(back)
    if isinstance(difference.wire, Thinking) and not difference.loses and returned:
        covered = [t for t, s in signed.items() if s.field in ("signature", "thinking_blocks")]
        if any(text not in returned for text in covered) and "masked" not in difference.reason:
            return replace(difference, nature="altered", reason="")
    return difference


def _may_be_edited(difference: Difference) -> bool:
    """Agents edit a call or an answer on purpose, and then save it that way too."""
    wire, kept = difference.wire, difference.kept
    if isinstance(wire, ToolCall) and isinstance(kept, ToolCall):
        changes = arguments.changes(wire.arguments, kept.arguments)
        cut = wire.arguments is not None and any(map(arguments.cut_short, changes))
        return wire.name != kept.name or not cut
    return isinstance(wire, Text) and difference.nature == "altered"


def _leads_astray(step: Step, returned: Return) -> bool:
    """Whether a request answers one reply's tool calls, and names another reply as the last."""
    named, own = step.prompt.continues or "", returned.source.reply.id or ""
    same_make = named.partition("_")[0] == own.partition("_")[0]  # It is no conversation's id.
    return returned.in_loop and not returned.parts and same_make and named != own


def _astray(step: Step, returned: Return) -> Finding:
    return Finding(
        *(returned.source.number, "loss", "reply", "next_request"),
        message=f"Call {step.number} answers this reply's tool calls, and asks the server to go on "
        f"from another reply, {one_line(step.prompt.continues or '')}.",
        explanation="the id of the previous reply does not lead to it",
        next_call=step.number,
    )


def _unpaired(step: Step, returned: Return) -> Finding | None:
    """A tool call that goes back under an id which no result names, beside a result of no call."""
    pairs = pair_calls(returned.source.parts, returned.parts)
    answered = {result.id for result in returned.results}
    called = {part.id for part in returned.parts if isinstance(part, ToolCall)}
    orphans = [index for index, call in pairs.items() if call.id not in answered]
    if not (orphans and answered - called) or step.dialect in ("gemini", "ollama"):
        return None  # Those two pair a call and its result by name and order.
    if not (rule := demanding(returned.source, {"tool_call"}, in_loop=returned.in_loop)):
        return None
    name = one_line(pairs[orphans[0]].name)
    return Finding(
        *(returned.source.number, "loss", "tool_call", "next_request"),
        message=f"Call {step.number} sends back the call to {name} and its result under two ids.",
        cause="label-dropped",
        explanation="a tool call no longer pairs with its result",
        index=orphans[0],
        next_call=step.number,
        rule=str(rule),
    )
