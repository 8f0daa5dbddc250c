"""One socket of the relay, and the TLS sessions on it."""

import asyncio
import os
import socket
import ssl
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any

type OnData = Callable[[bytes], None]
type OnEnd = Callable[[Exception | None], None]

_BUFFER_LIMIT = 1 << 18  # Reading pauses while so many bytes wait for `read`.
_RECORD_SIZE = 1 << 14  # The most that one TLS record holds.
_LINGER_NOT = struct.pack("HH" if os.name == "nt" else "ii", 1, 0)  # With this, closing resets.


class TlsSession:
    """One TLS session. It has no socket: bytes are handed to it, and it sends through `below`."""

    def __init__(self, context: ssl.SSLContext, below: OnData, server_name: str | None) -> None:
        """With a `server_name` we are the client of that server, and without one the server."""
        self.below = below
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self.incoming, self.outgoing, not server_name, server_name)
        self.outer: TlsSession | None = None  # Behind an https:// proxy, it lies inside another.
        self.notified = False  # The other party has sent close_notify.
        self._inside_record = False  # The last bytes that came were not a record's last.

    def shake(self, data: bytes) -> tuple[bytes, bool]:
        """Take the next bytes of the handshake. Return our answer, and whether that ends it."""
        self.incoming.write(data)
        try:
            self.tls.do_handshake()
        except ssl.SSLWantReadError:
            return self.outgoing.read(), False
        return self.outgoing.read(), True

    def decrypt(self, data: bytes) -> bytes:
        """Return the plaintext that these bytes complete."""
        self.incoming.write(self.outer.decrypt(data) if self.outer else data)
        pieces = []
        try:
            while not self.notified and (room := self.incoming.pending):
                # Room for the largest record is slow to get. A record is larger than its plaintext.
                if self._inside_record or room > _RECORD_SIZE:
                    room = _RECORD_SIZE
                piece = self.tls.read(room)
                pieces.append(piece)
                self.notified, self._inside_record = not piece, False
        except ssl.SSLWantReadError:
            self._inside_record = True
        except ssl.SSLZeroReturnError:
            self.notified = True
        if self.outgoing.pending:  # A key update or a renegotiation needs an answer.
            self.below(self.outgoing.read())
        return b"".join(pieces)

    def write(self, data: bytes) -> None:
        self.tls.write(data)
        self.below(self.outgoing.read())

    def notify(self) -> None:
        """Send close_notify. The other party may still send."""
        with suppress(ssl.SSLError):
            self.tls.unwrap()
        self.below(self.outgoing.read())


