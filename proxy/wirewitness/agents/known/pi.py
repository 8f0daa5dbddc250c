"""pi: one JSON line per message, in its session file and in its `--mode json` events."""

from collections.abc import Iterator
from pathlib import Path

from wirewitness.agents.base import Agent
from wirewitness.agents.blocks import reasoning_text, tool_result
from wirewitness.agents.log import LogEntry
from wirewitness.agents.reader import UNENDED, OpenTurn, Reader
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
from wirewitness.basics.text import join
from wirewitness.model import (
    Media,
    Opaque,
    Part,
    Text,
    Thinking,
    ToolCall,
    Usage,
)

_FIELD_NAMES = word_set("reasoning reasoning_content reasoning_text thinking")
_REPLY = word_set(
    "role content api provider model responseModel responseId usage stopReason rawStopReason "
    "errorMessage timestamp durationMs thinkingLevel providerThinkingLevel diagnostics endTurn"
)
_BLOCK = word_set(
    "type text textSignature thinking thinkingSignature redacted id name arguments "
    "thoughtSignature namespace argumentsError data mimeType index partialJson partialArgs"
)
_BOOKKEEPING = word_set("model_change context_edit label usage")
_EVENT_PREFIXES = (
    "agent_", "turn_", "tool_execution_", "bash_execution_", "auto_", "compaction_",
    "summarization_", "queue_update", "entry_appended", "session_info_", "thinking_level_",
)  # fmt: skip


class MessageReader(Reader):
    def header(self, record: Json) -> None:
        self.context = {"thread": string(record.get("id"))}

    def message(self, message: Json) -> OpenTurn:
        time = timestamp(message.get("timestamp"))
        match role := message["role"]:
            case "assistant":
                return self._reply(message)
            case "toolResult":
                id, name = _call_id(label(message.get("toolCallId"))), message.get("toolName")
                failed = bool(message.get("isError"))
                result = tool_result(id, message["content"], name, error=failed, between="\n")
                return self.turn("tool", result, time=time)
            case "user" | "system":
                parts = self.blocks(message["content"], self._block, role)
                parts += (Text(s) for s in (message.get("sections") or {}).values() if label(s))
                return self.turn("user" if role == "user" else "system", parts, time=time)
            case "bashExecution" | "custom" | "hookMessage" | "branchSummary" | "compactionSummary":
                said = map(message.get, ("command", "output", "content", "summary"))
                return self.turn("meta", (Text(output(each)) for each in said if each), time=time)
        raise LookupError(role)

    def _reply(self, message: Json) -> OpenTurn:
        parts = self.blocks(message["content"], self._block, "assistant")
        self.rest(message, _REPLY)
        reply = self.turn(
            "assistant",
            parts,
            response_id=label(message.get("responseId")),
            model=label(message.get("model")),
            usage=_usage(message.get("usage")),
            stop_reason=label(message.get("stopReason")),
            failed=message.get("stopReason") in ("error", "aborted"),
            time=timestamp(message.get("timestamp")),
            error=label(message.get("errorMessage")),
            effort=label(message.get("thinkingLevel")) or self.context.get("effort"),
        )
        if message.get("stopReason") == "aborted":
            self.turn("meta", event="cancellation", time=reply.details["time"])
        return reply

    def _block(self, block: Json) -> Iterator[Part]:
        match block["type"]:
            case "thinking":
                yield from _thinking(block)
            case "text":
                yield from _text(block)
            case "toolCall":
                yield tool_call(_call_id(block.get("id")), block["name"], block.get("arguments"))
                yield from _signature(block.get("thoughtSignature"))
            case "image":
                yield Media(string(block["data"]), label(block.get("mimeType")))
            case kind:
                raise LookupError(kind)
        self.rest(block, _BLOCK)


def _usage(counts: Json) -> Usage:
    return usage(
        input=at(counts, "input"),
        output=at(counts, "output"),
        reasoning=at(counts, "reasoning"),
        cache_read=at(counts, "cacheRead"),
        cache_write=at(counts, "cacheWrite"),
        cache_apart=True,
    )


def _call_id(id: Json) -> str:
    """Strip the item's id, which pi appends for OpenAI Responses: "CALL_ID|ITEM_ID"."""
    return string(id).partition("|")[0]


def _signature(saved: Json) -> Iterator[Part]:
    """A signature, or the JSON of reasoning details or of a reasoning item."""
    if (details := opened(saved)) is not saved:
        yield from payloads(details)
    elif string(saved):
        yield Opaque(saved, "signature", signature=True)


def _thinking(block: Json) -> Iterator[Part]:
    text, signature = string(block.get("thinking")), string(block.get("thinkingSignature"))
    if block.get("redacted"):
        yield Opaque(signature, "redacted_thinking") if signature else Thinking("")
    elif signature in _FIELD_NAMES:
        yield Thinking(text, field=signature)
    else:
        yield Thinking(text)
        if at(item := opened(signature), "summary"):  # Then `text` is the summary alone.
            yield from reasoning_text(item, "content")
        yield from _signature(signature)


