"""What crossed the wire, indexed so that a saved value is looked up in constant time."""

import html
import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import orjson

from wirewitness.agents.generic.names import Meaning
from wirewitness.agents.generic.unpacking import json_in
from wirewitness.agents.transcript import WireCall
from wirewitness.basics.jsonio import Json
from wirewitness.model import Media, Opaque, Part, Refusal, Text, Thinking, ToolCall, ToolResult

DISTINCT = 12  # Characters. A shorter string can stand in a file by chance.
SEPARATORS = ("", "\n", "\n\n")  # What formats put between the pieces of one text.

_EDGE = 80  # Characters at each end of a text in which DISTINCT different letters are sought.
HEADING = re.compile(r"^\*\*(.+?)\*\*", re.MULTILINE)
_WRAPPER = re.compile(r"</?[\w-]+(?: [^<>\n]*)?>|\n\n")
_NOT_ALNUM = bytes(code for code in range(128) if not chr(code).isalnum())
_NOT_LETTERS = re.compile(r"[\W_]+")


@dataclass(eq=False, slots=True)
class Value:
    """One thing that crossed the wire. `calls` has an index for each time that it did."""

    meaning: Meaning
    text: str
    calls: list[int] = field(default_factory=list)
    signature: bool = False

    @property
    def is_json(self) -> bool:
        return self.text.startswith(("{", "["))


type Values = tuple[Value, ...]


class WireValues:
    """The values of a run's calls, with an index for each way in which a saved one may match."""

    def __init__(self, calls: Sequence[WireCall]) -> None:
        self.calls = calls
        self.values: dict[tuple[Meaning, str], Value] = {}
        self._exact: dict[str, Values] = {}
        self._similar: dict[str, Values] = {}
        self._structures: dict[bytes, Values] = {}
        self._outlines: dict[frozenset[str], Values] = {}
        self._squeezed: dict[str, str] = {}
        for index, call in enumerate(calls):
            self._add_call(index, call)
        self._in_order = sorted(self._squeezed)

    def exact(self, text: str) -> Values:
        """The values that this string is, but for white space at its ends."""
        return self._exact.get(text.strip(), ())

    def of_part(self, part: Part) -> Values:
        """The parts of replies that a saved part is."""
        match part:
            case ToolCall():
                values = self.structure(part.arguments)
            case Opaque():
                values = self.exact(standard_base64(part.data))
            case Text() | Thinking():
                values = self.exact(part.text)
            case _:
                values = ()
        return tuple(each for each in values if each.meaning in (part.kind, "arguments"))

    def similar(self, text: str) -> Values:
        """The values that this string begins or ends like."""
        if len(text) >= DISTINCT:
            for key in _edges(text):
                if values := self._similar.get(key):
                    return values
        return ()

    def structure(self, value: Json) -> Values:
        """The values whose JSON this object or array is, in any order of keys."""
        if _outline(value) in self._outlines:
            return self._structures.get(_canonical(value), ())
        return ()

    def with_keys_of(self, value: dict[str, Json]) -> Values:
        """Values in JSON that have the same keys as this object."""
        return self._outlines.get(frozenset(value), ())

    def begins(self, squeezed: str) -> bool:
        """Whether a reply's text begins so, white space aside."""
        at = bisect_left(self._in_order, squeezed)
        return at < len(self._in_order) and self._in_order[at].startswith(squeezed)

    def spelling(self, squeezed: str) -> str | None:
        """The reply's text that is this one, white space aside."""
        return self._squeezed.get(squeezed)

    def _add_call(self, index: int, call: WireCall) -> None:
        for message in call.inputs:
            for part in message.parts:
                self._add_input(index, part, message.role)
        if call.reply.id:
            self._add(index, "reply id", call.reply.id)
        self._add_words(index, "thinking", _texts(call.reply.parts, Thinking))
        self._add_words(index, "text", _texts(call.reply.parts, Text, Refusal))
        for part in call.reply.parts:
            if isinstance(part, Opaque) and part.data:
                value = self._add_content(index, "opaque", part.data)
                value.signature = part.signature
                _index(self._exact, standard_base64(part.data), (value,))
            elif isinstance(part, ToolCall):
                self._add_tool_call(index, part)

    def _add_input(self, index: int, part: Part, role: str) -> None:
        if isinstance(part, ToolResult):
            self._add_content(index, "result", part.text)
            if part.id and ("call id", part.id) not in self.values:
                self._add(index, "call id", part.id)
        elif isinstance(part, Media):
            self._add(index, "media", part.data)
        elif isinstance(part, Text) and role == "user":
            value = self._add_content(index, "user", part.text)
            # Agents wrap the user's words in tags and add paragraphs of their own.
            for section in _WRAPPER.split(part.text):
                self._add_edges(section.strip(), (value,))

    def _add_words(self, index: int, meaning: Meaning, blocks: list[str]) -> None:
        """Index a reply's blocks of one kind both apart and joined, as either may be saved."""
        values = tuple(self._add_content(index, meaning, block) for block in blocks)
        for block in blocks:
            self._squeezed[squeeze(block)] = block
        if len(blocks) > 1:
            self._squeezed[squeeze("".join(blocks))] = "".join(blocks)
            for separator in SEPARATORS:
                _index(self._exact, separator.join(blocks).strip(), values)
        if meaning == "thinking":
            for value in values:
                self._add_sections(index, value)

    def _add_sections(self, index: int, thinking: Value) -> None:
        """Index the bold headings in a summary of thinking, which some formats save separately."""
        if thinking.text.startswith("**"):
            sections = HEADING.split(thinking.text)[1:]
            for heading, body in zip(sections[::2], sections[1::2], strict=True):
                self._add(index, "heading", heading)
                _index(self._exact, body.strip(), (thinking,))

    def _add_tool_call(self, index: int, call: ToolCall) -> None:
        self._add(index, "tool", call.name)
        if call.id:
            self._add(index, "call id", call.id)
        if call.arguments:
            value = self._add(index, "arguments", _canonical(call.arguments).decode())
            self._add_structure(call.arguments, value)
        elif call.arguments is None and call.raw:
            self._add_content(index, "arguments", call.raw)

    def _add_content(self, index: int, meaning: Meaning, text: str) -> Value:
        value = self._add(index, meaning, text)
        if len(value.calls) == 1:
            self._add_edges(value.text, (value,))
            if structure := json_in(value.text):
                self._add_structure(structure, value)
        return value

    def _add(self, index: int, meaning: Meaning, text: str) -> Value:
        text = text.strip()
        if not (value := self.values.get((meaning, text))):
            value = self.values[meaning, text] = Value(meaning, text)
            _index(self._exact, text, (value,))
        value.calls.append(index)
        return value

    def _add_edges(self, text: str, values: Values) -> None:
        for key in _edges(text):
            _index(self._similar, key, values)

    def _add_structure(self, structure: Json, value: Value) -> None:
        if outline := _outline(structure):
            _index(self._structures, _canonical(structure), (value,))
            _index(self._outlines, outline, (value,))


