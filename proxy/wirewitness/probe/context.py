"""A check builds its replies through a context, which knows the request and what its host sends."""

import base64
import random
import re
import secrets
import struct
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

from wirewitness.basics.text import words
from wirewitness.model import Opaque, Part, Reply, Text, Thinking, ToolCall, Usage
from wirewitness.playback import Request, Response, encoded
from wirewitness.playback.routine import BYTES_PER_TOKEN
from wirewitness.probe import hosts, tools
from wirewitness.probe.target import Target
from wirewitness.probe.tools import NamedCall

PAUSE = 0.05  # Seconds between writes that the agent is to read apart.
UNICODE = " Crème brûlée costs 6 € and 抹茶 costs 4 🍵. "
NO_TOOL = "no tool is known to be harmless"

_HEADING = "**Weighing"
_WORDS = (
    "amber basin cedar delta ember fjord gravel harbour island juniper kelp lantern meadow nectar"
    " orchard pebble quarry river saddle timber upland valley willow yarrow"
)


class Inapplicable(Exception):
    """The check cannot be made on this agent. The message says why."""


@dataclass(frozen=True, slots=True)
class Markers:
    """Every text of a run holds one of these words, by which we find it again."""

    PATTERN: ClassVar = re.compile(rb"probe[0-9a-f]{10}[rpi]")  # It finds those of any run.

    run: str = field(default_factory=lambda: f"probe{secrets.token_hex(5)}")

    @property
    def reply(self) -> str:
        """This one is in the check's own replies."""
        return f"{self.run}r"

    @property
    def plain(self) -> str:
        """This one is in the plain answers that follow them."""
        return f"{self.run}p"

    @property
    def input(self) -> str:
        """This one is in what the user and the tools say."""
        return f"{self.run}i"


def sentences(marker: str, count: int, between: str = " ") -> str:
    """Return sentences of random words, or agents would take a long reply for a loop."""

    def sentence() -> str:
        drawn = " ".join(random.sample(_WORDS.split(), 7))
        return f"Note {marker} lists {drawn} and {random.randrange(10**6)}."

    return between.join(sentence() for _ in range(count))


