"""Saved values, checked. A value of the wrong type raises one of `MISFITS`."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.model import Opaque, ToolCall, Usage

MISFITS = (TypeError, LookupError, AttributeError, ValueError)
_FAR_FUTURE = 1e11  # In seconds, the year 5138.
_SIGNATURES = {"signature", "thoughtSignature", "thought_signature"}
_ENCRYPTED = {
    "encrypted_content",
    "reasoningEncryptedContent",
    "redactedData",
    "redactedContent",
    "reasoning_opaque",
    "reasoningOpaque",
}
_ENCRYPTED_TYPES = ("redacted_thinking", "reasoning.encrypted")


def word_set(text: str) -> frozenset[str]:
    """The set of the words in a text. It keeps long lists of field names short."""
    return frozenset(text.split())


def string(value: Json) -> str:
    """The value, which must be a string. Null counts as an empty one."""
    if value is None or isinstance(value, str):
        return value or ""
    raise TypeError(f"{type(value).__name__} is not text")


def label(value: Json) -> str | None:
    """The value if it is a string that is not empty, and else None."""
    return value if isinstance(value, str) and value else None


def items(value: Json) -> list[Json]:
    """The value, which must be a list. Null counts as an empty one."""
    if value is None or isinstance(value, list):
        return value or []
    raise TypeError(f"{type(value).__name__} is not a list")


def at(value: Json, *keys: str) -> Json:
    """What lies under these keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def opened(value: Json) -> Json:
    """Parse a string that holds a JSON object or array. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError):
            return jsonio.loads(value)
    return value


def timestamp(value: Json) -> float | None:
    """Seconds since the epoch, from ISO 8601, seconds or milliseconds."""
    with suppress(*MISFITS, OverflowError):
        if isinstance(value, str):
            moment = datetime.fromisoformat(value)
            value = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        else:
            value = value / 1000 if value > _FAR_FUTURE else value
        return float(value) if 0 <= value < _FAR_FUTURE else None
    return None


def usage(*, cache_apart: bool = False, **counts: Json) -> Usage:
    """Make a Usage of the counts that are whole numbers.

    `cache_apart` says that the agent leaves cached tokens out of `input`.
    """
    known: dict[str, Json] = {name: count for name, count in counts.items() if type(count) is int}
    if "input" in known:
        shares = ("input", "cache_read", "cache_write") if cache_apart else ("input",)
        known["input_total"] = sum(known.get(name, 0) for name in shares)
    return Usage(**known)


def tool_call(id: Json, name: Json, arguments: Json) -> ToolCall:
    """A call whose arguments are saved as an object, or as the text of one."""
    if not isinstance(arguments, str):
        return ToolCall(label(id), string(name), {} if arguments is None else arguments)
    parsed = jsonio.loads_or_none(arguments) if arguments.strip() else {}
    return ToolCall(label(id), string(name), parsed, arguments)


def output(value: Json) -> str:
    """Turn a tool's result into text, whether it is a string, a list of blocks or other JSON."""
    if isinstance(value, list):
        return "\n".join(output(at(block, "text") or block) for block in value)
    return string(value) if value is None or isinstance(value, str) else as_text(value)


def as_text(value: Json) -> str:
    return jsonio.dumps(value).decode()


def payloads(value: Json) -> Iterator[Opaque]:
    """The signatures and encrypted reasoning in a provider's metadata, in order."""
    if isinstance(value, list):
        for item in value:
            yield from payloads(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if not label(item):
                yield from payloads(item)
            elif key in _SIGNATURES or key in _ENCRYPTED:
                yield Opaque(item, key, signature=key in _SIGNATURES)
            elif key == "data" and value.get("type") in _ENCRYPTED_TYPES:
                yield Opaque(item, value["type"])
