"""Content encodings, removed read by read, so that a cut body still gives its beginning."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from wirewitness.basics.errors import UserError
from wirewitness.basics.zstd import zstd

BODY_LIMIT = 256 << 20
_STEP = 1 << 20

# Takes the next bytes and yields what they complete, about a step at a time.
type _Unpacker = Callable[[bytes], Iterator[bytes]]


class Decompressor:
    """Undoes a Content-Encoding. Bytes that it cannot undo end the body and set `broken`."""

    def __init__(self, content_encoding: str | None) -> None:
        names = (content_encoding or "").lower().replace(",", " ").split()
        self.broken = False
        self._unpackers = [_UNPACKERS[name]() for name in reversed(names) if name in _UNPACKERS]
        self._size = 0

    def feed(self, data: bytes) -> bytes:
        if not self._unpackers:
            return data
        pieces: list[bytes] = []
        try:
            if not self.broken:
                pieces.extend(self._unpack(data, self._unpackers))
        except (zlib.error, zstd.ZstdError, ValueError):
            self.broken = True
        return b"".join(pieces)

    def _unpack(self, data: bytes, unpackers: list[_Unpacker]) -> Iterable[bytes]:
        for piece in unpackers[0](data):
            self._size += len(piece)
            if self._size > BODY_LIMIT:
                raise UserError(f"A body unpacks to more than {BODY_LIMIT >> 20} MiB, the limit.")
            yield from self._unpack(piece, unpackers[1:]) if unpackers[1:] else (piece,)


class _Zlib:
    """gzip in any number of members; deflate with its wrapper or, as some send it, without."""

    def __init__(self, bare_too: bool = False) -> None:
        self._bare_too = bare_too
        self._member = zlib.decompressobj(zlib.MAX_WBITS | 32)

    def __call__(self, data: bytes) -> Iterator[bytes]:
        if data and self._bare_too:
            self._bare_too = False
            if data[0] & 0x0F != zlib.DEFLATED:
                self._member = zlib.decompressobj(-zlib.MAX_WBITS)
        piece = b""
        while data or (piece and not self._member.eof):
            if self._member.eof:
                self._member = zlib.decompressobj(zlib.MAX_WBITS | 32)
            yield (piece := self._member.decompress(data, _STEP))
            data = self._member.unused_data or self._member.unconsumed_tail


class _Zstd:
    def __init__(self) -> None:
        self._frame = zstd.ZstdDecompressor()

    def __call__(self, data: bytes) -> Iterator[bytes]:
        while data or not (self._frame.eof or self._frame.needs_input):
            if self._frame.eof:
                self._frame = zstd.ZstdDecompressor()
            yield self._frame.decompress(data, _STEP)
            data = self._frame.unused_data


class _Brotli:
    def __init__(self) -> None:
        import brotli

        self._stream, self._error = brotli.Decompressor(), brotli.error

    def __call__(self, data: bytes) -> Iterator[bytes]:
        try:
            while piece := self._stream.process(data, output_buffer_limit=_STEP):
                yield piece
                data = b""
        except self._error as error:
            raise ValueError(error) from error


_UNPACKERS: dict[str, Callable[[], _Unpacker]] = {
    "gzip": _Zlib,
    "x-gzip": _Zlib,
    "deflate": partial(_Zlib, bare_too=True),
    "zstd": _Zstd,
    "br": _Brotli,
}