def _index[Key](index: dict[Key, Values], key: Key, values: Values) -> None:
    """Add values to an index, unless it has some of the same meaning under that key."""
    if key:
        filed = index.get(key, ())
        if not filed or all(each.meaning != values[0].meaning for each in filed):
            index[key] = filed + values


def _texts(parts: Iterable[Part], *kinds: type[Thinking | Text | Refusal]) -> list[str]:
    return [part.text for part in parts if isinstance(part, kinds) and part.text.strip()]


def _edges(text: str) -> Iterable[str]:
    """The first different letters of a text, and then its last ones.

    One of the two survives whatever usually befalls a text: a cut at either end, a wrapper at
    one, a hole in the middle, doubled pieces, lost spaces or a wrong encoding.
    """
    for edge in (text[:_EDGE], text[: -_EDGE - 1 : -1]):
        plain = edge.encode("ascii", "ignore").translate(None, _NOT_ALNUM)
        letters = bytes(dict.fromkeys(plain)).decode()
        if len(letters) < DISTINCT:
            letters = "".join(dict.fromkeys(letters_of(edge)))
        if len(letters) >= DISTINCT:
            yield letters[:DISTINCT]


def _outline(value: Json) -> frozenset[str] | None:
    """The keys of an object, or of the first object in an array: a cheap test before the full."""
    first = value[0] if isinstance(value, list) and value else value
    return frozenset(first) if isinstance(first, dict) else None


def _canonical(value: Json) -> bytes:
    try:
        return orjson.dumps(value, float, orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return ascii(value).encode()


def standard_base64(data: str) -> str:
    return data.replace("-", "+").replace("_", "/").rstrip("=")


def squeeze(text: str) -> str:
    return "".join(text.split())


def letters_of(text: str) -> str:
    """What is left of a text however it is quoted, wrapped or marked up."""
    return _NOT_LETTERS.sub("", text)


def unescaped(text: str) -> str:
    """A text that was stored for a web page or with Windows line ends, as it was before."""
    return html.unescape(text).replace("\r\n", "\n")
