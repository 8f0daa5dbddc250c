"""This module finds what left the context between two requests, and whether anything says why.

Dropped turns are a note if a compaction, a rewind, a cancellation or a placeholder accounts for
them. They are a loss if nothing does and the transcript still has them. A conversation's first
request has no earlier one, so it is compared with the turns that were saved before it.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from wirewitness.agents.transcript import Place, Turn
from wirewitness.auditor.compare import content
from wirewitness.auditor.facts import Fact, note
from wirewitness.auditor.pairing import SavedReply
from wirewitness.auditor.scope import SavedThread
from wirewitness.auditor.views import cuts
from wirewitness.auditor.views.saved_run import SavedRun
from wirewitness.conversation import Step
from wirewitness.conversation.signs import (
    Sign,
    contents,
    has_content,
    identifiers,
    parts_of,
    size_of,
    tool_calls,
    tool_results,
)
from wirewitness.model import Media, Message, Part, Text, ToolCall, ToolResult, text_of


def check_history(steps: Sequence[Step], run: SavedRun | None) -> Iterator[Fact]:
    """Yield the facts about orphans, changed results, dropped turns and incomplete resumes.

    Without a saved run, only an orphan or a silent cut can be a loss.
    """
    saved = _SavedTurns(run) if run else None
    orphans: set[tuple[Step, str | None, str]] = set()
    for step in steps:
        if step.side:
            continue
        for part in step.orphans:
            if (key := (step.first, part.id, part.kind)) not in orphans:
                orphans.add(key)
                yield _orphan(step, part, saved)
        if step.changes.rewritten:
            yield from _rewritten_results(step)
        if step.previous and step.changes.dropped:
            yield from _dropped(step, step.previous, saved)
        elif saved and not step.previous:
            yield from _resumed(step, saved)


class _SavedTurns:
    """This tells what the transcript shows of the pieces that leave a request."""

    def __init__(self, run: SavedRun) -> None:
        self.run = run
        self._outlines = {each: _Outline(each, self.unfinished) for each in run.copy.threads}

    @cached_property
    def unfinished(self) -> set[int]:
        """Return the `id()` of each turn whose reply no later request has to carry."""
        steps = (step for step in self.run.pairing.pairs if not _stays_in_history(step))
        return {id(turn) for step in steps for turn in self.run.turns_of(step)}

    @cached_property
    def _places(self) -> dict[Sign, Place]:
        places: dict[Sign, Place] = {}
        for thread in self.run.copy.threads:
            for turn in (*thread.earlier, *thread.turns):
                if not turn.failed and id(turn) not in self.unfinished:
                    places |= dict.fromkeys(_signs(turn), turn.place)
        return places

    @cached_property
    def results(self) -> dict[str | None, Place]:
        turns = (turn for each in self.run.copy.transcripts for turn in each.turns)
        return {result.id: turn.place for turn in turns for result in tool_results(turn.parts)}

    def place_of(self, piece: Message) -> Place | None:
        """Find where a reply, or a text of the user's, is saved as a turn."""
        return next(filter(None, map(self._places.get, _signs(piece))), None)

    def record_of(self, step: Step | None) -> SavedReply | None:
        found = self.run.pairing.pairs.get(step) if step else None
        return found.records[0] if found else None

    def replies_before(self, record: SavedReply) -> Sequence[Turn]:
        """Return the saved replies that the request for this one should have had."""
        return self._outlines[record.thread].replies_before(record.index)

    def marker_before(self, step: Step) -> str | None:
        """Return an event that the agent saved between the two saved replies around a request."""
        start, end = self._last_saved.get(step.previous), self._next_saved[step]
        if not (anchor := end or start):
            return None
        first = start.index if start and start.thread is anchor.thread else 0
        last = end.index if end else len(anchor.thread.turns)
        return self._outlines[anchor.thread].event_between(first, last)

    @cached_property
    def _last_saved(self) -> dict[Step | None, SavedReply | None]:
        """Map each call to its saved reply, or else to the last one before it."""
        records: dict[Step | None, SavedReply | None] = {}
        for step in self.run.steps:
            records[step] = self.record_of(step) or records.get(step.previous)
        return records

    @cached_property
    def _next_saved(self) -> dict[Step | None, SavedReply | None]:
        """Map each call to its saved reply, or else to the next one that goes on from it."""
        records: dict[Step | None, SavedReply | None] = {}
        for step in reversed(self.run.steps):
            following = step.retried_by or next(iter(step.followers), None)
            records[step] = self.record_of(step) or records.get(following)
        return records


