"""What every agent's reader shares: it is fed records, and builds turns from them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, Literal

from wirewitness.agents import generic
from wirewitness.agents.database import Database
from wirewitness.agents.log import LogEntry, is_torn
from wirewitness.agents.transcript import OtherRecord, Place, Transcript, Turn
from wirewitness.agents.values import MISFITS, items, label, string, word_set
from wirewitness.agents.window import Window
from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import join
from wirewitness.model import Part, Text, Unknown, text_of

type SavedRole = Literal["system", "user", "assistant", "tool", "meta"]

_THREAD = ("thread", "subagent")
UNENDED = "never ended"  # The stop reason of a reply of which an event stream has only deltas.


@dataclass(slots=True)
class OpenTurn:
    """A turn to which later records may add."""

    role: SavedRole
    parts: list[Part]
    place: Place
    details: dict[str, Any]  # The other fields of Turn.
    places: dict[int, Place] = field(default_factory=dict)  # Of parts that stand elsewhere.

    def extend(self, parts: Iterable[Part], place: Place) -> None:
        for part in parts:
            if place != self.place:
                self.places[len(self.parts)] = place
            self.parts.append(part)

    def finished(self) -> Turn:
        places: tuple[Place, ...] = ()
        if self.places:
            places = tuple(self.places.get(index, self.place) for index in range(len(self.parts)))
        return Turn(self.role, tuple(self.parts), self.place, places=places, **self.details)


class Reader:
    """Reads one file of JSON records. A subclass implements `claims` and `add`.

    `add` is called with each record, and makes turns with `turn` or one of the methods after it. A
    turn stays open until the file ends, so a later record can add to it or take it back. What a
    reader does not understand is never dropped: it is kept as unread, and the audit searches it
    before it calls anything lost.
    """

    view: ClassVar[Literal["disk", "events"]] = "disk"
    kinds: ClassVar[Set[str]] = word_set(
        "thinking opaque text tool_call"
    )  # What it has a place for.

    def __init__(self, path: Path) -> None:
        self.path = path
        self.place = Place(path)  # Of the record that is being read.
        self.context: dict[str, Any] = {}  # Fields of Turn that hold for the turns that follow.
        self.drafts: list[OpenTurn] = []
        self.unread: list[OtherRecord] = []
        self.asides: list[OtherRecord] = []
        self.damaged: list[OtherRecord] = []
        self._window = Window()
        self._gone = OpenTurn("meta", [], self.place, {})  # Stands for each forgotten turn.
        self._typed: dict[str, Place] = {}
        self._standing: list[int] = []  # The numbers of the drafts that no rewind has passed.
        self._lengths: dict[str | None, int] = {None: 0}  # How many drafts each record follows.

    @staticmethod
    def claims(record: Json) -> bool:
        """Whether this record shows the file to be in the reader's format."""
        return False

    def add(self, record: Json) -> None:
        """Read one record. One that makes this raise a `MISFITS` error is kept as unread."""
        raise NotImplementedError

    def finish(self) -> None:
        """Called after the last record."""

    def read(
        self, agent: str, entries: Iterable[LogEntry], window: Window | None = None
    ) -> Transcript:
        self._window = window or self._window
        self.feed(entries, self.add)
        self.finish()
        self._weigh()
        self._window.end_file()
        kept = [draft for draft in self.drafts if draft is not self._gone]
        return Transcript(
            agent,
            self.path,
            tuple(draft.finished() for draft in kept),
            self.view,
            unread=tuple(self.unread),
            asides=tuple(self.asides),
            damaged=tuple(self.damaged),
            typed=tuple(self._typed_records()),
            left_out=len(self.drafts) - len(kept),
        )

    def _weigh(self) -> None:
        """Report the latest turn to the window, which may later ask us to forget it."""
        if self.drafts:
            details, forget = self.drafts[-1].details, partial(self._forget, len(self.drafts) - 1)
            thread, id = details.get("thread", ""), details.get("response_id")
            self._window.add(thread, self.drafts[-1].parts, id, forget)

    def _forget(self, number: int) -> None:
        """Free a turn's memory. It is emptied in place, since a subclass may still refer to it."""
        draft, self.drafts[number] = self.drafts[number], self._gone
        if self._window.forgotten:
            self._window.forgotten(draft.finished())
        draft.parts.clear()
        draft.details.clear()

    def typed(self, text: Json) -> None:
        """Keep the user's words as they stand in a record that is no turn, such as a queue."""
        if label(text):
            self._typed.setdefault(text, self.place)

    def _typed_records(self) -> Iterator[OtherRecord]:
        """The texts given to `typed`, except those that only ended up inside the agent's notes.

        The arguments of a local command are an example: they are typed, but are no prompt.
        """
        spoken = {text_of(draft.parts) for draft in self.drafts if draft.role == "user"}
        notes = [d for d in self.drafts if d.role == "meta" and not d.details.get("event")]
        noted = "\0".join(text_of(draft.parts) for draft in notes)
        for text, place in self._typed.items():
            if text in spoken or text not in noted:
                yield OtherRecord((text,), place, "user")

    def feed(self, entries: Iterable[LogEntry], read: Callable[[Json], None]) -> None:
        """Call `read` with each record, and keep those that are damaged or that it rejects.

        In an agent's printed output, a line that was never JSON is a log message and no damage.
        """
        for place, record in entries:
            self.place = place
            try:
                if not isinstance(record, str):
                    read(record)
                elif self.view == "disk" or is_torn(record):
                    self.damaged.append(OtherRecord((record,), self.place))
            except MISFITS:
                self.unknown(record)

    def members(self, name: str, records: Json, read: Callable[[Json], None]) -> None:
        """Read the records that one document holds in a list."""
        rows = enumerate(items(records))
        self.feed(
            (LogEntry(Place(self.path, row=f"{name}[{n}]"), record) for n, record in rows), read
        )

    def turn(self, role: SavedRole, parts: Iterable[Part] = (), **details: Any) -> OpenTurn:
        """Begin a turn at the present record. `details` are fields of `Turn`."""
        self._weigh()
        self._standing.append(len(self.drafts))
        self.drafts.append(OpenTurn(role, list(parts), self.place, self.context | details))
        return self.drafts[-1]

    def user_message(
        self, parts: Iterable[Part], is_note: Callable[[str], object], **details: Any
    ) -> None:
        """Add a message in the user's role. Texts that `is_note` accepts go into a meta turn."""
        notes: list[Part] = []
        own: list[Part] = []
        for part in parts:
            if isinstance(part, Text) and is_note(part.text):
                notes.append(part)
            else:
                own.append(part)
        if notes:
            self.turn("meta", notes, **details)
        if own:
            self.turn("user", own, **details)

    def compaction(self, summary: Json, **details: Any) -> OpenTurn:
        """Record that the history was replaced by this summary."""
        self.aside(summary)
        return self.turn("meta", [Text(string(summary))], event="compaction", **details)

    def rewind(self, start: int, **details: Any) -> None:
        """Take back this thread's turns from number `start` on, unless they are all notes."""
        passed = []
        while self._standing and self._standing[-1] >= start:
            draft = self.drafts[self._standing.pop()]
            if all(draft.details.get(key) == self.context.get(key) for key in _THREAD):
                passed.append(draft)
        if any(draft.role in ("user", "assistant") for draft in passed):
            self.take_back(passed, **details)

    def take_back(self, drafts: Iterable[OpenTurn], **details: Any) -> None:
        """Mark turns as no longer part of the conversation, and record that as a rewind."""
        for draft in drafts:
            draft.details["undone"] = True
        self.turn("meta", event="rewind", **details)

    def reached(self, id: Json) -> None:
        """In a file whose records form a tree, note that the record with this id has been read."""
        if label(id):
            self._lengths[id] = len(self.drafts)

    def go_on_from(self, parent: Json, **details: Any) -> None:
        """Continue from the record with this id. Any turns after it were rewound by the user."""
        if parent in self._lengths:
            self.rewind(self._lengths[parent], **details)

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
        if found := tuple(generic.strings(value)):
            self.unread.append(OtherRecord(found, self.place, role))

    def rest(self, reply: Mapping[str, Json], known: Set[str]) -> None:
        """Keep the fields of a reply that the reader doesn't know."""
        if not reply.keys() <= known:
            self.unknown({key: reply[key] for key in reply if key not in known}, "assistant")

    def aside(self, *values: Json) -> None:
        """Keep what a side call left behind, such as a title."""
        if found := tuple(generic.strings(list(values))):
            self.asides.append(OtherRecord(found, self.place))


