"""Why a call missed the provider's prompt cache, as far as the requests and the counts say."""

from typing import NamedTuple

from wirewitness.capture import Call
from wirewitness.diff import Prefix
from wirewitness.model import Usage

_LIFETIME = 300  # Seconds: the shortest that providers document.
_SMALLEST = 1024  # Tokens: below this, providers seldom cache.
_FIRST = "No call shortly before this one shares its beginning."
_NEEDS_MARKERS = ("anthropic", "bedrock-converse", "bedrock-invoke")


class Cache(NamedTuple):
    state: str  # "hit", "partial", "miss" or "not reported".
    share: float | None  # Of the prompt's tokens.
    reason: str


def cache_of(call: Call, previous: Call | None, prefix: Prefix | None) -> Cache:
    read, whole = call.reply.usage.cache_read, _prompt_tokens(call.reply.usage)
    if read is None or not whole:
        return Cache("not reported", None, prefix.sentence if prefix else _FIRST)
    expected = _prompt_tokens(previous.reply.usage) if previous else 0
    if read and read >= 0.9 * min(expected, whole) - 128:  # Caches hold whole blocks of tokens.
        return Cache("hit", read / whole, prefix.sentence if prefix else "")
    return Cache("partial" if read else "miss", read / whole, _reason(call, previous, prefix))


def _prompt_tokens(usage: Usage) -> int:
    return usage.prompt_tokens or 0


def _reason(call: Call, previous: Call | None, prefix: Prefix | None) -> str:
    if not (previous and prefix):
        return _FIRST
    if prefix.breaks:
        return prefix.sentence
    return f"{prefix.sentence} {_despite(call, previous)}"


def _despite(call: Call, previous: Call) -> str:
    """What else can make a request miss although it repeats the one before."""
    asked = call.prompt.cache_markers and previous.prompt.cache_markers
    if call.dialect and call.dialect.name in _NEEDS_MARKERS and not asked:
        return "But this API caches only up to a cache marker, and one of the requests has none."
    if 0 < (size := _prompt_tokens(previous.reply.usage)) < _SMALLEST:
        return f"But it had only {size:,} tokens, and providers seldom cache under {_SMALLEST:,}."
    if (pause := call.head.started - previous.head.started) > _LIFETIME:
        return f"But {pause / 60:,.0f} minutes had passed, and a cache may expire after five."
    return "Nothing else in the requests explains the miss."
