"""Looking for a reply's parts among strings whose format we don't know."""

import json
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property

from rapidfuzz import fuzz, process

from wirewitness.agents.transcript import Place, Record, Turn
from wirewitness.auditor import arguments, harmless
from wirewitness.auditor.compare import content
from wirewitness.auditor.marks import identifiers
from wirewitness.auditor.steps import Step
from wirewitness.jsonio import Json
from wirewitness.model import Opaque, Part, Refusal, Text, Thinking, ToolCall

_NUMBER = re.compile(r"-?\d{1,400}(\.\d{1,400})?([eE][-+]?\d{1,3})?")
_PREFIX = re.compile(r"[a-z]{2,10}[_-](?=[\w-]+$)")
_PROOF = 20  # So many characters of a reply show that a file is about this run.


@dataclass(eq=False)
class _String:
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
        sizes = range(_PROOF, len(text) + 1)
        shown = bisect_left(sizes, True, key=lambda size: not self.shows(text[:size]))
        return text[: sizes[shown - 1]] if shown else ""

    def find(self, needle: str) -> int:
        """Where `needle` stands as whole words, outside every span that is taken."""
        at = self.text.find(needle)
        while at >= 0:
            end = at + len(needle)
            free = not any(start <= at and end <= stop for start, stop in self.taken)
            inside = self.text[at - 1 : at].isalnum() or self.text[end : end + 1].isalnum()
            if free and (len(needle) >= _PROOF or not inside):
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
            _String(text, number, record.place)
            for number, record in enumerate(own)
            for text in record.strings
        ]
        self._whole: dict[str, list[_String]] = defaultdict(list)
        for string in self.strings:
            self._whole[string.text.strip()].append(string)

    def equal(self, text: str) -> list[_String]:
        return self._whole.get(text.strip(), [])

    def between(self, first: int, last: int) -> list[_String]:
        start = bisect_left(self.strings, first, key=lambda string: string.record)
        return self.strings[start : bisect_right(self.strings, last, key=lambda s: s.record)]

    def take(self, part: Part) -> Place | None:
        """Claim one occurrence of a part, anywhere."""
        if isinstance(part, ToolCall):
            kept, place = _call_in(part, self.strings)
            return place if kept == part else None
        found = _take(content(part), [*self.equal(content(part)), *self.strings], every=False)
        return found and found[0].place_of(found[1])

    def mentions(self, text: str) -> bool:
        return bool(self.equal(text)) or any(text in string.text for string in self.strings)


def _spellings(text: str) -> list[str]:
    quoted = json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text)
    return list(dict.fromkeys([text, *(each[1:-1] for each in quoted)]))


def _take(text: str, strings: Iterable[_String], *, every: bool) -> tuple[_String, int] | None:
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


def find_turns(steps: Sequence[Step], haystack: Haystack) -> dict[Step, Turn] | None:
    """What the records hold of each reply, as a turn. None if they are not about this run."""
    needles = [(s, i, text) for s in steps for i, p in enumerate(s.parts) if (text := _needle(p))]
    demand = Counter(text for *_, text in needles)
    anchors = _anchors(steps, needles, demand, haystack)
    reach = _reaches(steps, anchors, haystack)
    found: dict[Step, dict[int, tuple[Part, Place]]] = defaultdict(dict)
    # The longest first, so that a short reply is not found inside another one.
    for step, index, text in sorted(needles, key=lambda needle: -len(needle[2])):
        part, equal, unique = step.parts[index], haystack.equal(text), demand[text] == 1
        if isinstance(part, ToolCall):
            continue
        near = [string for string in equal if reach[step][0] <= string.record <= reach[step][1]]
        hit = _take(text, equal if unique else near, every=unique)
        hit = hit or _take(text, haystack.between(*reach[step]), every=unique)
        hit = hit or (len(equal) >= demand[text] and _take(text, equal, every=False)) or None
        if hit or (unique and (hit := _take(text, haystack.strings, every=True))):
            doubled = hit[0].text == content(part) * 2
            kept = _with_content(part, hit[0].text) if doubled else part
            found[step][index] = kept, hit[0].place_of(hit[1])
    for step in steps:
        strings = haystack.between(*reach[step])
        for index, part in enumerate(step.parts):
            if index not in found[step] and (nearest := _remains(part, strings)):
                found[step][index] = nearest
    if not _is_this_run(steps, found, haystack):
        return None
    return {step: _turn(parts) for step, parts in found.items() if parts}


def _is_this_run(
    steps: Sequence[Step], found: dict[Step, dict[int, tuple[Part, Place]]], haystack: Haystack
) -> bool:
    """By an id; else by the model's own words, unless the file has other ids of the same make."""
    ids = {
        text for step in steps for _, text in identifiers(step.parts) | {("", step.reply.id or "")}
    }
    if any(len(text) > 11 and haystack.equal(text) for text in ids):
        return True
    makes = {_make(text) for text in ids if len(text) > 11} - {None}
    if any(_make(string.text) in makes for string in haystack.strings):
        return False
    parts = [(s, i, p) for s in steps for i, p in enumerate(s.parts) if content(p).strip()]
    kept = [(p, found[s][i][0]) for s, i, p in parts if i in found[s]]
    said = [content(other) for part, other in kept if isinstance(part, Thinking | Text | Refusal)]
    return sum(map(len, said)) >= _PROOF or 0 < sum(a == b for a, b in kept) == len(parts)


