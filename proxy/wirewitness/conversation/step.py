"""A step is a call together with its links to the other calls of its conversation."""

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
    """This is an earlier reply as a later request carries it, with its tools' results."""

    source: "Step"
    parts: tuple[Part, ...]
    results: tuple[ToolResult, ...]
    in_loop: bool  # The tool loop that the reply belongs to is still running.


@dataclass(eq=False, slots=True)
class Step:
    """A step is one call, linked to its neighbours.

    Two links lead back. `follows` is the call whose reply this request goes on from, and `previous`
    is the last request of the conversation. They differ after a failure or a rewind: if call 2
    fails and call 3 repeats it, call 3 follows call 1, and its previous is call 2.

    A step holds neither body and no repeated history, so a long run fits in memory.
    """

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
    followers: list["Step"] = field(default_factory=list)  # The calls that follow this one.
    previous: "Step | None" = None  # The last request of its conversation, whatever came of it.
    root: "Step | None" = None  # The conversation's first call, unless this is it. See `first`.
    sent_back: list[SentBack] = field(default_factory=list)  # The replies that are new or changed.
    changes: HistoryChanges = field(default_factory=HistoryChanges)  # Against `previous`.
    unchanged: int = 0  # So many messages at the start of its history are as in `previous`.
    opening: tuple[Part, ...] = ()  # The request's first message.
    orphans: tuple[ToolCall | ToolResult, ...] = ()  # Calls with no result, results with no call.
    earlier_replies: frozenset[Sign] = frozenset()  # In a first request: what its history holds.
    retried_by: "Step | None" = None  # The call that asks again for what this one did not deliver.
    attempt: "Step | None" = None  # The other way: the call that this one asks again for.
    summary: "Step | None" = None  # The compaction that came between `previous` and this call.
    compacted: tuple[str, ...] = ()  # After a compaction, each text and payload that is left.
    started_by: "Step | None" = None  # The reply whose tool call began this sub-agent.
    serves: "Step | None" = None  # For a gateway's call, the client's call that it passes on.
    upstream: list["Step"] = field(default_factory=list)  # The gateway's calls that serve this one.

    def __repr__(self) -> str:
        return f"<Step {self.number}>"

    @property
    def first(self) -> "Step":
        """Return the first call of the conversation, which also serves as its key."""
        return self.root or self

    @property
    def last_success(self) -> "Step | None":
        """Return the conversation's last earlier call that succeeded, and filled the cache."""
        earlier = self.previous
        while earlier and earlier.outcome != "complete":
            earlier = earlier.previous
        return earlier

    @property
    def is_retry(self) -> bool:
        return self.previous is not None and self.previous.retried_by is self

    @property
    def hops(self) -> int:
        """Count the gateways that the request has passed. Only calls with equal counts link."""
        return self.serves.hops + 1 if self.serves else 0

    @property
    def parts(self) -> tuple[Part, ...]:
        """Return the reply's parts, with a blank for each one that the provider took back."""
        parts, withdrawn = self.reply.parts, self.reply.withdrawn
        if not withdrawn:
            return parts
        return tuple(Text("") if at in withdrawn else part for at, part in enumerate(parts))

    @property
    def inputs(self) -> tuple[Part, ...]:
        """Return what the user, the tools and the agent have said since the last reply."""
        return parts_of(self.prompt.messages)

    @property
    def asked(self) -> str:
        """Return the text of the user's messages since the last reply, with any reminders."""
        messages = self.prompt.messages
        return "\n".join(text_of(message.parts) for message in messages if message.role == "user")

    @property
    def added_texts(self) -> list[str]:
        """Return the system prompt, and each text that is new in this request."""
        return [self.prompt.system, *(text_of(each.parts) for each in self.changes.added)]

    @property
    def whole(self) -> bool:
        """Tell whether the model finished a usable reply."""
        malformed = "malformed" in (self.reply.stop_reason or "").lower()
        return self.outcome == "complete" and not malformed and not self.exchange.interrupted

    @property
    def stopped_by_client(self) -> bool:
        """Tell whether the client hung up on the reply, or asked the server to break it off."""
        hung_up = self.outcome == "cut" and self.exchange.ending == "client closed"
        return hung_up or self.exchange.interrupted

    @property
    def should_be_saved(self) -> bool:
        """Tell whether the reply is a turn of the conversation, and we recorded all that came."""
        recorded = self.whole or self.exchange.ending not in (None, "recorder stopped")
        is_turn = not (self.side or self.serves or self.retried_by)
        return recorded and is_turn and has_content(self.parts)


def position_at(messages: Sequence[Message], index: int) -> Position:
    """Return the position of the reply that stands, or will stand, at this index of a history."""
    parts = messages[index - 1].parts if index else ()
    return index, hash(tuple(getattr(part, "text", part.kind) for part in parts))


def wire_of(steps: Iterable[Step]) -> list[WireCall]:
    """Return each call's inputs and reply, from which an unknown transcript format is learned.

    The far side of a gateway is left out, since the agent never saw it.
    """
    return [WireCall(step.prompt.messages, step.reply) for step in steps if not step.serves]
