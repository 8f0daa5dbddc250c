"""What a message says about itself: its ids, its time, its tokens and how it ended."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from wirewitness.agents.generic.names import split
from wirewitness.agents.generic.unpacking import json_in
from wirewitness.agents.values import label, timestamp, word_set
from wirewitness.basics.jsonio import Json
from wirewitness.model import Usage

_KEYS = {
    "id": word_set("id uuid"),
    "parent": word_set("message_id message_hash msg_id"),
    "thread": word_set("session_id thread_id conversation_id chat_id"),
    "time": word_set("timestamp time ts created created_at time_created"),
    "model": word_set("model model_name"),
    "stop_reason": word_set("stop_reason finish_reason"),
    "status": word_set("status"),
    "output": word_set("output_tokens completion_tokens"),
    "reasoning": word_set("reasoning_tokens thinking_tokens"),
    "usage": word_set("usage usage_metadata tokens metrics output_tokens_details"),
    "wrapper": word_set(
        "message data payload metadata response_metadata completion_tokens_details"
    ),
}
NO_USAGE = Usage()
_FAILURES = word_set("error failed aborted cancelled canceled interrupted")
_YEAR_2001 = 1e9  # A smaller number is a duration or a counter.


@dataclass(frozen=True, slots=True)
class ReplyDetails:
    model: str | None = None
    usage: Usage = NO_USAGE
    stop_reason: str | None = None
    failed: bool = False
    time: float | None = None


@lru_cache(maxsize=1 << 12)
def _known_keys(keys: tuple[str, ...], in_usage: bool) -> list[tuple[str, str]]:
    """Each detail that an object may have, with its key, in the order of _KEYS."""
    spellings = {key: "_".join(split(key)) for key in keys}
    known = [
        (detail, key)
        for detail, usual in _KEYS.items()
        for key, spelling in spellings.items()
        if spelling in usual or (in_usage and spelling == detail)
    ]
    return known + [("wrapper", key) for key in keys if spellings[key].endswith(("_data", "_json"))]


def _gather(value: Json, found: dict[str, Json], in_usage: bool = False) -> None:
    """Add the details in an object and in those that it wraps. The outermost counts."""
    value = json_in(value) if isinstance(value, str) else value
    if not isinstance(value, dict):
        return
    for detail, key in _known_keys(tuple(value), in_usage):
        if detail in ("wrapper", "usage"):
            _gather(value[key], found, in_usage=detail == "usage")
        elif found.get(detail) is None:
            found[detail] = value[key]


def details_of(message: Json) -> ReplyDetails:
    """Read the details of a message.

    Input tokens are left out, because formats differ on whether they include the cache.
    """
    found: dict[str, Json] = {}
    _gather(message, found)
    counts = {name: found[name] for name in ("output", "reasoning") if type(found.get(name)) is int}
    stop_reason = label(found.get("stop_reason"))
    return ReplyDetails(
        model=label(found.get("model")),
        usage=Usage(**counts) if counts else NO_USAGE,
        stop_reason=stop_reason,
        failed=stop_reason in _FAILURES or label(found.get("status")) in _FAILURES,
        time=_time(found.get("time")),
    )


def _time(value: Json) -> float | None:
    """Read a timestamp. One without a zone is ignored, as we don't know where the agent ran."""
    if isinstance(value, str):
        with suppress(ValueError):
            return timestamp(value) if datetime.fromisoformat(value).tzinfo else None
    elif isinstance(value, int | float) and value > _YEAR_2001:
        return timestamp(value)
    return None


def _first(value: Json, wanted: str) -> str | None:
    if isinstance(value, dict):
        for detail, key in _known_keys(tuple(value), False):
            if detail == wanted and isinstance(value[key], str | int):
                return str(value[key])
    return None


def id_of(value: Json) -> str | None:
    return _first(value, "id")


def thread_of(value: Json) -> str | None:
    return _first(value, "thread")


def parent_of(record: Json) -> str | None:
    return _first(record, "parent")
