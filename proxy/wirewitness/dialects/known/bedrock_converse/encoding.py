"""This writes a reply as Bedrock's Converse API sends it."""

from collections.abc import Iterator

from wirewitness.dialects.encoding import (
    Encoded,
    Style,
    arguments_text,
    new_id,
    signed,
    stop_reason,
    with_tags,
)
from wirewitness.dialects.shapes import Object, present, without
from wirewitness.framing import aws
from wirewitness.model import Opaque, Part, Refusal, Reply, Text, Thinking, ToolCall, Usage


def event_stream(frames: list[bytes], reply: Reply, style: Style) -> Encoded:
    if reply.error:
        frames.append(
            aws.encode(style.dumps({"message": reply.error}), "modelStreamErrorException")
        )
    return Encoded("application/vnd.amazon.eventstream", frames)


def whole_reply(reply: Reply) -> Object:
    message = {"role": "assistant", "content": [block for block, _ in _blocks(reply)]}
    return {"output": {"message": message}} | _stop(reply) | _metadata(reply.usage)


def events(reply: Reply, style: Style) -> Iterator[tuple[str, Object]]:
    yield "messageStart", {"role": "assistant"}
    for index, (block, part) in enumerate(_blocks(reply)):
        place = {"contentBlockIndex": index}
        if call := block.get("toolUse"):
            yield "contentBlockStart", place | {"start": {"toolUse": without(call, "input")}}
        for delta in _deltas(block, part, style):
            yield "contentBlockDelta", place | {"delta": delta}
        yield "contentBlockStop", place
    if not reply.error:
        yield "messageStop", _stop(reply)
        yield "metadata", _metadata(reply.usage)


def _stop(reply: Reply) -> Object:
    return {"stopReason": stop_reason(reply, end="end_turn", tools="tool_use", limit="max_tokens")}


def _metadata(usage: Usage) -> Object:
    counts = present(
        inputTokens=usage.input or 0,
        outputTokens=usage.output or 0,
        totalTokens=(usage.input or 0) + (usage.output or 0),
        cacheReadInputTokens=usage.cache_read,
        cacheWriteInputTokens=usage.cache_write,
    )
    return {"usage": counts, "metrics": {"latencyMs": 1}}


def _blocks(reply: Reply) -> Iterator[tuple[Object, Part]]:
    for part, signature in signed(with_tags(reply.parts)):
        match part:
            case Thinking(text=text):
                readable = present(text=text, signature=signature and signature.data)
                yield {"reasoningContent": {"reasoningText": readable}}, part
            case Opaque(data=data):
                yield {"reasoningContent": {"redactedContent": data}}, part
            case Text(text=text) | Refusal(text=text):
                yield {"text": text}, part
            case ToolCall(id=id, name=name, arguments=arguments):
                call = {
                    "toolUseId": id or new_id("tooluse_"),
                    "name": name,
                    "input": arguments or {},
                }
                yield {"toolUse": call}, part


def _deltas(block: Object, part: Part, style: Style) -> list[Object]:
    match part:
        case ToolCall():
            return [{"toolUse": {"input": piece}} for piece in style.pieces(arguments_text(part))]
        case Text(text=text) | Refusal(text=text):
            return [{"text": piece} for piece in style.pieces(text)]
        case Thinking(text=text):
            pieces = [{"text": piece} for piece in style.pieces(text)]
            signature = without(block["reasoningContent"]["reasoningText"], "text")
            return [{"reasoningContent": each} for each in (*pieces, signature) if each]
    return [block]
