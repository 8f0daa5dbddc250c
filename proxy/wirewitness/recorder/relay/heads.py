"""Just enough HTTP/1.1 to route a request: its head, and where its body ends.

The parsers in libraries do not say at which byte a message ends, and they refuse or rewrite what a
server might accept. Everything else about HTTP is read later, by the observers.
"""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Self

from wirewitness.recorder.relay.ends import End

HEAD_LIMIT = 1 << 20

_HEAD_END = re.compile(rb"\n\r?\n")
_LINE_END = re.compile(rb"\n")
_LINE = re.compile(r"[^\n]*\n")
_REQUEST_LINE = re.compile(r"(\S+) (.+) (HTTP/\d\.\d\r?\n)")
_CHUNK_SIZE = re.compile(rb"[0-9A-Fa-f]+")


class Rejection(Exception):
    """A request that the proxy itself turns down."""

    def __init__(self, status: int, reason: str) -> None:
        fields = "Content-Type: text/plain\r\n"
        if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            fields += 'Proxy-Authenticate: Basic realm="wirewitness"\r\n'
        self.response = response(status, fields, f"wirewitness: {reason}\n".encode())


def response(status: int, fields: str, body: bytes) -> bytes:
    line = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
    head = f"{line}{fields}Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    return head.encode() + body


@dataclass(frozen=True, slots=True)
class RequestHead:
    """It is held as Latin-1 text with its line ends, so `bytes` gives back what came."""

    method: str
    target: str
    version: str
    lines: tuple[str, ...]  # The header lines, and the empty one after them.

    def __bytes__(self) -> bytes:
        return f"{self.method} {self.target} {self.version}{''.join(self.lines)}".encode("latin-1")

    def get(self, name: str) -> str:
        """Return the value of a header whose name is given in lower case, or else an empty text."""
        values = (line.partition(":")[2].strip() for line in self.lines if _name(line) == name)
        return ", ".join(values)

    def without(self, *names: str) -> Self:
        return replace(self, lines=tuple(line for line in self.lines if _name(line) not in names))

    def with_header(self, name: str, value: str) -> Self:
        return replace(self, lines=(f"{name}: {value}\r\n", *self.without(name.lower()).lines))


def _name(line: str) -> str:
    return line.partition(":")[0].lower()


async def read_request(client: End) -> RequestHead | None:
    """Return the next request's head, or None if the client has sent its last."""
    start = b""
    while not start:
        if not (data := await client.read()):
            return None
        start = data.lstrip(b"\r\n")  # Some clients send an empty line after a body.
    if not start[:1].isalpha():
        raise Rejection(400, "this is an HTTP proxy, and that is not HTTP")
    client.unread(start)
    first, *lines = _LINE.findall((await read_head(client)).decode("latin-1"))
    if not (found := _REQUEST_LINE.fullmatch(first)):
        raise Rejection(400, "this is an HTTP proxy, and that is not HTTP")
    return RequestHead(found[1], found[2], found[3], tuple(lines))


async def read_head(end: End) -> bytes:
    return await _read_through(end, _HEAD_END)


async def read_body(client: End, head: RequestHead) -> AsyncIterator[bytes]:
    """Yield a request's body as it comes, with the framing of its chunks and its trailers."""
    if "chunked" not in head.get("transfer-encoding").lower():
        length = head.get("content-length").partition(",")[0] or "0"
        if not (length.isdecimal() and len(length) < 20):
            raise Rejection(400, "the request's Content-Length is not a number")
        async for piece in _read_exactly(client, int(length)):
            yield piece
        return
    while True:
        line = await _read_through(client, _LINE_END)
        if not (size := _CHUNK_SIZE.match(line)):
            raise Rejection(400, "a chunk of the request has no size")
        yield line
        if not int(size[0], 16):
            break
        async for piece in _read_exactly(client, int(size[0], 16)):
            yield piece
        yield await _read_through(client, _LINE_END)
    while line.strip():
        line = await _read_through(client, _LINE_END)
        yield line


async def _read_exactly(end: End, size: int) -> AsyncIterator[bytes]:
    while size:
        piece = await end.read_more(min(size, HEAD_LIMIT))
        size -= len(piece)
        yield piece


async def _read_through(end: End, mark: re.Pattern[bytes]) -> bytes:
    """Read up to and including a mark of at most three bytes."""
    data, searched = bytearray(), 0
    while not (found := mark.search(data, max(0, searched - 2))):
        if (searched := len(data)) > HEAD_LIMIT:
            raise Rejection(431, f"a head or a line is longer than {HEAD_LIMIT >> 20} MiB")
        data += await end.read_more(4096)
    end.unread(bytes(data[found.end() :]))
    return bytes(data[: found.end()])
