"""Searching and filtering the rounds of a conversation."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from wirewitness.jsonio import compact
from wirewitness.model import Part, ToolCall, thinking_of, to_json
from wirewitness.viewer.rounds import Round

_HITS = 3  # Shown for each round.
_BEFORE, _AFTER = 50, 110

KINDS: dict[str, Callable[[Round], object]] = {
    "user turns": lambda each: each.asked,
    "with thinking": lambda each: thinking_of(each.parts).strip(),
    "with tool errors": lambda each: any(
        getattr(part, "error", False) for parts in each.results.values() for part in parts
    ),
    "failed or cut": lambda each: each.outcome != "complete",
    "main conversation": lambda each: not (each.side or each.subagent),
    "sub-agents": lambda each: each.subagent,
    "side calls": lambda each: each.side,
}


class Hit(NamedTuple):
    where: str
    before: str
    match: str
    after: str


@dataclass(frozen=True, slots=True)
class Query:
    q: str = ""
    model: str = ""
    tool: str = ""
    kind: str = ""

    def admits(self, each: Round) -> bool:
        return (
            self.model in ("", each.model)
            and (not self.tool or any(call.name == self.tool for call in each.tool_calls.values()))
            and (self.kind not in KINDS or bool(KINDS[self.kind](each)))
        )


def search(rounds: Iterable[Round], query: Query) -> Iterator[tuple[Round, list[Hit]]]:
    """Text that calls repeat is found once, in the call that brought it."""
    pattern, seen = re.compile(re.escape(query.q), re.IGNORECASE), set[str]()
    for each in filter(query.admits, rounds):
        hits = list(_hits(pattern, _texts(each, seen)))[:_HITS] if query.q else []
        if hits or (not query.q and each.place):  # Without a place it is only the last inputs.
            yield each, hits


def _hits(pattern: re.Pattern[str], texts: Iterable[tuple[str, str]]) -> Iterator[Hit]:
    for where, text in texts:
        if found := pattern.search(text):
            start, end = found.span()
            before = "…" * (start > _BEFORE) + text[max(0, start - _BEFORE) : start]
            yield Hit(where, before, found[0], text[end : end + _AFTER])


def _texts(each: Round, seen: set[str]) -> Iterator[tuple[str, str]]:
    for said in (*each.earlier, *each.inputs):
        yield from ((said.role, _text(part)) for part in said.parts)
    others = each.reply.alternatives if each.reply else ()
    for parts in (each.parts, *each.results.values(), *others):
        yield from ((part.kind.replace("_", " "), _text(part)) for part in parts)
    if each.reply:
        yield from (("error", each.reply.error or ""), ("reply id", each.reply.id or ""))
    if each.setup:
        tools = (("tool schema", f"{it.name}: {it.description}") for it in each.setup.tools)
        for where, text in (("system prompt", each.setup.system), *tools):
            if text not in seen:
                seen.add(text)
                yield where, text


def _text(part: Part) -> str:
    if isinstance(part, ToolCall):
        arguments = part.raw if part.arguments is None else part.arguments
        return " ".join(_leaves([part.name, arguments, part.id]))
    if part.kind == "media":
        return ""
    return getattr(part, "text", None) or " ".join(_leaves([*to_json(part).values()][1:]))


def _leaves(value: object) -> Iterator[str]:
    """Strings as they read, not as JSON spells them."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{key}:"
            yield from _leaves(item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    elif value is not None:
        yield compact(value)
