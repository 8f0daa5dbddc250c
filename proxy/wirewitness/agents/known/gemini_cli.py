"""Gemini CLI: a log of operations on messages, which has to be replayed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from wirewitness.agents.base import Agent
from wirewitness.agents.blocks import gemini_part
from wirewitness.agents.log import LogEntry
from wirewitness.agents.reader import Reader, join_texts
from wirewitness.agents.rewrites import PARAGRAPH_BREAK
from wirewitness.agents.transcript import Transcript
from wirewitness.agents.values import (
    at,
    items,
    label,
    output,
    string,
    timestamp,
    tool_call,
    usage,
    word_set,
)
from wirewitness.basics.jsonio import Json
from wirewitness.model import Part, Text, Thinking, ToolCall, ToolResult, Usage, text_of

_MESSAGE = word_set("id timestamp type content displayContent thoughts toolCalls tokens model")
# How the texts begin that it saves as the user's, and leaves out when it resumes.
_NOTES = ("<session_context>", "<hook_context>", "/", "?")
# What it saves as replies, though no model wrote them. The first follows a compaction's summary.
_THANKS = "Got it. Thanks for the additional context!"
_INTERRUPTED = "[The previous response was interrupted before it completed.]"
_CANCELLED = ("Request cancelled.", "User cancelled the request.")


class SessionReader(Reader):
    """A message is written again each time that it changes, and its last state counts.

    So turns are made at the end, from the messages and removals in the order in which each first
    appeared. Messages that were removed are still in the file, so they stay turns.
    """

    kinds = word_set("thinking text tool_call")

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._messages: dict[str, LogEntry] = {}  # By id; a removal has its place instead.
        self._patches: dict[str, LogEntry] = {}  # The latest content of a message, by its id.
        self._made: dict[str, range] = {}  # The numbers of the drafts of each message.
        self._answered: set[str] = set()  # The tool calls whose result is a message of its own.
        self._compacting = False  # The next removal is that of the messages just summarised.

    @staticmethod
    def claims(record: Json) -> bool:
        reply = record.get("type") == "gemini" and "id" in record
        return reply or {"sessionId", "projectHash"} <= record.keys()

    def add(self, record: Json) -> None:
        match record:
            case {"$set": fields} | ({"projectHash": _} as fields):
                self._set(fields)
            case {"$patch": patch}:
                for update in items(patch.get("updates", [patch])):
                    if "content" in update:
                        self._patches[update["id"]] = LogEntry(self.place, update["content"])
                if patch.get("removeIds"):
                    self._messages[str(self.place)] = LogEntry(self.place, patch)
            case {"$rewindTo": _}:
                self._messages[str(self.place)] = LogEntry(self.place, record)
            case _:
                self._put(record)

    def _set(self, fields: Json) -> None:
        if thread := label(fields.get("sessionId")):
            self.context["thread"] = thread
        if "kind" in fields:
            self.context["subagent"] = fields["kind"] == "subagent"
        self.aside(fields.get("summary"))
        self.members("messages", fields.get("messages"), self._put)  # Older versions: all of them.

    def _put(self, message: Json) -> None:
        self._messages[string(message["id"])] = LogEntry(self.place, message)
        content = message.get("content")
        if isinstance(content, list):
            self._answered.update(string(at(part, "functionResponse", "id")) for part in content)

    def finish(self) -> None:
        self.feed(self._messages.values(), self._step)

    def _step(self, record: Json) -> None:
        self.context["time"] = timestamp(record.get("timestamp"))
        match record:
            case {"$rewindTo": id}:
                if id in self._made:
                    self.rewind(self._made[id].start)
            case {"removeIds": ids}:
                self._remove(ids)
            case _:
                start = len(self.drafts)
                self._message(record)
                self._made[record["id"]] = range(start, len(self.drafts))

    def _remove(self, ids: Json) -> None:
        removed = [self.drafts[number] for id in ids for number in self._made.get(id, ())]
        if not self._compacting and any(draft.role != "meta" for draft in removed):
            self.take_back(removed)
        self._compacting = False

    def _content(self, content: Json, role: str) -> list[Part]:
        return self.blocks([content] if isinstance(content, dict) else content, gemini_part, role)

    def _message(self, message: Json) -> None:
        """Only replies are read as patched: a patch on a tool's result masks what was once sent."""
        if message["type"] == "gemini":
            self._reply(message)
            return
        parts = self._content(message.get("content"), "user")
        match message["type"]:
            case "user" if any(isinstance(part, ToolResult) for part in parts):
                self.turn("tool", parts)
            case "user":
                self.user_message(parts, lambda text: text.lstrip().startswith(_NOTES))
            case "info" if text_of(parts) in _CANCELLED:
                self.turn("meta", parts, event="cancellation")
            case "info" | "warning" | "error":
                self.turn("meta", parts)
            case _:
                self.unknown(message)

    def _reply(self, message: Json) -> None:
        """Patched content repeats the thoughts and calls that have fields of their own."""
        place, saved = self._patches.get(message["id"], (self.place, message.get("content")))
        content = self._content(saved, "assistant")
        if text_of(content) in (_THANKS, _INTERRUPTED) and not message.get("tokens"):
            self._own_reply(content)
            return
        thoughts = list(_thoughts(items(message.get("thoughts"))))
        calls = self.blocks(message.get("toolCalls"), _call, "assistant")
        repeats = {"thinking": "thoughts" in message, "tool_call": "toolCalls" in message}
        counts, model = _usage(message.get("tokens")), label(message.get("model"))
        reply = self.turn("assistant", thoughts, usage=counts, model=model)
        reply.extend((part for part in content if not repeats.get(part.kind)), place)
        reply.extend(calls, self.place)
        self.rest(message, _MESSAGE)
        for call in items(message.get("toolCalls")):  # Where older versions keep the results.
            if at(call, "result") and call.get("id") not in self._answered:
                self.turn("tool", self._content(call["result"], "tool"))

    def _own_reply(self, content: list[Part]) -> None:
        if text_of(content) == _THANKS and self.drafts:
            summary = self.drafts[-1]
            summary.role, summary.details["event"] = "meta", "compaction"
            self.aside(text_of(summary.parts))
            self._compacting = True
        self.turn("meta", content)


