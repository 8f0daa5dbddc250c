"""One call taken apart: what fills its context, and how its reply arrived."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from wirewitness.basics.jsonio import Json
from wirewitness.capture import Call
from wirewitness.dialects.shapes import as_object, without
from wirewitness.model import Delta, Frame, Prompt, Reply, Stream, Text, ToolCall, ToolResult
from wirewitness.viewer import context
from wirewitness.viewer.context import PromptFilling

STALL = 1.0  # Seconds of silence between two deltas, if also ten times the usual gap.
WIDTH = 1000  # Of the timeline's own coordinates.
_LARGEST = 5


class ContextItem(NamedTuple):
    category: str
    tokens: float  # Estimated.
    name: str = ""
    message: int | None = None  # Its place in the history, from 1.


def filling_of(call: Call) -> PromptFilling:
    """Share out a prompt by the request alone, without any history that the server holds."""
    prompt = call.prompt
    tools = sum(map(context.tool_weight, prompt.tools))
    weights = context.with_setup(context.weights_of(prompt.messages), prompt.system, tools)
    counted = None if prompt.continues else call.reply.usage.prompt_tokens
    return context.filling_of(call.number, counted, weights)


def largest_items(prompt: Prompt, filling: PromptFilling) -> list[ContextItem]:
    def scaled(item: ContextItem) -> ContextItem:
        scale = filling.scale if item.message else filling.setup_scale
        return item._replace(tokens=item.tokens * scale)

    items = nlargest(_LARGEST, map(scaled, _items(prompt)), key=lambda item: item.tokens)
    return [item for item in items if item.tokens]


def _items(prompt: Prompt) -> Iterator[ContextItem]:
    yield ContextItem("system prompt", context.weight_of(Text(prompt.system)))
    yield from (ContextItem("tools", context.tool_weight(tool), tool.name) for tool in prompt.tools)
    names: dict[str | None, str] = {}
    for number, message in enumerate(prompt.messages, 1):
        for part in message.parts:
            if isinstance(part, ToolCall):
                names[part.id] = part.name
            name = names.get(part.id, "") if isinstance(part, ToolCall | ToolResult) else ""
            category = context.category_of(message.role, part)
            yield ContextItem(category, context.weight_of(part), name, number)


class TimelineRow(NamedTuple):
    kind: str
    deltas: int
    size: int
    marks: list[int]  # Where deltas came, from 0 to WIDTH.


@dataclass(frozen=True, slots=True)
class Timeline:
    """It runs over seconds, or over the order of the events where their times are lost."""

    timed: bool
    length: float
    first: float
    lanes: list[TimelineRow]
    stalls: list[tuple[float, float]]


def timeline_of(stream: Stream) -> Timeline | None:
    deltas, frames = [delta for delta in stream.deltas if delta.text], stream.frames
    if not deltas:
        return None
    timed = _has_times(frames)
    at = [frame.time if timed else index + 0.5 for index, frame in enumerate(frames)]
    length = max(at) if timed else len(frames)
    lanes = []
    for kind in dict.fromkeys(delta.kind for delta in deltas):
        own = [delta for delta in deltas if delta.kind == kind]
        marks = sorted({round(at[delta.frame] / length * WIDTH) for delta in own})
        lanes.append(TimelineRow(kind, len(own), sum(len(delta.text) for delta in own), marks))
    times = sorted({at[delta.frame] for delta in deltas})
    return Timeline(timed, length, times[0], lanes, _stalls(times) if timed else [])


def _has_times(frames: Sequence[Frame]) -> bool:
    """An imported file may give all of a reply's events the time of the last."""
    return frames[-1].time > 0 and (len(frames) == 1 or frames[0].time < frames[-1].time)


def _stalls(times: list[float]) -> list[tuple[float, float]]:
    gaps = [end - start for start, end in pairwise(times)]
    usual = median(gaps) if len(gaps) > 4 else 0
    return [(start, end) for start, end in pairwise(times) if end - start >= max(STALL, 10 * usual)]


class EventRow(NamedTuple):
    number: int  # From 1.
    time: float | None
    name: str
    data: str
    deltas: list[Delta]  # What it adds to the reply.


def events_of(stream: Stream) -> list[EventRow]:
    added = defaultdict[int, list[Delta]](list)
    for delta in stream.deltas:
        if delta.text:
            added[delta.frame].append(delta)
    timed = bool(stream.frames) and _has_times(stream.frames)
    return [
        EventRow(at + 1, frame.time if timed else None, frame.name, as_text(frame.data), added[at])
        for at, frame in enumerate(stream.frames)
    ]


def as_text(data: bytes) -> str:
    return data.decode("utf-8", "backslashreplace")


@dataclass(frozen=True, slots=True)
class Breakdown:
    facts: dict[str, Json]  # The rest of the call's JSON.
    prompt: Prompt
    reply: Reply
    timeline: Timeline | None
    system: list[str]  # The blocks of the system prompt, each on its own.
    settings: dict[str, Json]  # Every other field of the request, as it was sent.


def breakdown_of(call: Call, stream: Stream) -> Breakdown:
    facts = {
        "dialect": call.dialect and call.dialect.name,
        "method": call.head.method,
        "url": call.url,
        "status": call.status,
        "ending": call.head.ending,
        "websocket": call.head.websocket,
        "masked": call.head.masked,
        "started": call.head.started,
        "first_token": call.first_token,
        "duration": call.duration,
    }
    prompt, timeline = replace(call.prompt, messages=()), timeline_of(stream)
    return Breakdown(facts, prompt, stream.reply, timeline, _system_blocks(call), _settings(call))


def _system_blocks(call: Call) -> list[str]:
    if not (dialect := call.dialect):
        return []
    items = dialect.items(call.request)
    leading = items[: len(items) - len(call.prompt.messages)]
    outside = dialect.system_item(dialect.inner(as_object(call.request)))
    messages = map(dialect.message, filter(None, [outside, *leading]))
    blocks = [part.text for each in messages for part in each.parts if isinstance(part, Text)]
    return blocks or list(filter(None, [call.prompt.system]))


def _settings(call: Call) -> dict[str, Json]:
    """The fields of an envelope come first. Those that also hold tools are in `Prompt.other`."""
    if not (dialect := call.dialect):
        return {}
    body = as_object(call.request)
    inner = dialect.inner(body)
    envelope = {} if inner is body else {k: v for k, v in body.items() if v is not inner}
    beside_tools = {name: it for name, it in call.prompt.other.items() if name in dialect.content}
    return envelope | without(inner, dialect.history, *dialect.content) | beside_tools
