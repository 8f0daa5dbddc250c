"""Amazon Bedrock's Converse API."""

from typing import ClassVar
from urllib.parse import quote

from wirewitness.dialects.base import Decoder, Dialect, ends_with
from wirewitness.dialects.common import function_fields, put_result
from wirewitness.dialects.converse_encoding import event_stream, events, whole_reply
from wirewitness.dialects.drafts import Draft
from wirewitness.dialects.encoding import Encoded, Sends, Style
from wirewitness.dialects.fold import TEXT, Fold
from wirewitness.dialects.shapes import (
    Object,
    as_list,
    as_object,
    as_string,
    as_text,
    assign,
    dig,
    without,
)
from wirewitness.framing import aws
from wirewitness.jsonio import Json
from wirewitness.model import (
    Citation,
    Media,
    Opaque,
    Part,
    Reply,
    ServerTool,
    Thinking,
    Tool,
    ToolResult,
    Unknown,
)

_THINKING = Thinking("", "reasoningContent")
_SIGNATURE, _REDACTED = Opaque("", "signature", signature=True), Opaque("", "redactedContent")
_EVENTS = (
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
        case "image" | "document" | "video" | "audio":
            source = as_object(value.get("source"))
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
            case _ if name not in _EVENTS:
                self._read_body(name, value)

    def _read_body(self, name: str, value: Object) -> None:
        """A whole reply, a token count, or an event that Nova names inside its payload."""
        if inner := next(filter(value.__contains__, _EVENTS), None):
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
        self.fold.count(
            input=usage.get("inputTokens"),
            output=usage.get("outputTokens"),
            cache_read=usage.get("cacheReadInputTokens", usage.get("cacheReadInputTokenCount")),
            cache_write=usage.get("cacheWriteInputTokens", usage.get("cacheWriteInputTokenCount")),
            cache_apart=True,
        )


class BedrockConverse(Dialect):
    name = "bedrock-converse"
    path = "/model/.+/converse(-stream)?"
    count_path = "/model/.+/count-tokens"
    model_in_path = "(?<=/model/).+(?=/[^/]+$)"
    decoder: ClassVar[type[Decoder]] = ConverseDecoder
    content = ("system", "toolConfig")
    sends = Sends(("reasoningContent",), signature=("signature",), encrypted=("redactedContent",))

    def fits(self, url: str, body: Object) -> bool:
        return super().fits(url, body) or "promptVariables" in body or self.counts_tokens(url)

    def inner(self, body: Object) -> Object:
        return as_object(dig(body, "input", "converse")) or body

    def streams(self, url: str, body: Object) -> bool:
        return ends_with(url, "-stream")

    def tool_list(self, body: Object) -> list[Json]:
        tools = as_list(dig(body, "toolConfig", "tools"))
        return [tool for tool in tools if "cachePoint" not in as_object(tool)]

    def read_message(self, item: Object, fold: Fold) -> None:
        for block in as_list(item["content"]):
            read_block(block, fold)

    def read_tool(self, tool: Object) -> Tool:
        spec = as_object(tool.get("toolSpec") or tool.get("systemTool"))
        schema = dig(spec, "inputSchema", "json")
        return Tool(as_text(spec.get("name")), as_text(spec.get("description")), schema)

    def request(self, model: str, prompt: str, *, stream: bool) -> tuple[str, Json]:
        path = f"/model/{quote(model, '')}/{'converse-stream' if stream else 'converse'}"
        return path, {"messages": [self.user_item(prompt)]}

    def user_item(self, text: str) -> Json:
        return {"role": "user", "content": [{"text": text}]}

    def set_system(self, body: Object, text: str) -> None:
        assign(body, "system", text and [{"text": text}])

    def set_tools(self, body: Object, tools: list[Json]) -> None:
        assign(body, "toolConfig", tools and as_object(body.get("toolConfig")) | {"tools": tools})

    def write_tool(self, tool: Tool) -> Json:
        spec = function_fields(tool, "inputSchema")
        return {"toolSpec": spec | {"inputSchema": {"json": spec["inputSchema"]}}}

    def write_error(self, status: int, message: str) -> Json:
        return {"message": message}

    def write_count(self, tokens: int) -> Json:
        return {"inputTokens": tokens}

    def write_reply(self, reply: Reply, style: Style) -> Encoded:
        if not style.stream:
            return style.whole(whole_reply(reply))
        frames = [aws.encode(style.dumps(value), name) for name, value in events(reply, style)]
        return event_stream(frames, reply, style)
