"""opencode: messages and their parts, in SQLite, in `opencode export` and in `--format json`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple

from wirewitness.agents.base import Agent
from wirewitness.agents.blocks import media
from wirewitness.agents.database import Database
from wirewitness.agents.log import LogEntry
from wirewitness.agents.reader import DatabaseReader, OpenTurn, Reader
from wirewitness.agents.values import (
    at,
    items,
    label,
    opened,
    output,
    payloads,
    string,
    timestamp,
    tool_call,
    usage,
    word_set,
)
from wirewitness.basics.jsonio import Json
from wirewitness.model import (
    Part,
    ServerTool,
    Text,
    Thinking,
    ToolResult,
    Usage,
    text_of,
)

_PART = word_set(
    "id messageID sessionID type text time metadata synthetic ignored tool callID state "
    "mime url filename source"
)
_MESSAGE = word_set(
    "id sessionID parentID role mode agent variant path cost tokens modelID providerID time "
    "finish error summary system tools"
)
_BOOKKEEPING = word_set("snapshot patch retry compaction agent subtask")
_QUOTED_FILES = ("text/plain", "application/x-directory")  # A note of its own has their content.


class PartReader(Reader):
    """One call runs from a `step-start` to the next; a retry adds a step to the same message."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._info: Json = {"role": "assistant"}
        self._step: OpenTurn | None = None
        self._start = 0  # The number of the present message's first draft.
        self._message_place = self.place
        self._is_removed = False  # Whether the user undid the present message.
        self._removed: list[OpenTurn] = []  # The latest turns, as long as the user undid them.

    def session(self, id: Json, parent: Json, title: Json) -> None:
        self.finish()
        self.context = {"thread": string(id), "subagent": bool(parent)}
        self.aside(title)

    def message(self, info: Json, *, removed: bool = False) -> None:
        self._end_message()
        if not removed:
            self._end_undo()
        self._info, self._step, self._is_removed = info, None, removed
        self._start, self._message_place = len(self.drafts), self.place
        self.context["time"] = timestamp(at(info, "time", "created"))
        self.context["effort"] = label(info.get("variant") or at(info, "model", "variant"))
        if info["role"] == "assistant":
            self.rest(info, _MESSAGE)
        elif system := label(info.get("system")):
            self.turn("system", [Text(system)])

    def finish(self) -> None:
        self._end_message()
        self._end_undo()

    def _end_message(self) -> None:
        """A compaction's summary is saved as a reply, and a cancellation as a reply's error."""
        info, self._info = self._info, {"role": "assistant"}
        if info.get("summary") is True:
            for draft in self.drafts[self._start :]:
                draft.role = "meta"
            if self._step and not info.get("error"):
                self._step.details["event"] = "compaction"
                self.aside(text_of(self._step.parts))
        if at(info, "error", "name") == "MessageAbortedError":
            self.turn("meta", event="cancellation").place = self._message_place
        if self._is_removed:
            self._removed += self.drafts[self._start :]
        self._step, self._is_removed = None, False

    def _end_undo(self) -> None:
        if self._removed:
            self.take_back(self._removed)
            self.drafts[-1].place = self._message_place
            self._removed = []

    def part(self, part: Json) -> None:
        match part["type"]:
            case "step-start":
                self._step = self._begin()
            case "step-finish":
                self._current().details |= {
                    "usage": _usage(part.get("tokens")),
                    "stop_reason": label(part.get("reason")),
                    "failed": False,
                }
            case "text" | "file" if self._info["role"] == "user" and _is_note(part):
                self.turn("meta", self.blocks([part], self._parts, "user"))
            case kind if kind not in _BOOKKEEPING:
                self._content(part, self._current())

    def _current(self) -> OpenTurn:
        self._step = self._step or self._begin()
        return self._step

    def _begin(self) -> OpenTurn:
        """Begin a step's turn. An earlier step of the message that never finished has failed."""
        info = self._info
        if info["role"] != "assistant":
            return self.turn("user")
        if self._step:
            self._step.details["failed"] = "usage" not in self._step.details
        model, failed = label(info.get("modelID")), bool(info.get("error"))
        error = label(at(info, "error", "data", "message") or at(info, "error", "name"))
        return self.turn("assistant", model=model, failed=failed, error=error)

    def _content(self, part: Json, step: OpenTurn) -> None:
        step.extend(self.blocks([part], self._parts, step.role), self.place)
        # The AI SDK repeats one payload on each summary section and on each tool call.
        step.extend((p for p in payloads(part.get("metadata")) if p not in step.parts), self.place)
        ended = at(part, "state", "status") in ("completed", "error")
        if ended and not at(part, "metadata", "providerExecuted"):
            self.turn("tool", _result(part))

    def _parts(self, part: Json) -> Iterator[Part]:
        match part["type"]:
            case "reasoning":
                yield Thinking(string(part["text"]))
            case "text":
                yield Text(string(part["text"]), label(at(part, "metadata", "openai", "phase")))
            case "tool" if at(part, "metadata", "providerExecuted"):
                yield ServerTool(string(part["tool"]), part["state"])
            case "tool":
                yield tool_call(part.get("callID"), part["tool"], part["state"].get("input"))
            case "file":
                yield media(part["url"], part.get("mime"))
            case kind:
                raise LookupError(kind)
        self.rest(part, _PART)


