"""Prompts of successive calls, without parsing the history that each one repeats.

An agent sends its whole conversation with every call, so parsing each request whole takes time
that grows with the square of its length. Here a history item whose bytes an earlier request
already held is recognised by comparing memory, and its Message is shared.
"""

import re
from bisect import bisect_left
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.capture.call import Call
from wirewitness.dialects import Dialect
from wirewitness.model import Message, Prompt, Tool, effort_set_by

CONVERSATIONS = 32  # How many are remembered at once.
_BETWEEN_ITEMS = re.compile(rb"[\s,]*")


class Parsed(NamedTuple):
    prompt: Prompt
    fresh: list[int]  # Indexes of the messages that the conversation's last request didn't hold.


@dataclass(slots=True, eq=False)
class _Request:
    """One body. Message i of its history lies between bounds[i] and bounds[i + 1]."""

    url: str
    body: bytes
    bounds: list[int]
    messages: list[Message] = field(default_factory=list)
    settings: Prompt = field(default_factory=Prompt)  # What stands around the history.
    opening: bytes = b""  # Everything up to the end of the first message.

    @property
    def closing(self) -> bytes:
        return self.body[self.bounds[-1] :]

    def has_the_settings_of(self, earlier: "_Request") -> bool:
        opens_so = self.bounds[1] == len(earlier.opening) and self.body.startswith(earlier.opening)
        return opens_so and self.closing == earlier.closing

    def take_shared(self, earlier: "_Request") -> None:
        """Take over the messages that `earlier` has at this index, as far as the bytes agree."""
        first, at, view = len(self.messages), self.bounds[-1], memoryview(earlier.body)
        if not (bounds := earlier.bounds[first:]):
            return
        agreed = bounds[0]

        def differs(end: int) -> bool:
            nonlocal agreed
            if end > agreed and self.body.startswith(view[agreed:end], at + agreed - bounds[0]):
                agreed = end
            return end > agreed

        # Nearly always they agree to the end.
        agreeing = bisect_left(bounds, True, key=differs) if differs(bounds[-1]) else len(bounds)
        shared = agreeing - 1
        self.messages += earlier.messages[first : first + shared]
        taken, shift = bounds[1 : shared + 1], at - bounds[0]
        self.bounds += [end + shift for end in taken] if shift else taken


