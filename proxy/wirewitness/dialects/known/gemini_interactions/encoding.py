"""This writes a reply as the Interactions API sends it."""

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
from wirewitness.model import Part, Refusal, Reply, ServerTool, Text, Thinking, ToolCall, Usage


def write_interaction(reply: Reply, style: Style) -> Encoded:
    interaction = {
        "id": reply.id or new_id("v1_"),
        "object": "interaction",
        "model": reply.model or "",
        "status": stop_reason(reply, end="completed", tools="requires_action", limit="incomplete"),
        "usage": _usage(reply.usage),
    }
    if not style.stream:
        return style.whole(interaction | {"steps": steps(reply)})
    frames = [
        sse.encode(style.dumps(fields | {"event_type": name}), name)
        for name, fields in _events(interaction, reply, style)
    ]
    return Encoded(SSE, frames if reply.error else [*frames, sse.encode(b"[DONE]", "done")])


def steps(reply: Reply) -> list[Object]:
    return [step for step, _ in _steps(reply)]


def _usage(usage: Usage) -> Object:
    return present(
        total_input_tokens=usage.input or 0,
        total_output_tokens=usage.output or 0,
        total_thought_tokens=usage.reasoning,
        total_cached_tokens=usage.cache_read,
        total_tokens=(usage.input or 0) + (usage.output or 0) + (usage.reasoning or 0),
    )


def _steps(reply: Reply) -> Iterator[tuple[Object, Part]]:
    for part, signature in signed(with_tags(reply.parts)):
        match part:
            case Thinking(text=text):
                summary = [{"type": "text", "text": text}] if text else None
                yield (
                    present(
                        type="thought", summary=summary, signature=signature and signature.data
                    ),
                    part,
                )
            case Text(text=text) | Refusal(text=text):
                yield {"type": "model_output", "content": [{"type": "text", "text": text}]}, part
            case ToolCall(id=id, name=name, arguments=arguments):
                call = {"id": id or new_id(""), "name": name, "arguments": arguments or {}}
                yield {"type": "function_call"} | call, part
            case ServerTool(raw={"type": _} as step):
                yield dict(step), part


def _events(interaction: Object, reply: Reply, style: Style) -> Iterator[tuple[str, Object]]:
    started = without(interaction, "usage") | {"status": "in_progress"}
    yield "interaction.created", {"interaction": started}
    for index, (step, part) in enumerate(_steps(reply)):
        start, deltas = _streamed(step, part, style)
        yield "step.start", {"index": index, "step": start}
        for delta in deltas:
            yield "step.delta", {"index": index, "delta": delta}
        yield "step.stop", {"index": index}
    if reply.error:
        yield "error", {"error": {"code": "unavailable", "message": reply.error}}
    else:
        yield "interaction.completed", {"interaction": interaction}


def _streamed(step: Object, part: Part, style: Style) -> tuple[Object, list[Object]]:
    """Return a step as it starts, and the deltas that fill it."""
    match part:
        case Thinking(text=text):
            contents = [{"type": "text", "text": piece} for piece in style.pieces(text)]
            deltas: list[Object] = [
                {"type": "thought_summary", "content": each} for each in contents
            ]
            if "signature" in step:
                deltas.append({"type": "thought_signature", "signature": step["signature"]})
            return {"type": "thought"}, deltas
        case Text(text=text) | Refusal(text=text):
            deltas = [{"type": "text", "text": piece} for piece in style.pieces(text)]
            return {"type": "model_output"}, deltas
        case ToolCall():
            pieces = style.pieces(arguments_text(part))
            deltas = [{"type": "arguments_delta", "arguments": piece} for piece in pieces]
            return step | {"arguments": {}}, deltas
    return step, []
