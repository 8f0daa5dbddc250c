"""Claude Code: one JSON line per content block, among many lines of bookkeeping."""

import re
from collections.abc import Iterable
from pathlib import Path

from wirewitness.agents.base import Agent, header, last_words
from wirewitness.agents.invocation import Invocation
from wirewitness.agents.log import first_record
from wirewitness.agents.stream_json import MessageReader, StreamJsonReader, is_local
from wirewitness.agents.transcript import Transcript
from wirewitness.agents.values import as_text, at, label, opened, output, words
from wirewitness.jsonio import Json
from wirewitness.model import Headers, Part, Prompt, ToolCall

_BOOKKEEPING = words(
    "attachment queue-operation last-prompt cost-state mode permission-mode tools-used atis-latch "
    "file-history-snapshot file-history-delta attribution-snapshot progress tag agent-name "
    "agent-color agent-setting pr-link worktree-state content-replacement call-started "
    "declined-call fork-context-ref bridge-session memory-mode repl-mode agent-live agent-evicted"
)
_ENVELOPE = words(
    "type uuid parentUuid logicalParentUuid isSidechain message timestamp sessionId agentId cwd "
    "version gitBranch userType entrypoint slug requestId requestRef requestSessionId "
    "requestedModel madeBy apiBlockIndex promptCacheRequested perTurnEffort thinkingDurationMs "
    "thinkingDisplay toolInputStreamMs toolLimits attributionAgent wireIngestContext "
    "costUSD durationMs session_id effort"
)
_SUMMARY_REQUESTS = (
    "CRITICAL: Respond with TEXT ONLY",
    "Your task is to create a detailed summary",
)
_COMMAND = re.compile(r"\s*<(command-(name|message)|local-command-\w+)>")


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
        thread = label(record.get("agentId")) or label(record.get("sessionId")) or ""
        self.context = {"thread": thread, "subagent": bool(record.get("isSidechain"))}
        match record["type"]:
            case "assistant" | "user" if self._is_repeated(record):
                pass
            case "assistant" if is_local(record):
                self.message("meta", record)
            case "assistant":
                self.assistant(record)
                self.rest(record, _ENVELOPE)
            case "user":
                self._user(record)
            case "summary" | "ai-title" | "custom-title":
                self.aside(*map(record.get, ("summary", "aiTitle", "customTitle")))
            case "system":
                self.aside(record.get("content") if record.get("subtype") == "away_summary" else "")
            case kind if kind not in _BOOKKEEPING and not kind.startswith("api-request"):
                self.unknown(record)

    def _is_repeated(self, record: Json) -> bool:
        """A resumed or compacted session may write earlier lines again, under their own uuid."""
        uuid = label(record.get("uuid"))
        repeated = uuid in self._seen
        self._seen.update([uuid] if uuid else [])
        return repeated

    def _user(self, record: Json) -> None:
        content = record["message"]["content"]
        if summary := record.get("isCompactSummary"):
            self.aside(output(content))
        first = at(content[0], "text") if content and isinstance(content, list) else content
        meta = summary or record.get("isMeta") or _COMMAND.match(label(first) or "")
        self.message("meta" if meta else "user", record)


class EventReader(StreamJsonReader):
    kinds = MessageReader.kinds

    @staticmethod
    def claims(record: Json) -> bool:
        reply = "parent_tool_use_id" in record and record.get("type") == "assistant"
        return reply or "claude_code_version" in record


class ClaudeCode(Agent):
    name = "claude-code"
    readers = (SessionReader, EventReader)
    commands = ("claude",)
    user_agents = ("claude-cli/", "claude-code/")
    thread_headers = ("x-claude-code-agent-id", "x-claude-code-session-id")
    subagent_headers = ("x-claude-code-agent-id",)

    def locations(self, run: Invocation) -> Iterable[Path]:
        return run.variable("CLAUDE_CONFIG_DIR", run.home / ".claude").glob("projects/*/*.jsonl")

    def companions(self, transcript: Transcript) -> Iterable[Path]:
        folder = transcript.path.parent
        sessions = {turn.thread for turn in transcript.turns if not turn.subagent}
        for name in {transcript.path.stem, *(Path(session).name for session in sessions)}:
            yield from (folder / name / "subagents").rglob("agent-*.jsonl")
        for path in folder.glob("agent-*.jsonl") if sessions else ():  # Where older versions save.
            if label(at(first_record(path), "sessionId")) in sessions:
                yield path

    def side_call(self, headers: Headers, prompt: Prompt) -> str | None:
        if kind := header(headers, "x-claude-code-request-class"):
            return kind if kind in ("compaction", "auxiliary") else None
        if header(headers, "x-claude-code-compaction", "x-cc-compaction-request"):
            return "compaction"
        return _side_call_by_shape(prompt)

    def harmless(self, wire: Part, saved: Part) -> str | None:
        if not (isinstance(wire, ToolCall) and isinstance(saved, ToolCall)):
            return None
        if wire.name == saved.name and _is_coerced(wire.arguments, saved.arguments):
            return "arguments that the model wrote as strings are saved as the values they spell"
        return None


def _side_call_by_shape(prompt: Prompt) -> str | None:
    """Behind another base URL no header tells.

    A call that borrows the conversation adds a question that is left out of the cache. The rest
    are one message: a web search, or a question for a small model or with a schema to fill.
    """
    if last_words(prompt).startswith(_SUMMARY_REQUESTS):
        return "compaction"
    ending = [(message.role, message.cached) for message in prompt.messages[-2:]]
    borrowed = ending == [("assistant", True), ("user", False)] and bool(last_words(prompt))
    tools = [tool.name for tool in prompt.tools]
    small = "haiku" in (prompt.model or "") or at(prompt.other, "output_config", "format")
    errand = tools == ["web_search"] or (small and not tools and prompt.thinking_mode != "on")
    return "auxiliary" if borrowed or (errand and len(prompt.messages) == 1) else None


def _is_coerced(wire: Json, saved: Json) -> bool:
    """Such as {"offset": "1"} and {"offset": 1}."""
    if not (isinstance(wire, dict) and isinstance(saved, dict) and wire.keys() == saved.keys()):
        return False
    changed = [key for key in wire if as_text(wire[key]) != as_text(saved[key])]
    return bool(changed) and all(
        not isinstance(saved[key], str) and as_text(saved[key]) in _spellings(wire[key])
        for key in changed
    )


def _spellings(value: Json) -> tuple[str, ...]:
    return (value, as_text(opened(value))) if isinstance(value, str) else ()


AGENT = ClaudeCode()