class DatabaseReader(Reader):
    """Reads one SQLite file. A subclass has `schema`, `rows` and `add`."""

    schema: ClassVar[Mapping[str, Set[str]]]  # Tables and columns that show the file to be its.
    other_tables: ClassVar[Set[str]] = frozenset()  # Known, and holding no reply or only copies.

    @classmethod
    def fits(cls, database: Database) -> bool:
        return all(need <= database.tables.get(name, set()) for name, need in cls.schema.items())

    def rows(self, database: Database, since: float) -> Iterator[LogEntry]:
        """What to pass to `add`, for the conversations that went on after `since`."""
        raise NotImplementedError

    def column(self, text: Json) -> Json:
        """The value of a column of JSON. One that doesn't parse is damage, and gives None."""
        try:
            return jsonio.loads(text) if text else None
        except (ValueError, AttributeError):
            self.damaged.append(OtherRecord((str(text),), self.place))
            return None

    def read_database(
        self, agent: str, database: Database, since: float, window: Window | None = None
    ) -> Transcript:
        known = {*self.schema, *self.other_tables}
        for table in database.tables:
            if table not in known:
                self.feed(database.rows(table), self.unknown)
        return self.read(agent, self.rows(database, since), window)


def join_texts(parts: Iterable[Part]) -> list[Part]:
    """The parts, with each run of text deltas made one."""
    whole: list[Part] = []
    for is_text, group in groupby(parts, lambda part: isinstance(part, Text)):
        run = list(group)
        whole += [Text(join([text_of(run)]))] if is_text else run
    return whole
