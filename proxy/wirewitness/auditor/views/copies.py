"""This module reconciles the copies of a conversation. Where they disagree, nothing is proved."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from wirewitness.auditor.facts import Aside, Fact
from wirewitness.auditor.views.inputs import check_inputs
from wirewitness.auditor.views.replies import Judgement
from wirewitness.auditor.views.saved_run import SavedRun
from wirewitness.conversation import Step


def main_run(runs: Sequence[SavedRun]) -> SavedRun | None:
    """Pick the copy that a profile names, or else the one that holds most of the run."""
    return max(runs, key=lambda run: (bool(run.name), len(run.pairing.pairs)), default=None)


def agree_on_inputs(runs: Sequence[SavedRun]) -> tuple[list[Fact], dict[Step, Aside]]:
    """Return the facts about inputs, and the calls on which the copies disagree.

    A loss that another copy denies is left out of the facts, and its call is set aside.
    """
    if not (main := main_run(runs)):
        return [], {}
    found = {run: list(check_inputs(run)) for run in runs if run.name == main.name}
    lost = {run: {(f.step, f.part) for f in found[run] if f.severity == "loss"} for run in found}
    doubts: dict[Step, Aside] = {}
    for run, losses in lost.items():
        for step, part in losses:
            for other in found:
                if (step, part) not in lost[other] and _has_inputs(other, step, part):
                    places = {"one": _place(step, run), "other": _place(step, other)}
                    doubts[step] = Aside("unchecked", "copies-disagree", places)
    reported = {(fact.step, fact.part) for fact in found[main]}
    facts = list(found[main])
    for run in found:  # What the main copy has no place for, another may show.
        facts += (
            f for f in found[run] if f.severity == "loss" and (f.step, f.part) not in reported
        )
        reported |= lost[run]
    return [f for f in facts if f.severity != "loss" or f.step not in doubts], doubts


def _has_inputs(run: SavedRun, step: Step, part: str) -> bool:
    """Tell whether a copy can deny a loss. One with no tool's result cannot deny a cut in one."""
    role = "user" if part == "input" else "tool"
    turns = (turn for thread in run.copy.threads for turn in thread.turns)
    return step in run.pairing.pairs and any(turn.role == role for turn in turns)


def agree_on_replies(tables: Sequence[Mapping[Step, Judgement]]) -> dict[Step, Judgement]:
    """Return one judgement for each reply. The copies are all on disk, or all event streams."""
    if not tables:
        return {}
    agreed = {}
    for step in tables[0]:
        judgements = [table[step] for table in tables]
        judgement = _agree(step, judgements) if len(tables) > 1 else judgements[0]
        if judgement.lost and not judgement.run.copy.agent:
            judgement = _unless_saved_apart(judgement, [each.run for each in judgements])
        agreed[step] = judgement
    return agreed


def _unless_saved_apart(judgement: Judgement, runs: Sequence[SavedRun]) -> Judgement:
    """Turn the loss of a missing part into a doubt, if another record has that part.

    Some unknown formats add to earlier messages in later records, in a way that we cannot replay.
    """
    facts, aside = [], judgement.aside
    for fact in judgement.facts:
        difference = fact.comparison.difference if fact.comparison else None
        place = None
        if difference and difference.nature == "missing":
            place = next(filter(None, (run.place_of(difference.wire) for run in runs)), None)
        if place:
            aside = Aside("unchecked", "saved-apart", {"part": fact.part, "place": place})
        else:
            facts.append(fact)
    return replace(judgement, facts=tuple(facts), aside=aside)


def _agree(step: Step, judgements: Sequence[Judgement]) -> Judgement:
    """Merge the copies' judgements of one reply.

    Only the copies that show something of the reply count. A part is lost if all of them lack it.
    If they disagree on a part, the call is also set aside, with the places of two that differ.
    """
    showing = [each for each in judgements if each.facts or step in each.run.pairing.pairs]
    if not showing:
        settled = (each for each in judgements if each.aside and each.aside.status != "unchecked")
        in_use = (each for each in judgements if each.run.conversations)
        return next(settled, None) or next(in_use, judgements[0])
    # A copy that a profile names as the conversation outranks whatever else lies in the folder.
    showing = [each for each in showing if each.run.copy.agent] or showing
    best = min(showing, key=lambda each: ("reply" in each.lost, len(each.lost), bool(each.aside)))
    worst = max(showing, key=lambda each: ("reply" in each.lost, len(each.lost)))
    everywhere = {part for part in best.lost if all(_lacks(each, part) for each in showing)}
    if best.lost == everywhere and (everywhere or not worst.lost):
        return best
    facts = tuple(f for f in best.facts if f.severity != "loss" or f.part in everywhere)
    other = worst if worst is not best else next(e for e in showing if e.lost != best.lost)
    places = {"one": _place(step, best.run), "other": _place(step, other.run)}
    return replace(best, facts=facts, aside=Aside("unchecked", "copies-disagree", places))


def _lacks(judgement: Judgement, part: str) -> bool:
    return part in judgement.lost or "reply" in judgement.lost


def _place(step: Step, run: SavedRun) -> object:
    turns, copy = run.turns_of(step), run.copy
    if turns:
        return turns[0].place
    asked = [turn for thread in copy.threads for turn in thread.turns]
    return asked[-1].place if asked else copy.transcripts[0].path
