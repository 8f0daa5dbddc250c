"""Telling, without parsing them, that a run of events holds no credential.

The recorder asks this of every event, so it has to cost next to nothing. An event is cut into its
texts and its outline, which is what stands between them. Successive events mostly have the same
outline, so the first text of each continues the first text of the one before, and so on. These
texts are joined, and searched once for all such events.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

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


class Series(NamedTuple):
    """Successive events that have one outline."""

    length: int
    outline: list[bytes]
    texts: list[Pieces]


def count_clear(reads: list[bytes], ending: bytes, secrets: Secrets) -> int:
    """Return how many of the first reads neither hold a credential nor may begin one.

    Each read is of whole events, and each event ends with `ending`. No text may have been left
    unsettled before them.
    """
    series = _with_one_text(reads)
    if series and series.length == len(reads):  # Mostly a read is one event, and needs no cutting.
        return _count_clear_events([series], secrets)
    events = _events_of(b"".join(reads), ending)
    doubtful = len(events) - _count_clear_events(_alike(events), secrets)
    clear = len(reads)
    while clear and doubtful > 0:
        clear -= 1
        doubtful -= reads[clear].count(ending)
    return clear


def _count_clear_events(every_series: Iterable[Series], secrets: Secrets) -> int:
    clear = 0
    for length, outline, texts in every_series:
        joined = list(map(b"".join, texts))
        if secrets.may_be_in(b'"'.join(outline + joined)):
            break
        clear += length
        unsettled = list(map(secrets.unsettled_bytes, joined))
        if any(unsettled):
            return clear - max(map(_count_covering, texts, unsettled))
    return clear


def _events_of(run: bytes, ending: bytes) -> list[bytes]:
    """Cut a run into its events, and leave out their counters and their padding."""
    first_end = run.find(ending)
    if first_end + len(ending) < len(run) and _COUNTER.search(run, 0, first_end):
        run = _COUNTER.sub(b"", run)
    elif run.startswith(b"event: content_block"):
        run = _SPACE_PADDING.sub(b"", run)
    return run.split(ending)[:-1]


def _alike(events: list[bytes]) -> Iterator[Series]:
    events = events.copy()
    while len(events) > 1 and (series := _with_one_text(events)):
        yield series
        del events[: series.length]
    for outline, group in groupby(map(_TEXT_FIELD.split, events), _outline):
        rows = list(map(_texts, group))
        yield Series(len(rows), outline, list(zip(*rows, strict=True)))


def _with_one_text(events: list[bytes]) -> Series | None:
    """Return the first series, if its events have only one text.

    That is the usual case, in which slices can do the work of the pattern.
    """
    found = _TEXT_FIELD.search(events[0])
    if not found or _TEXT_FIELD.search(events[0], found.end()):
        return None
    before, after = events[0][: found.start(1)], events[0][found.end(1) :]
    start, end, text = len(before), -len(after), []
    for event in events:
        if not (event.startswith(before) and event.endswith(after, start)):
            break
        text.append(event[start:end])
    if not _INSIDE_QUOTES.fullmatch(b"\n".join(text)):
        return None
    return Series(len(text), [before, after], [text])


def _count_covering(text: Pieces, size: int) -> int:
    """Return how many of a text's last pieces it takes to cover its last `size` bytes."""
    count = 0
    while size > 0:
        count += 1
        size -= len(text[-count])
    return count
