"""This writes a chat completion, with its thinking in any of the fields that hosts use."""

import time
from collections.abc import Iterator

from wirewitness.dialects.encoding import (
    SSE,
    Encoded,
    Style,
    arguments_text,
    mix,
    new_id,
    signed,
    stop_reason,
    with_tags,
)
from wirewitness.dialects.known.openai_chat.choice import PLAIN_THINKING
from wirewitness.dialects.shapes import Object, present
from wirewitness.framing import sse
from wirewitness.model import Opaque, Part, Refusal, Reply, Text, Thinking, ToolCall, Usage

THINKING_FIELDS = (
    "reasoning_content",
    "reasoning",
    "reasoning_text",
    "reasoning_details",
    "thinking_blocks",
    "content",
)


# The thinking field that goes with a signature, where it is not `reasoning_details`.
_SIGNED_IN: dict[str | None, str] = {
    "thinking_blocks": "thinking_blocks",
    "reasoning_opaque": "reasoning_text",
    "reasoning_text": "reasoning_text",
}


def write_chat(reply: Reply, style: Style) -> Encoded:
    if not style.stream:
        choice = {"index": 0, "message": _message(reply, style), "finish_reason": _stop(reply)}
        usage = chat_usage(reply.usage)
        return style.whole(_head(reply, "") | {"choices": [choice], "usage": usage})
    frames = [sse.encode(style.dumps(chunk)) for chunk in chunks(reply, style)]
    return Encoded(SSE, frames if reply.error else [*frames, sse.encode(b"[DONE]")])


def openai_error(status: int, message: str) -> Object:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    kind, code = ("requests", "rate_limit_exceeded") if status == 429 else (kind, None)
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def chunks(reply: Reply, style: Style) -> Iterator[Object]:
    head = _head(reply, ".chunk")
    deltas = list(_deltas(reply, style))
    if style.mixed:
        deltas = _mixed(deltas)
    for delta in ({"role": "assistant", "content": ""}, *deltas):
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    if reply.error:
        yield openai_error(500, reply.error)
        return
    delta = {"content": ""} if style.ends_in_one_event else {}
    last = head | {"choices": [{"index": 0, "delta": delta, "finish_reason": _stop(reply)}]}
    if style.usage_apart and not style.ends_in_one_event:
        yield last
        last = head | {"choices": []}
    yield last | {"usage": chat_usage(reply.usage)}


def _mixed(deltas: list[Object]) -> list[Object]:
    for at in range(1, len(deltas)):
        chunk, text = (delta.get("content") for delta in deltas[at - 1 : at + 1])
        if isinstance(chunk, list) and isinstance(text, str):
            both = {"content": [*chunk, {"type": "text", "text": text}]}
            return [*deltas[: at - 1], both, *deltas[at + 1 :]]
    return mix(deltas, (*PLAIN_THINKING, "reasoning_details", "thinking_blocks"))


def _head(reply: Reply, suffix: str) -> Object:
    id, model = reply.id or new_id("chatcmpl-"), reply.model or ""
    return {
        "id": id,
        "object": "chat.completion" + suffix,
        "created": int(time.time()),
        "model": model,
    }


def _stop(reply: Reply) -> str:
    return stop_reason(reply, end="stop", tools="tool_calls", limit="length")


def chat_usage(usage: Usage) -> Object:
    sent, got = usage.input or 0, usage.output or 0
    return present(
        prompt_tokens=sent,
        completion_tokens=got,
        total_tokens=sent + got,
        prompt_tokens_details=present(cached_tokens=usage.cache_read) or None,
        completion_tokens_details=present(reasoning_tokens=usage.reasoning) or None,
    )


def _deltas(reply: Reply, style: Style) -> Iterator[Object]:
    calls = 0
    for index, (part, signature) in enumerate(signed(with_tags(reply.parts))):
        if isinstance(part, ToolCall):
            yield from _call_deltas(part, signature, calls, style)
            calls += 1
        elif isinstance(part, Thinking):
            yield from _thinking_deltas(part, signature, index, style)
        else:
            yield from _other_deltas(part, index, style)
            if signature:
                yield _google(signature)


def _google(signature: Opaque) -> Object:
    return {"extra_content": {"google": {"thought_signature": signature.data}}}


def _call_deltas(
    call: ToolCall, signature: Opaque | None, index: int, style: Style
) -> Iterator[Object]:
    pieces = style.pieces(arguments_text(call))
    later = pieces if style.stream and not style.whole_calls else []
    function = {"name": call.name, "arguments": "" if later else "".join(pieces)}
    head = {"id": call.id or new_id("call_"), "type": "function", "function": function}
    place = {"index": index} if style.stream else {}
    yield {"tool_calls": [place | head | (_google(signature) if signature else {})]}
    for piece in later:
        yield {"tool_calls": [place | {"function": {"arguments": piece}}]}


def _thinking_deltas(
    part: Thinking, signature: Opaque | None, index: int, style: Style
) -> list[Object]:
    home = "reasoning_details" if signature or part.summary else "reasoning_content"
    home = _SIGNED_IN.get(signature.field or part.field, home) if signature else home
    field = part.field if part.field in THINKING_FIELDS else home
    deltas = [_thinking_delta(part, field, piece, index) for piece in style.pieces(part.text)]
    if signature and home == "reasoning_text":
        deltas.append({"reasoning_opaque": signature.data})
    elif signature:
        if style.stream or field != home or not deltas:
            deltas.append({home: _thinking_delta(Thinking(""), home, "", index)[home]})
        deltas[-1][home][0]["signature"] = signature.data
    return deltas


def _thinking_delta(part: Thinking, field: str, text: str, index: int) -> Object:
    match field:
        case "reasoning_details":
            key = "summary" if part.summary else "text"
            detail = {"type": f"reasoning.{key}", key: text, "format": "unknown", "index": index}
            return {"reasoning": text, field: [detail]}
        case "thinking_blocks":
            return {"reasoning_content": text, field: [{"type": "thinking", "thinking": text}]}
        case "content":
            return {field: [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}
    return {field: text}


def _other_deltas(part: Part, index: int, style: Style) -> list[Object]:
    match part:
        case Text(text=text):
            return [{"content": piece} for piece in style.pieces(text)]
        case Refusal(text=text):
            return [{"refusal": piece} for piece in style.pieces(text)]
        case Opaque(data=data, field="thinking_blocks"):
            return [{"thinking_blocks": [{"type": "redacted_thinking", "data": data}]}]
        case Opaque(data=data):
            detail = {"type": "reasoning.encrypted", "data": data, "id": new_id("rs_")}
            return [{"reasoning_details": [detail | {"format": "unknown", "index": index}]}]
    return []


def _message(reply: Reply, style: Style) -> Object:
    message: Object = {"role": "assistant", "content": None}
    for delta in _deltas(reply, style):
        for name, value in delta.items():
            have = message.get(name)
            if isinstance(have, list) and isinstance(value, str):
                value = [{"type": "text", "text": value}]
            joins = isinstance(have, str | list) and type(have) is type(value)
            message[name] = have + value if joins else value
    return message
