"""This module finds each call's conversation, and what its request changes there.

Requests seldom name their conversation, so it is inferred in three moves. First the replies in the
request's history are recognised (`replies.py`), and the latest of them is the one that it
`follows`. Next comes the `previous` request: a failed attempt that this one repeats, or else the
last request of the conversation that it follows or names. A request that follows nothing may still
go on from an unfinished first call, or from a history that has become a summary; otherwise it
begins a conversation. Last, its history is compared with the previous one (`changes.py`), and if
something was dropped we look for the compaction that explains it.
"""

from collections import deque
from collections.abc import Sequence

from wirewitness.conversation.changes import (
    HistoryChanges,
    additions,
    compare_histories,
    run_start,
    shared_length,
)
from wirewitness.conversation.orphans import find_orphans
from wirewitness.conversation.replies import Replies
from wirewitness.conversation.server import ServerHistories
from wirewitness.conversation.signs import (
    DISTINCTIVE,
    Sign,
    answer_of,
    contents,
    has_content,
    identifiers,
    leaves,
    parts_of,
    size_of,
    tool_calls,
)
from wirewitness.conversation.step import COMPACTION, Step
from wirewitness.model import Message, Opaque, Refusal, text_of

# A retry, a sub-agent's first call and the call after a compaction come soon after the call that
# they go back to. Looking no further than this keeps the work for each call constant.
RECENT = 64


