"""The rounds of a capture. How its calls belong together is the conversation model's to say."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from wirewitness.agents import Agent
from wirewitness.auditor import CallCheck
from wirewitness.capture import Call
from wirewitness.capture.live import state_of
from wirewitness.conversation import Step, StepReader
from wirewitness.conversation.signs import parts_of, tool_calls
from wirewitness.conversation.threads import RECENT
from wirewitness.diff.content import tool_content
from wirewitness.diff.meaning import system_of
from wirewitness.model import Message, text_of
from wirewitness.viewer.context import ThreadContext, summaries_in
from wirewitness.viewer.rounds import Round, RoundMessage, ToolResults, number_turns


class WireRounds:
    """This takes calls one by one. A later call may change what an earlier round says."""

    def __init__(self, agent: Agent | None) -> None:
        self.all: list[Round] = []
        self.steps: dict[int, Step] = {}
        self.threads: dict[int, ThreadContext] = {}  # By the number of each one's first call.
        self._reader, self._results = StepReader(agent), ToolResults()

    def add(self, call: Call) -> None:
        new = Round(
            call.number,
            outcome=call.outcome,
            state=state_of(call.outcome, call.status, call.head.ending),
            time=call.head.started,
            place=f"{call.head.method} {call.url}",
            duration=call.duration,
            side="other traffic",
        )
        changed_from = call.number
        if call.dialect:
            step = self.steps[call.number] = self._reader.add(call)
            self._link(new, step)
            self._add_inputs(new, step)
            self._results.expect(new, new.tool_calls)
            if step.summary:
                self.round_of(step.summary).side = step.summary.side
                changed_from = step.summary.number
        self.all.append(new)
        number_turns(self.all, changed_from - 1)

    def close(self) -> None:
        """No more calls will come. The reader goes, with the whole requests that it remembers."""
        self._reader = StepReader()

    def correct(self, checks: Iterable[CallCheck]) -> bool:
        """Take the audit's word on where the user spoke, and say whether that changed anything.

        Only a transcript shows that a reminder holds the user's words, or that the agent wrote a
        message in the user's name.
        """
        corrected = False
        for check in checks:
            own = self.all[check.call - 1]
            if not (own.side or own.subagent) and bool(own.asked) != bool(check.prompt):
                own.prompt, corrected = check.prompt or "", True
        number_turns(self.all, 0)
        return corrected

    def round_of(self, step: Step) -> Round:
        return self.all[step.number - 1]

    def is_settled(self, number: int) -> bool:
        """Tell whether later calls can add nothing to this one, such as its tools' results."""
        step = self.steps.get(number)
        if not step or step.side or step.followers or step.retried_by:
            return True
        awaits_results = step.whole and tool_calls(step.parts)
        return not awaits_results and len(self.all) >= number + RECENT

    def _link(self, new: Round, step: Step) -> None:
        new.reply, new.model = step.reply, step.reply.model or step.model
        new.side, new.subagent = "gateway" if step.serves else step.side, step.subagent
        new.follows = step.previous.number if step.previous else None
        new.started_by = step.started_by.number if step.started_by else None
        new.serves = step.serves.number if step.serves else None
        if attempt := step.attempt:
            new.retry_of, self.round_of(attempt).retried_by = attempt.number, new.number
        now, before = step.prompt, step.previous.prompt if step.previous else None
        if not before or (now.system is not before.system and system_of(now) != system_of(before)):
            new.system = now.system
        if not before or (
            now.tools is not before.tools
            and [*map(tool_content, now.tools)] != [*map(tool_content, before.tools)]
        ):
            new.tools = now.tools

    def _add_inputs(self, new: Round, step: Step) -> None:
        """Fill in what the request adds to its conversation."""
        for back in step.sent_back:  # An agent may give the calls ids of its own.
            source, calls = self.round_of(back.source), tool_calls(back.parts)
            if len(calls) == len(source.tool_calls):
                self._results.expect(source, dict(zip(source.tool_calls, calls, strict=True)))
        last = self.round_of(step.follows) if step.follows else None
        # A sub-agent may begin with a copy of its parent's history, and results made up for it.
        of_its_own = step.previous or (step.side and last and last.subagent)
        inherits = step.subagent and not of_its_own
        results, last = (ToolResults(), None) if inherits else (self._results, last)
        if step.side:
            new.inputs = results.file(step.prompt.messages, last)
            return
        history = self._reader.history(step)
        if not (thread := self.threads.get(step.first.number)):
            thread = self.threads[step.first.number] = ThreadContext()
        if step.previous and step.unchanged == thread.length:
            messages = _without_replies(history[step.unchanged :], step)
        else:
            messages = _only_new(step.prompt.messages, step)
            start = max(len(history) - len(step.prompt.messages), 0)
            if step.previous:
                new.rewritten = _rewritten(step, messages)
                new.dropped = len(step.changes.dropped)
            else:
                new.earlier = tuple(RoundMessage(each.role, each.parts) for each in history[:start])
        new.inputs = results.file(messages, last)
        if summaries := summaries_in(step):
            new.inputs = list(_with_summaries_apart(new.inputs, summaries))
        thread.add(step, history)


def _without_replies(messages: Sequence[Message], step: Step) -> list[Message]:
    """A recorded reply has its own round. What the agent wrote in the model's name stays."""
    replies = [back.parts for back in step.sent_back] + [step.follows.parts if step.follows else ()]
    recorded = {id(part) for parts in replies for part in parts}
    return [
        message
        for message in messages
        if message.role != "assistant" or not recorded.issuperset(map(id, message.parts))
    ]


def _only_new(messages: Sequence[Message], step: Step) -> list[Message]:
    """Return the messages without what an earlier request had already brought."""
    added = {id(part) for part in parts_of(step.changes.added)}
    kept = (tuple(part for part in each.parts if id(part) in added) for each in messages)
    return [Message(each.role, parts) for each, parts in zip(messages, kept, strict=True) if parts]


def _rewritten(step: Step, inputs: Sequence[Message]) -> tuple[RoundMessage, ...]:
    shown = {id(part) for part in parts_of(inputs)}
    inserted = [it for it in step.changes.added if shown.isdisjoint(map(id, it.parts))]
    replaced = [RoundMessage("tool", (now,)) for _, now in step.changes.rewritten]
    return (*(RoundMessage(each.role, each.parts) for each in inserted), *replaced)


def _with_summaries_apart(
    inputs: Sequence[RoundMessage], summaries: set[str]
) -> Iterator[RoundMessage]:
    """A compaction's summary comes in the user's name, often in one message with the next turn."""
    for said in inputs:
        for quoted, parts in groupby(said.parts, lambda part: text_of([part]) in summaries):
            yield RoundMessage("summary" if quoted else said.role, tuple(parts))
