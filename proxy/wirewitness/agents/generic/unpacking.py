"""Values that are stored inside other values: JSON in strings, msgpack, gzip, zlib and zstd."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import suppress

import msgpack

from wirewitness.agents.log import VALUE_LIMIT
from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.basics.zstd import zstd

_OPENINGS = ("{", "[", '"{', '"[')
_ZLIB_HEADERS = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_PICKLE_HEADERS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


class Unopened(ValueError):
    """A value that we cannot read. The message says what it is."""


def json_in(text: str) -> Json:
    """The object or array that a string spells, even if it was encoded twice, or else None."""
    if not text.startswith(_OPENINGS):
        return None
    value = jsonio.loads_or_none(text)
    return json_in(value) if isinstance(value, str) else value


def unpack(data: bytes) -> Json:
    """The text, object or array that some bytes hold. A pickle is never loaded: that runs code."""
    data = _decompressed(data)
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return data.decode()
    with suppress(ValueError, TypeError, RecursionError, msgpack.UnpackException):
        if not isinstance(value := _from_msgpack(data), bytes):
            return value
    if data.startswith(_PICKLE_HEADERS):
        raise Unopened("a pickle, which is never loaded")
    raise Unopened("binary data in a format that we don't know")


def _decompressed(data: bytes) -> bytes:
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(VALUE_LIMIT + 1)
        elif data.startswith(b"\x28\xb5\x2f\xfd"):
            data = zstd.ZstdFile(io.BytesIO(data)).read(VALUE_LIMIT + 1)
        elif data.startswith(_ZLIB_HEADERS):
            unpacker = zlib.decompressobj()
            data = unpacker.decompress(data, VALUE_LIMIT + 1)
            if not unpacker.eof and len(data) <= VALUE_LIMIT:
                raise EOFError("it ends too early")
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise Unopened(f"compressed data that cannot be unpacked ({error})") from error
    if len(data) > VALUE_LIMIT:
        raise Unopened(f"a value of more than {VALUE_LIMIT >> 20} MiB, which is the limit")
    return data


def _from_msgpack(data: bytes) -> Json:
    return msgpack.unpackb(data, ext_hook=_extension, object_pairs_hook=_object, **_LENIENT)


_LENIENT = {"strict_map_key": False, "unicode_errors": "replace", "timestamp": 1}


def _object(pairs: list[tuple[object, Json]]) -> dict[str, Json]:
    return {str(key): value for key, value in pairs}


def _extension(_code: int, data: bytes) -> Json:
    """Unpack a msgpack extension. Frameworks store an object as its class and its fields."""
    try:
        value = _from_msgpack(data)
    except (ValueError, TypeError, msgpack.UnpackException):
        return data
    fields = [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
    return fields[0] if len(fields) == 1 else value


def strings(value: Json) -> Iterator[str]:
    """Every string and number in order. A string that spells JSON is followed by its own."""
    pending = [value]
    while pending:
        match item := pending.pop():
            case dict():
                pending += reversed(item.values())
            case list():
                pending += reversed(item)
            case bytes():
                with suppress(Unopened):
                    pending.append(unpack(item))
            case str() if item:
                yield item
                pending.append(json_in(item))
            case int() | float() if not isinstance(item, bool):
                yield getattr(item, "literal", None) or repr(item)