class Prompts:
    """Reads the prompts of a capture's calls, in order."""

    def __init__(self, *, cache_markers: bool = False) -> None:
        """Finding every cache marker takes time. Else only those before the second message are.

        `Message.cached` is always set.
        """
        self._cache_markers = cache_markers
        self._system = ""
        self._tools: tuple[Tool, ...] = ()
        self._recent: deque[_Request] = deque(maxlen=CONVERSATIONS)
        self._unanswered: dict[str | None, Parsed] = {}  # By the id of the reply to come.

    def read(self, call: Call) -> Parsed:
        """A prompt that is answered in the background moves to the poll that gets its reply."""
        if call.is_poll and _has_its_reply(call) and call.reply.id in self._unanswered:
            return self._unanswered.pop(call.reply.id)
        parsed = self.as_sent(call)
        if parsed.prompt.other.get("background") and not _has_its_reply(call) and call.reply.id:
            self._unanswered[call.reply.id] = parsed
            if call.reply.pending:
                return Parsed(replace(parsed.prompt, purpose="background request"), parsed.fresh)
        return parsed

    def as_sent(self, call: Call) -> Parsed:
        """The same as `call.prompt`."""
        with suppress(ValueError):  # A body of an unusual shape is parsed whole.
            if call.dialect:
                return self._incremental(call, call.dialect)
        prompt = self._shared(call.prompt)
        return Parsed(prompt, list(range(len(prompt.messages))))

    def _shared(self, prompt: Prompt) -> Prompt:
        """Thousands of calls repeat one system prompt and one list of tools: keep a single copy."""
        if prompt.system != self._system:
            self._system = prompt.system
        if not _are_the_same(prompt.tools, self._tools):
            self._tools = prompt.tools
        return replace(prompt, system=self._system, tools=self._tools)

    def abridged(self, call: Call, skipped: int) -> Json:
        """Return the JSON of the call just read, perhaps with null for its first messages."""
        last = self._recent[0] if self._recent else None
        if not last or last.body is not call.request_body or not 0 < skipped < len(last.bounds):
            return call.request
        start, rest = last.body[: last.bounds[0]], last.body[last.bounds[skipped] :]
        comma = b"" if start.endswith(b"[") else b","  # It follows a system item.
        return jsonio.loads(start + comma + b",".join([b"null"] * skipped) + rest)

    def _incremental(self, call: Call, dialect: Dialect) -> Parsed:
        start, earlier = self._find(call, dialect)
        request, fresh = _Request(call.url, call.request_body, [start]), dict[int, Json]()
        new_items = []
        while True:
            if earlier:
                request.take_shared(earlier)
            if not (span := _next_item(request.body, request.bounds[-1])):
                break
            new_items.append(request.body[span])
            item = fresh[len(request.messages)] = jsonio.loads(new_items[-1])
            request.messages.append(dialect.message(item))
            request.bounds.append(span.stop)
        if earlier and request.has_the_settings_of(earlier):
            request.opening, request.settings = earlier.opening, earlier.settings
            call.new_items = new_items
        else:
            request.opening = request.body[: request.bounds[1]]
            request.settings = self._shared(_settings(request, dialect))
        if earlier:
            self._recent.remove(earlier)
        self._recent.appendleft(request)
        held = request.settings.continues or dialect.continues({dialect.history: [*fresh.values()]})
        prompt = replace(request.settings, messages=tuple(request.messages), continues=held)
        if dialect.effort_in_item and (effort := effort_set_by(request.messages)):
            prompt = replace(prompt, effort=effort)
        if self._cache_markers:
            prompt = replace(prompt, cache_markers=_cache_markers(request, dialect))
        return Parsed(dialect.with_headers(prompt, call.head.request_headers), list(fresh))

    def _find(self, call: Call, dialect: Dialect) -> tuple[int, _Request | None]:
        """Where the messages begin, past the system items, and the conversation's last request."""
        body, recent = call.request_body, [each for each in self._recent if each.url == call.url]
        for earlier in recent:
            if body.startswith(earlier.opening):
                return earlier.bounds[0], earlier
        array = re.search(rb'"%b"\s*:\s*\[' % dialect.history.encode(), body)
        start = array.end() if array else 0
        while array and (span := _next_item(body, start)):
            if dialect.message(jsonio.loads(body[span])).role != "system":
                first = body[start : span.stop]
                opens_so = (each for each in recent if each.opening.endswith(first))
                return start, next(opens_so, None)
            start = span.stop
        raise ValueError("there is no history")


def _are_the_same(tools: tuple[Tool, ...], others: tuple[Tool, ...]) -> bool:
    """Equal tools may differ in their options, and in the order of their schemas' keys."""
    return tools == others and repr(tools) == repr(others)


def _has_its_reply(call: Call) -> bool:
    return call.reply.finished and not call.reply.pending


def _settings(request: _Request, dialect: Dialect) -> Prompt:
    """Parse the body with one marked message in place of all but the first."""
    marked = {"wirewitness": "history"}
    body = jsonio.loads(request.opening + b"," + jsonio.dumps(marked) + request.closing)
    if dialect.items(body)[-1:] != [marked]:
        raise ValueError("the array was another one of the same name")
    return dialect.prompt(request.url, body)


def _cache_markers(request: _Request, dialect: Dialect) -> tuple[str, ...]:
    """Parse the body with null in place of each later message that has no marker."""
    items = (
        request.body[start:end] if message.cached else b",null"
        for message, (start, end) in zip(
            request.messages[1:], pairwise(request.bounds[1:]), strict=True
        )
    )
    body = jsonio.loads(b"".join([request.opening, *items, request.closing]))
    return tuple(dialect.cache_markers(body))


def _next_item(body: bytes, at: int) -> slice | None:
    """Where the array's next object lies; None at the array's end."""
    gap = _BETWEEN_ITEMS.match(body, at)
    start, window = gap.end() if gap else at, 1 << 14
    if body.startswith(b"]", start):
        return None
    if not body.startswith(b"{", start):
        raise ValueError("a history item is not an object")
    while True:
        try:  # In Latin-1 a character is a byte, so the decoder's offset is one in the body.
            _, size = jsonio.EXACT.raw_decode(body[start : start + window].decode("latin-1"))
            return slice(start, start + size)
        except ValueError:
            if start + window >= len(body):
                raise
            window *= 16
