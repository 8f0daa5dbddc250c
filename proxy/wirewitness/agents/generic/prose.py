"""Files without fields, such as Markdown. Their turns are what a search for the wire finds."""

import html
import re
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from rapidfuzz.distance import Postfix, Prefix

from wirewitness.agents.generic.unpacking import strings
from wirewitness.agents.generic.wire import DISTINCT
from wirewitness.agents.transcript import Place, Turn, WireCall
from wirewitness.model import Opaque, Part, Refusal, Text, Thinking, ToolCall, text_of

type Extent = tuple[int, int]

_QUOTE = re.compile(r"^[ \t]*(?:> ?)+", re.MULTILINE)
_LINE_END = re.compile(r"[ \t]*(?:\n|$)")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|\n\s*\\?|(.))")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r"}


def _unescape(text: str) -> str:
    def plain(found: re.Match[str]) -> str:
        return chr(int(found[1], 16)) if found[1] else _ESCAPED.get(found[2], found[2] or "")

    return _ESCAPE.sub(plain, text)


# How a text is written in a plain file, a quotation, a page, a table, and a log or YAML.
_DECODINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda text: _QUOTE.sub("", text),
    html.unescape,
    lambda text: text.replace('""', '"').replace("''", "'"),
    _unescape,
)


def search(path: Path, text: str, calls: Sequence[WireCall]) -> list[Turn]:
    """Search a text under each decoding, and return the turns of the one that finds most."""
    text = text.replace("\r\n", "\n")
    decodings = dict.fromkeys(decode(text) for decode in _DECODINGS)
    searches = (_Search(path, decoded, calls) for decoded in decodings)
    return max(searches, key=lambda each: each.whole).turns


