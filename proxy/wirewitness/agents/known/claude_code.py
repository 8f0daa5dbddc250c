"""Claude Code: one JSON line per content block, among many lines of bookkeeping."""

import re
from collections.abc import Iterable
from pathlib import Path

from wirewitness.agents.base import Agent
from wirewitness.agents.blocks import anthropic_block
from wirewitness.agents.log import first_record
from wirewitness.agents.patterns import first_header, last_words
from wirewitness.agents.stream_json import MessageReader, StreamJsonReader, is_local
from wirewitness.agents.transcript import Transcript
from wirewitness.agents.values import at, items, label, output, string, timestamp, word_set
from wirewitness.basics.headers import Headers
from wirewitness.basics.jsonio import Json
from wirewitness.model import Prompt, Text

_BOOKKEEPING = word_set(
    "cost-state mode permission-mode tools-used atis-latch "
    "file-history-snapshot file-history-delta attribution-snapshot progress tag agent-name "
    "agent-color agent-setting pr-link worktree-state content-replacement call-started "
    "declined-call fork-context-ref bridge-session memory-mode repl-mode agent-live agent-evicted"
)
_ENVELOPE = word_set(
    "type uuid parentUuid logicalParentUuid isSidechain message timestamp sessionId agentId cwd "
    "version gitBranch userType entrypoint slug requestId requestRef requestSessionId "
    "requestedModel madeBy apiBlockIndex promptCacheRequested perTurnEffort thinkingDurationMs "
    "thinkingDisplay toolInputStreamMs toolLimits attributionAgent wireIngestContext "
    "costUSD durationMs session_id effort isAbortedMidStream isUnmetered isApiErrorMessage"
)
_CACHE_BOUNDARY = "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__"  # Saved between sections, and never sent.
_NOT_PROMPTS = ("/", "!", "<")  # A local command, a shell command, and a note.
_ANALYSIS = re.compile(r"<analysis>.*?</analysis>", re.DOTALL)


class SessionReader(MessageReader):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._seen: set[str] = set()

    @staticmethod
    def claims(record: Json) -> bool:
        if str(record.get("type")).startswith("api-request") or "leafUuid" in record:
            return "sessionId" in record or "summary" in record
        envelope = {"uuid", "sessionId", "parentUuid"} <= record.keys()
        return envelope and at(record, "message", "content") is not None

    def add(self, record: Json) -> None:
        self.context = {
            "thread": label(record.get("agentId")) or label(record.get("sessionId")) or "",
            "subagent": bool(record.get("isSidechain")),
            "cwd": label(record.get("cwd")),
            "time": timestamp(record.get("timestamp")),
        }
        match record["type"]:
            case _ if self._is_repeated(record):
                pass
            case "assistant" if is_local(record):
                self.message("meta", record)
            case "assistant":
                self.assistant(record)
                self.rest(record, _ENVELOPE)
            case "user":
                self._user(record)
            case "attachment":
                self._attachment(record.get("attachment"))
            case "queue-operation" | "last-prompt":
                text = label(record.get("content") or record.get("lastPrompt"))
                if text and not text.startswith(_NOT_PROMPTS) and not text.endswith("…"):
                    self.typed(text)
            case "summary" | "ai-title" | "custom-title":
                self.aside(*map(record.get, ("summary", "aiTitle", "customTitle")))
            case "system":
                self.aside(record.get("content") if record.get("subtype") == "away_summary" else "")
            case kind if kind not in _BOOKKEEPING and not kind.startswith("api-request"):
                self.unknown(record)
        self.reached(record.get("uuid"))

    def _is_repeated(self, record: Json) -> bool:
        """Whether this line was read before. A resumed or compacted session repeats lines."""
        uuid = label(record.get("uuid"))
        repeated = uuid in self._seen
        if uuid:
            self._seen.add(uuid)
        return repeated

    def _user(self, record: Json) -> None:
        """Read a line in the user's role. If its parent is an earlier line, the user rewound.

        That does not hold for the results of parallel tool calls, which always name earlier lines.
        """
        content = record["message"]["content"]
        if record.get("isCompactSummary"):
            self.compaction(output(content))
            return
        blocks = content if isinstance(content, list) else []
        is_result = any(at(block, "type") == "tool_result" for block in blocks)
        if not (is_result or record.get("isSidechain")):
            self.go_on_from(record.get("parentUuid", ""))
        self.message("user" if _is_typed(record) else "meta", record)

    def _attachment(self, attachment: Json) -> None:
        """Most attachments are reminders. A "queued_command" was typed while the agent was busy."""
        match at(attachment, "type"):
            case "queued_command":
                parts = self.blocks(attachment["prompt"], anthropic_block, "user")
                typed = _is_typed(attachment) and attachment.get("commandMode") in (None, "prompt")
                self.turn("user" if typed else "meta", parts)
            case "prompt_snapshot":
                sections = map(string, items(attachment.get("systemPrompt")))
                self.turn("system", [Text(text) for text in sections if text != _CACHE_BOUNDARY])


def _is_typed(record: Json) -> bool:
    """Whether a person wrote it. Older versions don't name the origin."""
    return not record.get("isMeta") and at(record, "origin", "kind") in (None, "human")


class EventReader(StreamJsonReader):
    @staticmethod
    def claims(record: Json) -> bool:
        reply = "parent_tool_use_id" in record and record.get("type") == "assistant"
        return reply or "claude_code_version" in record


class ClaudeCode(Agent):
    readers = (SessionReader, EventReader)

    def companions(self, transcript: Transcript) -> Iterable[Path]:
        folder = transcript.path.parent
        sessions = {turn.thread for turn in transcript.turns if not turn.subagent}
        for name in {transcript.path.stem, *(Path(session).name for session in sessions)}:
            yield from (folder / name / "subagents").rglob("agent-*.jsonl")
        if not sessions:
            return
        for path in folder.glob("agent-*.jsonl"):  # Older versions save them here.
            if label(at(first_record(path), "sessionId")) in sessions:
                yield path

    def side_call(self, headers: Headers, prompt: Prompt) -> str | None:
        kind = super().side_call(headers, prompt)
        if kind or first_header(headers, "x-claude-code-request-class"):
            return kind
        return _side_call_by_shape(prompt)

    def summary(self, text: str) -> str | None:
        """Claude Code removes the analysis, which may mention the tags, and extra blank lines."""
        kept = super().summary(_ANALYSIS.sub("", text, count=1))
        return kept and re.sub(r"\n\n+", "\n\n", kept)


def _side_call_by_shape(prompt: Prompt) -> str | None:
    """Recognise a side call without the header, which is not sent to other base URLs.

    A call that borrows the conversation adds a question that is left out of the cache. The other
    kinds are one message: a web search, or a question for a small model or with a schema to fill.
    """
    ending = [(message.role, message.cached) for message in prompt.messages[-2:]]
    borrowed = ending == [("assistant", True), ("user", False)] and bool(last_words(prompt))
    tools = [tool.name for tool in prompt.tools]
    small = "haiku" in (prompt.model or "") or at(prompt.other, "output_config", "format")
    errand = tools == ["web_search"] or (small and not tools and prompt.thinking_mode != "on")
    return "auxiliary" if borrowed or (errand and len(prompt.messages) == 1) else None


AGENT = ClaudeCode()
