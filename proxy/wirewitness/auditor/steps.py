"""The calls of a capture as steps of conversations: which request sends back which reply."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from wirewitness import agents
from wirewitness.agents import Agent
from wirewitness.auditor.marks import (
    Mark,
    contents,
    has_content,
    identifiers,
    is_unique,
    tool_calls,
)
from wirewitness.capture import Call
from wirewitness.capture.exchange import Exchange
from wirewitness.capture.history import Prompts
from wirewitness.model import Message, Part, Prompt, Refusal, Reply, ToolResult, text_of

SIDE_CALL = "x-wirewitness-side-call"  # With this header our own provider marks such a call.
_CANDIDATES = 8  # Of the replies that share a mark, only the latest few are weighed.


@dataclass(frozen=True, slots=True)
class Return:
    """An earlier reply as a request carries it back."""

    source: "Step"
    parts: tuple[Part, ...]
    results: tuple[ToolResult, ...]
    in_loop: bool  # The tool loop that the reply belongs to is still running.


@dataclass(eq=False, slots=True)
class Step:
    """What the audit needs of one call. It holds neither body, so memory stays small."""

    number: int
    exchange: Exchange
    dialect: str
    model: str
    outcome: str
    undecoded: bool  # Bytes came with a success, and we could make nothing of them.
    prompt: Prompt  # Its messages are only those since the last reply.
    reply: Reply
    size: int  # How many messages the request has.
    side: str | None
    thread: str | None
    subagent: bool
    returns: list[Return] = field(default_factory=list)
    follows: "Step | None" = None
    root: "Step | None" = None
    followers: list["Step"] = field(default_factory=list)
    retried_by: "Step | None" = None

    @property
    def first(self) -> "Step":
        """The first call of its conversation."""
        return self.root or self

    @property
    def host(self) -> str:
        return urlsplit(self.exchange.url).netloc.lower()

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.reply.parts

    @property
    def asked(self) -> str:
        """The user's words since the last reply."""
        return "\n".join(text_of(m.parts) for m in self.prompt.messages if m.role == "user")

    @property
    def last_input(self) -> int:
        """The same for every attempt at one point of a conversation."""
        return _digest(self.prompt.messages[-1:])

    @property
    def whole(self) -> bool:
        return self.outcome == "complete" and "malformed" not in str(self.reply.stop_reason).lower()

    @property
    def owed(self) -> bool:
        """Whether a transcript should hold this reply."""
        recorded = self.whole or self.exchange.ending not in (None, "recorder stopped")
        return recorded and has_content(self.parts) and not self.side and not self.retried_by


def _digest(messages: Sequence[Message]) -> int:
    parts = (part for message in messages for part in message.parts)
    return hash(tuple(getattr(part, "text", part.kind) for part in parts))


class StepReader:
    """Makes steps of a capture's model calls, given in order."""

    def __init__(self, agent: Agent | None = None) -> None:
        """`agent` sent the calls whose headers name none."""
        self._agent, self._prompts, self._linker = agent, Prompts(), _Linker()
        self._last = Prompt()

    def add(self, call: Call) -> Step:
        prompt, fresh = self._prompts.read(call)
        self._last = prompt = _sharing(prompt, self._last)
        step = _step(call, prompt, agents.of_request(call.head.request_headers) or self._agent)
        self._linker.add(step, prompt.messages, fresh)
        return step


def _step(call: Call, prompt: Prompt, agent: Agent | None) -> Step:
    headers = call.head.request_headers
    end = _skip(prompt.messages, len(prompt.messages), assistant=True)  # Past a prefill.
    return Step(
        number=call.number,
        exchange=replace(call.exchange, request=b"", reads=()),
        dialect=call.dialect.name if call.dialect else "",
        model=prompt.model or call.reply.model or "",
        outcome=call.outcome,
        undecoded=(call.outcome, call.exchange.ending, call.reply) == ("cut", "complete", Reply()),
        prompt=replace(prompt, messages=prompt.messages[_skip(prompt.messages, end) : end]),
        reply=call.reply,
        size=len(prompt.messages),
        side=prompt.purpose
        or (agent.side_call(headers, prompt) if agent else None)
        or call.response_header(SIDE_CALL),
        thread=agent.thread(headers, prompt) if agent else None,
        subagent=bool(agent and agent.is_subagent(headers, prompt)),
    )


