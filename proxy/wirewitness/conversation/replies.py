"""Which recorded reply an item of a request's history is."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from wirewitness.conversation.changes import run_start
from wirewitness.conversation.signs import (
    DISTINCTIVE,
    Sign,
    contents,
    has_content,
    identifiers,
    is_unique,
    parts_of,
    resembles,
    tool_calls,
    tool_results,
)
from wirewitness.conversation.step import Position, SentBack, Step, position_at
from wirewitness.model import Message, Part, ToolResult


class Replies:
    """The replies so far, each under its ids, its contents and its position.

    Only the latest reply is kept under a key that several share, so every look-up is one step.
    The two sides of a gateway hold the same replies, and each has its own instance.
    """

    def __init__(self) -> None:
        self._by_id: dict[Sign, Step] = {}
        self._by_content: dict[Sign, Step] = {}
        self._by_content_at: dict[tuple[Sign, Position], Step] = {}
        self._by_position: dict[Position, Step] = {}
        self._by_response_id: dict[str, Step] = {}
        self._bearers: dict[Sign, int] = defaultdict(int)

    def add(self, step: Step) -> None:
        if step.reply.id and step.prompt.purpose != "poll":  # That only repeats a reply.
            self._by_response_id[step.reply.id] = step
        if step.side or not has_content(step.parts):
            return
        for sign in set(identifiers(step.parts)):
            self._by_id[sign] = step
            self._bearers[sign] += 1
        for sign in contents(step.parts):
            self._by_content[sign] = step
            self._by_content_at[sign, step.position] = step
        self._by_position[step.position] = step

    def held(self, step: Step) -> Step | None:
        """The reply that a request names, where the server holds the history."""
        return self._by_response_id.get(step.prompt.continues or "")

    def sent_back(
        self, step: Step, messages: Sequence[Message], fresh: Sequence[int]
    ) -> list[SentBack]:
        """The last reply in a history, and each earlier one that has `fresh` messages."""
        if not step.prompt.continues and (missing := self._missing(messages)):
            return [missing, *self._walk_back(messages[: missing.source.position[0]], fresh)]
        return list(self._walk_back(messages, fresh))

    def _missing(self, messages: Sequence[Message]) -> SentBack | None:
        """A reply that is absent from where it should stand, before the results of its calls."""
        first_input = run_start(messages, len(messages), of_model=False)
        for index in range(first_input + 1, len(messages)):
            if source := self._by_position.get(position_at(messages, index)):
                results = tuple(tool_results(parts_of(messages[index:])))
                if any(_answers(result, source) for result in results):
                    return SentBack(source, (), results, in_loop=True)
        return None

    def _walk_back(self, messages: Sequence[Message], fresh: Sequence[int]) -> Iterator[SentBack]:
        """From the end of a history, one reply at a time with the inputs that follow it."""
        changed, first_changed = set(fresh), min(fresh, default=len(messages))
        end, is_last, in_loop = len(messages), True, True
        while end and (is_last or end > first_changed):
            stop = run_start(messages, end, of_model=False)
            start = run_start(messages, stop, of_model=True)
            after = messages[stop:end]
            results = tuple(tool_results(parts_of(after)))
            user_spoke = any(each.role == "user" and not tool_results(each.parts) for each in after)
            in_loop = in_loop and bool(results) and (is_last or not user_spoke)
            if is_last or not changed.isdisjoint(range(start, stop)):
                parts = parts_of(messages[start:stop])
                if source := self._source(parts, results, messages, start):
                    called = bool(tool_calls(source.parts))
                    yield SentBack(source, parts, results, in_loop and called)
            in_loop = in_loop and not user_spoke
            is_last = is_last and not after  # With nothing after it, it was a prefill.
            end = start

    def _source(
        self,
        parts: Sequence[Part],
        results: Iterable[ToolResult],
        messages: Sequence[Message],
        index: int,
    ) -> Step | None:
        """The reply that stands at this index, by the first of four tests that finds one."""
        position = position_at(messages, index)
        ids = identifiers([*parts, *results])
        # Tool-call ids go first, as an agent may put a signature on the wrong reply.
        for sign in sorted(ids, key=lambda sign: sign[0] != "id"):
            if self._bearers.get(sign) == 1 and is_unique(sign[1]):
                return self._by_id[sign]
        alike = self._alike(parts, position, messages[0].parts)
        return next((source for source in alike if not self._is_another(parts, source)), None)

    def _alike(
        self, parts: Sequence[Part], position: Position, opening: Sequence[Part]
    ) -> Iterator[Step]:
        """The replies that say the same in this place, stand in it, or say the same elsewhere."""
        said = contents(parts)
        for sign in said:
            if source := self._by_content_at.get((sign, position)):
                yield source
        # Sub-agents that run side by side may stand at the same point of different tasks.
        source = self._by_position.get(position)
        if parts and source and source.opening == opening:
            yield source
        for sign in said:
            source = self._by_content.get(sign)
            if source and (len(sign[1]) >= DISTINCTIVE or _is_near(source.position, position)):
                yield source

    def _is_another(self, parts: Sequence[Part], source: Step) -> bool:
        """Whether these parts are a reply from before the recording, such as a twin sub-agent's.

        An agent may rename a call, and a bug may damage a text or put another reply's in its place.
        Neither makes up both new ids and words that no recorded reply has.
        """
        ids = [call.id for call in tool_calls(parts) if call.id and is_unique(call.id)]
        own_ids = [call.id for call in tool_calls(source.parts) if call.id]
        if not (ids and own_ids) or any(a in b or b in a for a in ids for b in own_ids):
            return False
        own = dict(contents(source.parts))
        return any(
            (kind, text) not in self._by_content and not resembles(own[kind], text)
            for kind, text in contents(parts)
            if kind != "call" and kind in own and len(text) >= DISTINCTIVE
        )


def _is_near(one: Position, other: Position) -> bool:
    """An agent may drop old messages or reword the last one, and rarely does both at once."""
    return one[0] == other[0] or one[1] == other[1]


def _answers(result: ToolResult, step: Step) -> bool:
    calls = tool_calls(step.parts)
    return any(call.id == result.id if call.id else call.name == result.name for call in calls)
