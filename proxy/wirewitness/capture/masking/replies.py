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
from wirewitness.capture.masking.glance import count_clear
from wirewitness.framing import aws, sse
from wirewitness.model import Frame
from wirewitness.secrets import credentials
from wirewitness.secrets.known import Secrets
from wirewitness.secrets.spelling import Edit, edited

_PATIENCE = 16  # A text that so many events in a row do not continue has ended.
_LARGEST_DOCUMENT = 4 << 20  # A body with no event in so many bytes is masked as plain bytes.
_LONGEST_RUN = 64  # So many reads are glanced at together. A doubt makes us look at them again.
_MESSAGE_END = b"\n\xff"  # A glance puts it after each whole message, since no JSON has it.


class ReplyMasker:
    """Takes the reads of a response, and gives each one back, masked, as soon as that is safe.

    There is one read out for each read in, with its time, and it completes the same events.
    """

    def __init__(self, secrets: Secrets, *, websocket: bool = False, learn: bool = False) -> None:
        """With `learn`, fields with a secret's name count too, as in the answer to a sign-in."""
        self.changed, self._learn, self._websocket = False, learn, websocket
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
        return self.feed_all([Read(time, data)])

    def feed_all(self, reads: Sequence[Read]) -> list[Read]:
        """Take several reads at once, which is far cheaper than one by one.

        Nearly every read of a stream is of whole events that a glance shows to be clear. Those
        never reach the splitter.
        """
        waiting, self._parked = [*self._parked, *reads], []
        released: list[Read] = []
        at = 0
        while at < len(waiting):
            run = waiting[at : at + _LONGEST_RUN]
            clear, whole = self._glance(run)
            released += run[:clear]
            at += clear
            if clear == len(run):
                continue
            if whole == len(run) and at == len(waiting) - 1:
                self._parked = waiting[at:]
                break
            self._hold(waiting[at])
            released += self._release()
            at += 1
        return released

    def _glance(self, reads: list[Read]) -> tuple[int, int]:
        """Return how many of the first reads are clear, and how many are of whole events."""
        if self._reads or self._learn:
            return 0, 0
        if self._websocket:
            ending, whole = _MESSAGE_END, [data + _MESSAGE_END for _, data in reads]
        elif self._is_event_stream(reads[0].data):
            ending = b"\r\n\r\n" if reads[0].data.endswith(b"\r\n") else b"\n\n"
            whole = _whole_events(reads, ending)
        else:
            return 0, 0
        clear = count_clear(whole, ending, self._secrets) if whole else 0
        return clear, len(whole)

    def _is_event_stream(self, data: bytes) -> bool:
        """Return whether the response is of server-sent events, which its first read may show."""
        if not (self._kind or self._end) and data.startswith(sse.FIELDS):
            self._splitter, self._kind = sse.ServerEvents(0), sse.ServerEvents
        return self._kind is sse.ServerEvents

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
            if self._texts or not self._is_clear(event):
                self._follow(event)
            self._settle_events()

    def _is_clear(self, event: HeldFrame) -> bool:
        return count_clear([event.payload + _MESSAGE_END], _MESSAGE_END, self._secrets) == 1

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


def _whole_events(reads: list[Read], ending: bytes) -> list[bytes]:
    """Return the data of the first reads, as far as each ends where an event does."""
    whole = []
    for _, data in reads:
        if not data.endswith(ending):
            break
        whole.append(data)
    return whole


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
