"""Hermes Agent: one SQLite row per message, in the shape of Chat Completions."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from wirewitness.agents.base import Agent
from wirewitness.agents.blocks import chat_tool_call, content_block, tool_result
from wirewitness.agents.database import Database
from wirewitness.agents.log import LogEntry
from wirewitness.agents.reader import DatabaseReader, OpenTurn
from wirewitness.agents.values import (
    at,
    label,
    opened,
    output,
    payloads,
    string,
    timestamp,
    word_set,
)
from wirewitness.basics.jsonio import Json
from wirewitness.model import Part, Text, Thinking

_COLUMNS = word_set(
    "id session_id role content tool_call_id tool_calls tool_name effect_disposition timestamp "
    "token_count finish_reason reasoning reasoning_content reasoning_details codex_reasoning_items "
    "codex_message_items platform_message_id observed active compacted api_content"
)
_STRUCTURED = "\0json:"  # Marks content that is a list of blocks.
_AT_ONCE = 1e-5  # Seconds. Rows of one batch are stamped a microsecond apart.
_PLACEHOLDER = "(empty)"
_SUMMARIES = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]:")
_NOTES = ("[System:", "[System note:", "You just executed tool calls but returned an")


class StateReader(DatabaseReader):
    schema: ClassVar = {
        "sessions": word_set("id source model started_at"),
        "messages": word_set("id session_id role content tool_calls tool_name timestamp"),
    }
    other_tables = word_set(
        "schema_version session_model_usage state_meta gateway_routing compression_locks "
        "async_delegations"
    )

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._model: str | None = None
        self._compacted: set[object] = set()
        self._written = 0.0
        self._undone: list[OpenTurn] = []  # The latest turns, as long as the user took them back.

    def rows(self, database: Database, since: float) -> Iterator[LogEntry]:
        recent = """select * from sessions where started_at >= ?1
            or id in (select session_id from messages where timestamp >= ?1) order by started_at"""
        messages = "select * from messages where session_id = ? order by id"
        for session in database.query(recent, since):
            yield database.entry("sessions", session["id"], session)
            for row in database.query(messages, session["id"]):
                yield database.entry("messages", row["id"], row)

    def add(self, record: Json) -> None:
        """A row that is not active, and was not compacted, was taken back by the user."""
        undone = record.get("active") == 0 and not record.get("compacted")
        if not undone:
            self.finish()
        start = len(self.drafts)
        if "started_at" in record:
            self._session(record)
        elif not self._is_copy(record, timestamp(record["timestamp"]) or 0.0):
            self._message(record)
        if undone:
            self._undone += self.drafts[start:]

    def finish(self) -> None:
        if self._undone:
            self.take_back(self._undone)
            self._undone = []

    def _message(self, row: Json) -> None:
        time, content = timestamp(row["timestamp"]), _content(row["content"])
        text = output(content)
        match row["role"]:
            case "user" | "assistant" if text.startswith(_SUMMARIES):
                self.compaction(text, time=time)
            case "assistant":
                stop, parts = label(row.get("finish_reason")), self._parts(row, text)
                self.turn("assistant", parts, model=self._model, stop_reason=stop, time=time)
            case "tool":
                result = tool_result(row.get("tool_call_id"), content, row["tool_name"])
                self.turn("tool", result, time=time)
            case "user":
                said = self.blocks(content, content_block, "user")
                self.user_message(said, lambda text: text.startswith(_NOTES), time=time)
            case "system":
                self.turn("system", [Text(text)], time=time)
            case _:
                self.unknown(row)

    def _is_copy(self, row: Json, time: float) -> bool:
        """A compaction archives every row, then writes those that it keeps again, all at once."""
        said = row["session_id"], row["role"], row["content"], row.get("reasoning")
        copy = said in self._compacted and 0 < time - self._written < _AT_ONCE
        self._written = time
        if row.get("compacted"):
            self._compacted.add(said)
        return copy

    def _session(self, row: Json) -> None:
        config = opened(row.get("model_config"))
        self.context = {
            "thread": str(row["id"]),
            "subagent": bool(at(config, "_delegate_from")),
            "effort": label(at(config, "reasoning_config", "effort")),
        }
        self._model = label(row["model"])
        self.aside(row.get("title"))
        if prompt := label(row.get("system_prompt")):
            self.turn("system", [Text(prompt)])

    def _parts(self, row: Json, text: str) -> Iterator[Part]:
        """`reasoning_content` is a copy of `reasoning` that is kept for the next request."""
        if thinking := string(row.get("reasoning") or row.get("reasoning_content")):
            yield Thinking(thinking)
        for column in ("reasoning_details", "codex_reasoning_items"):
            yield from payloads(self.column(row.get(column)))
        if text and text != _PLACEHOLDER:
            messages = self.column(row.get("codex_message_items")) or [None]
            yield Text(text, label(at(messages[-1], "phase")))
        yield from self.blocks(self.column(row["tool_calls"]), chat_tool_call, "assistant")
        self.rest(row, _COLUMNS)


def _content(saved: Json) -> Json:
    """Text, or a list of blocks."""
    text = string(saved)
    return opened(text.removeprefix(_STRUCTURED)) if text.startswith(_STRUCTURED) else text


class HermesAgent(Agent):
    readers = (StateReader,)


AGENT = HermesAgent()
