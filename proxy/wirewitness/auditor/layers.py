"""This stage names the part of the agent in which to look for a loss.

A reply is seen on the wire, on disk and in the next request. Damage only on disk was done in
saving, damage only in the request in sending, and damage in both in parsing the reply.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from wirewitness.auditor.compare import compare, content
from wirewitness.auditor.facts import Fact, Layer
from wirewitness.conversation import Step
from wirewitness.model import Part


def name_layers(facts: Sequence[Fact], saved: Collection[Step]) -> Iterator[Fact]:
    """Yield the facts, each loss with its layer where the three views show it.

    `saved` are the calls whose record on disk was compared.
    """
    losses = {(fact.step, fact.part, fact.where) for fact in facts if fact.severity == "loss"}
    for fact in facts:
        if fact.severity != "loss" or fact.layer or fact.where == "request":
            yield fact
            continue
        lost_on_disk = any((fact.step, part, "disk") in losses for part in (fact.part, "reply"))
        if fact.where == "events" and lost_on_disk:
            continue  # The fact about the disk says it.
        layer: Layer | None = None
        if lost_on_disk and _came_back_whole(fact):
            layer = "saving"
        elif lost_on_disk and (
            (fact.step, fact.part, "next_request") in losses or _came_back_alike(fact)
        ):
            layer = "parsing"
        elif not lost_on_disk and fact.where == "next_request" and fact.step in saved:
            layer = "sending"
        yield replace(fact, layer=layer)


def _as_sent_back(step: Step) -> Iterator[tuple[Part, ...]]:
    """Yield the reply's parts as each request that goes on from it has them."""
    for later in step.followers:
        if not later.prompt.continues:
            yield from (each.parts for each in later.sent_back if each.source is step)


def _came_back_whole(fact: Fact) -> bool:
    """Tell whether some request has the part whole, which proves that the agent did read it."""
    for parts in _as_sent_back(fact.step):
        lacking = {
            found.wire.kind
            for found in compare(fact.step.parts, parts)
            if found.nature != "harmless"
        }
        if parts and fact.part not in lacking and not (fact.part == "reply" and "text" in lacking):
            return True
    return False


def _came_back_alike(fact: Fact) -> bool:
    """Tell whether a request has the same damage as the disk, so that it was done before both."""
    damaged = content(fact.comparison.difference.kept) if fact.comparison else ""
    returned = (content(part) for parts in _as_sent_back(fact.step) for part in parts)
    return bool(damaged) and damaged in returned
