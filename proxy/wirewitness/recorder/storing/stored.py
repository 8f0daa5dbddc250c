"""One call on its way into the capture. Every byte that is stored passes through here."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from wirewitness import dialects
from wirewitness.basics.errors import UserError
from wirewitness.basics.headers import Headers, header
from wirewitness.capture.compression import Decompressor
from wirewitness.capture.exchange import Ending, Read
from wirewitness.capture.masking import ReplyMasker
from wirewitness.recorder.status import EndedCall
from wirewitness.recorder.storing.ledger import Ledger
from wirewitness.secrets import credentials


@dataclass(frozen=True, slots=True)
class Head:
    time: float
    method: str
    url: str
    headers: Headers


def _unpacked(headers: Headers) -> Headers:
    return tuple(each for each in headers if each[0].lower() != "content-encoding")


class StoredCall:
    """A compressed body is stored as it is, unless it holds a credential: then it is unpacked."""

    def __init__(self, ledger: Ledger, head: Head, websocket: bool = False) -> None:
        self.ledger, self.writer, self.head, self.websocket = ledger, ledger.writer, head, websocket
        self.request_headers = head.headers
        self.secrets = ledger.secrets_with(head.url, head.headers)
        self.url = self.secrets.mask_url(head.url)
        self.unsettled = b""  # The end of the last upload, if a credential could begin like that.
        foreign = not dialects.by_path(head.url)  # The user has asked for it with --include.
        self.reply = ReplyMasker(self.secrets, websocket=websocket, learn=foreign)
        self.unmasked: list[Read] = []  # They are masked together, when their batch ends.
        self.marked = False
        self.status: int | None = None
        self.packed: _PackedReply | None = None
        self.sent_size = self.received_size = 0
        self.latest = head.time

    @cached_property
    def number(self) -> int:
        """The call begins when its number is first needed."""
        self.ledger.diagnosis.calls += 1
        head, headers = self.head, self.secrets.mask_headers(self.request_headers)
        return self.writer.begin(
            head.time, head.method, self.url, headers, websocket=self.websocket
        )

    def search(self, body: bytes) -> None:
        """Learn the credentials of a block that is not stored whole, since its end is held back."""
        self.secrets.learn(credentials.in_body(body))

    def sent(self, time: float, data: bytes, last: bool) -> None:
        self.sent_size, self.latest = self.sent_size + len(data), time
        data = self.unsettled + data
        cut = len(data) if last else len(data) - self.secrets.unsettled_bytes(data)
        data, self.unsettled = data[:cut], data[cut:]
        masked = self.secrets.mask_request(data)
        self.writer.sent(self.number, time, masked)
        if masked != data:
            self._mark()

    def sent_packed(self, time: float, raw: bytes, body: bytes) -> None:
        self.sent_size, self.latest = self.sent_size + len(raw), time
        masked = self.secrets.mask_request(body)
        if masked != body:
            self.request_headers, raw = _unpacked(self.request_headers), masked
            self._mark()
        self.writer.sent(self.number, time, raw)

    def _mark(self) -> None:
        if not self.marked:
            self.marked = True
            self.writer.masked(self.number)

    def answered(self, time: float, status: int, headers: Headers) -> None:
        self.status, self.latest = status, time
        headers = self.secrets.mask_headers(headers)
        self.writer.answered(self.number, time, status, headers)
        if header(headers, "content-encoding") and not self.websocket:
            self.packed = _PackedReply(self, time, status, headers)

    def received(self, time: float, data: bytes) -> None:
        """Take a read of the response's body, or a whole message of a WebSocket."""
        self.received_size, self.latest = self.received_size + len(data), time
        if self.packed:
            self.packed.feed(time, data)
            return
        if not self.unmasked:
            self.ledger.before_commit.append(self._mask_reads)
        self.unmasked.append(Read(time, data))

    def _mask_reads(self) -> None:
        if self.unmasked:
            self.keep(self.reply.feed_all(self.unmasked))
            self.unmasked = []

    def interrupted(self, time: float, message: bytes) -> None:
        self.writer.interrupted(self.number, time, self.secrets.mask_bytes(message))

    def keep(self, reads: Iterable[Read]) -> None:
        if self.reply.changed:
            self._mark()
        self.writer.received(self.number, *[read for read in reads if read.data])

    def end(self, time: float, ending: Ending) -> None:
        if ending.endswith("closed") and time - self.latest >= self.ledger.settings.idle_timeout:
            ending = "timeout"
        if self.packed and self.packed.bomb:
            ending = "damaged"
        elif self.packed:
            self.packed.finish()
        else:
            self._mask_reads()
            self.keep(self.reply.finish())
        self.writer.end(self.number, time, ending)
        if self.ledger.on_call:
            sent, received, seconds = self.sent_size, self.received_size, time - self.head.time
            call = EndedCall(self.number, self.url, self.status, sent, received, seconds, ending)
            self.ledger.on_call(call)


class _PackedReply:
    """Stores each compressed read once its content is known to be clean."""

    def __init__(self, call: StoredCall, time: float, status: int, headers: Headers) -> None:
        self.call, self.masker, self.answer = call, call.reply, (time, status, _unpacked(headers))
        self.decoder = Decompressor(header(headers, "content-encoding"))
        self.raw: deque[Read] = deque()  # Not yet stored.
        self.plain: list[Read] = []  # From the start, in case the reply has to be stored again.
        self.cleared = 0  # How many of the raw reads the masker has given back unchanged.
        self.unpacking = self.bomb = False

    def feed(self, time: float, data: bytes) -> None:
        if self.bomb:
            return
        try:
            content = self.decoder.feed(data)
        except UserError:
            self.bomb, self.plain = True, []
            return
        if not self.unpacking:
            self.raw.append(Read(time, data))
        self._store(self.masker.feed(time, content))

    def finish(self) -> None:
        self._store(self.masker.finish())
        self.call.keep(self.raw)

    def _store(self, reads: list[Read]) -> None:
        self.plain += reads
        if self.masker.changed and not self.unpacking:
            self.unpacking = True
            self.raw.clear()
            self.call.writer.answered(self.call.number, *self.answer)
        if self.unpacking:
            self.call.keep(self.plain)
            self.plain = []
            return
        self.cleared += len(reads)
        if any(read.data for read in reads):  # A read that unpacks to nothing is still unseen.
            self.call.keep([self.raw.popleft() for _ in range(self.cleared)])
            self.cleared = 0
