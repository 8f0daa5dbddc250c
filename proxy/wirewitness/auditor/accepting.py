"""A user can let known losses pass, so that CI fails only on new ones."""

from collections.abc import Iterable
from dataclasses import replace
from typing import get_args

from wirewitness.auditor.causes import NAMES
from wirewitness.auditor.facts import NOTES, Fact
from wirewitness.auditor.result import PARTS, Where
from wirewitness.basics.errors import UserError

PLACES = get_args(Where.__value__)


def parse(accept: Iterable[str]) -> list[set[str]]:
    """Turn each value of `--accept` into a set of words, all of which a loss has to fit.

    A value is a part, a cause or a place, or several joined by ":", such as "opaque:disk".
    """
    entries = [
        set(each.strip().split(":")) for entry in accept for each in entry.lower().split(",")
    ]
    if unknown := sorted(set().union(*entries) - {*PARTS, *PLACES, *NAMES, *NOTES}):
        raise UserError(
            f"Cannot accept {unknown[0]!r}: it is no part, cause or place.",
            f"Choose from: {', '.join(dict.fromkeys([*PARTS, *PLACES, *NAMES]))}.",
        )
    return entries


def covers(entries: list[set[str]], words: Iterable[str | None]) -> bool:
    """Tell whether a loss is let pass, given the words for its part, place and causes."""
    known = set(words)
    return any(entry <= known for entry in entries)


def apply(fact: Fact, entries: list[set[str]]) -> Fact:
    words = [fact.part, fact.where, *(cause.name for cause in fact.causes)]
    if fact.severity == "loss" and covers(entries, words):
        return replace(fact, accepted=True)
    return fact
