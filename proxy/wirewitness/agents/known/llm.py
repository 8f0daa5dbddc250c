"""llm: a SQLite log of turns over chains of messages, and of whole responses in older versions."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar

from wirewitness.agents.base import Agent
from wirewitness.agents.database import Database
from wirewitness.agents.log import LogEntry
from wirewitness.agents.reader import DatabaseReader, SavedRole
from wirewitness.agents.transcript import Place
from wirewitness.agents.values import (
    at,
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
from wirewitness.model import Media, Part, Refusal, ServerTool, Text, Thinking, ToolResult, Usage

_PAYLOAD = word_set(
    "id message_hash position type tool_name text payload text_ref redacted provider_metadata name "
    "arguments tool_call_id server_executed output exception attachment attachments "
    "fragments files"
)
_ROLES: dict[str, SavedRole] = {"system": "system", "user": "user", "tool": "tool"}

type _PartsOfRow = tuple[list[Part], Place]  # The parts in one row.


class LogReader(DatabaseReader):
    schema: ClassVar = {
        "_llm_migrations": word_set("name"),
        "responses": word_set("id model prompt response"),
    }
    other_tables = word_set(
        "conversations attachments prompt_attachments schemas fragments fragment_aliases "
        "prompt_fragments system_fragments tools tool_responses tool_calls tool_instances "
        "tool_results tool_results_attachments messages parts part_attachments part_fragments "
        "threads turns turn_fragments turn_search turn_tools tool_instantiations"
    )

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._seen: set[str] = set()

    def rows(self, database: Database, since: float) -> Iterator[LogEntry]:
        day = datetime.fromtimestamp(since, UTC).date().isoformat()
        recent = "select * from {} where coalesce(datetime_utc, ?1) >= ?1 order by rowid"
        calls, results = (_by_response(database, name) for name in ("tool_calls", "tool_results"))
        for row in database.query(recent.format("responses"), day):
            tools = {"tool_calls": calls[row["id"]], "tool_results": results[row["id"]]}
            yield database.entry("responses", row["id"], row | tools)
        if "turns" in database.tables:
            for row in database.query(recent.format("turns"), day):
                yield database.entry("turns", row["id"], row | self._messages(database, row))

    def _messages(self, database: Database, turn: Json) -> dict[str, Json]:
        """The new inputs and the reply of a turn. Turns share their earlier messages."""
        parent = turn["parent_message_hash"]
        inputs = list(_chain(database, parent, self._seen))
        replies = list(_chain(database, turn["tip_message_hash"], {parent}))
        self._seen.update(message["hash"] for message in (*inputs, *replies))
        return {"inputs": inputs[::-1], "replies": replies[::-1]}

    def add(self, record: Json) -> None:
        thread = record.get("thread_id") or record.get("conversation_id")
        options = opened(record.get("options_json"))
        self.context = {
            "thread": string(thread),
            "time": timestamp(record.get("datetime_utc")),
            "effort": label(at(options, "reasoning_effort") or at(options, "thinking_effort")),
        }
        placed = self._turn(record) if "replies" in record else self._response(record)
        response = opened(record.get("response_json"))
        reply = self.turn(
            "assistant",
            response_id=label(at(response, "id") or at(response, "responseId")),
            model=label(record.get("resolved_model")) or label(record["model"]),
            stop_reason=label(at(response, "finish_reason") or at(response, "stop_reason")),
            usage=_usage(record),
        )
        for parts, place in placed:
            reply.extend(parts, place)
        reply.extend(_refusals(response), self.place)

    def _turn(self, row: Json) -> list[_PartsOfRow]:
        """Read a call's inputs, and return its reply."""
        for message in row["inputs"]:
            role = _ROLES.get(message["role"], "meta")
            placed = self._parts(message, role)
            draft = self.turn(role)
            for parts, place in placed:
                draft.extend(parts, place)
        return [each for message in row["replies"] for each in self._parts(message, "assistant")]

    def _parts(self, message: Json, role: str) -> list[_PartsOfRow]:
        placed = [
            (self.blocks([row], self._part, role), Place(self.path, row=f"parts row {row['id']}"))
            for row in message["parts"]
        ]
        signatures: list[Part] = list(payloads(self.column(message.get("provider_metadata"))))
        return [*placed, (signatures, Place(self.path, row=f"messages row {message['hash']}"))]

    def _part(self, row: Json) -> Iterator[Part]:
        part = row | (self.column(row["payload"]) or {})
        text = string(part["text"]) or "".join(
            piece["literal"] if "literal" in piece else row["fragments"][piece["fragment"]]
            for piece in part.get("text_ref", ())
        )
        match part["type"]:
            case "reasoning":
                yield Thinking(text)
            case "text":
                yield Text(text, label(at(part, "provider_metadata", "openai", "phase")))
            case "tool_call" | "tool_result" if part.get("server_executed"):
                yield ServerTool(string(part.get("name")), opened(row["payload"]))
            case "tool_call":
                yield tool_call(part.get("tool_call_id"), part["name"], part.get("arguments"))
            case "tool_result":
                yield _result(part)
            case kind if kind != "attachment":
                raise LookupError(kind)
        yield from row["files"]
        yield from payloads(part.get("provider_metadata"))
        self.rest(part, _PAYLOAD)

    def _response(self, row: Json) -> list[_PartsOfRow]:
        for role, column in (("system", "system"), ("user", "prompt")):
            if text := label(row.get(column)):
                self.turn(_ROLES[role], [Text(text)])
        if results := row.get("tool_results"):
            self.turn("tool", map(_result, results))
        thinking, text = string(row.get("reasoning")), string(row["response"])
        parts: list[Part] = [Thinking(thinking)] if thinking else []
        if text:
            parts.append(Text(text))
        calls = row.get("tool_calls", ())
        parts += [tool_call(it["tool_call_id"], it["name"], it["arguments"]) for it in calls]
        return [(parts, self.place)]


