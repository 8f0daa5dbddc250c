"""Which turns stay in memory when the transcripts are too large to keep whole."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from wirewitness.agents.generic.wire import DISTINCT
from wirewitness.agents.transcript import Turn, WireCall
from wirewitness.model import Media, Opaque, Part, Text, Thinking, ToolCall, ToolResult

# Bytes of turns. No provider takes a larger request, so nothing further back can be in one.
LIMIT = 32 << 20

_OVERHEAD = 1000  # Bytes that a turn takes apart from its texts.


class Window:
    """Decides which turns to forget, so that memory does not grow with the transcripts.

    Turns are laid end to end by their size, and each is decided once LIMIT more bytes have been
    read. It is kept if a turn of its thread that matches the wire lies within LIMIT bytes before or
    after it. Without a wire, the last LIMIT bytes of each file are kept. If all turns together are
    smaller than LIMIT, none is forgotten.
    """

    def __init__(
        self, wire: Sequence[WireCall] = (), forgotten: Callable[[Turn], None] | None = None
    ) -> None:
        self.wire = wire
        self.forgotten = forgotten  # Wants to see each turn that is let go.
        self._position = 0  # The size of all turns so far.
        self._waiting: deque[tuple[int, str, Callable[[], None]]] = deque()
        self._last_on_wire: dict[str, int] = {}

    def add(
        self, thread: str, parts: Iterable[Part], id: str | None, forget: Callable[[], None]
    ) -> None:
        """Note a turn. `forget` is called, then or later, if it is not to be kept."""
        marks = [id or "", *map(_identifying_text, parts)]
        self._position += _OVERHEAD + sum(map(sys.getsizeof, marks))
        if self.wire and not self._wire_marks.isdisjoint(mark.strip() for mark in marks):
            self._last_on_wire[thread] = self._position
        self._waiting.append((self._position, thread, forget))
        while self._waiting[0][0] < self._position - LIMIT:
            self._decide()

    def end_file(self) -> None:
        while self._waiting and self.wire and self._position > LIMIT:
            self._decide()
        self._waiting.clear()
        self._last_on_wire.clear()

    def _decide(self) -> None:
        position, thread, forget = self._waiting.popleft()
        last = self._last_on_wire.get(thread)
        if last is None or last < position - LIMIT:
            forget()

    @cached_property
    def _wire_marks(self) -> frozenset[str]:
        marks = {call.reply.id or "" for call in self.wire}
        for call in self.wire:
            asked = [part for each in call.inputs if each.role == "user" for part in each.parts]
            marks.update(_identifying_text(part).strip() for part in (*asked, *call.reply.parts))
        return frozenset(mark for mark in marks if len(mark) >= DISTINCT)


def _identifying_text(part: Part) -> str:
    """The string by which a part is recognised, and which makes up most of its size."""
    match part:
        case Text() | Thinking() | ToolResult():
            return part.text
        case Opaque() | Media():
            return part.data
        case ToolCall():
            return f"{part.id}{part.arguments}"
        case _:
            return ""
