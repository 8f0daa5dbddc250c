"""Parts that are still arriving."""

from dataclasses import replace
from typing import TYPE_CHECKING

from wirewitness import jsonio
from wirewitness.dialects.shapes import as_object
from wirewitness.jsonio import Json
from wirewitness.model import (
    Delta,
    Media,
    Opaque,
    Part,
    Refusal,
    ServerTool,
    Text,
    Thinking,
    ToolCall,
)
from wirewitness.text import join

if TYPE_CHECKING:
    from wirewitness.dialects.fold import Fold

_new = tuple.__new__  # Twice as fast as calling a NamedTuple.


class Draft:
    """A part without its text, and the pieces of that text so far."""

    def __init__(self, fold: "Fold", part: Part, index: int) -> None:
        self.fold = fold
        self.part = part
        self.kind: str = part.kind
        self.index = index
        self.pieces: list[str] = []

    def add(self, text: Json) -> None:
        if type(text) is str:
            if text:
                fold = self.fold
                self.pieces.append(text)
                fold.deltas.append(_new(Delta, (self.index, self.kind, text, fold.frame)))
        elif text is not None:
            raise TypeError("a delta is text")

    def settle(self, snapshot: Json) -> None:
        """Take a repeat of the whole text: only what never came as deltas is new."""
        have = join(self.pieces)
        if not snapshot or have.startswith(snapshot):
            return
        if snapshot.startswith(have):
            self.add(snapshot[len(have) :])
        elif snapshot.strip() != have.strip():
            self.fold.unknown(f"{self.kind} snapshot", snapshot, once=True)

    def name(self, id: str | None, name: str) -> None:
        """Give a tool call the id and the name that came after its start."""
        if isinstance(call := self.part, ToolCall):
            self.part = replace(call, id=call.id or id, name=name or call.name)

    def label(self, phase: str) -> None:
        if isinstance(self.part, Text):
            self.part = Text("", phase)

    def build(self) -> Part:
        if not self.pieces:
            return self.part
        text = join(self.pieces)
        match part := self.part:
            case Text():
                return Text(text, part.phase)
            case Thinking():
                return Thinking(text, part.field, part.summary)
            case ToolCall() if part.raw is not None or not part.arguments:
                return ToolCall(part.id, part.name, parse_arguments(text), text)
            case Refusal():
                return Refusal(text)
            case Opaque() | Media():
                return replace(part, data=text)
            case ServerTool():
                return replace(part, raw=as_object(part.raw) | {"input": parse_arguments(text)})
        return part


def parse_arguments(text: str) -> Json:
    return jsonio.loads_or_none(text) if text.strip() else {}
