"""This module compares tool arguments as values, with exact numbers."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json, Precise
from wirewitness.model import ToolCall

_EMPTY: tuple[Json, ...] = (None, "", [])


class ArgumentChange(NamedTuple):
    """This is one value that differs. An absent value is None."""

    path: str
    wire: Json
    kept: Json


def changes(wire: Json, kept: Json, path: str = "") -> Iterator[ArgumentChange]:
    if isinstance(wire, dict) and isinstance(kept, dict):
        for key in wire | kept:
            yield from changes(wire.get(key), kept.get(key), f"{path}.{key}".lstrip("."))
    elif isinstance(wire, list) and isinstance(kept, list) and len(wire) == len(kept):
        for index, (left, right) in enumerate(zip(wire, kept, strict=True)):
            yield from changes(left, right, f"{path}[{index}]")
    elif not _equal(wire, kept):
        yield ArgumentChange(path, wire, kept)


def _equal(wire: Json, kept: Json) -> bool:
    same = exact(wire) == exact(kept) and isinstance(wire, bool) == isinstance(kept, bool)
    return same or (wire in _EMPTY and kept in _EMPTY)


def exact(value: Json) -> Json:
    """Turn a float into a decimal, so that 1.0 equals 1 and no digit is rounded away."""
    if isinstance(value, float):
        return Decimal(value.literal if isinstance(value, Precise) else repr(value))
    return value


def rounded(change: ArgumentChange) -> bool:
    """Tell whether passing the wire's number through a 64-bit float gives the kept one."""
    if not all(type(value) in (int, float, Precise) and abs(value) < 1e308 for value in change[1:]):
        return False
    through = float(change.wire)
    return exact(change.kept) in (exact(through), Decimal(through))


def cut_short(change: ArgumentChange) -> bool:
    """Tell whether a value is gone, or only the beginning of a text or a list is left."""
    wire, kept = change.wire, change.kept
    shorter = (
        isinstance(wire, str | list) and type(kept) is type(wire) and wire[: len(kept)] == kept
    )
    return kept is None or (shorter and (isinstance(wire, list) or wire.strip() != kept.strip()))


def written(call: ToolCall) -> str:
    """Return the arguments as text: as they came, if they came as text."""
    if call.raw is not None:
        return call.raw
    return jsonio.dumps(call.arguments).decode()
