"""This writes a reply as Gemini sends it."""

from collections.abc import Iterator
from itertools import takewhile

from wirewitness.dialects.encoding import (
    JSON,
    SSE,
    Encoded,
    Style,
    new_id,
    signed,
    stop_reason,
    with_tags,
)
from wirewitness.dialects.shapes import Object, present
from wirewitness.framing import sse
from wirewitness.model import Refusal, Reply, Text, Thinking, ToolCall, Usage

_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def error_body(status: int, message: str) -> Object:
    error = {"code": status, "message": message, "status": _STATUSES.get(status, "INTERNAL")}
    return {"error": error}


def write_content(reply: Reply, style: Style) -> Encoded:
    chunks = _chunks(reply, style)
    if "/v1internal:" in style.url:
        chunks = [{"response": chunk, "traceId": new_id("")} for chunk in chunks]
    if not style.stream:
        return style.whole(chunks[0])
    failure = [error_body(503, reply.error)] if reply.error else []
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
