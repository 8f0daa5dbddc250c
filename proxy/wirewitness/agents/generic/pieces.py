"""The second pass: the values at a copy's addresses, as parts in the order in which they stand."""

import base64
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from wirewitness.agents.generic import markup, names
from wirewitness.agents.generic.addresses import ITEM, Address, Format
from wirewitness.agents.generic.copies import LearnedCopy
from wirewitness.agents.generic.details import ReplyDetails, details_of, id_of, parent_of, thread_of
from wirewitness.agents.generic.meanings import beside
from wirewitness.agents.generic.names import LABELS, WORDS_OF, Meaning, Speaker
from wirewitness.agents.generic.unpacking import Unopened, json_in, unpack
from wirewitness.agents.generic.wire import Value, WireValues, standard_base64, unescaped
from wirewitness.agents.transcript import Place
from wirewitness.agents.values import as_text, label, tool_call
from wirewitness.basics.jsonio import Json
from wirewitness.model import Media, Opaque, Part, Text, Thinking, ToolCall, ToolResult

# The fields of one object have no order, so they are given in the one in which they came about.
_ORDER = (
    "system", "user", "media", "heading", "thinking", "opaque", "text", None, "arguments",
    "signature of a block", "result", "media of a result",
)  # fmt: skip
_DATA_URL = re.compile(r"data:([^,;]*)[^,]*,")


@dataclass(slots=True, eq=False)
class Piece:
    """A part, with what the format and the wire show of it."""

    meaning: Meaning | None  # None where we cannot tell whose words they are.
    part: Part
    address: Address
    value: Value | None = None  # What it is on the wire, if it is unchanged.
    message: "SavedMessage | None" = None


@dataclass(slots=True, eq=False)
class SavedMessage:
    """A saved object that holds pieces. It may be a whole turn, a part of one, or several."""

    address: Address
    place: Place
    pieces: list[Piece]
    details: ReplyDetails
    id: str | None  # The format's own.
    response_id: str | None
    parent: str | None  # The id of the message in another table that it is a part of.
    thread: str
    array: object  # Is the same for the messages of one array, and None for a whole record.

    def has(self, meaning: Meaning) -> bool:
        return any(piece.meaning == meaning for piece in self.pieces)


@dataclass(slots=True)
class _Contents:
    """What lies in and under a value."""

    pieces: list[Piece] = field(default_factory=list)
    labels: dict[Meaning, str] = field(default_factory=dict)
    messages: list[SavedMessage] = field(default_factory=list)
    is_reply: bool = False
    id: str | None = None  # That of the innermost object that holds the pieces.