def picture() -> bytes:
    """Return a PNG of 32 by 32 random colours."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + random.randbytes(32 * 3) for _ in range(32))
    header = b"IHDR" + struct.pack(">IIBBBBB", 32, 32, 8, 2, 0, 0, 0)
    chunks = [header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


class CheckContext:
    """A context lasts for one run, and begins with the first request of the conversation."""

    def __init__(self, request: Request, target: Target, folder: Path, markers: Markers) -> None:
        assert request.dialect  # The provider gives a script nothing but model calls.
        self.request = request  # The one to answer next.
        self.target, self.folder, self.markers = target, folder, markers
        self.marker = markers.reply  # What the next reply will hold.
        whole_range = target.all_shapes or bool(target.gateway)
        self.shapes = hosts.shapes_for(
            request.url, request.dialect, request.prompt, whole_range=whole_range
        )
        self.sends = self.shapes.sends
        sender = f"by {self.shapes.host} " if self.shapes.host else ""
        self.not_sent = f"not sent {sender}in {request.dialect.name}"

        self.skip_reason: str | None = None  # Why the check proves nothing, if the run ends now.
        self.resumed = False  # The agent has been started again.
        self.tool: str | None = None  # The one that was called.
        self.terminate: Callable[[], object] = lambda: None  # Has SIGTERM sent in a moment.
        self.hold: Callable[[], object] = lambda: None  # Waits for the agent to end, for a while.
        self._harmless = NamedCall.parse(target.tool or target.profile.harmless_tool)
        self._final = NamedCall.parse(target.final_tool or target.profile.final_tool)
        self._finishing = False  # The last reply called the final tool.

    def require(self, condition: object, otherwise: str) -> None:
        if not condition:
            raise Inapplicable(otherwise)

    def require_stream(self) -> None:
        self.require(self.request.prompt.stream, "whole replies are asked for")

    def require_parallel_calls(self) -> None:
        wanted = self.request.prompt.other.get("parallel_tool_calls", True)
        self.require(wanted, "the request turns parallel calls off")

    def sendable[P: Part](self, *choices: P) -> P:
        """Return the first of these that the host sends, if it would do so for this request."""
        part = next(filter(self.sends.allows, choices), None)
        if part is None:
            raise Inapplicable(self.not_sent)
        if reason := self.shapes.why_withheld(part):
            raise Inapplicable(reason)
        return part

    # Parts. Each holds the marker, and no two are alike.

    def sentences(self, count: int) -> str:
        return sentences(self.marker, count)

    def text(self, middle: str = " ") -> Text:
        return Text(sentences(self.marker, 2, middle))

    def thought(self, *fields: str, length: int = 2, summary: bool = False) -> Thinking:
        """Return thinking in the first of these fields that the host has, or in its usual one."""
        text = self.sentences(length)
        if self.sends.signs_next_part:  # Such a model thinks in paragraphs, each under a heading.
            text = f"{_HEADING} {secrets.token_hex(3)}**\n\n{text}\n\n"
        usual = self.sends.thinking[:1] if self.shapes.host else [None]
        return self.sendable(*(Thinking(text, name, summary) for name in fields or usual))

    def thinking(self, *fields: str, length: int = 2) -> list[Part]:
        """Return a thought, with a signature where the providers sign every one."""
        thought = self.thought(*fields, length=length)
        if "signature" in self.sends.signature:
            return [thought, self.opaque(signature=True)]
        return [thought]

    def opaque(self, *fields: str, signature: bool = False) -> Opaque:
        data = base64.b64encode(random.randbytes(192)).decode()
        return self.sendable(*(Opaque(data, name, signature) for name in fields or [None]))

    def signed(self, answer: Part) -> list[Part]:
        """Return an answer with a signature where the host puts it, after any thinking."""
        thoughts, signature = self._thought_if_shown(), self.opaque(signature=True)
        if self.sends.signs_next_part:
            return [*thoughts, answer, signature]
        return [*thoughts, signature, answer]

    def reasoned(self, answer: Part) -> list[Part]:
        """Return an answer after the host's best reasoning: signed, encrypted, plain or none."""
        with suppress(Inapplicable):
            return self.signed(answer)
        with suppress(Inapplicable):
            summaries = self._thought_if_shown(summary=bool(self.sends.summary))
            return [*summaries, self.opaque(), answer]
        return [*self._thought_if_shown(), answer]

    def _thought_if_shown(self, *, summary: bool = False) -> list[Part]:
        try:
            return [self.thought(summary=summary)]
        except Inapplicable:
            return []

    def call(self, content: bytes | None = None, suffix: str = ".txt") -> ToolCall:
        """Return a call that reads a new file with this content, or a file that does not exist."""
        self.require(self.request.prompt.tools, "no tool is offered")
        self.require(self.sends.tool_calls, self.not_sent)
        file = self.folder / f"{self.marker}-{secrets.token_hex(3)}{suffix}"
        call = tools.harmless_call(self.request.prompt.tools, file, self._harmless)
        if call is None:
            raise Inapplicable(NO_TOOL)
        if content is not None:
            file.write_bytes(content)
        self.tool = call.name
        return call

    def call_or_text(self) -> Part:
        """Return a tool call if one can be made, so that the agent has to send the reply back."""
        try:
            return self.call()
        except Inapplicable:
            return self.text()

    # Responses

    def reply(self, *parts: Part, out_of_tokens: bool = False, **style: Any) -> Response:
        """Return a response with these parts. `style` overrides fields of dialects.Style."""
        output = len(repr(parts)) // BYTES_PER_TOKEN
        if out_of_tokens:  # Agents take a stop below their own limit for a full context window.
            output = self.request.prompt.max_tokens or output
        else:
            parts = self._with_final_call(parts)
        usage = Usage(input=len(self.request.body) // BYTES_PER_TOKEN, output=output)
        return self.encoded(Reply(parts, usage=usage, out_of_tokens=out_of_tokens), **style)

    def encoded(self, reply: Reply, **style: Any) -> Response:
        """Encode a reply as it is, in the way in which the host streams."""
        usual = {
            "split": _deltas,
            "whole_calls": self.shapes.whole_calls,
            "ends_in_one_event": self.shapes.ends_in_one_event,
        }
        return encoded(self.request, reply, **usual | style)

    def cut_reply(self) -> Response:
        """Return a plain answer whose connection drops in the middle of the text."""
        response = self.encoded(Reply((self.text(),)))
        return response.cut_after(len(list(response.chunks)) * 2 // 3)

    def _with_final_call(self, parts: tuple[Part, ...]) -> tuple[Part, ...]:
        """Some agents ask again and again until a certain tool is called, so answers call it."""
        final = self._final.call(self.request.prompt.tools) if self._final else None
        is_answer = not any(part.kind in ("tool_call", "refusal") for part in parts)
        self._finishing = final is not None and is_answer and not self._finishing
        return (*parts, final) if final and self._finishing else parts


def _deltas(text: str) -> list[str]:
    """Split a text into words, or a very long one into blocks. A thought's section stays whole."""
    if text.startswith(_HEADING):
        return [text]
    return words(text) if len(text) < 10_000 else re.findall(r".{1,400}", text, re.DOTALL)


def in_separate_reads(response: Response, places: Callable[[bytes], Iterable[int]]) -> Response:
    """Serve the body in writes that end at these places, with time to read each on its own."""

    def pieces(body: bytes) -> list[bytes]:
        return [body[start:end] for start, end in pairwise([0, *places(body), len(body)])]

    return response.split(pieces).paced(PAUSE)
