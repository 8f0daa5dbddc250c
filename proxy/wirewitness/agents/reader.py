"""What every agent's reader shares: it is fed records, and builds turns from them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, Literal

from wirewitness import jsonio
from wirewitness.agents import generic
from wirewitness.agents.database import Database
from wirewitness.agents.log import Entry, is_torn
from wirewitness.agents.transcript import Place, Record, Transcript, Turn
from wirewitness.agents.values import MISFITS, items, words
from wirewitness.jsonio import Json
from wirewitness.model import Part, Text, Unknown, text_of
from wirewitness.text import join

type Role = Literal["system", "user", "assistant", "tool", "meta"]

UNENDED = "never ended"  # The stop reason of a reply of which an event stream has only deltas.


@dataclass(slots=True)
class Draft:
    """A turn to which later records may add."""

    role: Role
    parts: list[Part]
    place: Place
    details: dict[str, Any]  # The other fields of Turn.


class Reader:
    """Reads one file of JSON records. A subclass has `claims` and `add`."""

    view: ClassVar[Literal["disk", "events"]] = "disk"
    kinds: ClassVar[Set[str]] = words("thinking opaque text tool_call")  # What it has a place for.

    def __init__(self, path: Path) -> None:
        self.path = path
        self.place = Place(path)  # Of the record that is being read.
        self.context: dict[str, Any] = {}  # Fields of Turn that hold for the turns that follow.
        self.drafts: list[Draft] = []
        self.unread: list[Record] = []
        self.asides: list[Record] = []
        self.damaged: list[Record] = []

    @staticmethod
    def claims(record: Json) -> bool:
        """Whether this record shows the file to be in the reader's format."""
        return False

    def add(self, record: Json) -> None:
        """Read one record. One that makes this raise a `MISFITS` error is kept as unread."""
        raise NotImplementedError

    def finish(self) -> None:
        """Called after the last record."""

    def read(self, agent: str, entries: Iterable[Entry]) -> Transcript:
        self.feed(entries, self.add)
        self.finish()
        turns = tuple(Turn(d.role, tuple(d.parts), d.place, **d.details) for d in self.drafts)
        kept = tuple(self.unread), tuple(self.asides), tuple(self.damaged)
        return Transcript(agent, self.path, turns, self.view, *kept)

    def feed(self, entries: Iterable[Entry], read: Callable[[Json], None]) -> None:
        """In captured output, a line that was never JSON is a log message and no damage."""
        for self.place, record in entries:
            try:
                if not isinstance(record, str):
                    read(record)
                elif self.view == "disk" or is_torn(record):
                    self.damaged.append(Record((record,), self.place))
            except MISFITS:
                self.unknown(record)

    def members(self, name: str, records: Json, read: Callable[[Json], None]) -> None:
        """Read the records that one document holds in a list."""
        rows = enumerate(items(records))
        self.feed((Entry(Place(self.path, row=f"{name}[{n}]"), record) for n, record in rows), read)

    def turn(self, role: Role, parts: Iterable[Part] = (), **details: Any) -> Draft:
        self.drafts.append(Draft(role, list(parts), self.place, self.context | details))
        return self.drafts[-1]

    def blocks(
        self, content: Json, read: Callable[[Json], Iterable[Part]], role: str
    ) -> list[Part]:
        """The parts of a message. A block for which `read` raises becomes an Unknown part."""
        if isinstance(content, str):
            return [Text(content)] if content else []
        parts: list[Part] = []
        for block in items(content):
            try:
                parts += list(read(block))
            except MISFITS:
                parts.append(Unknown(block))
                self.unknown(block, role)
        return parts

    def unknown(self, value: Json, role: str | None = None) -> None:
        """Keep what the reader doesn't know, for the audit to search."""
        self.unread += generic.records(Entry(self.place, value), role)

    def rest(self, reply: Mapping[str, Json], known: Set[str]) -> None:
        """Keep the fields of a reply that the reader doesn't know."""
        if not reply.keys() <= known:
            self.unknown({key: reply[key] for key in reply if key not in known}, "assistant")

    def aside(self, *values: Json) -> None:
        """Keep what a side call left behind, such as a title."""
        if found := tuple(generic.strings(list(values))):
            self.asides.append(Record(found, self.place))


class DatabaseReader(Reader):
    """Reads one SQLite file. A subclass has `schema`, `rows` and `add`."""

    schema: ClassVar[Mapping[str, Set[str]]]  # Tables and columns that show the file to be its.
    other_tables: ClassVar[Set[str]] = frozenset()  # Known, and holding no reply or only copies.

    @classmethod
    def fits(cls, database: Database) -> bool:
        return all(need <= database.tables.get(name, set()) for name, need in cls.schema.items())

    def rows(self, database: Database, since: float) -> Iterator[Entry]:
        """What to pass to `add`, for the conversations that went on after `since`."""
        raise NotImplementedError

    def column(self, text: Json) -> Json:
        """The value of a column of JSON. One that doesn't parse is damage, and gives None."""
        try:
            return jsonio.loads(text) if text else None
        except (ValueError, AttributeError):
            self.damaged.append(Record((str(text),), self.place))
            return None

    def read_database(self, agent: str, database: Database, since: float) -> Transcript:
        known = {*self.schema, *self.other_tables}
        self.unread += generic.read_tables(database, (t for t in database.tables if t not in known))
        return self.read(agent, self.rows(database, since))


def joined(parts: Iterable[Part]) -> list[Part]:
    """The parts, with each run of text deltas made one."""
    whole: list[Part] = []
    for is_text, group in groupby(parts, lambda part: isinstance(part, Text)):
        run = list(group)
        whole += [Text(join([text_of(run)]))] if is_text else run
    return whole
