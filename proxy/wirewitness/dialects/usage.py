"""Token counts are added up here, as each provider means them."""

from collections.abc import Mapping

from wirewitness.basics.jsonio import Json
from wirewitness.model import Usage


def tally(
    reported: Mapping[str, Json], *, cache_apart: bool = False, reasoning_apart: bool = False
) -> Usage:
    """Make a Usage from counts named as its fields are, and perhaps `total` and `tool_input`.

    Some APIs always leave the cache out of their input count, or reasoning out of their output
    count. Among the hosts of OpenAI's APIs either happens, and their `total` tells: what it has
    beyond input and output is the cache where it equals that, and otherwise reasoning. xAI counts
    so, and Gemini's compatible endpoint, which reports its reasoning nowhere else.
    """
    counts = {name: count for name, count in reported.items() if type(count) is int}
    total, tool_input = counts.pop("total", 0), counts.pop("tool_input", 0)
    cached = counts.get("cache_read", 0) + counts.get("cache_write", 0)
    uncounted = (
        total - counts["input"] - counts["output"] if {"input", "output"} <= counts.keys() else 0
    )
    if reasoning_apart and "reasoning" in counts:
        counts["output_total"] = counts.get("output", 0) + counts["reasoning"]
    elif uncounted > 0 and uncounted == cached != counts.get("reasoning"):
        cache_apart = True
    elif uncounted > 0 and counts.get("reasoning", uncounted) == uncounted:
        counts["output_total"] = counts["output"] + uncounted
    if "input" in counts:
        counts["input_total"] = counts["input"] + tool_input + (cached if cache_apart else 0)
    return Usage(**counts, extra=())
