"""This writes a reply as Anthropic sends it."""

from collections.abc import Iterator

from wirewitness.dialects.encoding import (
    Style,
    arguments_text,
    new_id,
    signed,
    stop_reason,
    with_tags,
)
from wirewitness.dialects.shapes import Object, present
from wirewitness.model import (
    Opaque,
    Part,
    Refusal,
    Reply,
    ServerTool,
    Text,
    Thinking,
    ToolCall,
    Unknown,
    Usage,
)

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def error_body(status: int, message: str) -> Object:
    error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}
    return {"type": "error", "error": error}


def whole_message(reply: Reply) -> Object:
    return {
        "id": reply.id or new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": reply.model or "",
        "content": [block for block, _ in _blocks(reply)],
        "stop_reason": stop_reason(reply, end="end_turn", tools="tool_use", limit="max_tokens"),
        "stop_sequence": None,
        "usage": _usage(reply.usage),
    }


def _usage(usage: Usage) -> Object:
    return present(
        input_tokens=usage.input or 0,
        output_tokens=usage.output or 0,
        cache_read_input_tokens=usage.cache_read,
        cache_creation_input_tokens=usage.cache_write,
        output_tokens_details=present(thinking_tokens=usage.reasoning) or None,
    )


def _blocks(reply: Reply) -> Iterator[tuple[Object, Part]]:
    for part, signature in signed(with_tags(reply.parts)):
        match part:
            case Thinking(text=text):
                data = signature.data if signature else ""
                kind = "connector_text" if part.field == "connector_text" else "thinking"
                yield {"type": kind, kind: text, "signature": data}, part
            case Opaque(data=data):
                yield {"type": "redacted_thinking", "data": data}, part
            case Text(text=text) | Refusal(text=text):
                yield {"type": "text", "text": text}, part
            case ToolCall(id=id, name=name, arguments=arguments):
                call = {"id": id or new_id("toolu_"), "name": name, "input": arguments or {}}
                yield {"type": "tool_use"} | call, part
            case ServerTool(raw={"type": _} as block) | Unknown(raw={"type": _} as block):
                yield dict(block), part


def events(reply: Reply, style: Style) -> Iterator[Object]:
    message = whole_message(reply)
    usage = message["usage"]
    empty = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
    yield {"type": "message_start", "message": message | empty}
    for index, (block, part) in enumerate(_blocks(reply)):
        start, deltas = _streamed(block, part, style)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from (
            {"type": "content_block_delta", "index": index, "delta": each} for each in deltas
        )
        yield {"type": "content_block_stop", "index": index}
    if reply.error:
        yield error_body(529, reply.error)
        return
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": usage}
    yield {"type": "message_stop"}


def _streamed(block: Object, part: Part, style: Style) -> tuple[Object, list[Object]]:
    """Return a block as it starts, and the deltas that fill it."""
    if isinstance(part, ToolCall):
        pieces = ["", *style.pieces(arguments_text(part))]
        return block | {"input": {}}, [
            {"type": "input_json_delta", "partial_json": p} for p in pieces
        ]
    if (key := block["type"]) not in ("text", "thinking", "connector_text"):
        return block, []
    deltas = [{"type": f"{key}_delta", key: piece} for piece in style.pieces(block[key])]
    if signature := block.get("signature"):
        deltas.append({"type": "signature_delta", "signature": signature})
    return dict.fromkeys(block, "") | {"type": key}, deltas
