"""Strings of a format that we don't know, in which each occurrence proves one reply only."""

import json
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property

from wirewitness.agents.transcript import Place, Record
from wirewitness.auditor import arguments, harmless
from wirewitness.auditor.compare import content
from wirewitness.jsonio import Json
from wirewitness.model import Part, ToolCall

_NUMBER = re.compile(r"-?\d{1,400}(\.\d{1,400})?([eE][-+]?\d{1,3})?")
PROOF = 20  # So many characters of a reply show that a file is about this run.


@dataclass(eq=False)
class String:
    text: str
    record: int
    place: Place
    taken: list[tuple[int, int]] = field(default_factory=list)  # Spans that belong to a reply.

    @property
    def used_up(self) -> bool:
        return (0, len(self.text)) in self.taken

    @property
    def is_file(self) -> bool:
        """Whether this is the whole of a text file."""
        return not (self.place.line or self.place.row)

    @cached_property
    def packed(self) -> str:
        return "".join(self.text.split())

    def shows(self, text: str) -> bool:
        """Whether the text is here, though wrapped, escaped, or with something before each line."""
        packed = ("".join(spelling.split()) for spelling in _spellings(text))
        lines = harmless.surrounded(text.splitlines(), self.text)
        return lines or any(each in self.packed for each in packed)

    def beginning(self, text: str) -> str:
        sizes = range(PROOF, len(text) + 1)
        shown = bisect_left(sizes, True, key=lambda size: not self.shows(text[:size]))
        return text[: sizes[shown - 1]] if shown else ""

    def find(self, needle: str) -> int:
        """Where `needle` stands as whole words, outside every span that is taken."""
        at = self.text.find(needle)
        while at >= 0:
            end = at + len(needle)
            free = not any(start <= at and end <= stop for start, stop in self.taken)
            inside = self.text[at - 1 : at].isalnum() or self.text[end : end + 1].isalnum()
            if free and (len(needle) >= PROOF or not inside):
                break
            at = self.text.find(needle, at + 1)
        return at

    def place_of(self, offset: int) -> Place:
        if not self.is_file:
            return self.place
        return replace(self.place, line=self.text.count("\n", 0, offset) + 1)


class Haystack:
    """The model's possible words in some records. A copy of a request proves nothing."""

    def __init__(self, records: Iterable[Record]) -> None:
        own = (record for record in records if record.role in (None, "assistant"))
        self.strings = [
            String(text, number, record.place)
            for number, record in enumerate(own)
            for text in record.strings
        ]
        self._whole: dict[str, list[String]] = defaultdict(list)
        for string in self.strings:
            self._whole[string.text.strip()].append(string)

    def equal(self, text: str) -> list[String]:
        return self._whole.get(text.strip(), [])

    def containing(self, text: str) -> list[String]:
        """The strings to search for a text: all, or none if one look at them together says so."""
        anywhere = any(spelling in self._together for spelling in _spellings(text.strip()))
        return self.strings if anywhere else []

    @cached_property
    def _together(self) -> str:
        return "\0".join(string.text for string in self.strings if not string.used_up)

    def between(self, first: int, last: int) -> list[String]:
        start = bisect_left(self.strings, first, key=lambda string: string.record)
        return self.strings[start : bisect_right(self.strings, last, key=lambda s: s.record)]

    def take(self, part: Part) -> Place | None:
        """Claim one occurrence of a part, anywhere."""
        if isinstance(part, ToolCall):
            kept, place = call_in(part, self.strings)
            return place if kept == part else None
        found = claim(content(part), self.equal(content(part)), every=False)
        found = found or claim(content(part), self.containing(content(part)), every=False)
        return found and found[0].place_of(found[1])

    def mentions(self, text: str) -> bool:
        return bool(self.equal(text) or self.containing(text))


def _spellings(text: str) -> list[str]:
    quoted = json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text)
    return list(dict.fromkeys([text, *(each[1:-1] for each in quoted)]))


def claim(text: str, strings: Iterable[String], *, every: bool) -> tuple[String, int] | None:
    """Claim the first free occurrence, or all of them, as written or as a log escapes it."""
    spellings, first = _spellings(text.strip()), None
    for string in strings:
        for spelling in spellings:
            while (at := string.find(spelling)) >= 0:
                whole = string.text.strip() == spelling
                string.taken.append((0, len(string.text)) if whole else (at, at + len(spelling)))
                first = first or (string, at)
                if not every:
                    return first
    return first


def call_in(call: ToolCall, strings: list[String]) -> tuple[ToolCall, Place | None]:
    """The call with those of its arguments that the strings hold, and where its name or id is."""
    texts = {string.text for string in strings}
    numbers = {Decimal(text) for text in texts if _NUMBER.fullmatch(text)}

    def held(value: Json) -> bool:
        for leaf in arguments.leaves(value):
            number = not isinstance(value, str) and _NUMBER.fullmatch(leaf)
            if leaf and leaf not in texts and not (number and Decimal(leaf) in numbers):
                free = (replace(string, taken=[]) for string in strings if not string.used_up)
                if not claim(leaf, free, every=False):
                    return False
        return True

    named = (s for s in strings if s.text == call.id or (not s.used_up and call.name in s.text))
    place = next((string.place for string in named), None)
    if held(call.raw if call.arguments is None else call.arguments):
        return call, place
    some = call.arguments.items() if isinstance(call.arguments, dict) else ()
    return ToolCall(call.id, call.name, {key: value for key, value in some if held(value)}), place
