"""Every layer shares these values: parts, replies and prompts."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from operator import attrgetter
from typing import ClassVar, Literal, NamedTuple

from wirewitness.basics.jsonio import Json

type Role = Literal["system", "user", "assistant", "tool"]

CHARACTERS_PER_TOKEN = 4  # This is rough, and serves where no provider has counted.


@dataclass(frozen=True, slots=True)
class Thinking:
    """This is a model's reasoning. The text is empty for a block that is signed but not shown."""

    kind: ClassVar = "thinking"
    text: str
    field: str | None = None  # Where the wire carried it, such as "reasoning_content" or "<think>".
    summary: bool = False
    # The id of a Responses item, which may go back in place of its content.
    item_id: str | None = dataclasses.field(default=None, compare=False)

    @property
    def inline(self) -> bool:
        """This is true if the thinking came inside the text, between tags."""
        return self.field is not None and self.field.startswith("<")


@dataclass(frozen=True, slots=True)
class Opaque:
    """This is encrypted reasoning, or a signature, which follows the part that it signs."""

    kind: ClassVar = "opaque"
    data: str
    field: str | None = None
    signature: bool = False
    # Other ciphertexts of the same item, any of which may go back in its place.
    alternatives: tuple[str, ...] = dataclasses.field(default=(), compare=False)
    item_id: str | None = dataclasses.field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Text:
    kind: ClassVar = "text"
    text: str
    phase: str | None = None  # The label of an OpenAI Responses message.


@dataclass(frozen=True, slots=True)
class Refusal:
    kind: ClassVar = "refusal"
    text: str


@dataclass(frozen=True, slots=True)
class ToolCall:
    """This is a call for the client to run. `arguments` is None if `raw` is not valid JSON."""

    kind: ClassVar = "tool_call"
    id: str | None
    name: str
    arguments: Json
    raw: str | None = None  # The arguments as text, where they came as text.


@dataclass(frozen=True, slots=True)
class ToolResult:
    kind: ClassVar = "tool_result"
    id: str | None
    text: str
    name: str | None = None
    error: bool = False


@dataclass(frozen=True, slots=True)
class ServerTool:
    """This is a call to one of the provider's own tools, or the result of one."""

    kind: ClassVar = "server_tool"
    name: str
    raw: Json


@dataclass(frozen=True, slots=True)
class Citation:
    kind: ClassVar = "citation"
    raw: Json


@dataclass(frozen=True, slots=True)
class Media:
    """This is an image, a sound or a document, as base64 or a URL."""

    kind: ClassVar = "media"
    data: str
    media_type: str | None = None
    # In a request: it is in the tool result before it, and no attachment of the user's.
    of_result: bool = dataclasses.field(default=False, compare=False)


@dataclass(frozen=True, slots=True)
class Unknown:
    """This is a field, block or record that we don't know, kept as it came."""

    kind: ClassVar = "unknown"
    raw: Json


type Part = (
    Thinking
    | Opaque
    | Text
    | Refusal
    | ToolCall
    | ToolResult
    | ServerTool
    | Citation
    | Media
    | Unknown
)


def thinking_of(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Thinking))


def text_of(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text))


@dataclass(frozen=True, slots=True)
class Usage:
    """These are token counts as the provider reports them. A count that it omits is None."""

    input: int | None = None
    output: int | None = None
    reasoning: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    input_total: int | None = None  # The whole prompt: some providers leave the cache out of input.
    output_total: int | None = None  # Set where the provider leaves reasoning out of output.
    cache_write_1h: int | None = None  # The share of cache_write that is kept for an hour.
    extra: tuple["ExtraWork", ...] = field(default=(), kw_only=True)

    @property
    def prompt_tokens(self) -> int | None:
        """This counts the whole prompt, cached or not."""
        if self.input_total is not None or self.input is None:
            return self.input_total
        return self.input + (self.cache_read or 0) + (self.cache_write or 0)

    @property
    def input_tokens(self) -> int | None:
        """This counts all that is billed as input: the prompt, and that of any extra work."""
        if self.prompt_tokens is None:
            return None
        return self.prompt_tokens + sum(work.usage.input_tokens or 0 for work in self.extra)

    @property
    def output_tokens(self) -> int | None:
        """This counts all that is billed as output, reasoning and extra work included."""
        own = self.output if self.output_total is None else self.output_total
        if self.reasoning and self.reasoning > (own or 0):  # Then it cannot be a share of it.
            own = (own or 0) + self.reasoning
        if own is None:
            return None
        return own + sum(work.usage.output_tokens or 0 for work in self.extra)


