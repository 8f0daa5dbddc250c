"""Gemini: the API, Vertex, and the envelope of Code Assist."""

from collections.abc import Iterator
from itertools import takewhile

from wirewitness.dialects.base import Decoder, Dialect, ends_with
from wirewitness.dialects.common import function_fields
from wirewitness.dialects.encoding import (
    JSON,
    SSE,
    Encoded,
    Sends,
    Style,
    new_id,
    signed,
    stop_reason,
    with_tags,
)
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.gemini_parts import Candidate, camel
from wirewitness.dialects.shapes import (
    Object,
    as_list,
    as_object,
    as_string,
    as_text,
    assign,
    dig,
    pick,
    present,
    without,
)
from wirewitness.framing import sse
from wirewitness.framing.documents import DOCUMENT
from wirewitness.jsonio import Json
from wirewitness.model import Refusal, Reply, Text, Thinking, Tool, ToolCall, Usage

_BODY_FIELDS = (
    "candidates",
    "usageMetadata",
    "promptFeedback",
    "totalTokens",
    "responseId",
    "modelVersion",
)
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


class GeminiDecoder(Decoder):
    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        self._candidates: dict[Json, Candidate] = {}

    def event(self, name: str, value: Object) -> None:
        fold, value = self.fold, value.get("response", value)
        if value.keys().isdisjoint(_BODY_FIELDS):
            fold.unknown("event", without(value, "traceId", "metadata"))
            return
        fold.id, fold.model = (
            value.get("responseId") or fold.id,
            value.get("modelVersion") or fold.model,
        )
        for position, candidate in enumerate(value.get("candidates") or ()):
            index = candidate.get("index", position)
            if index not in self._candidates:
                self._candidates[index] = Candidate(fold.choice(index))
            self._candidates[index].read(candidate)
        if "promptFeedback" in value and (reason := dig(value, "promptFeedback", "blockReason")):
            fold.stop_reason, fold.finished = reason, True
        if usage := value.get("usageMetadata"):
            fold.count(
                input=usage.get("promptTokenCount"),
                output=usage.get("candidatesTokenCount"),
                reasoning=usage.get("thoughtsTokenCount"),
                cache_read=usage.get("cachedContentTokenCount"),
            )
        elif "totalTokens" in value:
            fold.count(input=value["totalTokens"])
        fold.finished |= name == DOCUMENT


