"""The one recording path. Each route reports what a request does to the Tap made for it."""

from collections import deque
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit

from wirewitness import dialects
from wirewitness.basics import jsonio
from wirewitness.basics.errors import UserError
from wirewitness.basics.headers import Headers, header, is_websocket
from wirewitness.capture.compression import Decompressor
from wirewitness.capture.exchange import Ending, Exchange
from wirewitness.capture.unread import looks_like_call
from wirewitness.dialects.sockets import interrupts_turn
from wirewitness.recorder import hosts
from wirewitness.recorder.storing import sniff
from wirewitness.recorder.storing.ledger import Ledger
from wirewitness.recorder.storing.stored import Head, StoredCall
from wirewitness.secrets import by_pattern

BLOCK = 4 << 20  # A request is looked at, and stored, when it ends or has sent this much.
OVERLAP = 1 << 16  # The end of a block waits for the next, so that no field is seen in part.
SAMPLE = 1 << 20  # So much of a request to an unknown path is searched for signs of a model call.


def open_tap(ledger: Ledger, head: Head) -> "Tap":
    included = hosts.includes(ledger.settings.include, head.url)
    if included or dialects.by_path(head.url):
        if is_websocket(head.headers):
            return SocketTap(ledger, head, included)
        if included or head.method == "POST":
            return CallTap(ledger, head, included)
        if head.method == "GET" and dialects.for_poll(head.url):
            return CallTap(ledger, head, included=True)  # It has no body to tell by.
    ledger.count(urlsplit(head.url).netloc, 1, 0)
    if is_websocket(head.headers):
        return OtherSocketTap(ledger, head)
    if head.method == "POST":
        return OtherPostTap(ledger, head)
    return Tap(ledger, head)


class Tap:
    """Traffic that is not stored: only its host, count and size are noted."""

    def __init__(self, ledger: Ledger, head: Head) -> None:
        self.ledger, self.head = ledger, head
        self.host = urlsplit(head.url).netloc

    def note_unstored(self, body: bytes) -> bool:
        """Note a message that is not stored, and return whether it looks like a model call."""
        head = self.head
        secrets = self.ledger.secrets_with(head.url, head.headers)
        url = by_pattern.mask_foreign_url(secrets.mask(head.url))
        if head.method == "POST":
            self.ledger.diagnosis.unrecognised.note(url)
        request = Exchange(head.method, head.url, head.time, head.headers)
        if unread := looks_like_call(request, sniff.document(body)):
            self.ledger.note_unread(url)
        return unread

    def sent(self, time: float, data: bytes) -> None:
        self.ledger.count(self.host, 0, len(data))

    def sent_all(self, time: float, _: None = None) -> None:
        pass

    def answered(self, time: float, answer: tuple[int, Headers]) -> None:
        pass

    def received(self, time: float, data: bytes) -> None:
        self.ledger.count(self.host, 0, len(data))

    def end(self, time: float, ending: Ending) -> None:
        pass


class OtherPostTap(Tap):
    """A POST to a path that no dialect serves. Its start shows whether it may call a model."""

    def __init__(self, ledger: Ledger, head: Head) -> None:
        super().__init__(ledger, head)
        self.sample: bytearray | None = bytearray()  # It is None once it has been judged.

    def sent(self, time: float, data: bytes) -> None:
        super().sent(time, data)
        if self.sample is not None:
            self.sample += data
            if len(self.sample) >= SAMPLE:
                self._judge()

    def sent_all(self, time: float, _: None = None) -> None:
        self._judge()

    def answered(self, time: float, answer: tuple[int, Headers]) -> None:
        self._judge()

    def end(self, time: float, ending: Ending) -> None:
        self._judge()

    def _judge(self) -> None:
        if self.sample is None:
            return
        raw, self.sample, body = bytes(self.sample), None, b""
        with suppress(UserError):  # It unpacks to more than any body that we read.
            body = Decompressor(header(self.head.headers, "content-encoding")).feed(raw)
        self.note_unstored(body[:SAMPLE])


class OtherSocketTap(Tap):
    """A WebSocket at a path that no dialect serves. It counts as one unread call at most."""

    unread = False

    def sent(self, time: float, data: bytes) -> None:
        super().sent(time, data)
        if not self.unread:
            self.unread = self.note_unstored(data[:SAMPLE])


