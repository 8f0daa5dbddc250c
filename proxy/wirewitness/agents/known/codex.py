"""Codex: rollout files of OpenAI Responses items, and the display events of `exec --json`."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from wirewitness.agents.base import Agent
from wirewitness.agents.blocks import content_block, reasoning_text, tool_result
from wirewitness.agents.log import first_record
from wirewitness.agents.patterns import first_header
from wirewitness.agents.reader import OpenTurn, Reader
from wirewitness.agents.transcript import Transcript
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
from wirewitness.basics.headers import Headers
from wirewitness.basics.jsonio import Json
from wirewitness.model import (
    Citation,
    Part,
    Prompt,
    Refusal,
    ServerTool,
    Text,
    Thinking,
    ToolCall,
    Usage,
)

_ITEM = word_set(
    "type id role status content summary encrypted_content name namespace call_id arguments input "
    "action phase end_turn execution result revised_prompt "
    "internal_chat_message_metadata_passthrough"
)
_BOOKKEEPING = word_set("session_meta world_state inter_agent_communication_metadata")
_ENDS_A_REPLY = word_set("task_started task_complete turn_aborted user_message")
# How its notes begin, for versions that don't say what kind each block of a message is.
_NOTE = re.compile(
    r"# AGENTS\.md|</?image\b|<(environment_context|user_instructions|turn_aborted|user_action"
    r"|user_shell_command|skill|subagent_notification|hook_prompt)\b"
)
_SUBAGENT = "x-openai-subagent"
_SIDE_CALLS = {
    "thread_title": "title",
    "compact": "compaction",
    "compaction": "compaction",
    "memory": "memory",
    "memory_consolidation": "memory",
}


class RolloutReader(Reader):
    kinds = Reader.kinds | {"server_tool"}

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._reply: OpenTurn | None = None
        self._request: Json = None  # Newer versions mark each item with the request that drew it.
        self._model: str | None = None
        self._prompts: list[int] = []  # The numbers of the user's turns that still stand.
        self._own = 0  # The ordinal of the first line that this thread wrote itself.

    @staticmethod
    def claims(record: Json) -> bool:
        kinds = ("session_meta", "response_item", "event_msg", "turn_context")
        return record.get("type") in kinds and isinstance(record.get("payload"), dict)

    def add(self, record: Json) -> None:
        payload = record["payload"]
        self.context["time"] = timestamp(record.get("timestamp"))
        match record["type"]:
            case "session_meta" if "thread" not in self.context:
                self._session(payload)
            case _ if record.get("ordinal", self._own) < self._own:
                pass  # A sub-agent's file opens with a copy of its parent's history.
            case "turn_context":
                self._model = label(payload.get("model"))
                self.context["effort"] = label(payload.get("effort"))
                self.context["cwd"] = label(payload.get("cwd"))
            case "response_item":
                self._item(payload, record)
            case "token_usage_record":
                reply = self._reply or self.turn("assistant", model=self._model)
                reply.details["response_id"] = label(payload.get("response_id"))
                self._close(payload.get("usage"))
            case "event_msg":
                self._event(payload)
            case "compacted":
                self._compacted(payload)
            case kind if kind not in _BOOKKEEPING:
                self.unknown(record)

    def _session(self, meta: Json) -> None:
        """After a rewind, a thread goes on in a new file that names its share of the old one.

        The `base_instructions` here are no system turn, because Codex edits them before it sends.
        """
        child = meta.get("parent_thread_id") or at(meta, "source", "subagent")
        self.context |= {"thread": string(meta.get("id")), "subagent": bool(child)}
        self._own = meta.get("subagent_history_start_ordinal") or 0
        source = at(meta, "history_base", "thread_id") or meta.get("forked_from_id")
        if meta.get("history_base") and source in (None, meta.get("id")):
            self.turn("meta", event="rewind")

    def _compacted(self, payload: Json) -> None:
        """Where the provider compacts, the summary is an encrypted item of the new history."""
        history = items(payload.get("replacement_history"))
        summaries = [item for item in history if at(item, "type") == "compaction"]
        self.compaction(payload.get("message")).parts += payloads(summaries)
        self._close()

    def _event(self, event: Json) -> None:
        """Events repeat the items. In older versions only they show where a reply ends."""
        if event["type"] in _ENDS_A_REPLY:
            self._close()
        match event["type"]:
            case "token_count" if self._request is None:
                self._close(at(event, "info", "last_token_usage"))
            case "user_message":
                self.typed(event.get("message"))
            case "item_completed" if at(event, "item", "type") == "UserMessage":
                for block in items(event["item"].get("content")):
                    self.typed(at(block, "text"))
            case "turn_aborted":
                self.turn("meta", event="cancellation")
            case "thread_rolled_back" if count := min(event["num_turns"], len(self._prompts)):
                self.rewind(self._prompts[-count])
                del self._prompts[-count:]

    def _close(self, counts: Json = None) -> None:
        if self._reply and counts:
            self._reply.details["usage"] = _usage(counts)
        self._reply = None

    def _item(self, item: Json, record: Json) -> None:
        kind = item["type"]
        if kind.endswith("_output"):
            self.turn("tool", tool_result(item.get("call_id"), item.get("output")))
        elif kind == "agent_message":  # From another agent.
            self.turn("meta", [Text(output(item["content"]))])
        elif item.get("role", "assistant") != "assistant":
            self._input(item)
            self._close()
        else:
            self._produced(item, at(record, "metadata", "sampled_through_sequence"))

    def _input(self, item: Json) -> None:
        """Codex passes its own notes, such as <environment_context>, as user messages."""
        parts = self.blocks(item.get("content"), _content, item["role"])
        kinds = at(item, "internal_chat_message_metadata_passthrough", "content_item_kinds")
        if item["role"] != "user":
            if parts:
                self.turn("system", parts)
        elif kinds and not any(kind.startswith("user.") for kind in kinds):
            self.turn("meta", parts)
        elif parts:
            self.user_message(parts, _NOTE.match)
            if self.drafts[-1].role == "user":
                self._prompts.append(len(self.drafts) - 1)

    def _produced(self, item: Json, request: Json) -> None:
        parts = self.blocks([item], self._parts, "assistant")
        if self._reply is None or request != self._request:
            self._reply = self.turn("assistant", model=self._model)
        self._request = request
        self._reply.extend(parts, self.place)

    def _parts(self, item: Json) -> Iterator[Part]:
        match kind := item["type"]:
            case "reasoning" | "compaction":
                yield from reasoning_text(item, "summary", "content")
                yield from payloads({"encrypted_content": item.get("encrypted_content")})
            case "message":
                read = partial(_content, phase=label(item.get("phase")))
                yield from self.blocks(item["content"], read, "assistant")
            case "function_call":
                yield tool_call(item.get("call_id"), item["name"], item.get("arguments"))
            case "custom_tool_call":
                text = string(item.get("input"))
                yield ToolCall(label(item.get("call_id")), string(item["name"]), None, text)
            case _ if item.get("call_id") and kind.endswith("_call"):
                arguments = item.get("action", item.get("arguments"))
                yield tool_call(item["call_id"], kind.removesuffix("_call"), arguments)
            case _ if kind.endswith("_call"):
                yield ServerTool(kind, item)
            case _:
                raise LookupError(kind)
        self.rest(item, _ITEM)


def _content(block: Json, phase: str | None = None) -> Iterator[Part]:
    match block:
        case {"type": "input_text" | "output_text", "text": text}:
            yield Text(string(text), phase)
            yield from map(Citation, items(block.get("annotations")))
        case {"type": "refusal", "refusal": text}:
            yield Refusal(string(text))
        case _:
            yield from content_block(block)


def _usage(counts: Json) -> Usage:
    return usage(
        input=at(counts, "input_tokens"),
        output=at(counts, "output_tokens"),
        reasoning=at(counts, "reasoning_output_tokens"),
        cache_read=at(counts, "cached_input_tokens"),
        cache_write=at(counts, "cache_write_input_tokens"),
    )


class EventReader(Reader):
    """Reads `exec --json`, which shows only a tool's effects and not where a reply ends."""

    view = "events"
    kinds = word_set("thinking text")

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._reply: OpenTurn | None = None

    @staticmethod
    def claims(record: Json) -> bool:
        started = record.get("type") == "thread.started" and "thread_id" in record
        return started or (record.get("type") == "item.completed" and "item" in record)

    def add(self, record: Json) -> None:
        match record["type"], at(record, "item", "type"):
            case "thread.started", _:
                self.context = {"thread": string(record["thread_id"])}
            case "item.completed", "reasoning":
                self._say(Thinking(string(record["item"]["text"]), summary=True))
            case "item.completed", "agent_message":
                self._say(Text(string(record["item"]["text"])))
            case "item.completed", "command_execution":
                shown = (record["item"].get(key) for key in ("command", "aggregated_output"))
                self.turn("meta", [Text(string(text)) for text in shown if text])
                self._reply = None
            case kind, _ if kind.startswith(("item.", "turn.", "error")):
                self._reply = None
            case _:
                self.unknown(record)

    def _say(self, part: Part) -> None:
        """Some tool calls leave no event, so reasoning is taken to open a reply."""
        if self._reply is None or isinstance(part, Thinking):
            self._reply = self.turn("assistant")
        self._reply.extend([part], self.place)