class _Search:
    """Finds the calls from the last to the first, as a file may begin with earlier runs.

    White space is ignored by searching the file's words with one space between them. Each call
    is sought only before the next one, and a part that is changed only in the gaps left over.
    """

    def __init__(self, path: Path, text: str, calls: Sequence[WireCall]) -> None:
        self.whole = 0  # Characters of the wire that were found unchanged.
        self._path, self._text = path, text
        self._starts = array("L", (word.start() for word in re.finditer(r"\S+", text)))
        self._flat = _flat(text)
        self._flat_starts = array("L", [0])
        self._flat_starts.extend(space.end() for space in re.finditer(" ", self._flat))
        self._line_starts = array("L", accumulate(len(line) + 1 for line in text.split("\n")))
        self._end = len(self._flat)
        self._taken: list[Extent] = []
        self._calls = calls
        self._last_saved = self._last_saved_replies()
        found = [turn for index in reversed(range(len(calls))) for turn in self._call(index)]
        self.turns = found[::-1]

    def _last_saved_replies(self) -> list[str]:
        """For each call, the text of the latest reply before it that the file has whole."""
        texts, at = [""], 0
        for call in self._calls:
            said = _flat(text_of(call.reply.parts))
            found = self._flat.find(said, at) if len(said) >= DISTINCT else -1
            texts.append(said if found >= 0 else texts[-1])
            at = max(at, found)
        return texts

    def _call(self, index: int) -> Iterator[Turn]:
        """The reply and then the question, if they are there."""
        call, self._taken = self._calls[index], []
        question = self._question(call)
        start = question[1] if question else 0
        spans = self._reply(call.reply.parts, start)
        if spans:
            parts = [
                part for _, found in sorted(spans.values(), key=lambda s: s[0]) for part in found
            ]
            yield Turn("assistant", tuple(parts), self._place(min(self._taken)[0]))
            self._end = min(self._taken)[0]
        if question and not self._is_an_earlier_calls(question, index):
            yield Turn("user", (Text(self._saved(question)),), self._place(question[0]))
            self._end = question[0]

    def _is_an_earlier_calls(self, question: Extent, index: int) -> bool:
        """Whether what looks like this call's question comes before an earlier call's reply.

        A call for a summary quotes the conversation, and after a token limit an agent may ask the
        same again. To take those words for its question would skip the turns that follow them.
        """
        said = self._last_saved[index]
        if index and self._calls[index - 1].inputs == self._calls[index].inputs:
            said = _flat(text_of(self._calls[index - 1].reply.parts))
        found = self._free(said, max(0, question[1] - len(said)), self._end)
        return found is not None

    def _question(self, call: WireCall) -> Extent | None:
        """Find the user's last words where they end a line, which tells them from a quotation."""
        asked = [message for message in call.inputs if message.role == "user"]
        text = text_of(asked[-1].parts).strip() if asked else ""
        whole = _flat(text)
        # Agents add words of their own after the user's, in a new paragraph, or before them.
        for wanted in dict.fromkeys((whole, _flat(text.partition("\n\n")[0]), whole[-DISTINCT:])):
            for start, end in self._occurrences(wanted, 0, self._end, len(wanted) != DISTINCT):
                ends_line = _LINE_END.match(self._text, self._offset(end - 1) + 1)
                if ends_line and not self._is_quoted(wanted, call):
                    before = self._flat[max(0, end - len(whole)) : end]
                    return min(start, end - Postfix.similarity(whole, before)), end
        return None

    def _is_quoted(self, question: str, call: WireCall) -> bool:
        texts = (part.text for part in call.reply.parts if isinstance(part, Text | Thinking))
        return any(_flat(line).endswith(question) for text in texts for line in text.split("\n"))

    def _reply(self, parts: Sequence[Part], start: int) -> dict[int, tuple[Extent, list[Part]]]:
        """Find a reply's parts, by index. The longest go first, so none is found inside another."""
        texts = {index: _flat(_content(part)) for index, part in enumerate(parts)}
        ordered = sorted(filter(texts.get, texts), key=lambda index: -len(texts[index]))
        found: dict[int, tuple[Extent, list[Part]]] = {}
        for find in (self._unchanged, self._changed):
            for index in ordered:
                if index not in found and (span := find(texts[index], start)):
                    self._taken.append(span)
                    found[index] = span, self._parts(parts[index], span)
        for index, part in enumerate(parts):
            if isinstance(part, ToolCall) and (span := self._free(part.name, start, self._end)):
                self._taken.append(span)
                found[index] = span, [self._tool_call(part, span)]
        return found

    def _unchanged(self, text: str, start: int) -> Extent | None:
        span = self._free(text, start, self._end)
        self.whole += len(text) if span else 0
        return span

    def _changed(self, text: str, start: int) -> Extent | None:
        """Find a damaged text by its two ends, or by as much as matches from one of them."""
        if len(text) <= DISTINCT:
            return None
        head = self._free(text[:DISTINCT], start, self._end, whole_words=False)
        if text[:DISTINCT] in text[1:]:  # It repeats its opening, so the last may not be the start.
            earlier = head and self._free(text[:DISTINCT], start, head[0], whole_words=False)
            head = earlier or head
        after = head[0] if head else start
        stop = min((span[0] for span in self._taken if head and span[0] > after), default=self._end)
        tail = self._free(text[-DISTINCT:], after, stop, whole_words=False)
        if head and tail:
            return head[0], tail[1]
        if head:
            return head[0], head[0] + Prefix.similarity(text, self._flat[head[0] : stop])
        if tail:
            before = self._flat[max(0, tail[1] - len(text)) : tail[1]]
            return tail[1] - Postfix.similarity(text, before), tail[1]
        return None

    def _tool_call(self, call: ToolCall, name: Extent) -> ToolCall:
        """The call with those of its arguments whose values follow its name."""
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        kept = {
            key: value
            for key, value in arguments.items()
            if all(
                self._free(_flat(text), name[1], self._end)
                for text in strings(value)
                if text.strip()
            )
        }
        return ToolCall(None, call.name, kept)

    def _free(self, text: str, start: int, end: int, whole_words: bool = True) -> Extent | None:
        """The last place of a text that no other part has taken."""
        for span in self._occurrences(text, start, end, whole_words):
            if all(span[1] <= taken[0] or taken[1] <= span[0] for taken in self._taken):
                return span
        return None

    def _occurrences(
        self, text: str, start: int, end: int, whole_words: bool = True
    ) -> Iterator[Extent]:
        while text and (at := self._flat.rfind(text, start, end)) >= 0:
            stop = at + len(text)
            if not whole_words or not (self._splits_word(at) or self._splits_word(stop)):
                yield at, stop
            end = stop - 1

    def _splits_word(self, at: int) -> bool:
        pair = self._flat[max(0, at - 1) : at + 1]
        return len(pair) == 2 and pair.isascii() and pair.isalnum()

    def _parts(self, sent: Part, span: Extent) -> list[Part]:
        """The saved form of a part. A text that was only rewrapped gives a part for each line."""
        saved = self._saved(span)
        if isinstance(sent, Opaque):
            return [replace(sent, data=saved)]
        assert isinstance(sent, Text | Thinking | Refusal)
        is_rewrapped = saved != sent.text.strip() and _flat(saved) == _flat(sent.text)
        return [
            replace(sent, text=line) for line in (saved.split("\n") if is_rewrapped else [saved])
        ]

    def _saved(self, span: Extent) -> str:
        return self._text[self._offset(span[0]) : self._offset(span[1] - 1) + 1].strip()

    def _offset(self, at: int) -> int:
        """Where a character of the flat text stands in the file."""
        word = bisect_right(self._flat_starts, at) - 1
        return self._starts[word] + at - self._flat_starts[word]

    def _place(self, at: int) -> Place:
        return Place(self._path, bisect_right(self._line_starts, self._offset(at)) + 1)


def _flat(text: str) -> str:
    return " ".join(text.split())


def _content(part: Part) -> str:
    if isinstance(part, Opaque):
        return part.data
    return part.text if isinstance(part, Text | Thinking | Refusal) else ""
