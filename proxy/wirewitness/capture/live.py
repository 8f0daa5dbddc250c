"""Following a capture as events. It reads the store, so the recorder never notices."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from wirewitness.basics.headers import Headers
from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import join
from wirewitness.capture import Call, open_capture
from wirewitness.dialects import ReplyReader
from wirewitness.model import Delta, Part, ToolCall, thinking_of, to_json

type LiveEvent = dict[str, Json]

_CUTS = {
    "client closed": "cut by the client",
    "server closed": "cut by the server",
    "complete": "cut by the server",  # It ended the response before the reply's final event.
    "timeout": "cut by a timeout",
    "recorder stopped": "cut when the recorder stopped",
    "damaged": "cut where the capture is damaged",
}


def state_of(outcome: str, status: int | None, ending: str | None) -> str:
    """How a call stands, such as "complete", "error 429" or "cut by the client"."""
    if outcome == "cut":
        return _CUTS.get(ending or "", outcome)
    if outcome == "error" and status and status >= 400:
        return f"error {status}"
    return outcome.replace("_", " ")


def follow(path: Path) -> Iterator[LiveEvent]:
    """Every event from the first call on. It ends when the recorder does."""
    return events(open_capture(path).updates())


def events(updates: Iterable[Call]) -> Iterator[LiveEvent]:
    """Tell of calls that are given again each time that they have grown."""
    narrators: dict[int, _Narrator] = {}
    for call in updates:
        if call.number not in narrators:
            narrators[call.number] = narrator = _Narrator(call)
            yield narrator.event("call_started", url=call.url)
        yield from narrators[call.number].advance(call)
        if call.head.ending:
            yield from narrators.pop(call.number).finish(call)


class _Feed:
    """The deltas of a growing call, each once, with the time of its read."""

    def __init__(self) -> None:
        self.reader: ReplyReader | None = None
        self._headers: Headers | None = None
        self._reads = self._deltas = self._given = 0

    def new_deltas(self, call: Call) -> Iterator[tuple[float, Delta]]:
        head = call.head
        if head.reads and head.response_headers != self._headers:
            # Also when the recorder stores a response afresh, having found a credential in it.
            self._headers, self._reads, self._deltas = head.response_headers, 0, 0
            self.reader, self._decoder = call.reply_reader(), call.response_decoder()
        if self.reader and head.reads:
            for time, data in head.reads[self._reads :]:
                yield from self._fresh(time, self.reader.feed(self._decoder.feed(data)))
            self._reads = len(head.reads)
            if head.ending:
                yield from self._fresh(head.reads[-1].time, self.reader.finish())

    def _fresh(self, time: float, deltas: list[Delta]) -> list[tuple[float, Delta]]:
        fresh = deltas[max(0, self._given - self._deltas) :]
        self._deltas += len(deltas)
        self._given += len(fresh)
        return [(time, delta) for delta in fresh]


class _Narrator:
    """The events of one call."""

    def __init__(self, call: Call) -> None:
        self._number, self._time = call.number, call.head.started
        self._feed = _Feed()
        self._part = -1  # The last part that has had text or thinking.
        self._blank = ""  # Thinking is held back until it has a word.
        self._thinking = False
        self._thinking_told = 0
        self._called: set[int] = set()
        self._halves: dict[str, str] = {}

    def event(self, kind: str, **details: Json) -> LiveEvent:
        return {"type": kind, "call": self._number, "time": self._time, **details}

    def advance(self, call: Call) -> Iterator[LiveEvent]:
        for time, delta in self._feed.new_deltas(call):
            self._time = time
            yield from self._tell(delta)

    def finish(self, call: Call) -> Iterator[LiveEvent]:
        if self._feed.reader:
            call.reply = self._feed.reader.reply()
        if not (self._thinking or self._thinking_told):
            # With no opening tag, only the closing one shows that the text was thinking.
            self._blank, self._part = "", len(call.reply.parts)
            yield from self._think(thinking_of(call.reply.parts))
        yield from self._end_thought()
        yield from self._tool_calls()
        self._time = call.head.ended or self._time
        yield self.event(
            "call_completed",
            outcome=call.outcome,
            status=call.status,
            ending=call.head.ending,
            model=call.model,
            stop_reason=call.reply.stop_reason,
            usage=to_json(call.reply.usage),
            error=call.reply.error,
            duration=call.duration,
        )

    def _tell(self, delta: Delta) -> Iterator[LiveEvent]:
        if self._thinking and delta.kind in ("text", "refusal", "tool_call"):
            yield from self._end_thought()
        if delta.kind in ("thinking", "text", "refusal") and (text := self._whole(delta)):
            if delta.part != self._part:
                yield from self._tool_calls(before=delta.part)
                self._part = delta.part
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

    def _think(self, text: str) -> Iterator[LiveEvent]:
        if self._thinking:
            yield self.event("reasoning_delta", text=text)
        elif text.strip():
            yield self.event("reasoning_started")
            yield self.event("reasoning_delta", text=self._blank + text)
            self._thinking, self._blank = True, ""
        else:
            self._blank += text

    def _end_thought(self) -> Iterator[LiveEvent]:
        if self._thinking:
            content = thinking_of(self._parts()[: self._part + 1])[self._thinking_told :]
            self._thinking, self._thinking_told = False, self._thinking_told + len(content)
            yield self.event("reasoning_completed", content=content)

    def _tool_calls(self, before: int | None = None) -> Iterator[LiveEvent]:
        """Arguments may grow until a later part begins, so a call is told only then."""
        if before == 0:
            return
        for index, part in enumerate(self._parts()[:before]):
            if not isinstance(part, ToolCall) or index in self._called:
                continue
            if before is None or part.arguments is not None:
                yield from self._end_thought()
                self._called.add(index)
                arguments = {"arguments": part.arguments, "raw": part.raw}
                yield self.event("tool_called", id=part.id, name=part.name, **arguments)

    def _parts(self) -> tuple[Part, ...]:
        return self._feed.reader.reply().parts if self._feed.reader else ()
