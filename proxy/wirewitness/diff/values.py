"""The differences between two JSON values, each with its path."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from wirewitness import jsonio
from wirewitness.jsonio import Json
from wirewitness.text import one_line

type Kind = Literal["added", "removed", "changed"]

_ABSENT = object()


@dataclass(frozen=True, slots=True)
class Change:
    path: str  # Such as "thinking.budget_tokens" or "properties.mode.enum".
    kind: Kind
    a: Json = None
    b: Json = None

    def values(self, limit: int = 60) -> str:
        """Such as "1024 → 8192" and "(none) → true"."""
        a = "(none)" if self.kind == "added" else _preview(self.a, limit)
        b = "(none)" if self.kind == "removed" else _preview(self.b, limit)
        return f"{a} → {b}"


def _preview(value: Json, limit: int) -> str:
    return one_line(jsonio.dumps(value).decode(), limit)


def changes(a: Json, b: Json, path: str = "") -> tuple[Change, ...]:
    return tuple(_walk(a, b, path))


def _walk(a: Json, b: Json, path: str) -> Iterator[Change]:
    if a is _ABSENT:
        yield Change(path, "added", b=b)
    elif b is _ABSENT:
        yield Change(path, "removed", a=a)
    elif isinstance(a, Mapping) and isinstance(b, Mapping):
        for key in {**a, **b}:
            below = f"{path}.{key}" if path else key
            yield from _walk(a.get(key, _ABSENT), b.get(key, _ABSENT), below)
    elif _holds_objects(a) and _holds_objects(b):
        for index, (old, new) in enumerate(zip_longest(a, b, fillvalue=_ABSENT)):
            yield from _walk(old, new, f"{path}[{index}]")
    elif a != b or isinstance(a, bool) != isinstance(b, bool):  # To Python, 1 equals True.
        yield Change(path, "changed", a, b)


def _holds_objects(value: Json) -> bool:
    """A list of plain values, such as an enum, reads best as a whole."""
    return isinstance(value, list) and any(isinstance(item, dict | list) for item in value)