class Extractor:
    """Reads the messages of one copy from one source.

    It descends each record along the addresses that lead to something of the copy. On the way back
    up, a value becomes a piece, a tool call takes the name and id that stand nearest to it, and an
    object at a message's address collects the pieces below it.
    """

    def __init__(
        self, format: Format, copy: LearnedCopy, wire: WireValues, speakers: Mapping[str, Speaker]
    ) -> None:
        self._format, self._wire, self._speakers = format, wire, speakers
        self._spare = {each for each in copy.spare if each.source is format.source}
        self._content = self._spare | {each for each in copy.main if each.source is format.source}
        self._replying = _replying(format.root, self._content, copy)
        self._messages = _messages(self._content) | {each.message for each in self._replying}
        tree = list(format.root.tree())
        self._labels = {each for each in tree if each.meanings and each.meanings[0] in LABELS}
        self._callers = {each for each in self._labels if self._names_a_call(each)}
        wanted = self._content | self._messages | self._labels | self._replying
        self._wanted = {step for each in wanted for step in each.path}
        self._place = Place(format.source.pattern)
        self._record: Json = None
        self._steps: list[str | int] = []
        self._thread = ""
        self._array: object = None

    def messages(self) -> Iterator[SavedMessage]:
        for place, record in self._format.source:
            if not isinstance(record, str):
                self._place, self._record = place, record
                self._steps, self._thread, self._array = [], "", None
                yield from self._read(self._format.root, record).messages

    def _names_a_call(self, address: Address) -> bool:
        """Whether a tool's name stands for a call even where no arguments are saved beside it."""
        if address.meanings != ("tool",) or not any(map(address.is_within, self._messages)):
            return False
        if any(each in self._content for each in beside(address, "arguments")):
            return True
        has_calls = any("arguments" in each.meanings for each in self._content)
        if has_calls or address.voice_of not in ("assistant", None):
            return False
        has_result = any(beside(address, "result"))
        has_id = any(each.found for each in beside(address, "call id"))
        return names.names_call(address.context) or (has_id and not has_result)

    def _read(self, address: Address, value: Json) -> _Contents:
        if isinstance(value, str):
            return self._string(address, value)
        if isinstance(value, bytes):
            return self._read(address, _opened(value))
        if address in self._content and (piece := self._structure(address, value)):
            return self._alone(address, piece)
        if isinstance(value, dict):
            return self._object(address, value)
        return self._elements(address, value) if isinstance(value, list) else _Contents()

    def _string(self, address: Address, text: str) -> _Contents:
        if address in self._labels:
            return _Contents(labels={self._label(address, text): text} if text else {})
        if (
            address.children
            and not self._is_whole(address, text)
            and (inner := json_in(text)) is not None
        ):
            reading = self._read(address, inner)
            has_parts = reading.pieces or reading.messages or reading.labels or reading.is_reply
            is_output = address.meanings == ("result",) and self._only_spare(reading)
            if (has_parts or isinstance(inner, list)) and not is_output:
                return reading
        piece = self._words(address, text) if address in self._content else None
        if piece and piece.meaning == "text" and not piece.value and address.has_markup:
            return self._alone(address, *self._segments(address, text))
        return self._alone(address, piece) if piece else _Contents()

    def _is_whole(self, address: Address, text: str) -> bool:
        """Whether a string is a part as it stands, even if it spells JSON."""
        is_part = address.meanings == ("arguments",) or bool(self._wire.exact(text))
        return is_part and address in self._content

    def _segments(self, address: Address, text: str) -> Iterator[Piece]:
        for meaning, part in markup.split(text, self._wire):
            yield Piece(meaning, part, address, next(iter(self._wire.of_part(part)), None))

    def _only_spare(self, reading: _Contents) -> bool:
        return all(piece.address in self._spare for piece in reading.pieces)

    def _label(self, address: Address, text: str) -> Meaning:
        """Which label a string is, where an address holds several kinds, such as ids and names."""
        if len(address.meanings) > 1:
            for value in self._wire.exact(text):
                if value.meaning in address.meanings:
                    return value.meaning
        return address.meanings[0]

    def _alone(self, address: Address, *pieces: Piece) -> _Contents:
        """Wrap the pieces of a single value, which may be a whole message by itself."""
        reading = _Contents(list(pieces))
        if address in self._messages:
            self._close(address, {}, reading)
        return reading

    def _elements(self, address: Address, values: list[Json]) -> _Contents:
        reading = _Contents()
        item = address.children.get(ITEM)
        if item and item in self._wanted:
            outer, self._array = self._array, object()
            for index, value in enumerate(values):
                self._steps.append(index)
                inner = self._read(item, value)
                self._steps.pop()
                reading.pieces += inner.pieces
                reading.messages += inner.messages
            self._array = outer
        return reading

    def _object(self, address: Address, value: dict[str, Json]) -> _Contents:
        tags, steps = self._format.layout(value)
        holder = address.children.get(tags)
        if not holder or holder not in self._wanted:
            return _Contents()
        outer, self._thread = self._thread, thread_of(value) or self._thread
        reading, fields = _Contents(is_reply=holder in self._replying), []
        for step, (key, item) in zip(steps, value.items(), strict=True):
            child = holder.children.get(step)
            if child and child in self._wanted:
                self._steps.append(key)
                inner = self._read(child, item)
                self._steps.pop()
                if step != ITEM and inner.labels:
                    reading.labels = inner.labels | reading.labels
                reading.is_reply |= inner.is_reply
                reading.id = reading.id or inner.id
                if inner.pieces or inner.messages:
                    fields.append((step, inner))
        if len(fields) > 1 and ITEM not in steps:
            is_block = not holder.voice or holder.voice.item is not holder.item
            kinds = {_kind(inner) for _, inner in fields}
            fields.sort(key=lambda each: _rank(_kind(each[1]), kinds, is_block))
        for _, inner in fields:
            reading.pieces += inner.pieces
            reading.messages += inner.messages
        self._complete(holder, value, reading)
        if reading.pieces and (len(fields) > 1 or not reading.id):
            reading.id = id_of(value) or reading.id
        if holder in self._messages:
            self._close(holder, value, reading)
        self._thread = outer
        return reading

    def _complete(self, holder: Address, value: dict[str, Json], reading: _Contents) -> None:
        """Give the calls and results in an object the name and the id that stand nearest."""
        id, name = reading.labels.get("call id"), reading.labels.get("tool")
        if name and not reading.pieces:
            callers = (each for each in holder.children.values() if each in self._callers)
            if caller := next(callers, None):
                reading.pieces.append(Piece("arguments", ToolCall(None, "", {}), caller))
        for piece in reading.pieces:
            part = piece.part
            if isinstance(part, ToolCall) and piece.address.item is holder.item:
                called = part.name or name or self._tool_in_names(holder, piece.address)
                piece.part = ToolCall(part.id or id, called, part.arguments, part.raw)
                if not part.id and id:
                    piece.value = self._wire.values.get(("call id", id), piece.value)
            elif isinstance(part, ToolResult) and not part.id and (id or name):
                piece.part = ToolResult(id, part.text, part.name or name, _is_error(value))
            elif isinstance(part, Text) and (phase := label(value.get("phase"))):
                piece.part = replace(part, phase=phase)

    def _tool_in_names(self, holder: Address, arguments: Address) -> str:
        """Find the tool's name in a tag or a key, as in "tool-read_file" or {"read_file": …}."""
        for text in (*holder.labels, arguments.key):
            for name in (text, text.partition("-")[2]):
                if ("tool", name) in self._wire.values:
                    return name
        return ""

    def _close(self, address: Address, value: dict[str, Json], reading: _Contents) -> None:
        """Make a message of the pieces that no message inside this one has taken."""
        pieces = self._without_spares(reading.pieces)
        if pieces or (reading.is_reply and not reading.messages):
            message = SavedMessage(
                address=address,
                place=self._here(),
                pieces=pieces,
                details=details_of(value),
                id=reading.id,
                response_id=reading.labels.get("reply id"),
                parent=parent_of(self._record),
                thread=self._thread,
                array=self._array,
            )
            for piece in pieces:
                piece.message = message
            is_question = bool(pieces) and pieces[0].meaning in ("system", "user")
            reading.messages.insert(0 if is_question else len(reading.messages), message)
        reading.pieces, reading.is_reply = [], False

    def _without_spares(self, pieces: list[Piece]) -> list[Piece]:
        """Drop the pieces from spare addresses, except for kinds that the message would lack."""
        used: dict[Meaning | None, Address | None] = {
            piece.meaning: None for piece in pieces if piece.address not in self._spare
        }
        return [
            piece
            for piece in pieces
            if piece.address not in self._spare
            or (piece.meaning == "opaque" and not piece.value and not piece.address.found)
            or _is_same_field(used.setdefault(piece.meaning, piece.address), piece.address)
        ]

    def _here(self) -> Place:
        """The place of the present value: its line or, in a single document, its path."""
        if not self._steps or self._place.line not in (None, 1):
            return self._place
        path = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in self._steps)
        return Place(self._place.path, row=f"{self._place.row or ''}{path}".lstrip("."))

    def _structure(self, address: Address, value: Json) -> Piece | None:
        """Read an object or array that is itself a part, such as a call's arguments."""
        if not isinstance(value, dict | list):
            return None
        known = self._wire.structure(value)
        same = next((each for each in known if each.meaning in address.meanings), None)
        if address.meanings == ("arguments",) or (same and same.meaning == "arguments"):
            return Piece("arguments", tool_call(None, "", value), address, same)
        if same:  # Parsed JSON has no spelling of its own that could differ from the wire's.
            return self._words(address, same.text)
        if address.meanings == ("result",) and not address.has_plain_strings and address.found:
            return self._words(address, as_text(value))
        return None

    def _words(self, address: Address, text: str) -> Piece | None:
        if not text and address.meanings not in (("result",), ("arguments",)):
            return None
        if address.is_escaped and not self._wire.exact(text):
            text = unescaped(text)
        meaning, value = self._meaning_of(address, text)
        if meaning == "opaque" and not value and (names.is_word_like(text) or json_in(text)):
            return None  # Such as "thinkingSignature": "reasoning_content".
        return Piece(meaning, part_of(meaning, text, address, value), address, value)

    def _meaning_of(self, address: Address, text: str) -> tuple[Meaning | None, Value | None]:
        """What a string at this address is, and the wire's value if it is one unchanged."""
        meanings = address.meanings
        speaker = None if address.voice else self._speakers.get(parent_of(self._record) or "")
        if speaker and meanings[0] in ("user", "text"):
            meanings = (WORDS_OF[speaker],)
        known = self._wire.exact(standard_base64(text) if meanings == ("opaque",) else text)
        if value := next((each for each in known if each.meaning in meanings), None):
            return value.meaning, value
        if len(meanings) == 1 or address.named:
            return meanings[0], None
        similar = (each.meaning for each in self._wire.similar(text))
        return next((each for each in similar if each in meanings), None), None