def _make(identifier: str) -> tuple[str, int] | None:
    prefix = _PREFIX.match(identifier)
    return (prefix[0], len(identifier)) if prefix else None


def _needle(part: Part) -> str:
    return part.id or "" if isinstance(part, ToolCall) else content(part).strip()


def _turn(found: dict[int, tuple[Part, Place]]) -> Turn:
    ordered = [found[index] for index in sorted(found)]
    return Turn("assistant", tuple(part for part, _ in ordered), ordered[0][1])


def _anchors(
    steps: Sequence[Step],
    needles: list[tuple[Step, int, str]],
    demand: Counter[str],
    haystack: Haystack,
) -> dict[Step, int]:
    """For each reply, the first record that holds something which only this reply has."""
    own = [(step, text) for step, _, text in needles if demand[text] == 1]
    own += [(step, step.reply.id) for step in steps if step.reply.id]
    anchors: dict[Step, int] = {}
    for step, text in own:
        if len(text) > 11 and (strings := haystack.equal(text)):
            anchors[step] = min(strings[0].record, anchors.get(step, strings[0].record))
    return anchors


def _reaches(
    steps: Sequence[Step], anchors: dict[Step, int], haystack: Haystack
) -> dict[Step, tuple[int, int]]:
    """The records in which a reply may lie: between those of the replies before and after it."""
    end = haystack.strings[-1].record if haystack.strings else 0
    marks, reach, last = sorted(set(anchors.values())), {}, None
    for step in steps:
        if step in anchors:
            at = bisect_left(marks, last := anchors[step])
            first = marks[at - 1] + 1 if at else 0
        else:
            at, first = (-1, 0) if last is None else (bisect_left(marks, last), last + 1)
        reach[step] = first, marks[at + 1] - 1 if at + 1 < len(marks) else end
    return reach


def _with_content(part: Part, text: str) -> Part:
    if isinstance(part, Opaque):
        return replace(part, data=text)
    return replace(part, text=text) if isinstance(part, Thinking | Text | Refusal) else part


def _remains(part: Part, strings: list[_String]) -> tuple[Part, Place] | None:
    """A part that is not there as one string: in pieces, changed, or not at all."""
    if isinstance(part, ToolCall):
        call, place = _call_in(part, strings)
        return (call, place) if place else None
    text, free = content(part), [string for string in strings if not string.used_up]
    if not text.strip():
        return None
    begun = _beginning(text, free)
    if begun and begun[0].strip() == text.strip():
        return part, begun[1]
    nearest = _nearest(text, [string for string in free if not (string.taken or string.is_file)])
    if begun and not (nearest and len(nearest.text) >= len(begun[0].strip())):
        return _with_content(part, begun[0]), begun[1]
    if not nearest:
        return None
    nearest.taken.append((0, len(nearest.text)))
    return _with_content(part, nearest.text), nearest.place


def _nearest(text: str, strings: list[_String]) -> _String | None:
    texts = [string.text for string in strings]
    if similar := process.extractOne(text, texts, scorer=fuzz.ratio, score_cutoff=60):
        return strings[similar[2]]
    fragments = (string for string in strings if _is_fragment(string.text.strip(), text.strip()))
    return max(fragments, key=lambda string: len(string.text), default=None)


def _is_fragment(piece: str, text: str) -> bool:
    at_an_end = len(piece) > 2 and (text.startswith(piece[:40]) or text.endswith(piece))
    return at_an_end or (len(piece) >= _PROOF and piece in text)


def _beginning(text: str, strings: list[_String]) -> tuple[str, Place] | None:
    """As much of the text as stands there in deltas saved one by one, or reformatted by a log."""
    found, at, first = [], 0, None
    for string in strings:
        if string.is_file:
            found += [(begun, string.place)] if (begun := string.beginning(text)) else []
        elif (piece := string.text.strip()) and text[at:].lstrip().startswith(piece):
            at, first = text.index(piece, at) + len(piece), first or string.place
    if first and at >= min(_PROOF, len(text.rstrip())):
        found.append((text[:at], first))
    return max(found, key=lambda each: len(each[0]), default=None)


def _call_in(call: ToolCall, strings: list[_String]) -> tuple[ToolCall, Place | None]:
    """The call with those of its arguments that the strings hold, and where its name or id is."""
    texts = {string.text for string in strings}
    numbers = {Decimal(text) for text in texts if _NUMBER.fullmatch(text)}

    def held(value: Json) -> bool:
        for leaf in arguments.leaves(value):
            number = not isinstance(value, str) and _NUMBER.fullmatch(leaf)
            if leaf and leaf not in texts and not (number and Decimal(leaf) in numbers):
                free = (replace(string, taken=[]) for string in strings if not string.used_up)
                if not _take(leaf, free, every=False):
                    return False
        return True

    named = (s for s in strings if s.text == call.id or (not s.used_up and call.name in s.text))
    place = next((string.place for string in named), None)
    if held(call.raw if call.arguments is None else call.arguments):
        return call, place
    some = call.arguments.items() if isinstance(call.arguments, dict) else ()
    return ToolCall(call.id, call.name, {key: value for key, value in some if held(value)}), place