def _text(block: Json) -> Iterator[Part]:
    """`textSignature` is Gemini's signature, or the id and phase of an OpenAI message."""
    signature = string(block.get("textSignature"))
    yield Text(string(block["text"]), label(at(opened(signature), "phase")))
    if not signature.startswith("msg_"):
        yield from _signature(signature)


class SessionReader(MessageReader):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._messages: dict[str | None, OpenTurn] = {}  # By the id of their entry.

    @staticmethod
    def claims(record: Json) -> bool:
        kind = record.get("type")
        if kind in ("model_change", "thinking_level_change"):
            return "modelId" in record or "thinkingLevel" in record
        if kind != "message" or "timestamp" not in record:
            return False
        role, time = at(record, "message", "role"), at(record, "message", "timestamp")
        return role in ("user", "assistant", "toolResult") and isinstance(time, int)

    def add(self, record: Json) -> None:
        """Entries form a tree, so one whose parent is not the last entry begins a branch."""
        time = timestamp(record.get("timestamp"))
        self.go_on_from(record.get("parentId", ""), time=time)
        match record["type"]:
            case "session":
                self.header(record)
            case "message":
                self._messages[label(record.get("id"))] = self.message(record["message"])
            case "custom_message":
                note = self.turn("meta", [Text(output(record["content"]))], time=time)
                self._messages[label(record.get("id"))] = note
            case "compaction" | "branch_summary":
                self.compaction(record["summary"], time=time)
            case "context_edit" if target := self._messages.get(record["targetId"]):
                self._edit(target, time)
            case "thinking_level_change":
                self.context["effort"] = label(record.get("thinkingLevel"))
            case "session_info":
                self.aside(record.get("name"))
            case kind if kind not in _BOOKKEEPING:
                self.unknown(record)
        self.reached(record.get("id"))

    def _edit(self, target: OpenTurn, time: float | None) -> None:
        """pi edits a failed attempt out of the context before it retries, which is no rewind."""
        if target.details.get("failed"):
            target.details["undone"] = True
        else:
            self.take_back([target], time=time)


class EventReader(MessageReader):
    view = "events"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._start = LogEntry(self.place, None)
        self._deltas: dict[tuple[int, str], list[str]] = {}

    @staticmethod
    def claims(record: Json) -> bool:
        if "assistantMessageEvent" in record:
            return True
        time = at(record, "message", "timestamp")
        return record.get("type") in ("message_start", "message_end") and isinstance(time, int)

    def add(self, record: Json) -> None:
        match record["type"]:
            case "session":
                self.finish()
                self.header(record)
            case "message_start":
                self.finish()
                self._start = LogEntry(self.place, record["message"])
            case "message_update":
                self._update(record["assistantMessageEvent"])
            case "message_end":
                self._end(self.message(record["message"]))
            case "compaction_end" | "auto_compaction_end" if at(record, "result", "summary"):
                self.compaction(record["result"]["summary"])
            case kind if not kind.startswith(_EVENT_PREFIXES):
                self.unknown(record)

    def _update(self, event: Json) -> None:
        kind, _, step = event["type"].rpartition("_")
        if step in ("start", "delta") and kind:
            pieces = self._deltas.setdefault((int(event["contentIndex"]), kind), [])
            pieces.append(string(event.get("delta")))

    def _end(self, draft: OpenTurn) -> None:
        begun = at(self._start.value, "role") == "assistant"  # A file may open in mid-reply.
        if draft.role == "assistant" and self._deltas and begun:
            draft.details["streamed"] = tuple(self._streamed(draft.parts))
        self._deltas = {}

    def finish(self) -> None:
        """A reply that began and never ended is what its deltas add up to."""
        if self._deltas:
            time = timestamp(at(self._start.value, "timestamp"))
            parts = self._streamed([])
            draft = self.turn("assistant", parts, failed=True, stop_reason=UNENDED, time=time)
            draft.place = self._start.place
            self._deltas = {}

    def _streamed(self, final: list[Part]) -> Iterator[Part]:
        """Deltas don't name their tool call, so each takes its id and name from the final one."""
        calls = (part for part in final if isinstance(part, ToolCall))
        for (_, kind), pieces in sorted(self._deltas.items()):
            text = join(pieces)
            if kind == "toolcall":
                call = next(calls, ToolCall(None, "", {}))
                yield tool_call(call.id, call.name, text) if text else call
            elif text:
                yield Thinking(text) if kind == "thinking" else Text(text)


class Pi(Agent):
    readers = (SessionReader, EventReader)


AGENT = Pi()
