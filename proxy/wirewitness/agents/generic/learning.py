"""The first pass: where the wire's values turn up in a source."""

import base64
from collections.abc import Callable

from wirewitness.agents.generic import markup
from wirewitness.agents.generic.addresses import ITEM, Address, Format
from wirewitness.agents.generic.names import Speaker
from wirewitness.agents.generic.sources import RecordSource
from wirewitness.agents.generic.tags import TagFinder
from wirewitness.agents.generic.unpacking import Unopened, json_in, unpack
from wirewitness.agents.generic.wire import (
    DISTINCT,
    SEPARATORS,
    Values,
    WireValues,
    squeeze,
    standard_base64,
    unescaped,
)
from wirewitness.agents.log import is_torn
from wirewitness.agents.transcript import OtherRecord, Place
from wirewitness.agents.values import label
from wirewitness.basics.jsonio import Json

_OWN_IDS = ("id", "hash", "uuid")


def learn(source: RecordSource, wire: WireValues) -> "Survey":
    """Survey a source, and once more if that shows tags that have no well-known name."""
    survey = Survey(Format(source), wire)
    if tags := survey.tag_finder.tags():
        return Survey(Format(source, tags), wire)
    return survey


class Survey:
    """Walks a source's records, and notes at each address which of the wire's values stand there.

    Each string is looked up as it is. Failing that, it is parsed if it is JSON, and else tried as a
    piece of a longer text, in another encoding, as text with markup, and last as a damaged form of
    a value. Objects and arrays are looked up whole too, since they may be a tool's arguments.
    """

    def __init__(self, format: Format, wire: WireValues) -> None:
        self.format = format
        self.damaged: list[OtherRecord] = []
        self.unopened: list[OtherRecord] = []
        self.titles: list[OtherRecord] = []
        self.speakers: dict[str, Speaker] = {}  # By the id of a record that other records extend.
        self.tag_finder = TagFinder()
        self._wire = wire
        self._place = Place(format.source.pattern)
        self._objects: list[dict[str, Json]] = []  # Those that enclose the value being visited.
        self._runs: dict[Address, tuple[str, list[str]]] = {}
        self._visitors: dict[type, Callable[[Address, Json], None]] = {
            str: self._string,
            dict: self._object,
            list: self._array,
            bytes: self._bytes,
        }
        for place, value in format.source:
            self._place = place
            self._record(value)

    def torn_values(self) -> list[OtherRecord]:
        """Strings that don't parse, at addresses whose other strings hold messages."""
        holders = (each for each in self.format.root.tree() if each.torn and not each.meanings)
        return [
            record
            for holder in holders
            if any(each.meanings for each in holder.tree()) or not holder.children
            for record in holder.torn
        ]

    def _record(self, value: Json) -> None:
        if isinstance(value, str):
            if is_torn(value):
                self.damaged.append(OtherRecord((value,), self._place))
            return
        try:
            self._visit(self.format.root, value)
        except Unopened as reason:
            self._objects.clear()
            self.unopened.append(OtherRecord((f"it is {reason}",), self._place))

    def _visit(self, address: Address, value: Json) -> None:
        if visit := self._visitors.get(type(value)):
            visit(address, value)

    def _object(self, address: Address, value: dict[str, Json]) -> None:
        if similar := self._wire.with_keys_of(value):
            if found := self._wire.structure(value):
                self._note(address, found)
                return
            address.similar.update(each for each in similar if each.meaning == "arguments")
        tags, steps = self.format.layout(value)
        address = address.child(tags)
        self._objects.append(value)
        if address.speaker and address.item is self.format.root:
            for key in _OWN_IDS:
                if id := label(self._objects[0].get(key)):
                    self.speakers[id] = address.speaker
        for step, item in zip(steps, value.values(), strict=True):
            if visit := self._visitors.get(type(item)):
                visit(address.children.get(step) or address.child(step), item)
        self._objects.pop()

    def _array(self, address: Address, value: list[Json]) -> None:
        if found := self._wire.structure(value):
            self._note(address, found)
            return
        address = address.child(ITEM)
        for item in value:
            self._visit(address, item)

    def _bytes(self, address: Address, value: bytes) -> None:
        try:
            unpacked = unpack(value)
        except Unopened as reason:
            if found := self._wire.exact(base64.b64encode(value).decode()):
                self._note(address, found)
            elif len(value) > 32:  # Anything shorter is a digest or an id.
                self.unopened.append(
                    OtherRecord((f"{address.key or 'it'} is {reason}",), self._place)
                )
        else:
            self._visit(address, unpacked)

    def _string(self, address: Address, text: str) -> None:
        if address.is_title and text:
            self.titles.append(OtherRecord((text,), self._place))
        if found := self._wire.exact(text):
            self._note(address, found)
            address.has_plain_strings = True
        elif (inner := json_in(text)) is not None:
            address.similar.update(each for each in self._wire.similar(text) if each.is_json)
            self._visit(address, inner)
        else:
            address.has_plain_strings = True
            if not address.is_incidental:
                self._changed_string(address, text)

    def _changed_string(self, address: Address, text: str) -> None:
        """A string that isn't on the wire may be a piece or another spelling of one that is."""
        if text.startswith(('{"', '[{"')) and not address.voice:
            address.torn.append(OtherRecord((text,), self._place))
        if self._completes_run(address, text) or len(text) < DISTINCT:
            return
        if " " not in text and (found := self._base64(text)):
            self._note(address, found)
        elif ("&" in text or "\r" in text) and (found := self._wire.exact(unescaped(text))):
            self._note(address, found)
            address.is_escaped = True
        elif address.voice_of in ("assistant", None) and self._has_markup(address, text):
            address.has_markup = True
        elif found := self._wire.similar(text):
            self._note_similar(address, found)

    def _base64(self, text: str) -> Values:
        """The value that a string is in the other alphabet of base64, or in a URL."""
        if text.startswith("data:"):
            return self._wire.exact(text.partition(",")[2])
        return self._wire.exact(standard_base64(text))

    def _has_markup(self, address: Address, text: str) -> bool:
        """Whether a string holds a whole reply with markup, such as thinking in tags.

        Its address then counts as that of the reply's text, whatever else the string holds.
        """
        may_have = text.lstrip().startswith("<") or (address.voice and "{" in text)
        segments = markup.split(text, self._wire) if may_have else []
        if all(meaning == "text" for meaning, _ in segments):
            return False
        found = [value for each in segments for value in self._wire.of_part(each.part)]
        if found:
            address.found.update(found)
            address.lessons.add(frozenset(["text"]))
        return bool(found or address.voice)

    def _completes_run(self, address: Address, text: str) -> bool:
        """Whether this string and those just before it at this address make up a reply's text.

        Formats save a text as deltas or as lines. Strings are collected for as long as they are,
        white space aside, the beginning of some text on the wire. If they reach its end, we note
        the text and what joins the pieces. If they break off, we note it as changed.
        """
        squeezed, pieces = self._runs.pop(address, ("", []))
        if not pieces and not self._wire.begins(squeeze(text[:DISTINCT])):
            return False
        piece = squeeze(text)
        if pieces and not self._wire.begins(squeezed + piece):
            if len(pieces) > 1 and len(squeezed) >= DISTINCT:
                self._note_similar(address, self._wire.similar(squeezed))
                address.separator = address.separator or ""
            squeezed, pieces = "", []
        squeezed += piece
        if not squeezed or not self._wire.begins(squeezed):
            return False
        pieces.append(text)
        if not (whole := self._wire.spelling(squeezed)):
            self._runs[address] = squeezed, pieces
            return False
        self._note(address, self._wire.exact(whole))
        if len(pieces) > 1:
            fitting = (each for each in SEPARATORS if self._wire.exact(each.join(pieces)))
            address.separator = next(fitting, address.separator or "")
        return True

    def _note(self, address: Address, found: Values) -> None:
        for value in found:
            address.found[value] += 1
        address.lessons.add(meanings := frozenset([value.meaning for value in found]))
        if len(meanings) == 1:
            self.tag_finder.note(address, found[0].meaning, self._objects)

    def _note_similar(self, address: Address, found: Values) -> None:
        address.similar.update(found)
        if len({value.meaning for value in found}) == 1:
            self.tag_finder.note(address, found[0].meaning, self._objects)