class CallTap(Tap):
    """A request to a model's path. It is held until its body shows whether it is a call."""

    def __init__(self, ledger: Ledger, head: Head, included: bool) -> None:
        super().__init__(ledger, head)
        self.included = included
        self.call: StoredCall | None = None
        self.passing = False
        self.encoding = header(head.headers, "content-encoding")
        self.held: list[bytes] = []
        self.size, self.limit = 0, BLOCK
        ledger.unfinished[self.end] = None

    def sent(self, time: float, data: bytes) -> None:
        if self.passing:
            super().sent(time, data)
            return
        self.held.append(data)
        self.size += len(data)
        if self.size >= self.limit and not self.encoding:
            self._release(time, last=False)

    def sent_all(self, time: float, _: None = None) -> None:
        if self.held or not (self.call or self.passing):
            self._release(time, last=True)

    def answered(self, time: float, answer: tuple[int, Headers]) -> None:
        self.sent_all(time)  # A server may answer before the upload ends.
        if self.call:
            self.call.answered(time, *answer)

    def received(self, time: float, data: bytes) -> None:
        if self.call:
            self.call.received(time, data)
        else:
            super().received(time, data)

    def end(self, time: float, ending: Ending) -> None:
        if self.end in self.ledger.unfinished:
            del self.ledger.unfinished[self.end]
            if not self.held:
                self.included = True  # It failed before its body was seen, so its path decides.
            self.sent_all(time)
            if self.call:
                self.call.end(time, ending)

    def _release(self, time: float, last: bool) -> None:
        """Store the part of the body that is held, or let it pass if it is no model call."""
        raw, self.held, self.size = b"".join(self.held), [], 0
        try:
            body = Decompressor(self.encoding).feed(raw)
        except UserError:
            self.ledger.gap(f"a request to {self.host} unpacked to more than the limit")
            self._let_pass(raw, b"")
            return
        if not (self.call or self.included or sniff.is_call(self.head.url, body)):
            if last or not sniff.may_be_call(body):
                self._let_pass(raw, body)
            else:  # What tells a call may still come, so we look again when there is more.
                self.held, self.size, self.limit = [raw], len(raw), 4 * len(raw)
            return
        self.limit = BLOCK
        if not self.call:
            self.ledger.note_call(self.head.url)
            self.call = StoredCall(self.ledger, self.head)
        if self.encoding:
            self.passing = True  # What follows an early answer could not be unpacked and checked.
            self.call.sent_packed(time, raw, body)
            return
        if not last:
            self.call.search(raw)
            raw, self.held = raw[:-OVERLAP], [raw[-OVERLAP:]]
        self.call.sent(time, raw, last)

    def _let_pass(self, raw: bytes, body: bytes) -> None:
        self.passing = True
        self.ledger.count(self.host, 1, len(raw))
        self.note_unstored(body[:SAMPLE])


class SocketTap(Tap):
    """A WebSocket, on which `sent` and `received` take whole messages. Each turn is a call."""

    def __init__(self, ledger: Ledger, head: Head, included: bool) -> None:
        super().__init__(ledger, replace(head, url="ws" + head.url.removeprefix("http")))
        self.foreign = included and not dialects.by_path(head.url)  # We don't know its turns.
        self.handshake: Headers = ()
        self.lanes: dict[str | None, deque[StoredCall]] = {}  # The open turns, oldest first.
        self.used = False
        self.steering = b""  # After such a message the server starts a turn by itself.
        ledger.unfinished[self.end] = None

    def answered(self, time: float, answer: tuple[int, Headers]) -> None:
        status, self.handshake = answer
        if status != 101:
            self.ledger.count(self.host, 1, 0)

    def sent(self, time: float, data: bytes) -> None:
        if sniff.is_call(self.head.url, data):
            self._begin(time, data, _lane(data))
        elif self.foreign:
            self._end_turns(time, "complete")
            self._begin(time, data, None)
        elif not interrupts_turn(data):
            self.steering = data
            self.ledger.count(self.host, 1, len(data))
        elif turns := self.lanes.get(_lane(data)):  # Else the reply has ended meanwhile.
            turns[0].interrupted(time, data)

    def received(self, time: float, data: bytes) -> None:
        lane = _lane(data) if any(self.lanes) or not self.lanes else None
        if lane not in self.lanes:
            if not (self.foreign or (self.used and b'"response.created"' in data)):
                super().received(time, data)
                return
            self._begin(time, self.steering, lane)
        turns = self.lanes[lane]
        turns[0].received(time, data)
        if dialects.ends_turn(data):
            turns.popleft().end(time, "complete")
            if not turns:
                del self.lanes[lane]

    def _begin(self, time: float, request: bytes, lane: str | None) -> None:
        self.ledger.note_call(self.head.url)
        call = StoredCall(self.ledger, replace(self.head, time=time), websocket=True)
        call.sent(time, request, last=True)
        call.answered(time, 101, self.handshake)
        self.lanes.setdefault(lane, deque()).append(call)
        self.used, self.steering = True, b""

    def end(self, time: float, ending: Ending) -> None:
        self.ledger.unfinished.pop(self.end, None)
        self._end_turns(time, ending)

    def _end_turns(self, time: float, ending: Ending) -> None:
        for turns in self.lanes.values():
            for call in turns:
                call.end(time, ending)
        self.lanes.clear()


def _lane(message: bytes) -> str | None:
    """One socket may carry several conversations at once, each under a stream_id."""
    try:
        lane = jsonio.loads(message).get("stream_id") if b'"stream_id"' in message else None
    except (ValueError, AttributeError):
        return None
    return lane if isinstance(lane, str) and lane else None
