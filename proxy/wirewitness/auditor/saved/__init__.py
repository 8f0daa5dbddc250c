"""The second view: each reply against what the agent saved, or printed as events."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from wirewitness.agents.transcript import Place, Turn
from wirewitness.auditor import arguments
from wirewitness.auditor.claims import Claim, severity_of, starred
from wirewitness.auditor.compare import Difference, compare, content, disordered, pair_calls
from wirewitness.auditor.conversation import Step
from wirewitness.auditor.result import WORDS, Aside, Evidence, Finding
from wirewitness.auditor.saved import damage
from wirewitness.auditor.saved.absence import judge_absent
from wirewitness.auditor.saved.records import Records
from wirewitness.model import Citation, Media, Part, ServerTool, Text, Thinking, ToolCall, Unknown

type Outcome = Claim | Finding | Aside

_DISTINCT = 12  # Characters. A shorter string may be in a file by chance.


class View:
    """What some records hold of each reply that they owe."""

    def __init__(self, steps: Sequence[Step], records: Records) -> None:
        self.records = records
        self.results: list[Claim | Finding] = []
        self.compared: set[Step] = set()
        self.open: dict[Step, Aside] = {}
        self.lacking: set[Step] = set()
        for step in (step for step in steps if step.owed):
            for outcome in _judge(step, records):
                if isinstance(outcome, Aside):
                    self.open[step] = outcome
                else:
                    self.results.append(outcome)
                    self.lacking |= {step} if outcome.severity == "loss" else set()
            if step in records.turns or step not in self.open:
                self.compared.add(step)

    def has_whole(self, step: Step, kind: str) -> bool:
        """Whether a reply's parts of this kind are kept just as they came."""
        return (
            step in self.records.turns
            and step not in self.open
            and (step, kind) not in self._changed
        )

    @cached_property
    def _changed(self) -> set[tuple[Step, str]]:
        claims = (each for each in self.results if isinstance(each, Claim))
        return {(claim.step, claim.difference.wire.kind) for claim in claims}

    @property
    def about_this_run(self) -> bool:
        return bool(self.records.turns or self.results or self.records.damage)


def _judge(step: Step, records: Records) -> Iterator[Outcome]:
    if turns := records.turns.get(step):
        yield from _judge_turns(step, turns, records)
        return
    outcome = judge_absent(step, records)
    lost = isinstance(outcome, Finding) and outcome.severity == "loss"
    partly = records.unread_turn(step) if lost else None
    yield from _judge_turns(step, [partly], records) if partly else [outcome]


def _judge_turns(step: Step, turns: list[Turn], records: Records) -> Iterator[Outcome]:
    kept, place = tuple(part for turn in turns for part in turn.parts), turns[0].place
    found = _differences(step, kept, records)
    unsaved = _unsaved_tail(step, found) if not step.whole or records.may_yet_write(step) else []
    for difference in found:
        claim = _claim(step, difference, kept, records, place)
        if records.hides(difference.wire):
            words = WORDS[difference.wire.kind]
            yield Aside("unchecked", f"this event stream leaves out {words} by design")
        elif difference in unsaved and step.whole:
            yield Aside("pending", "the agent is still running and may yet write the rest")
        elif difference in unsaved:
            remark = "the reply was cut off, and what was kept is its beginning"
            yield replace(claim, severity="benign", remark=remark)
        else:
            yield _unless_elsewhere(claim, records)
    if step.whole and not found:
        yield from _streamed(step, turns[0], records)
    if step.whole and records.where == "disk":
        yield from _extras(step, records, place)


def _differences(step: Step, kept: Sequence[Part], records: Records) -> list[Difference]:
    if any(not any(d.loses for d in compare(other, kept)) for other in step.reply.alternatives):
        return []  # The agent took another of the choices.
    found = compare(step.parts, kept, records.agent.harmless if records.agent else None)
    if records.agent and records.where == "disk":
        found += [*disordered(step.dialect, step.parts, kept), *_unpaired(step, kept, records)]
    return found


