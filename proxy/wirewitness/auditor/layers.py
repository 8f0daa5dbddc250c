"""Three views name the layer: a reply is on the wire, on disk, and in the next request."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wirewitness.auditor.conversation import Step
from wirewitness.auditor.result import Finding

SAVING = "persistence: the agent had it, and did not save it"
SENDING = "request building: it is on disk, and was not sent back"
PARSING = "where the reply is read, before it is saved or sent back: the SDK, a parser or a filter"
GATEWAY = "the gateway"


def name_layers(
    findings: Sequence[Finding], steps: Sequence[Step], saved: set[Step]
) -> Iterator[Finding]:
    """`saved` are the calls whose record on disk was checked."""
    by_number = {step.number: step for step in steps}
    lacking = {
        (f.call, f.part, f.where)
        for f in findings
        if f.severity != "benign" and f.index is not None
    }
    lacking |= {(f.call, f.part, f.where) for f in findings if f.severity == "loss"}
    returned = {each.source for step in steps if step.sends_back for each in step.returns}
    lost = {(f.call, f.index) for f in findings if f.cause == "field-ignored" and f.where == "disk"}
    surviving = {
        getattr(part, "field", None) or part.kind
        for step in saved
        for index, part in enumerate(step.parts)
        if (step.number, index) not in lost and (step.number, part.kind, "disk") not in lacking
    }
    for finding in findings:
        step, layer = by_number.get(finding.call), None
        if finding.severity != "loss" or not step:
            yield finding
            continue
        off_disk = not lacking.isdisjoint((step.number, p, "disk") for p in (finding.part, "reply"))
        unsent = (step.number, finding.part, "next_request") in lacking
        if finding.where == "events" and off_disk:
            continue  # The finding on disk says it.
        if finding.where == "gateway":
            layer = GATEWAY
        elif off_disk and unsent:
            layer = PARSING
        elif off_disk and step in returned:
            layer = SAVING
        elif finding.where == "next_request" and step in saved:
            layer = SENDING
        yield _worded(replace(finding, layer=layer), step, surviving)


def _worded(finding: Finding, step: Step, surviving: set[str]) -> Finding:
    """A field is "never read" only if no view of any reply has it."""
    if finding.cause != "field-ignored" or finding.index is None or not finding.explanation:
        return finding
    part = step.parts[finding.index]
    if finding.where == "gateway":
        verb = "is not passed on"
    elif finding.where == "next_request" and finding.layer != PARSING:
        verb = "is not sent back"
    elif (getattr(part, "field", None) or part.kind) in surviving:
        verb = "is left out, though other replies keep it"
    else:
        verb = "is read but never saved" if finding.layer == SAVING else "is never read"
    return replace(finding, explanation=finding.explanation.replace("is never read", verb))