def part_of(meaning: Meaning | None, text: str, address: Address, value: Value | None) -> Part:
    match meaning:
        case "heading":
            return Thinking(f"**{text}**")
        case "thinking":
            return Thinking(text, summary="summary" in address.key)
        case "opaque":
            is_signature = value.signature if value else "signature" in names.split(address.key)
            return Opaque(text, address.key, is_signature)
        case "arguments":
            return tool_call(None, "", text)
        case "result":
            return ToolResult(None, text)
        case "media" if url := _DATA_URL.match(text):
            return Media(text[url.end() :], url[1])
        case "media":
            return Media(text)
        case _:
            return Text(text)


def _opened(data: bytes) -> Json:
    try:
        return unpack(data)
    except Unopened:
        return base64.b64encode(data).decode()  # The bytes of a signature or of an image.


def _kind(reading: _Contents) -> Meaning | None:
    pieces = reading.pieces or (reading.messages[0].pieces if reading.messages else [])
    return pieces[0].meaning if pieces else None


def _rank(kind: Meaning | None, kinds: set[Meaning | None], is_block: bool) -> int:
    """Where a field goes, among the kinds of fields that its object has."""
    if kind == "opaque" and is_block and "thinking" not in kinds:
        return _ORDER.index("signature of a block")
    if kind == "media" and "result" in kinds:
        return _ORDER.index("media of a result")
    return _ORDER.index(kind)


