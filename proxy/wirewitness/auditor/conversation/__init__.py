"""A call as a step of a conversation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from wirewitness.auditor.marks import has_content
from wirewitness.capture.exchange import Exchange
from wirewitness.model import Message, Part, Prompt, Reply, ToolResult, text_of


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
    dropped: tuple[str, ...] = ()  # The provider's reasons for ignoring thinking in this request.
    asked: str = field(init=False)  # The user's words since the last reply.

    def __post_init__(self) -> None:
        self.asked = "\n".join(text_of(m.parts) for m in self.prompt.messages if m.role == "user")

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
    def last_input(self) -> int:
        """The same for every attempt at one point of a conversation."""
        return digest(self.prompt.messages[-1:])

    @property
    def whole(self) -> bool:
        return self.outcome == "complete" and "malformed" not in str(self.reply.stop_reason).lower()

    @property
    def sends_back(self) -> bool:
        """Whether its request should carry the earlier replies."""
        return not self.side and not self.prompt.continues

    @property
    def owed(self) -> bool:
        """Whether a transcript should hold this reply."""
        recorded = self.whole or self.exchange.ending not in (None, "recorder stopped")
        return recorded and has_content(self.parts) and not self.side and not self.retried_by


def digest(messages: Sequence[Message]) -> int:
    """A number that is the same for messages that say the same."""
    parts = (part for message in messages for part in message.parts)
    return hash(tuple(getattr(part, "text", part.kind) for part in parts))
