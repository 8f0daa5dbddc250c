"""One call, decoded on demand from the bytes that crossed the wire."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal
from urllib.parse import parse_qs, urlsplit

from wirewitness.basics import jsonio
from wirewitness.basics.errors import UserError
from wirewitness.basics.headers import Headers, header
from wirewitness.basics.jsonio import Json
from wirewitness.capture.compression import Decompressor
from wirewitness.capture.exchange import Ending, Exchange, Read
from wirewitness.capture.folder.records import PackedReads
from wirewitness.model import Prompt, Reply, Stream, Usage, to_json

if TYPE_CHECKING:  # Listing captures decodes nothing, and starts sooner without the dialects.
    from wirewitness.dialects import Dialect, ReplyReader

type Outcome = Literal["complete", "cut", "error", "in_flight"]


class Call:
    """A request and its reply. Nothing is unpacked or parsed until it is asked for."""

    def __init__(
        self, number: int, head: Exchange, request: Callable[[], bytes | None] | None = None
    ) -> None:
        """`request` fetches the body that `head` lacks, and gives None where that is lost."""
        self.number = number
        self.head = head  # The exchange, perhaps without its request: reading it costs nothing.
        self._fetch_request = request
        # `Prompts` notes these items of the history, if all else repeats an earlier request.
        self.new_items: list[bytes] | None = None

    def __repr__(self) -> str:
        return f"<Call {self.number}: {self.head.method} {self.url}>"

    @cached_property
    def exchange(self) -> Exchange:
        """Both sides as stored, content encoding included."""
        if self._fetch_request is None:
            return self.head
        return replace(self.head, request=self._stored_request or b"", ending=self.ending)

    @cached_property
    def _stored_request(self) -> bytes | None:
        return self._fetch_request() if self._fetch_request else self.head.request

    @property
    def ending(self) -> Ending | None:
        """How the call ended. Unlike `head`, this knows whether its request is damaged."""
        return "damaged" if self._stored_request is None else self.head.ending

    @property
    def url(self) -> str:
        return self.head.url

    @property
    def status(self) -> int | None:
        return self.head.status

    def header(self, name: str) -> str | None:
        return header(self.head.request_headers, name)

    def response_header(self, name: str) -> str | None:
        return header(self.head.response_headers, name)

    @cached_property
    def dialect(self) -> Dialect | None:
        """None for traffic that is no model call."""
        from wirewitness import dialects

        likely = self._dialect_of_path
        if not likely or self.head.websocket or self.is_poll:
            return likely
        reply = self.reply_by_path
        if any(part.kind != "unknown" for part in reply.parts) or reply.usage != Usage():
            return likely
        # The response doesn't settle it, so the request has to, unless its upload broke off.
        if self.request is None and self.ending != "complete":
            return likely
        return dialects.recognise(self.url, self.request)

    @cached_property
    def _dialect_of_path(self) -> Dialect | None:
        from wirewitness import dialects

        if self.head.method == "POST" or self.head.websocket:
            return dialects.for_path(self.url)
        return dialects.for_poll(self.url) if self.head.method == "GET" else None

    @property
    def is_poll(self) -> bool:
        """Whether it only fetches the reply to an earlier request."""
        return self.head.method == "GET" and not self.head.websocket and bool(self._dialect_of_path)

    @cached_property
    def reply_by_path(self) -> Reply:
        """The response, read in the dialect that its URL suggests. That is nearly always right."""
        return self._reply_as(self._dialect_of_path)

    @cached_property
    def _first_delta(self) -> float | None:
        """When the response, read as its path suggests, first streamed a piece of a reply."""
        if self._dialect_of_path:
            reader = self._reader(self._dialect_of_path)
            for time, data in self.body_reads():
                if any(map(reader.feed, [data] if self.head.websocket else _in_pieces(data))):
                    return time - self.head.started
        return None

    @cached_property
    def request_body(self) -> bytes:
        """The request without its content encoding; empty if it unpacks past the limit."""
        with suppress(UserError):
            return self._decoder(self.head.request_headers).feed(self._stored_request or b"")
        return b""

    @cached_property
    def request(self) -> Json:
        """The parsed body; None where it is not JSON."""
        return jsonio.loads_or_none(self.request_body)

    @cached_property
    def prompt(self) -> Prompt:
        if self.is_poll:
            return Prompt(purpose="poll")
        if self.dialect and isinstance(self.request, dict):
            prompt = self.dialect.prompt(self.url, self.request)
            return self.dialect.with_headers(prompt, self.head.request_headers)
        return Prompt()

    def _decoder(self, headers: Headers) -> Decompressor:
        plain = self.head.decoded or self.head.websocket
        return Decompressor(None if plain else header(headers, "content-encoding"))

    def response_decoder(self) -> Decompressor:
        return self._decoder(self.head.response_headers)

    def body_reads(self) -> Sequence[Read]:
        """The response read by read, content encoding removed."""
        if not self.response_header("content-encoding"):
            return self.head.reads
        decoder, reads = self.response_decoder(), []
        with suppress(UserError):  # Past the limit on a body, it reads as cut.
            for time, data in self.head.reads:
                reads.append(Read(time, decoder.feed(data)))
        return tuple(reads)

    @property
    def response_body(self) -> bytes:
        """Content encoding removed. The messages of a WebSocket come one to a line."""
        reads = self.body_reads()
        if isinstance(reads, PackedReads) and not self.head.websocket:
            return reads.joined()
        pieces = [read.data for read in reads]
        return b"\n".join([*pieces, b""]) if self.head.websocket else b"".join(pieces)

    def reply_reader(self) -> ReplyReader | None:
        """A reader for this call's response, with nothing fed to it."""
        return self._reader(self.dialect) if self.dialect else None

    def _reader(self, dialect: Dialect) -> ReplyReader:
        from wirewitness.dialects import ReplyReader

        query = parse_qs(urlsplit(self.url).query) if self.is_poll else {}
        resumed = dialect.resume_parameter in query
        return ReplyReader(dialect, self.status or 200, self.head.websocket, resumed=resumed)

    def _fed(self, reader: ReplyReader) -> ReplyReader:
        for time, data in self.body_reads():
            reader.feed(data, time - self.head.started)
        if self.head.ending:
            reader.finish()
        return reader

    @cached_property
    def reply(self) -> Reply:
        as_path_suggests = self.dialect is self._dialect_of_path
        return self.reply_by_path if as_path_suggests else self._reply_as(self.dialect)

    def _reply_as(self, dialect: Dialect | None) -> Reply:
        from wirewitness.dialects import read_reply

        if dialect is None:
            return Reply()
        if self.head.websocket or self.is_poll:
            return self._fed(self._reader(dialect)).reply()
        status, ended = self.status or 200, bool(self.head.ending)
        return read_reply(dialect, self.response_body, status, ended=ended)

    def stream(self) -> Stream:
        """The reply with its frames and deltas, and when each came. It is built on every call."""
        reader = self.reply_reader()
        stream = self._fed(reader).stream() if reader else Stream(Reply(), (), ())
        self.reply = stream.reply
        return stream

    @property
    def model(self) -> str | None:
        """The model that answered; failing that, the one that was asked for."""
        return self.reply.model or self.prompt.model

    @property
    def outcome(self) -> Outcome:
        """A reply is complete when its final event has come, whoever hangs up after that."""
        if (self.status or 0) >= 400 or self.reply.error is not None:
            return "error"
        if self.reply.finished if self.dialect else self.head.ending == "complete":
            return "complete"
        return "cut" if self.head.ending else "in_flight"

    @cached_property
    def duration(self) -> float | None:
        """Seconds from the start of the request to the last read, or else to the end."""
        reads, last = self.head.reads, self.head.ended
        if reads:
            last = reads.last_time if isinstance(reads, PackedReads) else reads[-1].time
        return None if last is None else last - self.head.started

    @cached_property
    def first_token(self) -> float | None:
        """Seconds to the first piece of the reply. None where a file has lost the reads' times."""
        head = self.head
        if head.decoded and not head.websocket and [it.time for it in head.reads] == [head.ended]:
            return None
        if self._first_delta is not None:
            return self._first_delta
        return self.duration if self.reply.parts else None

    def to_json(self) -> Json:
        """The object that `show --json` prints."""
        exchange = self.exchange
        return {
            "call": self.number,
            "dialect": self.dialect and self.dialect.name,
            "method": exchange.method,
            "url": self.url,
            "status": self.status,
            "model": self.model,
            "outcome": self.outcome,
            "ending": exchange.ending,
            "websocket": exchange.websocket,
            "masked": exchange.masked,
            "started": exchange.started,
            "first_token": self.first_token,
            "duration": self.duration,
            "prompt": to_json(self.prompt),
            "reply": to_json(self.reply),
        }


def _in_pieces(data: bytes) -> Iterator[bytes]:
    """An imported body is one read, and only its beginning is wanted. The pieces grow."""
    start = 0
    while start < len(data):
        end = start + max(400, start)
        yield data[start:end]
        start = end
