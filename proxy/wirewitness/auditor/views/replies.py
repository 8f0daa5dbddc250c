"""This module compares each reply with what one copy of the conversation holds of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from wirewitness.agents.reader import UNENDED
from wirewitness.agents.rewrites import usual_rewrite
from wirewitness.agents.transcript import Place, Turn
from wirewitness.auditor.compare import Difference, compare, content, disordered, pair_calls
from wirewitness.auditor.facts import Aside, Fact, Mismatch, differing
from wirewitness.auditor.result import Evidence
from wirewitness.auditor.views.absence import judge_absent
from wirewitness.auditor.views.saved_run import SavedRun
from wirewitness.conversation import Step
from wirewitness.conversation.signs import leaves
from wirewitness.model import Citation, Media, Part, ServerTool, Text, Thinking, ToolCall, Unknown
from wirewitness.secrets.comparing import hide

# A provider's block is recognised by its strings. Shorter ones, such as "completed", are anywhere.
_SHORTEST_STRING = 12


@dataclass(frozen=True, slots=True)
class Judgement:
    """This is what one copy shows of one reply."""

    run: SavedRun
    facts: tuple[Fact, ...]
    aside: Aside | None  # Why it shows nothing, or not all.

    @property
    def lost(self) -> set[str]:
        """Return the kinds of part that are lost, or "reply" for the whole."""
        return {fact.part for fact in self.facts if fact.severity == "loss"}


def judge_replies(run: SavedRun) -> dict[Step, Judgement]:
    judgements = {}
    for step in run.steps:
        if step.should_be_saved:
            outcomes = list(_judge(step, run))
            facts = tuple(each for each in outcomes if isinstance(each, Fact))
            aside = next((each for each in outcomes if isinstance(each, Aside)), None)
            judgements[step] = Judgement(run, facts, aside)
    return judgements


def _judge(step: Step, run: SavedRun) -> Iterator[Fact | Aside]:
    turns = run.turns_of(step)
    # An event stream may have a reply's deltas, and never the reply itself.
    if not turns or (step.whole and all(turn.stop_reason == UNENDED for turn in turns)):
        yield judge_absent(step, run)
        return
    kept = tuple(part for turn in turns for part in turn.parts)
    differences = _differences(step, kept, run)
    unsaved = _unsaved_end(step, differences) if differences else []
    for difference in differences:
        yield _judge_difference(step, difference, turns, run, at_end=difference in unsaved)
    if step.whole and not differences and turns[0].streamed:
        yield from _judge_deltas(step, turns[0], run)
    if step.whole and run.copy.where == "disk":
        yield from _judge_other_parts(step, turns[0].place, run)


def _differences(step: Step, kept: Sequence[Part], run: SavedRun) -> list[Difference]:
    for choice in step.reply.alternatives:
        if not any(difference.loses for difference in compare(choice, kept)):
            return []  # The agent took another of the choices.
    agent = run.copy.agent
    found = compare(step.parts, kept, agent.harmless if agent else None)
    if run.copy.where == "disk":
        # Only a reader knows whether a format keeps its parts in an order.
        found += disordered(step.dialect, step.parts, kept, with_order=run.has_reader)
        found += _unpaired(step, kept, run)
    return found


def _unpaired(step: Step, kept: Sequence[Part], run: SavedRun) -> Iterator[Difference]:
    """Find each tool call that has lost the id under which its result is saved."""
    for index, saved in pair_calls(step.parts, kept).items():
        call = step.parts[index]
        assert isinstance(call, ToolCall)
        renamed = saved.id and saved.id != call.id
        if renamed and call.id in run.result_ids and saved.id not in run.result_ids:
            yield Difference("unlabelled", (index,), call, saved)


def _judge_difference(
    step: Step, difference: Difference, turns: Sequence[Turn], run: SavedRun, *, at_end: bool
) -> Fact | Aside:
    """Return the fact for a difference, unless something leaves it in doubt.

    `at_end` says that only the end of the reply is missing, which is no loss if the reply was cut,
    and not yet one if the agent is still writing.
    """
    kept = [part for turn in turns for part in turn.parts]
    places = [place for turn in turns for place in turn.places or [turn.place] * len(turn.parts)]
    comparison = Mismatch(difference, kept, places, loss_if_caused=difference.nature == "added")
    fact = differing(step, run.copy.where, comparison, "saved", agent=run.name)
    fact = replace(fact, place=turns[0].place)
    if run.hides(difference.wire):
        return Aside("unchecked", "part-not-shown", {"part": difference.wire.kind})
    if not difference.loses:
        return fact
    if step.stopped_by_client and _is_beginning(difference):
        return replace(fact, severity="benign", topic="saved-until-cut")
    if at_end and not step.whole:
        return replace(fact, severity="benign", topic="saved-until-cut")
    if at_end and run.may_yet_write(step):
        return Aside("pending", "still-running")
    if not run.copy.agent and (rewrite := usual_rewrite(difference.wire, difference.kept)):
        return Aside("unchecked", "perhaps-rewritten", {"rewrite": rewrite})
    if difference.nature in ("missing", "altered"):
        if doubt := run.unknown_record_with([step.parts[i] for i in difference.indexes]):
            return doubt
        incomplete = difference.nature == "missing" or run.copy.where == "events"
        doubt = run.damage_near(step, torn_only=True)
        if doubt and incomplete and run.has_place_for(difference.wire):
            return doubt
    if difference.nature == "missing" and not run.has_place_for(difference.wire):
        return replace(fact, topic="saved-no-place")
    return fact


def _unsaved_end(step: Step, found: list[Difference]) -> list[Difference]:
    """Return the losses that are only the end of the reply: nothing after them is kept."""
    losses = [difference for difference in found if difference.loses]
    lost = {index for difference in losses for index in difference.indexes}
    kept = [i for i, part in enumerate(step.parts) if i not in lost and content(part).strip()]
    begun = [d.indexes[0] for d in losses if content(d.kept).strip() not in ("", "{}")]
    last = max([*kept, *begun], default=-1)
    return [d for d in losses if d.indexes[-1] >= last and _is_beginning(d)]


def _is_beginning(found: Difference) -> bool:
    """Tell whether what is kept is the beginning of the part.

    Agents close the brackets of a tool call that was cut, so any form of one counts.
    """
    sent, kept = content(found.wire).lstrip(), content(found.kept).strip()
    return found.wire.kind == "tool_call" or sent.startswith(kept)


def _judge_deltas(step: Step, turn: Turn, run: SavedRun) -> Iterator[Fact]:
    """Check that the deltas in an agent's event stream add up to the reply."""
    streamed = turn.streamed or ()
    sent = [part if isinstance(part, Thinking | Text) else Unknown(None) for part in step.parts]
    for difference in compare(sent, streamed):
        comparison = Mismatch(difference, streamed, loss_if_caused=difference.nature == "added")
        yield replace(differing(step, run.copy.where, comparison, "streamed"), place=turn.place)


def _judge_other_parts(step: Step, place: Place, run: SavedRun) -> Iterator[Fact | Aside]:
    """Look anywhere in the records for the parts that agents store in shapes of their own."""
    for index, part in enumerate(step.parts):
        strings = _strings(part)
        if not strings or any(map(run.mentions, strings)):
            continue
        if isinstance(part, Unknown):
            yield Aside("unchecked", "unknown-field")
        else:
            values = {"agent": run.name, "part": part.kind}
            fact = Fact(step, "loss", part.kind, "disk", "part-unsaved", values, index=index)
            yield replace(fact, evidence=Evidence.of_missing(hide(strings[0])), place=place)


def _strings(part: Part) -> list[str]:
    """Return the strings by which a part of no fixed shape would be recognised."""
    if isinstance(part, Media):
        return [part.data]
    if not isinstance(part, ServerTool | Citation | Unknown):
        return []
    return [
        text for text in leaves(part.raw) if len(text) >= _SHORTEST_STRING and not _is_name(text)
    ]


def _is_name(text: str) -> bool:
    """Tell whether a string is a name such as "web_search_result", which any record may have."""
    return text.replace("_", "").replace(".", "").isalpha() and text.isascii() and text.islower()