def _is_same_field(one: Address | None, other: Address) -> bool:
    """Whether two addresses are one field, or the fields of different blocks in one array.

    Such blocks, like text and a refusal, add to each other, so both are read.
    """
    if one is None or one is other:
        return one is other
    return one.item is other.item and one.parent is not other.parent and one.item.step == ITEM


def _is_error(value: dict[str, Json]) -> bool:
    return value.get("is_error") is True or value.get("isError") is True


def _messages(addresses: set[Address]) -> set[Address]:
    """The addresses of the messages. An object inside a reply is one only if it has a speaker."""
    messages = {each.message for each in addresses}
    replies = {each.message for each in addresses if each.is_reply}
    return {
        message
        for message in messages
        if message.names_speaker or replies.isdisjoint(message.path[:-1])
    }


def _replying(root: Address, addresses: set[Address], copy: LearnedCopy) -> set[Address]:
    """The objects whose tags say that they are replies. Such a turn counts even if it is empty."""
    voices = {each.voice for each in addresses if each.voice and each.voice_of == "assistant"}
    if any(each.is_reply for each in addresses):
        return voices
    items = {each.message.item for each in addresses}
    speaking = (each for each in root.tree() if each.speaker == "assistant" and each.has_role)
    return {each for each in speaking if each.item in items and not copy.is_apart(each)}