class _Outline:
    """This indexes a thread's events and finished replies by the numbers of their turns.

    The run's first turn is number 0, so those from before the run have negative numbers.
    """

    def __init__(self, thread: SavedThread, unfinished: set[int]) -> None:
        turns = dict(enumerate([*thread.earlier, *thread.turns], start=-len(thread.earlier)))
        self._events = {
            event: [at for at, turn in turns.items() if turn.event == event]
            for event in ("compaction", "rewind", "cancellation")
        }
        self._restarts = sorted([*self._events["compaction"], *self._events["rewind"]])
        stopped = {at - 1 for at in self._events["cancellation"]}
        owed = {
            at: turn
            for at, turn in turns.items()
            if _is_owed_reply(turn) and at not in stopped and id(turn) not in unfinished
        }
        self._places, self._replies = list(owed), list(owed.values())

    def event_between(self, first: int, last: int) -> str | None:
        """Return an event between two turns: a compaction, or else a rewind or a cancellation."""
        for event, places in self._events.items():
            if bisect_left(places, first) < bisect_left(places, last):
                return event
        return None

    def replies_before(self, index: int) -> Sequence[Turn]:
        """Return the replies before a turn, back to the last compaction or rewind."""
        restarts = bisect_left(self._restarts, index)
        start = bisect_left(self._places, self._restarts[restarts - 1]) if restarts else 0
        return self._replies[start : bisect_left(self._places, index)]


def _stays_in_history(step: Step) -> bool:
    """Tell whether later requests should have the reply. Agents drop a cut or retried one."""
    return step.whole and not step.retried_by and not step.reply.out_of_tokens


def _signs(item: Turn | Message) -> list[Sign]:
    if item.role == "assistant":
        signs = [*identifiers(item.parts), *contents(item.parts)]
        return [sign for sign in signs if sign[0] not in ("thinking", "opaque")]
    texts = [part.text.strip() for part in item.parts if isinstance(part, Text)]
    return [("user", text) for text in texts if text and item.role == "user"]


def _orphan(step: Step, part: ToolCall | ToolResult, saved: _SavedTurns | None) -> Fact:
    if isinstance(part, ToolResult):
        return Fact(step, "loss", "history", "request", "orphan-result")
    fact = Fact(step, "loss", "tool_result", "request", "orphan-call", {"tool": part.name})
    if saved and part.id and (place := saved.results.get(part.id)):
        return replace(fact, topic="orphan-call-saved", place=place, layer="sending")
    return fact


def _rewritten_results(step: Step) -> Iterator[Fact]:
    replaced = []
    for was, now in step.changes.rewritten:
        match cuts.arrival(now.text, was.text):
            case "cut":
                values = {"was": len(was.text), "sent": len(now.text)}
                fact = Fact(step, "loss", "tool_result", "request", "result-cut-later", values)
                yield replace(fact, evidence=cuts.evidence(now.text, was.text), layer="sending")
            case "announced":
                replaced.append(len(was.text) - len(now.text))
    if replaced:
        size = sum(replaced)
        amounts = {"results": len(replaced), "characters": size, "tokens": tokens_of(step, size)}
        yield note(step, "context-edited", "tool_result", "request", "results-replaced", **amounts)


def tokens_of(step: Step, characters: int) -> int | None:
    """Estimate the tokens in some characters, at the rate of the last successful request."""
    earlier = step.last_success
    if not (earlier and earlier.characters and (tokens := earlier.reply.usage.prompt_tokens)):
        return None
    return tokens * characters // earlier.characters


class _Gone(NamedTuple):
    """These are the dropped pieces of a request that are worth a finding."""

    replies: Sequence[Message]
    prompts: Sequence[Message]
    results: Sequence[ToolResult]
    files: Sequence[Media]


def _what_went(step: Step, previous: Step, saved: _SavedTurns | None) -> _Gone:
    dropped = step.changes.dropped
    replies = [piece for piece in dropped if piece.role == "assistant"]
    if not _stays_in_history(previous) and replies and replies[-1].parts == previous.parts:
        replies.pop()
    # Which of a user message's texts are the user's own, only the transcript shows.
    typed = [piece for piece in dropped if piece.role == "user" and saved and saved.place_of(piece)]
    added = [text_of(message.parts) for message in step.changes.added]
    prompts = [
        piece for piece in typed if not any(cuts.holds(t, text_of(piece.parts)) for t in added)
    ]
    parts = parts_of(dropped)
    # A result that went without its call has left an orphan, and that is the finding.
    results = [] if step.orphans and not replies else tool_results(parts)
    return _Gone(replies, prompts, results, [part for part in parts if isinstance(part, Media)])