def _refusals(value: Json) -> Iterator[Refusal]:
    """Find refusals in llm's copy of a whole response, the only place where it keeps them."""
    if refusal := label(at(value, "refusal")):
        yield Refusal(refusal)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _refusals(item)


def _chain(database: Database, tip: str | None, known: set[str]) -> Iterator[Json]:
    """The messages from `tip` back to one that is known, each with its parts."""
    walked: set[str] = set()
    while tip and tip not in known and tip not in walked:
        walked.add(tip)
        parts = database.query("select * from parts where message_hash = ? order by position", tip)
        message = next(database.query("select * from messages where hash = ?", tip), None)
        if message is None:
            return
        yield message | {"parts": [part | _referenced(database, part["id"]) for part in parts]}
        tip = message["parent_hash"]


def _referenced(database: Database, part: int) -> dict[str, Json]:
    """What a part refers to in other tables: fragments of its text, and attachments."""
    if not {"part_fragments", "part_attachments"} <= database.tables.keys():
        return {"fragments": {}, "files": []}
    fragments = "select id, content from part_fragments join fragments on id = fragment_id"
    attachments = "select content, type from part_attachments join attachments"
    attachments += ' on id = attachment_id where part_id = ? order by "order"'
    texts = database.query(f"{fragments} where part_id = ?", part)
    return {
        "fragments": {row["id"]: row["content"] for row in texts},
        # Of a file that was attached by its path, llm keeps no content.
        "files": [
            Media(b64encode(row["content"]).decode(), label(row["type"]))
            for row in database.query(attachments, part)
            if isinstance(row["content"], bytes)
        ],
    }


def _by_response(database: Database, table: str) -> dict[str, list[Json]]:
    rows = defaultdict[str, list[Json]](list)
    if table in database.tables:
        for _, row in database.rows(table):
            rows[row["response_id"]].append(row)
    return rows


def _result(row: Json) -> ToolResult:
    id, name = label(row.get("tool_call_id")), label(row.get("name"))
    return ToolResult(id, output(row.get("output")), name, bool(row.get("exception")))


def _usage(row: Json) -> Usage:
    """The details are the provider's own, so Anthropic's cached tokens are apart from the input."""
    details = opened(row.get("token_details"))
    inputs = at(details, "prompt_tokens_details") or at(details, "input_tokens_details")
    outputs = at(details, "completion_tokens_details") or at(details, "output_tokens_details")
    anthropic = at(details, "cache_read_input_tokens")
    return usage(
        input=row.get("input_tokens"),
        output=row.get("output_tokens"),
        reasoning=at(outputs, "reasoning_tokens") or at(outputs, "thinking_tokens"),
        cache_read=at(inputs, "cached_tokens") or anthropic,
        cache_write=at(details, "cache_creation_input_tokens"),
        cache_apart=anthropic is not None,
    )


class Llm(Agent):
    readers = (LogReader,)


AGENT = Llm()
