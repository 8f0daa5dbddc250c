"""Following a capture as events. It reads the store, so the recorder never notices."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from wirewitness.capture import Call, open_capture
from wirewitness.dialects import ReplyReader
from wirewitness.jsonio import Json
from wirewitness.model import Delta, Headers, ToolCall, thinking_of, to_json
from wirewitness.text import join

type Event = dict[str, Json]


def follow(path: Path) -> Iterator[Event]:
    """Every event from the first call on. It ends when the recorder does."""
    return events(open_capture(path).updates())


def events(updates: Iterable[Call]) -> Iterator[Event]:
    """Tell of calls that are given again each time that they have grown."""
    narrators: dict[int, _Narrator] = {}
    for call in updates:
        if call.number not in narrators:
            narrators[call.number] = narrator = _Narrator(call)
            yield narrator.event("call_started", url=call.url)
        yield from narrators[call.number].advance(call)
        if call.head.ending:
            yield from narrators.pop(call.number).finish(call)


class _Narrator:
    """The events of one call."""

    def __init__(self, call: Call) -> None:
        self._number, self._time = call.number, call.head.started
        self._reader: ReplyReader | None = None
        self._headers: Headers | None = None
        self._reads = self._deltas = self._told = 0
        self._thought: list[str] = []  # Blank at first, it is held back until it has a word.
        self._thinking = self._has_thought = False
        self._part, self._called = -1, set[int]()
        self._halves: dict[str, str] = {}

    def event(self, kind: str, **details: Json) -> Event:
        return {"type": kind, "call": self._number, "time": self._time, **details}

    def advance(self, call: Call) -> Iterator[Event]:
        if call.head.reads and call.head.response_headers != self._headers:
            # Also when the recorder stores a response afresh, having found a credential in it.
            self._headers, self._reads, self._deltas = call.head.response_headers, 0, 0
            self._reader, self._decoder = call.reply_reader(), call.response_decoder()
        if self._reader:
            for time, data in call.head.reads[self._reads :]:
                self._time = time
                yield from self._tell(self._reader.feed(self._decoder.feed(data)))
            self._reads = len(call.head.reads)

    def finish(self, call: Call) -> Iterator[Event]:
        if self._reader:
            yield from self._tell(self._reader.finish())
            call.reply = self._reader.reply()
        if not self._has_thought:  # With no opening tag, only the end shows that it was thinking.
            self._thought.clear()
            yield from self._think(thinking_of(call.reply.parts))
        yield from self._end_thought()
        yield from self._tool_calls()
        self._time = call.head.ended or self._time
        yield self.event(
            "call_completed",
            outcome=call.outcome,
            status=call.status,
            model=call.model,
            stop_reason=call.reply.stop_reason,
            usage=to_json(call.reply.usage),
            error=call.reply.error,
            duration=call.duration,
        )

    def _tell(self, deltas: list[Delta]) -> Iterator[Event]:
        for delta in deltas:
            self._deltas += 1
            if self._deltas > self._told:
                self._told = self._deltas
                yield from self._delta(delta)

    def _delta(self, delta: Delta) -> Iterator[Event]:
        if delta.kind == "tool_call" or (delta.kind in ("text", "refusal") and delta.text):
            yield from self._end_thought()
        if delta.kind in ("thinking", "text", "refusal") and (text := self._whole(delta)):
            if delta.part != self._part:
                self._part = delta.part
                yield from self._tool_calls(before=delta.part)
            if delta.kind == "thinking":
                yield from self._think(text)
            else:
                yield self.event("text_delta", text=text)

    def _whole(self, delta: Delta) -> str:
        """The delta's text, with the first half of a surrogate pair kept for the next."""
        text = delta.text
        if half := self._halves.pop(delta.kind, ""):
            text = join((half, text))
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._halves[delta.kind] = text[:-1], text[-1]
        return text

    def _think(self, text: str) -> Iterator[Event]:
        self._thought.append(text)
        if self._thinking:
            yield self.event("reasoning_delta", text=text)
        elif text.strip():
            self._thinking = self._has_thought = True
            yield self.event("reasoning_started")
            yield self.event("reasoning_delta", text="".join(self._thought))

    def _end_thought(self) -> Iterator[Event]:
        if self._thinking:
            yield self.event("reasoning_completed", content="".join(self._thought))
        self._thinking = False
        self._thought.clear()

    def _tool_calls(self, before: int | None = None) -> Iterator[Event]:
        """Arguments may grow until a later part begins, so a call is told only then."""
        parts = self._reader.reply().parts[:before] if self._reader and before != 0 else ()
        for index, part in enumerate(parts):
            if not isinstance(part, ToolCall) or index in self._called:
                continue
            if before is None or part.arguments is not None:
                self._called.add(index)
                arguments = {"arguments": part.arguments, "raw": part.raw}
                yield self.event("tool_called", id=part.id, name=part.name, **arguments)
