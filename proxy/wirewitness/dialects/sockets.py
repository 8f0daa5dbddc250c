"""Where one reply ends on a WebSocket that carries many."""

import re

from wirewitness.basics.jsonio import loads_or_none
from wirewitness.dialects.shapes import as_text, dig

_LAST_TYPES = r"response\.(?:completed|done|failed|incomplete|cancelled)|error"
_LAST_EVENT = re.compile(f'"(?:{_LAST_TYPES})"'.encode())


def interrupts_turn(message: bytes) -> bool:
    """Does this message from the client ask the server to end the reply that is under way?"""
    if b'"response.interrupt"' not in message:
        return False
    return bool(dig(loads_or_none(message), "type") == "response.interrupt")


def ends_turn(message: bytes) -> bool:
    """Whether a WebSocket message is the last of a reply. Deltas are told without parsing them."""
    if not _LAST_EVENT.search(message):
        return False
    return bool(re.fullmatch(_LAST_TYPES, as_text(dig(loads_or_none(message), "type"))))
