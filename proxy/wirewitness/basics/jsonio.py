"""JSON through orjson, and through the standard library for what orjson cannot keep.

orjson rejects lone surrogates and rounds long numbers. Either would turn into a wrong verdict.
"""

import json
from typing import Any, Self

import orjson

type Json = Any

_DIGITS = bytes.maketrans(b"123456789.", b"0" * 10)
_LONG_NUMBER = b"0" * 17


class Precise(float):
    """A number with more digits than a float holds; `literal` has them all."""

    literal: str

    def __new__(cls, literal: str) -> Self:
        number = super().__new__(cls, literal)
        number.literal = literal
        return number


def _fraction(literal: str) -> float:
    return Precise(literal) if len(literal) >= len(_LONG_NUMBER) else float(literal)


EXACT = json.JSONDecoder(parse_float=_fraction)


def loads(data: bytes | str) -> Json:
    """Parse one document exactly, or raise ValueError."""
    raw = data.encode("utf-8", "surrogatepass") if isinstance(data, str) else data
    if raw.translate(_DIGITS).find(_LONG_NUMBER) < 0:  # For short bytes, `in` is far slower.
        try:
            return orjson.loads(raw)
        except orjson.JSONDecodeError:
            pass
    try:
        return EXACT.decode(raw.decode("utf-8", "surrogatepass"))
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def loads_or_none(data: bytes | str) -> Json:
    """Parse a document, or return None if it is not JSON."""
    try:
        return loads(data)
    except ValueError:
        return None


def _unusual(value: object) -> object:
    if isinstance(value, Precise):
        return orjson.Fragment(value.literal)
    raise TypeError(f"{type(value).__name__} is not JSON")


def dumps(value: Json, *, indent: bool = False) -> bytes:
    """Serialise as UTF-8, compactly or with an indent of two."""
    try:
        return orjson.dumps(value, _unusual, orjson.OPT_INDENT_2 if indent else None)
    except orjson.JSONEncodeError:
        separators = (",", ": ") if indent else (",", ":")
        text = json.dumps(
            value, ensure_ascii=False, indent=2 if indent else None, separators=separators
        )
        return text.encode("utf-8", "backslashreplace")


def compact(value: Json) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else dumps(value).decode()
