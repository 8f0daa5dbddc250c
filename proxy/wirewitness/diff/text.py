"""Differences as lines for a terminal. All recorded text in them is made printable."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields, replace

from wirewitness import cache
from wirewitness.basics.text import count, one_line
from wirewitness.basics.units import MISSING
from wirewitness.diff.calls import Diff
from wirewitness.diff.captures import AlignedCalls, Succession
from wirewitness.diff.content import MessageChange, ToolChange
from wirewitness.diff.sections import ReplySizes
from wirewitness.diff.summary import summary
from wirewitness.diff.values import ValueChange
from wirewitness.diff.words import WordRun, spelt_out, word_diff

_SIGNS = {"added": "+", "removed": "-", "changed": "~", "moved": "↕"}
_MARKS = {"added": "{{+{}+}}", "removed": "[-{}-]"}
_CONTEXT = 30  # Characters on each side of a change.
_SPAN = 160  # Characters of a change.
_ROWS = 20  # Lines of a section.
_TOOLS = 3  # Added and removed tools whose definitions are shown.


@dataclass(frozen=True, slots=True)
class Printer:
    """`paint(text, kind)` colours a "heading" or an "added", "removed" or "changed" text."""

    full: bool = False  # Shorten no text and no list.
    paint: Callable[[str, str], str] = lambda text, kind: text

    def calls(self, diff: Diff) -> Iterator[str]:
        yield self.paint(diff.summary, "heading")
        yield from diff.notes
        yield from self._sections(diff)
        yield from self._section("Replies", _replies(*diff.replies))
        if diff.labels and not self.full:
            names = ", ".join(dict.fromkeys(change.path.split(".")[0] for change in diff.labels))
            yield f"\nIds and client details, which no model reads, differ: {one_line(names, 200)}"

    def captures(self, pairs: Sequence[AlignedCalls]) -> Iterator[str]:
        """What one pair has shown is not repeated for the next."""
        yield self.paint(captures_summary(pairs), "heading")
        shown: dict[str, list[object]] = {name: [] for name in _REPEATED}
        for pair in pairs:
            if pair.diff is None:
                yield f"\nOnly in A: call {pair.a}." if pair.a else f"\nOnly in B: call {pair.b}."
                continue
            fresh = _without_shown(pair.diff, shown)
            details = list(self._sections(fresh))
            repeated = not (details or pair.same or replace(pair.diff, inherited=False).same)
            title = self.paint(f"A:{pair.a} and B:{pair.b}.", "heading")
            yield f"\n{title} {summary(pair.diff, 'As above' if repeated else '')}"
            yield from (f"  {line}" for line in details if line)

    def successions(self, calls: Iterable[Succession]) -> Iterator[str]:
        for each in calls:
            if each.side and not each.prefix:
                yield f"Call {each.call} is a side call: {one_line(each.side)}."
            elif each.prefix is None:
                yield f"Call {each.call} starts a conversation."
            elif each.cache:
                yield self.paint(cache.describe(each.cache), "changed")
            else:
                sentence = self.paint(each.prefix.sentence, "changed" if each.prefix.breaks else "")
                yield f"Call {each.call} follows call {each.previous}. {sentence}"

    def _sections(self, diff: Diff) -> Iterator[str]:
        sections = {
            "Endpoint": self._changes(diff.endpoint),
            "Model": self._changes(diff.model),
            "Thinking switches": self._changes(diff.thinking),
            "Sampling": self._changes(diff.sampling),
            "Other settings": self._changes(diff.fields),
            "Headers": map(self._header, diff.headers),
            "System prompt": self._words(diff.system),
            "Tools": self._tools(diff.tools),
            "Messages": (line for change in diff.messages for line in self._message(change)),
            "JSON": self._changes(diff.spelling),
            "Ids and client details": self._changes(diff.labels if self.full else ()),
        }
        for title, lines in sections.items():
            yield from self._section(title, lines)

    def _section(self, title: str, lines: Iterable[str]) -> Iterator[str]:
        if rows := list(lines):
            yield from ("", self.paint(title, "heading"))
        cut = not self.full and len(rows) > _ROWS + 1
        yield from (f"  {row}" for row in (rows[:_ROWS] if cut else rows))
        if cut:
            yield f"  … {len(rows) - _ROWS:,} more lines; --full shows them"

    def _sign(self, kind: str, text: str) -> str:
        return f"{self.paint(_SIGNS[kind], kind)} {text}"

    def _changes(self, changes: Iterable[ValueChange]) -> Iterator[str]:
        for change in changes:
            name = one_line(change.path, 200) or "(all)"
            texts = isinstance(change.a, str) and isinstance(change.b, str)
            if texts and len(change.a) + len(change.b) > _SPAN:
                yield self._sign(change.kind, f"{name}:")
                yield from (f"    {line}" for line in self._words(word_diff(change.a, change.b)))
            else:
                values = change.values(1 << 28 if self.full else 90)
                yield self._sign(change.kind, f"{name}: {values}")

    def _header(self, change: ValueChange) -> str:
        old, new = change.a or [], change.b or []
        spans = [WordRun("removed", it) for it in old if it not in new]
        spans += [WordRun("added", it) for it in new if it not in old]
        values = " ".join(map(self._marked, spans))
        return self._sign(change.kind, f"{one_line(change.path)}: {values}")

    def _tools(self, tools: Sequence[ToolChange]) -> Iterator[str]:
        """Where many tools come or go, only their names are given."""
        few = self.full or sum(tool.kind in ("added", "removed") for tool in tools) <= _TOOLS
        for kind in ("moved",) if few else ("added", "removed", "moved"):
            if names := ", ".join(tool.name for tool in tools if tool.kind == kind):
                yield self._sign(kind, f"{kind}: {self._short(names, 1000)}")
        for tool in tools:
            if tool.kind == "changed" or (few and tool.kind != "moved"):
                yield self._sign(tool.kind, one_line(tool.name))
                yield from (f"    description: {line}" for line in self._words(tool.description))
                yield from (f"    {line}" for line in self._changes(tool.schema + tool.options))

    def _message(self, change: MessageChange) -> Iterator[str]:
        numbers = dict.fromkeys(str(at + 1) for at in (change.a, change.b) if at is not None)
        title = f"{' → '.join(numbers)} {change.role} {change.part.replace('_', ' ')}"
        title = title.replace("tool tool", "tool")
        if change.kind != "changed":
            yield self._sign(change.kind, f"{title}: {self._short(change.text[0].text, 80)}")
        else:
            yield self._sign(change.kind, title)
            yield from (f"    {line}" for line in self._words(change.text))

    def _words(self, spans: Sequence[WordRun]) -> Iterator[str]:
        """Yield a line for each change, or group of close changes, with the words around it."""
        line = ""
        for at, span in enumerate(spans):
            if span.kind != "same":
                line += self._marked(span)
            elif len(span.text) <= 2 * _CONTEXT:
                line += spelt_out(span.text)
                if len(line) > _SPAN:
                    yield line
                    line = ""
            else:
                if line:
                    yield line + spelt_out(span.text[:_CONTEXT]) + "…"
                line = "…" + spelt_out(span.text[-_CONTEXT:]) if at + 1 < len(spans) else ""
        if line:
            yield line

    def _marked(self, span: WordRun) -> str:
        return self.paint(_MARKS[span.kind].format(self._short(span.text, _SPAN)), span.kind)

    def _short(self, text: str, limit: int) -> str:
        if self.full or len(text) <= limit:
            return spelt_out(text)
        return f"{spelt_out(text[:limit])}… ({count(len(text), 'character')})"


_REPEATED = (
    "endpoint",
    "model",
    "thinking",
    "sampling",
    "fields",
    "headers",
    "system",
    "tools",
    "spelling",
)


def _without_shown(diff: Diff, shown: dict[str, list[object]]) -> Diff:
    """Return the sections that no earlier pair had, and note them as shown."""
    seen = {name: () for name in _REPEATED if getattr(diff, name) in shown[name]}
    for name in _REPEATED:
        if name not in seen:
            shown[name] = [*shown[name][-7:], getattr(diff, name)]
    return replace(diff, **seen)  # type: ignore[arg-type]


def _replies(a: ReplySizes | None, b: ReplySizes | None) -> Iterator[str]:
    if a and b:
        for field, *values in zip(fields(ReplySizes), astuple(a), astuple(b), strict=True):
            if field.name == "thinking" or (any(values) and values != ["complete"] * 2):
                old, new = (f"{it:,}" if isinstance(it, int) else it or MISSING for it in values)
                unit = " characters" if field.name in ("thinking", "answer") else ""
                yield f"{field.name.replace('_', ' '):17}{old} → {new}{unit}"


def captures_summary(pairs: Sequence[AlignedCalls]) -> str:
    paired = [pair for pair in pairs if pair.diff]
    differing = sum(not pair.same for pair in paired)
    if not differing and len(paired) == len(pairs):
        return f"The requests are the same in both captures ({count(len(pairs), 'call')})."
    alone = {"A": sum(it.b is None for it in pairs), "B": sum(it.a is None for it in pairs)}
    only = "".join(f"; {count(n, 'call')} only in {side}" for side, n in alone.items() if n)
    return f"The requests differ in {differing:,} of {count(len(paired), 'pair')} of calls{only}."