class Gemini(Dialect):
    name = "gemini"
    path = "(:|%3A)(streamG|g)enerateContent"
    count_path = ":countTokens"
    model_in_path = r"(?<=/)(?!v1internal)[^/:]+(?=(:|%3A)\w+$)"
    decoder = GeminiDecoder
    history = "contents"
    content = ("systemInstruction", "system_instruction", "tools")
    sends = Sends(("thought",), signature=("thoughtSignature",))
    mixes = True

    def fits(self, url: str, body: Object) -> bool:
        return isinstance(self.inner(body).get("contents"), list | dict)

    def inner(self, body: Object) -> Object:
        return as_object(body.get("request") or body.get("generateContentRequest")) or body

    def model(self, url: str, body: Json) -> str | None:
        name = super().model(url, body) or super().model(url, self.inner(as_object(body)))
        return name and name.removeprefix("models/")

    def streams(self, url: str, body: Object) -> bool:
        return ends_with(url, "streamGenerateContent")

    def continues(self, body: Object) -> str | None:
        return as_string(camel(body).get("cachedContent"))

    def system_item(self, body: Object) -> Json:
        system = camel(body).get("systemInstruction")
        parts = [{"text": system}] if isinstance(system, str) else dig(system, "parts")
        return {"role": "system", "parts": parts}

    def tool_list(self, body: Object) -> list[Json]:
        """Each function's declaration, and each of the provider's own tools."""
        return [
            tool
            for group in map(as_object, as_list(body.get("tools")))
            for name, value in group.items()
            for tool in (
                map(as_object, as_list(value)) if name.startswith("function") else [{name: value}]
            )
        ]

    def read_message(self, item: Object, fold: Fold) -> None:
        Candidate(fold).read_parts(item.get("parts"))

    def read_tool(self, tool: Object) -> Tool:
        if "name" not in tool:
            return Tool(next(iter(tool), ""), schema=tool)
        schema = pick(camel(tool), ("parametersJsonSchema", "parameters"))
        return Tool(as_text(tool["name"]), as_text(tool.get("description")), schema)

    def request(self, model: str, prompt: str, *, stream: bool) -> tuple[str, Json]:
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"/v1beta/models/{model}:{method}", {"contents": [self.user_item(prompt)]}

    def auth(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def user_item(self, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def set_system(self, body: Object, text: str) -> None:
        body.pop("system_instruction", None)
        assign(body, "systemInstruction", text and {"parts": [{"text": text}]})

    def set_tools(self, body: Object, tools: list[Json]) -> None:
        functions = [tool for tool in tools if "name" in tool]
        groups = [{"functionDeclarations": functions}] if functions else []
        super().set_tools(body, groups + [tool for tool in tools if "name" not in tool])

    def write_tool(self, tool: Tool) -> Json:
        return function_fields(tool, "parametersJsonSchema")

    def write_error(self, status: int, message: str) -> Json:
        return {
            "error": {
                "code": status,
                "message": message,
                "status": _STATUSES.get(status, "INTERNAL"),
            }
        }

    def write_count(self, tokens: int) -> Json:
        return {"totalTokens": tokens}

    def write_reply(self, reply: Reply, style: Style) -> Encoded:
        chunks = _chunks(reply, style)
        if "/v1internal:" in style.url:
            chunks = [{"response": chunk, "traceId": new_id("")} for chunk in chunks]
        if not style.stream:
            return style.whole(chunks[0])
        failure = [self.write_error(503, reply.error)] if reply.error else []
        documents = [style.dumps(chunk) for chunk in chunks + failure]
        if style.url and "alt=sse" not in style.url:
            frames = [(b",\r\n" if at else b"[") + each for at, each in enumerate(documents)]
            return Encoded(JSON, [*frames, b"]"])
        return Encoded(SSE, [sse.encode(each, newline=b"\r\n") for each in documents])


def _chunks(reply: Reply, style: Style) -> list[Object]:
    parts = list(_parts(reply, style)) or [{"text": ""}]
    groups = [[part] for part in parts] if style.stream else [parts]
    thoughts = len(list(takewhile(lambda part: part.get("thought"), parts)))
    if style.mixed and 0 < thoughts < len(groups):
        groups[thoughts - 1] += groups.pop(thoughts)
    head = {"modelVersion": reply.model or "", "responseId": reply.id or new_id("")}
    chunks: list[Object] = [
        {"candidates": [{"content": {"role": "model", "parts": group}, "index": 0}]} | head
        for group in groups
    ]
    if not reply.error:
        reason = stop_reason(reply, end="STOP", tools="STOP", limit="MAX_TOKENS")
        chunks[-1]["candidates"][0]["finishReason"] = reason
        chunks[-1]["usageMetadata"] = _usage(reply.usage)
    return chunks


def _usage(usage: Usage) -> Object:
    return present(
        promptTokenCount=usage.input or 0,
        candidatesTokenCount=usage.output or 0,
        thoughtsTokenCount=usage.reasoning,
        cachedContentTokenCount=usage.cache_read,
        totalTokenCount=(usage.input or 0) + (usage.output or 0) + (usage.reasoning or 0),
    )


def _parts(reply: Reply, style: Style) -> Iterator[Object]:
    for part, signature in signed(with_tags(reply.parts)):
        parts: list[Object] = []
        match part:
            case Thinking(text=text):
                parts = [{"text": piece, "thought": True} for piece in style.pieces(text)]
            case Text(text=text) | Refusal(text=text):
                parts = [{"text": piece} for piece in style.pieces(text)]
                parts += [{"text": ""}] if signature and style.stream else []
            case ToolCall(id=id, name=name, arguments=arguments):
                parts = [{"functionCall": present(id=id, name=name, args=arguments or {})}]
        if signature:
            parts = parts or [{"text": "", "thought": True}]
            parts[-1]["thoughtSignature"] = signature.data
        yield from parts