class Threads:
    """This links each new step to the earlier ones on its side of any gateway."""

    def __init__(self) -> None:
        self._replies, self._at_the_server = Replies(), ServerHistories()
        self._recent: deque[Step] = deque(maxlen=RECENT)  # The latest comes first.
        self._by_name: dict[str, Step] = {}
        self._latest: dict[Step, Step] = {}  # For each conversation's first step, its last one.
        self._history: dict[Step, list[Message]] = {}  # What the model saw in that last one.
        self._sizes: dict[Step, int] = {}  # How many characters that history has.

    def link(self, step: Step, messages: Sequence[Message], fresh: Sequence[int]) -> None:
        """Set a new step's links to earlier steps, and remember it for later ones.

        `fresh` has the indexes of the messages that no earlier request had in their place.
        """
        held = self._replies.held(step)
        step.opening = messages[0].parts if messages else ()
        if not step.prompt.purpose:
            step.sent_back = self._replies.sent_back(step, messages, fresh)
            sources = [each.source for each in step.sent_back]
            step.follows = max(sources, key=lambda source: source.number, default=None)
            if held and not held.prompt.purpose:
                step.follows = held
            attempt = self._failed_attempt(step)
            if attempt and not (attempt.whole and _refuses(attempt)):
                step.attempt, attempt.retried_by = attempt, step
            if not step.side:
                self._join(step, attempt, messages, held)
        if step.prompt.purpose in (None, COMPACTION):
            self._recent.appendleft(step)
        self._replies.add(step)

    def history(self, step: Step) -> list[Message]:
        """Return what the model saw in the latest call of a step's conversation."""
        return list(self._history.get(step.first, ()))

    def _failed_attempt(self, step: Step) -> Step | None:
        """Find the recent call that this one retries, if there is one."""
        failed = (each for each in self._recent if not (each.retried_by or each.followers))
        return next((each for each in failed if _is_retry_of(step, each)), None)

    def _join(
        self, step: Step, attempt: Step | None, messages: Sequence[Message], held: Step | None
    ) -> None:
        """Put a step into its conversation, or begin one with it."""
        if step.follows:
            step.follows.followers.append(step)
        step.previous = attempt or self._previous(step, messages)
        step.root = step.previous.first if step.previous else None
        self._compare(step, messages, held)
        if step.previous and step.changes.dropped:
            step.summary = self._compaction(step, messages, since=step.previous.number)
        if step.summary:
            step.summary.side = COMPACTION
            texts = [text_of(message.parts) for message in messages]
            payloads = [part.data for part in parts_of(messages) if isinstance(part, Opaque)]
            step.compacted = (step.prompt.system, *texts, *payloads)
        if not step.previous:
            step.started_by = self._parent_of_subagent(step)
        step.subagent = step.subagent or step.first.started_by is not None
        self._latest[step.first] = step
        if step.thread:
            self._by_name[step.thread] = step

    def _previous(self, step: Step, messages: Sequence[Message]) -> Step | None:
        """Find the last request of the conversation that this one goes on with, if any."""
        if step.follows and step.follows.thread == step.thread:
            return self._latest.get(step.follows.first)
        named = self._by_name.get(step.thread or "")
        if named and (step.follows or _shares_system_or_tools(step, named)):
            return named
        if step.follows:
            return None
        return self._unfinished_opening(step) or self._before_compaction(step, messages)

    def _before_compaction(self, step: Step, messages: Sequence[Message]) -> Step | None:
        """Find the last request of a conversation whose whole history has become a summary."""
        if not (summary := self._summary_in(messages)):
            return None
        is_marked = summary.side == COMPACTION
        for each in self._recent:
            if each.side or each is summary or each.thread != step.thread:
                continue
            if is_marked:
                return each
            if _shares_system_or_tools(step, each):
                return None if _quotes_both(step, each, summary) else each
        return None

    def _unfinished_opening(self, step: Step) -> Step | None:
        """Find a first call with no finished reply, whose question this request begins with."""
        last = next((each for each in self._recent if not each.side), None)
        if not last or last.follows or last.thread != step.thread:
            return None
        if last.whole and not last.reply.out_of_tokens:
            return None
        shared = min(len(last.inputs), len(step.inputs))
        return last if shared and last.inputs[:shared] == step.inputs[:shared] else None

    def _compaction(self, step: Step, messages: Sequence[Message], since: int) -> Step | None:
        """Find the call for a summary: one that the agent marks, or whose answer is now quoted."""
        for each in self._recent:
            if each.number > since and each.side == COMPACTION and each.whole:
                return each
        return self._summary_in(step.changes.added) or self._summary_as_reply(step, messages, since)

    def _summary_as_reply(self, step: Step, messages: Sequence[Message], since: int) -> Step | None:
        """Find a lone call after call `since`, whose answer now stands among the replies."""
        said = {text_of(each.parts).strip() for each in messages if each.role == "assistant"}
        for each in self._recent:
            is_alone = not (each.follows or each.side or each.subagent or tool_calls(each.parts))
            if each.number > since and is_alone and each is not step.follows:
                answer = answer_of(each.parts).strip()
                if len(answer) >= DISTINCTIVE and answer in said:
                    return each
        return None

    def _summary_in(self, messages: Sequence[Message]) -> Step | None:
        """Find a recent call whose answer is given to the model as if the user had said it."""
        text = text_of(parts_of(additions(messages)))
        for each in self._recent:
            if each.followers or each.subagent or tool_calls(each.parts):
                continue
            answer = answer_of(each.parts).strip()
            quoted = len(answer) >= DISTINCTIVE and answer in text
            if each.side == COMPACTION and (quoted or each is self._recent[0]):
                return each
            if quoted and not each.side:
                return each
        return None

    def _parent_of_subagent(self, step: Step) -> Step | None:
        """Find the reply whose tool call started this sub-agent.

        A sub-agent's first question is an argument of a tool call that has no result yet.
        """
        asked = step.asked
        for each in self._recent:
            if each.side or (each.followers and not step.subagent):
                continue
            for call in tool_calls(each.parts):
                for task in leaves(call.arguments):
                    if len(task) >= DISTINCTIVE and task in asked and task not in each.asked:
                        return each
        return None

    def _compare(self, step: Step, messages: Sequence[Message], held: Step | None) -> None:
        """Set what the request changes, its size and its orphans, and remember its history."""
        previous, old = step.previous, self._history.get(step.first, [])
        if step.prompt.continues and not (held and held.prompt.purpose):
            known, new = self._at_the_server.add(step, messages, held, old)
            history = [*known, *new]
            unchanged = shared_length(old, history)
            step.changes = _changes_at_the_server(step, messages, held)
            # Of what came before, only the reply that it names bears on the request's results.
            recent = new if held and held.whole else []
        else:
            history, unchanged = list(messages), shared_length(old, messages)
            step.changes = _changes(step, old, history, unchanged)
            recent = _from_last_reply(history, unchanged)
        size = self._sizes.get(step.first, 0) - size_of(old[unchanged:]) if unchanged else 0
        self._history[step.first], step.unchanged = history, unchanged
        self._sizes[step.first] = size + size_of(history[unchanged:])
        step.characters += self._sizes[step.first]
        if not previous:
            step.earlier_replies = _replies_in(history)
        step.orphans = tuple(find_orphans(recent, by_name=step.dialect.pairs_by_name))


