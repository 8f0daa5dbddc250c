"""This writes a reply as Vercel's gateway sends it."""

from collections.abc import Iterator

from wirewitness.dialects.encoding import (
    SSE,
    Encoded,
    Style,
    arguments_text,
    new_id,
    signed,
    stop_reason,
    with_tags,
)
from wirewitness.dialects.shapes import Object, present, without
from wirewitness.framing import sse
from wirewitness.model import Opaque, Refusal, Reply, Text, Thinking, ToolCall

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "model_not_found",
    429: "rate_limit_exceeded",
}
_UPSTREAMS = {"thoughtSignature": "google", "reasoningEncryptedContent": "openai"}


def error_body(status: int, message: str) -> Object:
    return {
        "error": {"message": message, "type": _ERROR_TYPES.get(status, "internal_server_error")}
    }


def write_result(reply: Reply, style: Style) -> Encoded:
    response = {"id": reply.id or new_id("gen_"), "modelId": reply.model or ""}
    content, ending = list(_content(reply)), _ending(reply, style)
    if not style.stream:
        return style.whole({"content": content, "response": response, "warnings": []} | ending)
    events: list[Object] = [
        {"type": "stream-start", "warnings": []},
        {"type": "response-metadata"} | response,
    ]
    for index, part in enumerate(content):
        events += _events(part, str(index), style)
    if reply.error:
        events.append({"type": "error"} | error_body(500, reply.error))
    else:
        events.append({"type": "finish"} | ending)
    return Encoded(SSE, [sse.encode(style.dumps(event)) for event in events])


def _ending(reply: Reply, style: Style) -> Object:
    reason = stop_reason(reply, end="stop", tools="tool-calls", limit="length")
    usage = reply.usage
    given, written = usage.input or 0, usage.output or 0
    if "/v1/ai/" in style.url:  # Version 2 of the protocol.
        counts = present(
            inputTokens=given,
            outputTokens=written,
            totalTokens=given + written,
            reasoningTokens=usage.reasoning,
            cachedInputTokens=usage.cache_read,
        )
        return {"finishReason": reason, "usage": counts}
    counts = {
        "inputTokens": present(
            total=given, cacheRead=usage.cache_read, cacheWrite=usage.cache_write
        ),
        "outputTokens": present(total=written, reasoning=usage.reasoning),
    }
    return {"finishReason": {"unified": reason, "raw": reason}, "usage": counts}


def _content(reply: Reply) -> Iterator[Object]:
    for part, signature in signed(with_tags(reply.parts)):
        match part:
            case Thinking(text=text):
                yield {"type": "reasoning", "text": text} | _metadata(signature, "signature")
            case Opaque():
                yield {"type": "reasoning", "text": ""} | _metadata(part, "redactedData")
            case Text(text=text) | Refusal(text=text):
                yield {"type": "text", "text": text} | _metadata(signature, "thoughtSignature")
            case ToolCall(id=id, name=name):
                call = {
                    "toolCallId": id or new_id("call_"),
                    "toolName": name,
                    "input": arguments_text(part),
                }
                yield {"type": "tool-call"} | call | _metadata(signature, "thoughtSignature")


def _metadata(payload: Opaque | None, usual_field: str) -> Object:
    if not payload:
        return {}
    field = payload.field if payload.field in _UPSTREAMS else usual_field
    return {"providerMetadata": {_UPSTREAMS.get(field, "anthropic"): {field: payload.data}}}


def _events(part: Object, id: str, style: Style) -> Iterator[Object]:
    kind = part["type"]
    if kind == "tool-call":
        place = {"id": part["toolCallId"]}
        yield {"type": "tool-input-start", "toolName": part["toolName"]} | place
        for piece in style.pieces(part["input"]):
            yield {"type": "tool-input-delta", "delta": piece} | place
        yield {"type": "tool-input-end"} | place
        yield part
        return
    yield {"type": f"{kind}-start", "id": id}
    for piece in style.pieces(part["text"]):
        yield {"type": f"{kind}-delta", "id": id, "delta": piece}
    yield {"type": f"{kind}-end", "id": id} | without(part, "type", "text")