def _sharing(prompt: Prompt, earlier: Prompt) -> Prompt:
    """Thousands of calls repeat one system prompt and one list of tools: keep a single copy."""
    if prompt.tools is not earlier.tools and prompt.tools == earlier.tools:
        prompt = replace(prompt, tools=earlier.tools)
    if prompt.system is not earlier.system and prompt.system == earlier.system:
        prompt = replace(prompt, system=earlier.system)
    return prompt


def _skip(messages: Sequence[Message], end: int, *, assistant: bool = False) -> int:
    """Step back from `end` over the assistant's messages, or over everyone else's."""
    while end and (messages[end - 1].role == "assistant") == assistant:
        end -= 1
    return end


class _Linker:
    """Finds, for each new request, the earlier replies in it and the attempt that it repeats."""

    def __init__(self) -> None:
        self._by_mark: dict[Mark, list[Step]] = defaultdict(list)
        self._by_position: dict[tuple[int, int], list[Step]] = defaultdict(list)
        self._by_reply_id: dict[str | None, Step] = {}
        self._unfinished: list[Step] = []

    def add(self, step: Step, messages: Sequence[Message], fresh: list[int]) -> None:
        if step.prompt.purpose:
            return
        step.returns = list(self._returns(step, messages, fresh))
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

    def _returns(
        self, step: Step, messages: Sequence[Message], fresh: list[int]
    ) -> Iterator[Return]:
        """Walk back through the replies that are new or changed since the last request."""
        end, changed, first = len(messages), set(fresh), min(fresh, default=len(messages))
        in_loop = last = True
        while end and (last or end > first):
            stop = _skip(messages, end)
            start = _skip(messages, stop, assistant=True)
            parts = tuple(part for message in messages[start:stop] for part in message.parts)
            after = messages[stop:end]
            results = tuple(p for m in after for p in m.parts if isinstance(p, ToolResult))
            users_turn = any(m.role == "user" and not identifiers(m.parts) for m in after)
            in_loop = in_loop and bool(results) and (last or not users_turn)
            if last or not changed.isdisjoint(range(start, stop)):
                position = start, _digest(messages[start - 1 : start])
                if source := self._source(step, parts, results, position):
                    yield Return(source, parts, results, in_loop and bool(tool_calls(source.parts)))
            end, last, in_loop = start, not after and last, in_loop and not users_turn

    def _source(
        self,
        step: Step,
        parts: tuple[Part, ...],
        results: tuple[ToolResult, ...],
        position: tuple[int, int],
    ) -> Step | None:
        """The recorded reply that these parts are: by ids, then position, then content."""
        ids = identifiers(parts + results)
        for mark in sorted(ids):
            if len(bearers := self._by_mark.get(mark, [])) == 1 and is_unique(mark[1]):
                return bearers[0]
        votes: dict[Step, float] = defaultdict(float)
        for mark in ids | contents(parts):
            for source in self._by_mark.get(mark, [])[-_CANDIDATES:]:
                # A short text may also be that of a reply from before the recording.
                votes[source] += 4 if len(mark[1]) > 200 else 0.4
        for source in self._by_position.get(position, [])[-_CANDIDATES:] if parts else ():
            votes[source] += 1
        for source in votes:
            votes[source] += 0.6 * (source.size == position[0] or source.last_input == position[1])
        ranked = [
            (vote, source.host == step.host, source.whole, source.number, source)
            for source, vote in votes.items()
            if vote >= 1 and source.side in (None, step.side)
        ]
        return max(ranked)[-1] if ranked else None

    def _supersede(self, step: Step) -> None:
        """Mark the failed attempts that this request repeats."""
        for attempt in self._unfinished:
            if _repeats(step, attempt):
                step.root = step.root or attempt.first
                attempt.retried_by = None if attempt.whole and _refuses(attempt) else step
        waiting = [each for each in self._unfinished if not (each.retried_by or each.followers)]
        self._unfinished = waiting[-64:] + [step] * (not step.whole or _unusable(step))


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
    return same_point and failed and step.asked.startswith(attempt.asked[:200])
