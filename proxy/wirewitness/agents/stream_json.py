"""Anthropic messages saved one block to a line: Claude Code's files, and `stream-json` output."""

import re
from pathlib import Path

from wirewitness.agents.blocks import anthropic_block
from wirewitness.agents.reader import OpenTurn, Reader, SavedRole
from wirewitness.agents.values import at, label, output, timestamp, usage, word_set
from wirewitness.basics.jsonio import Json
from wirewitness.model import ToolResult, Usage, text_of

_MESSAGE = word_set(
    "id type role model content stop_reason stop_sequence stop_details usage container "
    "context_management diagnostics"
)
_NO_CONTENT = word_set(
    "system result stream_event rate_limit_event tool_progress tool_use_summary auth_status "
    "control_request control_response control_cancel_request keep_alive prompt_suggestion"
)

# How the texts begin that the agent, and not the user, writes into a user's message.
_NOTE = re.compile(
    r"\s*<(command-\w+|local-command-\w+|bash-\w+|ide_\w+|system-reminder|task-notification)>"
)
_CANCELLED = "[Request interrupted by user"
_CUT = "msg_cut_"  # Put before the id of a reply, on the part of it that the provider cut short.


class MessageReader(Reader):
    kinds = Reader.kinds | {"server_tool", "citation"}

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._replies: dict[str | None, OpenTurn] = {}

    def assistant(self, record: Json) -> None:
        """Add a line to the reply that has the same id. Tool results may lie between the two."""
        id = label(record["message"].get("id"))
        id = id and id.removeprefix(_CUT)
        draft = self.reply(record, self._replies.get(id))
        if id:
            draft.details["response_id"] = id
            self._replies[id] = draft

    def reply(self, record: Json, begun: OpenTurn | None) -> OpenTurn:
        """Add a line's blocks to the reply that has `begun`, or to a new one.

        Each line of a reply repeats the token counts, and the last line's are final.
        """
        message = record["message"]
        parts = self.blocks(message["content"], anthropic_block, "assistant")
        self.rest(message, _MESSAGE)
        draft = begun or self.turn("assistant", time=timestamp(record.get("timestamp")))
        draft.extend(parts, self.place)
        draft.details |= {
            "model": label(message.get("model")),
            "stop_reason": label(message.get("stop_reason")),
            "effort": label(record.get("effort")),
            "failed": bool(record.get("isAbortedMidStream")),
        }
        if not (begun and record.get("isUnmetered")):
            draft.details["usage"] = _usage(message.get("usage"))
        return draft

    def message(self, role: SavedRole, record: Json) -> None:
        """Read a line that is not the model's: the user's words, a tool's result or a note."""
        parts = self.blocks(record["message"]["content"], anthropic_block, "user")
        time = timestamp(record.get("timestamp"))
        if any(isinstance(part, ToolResult) for part in parts):
            self.turn("tool", parts, time=time)
        elif text_of(parts).startswith(_CANCELLED):
            self.turn("meta", parts, event="cancellation", time=time)
        elif role == "user":
            self.user_message(parts, _NOTE.match, time=time)
        else:
            self.turn(role, parts, time=time)


def _usage(counts: Json) -> Usage:
    return usage(
        input=at(counts, "input_tokens"),
        output=at(counts, "output_tokens"),
        reasoning=at(counts, "output_tokens_details", "thinking_tokens"),
        cache_read=at(counts, "cache_read_input_tokens"),
        cache_write=at(counts, "cache_creation_input_tokens"),
        cache_apart=True,
    )


def is_local(record: Json) -> bool:
    """Whether an assistant line is the agent's own, such as the notice of an API error."""
    return label(at(record, "message", "model")) == "<synthetic>"


class StreamJsonReader(MessageReader):
    view = "events"
    _compacted = False  # The next message in the user's role is the summary.

    def add(self, record: Json) -> None:
        parent = label(record.get("parent_tool_use_id"))
        session = label(record.get("session_id")) or ""
        self.context = {"thread": parent or session, "subagent": parent is not None}
        match record["type"]:
            case "assistant" if parent or is_local(record):
                # The stream shows only some blocks of a sub-agent's replies.
                self.message("meta", record)
            case "assistant":
                self.assistant(record)
            case "user" if self._compacted:
                self._compacted = False
                self.compaction(output(record["message"]["content"]))
            case "user":
                self.message("meta" if parent or record.get("isSynthetic") else "user", record)
            case "system" if record.get("subtype") == "compact_boundary":
                self._compacted = True
            case kind if kind not in _NO_CONTENT:
                self.unknown(record)
