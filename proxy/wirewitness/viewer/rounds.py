"""A conversation as rounds: what was put to the model, its reply, and what its tools returned."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from heapq import merge
from typing import NamedTuple

from wirewitness.agents.transcript import Transcript, Turn
from wirewitness.model import Message, Part, Prompt, Reply, Text, ToolCall, ToolResult, text_of

_OPENING_TAG = re.compile(r"\s*<([a-z]{1,20}[_-][\w-]{1,40})>")  # No tag of HTML's is like this.


class Said(NamedTuple):
    role: str
    parts: tuple[Part, ...]


@dataclass(eq=False, slots=True)
class Round:
    """In a capture this is one call. In a transcript it is one reply, numbered in order."""

    number: int
    reply: Reply | None = None  # None after the last reply, and for traffic that is no model call.
    inputs: list[Said] = field(default_factory=list)
    results: dict[int, list[Part]] = field(default_factory=dict)  # By the tool call's index.
    turn: int = 0  # How many times the user has spoken so far.
    model: str | None = None
    outcome: str = "complete"
    side: str | None = None
    subagent: bool = False
    time: float | None = None
    place: str = ""  # A file and line, or a method and URL.
    status: int | None = None
    duration: float | None = None
    setup: Prompt | None = None  # The system prompt and tools.
    earlier: tuple[Said, ...] = ()  # History from before the recording.
    follows: int | None = None
    repeats: int | None = None  # An earlier call with the same input.
    returned: tuple[int, tuple[Part, ...]] | None = None  # The first request that sends it back.

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.reply.parts if self.reply else ()

    @property
    def tool_calls(self) -> dict[int, ToolCall]:
        return {at: part for at, part in enumerate(self.parts) if isinstance(part, ToolCall)}

    @property
    def asked(self) -> str:
        """The user's last words, where this round begins a turn of the main conversation."""
        if self.side or self.subagent:
            return ""
        users = (said.parts for said in reversed(self.inputs) if said.role == "user")
        words = (text_of(part for part in parts if not injected(part)) for parts in users)
        return next(filter(None, words), "")


def injected(part: Part) -> str | None:
    """The tag around a text that an agent adds in the user's name, such as "system-reminder"."""
    text, at, name = part.text.rstrip() if isinstance(part, Text) else "", 0, None
    while found := _OPENING_TAG.match(text, at):
        name, closing = name or found[1], f"</{found[1]}>"
        if (end := text.find(closing, found.end())) < 0:
            return None
        at = end + len(closing)
    return name if at == len(text) else None


class Rounds:
    """Collects rounds, and puts each tool result with its call."""

    def __init__(self) -> None:
        self.all: list[Round] = []
        self._by_id: dict[str, tuple[Round, int]] = {}

    def add(self, new: Round) -> None:
        new.turn = (self.all[-1].turn if self.all else 0) + bool(new.asked)
        self.all.append(new)
        self.expect(new, new.tool_calls)

    def expect(self, caller: Round, calls: dict[int, ToolCall]) -> None:
        self._by_id |= {call.id: (caller, index) for index, call in calls.items() if call.id}

    def hear(self, messages: Iterable[Message | Turn], last: Round | None) -> list[Said]:
        """File the results in these messages, and return the rest. `last` is the reply before."""
        rest, served = list[Said](), set[tuple[Round, int]]()
        for message in messages:
            home = own = list[Part]()
            for part in message.parts:
                if isinstance(part, ToolResult):
                    results = self._home(part, last, served)
                    home = own if results is None else results
                elif isinstance(part, Text):
                    home = own
                home.append(part)
            if own:
                only_results = all(isinstance(part, ToolResult) for part in own)
                rest.append(Said("tool" if only_results else message.role, tuple(own)))
        return rest

    def _home(
        self, result: ToolResult, last: Round | None, served: set[tuple[Round, int]]
    ) -> list[Part] | None:
        """The emptied list of its call's results: by id, or else by name and order."""
        found = self._by_id.get(result.id or "")
        if last and (not found or found in served):
            fitting = (
                (last, index)
                for index, call in last.tool_calls.items()
                if result.name == call.name or (not result.name and result.id in (None, call.id))
            )
            found = next((each for each in fitting if each not in served), None)
        if not found or found in served:
            return None
        served.add(found)
        caller, index = found
        caller.results[index] = []
        return caller.results[index]


def of_transcripts(transcripts: Sequence[Transcript]) -> list[Round]:
    """One conversation, with those of its sub-agents in their places in time."""
    rounds, last = Rounds(), dict[tuple[str, bool], Round]()
    unanswered: dict[tuple[str, bool], list[Turn]] = {}
    for turn in _in_order(transcripts):
        thread = turn.thread, turn.subagent
        if turn.role == "assistant":
            inputs = rounds.hear(unanswered.pop(thread, ()), last.get(thread))
            last[thread] = _round(len(rounds.all) + 1, turn, inputs)
            rounds.add(last[thread])
        else:
            unanswered.setdefault(thread, []).append(turn)
    for thread, turns in unanswered.items():
        if inputs := rounds.hear(turns, last.get(thread)):
            rounds.add(Round(len(rounds.all) + 1, None, inputs, subagent=thread[1]))
    return rounds.all


def _in_order(transcripts: Sequence[Transcript]) -> Iterable[Turn]:
    """Each file keeps its own order, whatever its clock did."""
    return merge(*(each.turns for each in transcripts), key=lambda turn: turn.time or 0)


def _round(number: int, turn: Turn, inputs: list[Said]) -> Round:
    return Round(
        number,
        Reply(turn.parts, turn.response_id, turn.model, turn.stop_reason, turn.usage),
        inputs,
        model=turn.model,
        outcome="failed" if turn.failed else "complete",
        subagent=turn.subagent,
        time=turn.time,
        place=str(turn.place).replace(str(turn.place.path), turn.place.path.name),
    )
