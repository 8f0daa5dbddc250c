"""What a check has to work with: the agent's request, and words that no other run shares."""

import base64
import random
import re
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from wirewitness.dialects import Dialect
from wirewitness.model import Opaque, Part, Reply, Text, Thinking, ToolCall, Usage
from wirewitness.playback import Request, Response, encoded
from wirewitness.playback.routine import BYTES_PER_TOKEN
from wirewitness.probe import tools
from wirewitness.text import words

PAUSE = 0.05  # Seconds between writes that the agent is to read apart.

_WORDS = (
    "amber basin cedar delta ember fjord gravel harbour island juniper kelp lantern meadow nectar"
    " orchard pebble quarry river saddle timber upland valley willow yarrow"
)


class Inapplicable(Exception):
    """No real provider would send this agent the check's reply. The message says why."""


def new_marker() -> str:
    return f"probe{secrets.token_hex(5)}"


@dataclass
class Scene:
    request: Request  # The one to answer next.
    folder: Path  # Where the agent runs.
    marker: str = field(default_factory=new_marker)
    terminate: Callable[[], object] = lambda: None  # Has SIGTERM sent, a moment from now.
    hold: Callable[[], object] = lambda: None  # Waits for the agent to end, though not for ever.
    tool: str | None = None  # The one that was called.

    @property
    def dialect(self) -> Dialect:
        assert self.request.dialect  # The provider gives a script nothing but model calls.
        return self.request.dialect

    def require(self, condition: object, otherwise: str) -> None:
        if not condition:
            raise Inapplicable(otherwise)

    def require_stream(self) -> None:
        self.require(self.request.prompt.stream, "the agent asks for whole replies")

    def carried[P: Part](self, *choices: P) -> P:
        """The first of these that the dialect's providers send."""
        self.require(any(map(self.dialect.carries, choices)), f"not sent in {self.dialect.name}")
        return next(filter(self.dialect.carries, choices))

    # Parts. Each holds the marker, and no two are alike.

    def sentence(self) -> str:
        """Its words are drawn at random, or agents would take a long reply for a loop."""
        drawn = " ".join(random.sample(_WORDS.split(), 7))
        return f"Note {self.marker} lists {drawn} and {random.randrange(10**6)}."

    def sentences(self, count: int) -> str:
        return " ".join(self.sentence() for _ in range(count))

    def text(self, middle: str = " ") -> Text:
        return Text(f"{self.sentence()}{middle}{self.sentence()}")

    def thought(self, *fields: str, sentences: int = 2, summary: bool = False) -> Thinking:
        """Thinking, in the first of these fields that the dialect has or else in its usual one."""
        text = self.sentences(sentences)
        if self.dialect.name == "gemini":  # It thinks in whole paragraphs, each under a heading.
            text = f"**Weighing {secrets.token_hex(3)}**\n\n{text}\n\n"
        return self.carried(*(Thinking(text, name, summary) for name in fields or [None]))

    def thinking(self, *fields: str, sentences: int = 2) -> list[Part]:
        """A thought, signed where the providers sign every one."""
        signed = "signature" in self.dialect.sends.signature
        thought = self.thought(*fields, sentences=sentences)
        return [thought, self.opaque(signature=True)] if signed else [thought]

    def opaque(self, *fields: str, signature: bool = False) -> Opaque:
        data = base64.b64encode(random.randbytes(192)).decode()
        return self.carried(*(Opaque(data, name, signature) for name in fields or [None]))

    def call(self, number: int | None = None) -> ToolCall:
        self.require(self.request.prompt.tools, "the agent offers no tool")
        missing = self.folder / f"{self.marker}-{secrets.token_hex(3)}.txt"
        call = tools.harmless_call(self.request.prompt.tools, missing, number)
        self.tool = call.name
        return call

    def step(self) -> Part:
        """A tool call where there are tools, so that the agent has to send the reply back."""
        return self.call() if self.request.prompt.tools else self.text()

    # Responses

    def reply(self, *parts: Part, out_of_tokens: bool = False, **style: Any) -> Response:
        """`style` overrides fields of dialects.Style."""
        sizes = len(self.request.body), len(repr(parts))
        usage = Usage(*(size // BYTES_PER_TOKEN for size in sizes))
        reply = Reply(parts, usage=usage, out_of_tokens=out_of_tokens)
        return encoded(self.request, reply, **{"split": deltas} | style)


def deltas(text: str) -> list[str]:
    """Word by word, but for Gemini's thoughts, which come whole, and for very long texts."""
    if text.startswith("**Weighing"):
        return [text]
    return words(text) if len(text) < 10_000 else re.findall(r".{1,400}", text, re.DOTALL)


def apart(response: Response, places: Callable[[bytes], Iterable[int]]) -> Response:
    """The same body in writes that end at these places, with time to read each on its own."""

    def pieces(body: bytes) -> list[bytes]:
        return [body[start:end] for start, end in pairwise([0, *places(body), len(body)])]

    return response.split(pieces).paced(PAUSE)
