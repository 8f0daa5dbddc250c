"""Searching and filtering the rounds of a conversation. It looks at what their pages show."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from wirewitness.basics.jsonio import Json, compact
from wirewitness.model import Citation, Part, ServerTool, ToolCall, Unknown, thinking_of
from wirewitness.viewer.rounds import Round, injected

_HITS = 3  # Shown for each round.
_BEFORE, _AFTER = 50, 110
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{200,}={0,2}")

KINDS: dict[str, Callable[[Round], object]] = {
    "user turns": lambda each: each.asked,
    "with thinking": lambda each: thinking_of(each.parts).strip(),
    "with tool errors": lambda each: any(
        getattr(part, "error", False) for parts in each.results.values() for part in parts
    ),
    "failed or cut": lambda each: each.outcome != "complete",
    "retries": lambda each: each.retry_of,
    "main conversation": lambda each: not (each.side or each.subagent),
    "sub-agents": lambda each: each.subagent,
    "side calls": lambda each: each.side,
}

type Texts = Iterator[tuple[str, str]]  # Each with a word for where it stands.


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
    pattern = re.compile(re.escape(query.q), re.IGNORECASE)
    for each in filter(query.admits, rounds):
        if query.q:
            texts = _tool_texts(each, query.tool) if query.tool else _texts(each)
            if hits := list(islice(_hits(pattern, texts), _HITS)):
                yield each, hits
        elif each.place:  # Without a place it is only the last inputs.
            yield each, []


def _hits(pattern: re.Pattern[str], texts: Texts) -> Iterator[Hit]:
    for where, text in texts:
        if not pattern.search(text):
            continue
        text = _BASE64.sub("…", text)
        if found := pattern.search(text):
            start, end = found.span()
            before = "…" + text[start - _BEFORE : start] if start > _BEFORE else text[:start]
            after = text[end : end + _AFTER] + "…" if len(text) > end + _AFTER else text[end:]
            yield Hit(where, before, found[0], after)


def _tool_texts(each: Round, name: str) -> Texts:
    for index, call in each.tool_calls.items():
        if call.name == name:
            yield from _part_texts([call, *each.results.get(index, ())])


def _texts(each: Round) -> Texts:
    for said in (*each.earlier, *each.rewritten, *each.inputs):
        for part in said.parts:
            where = "agent's note" if injected(part) else said.role
            yield from ((where, text) for _, text in _part_texts([part]))
    others = each.reply.alternatives if each.reply else ()
    for parts in (each.parts, *each.results.values(), *others):
        yield from _part_texts(parts)
    if each.reply:
        yield "error", each.reply.error or ""
    yield "system prompt", each.system
    for tool in each.tools:
        yield "tool schema", " ".join([tool.name, tool.description, *_leaves(tool.schema)])


def _part_texts(parts: Iterable[Part]) -> Texts:
    """Media and signatures are no text."""
    for part in parts:
        if isinstance(part, ToolCall):
            arguments = part.raw if part.arguments is None else part.arguments
            text = " ".join(_leaves([part.name, arguments, part.id]))
        elif isinstance(part, ServerTool | Citation | Unknown):
            text = " ".join(_leaves(part.raw))
        else:
            text = getattr(part, "text", "")
        yield part.kind.replace("_", " "), text


def _leaves(value: Json) -> Iterator[str]:
    """Yield a value's strings as they read, and not as JSON spells them."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{key}:"
            yield from _leaves(item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    elif value is not None:
        yield compact(value)
