"""Joins the tokens that a provider billed with what the two requests show."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from wirewitness import providers
from wirewitness.basics.jsonio import Json
from wirewitness.cache.prefix import (
    PrefixChange,
    comparable_prompts,
    fields_at,
    first_change,
    system_change,
)
from wirewitness.capture import Call
from wirewitness.dialects import Caching
from wirewitness.dialects.shapes import as_list, as_object
from wirewitness.model import Prompt, Usage

type MissReason = Literal[
    "changed",  # The prompt no longer begins in the same way: see `change`.
    "host",  # The call went to another host.
    "no-marker",
    "marker-moved",  # The last marker stands before the end of what was cached.
    "expired",
    "lookback",  # So many blocks were added that no marker is near the cached entry.
    "too-soon",  # It was sent before the reply that fills the cache had begun.
    "billing-line",  # Only a line differs that the API's maker skips, and another host may not.
    "thinking-dropped",  # A new turn began, at which some models drop earlier thinking.
    "held",  # The server held the earlier history, so we cannot compare this one with it.
    "unexplained",
]

USUAL_LIFETIME = 300  # Seconds: Anthropic's default, and the least that OpenAI documents.
_SMALLEST_ENTRY = 1024  # Tokens: most providers cache no prompt that is shorter.
_SURELY_CACHED = 4096  # Tokens: the largest such minimum that a provider documents.
_UNITS = {"s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True, slots=True)
class CacheBreak:
    """A call that read far fewer tokens from the cache than an earlier call left there."""

    call: int
    previous: int
    reason: MissReason
    change: PrefixChange | None  # The place, where the reason is a change in the prompt.
    tokens: int  # How many were paid for again.
    cost: float | None  # What they cost more than from the cache, in US dollars at list prices.
    read: int  # How many did come from the cache.
    pause: float  # Seconds between the starts of the two calls.
    lifetime: int | None  # Seconds, where the earlier request asked for some.

    @property
    def outlasted(self) -> bool:
        """Was the pause longer than the cache is kept?"""
        return self.pause > (self.lifetime or USUAL_LIFETIME)


def is_broken(previous: Usage, usage: Usage) -> bool:
    """Did a call read far fewer tokens from the cache than the previous one left there?"""
    return tokens_missed(previous, usage) > 0


def tokens_missed(previous: Usage, usage: Usage) -> int:
    """How many tokens were paid for again, by the counts alone; 0 where they are few."""
    return _missed(previous, usage, usage.prompt_tokens or 0)


def _missed(previous: Usage, usage: Usage, repeated: int) -> int:
    """`repeated` is the most that the call could have read.

    A provider that counts writes says what a call left. For the others it is the whole prompt.
    Caches hold whole blocks of tokens, so a shortfall of under a fifth is no break.
    """
    if usage.cache_read is None and not previous.cache_read:  # Some leave out a count of zero.
        return 0
    cached = (previous.cache_read or 0) + (previous.cache_write or 0)
    counts_writes = previous.cache_write is not None
    left = cached if cached and counts_writes else previous.prompt_tokens or 0
    expected = min(left, repeated)
    missed = expected - (usage.cache_read or 0)
    least = _SMALLEST_ENTRY if cached else _SURELY_CACHED
    return missed if missed >= max(least, expected / 5) else 0


def explain(previous: Call, call: Call) -> CacheBreak | None:
    """Why `call` missed what `previous`, the last call of its thread that succeeded, had cached.

    This reads both requests, but only where `is_broken` holds.
    """
    before, usage = previous.reply.usage, call.reply.usage
    if not (call.dialect and is_broken(before, usage)):
        return None
    repeated = round((usage.prompt_tokens or 0) * _share_repeated(previous.prompt, call.prompt))
    if not (tokens := _missed(before, usage, repeated)):
        return None
    caching = call.dialect.caching
    lifetime = _lifetime(previous, caching)
    reason, change = _reason(previous, call, caching, lifetime or USUAL_LIFETIME)
    return CacheBreak(
        call=call.number,
        previous=previous.number,
        reason=reason,
        change=change,
        tokens=tokens,
        cost=extra_cost(call.url, call.model or "", usage, tokens),
        read=usage.cache_read or 0,
        pause=call.head.started - previous.head.started,
        lifetime=lifetime,
    )


def extra_cost(url: str, model: str, usage: Usage, tokens: int) -> float | None:
    """What a call cost, less what it would have cost had these tokens come from the cache."""
    cheaper = replace(
        usage,
        input_total=usage.prompt_tokens,
        cache_read=(usage.cache_read or 0) + tokens,
        cache_write=max((usage.cache_write or 0) - tokens, 0),
        cache_write_1h=max((usage.cache_write_1h or 0) - tokens, 0),
    )
    paid, fair = providers.cost(url, model, usage), providers.cost(url, model, cheaper)
    return None if paid is None or fair is None else paid - fair


def _share_repeated(a: Prompt, b: Prompt) -> float:
    """After a compaction or a rewind, the new messages are paid for once and not again."""
    if len(b.messages) >= len(a.messages) or b.continues:
        return 1.0
    earlier = {repr(message.parts) for message in a.messages}
    messages = [repr(message.parts) for message in b.messages]
    new = sum(len(message) for message in messages if message not in earlier)
    return 1 - new / (len(b.system) + len(repr(b.tools)) + sum(map(len, messages)))


def _reason(
    previous: Call, call: Call, caching: Caching, lifetime: int
) -> tuple[MissReason, PrefixChange | None]:
    """What is sure to cause a miss comes first, and then what may."""
    a, b = comparable_prompts(previous, call)
    if not b.cache_markers and (a.cache_markers or _lacks_markers(previous, caching)):
        return "no-marker", None
    if (host := _host(call)) != _host(previous):
        return "host", None
    if change := first_change(a, b, caching):
        return "changed", change
    if call.head.started - previous.head.started > lifetime:
        return "expired", None
    if problem := _marker_problem(a, b, caching):
        return problem, None
    if call.head.started < previous.head.started + (previous.first_token or 0):
        return "too-soon", None
    change = system_change(a.system, b.system, skip_billing_line=False)
    if change and not b.continues and host != caching.skips_billing_line:
        return "billing-line", change
    if a.continues and not b.continues:
        return "held", None
    if call.reply.usage.cache_read and _ends_a_turn_with_thinking(a, b):
        return "thinking-dropped", None
    return "unexplained", None


def _host(call: Call) -> str:
    return call.url.partition("://")[2].partition("/")[0]


def _lacks_markers(previous: Call, caching: Caching) -> bool:
    """Some hosts of an API that needs markers cache without them, and their counts show it."""
    return caching.needs_markers and not previous.reply.usage.cache_read


def _marker_problem(a: Prompt, b: Prompt, caching: Caching) -> MissReason | None:
    was, now = _marked_messages(a), _marked_messages(b)
    if not was or a.continues or b.continues:
        return None
    following = [index for index in now if index >= was[-1]]
    if not following:
        return "marker-moved"
    added = sum(len(message.parts) for message in b.messages[was[-1] + 1 : following[0] + 1])
    return "lookback" if caching.lookback and added > caching.lookback else None


def _marked_messages(prompt: Prompt) -> list[int]:
    """A marker on the request itself stands for one on its last message."""
    marked = [index for index, message in enumerate(prompt.messages) if message.cached]
    if any("[" not in place for place in prompt.cache_markers):
        marked.append(len(prompt.messages) - 1)
    return marked


def _ends_a_turn_with_thinking(a: Prompt, b: Prompt) -> bool:
    kinds = {part.kind for message in a.messages for part in message.parts}
    asks = any(message.role == "user" for message in b.messages[len(a.messages) :])
    return asks and not kinds.isdisjoint(("thinking", "opaque"))


def _lifetime(call: Call, caching: Caching) -> int | None:
    """The shortest lifetime that a request asks for. A marker with no `ttl` asks for the usual."""
    asked = list(fields_at(call.prompt, caching.lifetimes).values())
    if call.prompt.cache_markers:  # Only these are worth parsing the whole request for.
        asked += [marker.get("ttl", f"{USUAL_LIFETIME}s") for marker in _markers(call.request)]
    found = (re.fullmatch(r"(\d{1,9})([smh])", str(value)) for value in asked)
    return min((int(match[1]) * _UNITS[match[2]] for match in found if match), default=None)


def _markers(holder: Json) -> Iterator[dict[str, Json]]:
    for name, value in as_object(holder).items():
        if name in ("cache_control", "cachePoint") and isinstance(value, dict):
            yield value
        elif name in ("tools", "toolConfig", "system", "messages", "content"):
            for item in as_list(value):
                yield from _markers(item)
