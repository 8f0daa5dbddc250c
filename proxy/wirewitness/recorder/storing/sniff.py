"""Tells a model call from the start of its body, so that a long one is never parsed whole."""

import re
from itertools import islice

from wirewitness import dialects
from wirewitness.basics import jsonio

_FIRST_LOOK = 2048
_TOKEN_LIMIT = 100_000
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[][{},:]')
_CLOSERS = {b"{": b"}", b"[": b"]"}
_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\{)")


def may_be_call(body: bytes) -> bool:
    return bool(_OBJECT.match(body))


def is_call(url: str, body: bytes) -> bool:
    """Return whether a request is a model call. Its body may be cut short."""
    opening, size = _OBJECT.match(body), _FIRST_LOOK
    if not opening:
        return False
    while size < len(body):
        if _recognised(url, closed(body[opening.end() : size])):
            return True
        size *= 8
    whole = body[opening.end() :]
    try:
        return dialects.recognise(url, jsonio.loads(whole)) is not None
    except ValueError:
        return _recognised(url, closed(whole))


def document(body: bytes) -> jsonio.Json:
    """Return the JSON object in a body that may be cut short, or None."""
    if not (opening := _OBJECT.match(body)):
        return None
    start = body[opening.end() :]
    return jsonio.loads_or_none(start) or jsonio.loads_or_none(closed(start))


def _recognised(url: str, body: bytes) -> bool:
    return dialects.recognise(url, jsonio.loads_or_none(body)) is not None


def closed(start: bytes) -> bytes:
    """Return the start of a JSON object, made whole. A value that was cut off becomes ""."""
    closers: list[bytes] = []
    cut, filler = 0, b""
    for token in islice(_TOKEN.finditer(start), _TOKEN_LIMIT):
        mark = start[token.start() : token.start() + 1]
        if mark == b'"':
            continue
        if mark in _CLOSERS:
            closers.append(_CLOSERS[mark])
        elif mark in b"]}":
            del closers[-1:]
        cut = token.end() - 1 if mark == b"," else token.end()
        filler = b'""' if mark == b":" else b""
    return start[:cut] + filler + b"".join(reversed(closers))
