"""One call taken apart: what fills its context, and how its reply arrived."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from wirewitness.auditor.compare import content
from wirewitness.capture import Call
from wirewitness.jsonio import Json, compact
from wirewitness.model import (
    Delta,
    Media,
    Part,
    Prompt,
    Reply,
    Stream,
    ToolCall,
    ToolResult,
    to_json,
)

STALL = 1.0  # Seconds of silence between two deltas, if also ten times the usual gap.
WIDTH = 1000  # Of the timeline's own coordinates.
_LARGEST = 5
_CATEGORIES = {
    "thinking": "thinking",
    "opaque": "signatures",
    "tool_call": "tool calls",
    "tool_result": "tool results",
    "media": "media",
}


class Item(NamedTuple):
    category: str
    size: int  # In characters.
    name: str = ""
    message: int | None = None  # Its place in the history, from 1.


@dataclass(frozen=True, slots=True)
class Context:
    total: int
    categories: list[Item]
    largest: list[Item]


def context_of(prompt: Prompt) -> Context:
    items, sizes = sorted(_items(prompt), key=lambda item: -item.size), Counter[str]()
    for item in items:
        sizes[item.category] += item.size
    categories = [Item(name, size) for name, size in sizes.most_common() if size]
    return Context(sizes.total(), categories, [it for it in items[:_LARGEST] if it.size])


def _items(prompt: Prompt) -> Iterator[Item]:
    yield Item("system prompt", len(prompt.system))
    for tool in prompt.tools:
        yield Item("tool schemas", len(tool.description) + len(compact(tool.schema)), tool.name)
    names: dict[str | None, str] = {}
    for number, message in enumerate(prompt.messages, 1):
        for part in message.parts:
            if isinstance(part, ToolCall):
                names[part.id] = part.name
            name = names.get(part.id, "") if isinstance(part, ToolCall | ToolResult) else ""
            words = f"{message.role} text" if part.kind == "text" else "other"
            yield Item(_CATEGORIES.get(part.kind, words), _size(part), name, number)


def _size(part: Part) -> int:
    if isinstance(part, ToolResult | Media):
        return len(part.text if isinstance(part, ToolResult) else part.data)
    return len(content(part) or compact(to_json(part).get("raw", "")))


class Lane(NamedTuple):
    kind: str
    deltas: int
    size: int
    marks: list[int]  # Where deltas came, from 0 to WIDTH.


@dataclass(frozen=True, slots=True)
class Timeline:
    """Over seconds; over the order of the events where the times are lost."""

    timed: bool
    length: float
    first: float
    lanes: list[Lane]
    stalls: list[tuple[float, float]]


def timeline_of(stream: Stream) -> Timeline | None:
    deltas, frames = [delta for delta in stream.deltas if delta.text], stream.frames
    if not deltas:
        return None
    timed = frames[-1].time > 0 and (len(frames) == 1 or frames[0].time < frames[-1].time)
    at = [frame.time if timed else index + 0.5 for index, frame in enumerate(frames)]
    length = max(at) if timed else len(frames)
    lanes = []
    for kind in dict.fromkeys(delta.kind for delta in deltas):
        own = [delta for delta in deltas if delta.kind == kind]
        marks = sorted({round(at[delta.frame] / length * WIDTH) for delta in own})
        lanes.append(Lane(kind, len(own), sum(len(delta.text) for delta in own), marks))
    times = sorted({at[delta.frame] for delta in deltas})
    return Timeline(timed, length, times[0], lanes, _stalls(times) if timed else [])


def _stalls(times: list[float]) -> list[tuple[float, float]]:
    gaps = [end - start for start, end in pairwise(times)]
    usual = median(gaps) if len(gaps) > 4 else 0
    return [(start, end) for start, end in pairwise(times) if end - start >= max(STALL, 10 * usual)]


class Event(NamedTuple):
    number: int  # From 1.
    time: float
    name: str
    data: str
    deltas: list[Delta]  # What it adds to the reply.


def events_of(stream: Stream) -> list[Event]:
    added = defaultdict[int, list[Delta]](list)
    for delta in stream.deltas:
        if delta.text:
            added[delta.frame].append(delta)
    return [
        Event(at + 1, frame.time, frame.name, as_text(frame.data), added[at])
        for at, frame in enumerate(stream.frames)
    ]


def as_text(data: bytes) -> str:
    return data.decode("utf-8", "backslashreplace")


@dataclass(frozen=True, slots=True)
class Anatomy:
    facts: dict[str, Json]  # The rest of the call's JSON.
    prompt: Prompt
    reply: Reply
    context: Context
    timeline: Timeline | None


def anatomy_of(call: Call, stream: Stream) -> Anatomy:
    facts = {name: value for name, value in call.to_json().items() if not isinstance(value, dict)}
    prompt = replace(call.prompt, messages=())
    return Anatomy(facts, prompt, stream.reply, context_of(call.prompt), timeline_of(stream))
