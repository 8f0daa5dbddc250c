"""These functions read JSON of any shape, and write it without the fields that are unset."""

from collections.abc import Iterable

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json

type Object = dict[str, Json]

# What reading a value of an unexpected shape raises. The value then becomes an Unknown part.
MISSHAPEN = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RecursionError)


def as_object(value: Json) -> Object:
    return value if isinstance(value, dict) else {}


def as_list(value: Json) -> list[Json]:
    """Return a list as it is, null as an empty list, and any other value as a list of one."""
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def as_string(value: Json) -> str | None:
    return value if isinstance(value, str) and value else None


def as_text(value: Json) -> str:
    """Return a string as it is, null as an empty string, and any other value as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return jsonio.dumps(value).decode()


def dig(value: Json, *keys: str) -> Json:
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def first(*values: Json) -> Json:
    """Return the first value that is not null. Unlike with `or`, a zero counts."""
    for value in values:
        if value is not None:
            return value
    return None


def pick(value: Json, names: Iterable[str]) -> Json:
    """Return the first of an object's fields, by these names, that is not null."""
    return first(*map(as_object(value).get, names))


def present(**fields: Json) -> Object:
    return {name: value for name, value in fields.items() if value is not None}


def without(value: Object, *keys: str) -> Object:
    return {key: item for key, item in value.items() if key not in keys}


def assign(target: Object, key: str, value: Json) -> None:
    """Set a field, or drop it where the value is empty."""
    if value:
        target[key] = value
    else:
        target.pop(key, None)