def _thoughts(thoughts: list[Json]) -> Iterator[Thinking]:
    """Each as Gemini writes it: the subject in bold, then the description, a paragraph apart."""
    texts = list(filter(None, map(_thought, thoughts)))
    for text in texts[:-1]:
        yield Thinking(text + PARAGRAPH_BREAK, summary=True)
    if texts:
        yield Thinking(texts[-1], summary=True)


def _thought(thought: Json) -> str:
    subject, description = string(thought.get("subject")), string(thought.get("description"))
    return PARAGRAPH_BREAK.join(filter(None, (subject and f"**{subject}**", description)))


def _call(call: Json) -> list[ToolCall]:
    return [tool_call(call.get("id"), call["name"], call.get("args"))]


def _usage(counts: Json) -> Usage:
    found = usage(
        input=at(counts, "input"),
        output=at(counts, "output"),
        reasoning=at(counts, "thoughts"),
        cache_read=at(counts, "cached"),
    )
    if found.reasoning is None:
        return found
    return replace(found, output_total=(found.output or 0) + found.reasoning)  # Gemini counts so.


class EventReader(Reader):
    """The output of `-o stream-json`. A reply runs until a tool answers or the run ends."""

    view = "events"
    kinds = word_set("text tool_call")

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._parts: list[Part] | None = None

    @staticmethod
    def claims(record: Json) -> bool:
        if record.get("type") == "init":
            return set(record) == {"type", "timestamp", "session_id", "model"}
        return {"tool_name", "tool_id", "parameters"} <= set(record)

    def add(self, record: Json) -> None:
        match record:
            case {"type": "message", "role": "assistant"}:
                self._say(Text(string(record["content"])), record)
            case {"type": "tool_use"}:
                call = tool_call(record["tool_id"], record["tool_name"], record["parameters"])
                self._say(call, record)
            case _:
                self._other(record)

    def _say(self, part: Part, record: Json) -> None:
        if self._parts is None:
            self._parts = self.turn("assistant", time=timestamp(record.get("timestamp"))).parts
        self._parts.append(part)

    def _other(self, record: Json) -> None:
        match record["type"]:
            case "init":
                self.context = {"thread": string(record.get("session_id"))}
            case "message":
                self.turn("user", [Text(string(record["content"]))])
            case "tool_result":
                id, failed = label(record.get("tool_id")), record.get("status") == "error"
                self.turn("tool", [ToolResult(id, output(record.get("output")), error=failed)])
            case kind if kind not in ("result", "error"):
                raise LookupError(kind)
        self._parts = None

    def finish(self) -> None:
        for draft in self.drafts:
            draft.parts = join_texts(draft.parts)


class GeminiCli(Agent):
    readers = (SessionReader, EventReader)

    def companions(self, transcript: Transcript) -> Iterable[Path]:
        threads = {Path(turn.thread).name for turn in transcript.turns} - {"", ".."}
        return (p for thread in threads for p in (transcript.path.parent / thread).glob("*.jsonl"))


AGENT = GeminiCli()
