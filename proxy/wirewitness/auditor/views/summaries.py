"""This module checks that a compaction's summary is saved and sent whole."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wirewitness.agents.transcript import Place
from wirewitness.auditor.facts import Fact, note
from wirewitness.auditor.result import Evidence, Where
from wirewitness.auditor.views import cuts
from wirewitness.auditor.views.saved_run import SavedRun
from wirewitness.conversation import COMPACTION, Step
from wirewitness.conversation.signs import DISTINCTIVE, answer_of
from wirewitness.model import Opaque, text_of


def check_summaries(steps: Sequence[Step], run: SavedRun) -> Iterator[Fact]:
    """Yield the facts about summaries, if a profile says which part of a reply is the summary."""
    agent = run.copy.agent
    used_by = {step.summary: step for step in steps if step.summary}
    for step in steps:
        if not agent or step.side != COMPACTION or not step.whole:
            continue
        answer = answer_of(step.parts)
        encrypted = [part.data for part in step.parts if isinstance(part, Opaque) and not answer]
        if not (summary := encrypted[-1] if encrypted else agent.summary(answer)):
            continue
        if len(summary) + DISTINCTIVE < len(answer.strip()):  # More than the tags around it went.
            yield note(step, "rewritten", "text", "disk", "scratch-work")
        later = used_by.get(step)
        if later and (lack := _lack(summary, [(text, None) for text in later.compacted])):
            yield replace(_lost(step, "next_request", lack[0], run), later=later, layer="sending")
        lack = _lack(summary, _saved_texts(run))
        # A summary that no request uses and no record begins was thrown away, as agents may.
        if lack and (later or lack[0].kept) and not run.damaged and not run.may_yet_write(step):
            yield replace(_lost(step, "disk", lack[0], run), place=lack[1])


def _saved_texts(run: SavedRun) -> list[tuple[str, Place | None]]:
    transcripts = run.copy.transcripts
    turns = (turn for each in transcripts for turn in each.turns if turn.role != "tool")
    texts: list[tuple[str, Place | None]] = []
    for turn in turns:
        texts.append((text_of(turn.parts), turn.place))
        texts += ((part.data, turn.place) for part in turn.parts if isinstance(part, Opaque))
    asides = (record for each in transcripts for record in each.asides)
    return texts + [(text, record.place) for record in asides for text in record.strings]


def _lack(
    summary: str, texts: Sequence[tuple[str, Place | None]]
) -> tuple[Evidence, Place | None] | None:
    """Return None if a text has the whole summary, or else the nearest one's evidence."""
    begun = [(text, place) for text, place in texts if summary[:DISTINCTIVE].strip() in text]
    if any(cuts.holds(text, summary) for text, _ in begun or texts):
        return None
    text, place = begun[-1] if begun else ("", None)
    found = cuts.evidence(text[max(0, text.find(summary[:DISTINCTIVE])) :], summary)
    return replace(found, wire=found.kept, kept=found.wire), place


def _lost(step: Step, where: Where, evidence: Evidence, run: SavedRun) -> Fact:
    topic = "summary-unsaved" if where == "disk" else "summary-unsent"
    values = {"agent": run.name, "size": len(evidence.wire), "kept": evidence.offset}
    return Fact(step, "loss", "text", where, topic, values, evidence=evidence)