def _is_note(part: Json) -> bool:
    return bool(part.get("synthetic") or part.get("ignored") or part.get("mime") in _QUOTED_FILES)


def _result(part: Json) -> list[Part]:
    """Of a tool that was interrupted, the model gets what it had printed by then."""
    state = part["state"]
    printed = at(state, "metadata", "interrupted") and at(state, "metadata", "output")
    text, failed = output(state.get("output", printed or state.get("error"))), "error" in state
    images = [media(file["url"], file.get("mime")) for file in items(state.get("attachments"))]
    return [ToolResult(label(part.get("callID")), text, label(part.get("tool")), failed), *images]


def _usage(counts: Json) -> Usage:
    return usage(
        input=at(counts, "input"),
        output=at(counts, "output"),
        reasoning=at(counts, "reasoning"),
        cache_read=at(counts, "cache", "read"),
        cache_write=at(counts, "cache", "write"),
        cache_apart=True,
    )


class StoreReader(PartReader, DatabaseReader):
    schema: ClassVar = {
        "session": word_set("id parent_id title time_updated"),
        "message": word_set("id session_id data"),
        "part": word_set("id message_id session_id data"),
    }
    other_tables = word_set(
        "account account_state control_account credential data_migration event event_sequence "
        "migration __drizzle_migrations permission project project_directory session_context_epoch "
        "session_entry session_input session_message session_share todo workspace "
        "kilo_board"
    )

    def rows(self, database: Database, since: float) -> Iterator[LogEntry]:
        recent = """select * from session where time_updated >= ?1
            or id in (select session_id from message where time_created >= ?1) order by rowid"""
        messages = "select * from message where session_id = ?"
        parts = "select id, data from part where message_id = ? order by id"
        for session in database.query(recent, since * 1000):
            yield database.entry("session", session["id"], {"session": session})
            found = _undone_messages(database, session["id"])
            for row in database.query(messages, session["id"]):
                entries = [database.entry("message", row["id"], {"message": row["data"]})]
                entries += [
                    database.entry("part", part["id"], {"part": part["data"]})
                    for part in database.query(parts, row["id"])
                ]
                found[row["id"]] = _MessageRows(row["time_created"] or 0, row["id"], entries)
            for message in sorted(found.values()):
                yield from message.entries
            yield from _typed_texts(database, session["id"])

    def add(self, record: Json) -> None:
        match record:
            case {"session": row}:
                self.session(row["id"], row["parent_id"], row["title"])
            case {"message": data}:
                self.message(self.column(data) or {"role": "assistant"})
            case {"part": data} if part := self.column(data):
                self.part(part)
            case {"undone message": info}:
                self.message(info, removed=True)
            case {"typed": text}:
                self.typed(text)
            case {"undone part": part}:
                self.part(part)


