"""Telling, without parsing them, that a run of events holds no credential.

The recorder asks this of every event, so it has to cost next to nothing. An event is cut into its
texts and its outline, which is what stands between them. Successive events mostly have the same
outline, so the first text of each continues the first text of the one before, and so on. These
texts are joined, and searched once for all such events.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from wirewitness.capture.masking.events import LABELS
from wirewitness.secrets.known import Secrets

_NO_LABEL = "".join(f'(?<!"{label}":)' for label in LABELS)
_INSIDE_QUOTES = re.compile(rb'[^"\\]*+(?:\\.[^"\\]*+)*+')
_TEXT_FIELD = re.compile(rb'":(?=\s*")%s\s*"(%s)"' % (_NO_LABEL.encode(), _INSIDE_QUOTES.pattern))
# What differs in every event, and is no text: counters, and the padding of OpenAI and Anthropic.
_COUNTER = re.compile(rb'"(?:sequence_number":\d{1,12}|obfuscation":"\w{0,15}")')
_SPACE_PADDING = re.compile(rb"  *+(?=\}\n)")
_outline = itemgetter(slice(0, None, 2))
_texts = itemgetter(slice(1, None, 2))

type Pieces = Sequence[bytes]  # The pieces of one text, one from each event.


def count_clear(run: bytes, ending: bytes, secrets: Secrets) -> int:
    """Return how many of a run's first events neither hold a credential nor may begin one.

    Each event ends with `ending`. No text may have been left unsettled before the run.
    """
    clear = 0
    for count, outline, texts in _alike(run, ending):
        joined = [b"".join(text) for text in texts]
        if secrets.may_be_in(b'"'.join([*outline, *joined])):
            break
        doubtful = 0
        for text, unsettled in zip(texts, map(secrets.unsettled_bytes, joined), strict=True):
            doubtful = max(doubtful, _count_covering(text, unsettled))
        clear += count - doubtful
        if doubtful:
            break
    return clear


def _alike(run: bytes, ending: bytes) -> Iterator[tuple[int, list[bytes], list[Pieces]]]:
    """Yield the length, the outline and the texts of each series of events with one outline."""
    events = run.split(ending)[:-1]
    if len(events) > 1 and _COUNTER.search(events[0]):
        events = _COUNTER.sub(b"", run).split(ending)[:-1]
    elif run.startswith(b"event: content_block"):
        events = _SPACE_PADDING.sub(b"", run).split(ending)[:-1]
    while len(events) > 1 and (series := _with_one_text(events)):
        outline, text = series
        yield len(text), outline, [text]
        del events[: len(text)]
    for outline, group in groupby(map(_TEXT_FIELD.split, events), _outline):
        rows = list(map(_texts, group))
        yield len(rows), outline, list(zip(*rows, strict=True))


def _with_one_text(events: list[bytes]) -> tuple[list[bytes], Pieces] | None:
    """Return the outline and the text of the first series, if its events have only one text.

    That is the usual case, in which slices can do the work of the pattern.
    """
    found = _TEXT_FIELD.search(events[0])
    if not found or _TEXT_FIELD.search(events[0], found.end()):
        return None
    before, after = events[0][: found.start(1)], events[0][found.end(1) :]
    inside, text = slice(len(before), -len(after)), []
    for event in events:
        if not (event.startswith(before) and event.endswith(after, len(before))):
            break
        text.append(event[inside])
    return ([before, after], text) if _INSIDE_QUOTES.fullmatch(b"\n".join(text)) else None


def _count_covering(text: Pieces, size: int) -> int:
    """Return how many of a text's last pieces it takes to cover its last `size` bytes."""
    count = 0
    while size > 0:
        count += 1
        size -= len(text[-count])
    return count
