"""These tests recognise the differences between two texts that lose nothing."""

import base64
import binascii
from collections.abc import Iterable


def regrouped(wire: Iterable[str], kept: Iterable[str]) -> bool:
    """Tell whether two lists of blocks differ only in where they split, and in white space there.

    The lists are consumed from their ends. The shorter last block has to end the longer one, whose
    remainder goes back on its list.
    """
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
    """Tell whether every block is there, whole and in order, with something added around them."""
    at = 0
    for block in _stripped(wire):
        if (found := kept.find(block, at)) < 0:
            return False
        at = found + len(block)
    return True


def same_bytes(wire: str, kept: str) -> bool:
    """Tell whether two payloads are spellings of the same base64."""
    try:
        decoded = {
            base64.b64decode(data.rstrip("=") + "=" * (-len(data.rstrip("=")) % 4), "-_", True)
            for data in (wire, kept)
        }
    except (binascii.Error, ValueError):
        return False
    return len(decoded) == 1 and len(wire.rstrip("=")) == len(kept.rstrip("="))
