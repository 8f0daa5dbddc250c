"""A break of the cache in words, safe to print. The report, `diff` and the viewer share them."""

import re

from wirewitness.basics.text import count, printable
from wirewitness.cache.breaks import USUAL_LIFETIME, CacheBreak
from wirewitness.cache.prefix import PrefixChange

_DIGITS = re.compile(r"\d")
_CLOCK = re.compile(r"\d:\d\d|\d{4}-\d\d-\d\d")
_VALUE = 80  # Characters of a value.
_REASONS = {
    "host": "it went to another host",
    "held": "the server held that call's history, so the requests cannot show why",
    "no-marker": "the request has no cache marker",
    "marker-moved": "its last cache marker stands before the end of what was cached",
    "lookback": "it added more blocks before its next cache marker than the provider looks back",
    "too-soon": "it was sent before that call's reply had begun, when nothing was cached yet",
    "billing-line": "only the billing line that opens the system prompt changed, which Anthropic"
    " skips and another host may not",
    "thinking-dropped": "the prefix is unchanged, but a new turn began, at which some models drop"
    " the earlier thinking from their prompt",
}


def describe(found: CacheBreak) -> str:
    """Such as "Call 7 read nothing from the cache and paid again for 11,231 tokens …"."""
    tokens = count(found.tokens, "token")
    read = f"only {found.read:,}" if found.read else "nothing"
    price = f", ${found.cost:,.2f} more at list prices" if round(found.cost or 0, 2) > 0 else ""
    sentence = (
        f"Call {found.call} read {read} from the cache and paid again for {tokens}"
        f" that call {found.previous} had sent{price}: {_reason(found)}."
    )
    if found.outlasted and found.reason != "expired":
        sentence += f" Besides, {_pause(found)}."
    return sentence


def _reason(found: CacheBreak) -> str:
    if found.reason == "changed" and found.change:
        return describe_change(found.change)
    if found.reason == "expired":
        return _pause(found)
    if found.reason != "unexplained":
        return _REASONS[found.reason]
    facts = "the prefix is unchanged"
    if found.lifetime and found.pause > USUAL_LIFETIME:
        pause, lifetime = _duration(found.pause), _duration(found.lifetime)
        facts += f" and the pause of {pause} is within the {lifetime} asked for"
    return f"{facts}, so nothing in the requests explains it, which points to the host"


def _pause(found: CacheBreak) -> str:
    kept = f"a cache may expire after {_duration(USUAL_LIFETIME)}"
    if found.lifetime:
        kept = f"the cache was marked for {_duration(found.lifetime)}"
    return f"it came {_duration(found.pause)} later, and {kept}"


def _duration(seconds: float) -> str:
    """Rounded down, with the seconds where a pause would else read like the usual lifetime."""
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 120 or (minutes, rest) == (60, 0):
        return count(minutes // 60, "hour")
    if minutes <= USUAL_LIFETIME // 60 and rest:
        return f"{count(minutes, 'minute')} {count(rest, 'second')}"
    return count(minutes, "minute")


def describe_change(change: PrefixChange) -> str:
    """A clause, such as "the tool read gained strict: true"."""
    match change.place:
        case "model":
            clause = f"the model changed from {change.old} to {change.new}"
        case "key" | "setting":
            clause = _field(change)
        case "tools":
            clause = _tool(change)
        case "system":
            clause = _system(change)
        case "messages":
            clause = _message(change)
    return printable(clause).replace("\n", "↵").replace("\t", "⇥")


def _tool(change: PrefixChange) -> str:
    tool = f"the tool {_short(change.name)}"
    if change.kind == "moved":
        return f"the tools changed order, with {tool} now in place {(change.index or 0) + 1}"
    if not change.path:
        return f"{tool} was {change.kind}"
    if change.kind == "added":
        return f"{tool} gained {_short(change.path)}: {_short(change.new)}"
    return f"in {tool}, {_field(change)}"


def _system(change: PrefixChange) -> str:
    if change.kind != "changed":
        return f"the system prompt was {change.kind}"
    same_but_for_digits = _DIGITS.sub("0", change.old) == _DIGITS.sub("0", change.new)
    if same_but_for_digits and _CLOCK.findall(change.new):
        return f"the time in the system prompt changed{_values(change)}"
    return f"the system prompt changed{_values(change)}"


def _message(change: PrefixChange) -> str:
    message, part = f"message {(change.index or 0) + 1}", change.name.replace("_", " ")
    if not part:
        return f"the history was cut short at {message}"
    if change.path == "text":
        return f"the {part} of {message} changed{_values(change)}"
    if change.path:
        return f"in the {part} of {message}, {_field(change)}"
    if change.kind == "added":
        return f"{message} gained a block of {part}"
    if change.kind == "removed":
        return f"{message} lost its {part}"
    return f"{message} changed, with {change.new.replace('_', ' ')} where it had {part}"


def _field(change: PrefixChange) -> str:
    path = _short(change.path)
    if change.kind == "reordered":
        return f"the keys of {path} changed order{_values(change)}"
    if change.offset is None:
        old, new = _short(change.old) or "(none)", _short(change.new) or "(none)"
        return f"{path} changed from {old} to {new}"
    return f"{path} changed{_values(change)}"


def _values(change: PrefixChange) -> str:
    if change.offset is None:
        return f" ({_short(change.old)} → {_short(change.new)})"
    return f' at character {change.offset + 1:,} ("{change.old}" → "{change.new}")'


def _short(value: str) -> str:
    return value if len(value) <= _VALUE else value[: _VALUE - 1] + "…"
