"""This module recognises the recorded replies in a request's history.

An agent may have damaged the reply that it sends back, so no one value can be relied on. We try a
unique id, then the same content in the same position, then the position alone, and last the same
content elsewhere.
"""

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
    """This indexes the replies so far by their ids, their contents and their positions.

    Only the latest reply is kept under a key that several share, so every look-up is one step.
    The two sides of a gateway hold the same replies, and each has its own instance.
    """

    def __init__(self) -> None:
        self._by_id: dict[Sign, Step] = {}
        self._by_content: dict[Sign, Step] = {}
        self._by_content_at: dict[tuple[Sign, Position], Step] = {}
        self._by_position: dict[Position, Step] = {}
        self._by_response_id: dict[str, Step] = {}
        self._replies_with_id: dict[Sign, int] = defaultdict(int)

    def add(self, step: Step) -> None:
        if step.reply.id and step.prompt.purpose != "poll":  # That only repeats a reply.
            self._by_response_id[step.reply.id] = step
        if step.side or not has_content(step.parts):
            return
        for sign in set(identifiers(step.parts)):
            self._by_id[sign] = step
            self._replies_with_id[sign] += 1
        for sign in contents(step.parts):
            self._by_content[sign] = step
            self._by_content_at[sign, step.position] = step
        self._by_position[step.position] = step

    def held(self, step: Step) -> Step | None:
        """Return the reply that a request names by id, where the server holds the history."""
        return self._by_response_id.get(step.prompt.continues or "")

    def sent_back(
        self, step: Step, messages: Sequence[Message], fresh: Sequence[int]
    ) -> list[SentBack]:
        """Return the last reply in a history, and each earlier one that has `fresh` messages.

        `fresh` has the indexes of the messages that no earlier request had in their place.
        """
        if not step.prompt.continues and (missing := self._missing(messages)):
            return [missing, *self._walk_back(messages[: missing.source.position[0]], fresh)]
        return list(self._walk_back(messages, fresh))

    def _missing(self, messages: Sequence[Message]) -> SentBack | None:
        """Find a reply that is absent from its place before the results of its tool calls."""
        first_input = run_start(messages, len(messages), of_model=False)
        for index in range(first_input + 1, len(messages)):
            if source := self._by_position.get(position_at(messages, index)):
                results = tuple(tool_results(parts_of(messages[index:])))
                if any(_answers(result, source) for result in results):
                    return SentBack(source, (), results, in_loop=True)
        return None

    def _walk_back(self, messages: Sequence[Message], fresh: Sequence[int]) -> Iterator[SentBack]:
        """Yield the last reply and each changed one, going back from the end of a history.

        Each round steps over one reply and the inputs after it, and the walk ends at the first
        fresh message. A reply is in the running tool loop if results follow it and every later
        reply, and the user has not spoken since. Words that come along with the last results do not
        end the loop for the last reply.
        """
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
        """Find the recorded reply that stands at this index: by an id, or else by `_alike`."""
        position = position_at(messages, index)
        ids = identifiers([*parts, *results])
        # Tool-call ids go first, as an agent may put a signature on the wrong reply.
        for sign in sorted(ids, key=lambda sign: sign[0] != "id"):
            if self._replies_with_id.get(sign) == 1 and is_unique(sign[1]):
                return self._by_id[sign]
        alike = self._alike(parts, position, messages[0].parts)
        return next((source for source in alike if not self._is_lookalike(parts, source)), None)

    def _alike(
        self, parts: Sequence[Part], position: Position, opening: Sequence[Part]
    ) -> Iterator[Step]:
        """Yield the replies that say the same in this place, stand in it, or say it elsewhere."""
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

    def _is_lookalike(self, parts: Sequence[Part], source: Step) -> bool:
        """Tell whether these parts are an unrecorded reply, which only looks like `source`.

        It may be a twin sub-agent's, from before the recording. An agent may rename a call, and a
        bug may damage a text or put another reply's in its place. But neither makes up both new ids
        and words that no recorded reply has.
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
    """Tell whether two positions share their index, or the message before them.

    An agent may drop old messages or reword the last one, but rarely does both at once.
    """
    return one[0] == other[0] or one[1] == other[1]


def _answers(result: ToolResult, step: Step) -> bool:
    calls = tool_calls(step.parts)
    return any(call.id == result.id if call.id else call.name == result.name for call in calls)
