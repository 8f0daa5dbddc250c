"""Telling, without parsing them, that some events hold no credential and begin none.

The recorder asks this of every read, so it has to cost next to nothing. An event is cut into its
texts and what stands between them. Both repeat, so most events are made of pieces that have been
seen before. Many words end as some key begins, and the very next event shows that they are words.
"""

import re
from collections.abc import Iterable
from typing import Literal

from wirewitness.capture.masking.events import LABELS
from wirewitness.secrets.known import Secrets

_NO_LABEL = "".join(f'(?<!"{label}":)' for label in LABELS)
_TEXT_FIELD = re.compile(rf'":(?=\s*"){_NO_LABEL}\s*"((?:[^"\\]++|\\.)*+)"'.encode())
_COUNTER = re.compile(rb'"(?:sequence_number|created|obfuscation|p)":[^,}]*')
_LONGEST_REMEMBERED, _MOST_REMEMBERED = 400, 20_000

# "wait" means that the last event may begin a credential, and "parse" that a glance cannot tell.
type NextAction = Literal["clear", "wait", "parse"]


def glance(events: Iterable[bytes], secrets: Secrets) -> NextAction:
    """Judge successive events, given that no text was left unsettled before the first."""
    doubtful = None
    for event in events:
        pieces = _TEXT_FIELD.split(event)
        if doubtful and not _breaks_off(doubtful, pieces, secrets):
            return "parse"
        doubtful = None
        if secrets.harmless.issuperset(pieces):
            continue
        if len(secrets.harmless) > _MOST_REMEMBERED:
            secrets.harmless.clear()
        for number, piece in enumerate(pieces):
            if piece in secrets.harmless:
                continue
            if secrets.may_be_in(piece):
                return "parse"
            if number % 2 and secrets.unsettled_bytes(piece):
                doubtful = pieces
            elif len(piece) <= _LONGEST_REMEMBERED:
                secrets.harmless.add(piece)
    return "wait" if doubtful else "clear"


def _breaks_off(first: list[bytes], second: list[bytes], secrets: Secrets) -> bool:
    """Return whether the second event continues each text of the first, and not as a key would."""
    if first[::2] != second[::2] and _outline(first) != _outline(second):
        return False
    return all(
        secrets.unsettled_bytes(a + b) <= len(b) and not secrets.may_be_in(a + b)
        for a, b in zip(first[1::2], second[1::2], strict=True)
    )


def _outline(pieces: list[bytes]) -> list[bytes]:
    return [_COUNTER.sub(b"", piece) for piece in pieces[::2]]
