"""A draft is a part that is still arriving."""

from dataclasses import replace
from itertools import count, repeat

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import join
from wirewitness.dialects import think_tags
from wirewitness.dialects.shapes import as_object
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

_new = tuple.__new__  # Twice as fast as calling a NamedTuple.


class Drafts:
    """This holds the drafts of one reply or message in wire order, and the deltas so far."""

    def __init__(self) -> None:
        self.drafts: list[Draft] = []
        self.deltas: list[Delta] = []
        self.keeps_deltas = True  # Without it, no deltas are made for events read in bulk.
        self.frame = 0  # The index of the frame that is being read.


class Draft:
    """A draft holds a part without its text, and the pieces of that text so far."""

    def __init__(self, owner: Drafts, part: Part, index: int) -> None:
        self.owner = owner
        self.part = part
        self.kind: str = part.kind
        self.index = index
        self.pieces: list[str] = []

    def add(self, text: Json) -> None:
        if type(text) is str:
            if text:
                owner = self.owner
                self.pieces.append(text)
                owner.deltas.append(_new(Delta, (self.index, self.kind, text, owner.frame)))
        elif text is not None:
            raise TypeError("a delta is text")

    def extend(self, texts: list[str]) -> None:
        """Add pieces, none empty, that came one to a frame from the owner's frame on."""
        owner = self.owner
        self.pieces += texts
        if owner.keeps_deltas:
            fields = zip(repeat(self.index), repeat(self.kind), texts, count(owner.frame))
            owner.deltas += map(_new, repeat(Delta), fields)

    def name(self, id: str | None, name: str) -> None:
        """Give a tool call the id and the name that came after its start."""
        if isinstance(call := self.part, ToolCall) and (call.id, call.name) != (id, name):
            self.part = ToolCall(call.id or id, name or call.name, call.arguments, call.raw)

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
                return Thinking(text, part.field, part.summary, part.item_id)
            case ToolCall() if part.raw is not None or not part.arguments:
                return ToolCall(part.id, part.name, parse_arguments(text), text)
            case Refusal():
                return Refusal(text)
            case Opaque():
                return Opaque(text, part.field, part.signature, part.alternatives, part.item_id)
            case Media():
                return Media(text, part.media_type, part.of_result)
            case ServerTool():
                return replace(part, raw=as_object(part.raw) | {"input": parse_arguments(text)})
        return part


class FirstText(Draft):
    """This stands for a reply's first text, which may open with thinking in tags.

    It is no part itself. It hands its pieces to the draft that it stands for, which may turn into
    thinking, and those after the closing tag to a new one.
    """

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft.owner, draft.part, draft.index)
        self._parser = think_tags.TagParser(think_tags.ON_THE_WIRE, self._has_thinking)
        self.pieces = self._parser.received
        self._first = draft
        self._answer: Draft | None = None
        self._plain_target: Draft | None = None  # Where a piece goes that needs no parsing.

    def add(self, text: Json) -> None:
        if not text or type(text) is not str:
            super().add(text)
        elif self._plain_target and ("<" not in text or not self._parser.may_hold_tag(text)):
            self.pieces.append(text)
            self._plain_target.add(text)
        else:
            self._hand_on(self._parser.feed(text, self.owner.frame))

    def extend(self, texts: list[str]) -> None:
        if self._plain_target and not self._parser.may_hold_tag("".join(texts)):
            self.pieces += texts
            self._plain_target.extend(texts)
            return
        for text in texts:
            self.add(text)
            self.owner.frame += 1

    def label(self, phase: str) -> None:
        super().label(phase)
        (self._answer or self._first).label(phase)

    def flush(self) -> None:
        if not self._parser.at_rest:
            self._hand_on(self._parser.flush())

    def _has_thinking(self) -> bool:
        return any(draft.kind == "thinking" for draft in self.owner.drafts)

    def _hand_on(self, pieces: list[think_tags.TextPiece]) -> None:
        owner, parser, now = self.owner, self._parser, self.owner.frame
        if parser.tag and self._first.kind == "text":
            self._become_thinking(parser.tag)
        for piece in pieces:
            if piece.after_tags and not self._answer:
                self._answer = Draft(owner, self.part, len(owner.drafts))
                owner.drafts.append(self._answer)
            owner.frame = piece.frame
            (self._answer or self._first).add(piece.text)
        owner.frame = now
        target = self._answer if parser.closed else self._first
        self._plain_target = target if parser.at_rest else None

    def _become_thinking(self, tag: str) -> None:
        draft, deltas = self._first, self.owner.deltas
        draft.part, draft.kind = Thinking("", tag), "thinking"
        if draft.pieces:
            for at, delta in enumerate(deltas):
                if delta.part == draft.index:
                    deltas[at] = delta._replace(kind="thinking")


def parse_arguments(text: str) -> Json:
    return jsonio.loads_or_none(text) if text.strip() else {}
