"""Looking for a reply's parts among strings whose format we don't know."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

from wirewitness.agents.transcript import Place, Turn
from wirewitness.auditor.compare import content
from wirewitness.auditor.conversation import Step
from wirewitness.auditor.marks import PROOF, is_unique
from wirewitness.auditor.searching.calls import find_call
from wirewitness.auditor.searching.haystack import Haystack, Kept, Span, String
from wirewitness.auditor.searching.identity import is_this_run
from wirewitness.auditor.searching.landmarks import Landmarks
from wirewitness.auditor.searching.remains import Page, Remains, in_pieces, lines_of, remains
from wirewitness.model import Opaque, Part, Refusal, Text, Thinking, ToolCall

type Wanted = tuple[Step, int, Part]


class Search:
    """What some records hold of each reply. A part is sought near its reply first."""

    def __init__(self, steps: Sequence[Step], haystack: Haystack) -> None:
        self._steps, self._haystack = steps, haystack
        self._landmarks = Landmarks(steps, haystack)
        self._found: dict[Step, dict[int, Kept]] = defaultdict(dict)
        self._copies: dict[str, Iterator[String]] = {}
        self._wanted = _longest_first(steps)
        texts = [each for each in self._wanted if not isinstance(each[2], ToolCall)]
        calls = [each for each in self._wanted if isinstance(each[2], ToolCall)]
        long = [each for each in texts if len(content(each[2]).strip()) >= PROOF]
        self._look(long, self._nearby, self._anywhere, self._in_pieces)
        self._look(texts[len(long) :], self._nearby, self._anywhere, self._in_pieces)
        self._look(texts, self._remains)
        self._look(calls, self._call_nearby, self._call_anywhere)

    def _look(self, wanted: list[Wanted], *ways: Callable[[Step, Any], Kept | None]) -> None:
        """Every part has its turn with one way of looking, before any has with the next."""
        for way, (step, index, part) in product(ways, wanted):
            if index not in self._found[step] and (kept := way(step, part)):
                self._found[step][index] = kept

    def turns(self) -> dict[Step, Turn]:
        """Nothing, if the records are of another run."""
        found = self._found.items() if self._is_this_run() else ()
        return {step: self._turn(parts) for step, parts in found if parts}

    def shows_call(self, step: Step) -> bool:
        """Whether the reply's id is there, or its question with nothing of the model's after it."""
        if is_unique(step.reply.id or "") and self._haystack.equal(step.reply.id or ""):
            return True
        opening = self._landmarks.openings.get(step)
        return bool(step.asked) and opening is not None and self._last_word < opening

    @cached_property
    def _last_word(self) -> int:
        own = (s for s in reversed(self._haystack.strings) if s.may_be_the_models)
        return next((s.span.end for s in own if s.text != s.record.role), -1)

    def _turn(self, found: dict[int, Kept]) -> Turn:
        ordered = [found[index] for index in sorted(found)]
        place = self._haystack.place(ordered[0].position)
        return Turn("assistant", tuple(kept.part for kept in ordered), place)

    def _nearby(self, step: Step, part: Part) -> Kept | None:
        hits = (self._claim(part, span) for span in self._landmarks.near[step])
        return next(filter(None, hits), None)

    def _anywhere(self, _step: Step, part: Part) -> Kept | None:
        """Words that are short or shared count only as a whole string, in this run's records."""
        text, haystack = content(part).strip(), self._haystack
        if len(text) < PROOF or self._landmarks.demand[text] > 1:
            string = self._free_string(text)
            return self._claim(part, string.span) if string else None
        return self._claim(part, haystack.everywhere)

    @cached_property
    def _beginning(self) -> int:
        """A resumed log has older turns before its first question."""
        in_order = any(self._found.values())
        return min(self._landmarks.openings.values(), default=0) if in_order else 0

    @cached_property
    def _pages(self) -> list[tuple[String, Page]]:
        haystack = self._haystack
        return [(file, Page(haystack.free_text(file.span))) for file in haystack.files]

    def _claim(self, part: Part, within: Span) -> Kept | None:
        """Take an occurrence, with the copies that a format keeps beside it."""
        text, haystack = content(part), self._haystack
        if not (span := haystack.find(text, within)):
            return None
        string = haystack.at(span.start)
        haystack.take(span)
        if len(text) >= PROOF and self._landmarks.demand[text.strip()] == 1:
            copies = [haystack.find(text, within)] if string.is_file else []
            copies += (other.span for other in haystack.equal(text))
        else:
            beside = haystack.within(string.record_span) if string.record.role else []
            copies = [other.span for other in beside if other.text == string.text == text]
        for copy in filter(None, copies):
            haystack.take(copy)
        return Kept(_with_content(part, text * 2) if string.text == text * 2 else part, span.start)

    def _in_pieces(self, step: Step, part: Part) -> Kept | None:
        text, haystack = content(part), self._haystack
        found = in_pieces(text, haystack, self._landmarks.near[step])
        if not found and self._landmarks.demand[text.strip()] == 1:
            shown = (file.span for file, page in self._pages if page.shows(text))
            found = next((Remains(text, lines_of(text, haystack, span)) for span in shown), None)
        return self._take(part, found) if found else None

    def _remains(self, step: Step, part: Part) -> Kept | None:
        found = remains(content(part), self._haystack, self._landmarks.near[step])
        return self._take(_with_content(part, found.text), found) if found else None

    def _take(self, part: Part, found: Remains) -> Kept:
        for span in found.spans:
            self._haystack.take(span)
        return Kept(part, found.spans[0].start)

    def _call_nearby(self, step: Step, call: ToolCall) -> Kept | None:
        own = (s for s in self._haystack.equal(call.id or "") if s.may_be_the_models)
        named = [string.record_span for string in own] if is_unique(call.id or "") else []
        return find_call(call, self._haystack, [*named, *self._landmarks.near[step]])

    def _call_anywhere(self, _step: Step, call: ToolCall) -> Kept | None:
        """A file may keep its tool calls apart from the replies, in a table of their own."""
        name = self._free_string(call.name)
        return find_call(call, self._haystack, [name.record_span]) if name else None

    def _free_string(self, text: str) -> String | None:
        """The next of this run's strings that is this text and nothing more."""
        left = self._copies.setdefault(text, iter(self._haystack.equal(text)))
        own = (string for string in left if string.span.start >= self._beginning)
        return next((string for string in own if self._haystack.is_free(string.span)), None)

    def _is_this_run(self) -> bool:
        found = [(part, self._found[step].get(index)) for step, index, part in self._wanted]
        return is_this_run(self._steps, found, self._haystack, self._beginning)


def _longest_first(steps: Sequence[Step]) -> list[Wanted]:
    """In this order, a short reply is not found inside another one."""
    parts = ((step, *each) for step in steps for each in enumerate(step.parts))
    said = (each for each in parts if content(each[2]).strip())
    return sorted(said, key=lambda each: -len(content(each[2]).strip()))


def take(part: Part, haystack: Haystack) -> Place | None:
    """Claim one occurrence of a whole part, anywhere."""
    if isinstance(part, ToolCall):
        kept = find_call(part, haystack, [haystack.everywhere])
        return haystack.place(kept.position) if kept and kept.part == part else None
    if span := haystack.find(content(part), haystack.everywhere):
        haystack.take(span)
    return span and haystack.place(span.start)


def _with_content(part: Part, text: str) -> Part:
    if isinstance(part, Opaque):
        return replace(part, data=text)
    return replace(part, text=text) if isinstance(part, Thinking | Text | Refusal) else part
