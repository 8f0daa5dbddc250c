"""The strings of a streamed event, and the event written anew once they have changed."""

import re
from base64 import b64decode, b64encode
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.framing import aws, sse
from wirewitness.model import Frame
from wirewitness.secrets.known import Secrets

# Fields that tell apart the texts which stream side by side. Some events leave out a 0.
_SELECTORS = (
    "index", "output_index", "content_index", "summary_index", "contentBlockIndex", "thought",
)  # fmt: skip
# Fields that are repeated in each event, or pad it, and are no text that goes on.
LABELS = (
    "id", "item_id", "responseId", "model", "modelVersion", "provider", "type", "object", "role",
    "system_fingerprint", "service_tier", "created_at", "obfuscation", "p",
)  # fmt: skip
WRAPPED = re.compile(rb'(?<="bytes":")(?:[A-Za-z\d+/=]{4})+')  # Bedrock's InvokeModel.


class HeldFrame:
    """One frame of a response, whose strings may be rewritten while it waits."""

    def __init__(self, frame: Frame, number: int) -> None:
        self.frame, self.number = frame, number
        self.waiting = 0  # How many of its strings may be the beginning of a credential.
        self.changed = False
        wrapped = WRAPPED.search(frame.data) if frame.name == "chunk" else None
        self.wrapped = wrapped is not None
        self.payload = unwrapped(wrapped[0]) if wrapped else frame.data

    @cached_property
    def value(self) -> Json:
        return jsonio.loads_or_none(self.payload)

    def pieces(self) -> Iterator[tuple[Hashable, "EventString"]]:
        """Yield each string, with a key that is the same for the strings of one text."""
        kind = str(self.value.get("type")) if isinstance(self.value, dict) else ""
        pending: list[tuple[Hashable, Json]] = [(kind, self.value)]
        while pending:
            place, value = pending.pop()
            if isinstance(value, list):
                pending += [(place, item) for item in reversed(value)]
            elif isinstance(value, dict):
                selectors = [f"{name}={value[name]}" for name in _SELECTORS if value.get(name)]
                place = (place, *selectors)
                for name, item in value.items():
                    if isinstance(item, dict | list):
                        pending.append(((place, name), item))
                    elif item and isinstance(item, str) and name not in LABELS:
                        yield (place, name), EventString(self, value, name, item)

    def as_text(self, raw: bytes, secrets: Secrets) -> bytes:
        """Return the event, masked. Only one that held a piece of a key is written anew."""
        if self.changed:
            payload = jsonio.dumps(_without_tokens(self.value))
            if self.frame.data in raw:
                raw = raw.replace(self.frame.data, payload, 1)
            else:  # Its data came on several lines.
                raw = sse.encode(payload, self.frame.name).rstrip()
        return secrets.mask_bytes(raw)

    def as_aws(self, raw: bytes, secrets: Secrets) -> bytes:
        """Return the event, masked, with the lengths and checksums that go with that."""
        payload = jsonio.dumps(self.value) if self.changed else self.payload
        if (payload := secrets.mask_bytes(payload)) == self.payload:
            return raw
        if self.wrapped:
            payload = WRAPPED.sub(b64encode(payload), self.frame.data, 1)
        return aws.with_payload(raw, payload)


class EventString(NamedTuple):
    """One string of an event: `holder[name]`, which was `text` when it came."""

    event: HeldFrame
    holder: dict[str, Json]
    name: str
    text: str


def unwrapped(text: bytes) -> bytes:
    with suppress(ValueError):
        return b64decode(text)
    return b""


def _without_tokens(event: Json) -> Json:
    """Log probabilities spell the text out again, as tokens and as bytes."""
    if isinstance(event, dict):
        choices = event.get("choices")
        holders = [event, *choices] if isinstance(choices, list) else [event]
        for holder in holders:
            if isinstance(holder, dict) and isinstance(holder.get("logprobs"), dict | list):
                holder["logprobs"].clear()
    return event
