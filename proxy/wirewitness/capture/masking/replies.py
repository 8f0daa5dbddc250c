"""Masking a response so that it still decodes: event by event, and read by read.

A model spells a key out over many events. No dialect is asked where: the strings that stand at one
place in successive events are joined, so mirrored and unknown fields are masked like the rest. An
event whose text ends as a credential may begin waits until the text goes on. The first event of a
key then gets the mask, and the others lose their share of it.
"""

import re
from base64 import b64encode
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Hashable, Sequence
from itertools import accumulate

from wirewitness import framing
from wirewitness.capture.exchange import Read
from wirewitness.capture.masking.events import WRAPPED, EventString, HeldFrame, unwrapped
from wirewitness.capture.masking.glance import glance
from wirewitness.framing import aws, sse
from wirewitness.model import Frame
from wirewitness.secrets import credentials
from wirewitness.secrets.known import Secrets
from wirewitness.secrets.spelling import Edit, edited

_PATIENCE = 16  # A text that so many events in a row do not continue has ended.
_LARGEST_DOCUMENT = 4 << 20  # A body with no event in so many bytes is masked as plain bytes.


class ReplyMasker:
    """Takes the reads of a response, and gives each one back, masked, as soon as that is safe.

    There is one read out for each read in, with its time, and it completes the same events.
    """

    def __init__(self, secrets: Secrets, *, websocket: bool = False, learn: bool = False) -> None:
        """With `learn`, fields with a secret's name count too, as in the answer to a sign-in."""
        self.changed, self._learn = False, learn
        self._secrets = secrets
        self._splitter: framing.Splitter | None = framing.splitter(websocket=websocket)
        self._parked: list[Read] = []  # At most one, which waits for a glance at the next.
        self._reads: deque[Read] = deque()  # Those that are held.
        self._held = bytearray()  # Their bytes.
        # Offsets in what the splitter was fed: of the held bytes, and of the end of what is masked.
        self._start = self._settled = 0
        self._changes: deque[tuple[int, int, bytes]] = deque()  # New bytes for spans of them.
        self._events: deque[HeldFrame] = deque()
        self._texts: dict[Hashable, list[EventString]] = {}  # The ends that may begin a credential.
        self._count = 0
        self._kind: type[framing.Splitter] | None = None

    def feed(self, time: float, data: bytes) -> list[Read]:
        reads, self._parked = self._parked, []
        reads.append(Read(time, data))
        # Nearly every read of a stream is of whole events, and never reaches the splitter.
        whole_events = self._kind is sse.ServerEvents and data.endswith(b"\n\n")
        if whole_events and not (self._reads or self._learn):
            run = data if len(reads) == 1 else reads[0].data + data
            match glance(run[:-2].split(b"\n\n"), self._secrets):
                case "clear":
                    return reads
                case "wait":
                    self._parked = [reads.pop()]
                    return reads
        for read in reads:
            self._hold(read)
        return self._release()

    def _hold(self, read: Read) -> None:
        time, data = read
        self._reads.append(read)
        self._held += data
        if self._splitter:
            frames = self._splitter.feed(data, time)
            if isinstance(self._splitter, framing.Body):
                self._kind = self._splitter.kind
            self._take(frames)
            too_large = not self._count and len(self._held) > _LARGEST_DOCUMENT
            if too_large or self._kind is framing.Plain:
                self._splitter = self._kind = None
        if not self._splitter:
            self._settle_bytes(self._end - self._secrets.unsettled_bytes(self._rest()))
        elif not self._events and self._is_between_events():
            self._settle_bytes(self._end)

    def finish(self) -> list[Read]:
        """Return the reads that are still held when the response ends, whole or cut."""
        while self._parked:
            self._hold(self._parked.pop())
        if self._splitter:
            self._take(self._splitter.finish(0))
        for place in list(self._texts):
            self._settle_text(place, ended=True)
        self._settle_events()
        self._settle_bytes(self._end)
        return self._release()

    @property
    def _end(self) -> int:
        return self._start + len(self._held)

    def _span(self, start: int, end: int) -> bytes:
        return bytes(self._held[start - self._start : end - self._start])

    def _rest(self) -> bytes:
        return self._span(self._settled, self._end)

    def _is_between_events(self) -> bool:
        if self._kind is sse.ServerEvents:
            return self._held.endswith((b"\n\n", b"\r\n\r\n", b"\r\r"))
        return self._end - self._settled < 8 and not self._rest().strip(b"[], \r\n")

    def _take(self, frames: Sequence[Frame]) -> None:
        for frame in frames:
            if frame.start == frame.end:  # An AWS stream is damaged, and gives no more events.
                continue
            if self._learn:
                self._secrets.learn(credentials.in_body(frame.data))
            self._count += 1
            self._events.append(event := HeldFrame(frame, self._count))
            if self._texts or glance([event.payload], self._secrets) != "clear":
                self._follow(event)
            self._settle_events()

    def _follow(self, event: HeldFrame) -> None:
        for place, piece in event.pieces():
            event.waiting += 1
            self._texts.setdefault(place, []).append(piece)
            self._settle_text(place, ended=False)
        for place, pieces in list(self._texts.items()):
            if event.number - pieces[-1].event.number > _PATIENCE:
                self._settle_text(place, ended=True)

    def _settle_text(self, place: Hashable, *, ended: bool) -> None:
        """Mask the keys that run over several pieces, and keep the pieces that may begin one."""
        pieces = self._texts.pop(place)
        text = "".join([piece.text for piece in pieces])
        ends = list(accumulate([len(piece.text) for piece in pieces]))
        edits = self._secrets.edits(text) if len(pieces) > 1 else []
        done = (
            len(pieces) if ended else bisect_right(ends, len(text) - self._secrets.unsettled(text))
        )
        for edit in reversed(edits):
            if done and edit.start < ends[done - 1] < edit.end:
                done = bisect_right(ends, edit.start)
        for piece, shares in zip(pieces[:done], _shared_out(edits, ends), strict=False):
            piece.event.waiting -= 1
            if shares:
                piece.holder[piece.name] = edited(piece.text, shares)
                piece.event.changed = True
        if pieces[done:]:
            self._texts[place] = pieces[done:]

    def _settle_events(self) -> None:
        while self._events and not self._events[0].waiting:
            event = self._events.popleft()
            self._settle_bytes(event.frame.start)
            raw = self._span(self._settled, event.frame.end)
            masked = event.as_aws if self._kind is aws.AwsEvents else event.as_text
            self._settle(raw, masked(raw, self._secrets))

    def _settle_bytes(self, end: int) -> None:
        """Mask bytes that are no whole event, such as a comment or an event that was cut short."""
        raw = self._span(self._settled, max(end, self._settled))
        if raw.isspace():
            self._settle(raw, raw)
        elif raw:
            self._settle(raw, self._secrets.mask_bytes(WRAPPED.sub(self._masked_wrapped, raw)))

    def _masked_wrapped(self, found: re.Match[bytes]) -> bytes:
        inner = unwrapped(found[0])
        masked = self._secrets.mask_bytes(inner)
        return found[0] if masked == inner else b64encode(masked)

    def _settle(self, raw: bytes, masked: bytes) -> None:
        if masked != raw:
            self.changed = True
            self._changes.append((self._settled, self._settled + len(raw), masked))
        self._settled += len(raw)

    def _release(self) -> list[Read]:
        released = []
        while self._reads and self._start + len(self._reads[0].data) <= self._settled:
            read = self._reads.popleft()
            released.append(Read(read.time, self._changed(read.data)) if self._changes else read)
            del self._held[: len(read.data)]
            self._start += len(read.data)
        return released

    def _changed(self, data: bytes) -> bytes:
        """Return the first held read as it is now. A changed event keeps its last byte last."""
        at, end, pieces = self._start, self._start + len(data), []
        while self._changes and self._changes[0][0] < end:
            start, stop, new = self._changes[0]
            pieces.append(self._span(at, max(at, start)))
            given = min(max(self._start - start, 0), len(new) - 1)
            if stop > end:
                return b"".join([*pieces, new[given : min(end - start, len(new) - 1)]])
            pieces.append(new[given:])
            self._changes.popleft()
            at = stop
        return b"".join([*pieces, self._span(at, end)])


def _shared_out(edits: Sequence[Edit], ends: Sequence[int]) -> list[list[Edit]]:
    """Return each piece's share of the edits that span several. The first piece gets the mask."""
    shares: list[list[Edit]] = [[] for _ in ends]
    for start, end, mask in edits:
        first, last = bisect_right(ends, start), bisect_left(ends, end)
        if first == last:
            continue
        for index in range(first, last + 1):
            offset = ends[index - 1] if index else 0
            new = mask if index == first else ""
            shares[index].append(Edit(max(0, start - offset), end - offset, new))
    return shares