def _unpaired(step: Step, kept: Sequence[Part], records: Records) -> Iterator[Difference]:
    """A call that has lost the id under which its result is saved."""
    results = records.traces.results
    for index, saved in pair_calls(step.parts, kept).items():
        call = step.parts[index]
        if isinstance(call, ToolCall) and call.id in results and saved.id not in results:
            yield Difference("unlabelled", (index,), call, saved)


def _claim(
    step: Step, found: Difference, kept: Sequence[Part], records: Records, place: Place
) -> Claim:
    no_place = found.nature == "missing" and not records.has_place_for(found.wire)
    return Claim(
        *(step, found, kept, records.where, records.holder, severity_of(found)),
        loss_if_caused=found.nature == "added",
        remark="its format has no place for that, which looks deliberate" * no_place,
        place=place,
    )


def _unsaved_tail(step: Step, found: list[Difference]) -> list[Difference]:
    """The losses that are only the end of the reply: nothing that came after them is kept."""
    losses = [difference for difference in found if difference.loses]
    lost = {index for difference in losses for index in difference.indexes}
    kept = [i for i, part in enumerate(step.parts) if i not in lost and content(part).strip()]
    begun = [d.indexes[0] for d in losses if content(d.kept).strip() not in ("", "{}")]
    last = max([*kept, *begun], default=-1)
    return [d for d in losses if d.indexes[-1] >= last and _is_beginning(d)]


def _is_beginning(found: Difference) -> bool:
    """Agents close the brackets of a call that was cut, so any form of one counts."""
    sent, kept = content(found.wire).lstrip(), content(found.kept).strip()
    return found.wire.kind == "tool_call" or sent.startswith(kept)


def _unless_elsewhere(claim: Claim, records: Records) -> Outcome:
    """Nothing is lost that lies in a record that we don't know, or may be on a damaged line."""
    step, found = claim.step, claim.difference
    if found.nature not in ("missing", "altered"):
        return claim
    if place := records.in_unread(step, found.indexes):
        kept = replace(found, nature="harmless", reason="it is in a record that we don't know")
        return replace(claim, difference=kept, severity="benign", remark="", place=place)
    incomplete = found.nature == "missing" or records.where == "events"
    if incomplete and records.has_place_for(found.wire):
        return damage.doubt(step, records, torn_only=True) or claim
    return claim


def _streamed(step: Step, turn: Turn, records: Records) -> Iterator[Claim]:
    """In an event stream, the deltas have to add up to the final message."""
    if turn.streamed:
        sent = [part if isinstance(part, Thinking | Text) else Unknown(None) for part in step.parts]
        for found in compare(sent, turn.streamed):
            claim = _claim(step, found, turn.streamed, records, turn.place)
            yield replace(claim, holder="the streamed events add up to")


def _extras(step: Step, records: Records, place: Place) -> Iterator[Outcome]:
    """Parts that agents store in shapes of their own are looked for anywhere in the files."""
    for index, part in enumerate(step.parts):
        if not (words := _words(part)) or any(map(records.everything.mentions, words)):
            continue
        if isinstance(part, Unknown):
            yield Aside("unchecked", "it has text in a field that we don't know")
        else:
            message = f"The model sent {WORDS[part.kind]}; {records.holder} nothing of it."
            finding = Finding(step.number, "loss", part.kind, "disk", message, index=index)
            yield replace(finding, evidence=Evidence.of_missing(starred(words[0])), place=place)


def _words(part: Part) -> list[str]:
    """The strings by which a part of no fixed shape would be recognised."""
    if isinstance(part, Media):
        return [part.data]
    raw = part.raw if isinstance(part, ServerTool | Citation | Unknown) else None
    return [text for text in arguments.leaves(raw) if len(text) >= _DISTINCT and not _is_name(text)]


def _is_name(text: str) -> bool:
    return text.replace("_", "").replace(".", "").isalpha() and text.isascii() and text.islower()
