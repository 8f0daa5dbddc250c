"""What an agent saved, in the terms that the audit, the statistics and the viewer share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from wirewitness.model import Message, Part, Reply, Usage

GENERIC = "generic"

# What changes a conversation on purpose. A compaction's turn holds its summary.
type SessionEvent = Literal["compaction", "rewind", "cancellation"]


@dataclass(frozen=True, slots=True)
class Place:
    path: Path
    line: int | None = None
    row: str | None = None  # In a database or one JSON document: "turns row 3", "messages[4]".

    def __str__(self) -> str:
        if self.line is not None:
            return f"{self.path}:{self.line}"
        return f"{self.path} ({self.row})" if self.row else str(self.path)


@dataclass(frozen=True, slots=True)
class Turn:
    """One message. An assistant turn is one reply, however many records hold it.

    A "user" turn has only the user's own words and attachments; local commands and the agent's
    notes are "meta". In a "tool" turn each result is followed by its images.
    """

    role: Literal["system", "user", "assistant", "tool", "meta"]
    parts: tuple[Part, ...]
    place: Place
    thread: str = ""  # The id of its conversation; a sub-agent has its own.
    subagent: bool = False
    response_id: str | None = None  # The provider's id for the reply, never a local one.
    model: str | None = None
    usage: Usage = Usage()
    stop_reason: str | None = None
    failed: bool = False  # The agent marks it as an error or as aborted.
    time: float | None = None
    streamed: tuple[Part, ...] | None = None  # In an event stream: what its deltas add up to.
    places: tuple[Place, ...] = ()  # Where each part stands, if they are not all at `place`.
    event: SessionEvent | None = None  # What a "meta" turn records.
    error: str | None = None  # What the agent saved of why it failed.
    undone: bool = False  # A later rewind took it out of the conversation.
    effort: str | None = None  # The level of thinking that the agent had been told to ask for.
    cwd: str | None = None  # The folder in which the agent was working.


@dataclass(frozen=True, slots=True)
class OtherRecord:
    """The strings of a record that is no turn, nested JSON strings included."""

    strings: tuple[str, ...]
    place: Place
    role: str | None = None  # Whose words they seem to be, where the record says.


@dataclass(frozen=True, slots=True)
class Transcript:
    agent: str  # GENERIC where neither a reader nor a profile knows the file.
    path: Path
    turns: tuple[Turn, ...] = ()
    view: Literal["disk", "events"] = "disk"
    unread: tuple[OtherRecord, ...] = ()  # Records and fields that the reader doesn't know.
    asides: tuple[OtherRecord, ...] = ()  # Titles and summaries: what side calls leave behind.
    damaged: tuple[OtherRecord, ...] = ()  # Lines that don't parse, each as one string.
    unopened: tuple[OtherRecord, ...] = ()  # Values that we cannot decode, each with the reason.
    typed: tuple[OtherRecord, ...] = ()  # The user's words as a second record shows them, one each.
    # Files of an unknown format may hold the conversation more than once. This names the copy,
    # such as "messages[].content". Transcripts that share a name are parts of one copy.
    copy: str = ""
    prose: bool = False  # It has no fields, so its turns are only what a text search found.
    # Those strings of the wire's citations, server tools, media and unknown parts that it holds.
    leaves: frozenset[str] = frozenset()
    left_out: int = 0  # The turns that were not kept, as the file is very large. See `Window`.


@dataclass(frozen=True, slots=True)
class WireCall:
    """What one call gave the model and got back. It shows what a transcript should hold."""

    inputs: tuple[Message, ...]  # The request's messages since the last reply.
    reply: Reply
