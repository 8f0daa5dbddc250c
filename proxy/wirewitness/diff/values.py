"""The differences between two JSON values, each with its path."""

import json
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from rapidfuzz.distance import Prefix

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.diff.align import align
from wirewitness.diff.words import spelt_out

type ChangeKind = Literal["added", "removed", "changed"]
type KeyPath = tuple[str | int, ...]  # The way to a place in the first value.

_ABSENT = object()


@dataclass(frozen=True, slots=True)
class ValueChange:
    path: str  # Such as "thinking.budget_tokens" or "properties.mode.enum".
    kind: ChangeKind
    a: Json = None
    b: Json = None

    def values(self, limit: int = 60) -> str:
        """Return a text such as "1024 → 8192". Long values are cut around the difference."""
        a = "(none)" if self.kind == "added" else jsonio.dumps(self.a).decode()
        b = "(none)" if self.kind == "removed" else jsonio.dumps(self.b).decode()
        shared = Prefix.similarity(a, b)
        start = shared - limit // 2 if shared >= limit else 0
        return f"{_excerpt(a, start, limit)} → {_excerpt(b, start, limit)}"


def _excerpt(text: str, start: int, limit: int) -> str:
    before = "…" if start else ""
    after = "…" if len(text) > start + limit else ""
    return before + spelt_out(text[start : start + limit]) + after


def canonical(value: Json) -> str:
    """Return a text that is equal for values that differ at most in the order of their keys."""
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def changes(a: Json, b: Json, path: str = "") -> tuple[ValueChange, ...]:
    return tuple(change for _, change in located_changes(a, b, path))


def located_changes(
    a: Json, b: Json, path: str, keys: KeyPath = ()
) -> Iterator[tuple[KeyPath, ValueChange]]:
    if a is _ABSENT:
        yield keys, ValueChange(path, "added", b=b)
    elif b is _ABSENT:
        yield keys, ValueChange(path, "removed", a=a)
    elif isinstance(a, Mapping) and isinstance(b, Mapping):
        for key in {**a, **b}:
            old, new = a.get(key, _ABSENT), b.get(key, _ABSENT)
            yield from located_changes(old, new, f"{path}.{key}" if path else key, (*keys, key))
    elif isinstance(a, list) and isinstance(b, list) and _holds_objects(a + b):
        yield from _list_changes(a, b, path, keys)
    elif a != b or _booleans(a) != _booleans(b):
        yield keys, ValueChange(path, "changed", a, b)


def _holds_objects(items: list[Json]) -> bool:
    """A list of plain values, such as an enum, reads best as a whole."""
    return any(isinstance(item, dict | list) for item in items)


def _booleans(value: Json) -> list[bool]:
    """To Python, 1 equals True."""
    return [isinstance(item, bool) for item in (value if isinstance(value, list) else [value])]


def _list_changes(
    a: list[Json], b: list[Json], path: str, keys: KeyPath
) -> Iterator[tuple[KeyPath, ValueChange]]:
    """Items are paired first, so that one that is put in does not change all that follow."""
    pairs = align(
        list(enumerate(a)),
        list(enumerate(b)),
        lambda item: canonical(item[1]),
        lambda item: _shape(item[1], ("type", "name", "id")),
        lambda item: _shape(item[1], ("type",)),
    )
    passed = 0
    for old, new in pairs:
        if old:
            at, other = old[0], new[1] if new else _ABSENT
            yield from located_changes(old[1], other, f"{path}[{at}]", (*keys, at))
            passed = at + 1
        elif new:
            yield (*keys, passed), ValueChange(f"{path}[{new[0]}]", "added", b=new[1])


def _shape(item: Json, names: tuple[str, ...]) -> Hashable:
    return canonical([item.get(name) for name in names]) if isinstance(item, dict) else None


def with_change(value: Json, keys: KeyPath, change: ValueChange) -> Json:
    """Return a copy of the first value in which this one change is made."""
    if not keys:
        return change.b
    copy, key = value.copy(), keys[0]
    if len(keys) > 1:
        copy[key] = with_change(value[key], keys[1:], change)
    elif change.kind == "removed":
        del copy[key]
    elif change.kind == "added" and isinstance(key, int):
        copy.insert(key, change.b)
    else:
        copy[key] = change.b
    return copy
