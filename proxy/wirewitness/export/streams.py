"""Masking a response so that it still decodes: event by event, and read by read.

A key may be spread over many events. No dialect is asked where: the strings that stand at one
place in successive events are joined, so mirrored and unknown fields are masked like the rest.
"""

import re
from base64 import b64decode, b64encode
from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise

from wirewitness import framing, jsonio
from wirewitness.capture.exchange import Read
from wirewitness.export.keys import Keys
from wirewitness.framing import aws, sse
from wirewitness.jsonio import Json
from wirewitness.model import Frame

# Fields that tell apart the texts which stream side by side. Some events leave out a 0.
_SELECTORS = (
    "index", "output_index", "content_index", "summary_index", "contentBlockIndex", "thought",
)  # fmt: skip
_LABELS = ("id", "model", "modelVersion", "provider")  # Repeated in each event, not continued.
_WRAPPED = re.compile(rb'(?<="bytes":")(?:[A-Za-z\d+/=]{4})+')  # Bedrock's InvokeModel.

type _Slot = tuple[int, Json, str | int]  # An event's number, an object or array in it, a key.


def is_aws(body: bytes) -> bool:
    return body.startswith(b"\0")


def masked_reads(reads: Sequence[Read], keys: Keys, *, websocket: bool) -> tuple[Read, ...]:
    body = b"".join(read.data for read in reads)
    splitter = framing.splitter(websocket=websocket)
    frames = [frame for read in reads for frame in splitter.feed(read.data, 0)]
    frames = [frame for frame in frames + splitter.finish(0) if frame.start < frame.end]
    cuts = [0, *(at for frame in frames for at in (frame.start, frame.end)), len(body)]
    pieces = [body[start:end] for start, end in pairwise(cuts)]  # Gaps and events, in turn.
    if is_aws(body) and not websocket:
        pieces[1::2] = _aws_events(pieces[1::2], frames, keys)
        pieces[-1] = _masked_wrapped(pieces[-1], keys)  # An event that was cut short.
    else:
        payloads = _without_split_keys([frame.data for frame in frames], keys)
        pieces[1::2] = map(_text_event, pieces[1::2], frames, payloads)
        pieces = [keys.mask_bytes(piece) for piece in pieces]
    return _cut_alike(reads, cuts, pieces)


def _text_event(event: bytes, frame: Frame, payload: bytes) -> bytes:
    if payload == frame.data or frame.data in event:
        return event.replace(frame.data, payload, 1)
    return sse.encode(payload, frame.name).rstrip()  # Its data came on several lines.


def _aws_events(events: list[bytes], frames: list[Frame], keys: Keys) -> Iterator[bytes]:
    wrapped = [frame.name == "chunk" and _unwrapped(frame.data) for frame in frames]
    before = [inner or frame.data for inner, frame in zip(wrapped, frames, strict=True)]
    after = map(keys.mask_bytes, _without_split_keys(before, keys))
    for event, frame, inner, old, new in zip(events, frames, wrapped, before, after, strict=True):
        if new != old and inner:
            new = jsonio.dumps(jsonio.loads(frame.data) | {"bytes": b64encode(new).decode()})
        yield event if new == old else aws.with_payload(event, new)


def _unwrapped(payload: bytes) -> bytes | None:
    with suppress(ValueError, TypeError, KeyError):
        return b64decode(jsonio.loads(payload)["bytes"])
    return None


def _masked_wrapped(data: bytes, keys: Keys) -> bytes:
    def masked(found: re.Match[bytes]) -> bytes:
        with suppress(ValueError):
            return b64encode(keys.mask_bytes(b64decode(found[0])))
        return found[0]

    return keys.mask_bytes(_WRAPPED.sub(masked, data))


def _without_split_keys(payloads: list[bytes], keys: Keys) -> list[bytes]:
    """Only the events that held a piece of a key are written anew."""
    events, changed = list(map(jsonio.loads_or_none, payloads)), set()
    places: dict[Hashable, list[_Slot]] = {}
    for number, event in enumerate(events):
        _gather(number, event, isinstance(event, dict) and str(event.get("type")), places)
    for slots in places.values():
        old = [holder[key] for _, holder, key in slots]
        for (number, holder, key), text in zip(slots, keys.mask_split(old), strict=True):
            if text != holder[key]:
                holder[key] = text
                changed.add(number)
    return [
        jsonio.dumps(_without_tokens(events[number])) if number in changed else payload
        for number, payload in enumerate(payloads)
    ]


def _gather(number: int, value: Json, place: Hashable, places: dict[Hashable, list[_Slot]]) -> None:
    if isinstance(value, list):
        for item in value:
            _gather(number, item, place, places)
    elif isinstance(value, dict):
        place = place, *(f"{name}={value[name]}" for name in _SELECTORS if value.get(name))
        for key, item in value.items():
            if isinstance(item, str) and key not in _LABELS:
                places.setdefault((place, key), []).append((number, value, key))
            else:
                _gather(number, item, (place, key), places)


def _without_tokens(event: Json) -> Json:
    """Log probabilities spell the text out again, as tokens and as bytes."""
    for holder in (event, *(event.get("choices") or ())) if isinstance(event, dict) else ():
        if isinstance(holder, dict) and holder.get("logprobs"):
            holder["logprobs"] = type(holder["logprobs"])()
    return event


def _cut_alike(reads: Sequence[Read], cuts: list[int], pieces: list[bytes]) -> tuple[Read, ...]:
    """The new body in reads of the old times, each completing the events that it did before."""
    body, new_cuts = b"".join(pieces), [0, *accumulate(map(len, pieces))]

    def moved(offset: int) -> int:
        if cuts[index := bisect_left(cuts, offset)] == offset:
            return new_cuts[index]
        return min(new_cuts[index - 1] + offset - cuts[index - 1], new_cuts[index] - 1)

    ends = [0, *map(moved, accumulate(len(read.data) for read in reads))]
    spans = zip(reads, pairwise(ends), strict=True)
    return tuple(Read(read.time, body[start:end]) for read, (start, end) in spans)