class Codex(Agent):
    readers = (RolloutReader, EventReader)

    def companions(self, transcript: Transcript) -> Iterable[Path]:
        """Rollouts are filed by date, and a sub-agent's is never older than its parent's."""
        path, threads = transcript.path, {turn.thread for turn in transcript.turns} - {""}
        sessions = next((p for p in path.absolute().parents[:4] if p.name == "sessions"), None)
        others = sessions.glob("*/*/*/rollout-*") if sessions else path.parent.glob("rollout-*")
        started = path.name[: len("rollout-2000-01-01T00-00-00")] if sessions else ""
        return (other for other in others if other.name >= started and _parent(other) in threads)

    def side_call(self, headers: Headers, prompt: Prompt) -> str | None:
        """On a WebSocket the headers describe the first request only, so the body comes first."""
        name = "x-codex-turn-metadata"
        about = opened(at(prompt.other, "client_metadata", name) or first_header(headers, name))
        kinds = (
            at(about, "request_kind"),
            at(about, "thread_source"),
            first_header(headers, _SUBAGENT),
        )
        return next((_SIDE_CALLS[kind] for kind in map(str, kinds) if kind in _SIDE_CALLS), None)


def _parent(path: Path) -> str | None:
    meta = at(first_record(path), "payload")
    spawn = at(meta, "source", "subagent", "thread_spawn")
    return label(at(meta, "parent_thread_id") or at(spawn, "parent_thread_id"))


AGENT = Codex()
