"""Where in a file of unknown format each reply should lie: by its question and its own marks."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from wirewitness.auditor import arguments
from wirewitness.auditor.compare import content
from wirewitness.auditor.conversation import Step
from wirewitness.auditor.marks import PROOF, is_unique, tool_calls
from wirewitness.auditor.searching.haystack import Haystack, Span
from wirewitness.model import Text, ToolCall, ToolResult

_DISTINCT = 5  # In running text, a shorter question may stand anywhere by chance.


class Landmarks:
    """Finding a call's input also takes it: the words of a question prove no reply."""

    def __init__(self, steps: Sequence[Step], haystack: Haystack) -> None:
        self._haystack = haystack
        self.demand = Counter(text for step in steps for text in _said(step))
        self._copies: dict[str, Iterator[Span]] = {}
        self._reached = 0
        self.openings: dict[Step, int] = {}
        points: dict[Step, list[int]] = defaultdict(list)
        for step in steps:
            if inputs := [*self._inputs(step)]:
                self.openings[step] = inputs[-1]
            points[step] = [*inputs[-1:], *self._marks(step)]
        self._points = sorted({point for own in points.values() for point in own})
        self.near: dict[Step, list[Span]] = {}
        latest = [Span(0, self._after(0))]
        for step in steps:  # A call with no landmark lies in the stretch of the one before it.
            latest = self.near[step] = _joined(self._around(step, points[step])) or latest

    def _inputs(self, step: Step) -> Iterator[int]:
        """Where the user's words and the tools' results stand."""
        for part in (part for message in step.prompt.messages for part in message.parts):
            text = part.text.strip() if isinstance(part, Text | ToolResult) else ""
            if text and (span := self._input(text)):
                if not any(text in said for said in _said(step)):
                    self._haystack.take(span)
                yield self._point(span)

    def _input(self, text: str) -> Span | None:
        """The third call that asks a question is the one that its third record stands for."""
        if text in self.demand:
            return None  # It could as well be the model's copy.
        if text not in self._copies:
            records = {string.record_span: string.span for string in self._haystack.equal(text)}
            self._copies[text] = iter(records.values())
        if span := next(self._copies[text], None):
            return span
        return self._in_text(text) if len(text) >= _DISTINCT else None

    def _marks(self, step: Step) -> Iterator[int]:
        """Where the values stand that no other reply has."""
        ids = [step.reply.id or "", *(call.id or "" for call in tool_calls(step.parts))]
        for text in [*ids, *_said(step)]:
            if is_unique(text) and self.demand[text] <= 1:
                own = (each for each in self._haystack.equal(text) if each.may_be_the_models)
                span = next((string.span for string in own), None)
                if span := span or (self._in_text(text) if len(text) >= PROOF else None):
                    yield self._point(span)

    def _in_text(self, text: str) -> Span | None:
        """A text file tells its story in order, so each search begins at the last find."""
        files = self._haystack.files
        rest = Span(self._reached, files[-1].span.end if files else 0)
        span = self._haystack.find(text, rest) if files else None
        if not span or not self._haystack.at(span.start).is_file:
            return None
        self._reached = span.start
        return span

    def _point(self, span: Span) -> int:
        string = self._haystack.at(span.start)
        return span.start if string.is_file else string.record_span.start

    def _around(self, step: Step, own: list[int]) -> Iterator[Span]:
        """To the landmarks on either side of each; nothing of a reply precedes its question."""
        yield from (Span(point, self._after(point)) for point in set(own))
        for point in set(own) - {self.openings.get(step)}:
            index = bisect_left(self._points, point)
            before = self._points[index - 1] if index else 0
            if before not in own:
                yield Span(before, point)

    def _after(self, point: int) -> int:
        index = bisect_right(self._points, point)
        return self._points[index] if index < len(self._points) else len(self._haystack.text)


def _joined(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that touch made one."""
    joined: list[Span] = []
    for span in sorted(spans):
        start = joined.pop().start if joined and joined[-1].end == span.start else span.start
        joined.append(Span(start, span.end))
    return joined


def _said(step: Step) -> Iterator[str]:
    for part in step.parts:
        texts = arguments.leaves(part.arguments) if isinstance(part, ToolCall) else [content(part)]
        yield from filter(None, map(str.strip, texts))
