"""Which request sends back which reply, and which one repeats a failed attempt."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from wirewitness.auditor.conversation import Return, Step, digest
from wirewitness.auditor.marks import (
    Mark,
    contents,
    has_content,
    identifiers,
    is_unique,
    tool_calls,
)
from wirewitness.model import Message, Part, Refusal, ToolResult, text_of

type Position = tuple[int, int]  # How many messages come before a reply, and the last one's digest.

_CANDIDATES = 8  # Of the replies that share a mark, only the latest few are weighed.
_ATTEMPTS = 64  # So many failed calls may wait for a retry at once.
_LONG = 200  # Characters. A shorter text may also be that of a reply from before the recording.

# Votes for the reply that a history item is. It takes one whole vote.
_LONG_TEXT, _SHORT_TEXT, _SAME_POSITION, _HALF_THE_POSITION = 4, 0.4, 1, 0.6


class Linker:
    """Links each new step to the earlier ones."""

    def __init__(self) -> None:
        self._by_mark: dict[Mark, list[Step]] = defaultdict(list)
        self._by_position: dict[Position, list[Step]] = defaultdict(list)
        self._by_reply_id: dict[str | None, Step] = {}
        self._unfinished: list[Step] = []

    def add(self, step: Step, messages: Sequence[Message], fresh: list[int]) -> None:
        if step.prompt.purpose:
            return
        if not step.prompt.continues and (hole := self._hole(messages)):
            step.returns, messages = [hole], messages[: hole.source.size]
        step.returns += self._returns(step, messages, fresh)
        held = step.prompt.continues and self._by_reply_id.get(step.prompt.continues)
        latest = max((r.source for r in step.returns), key=lambda s: s.number, default=None)
        step.follows = held or latest
        if step.follows and not step.side:
            step.follows.followers.append(step)
            step.root = step.follows.first
        self._supersede(step)
        self._by_reply_id[step.reply.id] = step
        if has_content(step.parts):
            self._by_position[step.size, step.last_input].append(step)
            for mark in identifiers(step.parts) | contents(step.parts):
                self._by_mark[mark].append(step)

    def _hole(self, messages: Sequence[Message]) -> Return | None:
        """A reply that is missing where it should stand: before the results of its tool calls."""
        for at in range(skip(messages, len(messages)) + 1, len(messages)):
            results = _results(messages[at:])
            for source in self._by_position.get(_position(messages, at), ()) if results else ():
                if any(_answers(result, source) for result in results):
                    return Return(source, (), results, in_loop=True)
        return None

    def _returns(
        self, step: Step, messages: Sequence[Message], fresh: list[int]
    ) -> Iterator[Return]:
        """Walk back through the last reply, and those that changed since the last request."""
        end, changed, first = len(messages), set(fresh), min(fresh, default=len(messages))
        in_loop = last = True
        while end and (last or end > first):
            stop = skip(messages, end)
            start = skip(messages, stop, assistant=True)
            parts = tuple(part for message in messages[start:stop] for part in message.parts)
            after = messages[stop:end]
            results = _results(after)
            users_turn = any(m.role == "user" and not identifiers(m.parts) for m in after)
            in_loop = in_loop and bool(results) and (last or not users_turn)
            wanted = last or not changed.isdisjoint(range(start, stop))
            if wanted and (
                source := self._source(step, parts, results, _position(messages, start))
            ):
                yield Return(source, parts, results, in_loop and bool(tool_calls(source.parts)))
            end, last, in_loop = start, last and not after, in_loop and not users_turn

    def _source(
        self,
        step: Step,
        parts: tuple[Part, ...],
        results: tuple[ToolResult, ...],
        position: Position,
    ) -> Step | None:
        """The recorded reply that these parts are: by an id, else by position and content."""
        for mark in (*sorted(identifiers(parts)), *sorted(identifiers(results))):
            if len(bearers := self._by_mark.get(mark, [])) == 1 and is_unique(mark[1]):
                return bearers[0]
        votes = self._votes(identifiers(parts + results) | contents(parts), position, bool(parts))
        ranked = [
            (vote, source.host == step.host, source.whole, source.number, source)
            for source, vote in votes.items()
            if vote >= 1 and source.side in (None, step.side)
        ]
        return max(ranked)[-1] if ranked else None

    def _votes(self, marks: set[Mark], position: Position, present: bool) -> dict[Step, float]:
        votes: dict[Step, float] = defaultdict(float)
        for mark in marks:
            for source in self._by_mark.get(mark, [])[-_CANDIDATES:]:
                votes[source] += _LONG_TEXT if len(mark[1]) > _LONG else _SHORT_TEXT
        for source in self._by_position.get(position, [])[-_CANDIDATES:] if present else ():
            votes[source] += _SAME_POSITION
        for source in votes:
            if source.size == position[0] or source.last_input == position[1]:
                votes[source] += _HALF_THE_POSITION
        return votes

    def _supersede(self, step: Step) -> None:
        """Mark the failed attempts that this request repeats."""
        for attempt in self._unfinished:
            if _repeats(step, attempt):
                step.root = step.root or attempt.first
                attempt.retried_by = None if attempt.whole and _refuses(attempt) else step
        waiting = [each for each in self._unfinished if not (each.retried_by or each.followers)]
        self._unfinished = waiting[-_ATTEMPTS:]
        if not step.whole or _unusable(step):
            self._unfinished.append(step)


def skip(messages: Sequence[Message], end: int, *, assistant: bool = False) -> int:
    """Step back from `end` over the assistant's messages, or over everyone else's."""
    while end and (messages[end - 1].role == "assistant") == assistant:
        end -= 1
    return end


def _position(messages: Sequence[Message], at: int) -> Position:
    return at, digest(messages[at - 1 : at])


def _results(messages: Sequence[Message]) -> tuple[ToolResult, ...]:
    return tuple(part for m in messages for part in m.parts if isinstance(part, ToolResult))


def _answers(result: ToolResult, step: Step) -> bool:
    calls = tool_calls(step.parts)
    return any(call.id == result.id if call.id else call.name == result.name for call in calls)


def _refuses(step: Step) -> bool:
    """A refusal that makes the agent ask again is still an answer that the user should see."""
    return any(isinstance(part, Refusal) for part in step.parts)


def _unusable(step: Step) -> bool:
    """A whole reply after which agents ask again: it has no text, or a call that doesn't parse."""
    calls = tool_calls(step.parts)
    broken = any(call.arguments is None and (call.raw or "").startswith("{") for call in calls)
    return broken or not (calls or text_of(step.parts).strip())


def _repeats(step: Step, attempt: Step) -> bool:
    over = attempt.exchange.ended is not None and attempt.exchange.ended <= step.exchange.started
    if attempt.side != step.side or not (over or step.host == attempt.host):
        return False
    if step.last_input == attempt.last_input:
        return True
    # After the provider's failure some agents add a word of advice to the last message.
    same_point = (step.follows, step.size) == (attempt.follows, attempt.size)
    failed = not attempt.whole and attempt.exchange.ending != "client closed"
    return same_point and failed and step.asked.startswith(attempt.asked[:_LONG])
