"""`WireReply` is a reply with the evidence of how it arrived: its deltas, events and reads."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby, takewhile

from wirewitness.auditor.causes.caps import Size
from wirewitness.auditor.compare import content
from wirewitness.capture import Call
from wirewitness.model import Delta, Part, Stream, ToolCall
from wirewitness.secrets.masks import MASK, PART_MASK


@dataclass
class WireReply:
    call: Call
    shared_caps: frozenset[Size]  # The sizes at which several replies of the run are cut.

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.stream.reply.parts

    @cached_property
    def stream(self) -> Stream:
        return self.call.stream()

    @cached_property
    def mixed(self) -> set[int]:
        """Return the frames that carry more than one kind of part."""
        frames = groupby(self.stream.deltas, lambda delta: delta.frame)
        return {frame for frame, deltas in frames if len({d.kind for d in deltas}) > 1}

    @cached_property
    def straddling(self) -> set[int]:
        """Return the frames whose line is split between two reads."""
        if self.call.head.websocket:
            return set()
        ends = list(accumulate(len(read.data) for read in self.call.body_reads()))
        body, found = self.call.response_body, set()
        for index, frame in enumerate(self.stream.frames):
            line = body[frame.start : frame.end].rstrip()
            start = frame.start + line.rfind(b"\n") + 1
            if bisect_right(ends, start) != bisect_right(ends, frame.start + len(line) - 1):
                found.add(index)
        return found

    @cached_property
    def openings(self) -> dict[int, int]:
        """Map each tool call that has an id to the first frame that names it."""
        found = {}
        for index, part in enumerate(self.parts):
            if isinstance(part, ToolCall) and part.id:
                frames = enumerate(self.stream.frames)
                found[index] = next((at for at, f in frames if part.id.encode() in f.data), 0)
        return found

    def closes(self, index: int) -> bool:
        """Tell whether a frame also ends the reply, or is the last with no blank line after it."""
        frame = self.stream.frames[index]
        unterminated = not self.call.response_body[: frame.end].endswith((b"\n\n", b"\n\r\n"))
        last = index == len(self.stream.frames) - 1
        return bool(self.call.dialect and self.call.dialect.closes(frame)) or (
            last and unterminated
        )

    def deltas(self, indexes: Sequence[int]) -> list[Delta]:
        return [delta for delta in self.stream.deltas if delta.part in indexes and delta.text]

    def with_masked_shares(self, deltas: Sequence[Delta], *, ends: bool) -> list[Delta]:
        """Return the deltas, with a mask put into each one that may have carried a piece of a key.

        The recorder gives the mask to a key's first delta, and leaves the events after it with an
        empty text. The next delta that has a text may have begun with the key's end. With `ends`,
        we assume that it did.
        """
        restored: list[Delta] = []
        in_key = False
        for delta in deltas:
            restored.append(delta._replace(text=MASK + delta.text) if in_key and ends else delta)
            if in_key := delta.text.endswith((MASK, PART_MASK)):
                emptied = takewhile(
                    self._is_emptied, range(delta.frame + 1, len(self.stream.frames))
                )
                restored += [delta._replace(text=MASK, frame=frame) for frame in emptied]
        return restored

    def _is_emptied(self, frame: int) -> bool:
        has_empty_text = b':""' in self.stream.frames[frame].data
        return has_empty_text and frame not in self._with_text and not self.closes(frame)

    @cached_property
    def _with_text(self) -> set[int]:
        return {delta.frame for delta in self.stream.deltas if delta.text}

    def misread(self, decode: Callable[[bytes], str], indexes: Sequence[int]) -> str:
        """Return the text that these parts would have if each read were decoded in this way."""
        reader = self.call.reply_reader()
        assert reader
        for read in self.call.body_reads():
            reader.feed(decode(read.data).encode())
        reader.finish()
        parts = reader.reply().parts
        return "".join(content(parts[index]) for index in indexes if index < len(parts))
