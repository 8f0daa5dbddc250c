"""This reads Converse's events, and the content blocks that replies and requests share."""

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.base import Decoder
from wirewitness.dialects.common import put_result
from wirewitness.dialects.drafts import Draft
from wirewitness.dialects.fold import TEXT, Fold
from wirewitness.dialects.shapes import Object, as_list, as_object, as_string, as_text, dig, without
from wirewitness.model import (
    Citation,
    Media,
    Opaque,
    Part,
    ServerTool,
    Thinking,
    ToolResult,
    Unknown,
)

_THINKING = Thinking("", "reasoningContent")
_SIGNATURE, _REDACTED = Opaque("", "signature", signature=True), Opaque("", "redactedContent")
EVENTS = (
    "messageStart",
    "contentBlockStart",
    "contentBlockDelta",
    "contentBlockStop",
    "messageStop",
    "metadata",
)


def read_block(block: Object, fold: Fold) -> Draft | None:
    """Read a whole content block, or the start of one, and return it for more."""
    draft = None
    for name, value in block.items():
        if value is not None:
            draft = _read_member(name, value, fold)
    return draft


def _read_member(name: str, value: Json, fold: Fold) -> Draft | None:
    match name:
        case "text" | "json":
            if value != "":
                fold.open(TEXT).add(as_text(value))
        case "reasoningContent":
            _read_reasoning(value, fold)
        case "toolUse" if value.get("type") != "server_tool_use":
            return fold.call(value.get("toolUseId"), value.get("name"), value.get("input"))
        case "toolResult" if not fold.by_model:
            return _read_result(value, fold)
        case "toolUse" | "toolResult":
            return fold.put(ServerTool(as_text(value.get("name") or value.get("type")), value))
        case "citationsContent":
            for each in as_list(value.get("content")):
                read_block(each, fold)
            for citation in as_list(value.get("citations")):
                fold.put(Citation(citation))
        case "guardContent" if "text" in value:
            fold.open(TEXT).add(value["text"]["text"])
        case "guardContent":
            read_block(value, fold)
        case "searchResult":
            for each in as_list(value.get("content")):
                read_block(each, fold)
        case "image" | "document" | "video" | "audio":
            source = as_object(value.get("source"))
            if "content" in source:  # A document in pieces of text.
                source = {"text": "".join(each["text"] for each in source["content"])}
            data = source.get("bytes") or source.get("text") or dig(source, "s3Location", "uri")
            return fold.put(Media(as_text(data), f"{name}/{value.get('format')}"))
        case _ if name not in ("cachePoint", "type"):
            fold.put(Unknown({name: value}))
    return None


def _read_reasoning(reasoning: Object, fold: Fold) -> None:
    if readable := reasoning.get("reasoningText"):
        fold.open(_THINKING).add(readable.get("text"))
        if signature := readable.get("signature"):
            fold.open(_SIGNATURE).add(signature)
    if redacted := reasoning.get("redactedContent"):
        fold.open(_REDACTED).add(redacted)
    fold.rest(reasoning, {"reasoningText", "redactedContent"})


def _read_result(result: Object, fold: Fold) -> Draft:
    inner = Fold(by_model=False)
    for block in as_list(result.get("content")):
        read_block(block, inner)
    id, failed = as_string(result.get("toolUseId")), result.get("status") == "error"
    return put_result(fold, ToolResult(id, "", error=failed), inner)


class ConverseDecoder(Decoder):
    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        self._started: dict[Json, Draft | None] = {}
        self._texts: dict[tuple[Json, str | None], Draft] = {}

    def event(self, name: str, value: Object) -> None:
        index = value.get("contentBlockIndex")
        match name:
            case "contentBlockDelta":
                for member, piece in value["delta"].items():
                    self._read_delta(index, member, piece)
            case "contentBlockStart":
                self._started[index] = read_block(as_object(value.get("start")), self.fold)
            case "messageStop":
                self._stop(value)
            case "metadata":
                self._count(value.get("usage"))
            case _ if name not in EVENTS:
                self._read_body(name, value)

    def _read_body(self, name: str, value: Object) -> None:
        """Read a whole reply, a token count, or an event that Nova names inside its payload."""
        if inner := next(filter(value.__contains__, EVENTS), None):
            self.event(inner, value[inner])
        elif "output" in value or "inputTokens" in value:
            for block in as_list(dig(value, "output", "message", "content")):
                read_block(block, self.fold)
            self._count(value.get("usage", value))
            self._stop(value)
        else:
            self.fold.unknown(name or "event", without(value, "p"))

    def _read_delta(self, index: Json, member: str, piece: Json) -> None:
        started = self._started.get(index)
        match member:
            case "text":
                self._write(index, TEXT, piece)
            case "reasoningContent":
                self._write(index, _THINKING, piece.get("text"))
                if piece.get("signature"):
                    self._draft(index, _THINKING)  # A block can be signed and show nothing.
                self._write(index, _SIGNATURE, piece.get("signature"))
                self._write(index, _REDACTED, piece.get("redactedContent"))
                self.fold.rest(piece, {"text", "signature", "redactedContent"})
            case "toolUse" if started:
                started.add(piece["input"])
            case "toolResult" if started and isinstance(started.part, ServerTool):
                started.part.raw.setdefault("content", []).extend(piece)
            case "image" if started:
                started.add(dig(piece, "source", "bytes"))
            case "citation":
                self.fold.put(Citation(piece))
            case _:
                self.fold.unknown(member, piece)

    def _draft(self, index: Json, part: Part) -> Draft:
        key = index, getattr(part, "field", None)
        if key not in self._texts:
            self._texts[key] = self.fold.open(part)
        return self._texts[key]

    def _write(self, index: Json, part: Part, text: Json) -> None:
        if text:
            self._draft(index, part).add(text)

    def _stop(self, value: Object) -> None:
        self.fold.stop_reason, self.fold.finished = value.get("stopReason"), True

    def _count(self, usage: Json) -> None:
        usage = as_object(usage)
        hourly = [each for each in as_list(usage.get("cacheDetails")) if dig(each, "ttl") == "1h"]
        self.fold.cache_apart = True
        self.fold.count(
            input=usage.get("inputTokens"),
            output=usage.get("outputTokens"),
            cache_read=usage.get("cacheReadInputTokens", usage.get("cacheReadInputTokenCount")),
            cache_write=usage.get("cacheWriteInputTokens", usage.get("cacheWriteInputTokenCount")),
            cache_write_1h=next((dig(each, "inputTokens") for each in hourly), None),
        )