@dataclass(frozen=True, slots=True)
class ExtraWork:
    """A provider bills for this beside a call's own counts. A compaction is an example."""

    usage: Usage
    model: str | None = None  # Where it is not the call's own.


@dataclass(frozen=True, slots=True)
class Reply:
    parts: tuple[Part, ...] = ()
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None  # In the provider's own words.
    usage: Usage = Usage()
    error: str | None = None
    finished: bool = False  # The protocol's final event arrived.
    out_of_tokens: bool = False
    alternatives: tuple[tuple[Part, ...], ...] = ()  # The choices after the first.
    # Why the provider kept thinking blocks of the request from the model, in its own words.
    dropped_thinking: tuple[str, ...] = ()
    # Indexes of the parts that the provider took back: no request may carry or answer them.
    withdrawn: tuple[int, ...] = ()
    pending: bool = False  # The model works on in the background, and a later call gets its reply.


class Frame(NamedTuple):
    """A frame is one SSE event, NDJSON line, AWS event, WebSocket message or whole body."""

    name: str
    data: bytes
    start: int  # Offsets in the body, content encoding removed.
    end: int
    time: float  # Seconds from the start of the call to the read that completed it.


class Delta(NamedTuple):
    """A delta is a piece of a part's text or data, or of a tool call's arguments."""

    part: int  # An index into Reply.parts.
    kind: str
    text: str
    frame: int  # An index into Stream.frames.


@dataclass(frozen=True, slots=True)
class Stream:
    """A stream is a reply with the evidence of how it arrived."""

    reply: Reply
    deltas: tuple[Delta, ...]
    frames: tuple[Frame, ...]


@dataclass(frozen=True, slots=True)
class Message:
    """This is one item of a request's history. Tool results alone have the role "tool"."""

    role: Role
    parts: tuple[Part, ...]
    cached: bool = False  # It carries a cache marker.
    effort: str | None = None  # It sets the level of thinking from here on.


def effort_set_by(messages: Sequence[Message]) -> str | None:
    """Return the level of thinking that the last message to set one has set."""
    return next(filter(None, map(attrgetter("effort"), reversed(messages))), None)


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str = ""
    schema: Json = None
    # The definition's other fields, such as `strict`. They differ by dialect, so == skips them.
    options: Mapping[str, Json] = field(default_factory=dict, compare=False)


@dataclass(frozen=True, slots=True)
class Prompt:
    model: str | None = None
    system: str = ""
    messages: tuple[Message, ...] = ()
    tools: tuple[Tool, ...] = ()
    thinking: Mapping[str, Json] = field(default_factory=dict)  # Every switch, as sent.
    thinking_mode: Literal["on", "off", "default"] = "default"
    sampling: Mapping[str, Json] = field(default_factory=dict)
    cache_markers: tuple[str, ...] = ()  # Where they stand, such as "system[1]".
    stream: bool = False
    continues: str | None = None  # The id of a reply or conversation that the server holds.
    # Set where no words are asked for: "token count", "warm-up", "compaction", "poll", ….
    purpose: str | None = None
    other: Mapping[str, Json] = field(default_factory=dict)  # Every remaining field, as sent.
    effort: str | None = None  # The level of thinking that is asked for, in lower case.
    max_tokens: int | None = None  # The limit on the reply.
    answer_schema: Json = None  # The JSON schema that the answer must follow.


def to_json(value: object) -> Json:
    """Return any of these values as JSON, with every field. Reports and pages share this form."""
    if is_dataclass(value):
        kind = {"kind": value.kind} if hasattr(value, "kind") else {}
        return kind | {each.name: to_json(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, tuple):
        return [to_json(item) for item in value]
    return value
