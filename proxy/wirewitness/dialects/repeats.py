"""Most events of a stream repeat the one before but for their text, and are read in bulk.

Nearly every event only adds a few characters to one part, and differs from the event before it only
in those characters and in some counter or padding. Once two such events have come, the second is
made into a pattern. All that follow and match it are then read by one search of the bytes, and no
JSON is parsed but their texts. An event that differs in any other byte ends the series, and the
decoder reads it in full.
"""

import re
from collections import defaultdict, deque
from functools import lru_cache, partial
from typing import NamedTuple

from wirewitness.basics import jsonio
from wirewitness.dialects.drafts import Draft
from wirewitness.framing.sse import RepeatedEvents, ServerEvents

# Fields that change from event to event, or from reply to reply, and say nothing of a delta.
_VARYING = (
    "created", "event_id", "id", "item_id", "obfuscation", "p", "sequence_number",
    "system_fingerprint", "token_id", "createTime", "responseId", "traceId",
    "cachedContentTokenCount", "candidatesTokenCount", "promptTokenCount", "thoughtsTokenCount",
    "tokenCount", "totalTokenCount",
)  # fmt: skip
_PATIENCE = 16  # After so many events in a row that each have a new shape, a reply is read in full.
_LONGEST = 2048  # A longer event is no ordinary delta.
_WINDOW = 1 << 16  # So many bytes are copied and searched at a time, however short the series is.

_TEXT = rb'(?!")[^"\\\n]*+(?:\\.[^"\\\n]*+)*+'  # The inside of a string that is not empty.
_PLAIN_STRING, _NUMBER = rb'"[0-9A-Za-z_+/=:.-]++"', rb"(?:[1-9][0-9]*+|0)"
_PADDED_END = re.compile(rb"\} *+(?=[\r\n]++\Z)")
# A shape is an event in which these bytes, which JSON cannot hold, stand for what may vary.
_MARK = re.compile(rb"[\x01-\x05]")
_MARKS = {
    b"\x01": b"(%b)" % _TEXT,
    b"\x02": rb"\1",  # The same text again.
    b"\x03": _PLAIN_STRING,
    b"\x04": _NUMBER,
    b"\x05": rb" *+\} *+",
}
# The patterns last made, by the fields of their text. A provider's replies share a few.
_recent: defaultdict[tuple[str, ...], deque[re.Pattern[bytes]]] = defaultdict(
    partial(deque, maxlen=16)
)


class Continuation(NamedTuple):
    """With this, a decoder promises that an event only added these fields' text to a draft."""

    draft: Draft
    fields: tuple[str, ...]  # Several, where an event has its text more than once.
    # The event also has the token counts so far. The decoder then reads the last repeat itself.
    has_counts: bool = False


class RepeatReader:
    """This finds and reads the series of repeated deltas in one reply."""

    def __init__(self) -> None:
        self._unmatched = b""  # The latest event that no pattern matched.
        self._misses = 0
        self._current: tuple[Continuation, re.Pattern[bytes]] | None = None

    def start(self, event: bytes, continuation: Continuation) -> None:
        """Take an event, as it was on the wire, that the decoder has just read as a plain delta."""
        self._current = None
        if self._misses >= _PATIENCE or not 0 < len(event) <= _LONGEST:
            return
        fields = continuation.fields
        if pattern := _recent_pattern(event, fields) or self._learn(event, fields):
            self._current, self._misses = (continuation, pattern), 0

    def _learn(self, event: bytes, fields: tuple[str, ...]) -> re.Pattern[bytes] | None:
        """Make a pattern once a shape has come twice: compiling takes as long as 100 events."""
        earlier, self._unmatched = self._unmatched, event
        self._misses += 1
        if not earlier or not (shape := _shape(event, fields)) or shape != _shape(earlier, fields):
            return None
        _recent[fields].appendleft(pattern := _pattern(shape))
        return pattern

    def read(self, events: ServerEvents) -> RepeatedEvents | None:
        """Read the waiting events that repeat the latest delta, and take them from `events`."""
        if self._current is None:
            return None
        continuation, pattern = self._current
        found, data = _series(pattern, events.waiting(_WINDOW))
        if len(found) < (2 if continuation.has_counts else 1):
            return None
        try:
            texts = jsonio.loads(b'["%b"]' % b'","'.join(found))
        except ValueError:
            self._current, self._misses = None, _PATIENCE
            return None
        if continuation.has_counts:
            texts, data = texts[:-1], data[: _start_of_last(data)]
        continuation.draft.extend(texts)
        return events.take(data, len(texts))


def _series(pattern: re.Pattern[bytes], data: bytes) -> tuple[list[bytes], bytes]:
    """Return the texts of the first events that match, and the bytes of those events.

    `split` makes no object for a match. For each it gives three values: the empty gap before it,
    an event's text, and the remaining bytes where no event matches.
    """
    values = pattern.split(data)
    texts = values[1::3]
    if texts and texts[-1] is None:
        return texts[:-1], data[: -len(values[-2])]
    return texts, data


def _start_of_last(events: bytes) -> int:
    """Return where the last of several alike events starts. Each ends with the same two bytes."""
    return len(events) - len(events.split(events[-2:])[-2]) - 2


def _recent_pattern(event: bytes, fields: tuple[str, ...]) -> re.Pattern[bytes] | None:
    for pattern in tuple(_recent[fields]):
        if (found := pattern.fullmatch(event)) and found[1]:
            return pattern
    return None


def _shape(event: bytes, fields: tuple[str, ...]) -> bytes:
    """Return an event with a mark for its text and for each value that may vary.

    The result is empty unless the text stands in one place, or is the same in several.
    """
    if _MARK.search(event):
        return b""
    texts: list[bytes] = []

    def mark(found: re.Match[bytes]) -> bytes:
        if found["text"] is None:
            return b'"' + found["varying"] + (b"\x03" if found[0].endswith(b'"') else b"\x04")
        texts.append(found["text"])
        return b'"' + found["field"] + (b'"\x01"' if len(texts) == 1 else b'"\x02"')

    shape = _values(fields).sub(mark, event)
    if not (end := _PADDED_END.search(shape)) or len(set(texts)) != 1 or len(texts) > len(fields):
        return b""
    return shape[: end.start()].rstrip(b" ") + b"\x05" + shape[end.end() :]


@lru_cache
def _values(fields: tuple[str, ...]) -> re.Pattern[bytes]:
    """Make a pattern for the text and the values that vary.

    It cannot match inside a string, because there the quotes would be escaped.
    """
    text, varying = ("|".join(names).encode() for names in (fields, _VARYING))
    return re.compile(
        rb'"(?<=[{, ]")(?:(?P<field>(?:%b)": ?)"(?P<text>%b)"|(?P<varying>(?:%b)": ?)(?:%b|%b))'
        % (text, _TEXT, varying, _PLAIN_STRING, _NUMBER)
    )


def _pattern(shape: bytes) -> re.Pattern[bytes]:
    """Match an event of this shape and capture its text, or else all the remaining bytes."""
    pattern = _MARK.sub(lambda mark: _MARKS[mark[0]], re.escape(shape))
    return re.compile(pattern + b"|((?s:.++))")
