"""This writes a reply as the Responses API sends it."""

import time
from collections.abc import Iterator

from wirewitness.dialects.base import ends_with
from wirewitness.dialects.encoding import (
    JSON,
    SSE,
    Encoded,
    Style,
    arguments_text,
    new_id,
    with_tags,
)
from wirewitness.dialects.shapes import Object, present, without
from wirewitness.framing import sse
from wirewitness.model import Opaque, Refusal, Reply, Text, Thinking, ToolCall, Usage

# For each kind of text: its events, the key of its text, and the item's list that holds it.
_TEXTS = {
    "summary_text": ("reasoning_summary_text", "text", "summary"),
    "reasoning_text": ("reasoning_text", "text", "content"),
    "output_text": ("output_text", "text", "content"),
    "refusal": ("refusal", "refusal", "content"),
}


def write_response(reply: Reply, style: Style) -> Encoded:
    response = _response(reply)
    if ends_with(style.url, "/compact"):
        item = {"id": new_id("cmp_"), "type": "compaction", "encrypted_content": new_id("")}
        kept = {name: response[name] for name in ("id", "created_at", "usage")}
        return style.whole(kept | {"object": "response.compaction", "output": [item]})
    if not (style.stream or style.websocket):
        return style.whole(response)
    events = [
        {"type": f"response.{name}", **fields, "sequence_number": number}
        for number, (name, fields) in enumerate(_events(response, style))
    ]
    if style.websocket:
        return Encoded(JSON, [style.dumps(event) for event in events])
    return Encoded(SSE, [sse.encode(style.dumps(event), event["type"]) for event in events])


def _response(reply: Reply) -> Object:
    status = "incomplete" if reply.out_of_tokens else "completed"
    if reply.error:
        status = "failed"
    return {
        "id": reply.id or new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": reply.model or "",
        "status": status,
        "error": {"code": "server_error", "message": reply.error} if reply.error else None,
        "incomplete_details": {"reason": "max_output_tokens"} if reply.out_of_tokens else None,
        "output": output_items(reply),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _usage(reply.usage),
    }


def _usage(usage: Usage) -> Object:
    cache = {"cached_tokens": usage.cache_read or 0, "cache_write_tokens": usage.cache_write or 0}
    return {
        "input_tokens": usage.input or 0,
        "input_tokens_details": cache,
        "output_tokens": usage.output or 0,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning or 0},
        "total_tokens": (usage.input or 0) + (usage.output or 0),
    }


def output_items(reply: Reply) -> list[Object]:
    items: list[Object] = []
    for part in with_tags(reply.parts):
        match part:
            case Thinking() | Opaque():
                last = items[-1] if items else {}
                if last.get("type") != "reasoning" or "encrypted_content" in last:
                    items.append({"id": new_id("rs_"), "type": "reasoning", "summary": []})
                _add_reasoning(items[-1], part)
            case Text(text=text, phase=phase):
                content = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
                items.append(_message(content) | present(phase=phase))
            case Refusal(text=text):
                items.append(_message({"type": "refusal", "refusal": text}))
            case ToolCall(id=id, name=name):
                call = {
                    "call_id": id or new_id("call_"),
                    "name": name,
                    "arguments": arguments_text(part),
                }
                items.append(
                    {"id": new_id("fc_"), "type": "function_call", "status": "completed"} | call
                )
    return items


def _add_reasoning(item: Object, part: Thinking | Opaque) -> None:
    if isinstance(part, Opaque):
        item["encrypted_content"] = part.data
    elif part.text:
        kind = "reasoning_text" if part.field == "reasoning_text" else "summary_text"
        item.setdefault(_TEXTS[kind][2], []).append({"type": kind, "text": part.text})


def _message(content: Object) -> Object:
    head = {"id": new_id("msg_"), "type": "message", "role": "assistant", "status": "completed"}
    return head | {"content": [content]}


def _events(response: Object, style: Style) -> Iterator[tuple[str, Object]]:
    unset = dict.fromkeys(("usage", "error", "incomplete_details"))
    started = response | unset | {"status": "in_progress", "output": []}
    yield "created", {"response": started}
    yield "in_progress", {"response": started}
    for index, item in enumerate(response["output"]):
        yield "output_item.added", {"output_index": index, "item": _emptied(item)}
        yield from _item_events(item, {"item_id": item["id"], "output_index": index}, style)
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def _emptied(item: Object) -> Object:
    empty = {"summary": [], "content": [], "arguments": "", "status": "in_progress"}
    return {key: empty.get(key, value) for key, value in without(item, "encrypted_content").items()}


def _item_events(item: Object, place: Object, style: Style) -> Iterator[tuple[str, Object]]:
    for name in ("summary", "content"):
        for index, part in enumerate(item.get(name, ())):
            yield from _part_events(part, place | {f"{name}_index": index}, style)
    if "arguments" in item:
        for piece in style.pieces(item["arguments"]):
            yield "function_call_arguments.delta", place | {"delta": piece}
        whole = {"name": item["name"], "arguments": item["arguments"]}
        yield "function_call_arguments.done", place | whole


def _part_events(part: Object, place: Object, style: Style) -> Iterator[tuple[str, Object]]:
    name, key, holder = _TEXTS[part["type"]]
    around = "reasoning_summary_part" if holder == "summary" else "content_part"
    logprobs: Object = {"logprobs": []} if name == "output_text" else {}
    yield f"{around}.added", place | {"part": part | {key: ""}}
    for piece in style.pieces(part[key]):
        yield f"{name}.delta", place | {"delta": piece} | logprobs
    yield f"{name}.done", place | {key: part[key]} | logprobs
    yield f"{around}.done", place | {"part": part}
