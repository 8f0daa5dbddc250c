"""This module checks what a gateway passes back: the reply, how it ended, and its usage."""

from collections.abc import Iterator
from dataclasses import replace

from wirewitness.auditor.compare import compare
from wirewitness.auditor.facts import Fact, Mismatch, differing, note
from wirewitness.conversation import Step
from wirewitness.model import Opaque, Part, Thinking, ToolCall


def check_reply(near: Step, far: Step) -> Iterator[Fact]:
    yield from _parts(near, far)
    yield from _ending(near, far)
    yield from _usage(near, far)


def _parts(near: Step, far: Step) -> Iterator[Fact]:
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
