"""shipit-agent: a JSON document per session, and events, as lines or in a trace file."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from wirewitness.agents.base import Agent
from wirewitness.agents.blocks import anthropic_block, chat_tool_call, content_block, tool_result
from wirewitness.agents.reader import OpenTurn, Reader
from wirewitness.agents.values import (
    at,
    items,
    label,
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
    Citation,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    Usage,
)

_MESSAGE = word_set("role content name tool_calls tool_call_id metadata")
_METADATA = word_set(
    "model provider streamed finish_reason prompt_tokens_include_cache reasoning_content "
    "tool_calls thinking_blocks thinking_budget_tokens citations server_tool_use "
    "server_tool_results"
)
_NO_CONTENT = (
    "run_", "tool_", "skill", "mcp_", "context_", "budget_", "verify_", "stop_", "planning_",
    "reasoning_started", "reasoning_delta", "iteration_", "guardrail_", "agent_", "checkpoint_",
)  # fmt: skip


class SessionReader(Reader):
    @staticmethod
    def claims(record: Json) -> bool:
        if record.keys() != {"session_id", "messages", "metadata"}:
            return False
        messages = record["messages"]
        return isinstance(messages, list) and all(
            at(m, "metadata") is not None for m in messages[:1]
        )

    def add(self, record: Json) -> None:
        self.context = {"thread": string(record["session_id"])}
        self.members("messages", record["messages"], self._message)

    def _message(self, message: Json) -> None:
        text, metadata = output(message["content"]), message.get("metadata") or {}
        match message["role"]:
            case _ if metadata.get("compacted"):
                self.compaction(text)
            case _ if metadata.get("internal"):
                self.turn("meta", [Text(text)])
            case "assistant":
                model, stop = label(metadata.get("model")), label(metadata.get("finish_reason"))
                parts = self._parts(message, text, metadata)
                self.turn("assistant", parts, model=model, stop_reason=stop)
            case "tool":
                id = label(message.get("tool_call_id") or metadata.get("tool_call_id"))
                self.turn("tool", tool_result(id, message["content"], message.get("name")))
            case "user" | "system" as role:
                self.turn(role, self.blocks(message["content"], content_block, role))
            case _:
                self.unknown(message)

    def _parts(self, message: Json, text: str, metadata: Json) -> Iterator[Part]:
        if thinking := string(metadata.get("reasoning_content")):
            yield Thinking(thinking)
        yield from payloads(metadata.get("thinking_blocks"))
        for name in ("server_tool_use", "server_tool_results"):
            yield from self.blocks(metadata.get(name), anthropic_block, "assistant")
        if text:
            yield Text(text)
        yield from map(Citation, items(metadata.get("citations")))
        calls = message.get("tool_calls", metadata.get("tool_calls"))  # Older versions: the second.
        yield from self.blocks(calls, chat_tool_call, "assistant")
        self.rest(message, _MESSAGE)
        self.rest(metadata, _METADATA)


@dataclass(slots=True)
class _Step:
    """One call. Its thinking is reported after its text, though the model sent it before."""

    draft: OpenTurn
    thinking: str = ""
    deltas: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)

    def parts(self) -> list[Part]:
        parts: list[Part] = [Thinking(self.thinking)] if self.thinking else []
        if text := join(self.deltas):
            parts.append(Text(text))
        return [*parts, *self.calls]


class EventReader(Reader):
    view = "events"
    kinds = word_set("thinking text tool_call")

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._steps: list[_Step] = []
        self._totals: Json = {}

    @staticmethod
    def claims(record: Json) -> bool:
        if record.keys() == {"trace_id", "metadata", "events"}:
            return True
        own = record.get("type") in ("run_started", "step_started", "reasoning_completed")
        return own and {"message", "payload"} <= record.keys()

    def add(self, record: Json) -> None:
        if "trace_id" in record and "events" in record:
            self.members("events", record["events"], self._event)
        else:
            self._event(record)

    def _event(self, event: Json) -> None:
        kind, payload = event["type"], event["payload"]
        thread = label(payload.get("session_id")) or ""
        self.context = {"thread": thread, "time": timestamp(event.get("timestamp"))}
        match kind:
            case "run_started":
                self._totals = {}
                self.turn("user", [Text(output(payload.get("prompt")))])
            case "step_started":
                self._steps.append(_Step(self.turn("assistant")))
            case "llm_retry":
                self._steps[-1].draft.details["failed"] = True
                self._steps.append(_Step(self.turn("assistant")))
            case "tool_completed" | "tool_failed":
                text = output(payload.get("output") or payload.get("error"))
                id, name = label(payload.get("call_id")), label(payload.get("tool"))
                self.turn("tool", [ToolResult(id, text, name, kind == "tool_failed")])
            case _:
                self._content(kind, payload)
        if kind == "usage_tick":  # A step starts seconds before its request, where an SDK loads.
            self._steps[-1].draft.details["time"] = self.context["time"]

    def _content(self, kind: str, payload: Json) -> None:
        match kind:
            case "text_delta":
                self._steps[-1].deltas.append(string(payload["chunk"]))
            case "reasoning_completed":
                self._steps[-1].thinking += string(payload["content"])
            case "tool_called":
                call = tool_call(payload.get("call_id"), payload["tool"], payload.get("arguments"))
                self._steps[-1].calls.append(call)
            case "final_answer":  # Where the call was not streamed, its text is only here.
                self._steps[-1].deltas = self._steps[-1].deltas or [string(payload["content"])]
            case "usage_tick":
                self._steps[-1].draft.details["usage"] = _usage(payload["usage"], self._totals)
                self._totals = payload["usage"]
            case _ if not kind.startswith(_NO_CONTENT):
                raise LookupError(kind)

    def finish(self) -> None:
        for step in self._steps:
            step.draft.parts = step.parts()


def _usage(totals: Json, before: Json) -> Usage:
    """Events carry running totals for the run."""
    spent = {name: count - before.get(name, 0) for name, count in totals.items()}
    return usage(
        input=spent.get("prompt_tokens"),
        output=spent.get("completion_tokens"),
        cache_read=spent.get("cache_read_input_tokens"),
        cache_write=spent.get("cache_creation_input_tokens"),
    )


class ShipitAgent(Agent):
    readers = (SessionReader, EventReader)


AGENT = ShipitAgent()
