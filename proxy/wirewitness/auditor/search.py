"""Looking for a reply's parts among strings whose format we don't know."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rapidfuzz import fuzz, process

from wirewitness.agents.transcript import Place, Turn
from wirewitness.auditor.compare import content
from wirewitness.auditor.haystack import PROOF, Haystack, String, call_in, claim
from wirewitness.auditor.marks import identifiers, is_unique
from wirewitness.auditor.steps import Step
from wirewitness.model import Opaque, Part, Refusal, Text, Thinking, ToolCall

_PREFIX = re.compile(r"[a-z]{2,10}[_-](?=[\w-]+$)")


def find_turns(steps: Sequence[Step], haystack: Haystack) -> dict[Step, Turn]:
    """What the records hold of each reply, as a turn. Nothing if they are of another run."""
    needles = [(s, i, text) for s in steps for i, p in enumerate(s.parts) if (text := _needle(p))]
    demand = Counter(text for *_, text in needles)
    anchors = _anchors(steps, needles, demand, haystack)
    reach = _reaches(steps, anchors, haystack)
    found: dict[Step, dict[int, tuple[Part, Place]]] = defaultdict(dict)
    # The longest first, so that a short reply is not found inside another one.
    for step, index, text in sorted(needles, key=lambda needle: -len(needle[2])):
        part = step.parts[index]
        if not isinstance(part, ToolCall) and (
            hit := _whole(text, demand[text], reach[step], haystack)
        ):
            doubled = hit[0].text == content(part) * 2
            kept = _with_content(part, hit[0].text) if doubled else part
            found[step][index] = kept, hit[0].place_of(hit[1])
    for step in steps:
        strings = haystack.between(*reach[step])
        for index, part in enumerate(step.parts):
            if index not in found[step] and (nearest := _remains(part, strings)):
                found[step][index] = nearest
    if not _is_this_run(steps, found, haystack):
        return {}
    return {step: _turn(parts) for step, parts in found.items() if parts}


def _whole(
    text: str, demand: int, reach: tuple[int, int], haystack: Haystack
) -> tuple[String, int] | None:
    """Claim a text. One that several replies share is taken near this one's other parts."""
    equal, near = haystack.equal(text), haystack.between(*reach)
    if demand == 1:
        hit = claim(text, equal, every=True) or claim(text, near, every=True)
        return hit or claim(text, haystack.containing(text), every=True)
    close = [string for string in equal if reach[0] <= string.record <= reach[1]]
    return claim(text, [*close, *near, *(equal if len(equal) >= demand else ())], every=False)


def _is_this_run(
    steps: Sequence[Step], found: dict[Step, dict[int, tuple[Part, Place]]], haystack: Haystack
) -> bool:
    """By an id; else by the model's own words, unless the file has other ids of the same make."""
    ids = {
        text for step in steps for _, text in identifiers(step.parts) | {("", step.reply.id or "")}
    }
    if any(is_unique(text) and haystack.equal(text) for text in ids):
        return True
    makes = {_make(text) for text in ids if is_unique(text)} - {None}
    if any(_make(string.text) in makes for string in haystack.strings):
        return False
    parts = [(s, i, p) for s in steps for i, p in enumerate(s.parts) if content(p).strip()]
    kept = [(p, found[s][i][0]) for s, i, p in parts if i in found[s]]
    said = [content(other) for part, other in kept if isinstance(part, Thinking | Text | Refusal)]
    return sum(map(len, said)) >= PROOF or 0 < sum(a == b for a, b in kept) == len(parts)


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
        if is_unique(text) and (strings := haystack.equal(text)):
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


def _remains(part: Part, strings: list[String]) -> tuple[Part, Place] | None:
    """A part that is not there as one string: in pieces, changed, or not at all."""
    if isinstance(part, ToolCall):
        call, place = call_in(part, strings)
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


def _nearest(text: str, strings: list[String]) -> String | None:
    texts = [string.text for string in strings]
    if similar := process.extractOne(text, texts, scorer=fuzz.ratio, score_cutoff=60):
        return strings[similar[2]]
    fragments = (string for string in strings if _is_fragment(string.text.strip(), text.strip()))
    return max(fragments, key=lambda string: len(string.text), default=None)


def _is_fragment(piece: str, text: str) -> bool:
    at_an_end = len(piece) > 2 and (text.startswith(piece[:40]) or text.endswith(piece))
    return at_an_end or (len(piece) >= PROOF and piece in text)


def _beginning(text: str, strings: list[String]) -> tuple[str, Place] | None:
    """As much of the text as stands there in deltas saved one by one, or reformatted by a log."""
    found, at, first = [], 0, None
    for string in strings:
        if string.is_file:
            found += [(begun, string.place)] if (begun := string.beginning(text)) else []
        elif (piece := string.text.strip()) and text[at:].lstrip().startswith(piece):
            at, first = text.index(piece, at) + len(piece), first or string.place
    if first and at >= min(PROOF, len(text.rstrip())):
        found.append((text[:at], first))
    return max(found, key=lambda each: len(each[0]), default=None)