def _dropped(step: Step, previous: Step, saved: _SavedTurns | None) -> Iterator[Fact]:
    gone, span = _what_went(step, previous, saved), step.changes.span
    if not any(gone):
        return
    unsaved = saved and previous.should_be_saved and not saved.record_of(previous)
    if unsaved and span == "end" and not previous.stopped_by_client:
        return  # That call was a side call that nothing marks, or its own finding says it all.
    characters = size_of(step.changes.dropped)
    values = {kind: len(pieces) for kind, pieces in gone._asdict().items()}
    values["characters"] = characters
    reason = _reason(step, previous, gone, saved)
    # In an unknown format, only a hole shows that the turns around it are one conversation.
    if saved and not reason and (saved.run.has_reader or span == "middle"):
        for piece in (*gone.prompts, *gone.replies):
            if place := saved.place_of(piece):
                yield _missing(step, "turns-missing", values, piece.parts, place)
                return
    topic = reason or ("rewind" if span == "end" and gone.replies else "trimmed")
    tokens = tokens_of(step, characters)
    yield note(step, "context-edited", "history", "request", topic, tokens=tokens, **values)


def _missing(
    step: Step, topic: str, values: Mapping[str, int], parts: Sequence[Part], place: Place
) -> Fact:
    """Make the fact for a loss of saved turns. `parts` are those of the one that is shown."""
    text = text_of(parts) or "".join(content(call) for call in tool_calls(parts)[:1])
    fact = Fact(step, "loss", "history", "request", topic, values, layer="sending")
    return replace(fact, place=place, evidence=cuts.evidence("", text))


def _reason(step: Step, previous: Step, gone: _Gone, saved: _SavedTurns | None) -> str | None:
    """Name what accounts for the pieces that a request has dropped, if anything does."""
    changes = step.changes
    if step.summary or any(part.kind == "opaque" for part in parts_of(changes.added)):
        return "compaction"
    if saved and (marker := saved.marker_before(step)):
        return marker
    if not _stays_in_history(previous) and not gone.replies and changes.span in ("end", "all"):
        return "cancellation"
    if changes.replaced and not _has_cut_prompt(step, gone.prompts):
        return "placeholder"
    return None


def _has_cut_prompt(step: Step, prompts: Sequence[Message]) -> bool:
    """Tell whether a prompt was replaced by its own beginning, which is no notice of a cut."""
    added = [part for part in parts_of(step.changes.added) if part not in step.inputs]
    stumps = tuple(filter(None, (text_of([part]).strip() for part in added)))
    return any(text_of(prompt.parts).strip().startswith(stumps) for prompt in prompts)


def _resumed(step: Step, saved: _SavedTurns) -> Iterator[Fact]:
    """Compare the first request of a conversation with the turns that were saved before it."""
    record = saved.record_of(step) or saved.record_of(step.retried_by)
    if not record or step.prompt.continues or record.thread.transcript.prose:
        return
    replies = saved.replies_before(record)
    missing = _missing_replies(step, replies)
    if not missing:
        return
    values = {"replies": len(missing), "of": len(replies)}
    if saved.run.has_reader and not step.subagent:
        yield _missing(step, "resume-incomplete", values, missing[0].parts, missing[0].place)
    elif len(missing) < len(replies) or not record.thread.earlier:
        yield note(step, "context-edited", "history", "request", "history-unsent", **values)


def _missing_replies(step: Step, replies: Sequence[Turn]) -> Sequence[Turn]:
    sent = [text_of(message.parts) for message in step.changes.added]
    ends = [*replies[:1], *replies[-1:]]
    if not step.earlier_replies and not any(_is_quoted(turn, sent) for turn in ends):
        return replies  # The request has no history in any form.
    absent = [turn for turn in replies if step.earlier_replies.isdisjoint(_signs(turn))]
    return [turn for turn in absent if not _is_quoted(turn, sent)]


def _is_owed_reply(turn: Turn) -> bool:
    said = [part for part in turn.parts if isinstance(part, Text | ToolCall)]
    return turn.role == "assistant" and not (turn.failed or turn.undone) and has_content(said)


def _is_quoted(turn: Turn, texts: Sequence[str]) -> bool:
    """Tell whether a text quotes the turn. Some apps send the history as one text."""
    words = text_of(turn.parts).strip()
    return bool(words) and any(words in text for text in texts)
