"""Each API's documentation says how its prompt cache works. These values record that."""

import re
from dataclasses import dataclass

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.shapes import dig

CACHE_MARKERS = ("cache_control", "cachePoint", "copilot_cache_control", "prompt_cache_breakpoint")
# Claude Code opens its system prompt with this line, which is different in every call.
BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:.*\s*")


def markers_in(item: Json) -> list[str]:
    """List the places in a request's item that have cache markers. "" is the item itself."""
    if not isinstance(item, dict):
        return []
    marked = any(map(item.get, CACHE_MARKERS))
    if "providerOptions" in item:  # The AI SDK's way.
        marked |= bool(dig(item, "providerOptions", "anthropic", "cacheControl"))
    places = [""] if marked else []
    if isinstance(content := item.get("content"), list):
        for index, block in enumerate(content):
            places += [f".content[{index}]{place}" for place in markers_in(block)]
    return places


@dataclass(frozen=True, slots=True)
class Caching:
    """This says what an API's prompt cache depends on.

    Every cache is for one model, and holds the tools, the system prompt and the history.
    """

    needs_markers: bool = False  # Nothing is cached past the request's last cache marker.
    lookback: int | None = None  # How many blocks before a marker are searched for an entry.
    skips_billing_line: str | None = None  # The host that is known to leave that line out.
    # The following are paths of fields in a request, such as "toolConfig.toolChoice".
    keys: tuple[str, ...] = ()  # They choose which cache is used.
    settings: tuple[str, ...] = ()  # Like the thinking switches, they go into the cached prompt.
    lifetimes: tuple[str, ...] = ()  # They say how long to keep an entry, as a marker's `ttl` does.


CLAUDE_CACHING = Caching(
    needs_markers=True,
    lookback=20,
    skips_billing_line="api.anthropic.com",
    settings=("tool_choice", "toolConfig.toolChoice", "output_config", "output_format", "speed"),
)
OPENAI_CACHING = Caching(
    keys=("prompt_cache_key",),
    settings=("tool_choice", "parallel_tool_calls", "response_format", "text", "verbosity"),
    lifetimes=("prompt_cache_retention", "prompt_cache_options.ttl"),
)
