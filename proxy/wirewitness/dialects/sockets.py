"""Where one reply ends on a WebSocket that carries many."""

import re

from wirewitness.dialects.shapes import as_text, dig
from wirewitness.jsonio import loads

_LAST_TYPES = r"response\.(?:completed|done|failed|incomplete|cancelled)|error"
_LAST_EVENT = re.compile(f'"(?:{_LAST_TYPES})"'.encode())


def ends_turn(message: bytes) -> bool:
    """Is this WebSocket message the last of a reply? Deltas are told without parsing them."""
    if not _LAST_EVENT.search(message):
        return False
    try:
        return bool(re.fullmatch(_LAST_TYPES, as_text(dig(loads(message), "type"))))
    except ValueError:
        return False
