"""This stage adds causes and evidence to differences, reading only the calls that need it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from wirewitness.auditor import causes
from wirewitness.auditor.causes import WireReply, caps
from wirewitness.auditor.compare import content, unmasked
from wirewitness.auditor.evidence import evidence_of
from wirewitness.auditor.facts import Cause, Fact
from wirewitness.auditor.result import Where
from wirewitness.capture import Capture


def explain(facts: Sequence[Fact], capture: Capture) -> Iterator[Fact]:
    """Yield the facts, each suspect difference with its evidence and the known bugs that fit it.

    A difference that might have been meant becomes a loss if a known bug explains it.
    """
    suspects: dict[int, list[Fact]] = defaultdict(list)
    for fact in facts:
        if fact.comparison and (fact.severity == "loss" or fact.comparison.loss_if_caused):
            suspects[fact.step.number].append(fact)
        else:
            yield fact
    comparisons = [fact.comparison for each in suspects.values() for fact in each]
    differences = [each.difference for each in comparisons if each and each.difference.kept]
    shared_caps = caps.shared(
        unmasked(content(each.wire), content(each.kept)) for each in differences
    )
    for call in islice(capture, max(suspects, default=0)):
        if call.number in suspects:
            yield from _explain_call(suspects[call.number], WireReply(call, shared_caps))


def _explain_call(facts: Sequence[Fact], wire: WireReply) -> Iterator[Fact]:
    leaks: set[Where] = set()
    for fact in facts:
        assert fact.comparison
        difference = fact.comparison.difference
        found = causes.explain(difference, fact.comparison.kept, wire)
        if not fact.step.whole and difference.nature == "missing":
            found = [Cause("interrupted", "part")]
        if found and found[0].name == "thinking-leaks-into-text":
            if fact.where in leaks:
                continue  # It changes two parts and is one fault, which the thinking's fact has.
            leaks.add(fact.where)
        evidence, place = evidence_of(fact.comparison, wire)
        yield replace(
            fact,
            severity="loss" if found else fact.severity,
            causes=tuple(found) or fact.causes,
            evidence=evidence,
            place=place or fact.place,
        )