class End(asyncio.Protocol):
    """A connection to a client or to a server, as the plaintext that it carries.

    A coroutine can `read` it, which suits heads and handshakes. After `follow`, each piece goes to
    a callback as it arrives, which is several times cheaper.
    """

    transport: asyncio.Transport

    def __init__(self, on_connect: Callable[["End"], None] | None = None) -> None:
        self.peer: End | None = None  # It is not read while we cannot write.
        self.session: TlsSession | None = None  # The innermost one.
        self.write: OnData = self._send
        self.ended = False  # The other party will send no more.
        self.error: Exception | None = None
        self.active = 0.0  # When it last carried something, in seconds since the epoch.
        self._on_connect = on_connect
        self._buffer = bytearray()
        self._on_data: OnData = self._keep
        self._on_end: OnEnd | None = None
        self._news = asyncio.Event()
        self._finished = self._congested = False

    # Reading

    async def read(self, limit: int | None = None) -> bytes:
        """Return the next bytes, or none at the end. A connection that broke raises its error."""
        await self.wait()
        if self.error and not self._buffer:
            raise self.error
        data = bytes(self._buffer[:limit])
        del self._buffer[:limit]
        self._adjust_reading()
        return data

    async def read_more(self, limit: int | None = None) -> bytes:
        """Like `read`, where the end would come too early."""
        if data := await self.read(limit):
            return data
        raise ConnectionAbortedError("it closed the connection")

    async def wait(self) -> None:
        """Wait until there are bytes to read, or the connection has ended."""
        while not (self._buffer or self.ended):
            self._adjust_reading()
            self._news.clear()
            await self._news.wait()

    @property
    def waiting(self) -> bytes:
        """Return the bytes that have come and are still unread."""
        return bytes(self._buffer)

    def unread(self, data: bytes) -> None:
        self._buffer[:0] = data

    def follow(self, on_data: OnData, on_end: OnEnd) -> None:
        """Hand over what has come and what will come. `on_end` gets the error, if there is one."""
        self._on_data, self._on_end = on_data, on_end
        waiting, self._buffer = bytes(self._buffer), bytearray()
        if waiting:
            on_data(waiting)
        if self.ended and self._on_end is on_end:  # `on_data` may have stopped following.
            on_end(self.error)
        self._adjust_reading()

    def unfollow(self) -> None:
        """Keep what comes, as at first."""
        self._on_data, self._on_end = self._keep, None

    def _keep(self, data: bytes) -> None:
        self._buffer += data
        self._news.set()
        self._adjust_reading()

    def _adjust_reading(self) -> None:
        if self.ended or self.transport.is_closing():
            return
        if len(self._buffer) > _BUFFER_LIMIT or (self.peer and self.peer._congested):
            self.transport.pause_reading()
        else:
            self.transport.resume_reading()

    # TLS

    async def start_tls(self, session: TlsSession, check: OnData | None = None) -> None:
        """Make the handshake. `check` sees each of our answers first, and may raise."""
        answer, done = session.shake(b"")
        while not done:
            self.write(answer)
            answer, done = session.shake(await self.read_more())
            if check:
                check(answer)
        self.write(answer)
        session.outer, self.session = self.session, session
        self.write = session.write
        self.unread(session.decrypt(b""))
        if session.notified:
            self._end(None)

    @property
    def notified(self) -> bool:
        """Return whether the other party has ended its TLS session in order."""
        return self.session is not None and self.session.notified

    # Writing and closing

    def _send(self, data: bytes) -> None:
        if not (self._finished or self.transport.is_closing()):
            self.transport.write(data)

    def finish(self, *, notify: bool) -> None:
        """Say that we will send no more, and go on reading."""
        if self._finished or self.transport.is_closing():
            return
        if notify and self.session:
            self.session.notify()
        self.write, self._finished = self._send, True
        with suppress(OSError):  # If it has been reset, reading will tell.
            self.transport.write_eof()

    def close(self) -> None:
        self.transport.close()

    def reset(self) -> None:
        """Send what is queued, and then a TCP reset, which no reader takes for a clean end."""
        if not self.transport.is_closing():
            with suppress(OSError):
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _LINGER_NOT)
            self.close()

    def pending_error(self) -> OSError | None:
        """Return an error that the system holds for the socket, and that no read has reported."""
        if self.transport.is_closing():
            return None
        number = self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        return OSError(number, os.strerror(number)) if number else None

    @property
    def socket(self) -> Any:
        return self.transport.get_extra_info("socket")

    # What the event loop calls

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        with suppress(OSError):
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._on_connect:
            self._on_connect(self)

    def data_received(self, data: bytes) -> None:
        try:
            if self.session:
                data = self.session.decrypt(data)
            if data:
                self._on_data(data)
        except ssl.SSLError as error:
            self._end(error)
        if self.session and self.session.notified:
            self._end(None)

    def eof_received(self) -> bool:
        """libuv reports a reset as an end if it comes together with data, so ask the socket."""
        self._end(self.pending_error())
        return True  # We may still write.

    def connection_lost(self, error: Exception | None) -> None:
        self._end(error)

    def _end(self, error: Exception | None) -> None:
        """An orderly end may be followed by one error, when a later write fails."""
        if self.error or (self.ended and not error):
            return
        self.ended, self.error = True, error
        self._news.set()
        if self._on_end:
            self._on_end(error)

    def pause_writing(self) -> None:
        self._congest(True)

    def resume_writing(self) -> None:
        self._congest(False)

    def _congest(self, congested: bool) -> None:
        self._congested = congested
        if self.peer:
            self.peer._adjust_reading()
