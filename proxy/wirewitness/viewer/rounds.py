"""A conversation as rounds: what was put to the model, its reply, and what its tools returned."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wirewitness.agents.transcript import Turn
from wirewitness.model import Message, Part, Reply, Text, Tool, ToolCall, ToolResult, text_of

_OPENING_TAG = re.compile(r"\s*<([a-z]{1,20}[_-][\w-]{1,40})>")  # No tag of HTML's is like this.


class RoundMessage(NamedTuple):
    role: str  # A message's or a turn's, or "summary" for what a compaction left.
    parts: tuple[Part, ...]

    @property
    def words(self) -> str:
        """Return what the user wrote. Agents put their own context in tags, or before it."""
        if self.role != "user":
            return ""
        texts = (text_of([part]).strip() for part in reversed(self.parts) if not injected(part))
        return next(filter(None, texts), "")


@dataclass(eq=False, slots=True)
class Round:
    """In a capture this is one call. In a transcript it is one reply, numbered in order."""

    number: int
    reply: Reply | None = None  # None after the last reply, and for traffic that is no model call.
    inputs: list[RoundMessage] = field(default_factory=list)
    results: dict[int, list[Part]] = field(default_factory=dict)  # By the tool call's index.
    turn: int = 0  # How many times the user has spoken so far.
    model: str | None = None
    outcome: str = "complete"
    state: str = "complete"  # The outcome with its cause, such as "cut by the client".
    side: str | None = None
    subagent: bool = False
    undone: bool = False  # A later rewind took it out of the conversation.
    time: float | None = None
    place: str = ""  # A file and line, or a method and URL.
    duration: float | None = None

    # The rest is known only from the wire.
    system: str = ""  # This and the tools are set where they are new or have changed.
    tools: tuple[Tool, ...] = ()
    follows: int | None = None  # The call before it in its conversation.
    earlier: tuple[RoundMessage, ...] = ()  # History from before the recording.
    rewritten: tuple[RoundMessage, ...] = ()  # What is new in the middle of the history.
    dropped: int = 0  # How many pieces of the history are gone.
    retry_of: int | None = None
    retried_by: int | None = None
    started_by: int | None = None  # The call that began this sub-agent.
    prompt: str | None = None  # How the user's words begin, or "", where the audit knows better.
    serves: int | None = None  # For a gateway's call, the client's.

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.reply.parts if self.reply else ()

    @property
    def tool_calls(self) -> dict[int, ToolCall]:
        return {at: part for at, part in enumerate(self.parts) if isinstance(part, ToolCall)}

    @property
    def asked(self) -> list[str]:
        """Return the user's words in each turn of the main conversation that begins here."""
        if self.side or self.subagent:
            return []
        if self.prompt is not None:
            return [self.prompt] if self.prompt else []
        return [words for said in self.inputs if (words := said.words)]


def injected(part: Part) -> str | None:
    """Return the tag, such as "system-reminder", of a text that an agent adds for the user."""
    text = part.text.rstrip() if isinstance(part, Text) else ""
    at, name = 0, None
    while found := _OPENING_TAG.match(text, at):
        name, closing = name or found[1], f"</{found[1]}>"
        if (end := text.find(closing, found.end())) < 0:
            return None
        at = end + len(closing)
    return name if at == len(text) else None


def number_turns(rounds: Sequence[Round], start: int) -> None:
    """Count the user's turns, from the round at this index on."""
    for at in range(start, len(rounds)):
        rounds[at].turn = (rounds[at - 1].turn if at else 0) + len(rounds[at].asked)


class ToolResults:
    """This puts each tool result with its call."""

    def __init__(self) -> None:
        self._by_id: dict[str, tuple[Round, int]] = {}

    def expect(self, caller: Round, calls: dict[int, ToolCall]) -> None:
        self._by_id |= {call.id: (caller, index) for index, call in calls.items() if call.id}

    def file(self, messages: Iterable[Message | Turn], last: Round | None) -> list[RoundMessage]:
        """File the results in these messages, and return the rest. `last` is the reply before.

        What follows a result in its message, such as a picture, goes with it, up to the next text.
        """
        rest = []
        for message in messages:
            own: list[Part] = []
            home = own
            for part in message.parts:
                if isinstance(part, ToolResult) and (found := self._call_of(part, last)):
                    caller, index = found
                    home = caller.results[index] = []
                elif isinstance(part, ToolResult | Text):
                    home = own
                home.append(part)
            if own:
                only_results = all(isinstance(part, ToolResult) for part in own)
                rest.append(RoundMessage("tool" if only_results else message.role, tuple(own)))
        return rest

    def _call_of(self, result: ToolResult, last: Round | None) -> tuple[Round, int] | None:
        """Find a call by id, or else by name and order. No result replaces another."""
        if last:
            for index, call in last.tool_calls.items():
                by_name = not (result.id and call.id) and result.name in (None, "", call.name)
                by_id = result.id and result.id == call.id
                if (by_id or by_name) and _is_free(last, index, result):
                    return last, index
        found = self._by_id.get(result.id or "")
        return found if found and _is_free(*found, result) else None


def _is_free(caller: Round, index: int, result: ToolResult) -> bool:
    """A side call may bring a result first, and the conversation bring the same one again."""
    return index not in caller.results or bool(result.id and caller.results[index][0] == result)
