"""Prompts of successive calls, without parsing the history that each one repeats.

An agent sends its whole conversation with every call, so parsing each request whole takes time
that grows with the square of its length. Here a history item whose bytes an earlier request
already held is recognised by comparing memory, and its Message is shared.
"""

import re
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple

from wirewitness import jsonio
from wirewitness.capture.call import Call
from wirewitness.dialects import Dialect
from wirewitness.jsonio import Json
from wirewitness.model import Message, Prompt

CONVERSATIONS = 32  # How many are remembered at once.
_BETWEEN_ITEMS = re.compile(rb"[\s,]*")


class Parsed(NamedTuple):
    prompt: Prompt
    fresh: list[int]  # Indexes of the messages that the conversation's last request didn't hold.


@dataclass(slots=True)
class _Items:
    """The history items of one body. Item i lies between bounds[i] and bounds[i + 1]."""

    body: bytes
    bounds: list[int]
    messages: list[Message] = field(default_factory=list)

    def take_shared(self, earlier: "_Items") -> None:
        """Take over the items that `earlier` has at this index, as far as the bytes agree."""
        first, at, view = len(self.messages), self.bounds[-1], memoryview(earlier.body)
        if not (bounds := earlier.bounds[first:]):
            return
        agreed = bounds[0]

        def differs(end: int) -> bool:
            nonlocal agreed
            if end > agreed and self.body.startswith(view[agreed:end], at + agreed - bounds[0]):
                agreed = end
            return end > agreed

        shared = bisect_left(bounds, True, key=differs) - 1
        self.messages += earlier.messages[first : first + shared]
        taken, shift = bounds[1 : shared + 1], at - bounds[0]
        self.bounds += [end + shift for end in taken] if shift else taken


class Prompts:
    """Reads the prompts of a capture's calls, in order.

    For cache markers in the history see `Message.cached`; `Prompt.cache_markers` is left empty.
    """

    def __init__(self) -> None:
        self._recent: dict[tuple[str, bytes], _Items] = {}

    def read(self, call: Call) -> Parsed:
        try:
            if call.dialect and (parsed := self._incremental(call, call.dialect)):
                return parsed
        except ValueError:
            pass
        return Parsed(call.prompt, list(range(len(call.prompt.messages))))

    def _incremental(self, call: Call, dialect: Dialect) -> Parsed | None:
        body = call.request_body
        opening = re.search(rb'"%b"\s*:\s*\[' % dialect.history.encode(), body)
        if not opening:
            return None
        items, parsed = _Items(body, [opening.end()]), dict[int, Json]()
        earlier: _Items | None = None
        while span := _next_item(body, items.bounds[-1]):
            item = parsed[len(items.messages)] = jsonio.loads(body[span])
            items.messages.append(dialect.message(item))
            items.bounds.append(span.stop)
            if not earlier and items.messages[-1].role != "system":
                earlier = self._exchange((dialect.name, body[span]), items)
            if earlier:
                items.take_shared(earlier)

        request = jsonio.loads(body[: opening.end()] + body[items.bounds[-1] :])
        holder = dialect.inner(request) if isinstance(request, dict) else {}
        if holder.get(dialect.history) != []:
            return None  # The array was another one of the same name.
        system = len(list(takewhile(lambda message: message.role == "system", items.messages)))
        holder[dialect.history] = list(parsed.values())
        messages = tuple(items.messages[system:])
        prompt = replace(dialect.prompt(call.url, request), messages=messages, cache_markers=())
        known = system + bool(earlier and earlier.messages)  # It was found by its first message.
        return Parsed(prompt, [index - system for index in parsed if index >= known])

    def _exchange(self, first_item: tuple[str, bytes], items: _Items) -> _Items:
        """Remember `items`, and return the last request of the conversation that opens so."""
        earlier = self._recent.pop(first_item, None) or _Items(b"", [])
        self._recent[first_item] = items
        if len(self._recent) > CONVERSATIONS:
            del self._recent[next(iter(self._recent))]
        return earlier


def _next_item(body: bytes, at: int) -> slice | None:
    """Where the array's next object lies; None at the array's end."""
    gap = _BETWEEN_ITEMS.match(body, at)
    start, window = gap.end() if gap else at, 4096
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
