"""Differences between two texts that lose nothing."""

import base64
import binascii
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from wirewitness.credentials import MASK
from wirewitness.model import Part, Text, Thinking

_LEADING_TAGS = re.compile(
    r"\s*(?:<(think|thinking|thought|reasoning)>(.*?)(?:</\1>|\Z)|(.*?)</think>)", re.DOTALL
)
_WORD = re.compile(r"""([\s"'`,;=:()]+)""")
_SECRET = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w./+~-]{16,400}", re.ASCII)
_KEY = r"(?:-----BEGIN[\w+/=\s\\-]{1,20000}|[^\s\0]{1,4000})"
_MAYBE_KEY = re.compile(r"[\w+/~-][\w.+/~-]{6,}[\w+/~-]", re.ASCII)
_MASK = re.compile(r"\*{3}|\.{3}|…|redacted|masked", re.IGNORECASE)


def regrouped(wire: Iterable[str], kept: Iterable[str]) -> bool:
    """Whether two lists of blocks differ only in where they split, and in white space there."""
    left, right = _stripped(wire), _stripped(kept)
    while left and right:
        if len(left[-1]) < len(right[-1]):
            left, right = right, left
        longer, shorter = left.pop(), right.pop()
        if not longer.endswith(shorter):
            return False
        if rest := longer.removesuffix(shorter).rstrip():
            left.append(rest)
    return not left and not right


def _stripped(blocks: Iterable[str]) -> list[str]:
    return [text for block in blocks if (text := block.strip().strip("\ufeff"))]


def surrounded(wire: Iterable[str], kept: str) -> bool:
    """Whether every block is there, whole and in order, with something added around them."""
    at = 0
    for block in _stripped(wire):
        if (found := kept.find(block, at)) < 0:
            return False
        at = found + len(block)
    return True


def masked(wire: str, kept: str) -> bool:
    """Whether the texts differ only in a key that the recorder or the agent has masked."""
    if MASK in wire and unmasked(wire.strip()).fullmatch(kept.strip()):
        return True
    left, right = _WORD.split(wire.strip()), _WORD.split(kept.strip())
    if len(left) != len(right):
        return False
    pairs = [(a, b) for a, b in zip(left, right, strict=True) if a != b]
    return all(_hides(a, b) for a, b in pairs)


def unmasked(wire: str) -> re.Pattern[str]:
    """What a text may have been before the recorder masked it."""
    return re.compile(_KEY.join(map(re.escape, wire.split(MASK))))


def restored(wire: str, kept: str) -> str:
    """The wire's text with the kept words in place of those that the recorder masked."""
    if MASK not in wire:
        return wire
    sent, saved = (re.split(r"(\s+)", text.strip()) for text in (wire, kept))
    if len(sent) != len(saved):
        return wire
    return "".join(
        b if MASK in a and unmasked(a).fullmatch(b) else a for a, b in zip(sent, saved, strict=True)
    )


def remasked(wire: str, kept: str) -> str:
    """The kept text without any word that may be the key which the recorder masked on the wire."""
    if MASK not in wire:
        return kept
    known = set(_MAYBE_KEY.findall(wire))
    return _MAYBE_KEY.sub(lambda word: word[0] if word[0] in known else MASK, kept)


def _hides(secret: str, mask: str) -> bool:
    return bool(_SECRET.fullmatch(secret) and _MASK.search(mask) and len(mask) <= len(secret) + 8)


def same_bytes(wire: str, kept: str) -> bool:
    """Whether two payloads are spellings of the same base64."""
    try:
        decoded = {
            base64.b64decode(data.rstrip("=") + "=" * (-len(data.rstrip("=")) % 4), "-_", True)
            for data in (wire, kept)
        }
    except (binascii.Error, ValueError):
        return False
    return len(decoded) == 1 and len(wire.rstrip("=")) == len(kept.rstrip("="))


def split_tags(parts: Sequence[Part]) -> list[Part]:
    """Move a leading <think> span out of the text."""
    first = next((i for i, part in enumerate(parts) if isinstance(part, Text)), None)
    if first is None:
        return list(parts)
    part = parts[first]
    assert isinstance(part, Text)
    if not (found := _LEADING_TAGS.match(part.text)):
        return list(parts)
    thinking = Thinking(found[2] or found[3] or "", "<think>")
    rest = replace(part, text=part.text[found.end() :])
    return [*parts[:first], thinking, rest, *parts[first + 1 :]]
