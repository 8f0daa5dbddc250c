"""A call as a step of a conversation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from wirewitness.agents.transcript import WireCall
from wirewitness.capture import Outcome
from wirewitness.capture.exchange import Exchange
from wirewitness.conversation.changes import HistoryChanges
from wirewitness.conversation.signs import Sign, has_content, parts_of
from wirewitness.dialects import Dialect
from wirewitness.model import Message, Part, Prompt, Reply, Text, ToolCall, ToolResult, text_of

COMPACTION = "compaction"  # The kind of side call whose reply takes the place of the history.

type Position = tuple[int, int]  # How many messages come before a reply, and the last one's hash.


@dataclass(frozen=True, slots=True)
class SentBack:
    """An earlier reply as a later request carries it."""

    source: "Step"
    parts: tuple[Part, ...]
    results: tuple[ToolResult, ...]
    in_loop: bool  # The tool loop that the reply belongs to is still running.


@dataclass(eq=False, slots=True)
class Step:
    """One call. It holds neither body and no repeated history, so a long run fits in memory."""

    number: int
    exchange: Exchange
    host: str
    dialect: Dialect
    model: str  # The one that was asked for.
    outcome: Outcome
    undecoded: bool  # Bytes came with a success, and we could make nothing of them.
    prompt: Prompt  # Its messages are only those since the last reply.
    reply: Reply
    position: Position
    side: str | None  # The kind of a call that is no turn of the conversation, such as "title".
    thread: str | None  # The agent's own name for the conversation, where the request has it.
    subagent: bool
    cache_marked: bool  # The request has a cache marker somewhere.
    characters: int  # The size of the whole prompt, with the history that a server holds.

    # The rest is set as the calls are linked, and never changed by anyone else.
    follows: "Step | None" = None  # The latest reply that this request goes on from.
    followers: list["Step"] = field(default_factory=list)
    previous: "Step | None" = None  # The last request of its conversation, whatever came of it.
    root: "Step | None" = None
    sent_back: list[SentBack] = field(default_factory=list)  # The replies that are new or changed.
    changes: HistoryChanges = field(default_factory=HistoryChanges)  # Against `previous`.
    opening: tuple[Part, ...] = ()  # The request's first message.
    orphans: tuple[ToolCall | ToolResult, ...] = ()  # Calls with no result, results with no call.
    earlier_replies: frozenset[Sign] = frozenset()  # In a first request: what its history holds.
    retried_by: "Step | None" = None
    summary: "Step | None" = None  # The compaction that came between `previous` and this call.
    compacted: tuple[str, ...] = ()  # After a compaction, each text and payload that is left.
    started_by: "Step | None" = None  # The reply whose tool call began this sub-agent.
    serves: "Step | None" = None  # For a gateway's call, the client's call that it passes on.
    upstream: list["Step"] = field(default_factory=list)  # The gateway's calls that serve this one.

    def __repr__(self) -> str:
        return f"<Step {self.number}>"

    @property
    def first(self) -> "Step":
        """The first call of its conversation, which stands for the whole."""
        return self.root or self

    @property
    def last_success(self) -> "Step | None":
        """The last call of its conversation that succeeded. That one filled the prompt cache."""
        earlier = self.previous
        while earlier and earlier.outcome != "complete":
            earlier = earlier.previous
        return earlier

    @property
    def is_retry(self) -> bool:
        return self.previous is not None and self.previous.retried_by is self

    @property
    def hops(self) -> int:
        """How many gateways the request has passed. Calls link only to others as far along."""
        return self.serves.hops + 1 if self.serves else 0

    @property
    def parts(self) -> tuple[Part, ...]:
        """The reply's parts. One that the provider took back is owed to nobody, and is blank."""
        parts, withdrawn = self.reply.parts, self.reply.withdrawn
        if not withdrawn:
            return parts
        return tuple(Text("") if at in withdrawn else part for at, part in enumerate(parts))

    @property
    def inputs(self) -> tuple[Part, ...]:
        """What the user, the tools and the agent have said since the last reply."""
        return parts_of(self.prompt.messages)

    @property
    def asked(self) -> str:
        """The text of the user's messages since the last reply, the agent's reminders included."""
        messages = self.prompt.messages
        return "\n".join(text_of(message.parts) for message in messages if message.role == "user")

    @property
    def added_texts(self) -> list[str]:
        """The system prompt, and each text that is new in this request."""
        return [self.prompt.system, *(text_of(each.parts) for each in self.changes.added)]

    @property
    def whole(self) -> bool:
        """Whether the model finished a usable reply."""
        malformed = "malformed" in (self.reply.stop_reason or "").lower()
        return self.outcome == "complete" and not malformed and not self.exchange.interrupted

    @property
    def stopped_by_client(self) -> bool:
        """Whether the client hung up on the reply, or asked the server to break it off."""
        hung_up = self.outcome == "cut" and self.exchange.ending == "client closed"
        return hung_up or self.exchange.interrupted

    @property
    def should_be_saved(self) -> bool:
        """Whether the reply is a turn of the conversation, of which we have all that came."""
        recorded = self.whole or self.exchange.ending not in (None, "recorder stopped")
        is_turn = not (self.side or self.serves or self.retried_by)
        return recorded and is_turn and has_content(self.parts)


def position_at(messages: Sequence[Message], index: int) -> Position:
    """The position of the reply that stands, or will stand, at this index of a history."""
    parts = messages[index - 1].parts if index else ()
    return index, hash(tuple(getattr(part, "text", part.kind) for part in parts))


def wire_of(steps: Iterable[Step]) -> list[WireCall]:
    """What each call gave the model and got back, for reading a transcript of unknown format.

    The far side of a gateway is left out, since the agent never saw it.
    """
    return [WireCall(step.prompt.messages, step.reply) for step in steps if not step.serves]
