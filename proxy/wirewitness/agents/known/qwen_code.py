"""Qwen Code: Gemini-style parts in an envelope like Claude Code's, whatever the wire format."""

from collections.abc import Iterable
from pathlib import Path

from wirewitness.agents.base import Agent
from wirewitness.agents.blocks import gemini_part
from wirewitness.agents.reader import OpenTurn, Reader
from wirewitness.agents.stream_json import StreamJsonReader
from wirewitness.agents.transcript import Transcript
from wirewitness.agents.values import at, label, string, timestamp, usage, word_set
from wirewitness.basics.jsonio import Json
from wirewitness.model import Text, Usage, text_of

_ENVELOPE = word_set(
    "uuid parentUuid sessionId timestamp type provenance cwd version gitBranch model message "
    "usageMetadata contextWindowSize agentId agentName agentColor isSidechain agentRunId agentRound"
)


class SessionReader(Reader):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._response: Json = None  # The telemetry of the reply that is about to be saved.

    @staticmethod
    def claims(record: Json) -> bool:
        own = at(record, "message", "parts") is not None or "systemPayload" in record
        return own and {"uuid", "sessionId"} <= record.keys()

    def add(self, record: Json) -> None:
        thread = label(record.get("agentId")) or label(record.get("sessionId")) or ""
        self.context = {
            "thread": thread,
            "subagent": bool(record.get("isSidechain")),
            "cwd": label(record.get("cwd")),
            "time": timestamp(record.get("timestamp")),
        }
        match record["type"]:
            case "assistant":
                self._reply(record)
            case "tool_result":
                self.turn("tool", self.blocks(record["message"]["parts"], gemini_part, "user"))
            case "user":
                self._user(record)
            case "system" if record.get("subtype") == "rewind":
                self.go_on_from(record.get("parentUuid"))
            case "system" if history := at(record, "systemPayload", "compressedHistory"):
                self.compaction(text_of(self.blocks(history[0]["parts"], gemini_part, "user")))
            case "system":
                self._system(record.get("systemPayload"))
            case _:
                self.unknown(record)
        self.reached(record.get("uuid"))

    def _user(self, record: Json) -> None:
        """A message that was typed while a tool ran is saved behind a line that says so."""
        parts = self.blocks(record["message"]["parts"], gemini_part, "user")
        if record.get("subtype") == "mid_turn_user_message":
            typed = label(at(record, "systemPayload", "displayText"))
            if typed and typed in text_of(parts):
                parts = [Text(typed), *(part for part in parts if not isinstance(part, Text))]
        elif record.get("subtype") or record.get("provenance", "real_user") != "real_user":
            self.turn("meta", parts)
            return
        self.user_message(parts, lambda text: text.lstrip().startswith("<system-reminder>"))

    def _system(self, payload: Json) -> None:
        event = at(payload, "uiEvent")
        if at(event, "event.name") != "qwen-code.api_response":
            self.aside(at(payload, "customTitle"))
        elif _is_side_call(event):
            self.aside(event.get("response_id"), event.get("response_text"))
        elif "subagent_name" not in event:
            self._response = event

    def _reply(self, record: Json) -> None:
        parts = self.blocks(record["message"]["parts"], gemini_part, "assistant")
        self.rest(record, _ENVELOPE)
        self.rest(record["message"], {"role", "parts"})
        draft = self._continued(record) or self.turn(
            "assistant",
            model=label(record.get("model")),
            usage=_usage(record.get("usageMetadata")),
            response_id=self._response_id(record.get("usageMetadata")),
        )
        draft.extend(parts, self.place)

    def _continued(self, record: Json) -> OpenTurn | None:
        """A sub-agent saves a reply's text, then each of its tool calls, as separate records."""
        follows = self.context["subagent"] and self.drafts and self.drafts[-1].role == "assistant"
        calls = all("functionCall" in part for part in record["message"]["parts"])
        return self.drafts[-1] if follows and calls and "usageMetadata" not in record else None

    def _response_id(self, counts: Json) -> str | None:
        """Only telemetry has the id. Equal token counts show that it is about this reply."""
        event, self._response = self._response, None
        reported = at(event, "input_token_count"), at(event, "output_token_count")
        same = reported == (at(counts, "promptTokenCount"), at(counts, "candidatesTokenCount"))
        return label(at(event, "response_id")) if same else None


def _is_side_call(event: Json) -> bool:
    """Memory runs as a sub-agent of Qwen Code's own; the other kinds name themselves."""
    managed = string(event.get("subagent_name")).startswith("managed-")
    return managed or string(event.get("prompt_id")).startswith(("compress-", "side-query"))


def _usage(counts: Json) -> Usage:
    """Qwen Code's count of thought tokens may be its own estimate, so it is left out."""
    return usage(
        input=at(counts, "promptTokenCount"),
        output=at(counts, "candidatesTokenCount"),
        cache_read=at(counts, "cachedContentTokenCount"),
    )


class EventReader(StreamJsonReader):
    kinds = word_set("thinking text tool_call")
    _unfinished: OpenTurn | None = None

    @staticmethod
    def claims(record: Json) -> bool:
        return "qwen_code_version" in record

    def assistant(self, record: Json) -> None:
        """Each kind of block comes as a message with a local id; only the last has usage."""
        draft = self.reply(record, self._unfinished)
        self._unfinished = None if draft.details["usage"].input else draft

    def add(self, record: Json) -> None:
        if record["type"] in ("user", "result"):
            self._unfinished = None
        super().add(record)


class QwenCode(Agent):
    readers = (SessionReader, EventReader)

    def companions(self, transcript: Transcript) -> Iterable[Path]:
        folder = transcript.path.absolute().parent.parent / "subagents"
        return (folder / transcript.path.name.partition(".")[0]).glob("agent-*.jsonl")


AGENT = QwenCode()