class _MessageRows(NamedTuple):
    created: float
    id: str
    entries: list[LogEntry]  # Its own row, then those of its parts.


def _events(database: Database, session: str, kind: str) -> Iterator[tuple[str, Json]]:
    """The id and data of each event of a kind, whatever version follows the kind's name."""
    if {"id", "aggregate_id", "seq", "type", "data"} <= database.tables.get("event", set()):
        query = "select id, data from event where aggregate_id = ? and type like ? order by seq"
        for row in database.query(query, session, f"{kind}%"):
            yield row["id"], opened(row["data"])


def _typed_texts(database: Database, session: str) -> Iterator[LogEntry]:
    """The last state of each text of the user's, as the table of events has it."""
    events = partial(_events, database, session)
    infos = (at(data, "info") for _, data in events("message.updated"))
    users = {label(info.get("id")) for info in infos if at(info, "role") == "user"}
    texts: dict[str | None, LogEntry] = {}
    for row, data in events("message.part.updated"):
        part = at(data, "part")
        if label(at(part, "messageID")) in users and at(part, "text") and not _is_note(part):
            texts[label(part.get("id"))] = database.entry("event", row, {"typed": part["text"]})
    for _, data in events("message.part.removed"):
        texts.pop(label(at(data, "partID")), None)
    yield from texts.values()


def _undone_messages(database: Database, session: str) -> dict[str, _MessageRows]:
    """An undo deletes a message's rows, but the table of events still has their last state."""
    events = partial(_events, database, session)
    removed = {label(at(data, "messageID")) for _, data in events("message.removed")} - {None}
    if not removed:
        return {}
    found: dict[str, _MessageRows] = {}
    for row, data in events("message.updated"):
        if (id := label(at(data, "info", "id"))) and id in removed:
            entry = database.entry("event", row, {"undone message": data["info"]})
            found[id] = _MessageRows(at(data, "info", "time", "created") or 0, id, [entry])
    parts: dict[str, LogEntry] = {}
    for row, data in events("message.part.updated"):
        if label(at(data, "part", "messageID")) in found:
            entry = database.entry("event", row, {"undone part": data["part"]})
            parts[str(data["part"].get("id"))] = entry
    for _, entry in sorted(parts.items()):
        found[entry.value["undone part"]["messageID"]].entries.append(entry)
    return found


class ExportReader(PartReader):
    @staticmethod
    def claims(record: Json) -> bool:
        return "messages" in record and str(at(record, "info", "id")).startswith("ses_")

    def add(self, record: Json) -> None:
        info = record["info"]
        self.session(info["id"], info.get("parentID"), info.get("title"))
        self.members("messages", record["messages"], self._message)

    def _message(self, message: Json) -> None:
        self.message(message["info"])
        self.members(f"{self.place.row}.parts", message["parts"], self.part)


class EventReader(PartReader):
    view = "events"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._parts_by_id: dict[str, LogEntry] = {}

    @staticmethod
    def claims(record: Json) -> bool:
        return "sessionID" in record and at(record, "part", "messageID") is not None

    def add(self, record: Json) -> None:
        if record["type"] != "error":
            self._parts_by_id[string(record["part"]["id"])] = LogEntry(self.place, record["part"])

    def finish(self) -> None:
        """Parts are printed as they finish, and their ids have the order in which they began."""
        self.feed((self._parts_by_id[id] for id in sorted(self._parts_by_id)), self._event)

    def _event(self, part: Json) -> None:
        self.context = {"thread": string(part.get("sessionID"))}
        self.part(part)


class Opencode(Agent):
    readers = (StoreReader, ExportReader, EventReader)


AGENT = Opencode()
