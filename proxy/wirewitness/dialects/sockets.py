"""A WebSocket carries many replies, and these functions tell where one ends."""

import re

from wirewitness.basics.jsonio import loads_or_none
from wirewitness.dialects.shapes import as_text, dig

_LAST_TYPES = r"response\.(?:completed|done|failed|incomplete|cancelled)|error"
_LAST_EVENT = re.compile(f'"(?:{_LAST_TYPES})"'.encode())


def interrupts_turn(message: bytes) -> bool:
    """Tell whether the client's message asks the server to end the reply that is under way."""
    if b'"response.interrupt"' not in message:
        return False
    return bool(dig(loads_or_none(message), "type") == "response.interrupt")


def ends_turn(message: bytes) -> bool:
    """Tell whether a message is the last of a reply, without parsing the many that are not."""
    if not _LAST_EVENT.search(message):
        return False
    return bool(re.fullmatch(_LAST_TYPES, as_text(dig(loads_or_none(message), "type"))))