def _from_last_reply(history: list[Message], unchanged: int) -> list[Message]:
    """Return a history from its last unchanged reply on, which is where new orphans can be."""
    inputs = run_start(history, unchanged, of_model=False)
    return history[run_start(history, inputs, of_model=True) :]


def _replies_in(history: Sequence[Message]) -> frozenset[Sign]:
    """Return the signs of each reply, and of each part alone, since agents split replies."""
    replies = [message.parts for message in history if message.role == "assistant"]
    by_part = [sign for parts in replies for part in parts for sign in contents([part])]
    return frozenset(by_part).union(*map(identifiers, replies), *map(contents, replies))


def _all_new(history: Sequence[Message]) -> HistoryChanges:
    return HistoryChanges(additions(history))


def _changes_at_the_server(
    step: Step, messages: Sequence[Message], held: Step | None
) -> HistoryChanges:
    """Return what a request changes that names an earlier reply in place of sending a history."""
    if skipped := _skipped(step.previous, held):
        return HistoryChanges(additions(messages), dropped=skipped, span="end")
    return _all_new(messages)


def _skipped(last: Step | None, held: Step | None) -> tuple[Message, ...]:
    """Return the replies that are left behind when a request names an older one than the last."""
    replies = []
    while last and held and last.number > held.number:
        if last.whole and has_content(last.parts):
            replies.append(Message("assistant", last.parts))
        last = last.follows
    return tuple(reversed(replies)) if last is held else ()


def _changes(step: Step, old: list[Message], new: list[Message], shared: int) -> HistoryChanges:
    """Compare a request's history with the previous request's history and its reply."""
    if not step.previous:
        return _all_new(new)
    last = next((each for each in step.sent_back if each.source is step.previous), None)
    if last and shared == len(old):
        return _all_new(new[shared:])
    # The last reply is taken as it was sent back, so that a change to it doesn't read as its loss.
    reply = last.parts if last else step.previous.parts
    if step.is_retry or not reply:
        return compare_histories(old, new, shared)
    return compare_histories([*old, Message("assistant", reply)], new, shared)


def _quotes_both(step: Step, earlier: Step, later: Step) -> bool:
    """Tell whether a request quotes the earlier call's answer, and then the later one's.

    Some apps send their whole history as one text, and then the last answer is no summary.
    """
    before, _, _ = step.asked.rpartition(answer_of(later.parts).strip())
    answer = answer_of(earlier.parts).strip()
    return len(answer) >= DISTINCTIVE and answer in before


def _host_system_and_tools(step: Step) -> tuple[object, ...]:
    return step.host, step.prompt.system, step.prompt.tools


def _shares_system_or_tools(step: Step, other: Step) -> bool:
    """Tell whether two requests share their system prompt or their tools.

    One agent may change either of them, but seldom both at once.
    """
    one, two = step.prompt, other.prompt
    return one.system == two.system or (bool(one.tools) and one.tools == two.tools)


def _refuses(step: Step) -> bool:
    """Tell whether the model refused. The user should see that, even if the agent asks again."""
    return any(isinstance(part, Refusal) for part in step.parts)


def _is_unusable(step: Step) -> bool:
    """Tell whether agents would ask again: the reply has no answer, or a malformed tool call."""
    calls = tool_calls(step.parts)
    broken = any(call.arguments is None and (call.raw or "").startswith("{") for call in calls)
    return broken or not (calls or text_of(step.parts).strip())


def _is_retry_of(step: Step, attempt: Step) -> bool:
    """Tell whether a request asks again for what an earlier call failed to deliver."""
    if attempt.side != step.side or attempt.thread != step.thread:
        return False
    if attempt.whole and not _is_unusable(attempt):
        return False
    over = attempt.exchange.ended is not None and attempt.exchange.ended <= step.exchange.started
    # We may see a client hang up only after it has asked again.
    same_request = _host_system_and_tools(step) == _host_system_and_tools(attempt)
    if not over and (attempt.whole or not same_request):
        return False
    if step.position[1] == attempt.position[1]:
        return True
    # After the provider's failure some agents add a word of advice to the last message.
    same_point = step.follows is attempt.follows and step.position[0] == attempt.position[0]
    failed = not attempt.whole and not attempt.stopped_by_client
    return same_point and failed and step.asked.startswith(attempt.asked)
