"""What the proxy benchmark sends: real source text, cut into requests and events."""

import json
import random
from collections.abc import Iterator
from typing import Any

from benchmarks.traffic import library_source

SMALL_BODY = b'{"model":"mock","messages":[{"role":"user","content":"Hello"}],"stream":true}'
EVENT = (
    b'data: {"id":"chatcmpl-%s","object":"chat.completion.chunk","created":1700000000,'
    b'"model":"mock","choices":[{"index":0,"delta":{"%s":%s},"finish_reason":null}]}\n\n'
)
CREATE = b'{"type":"response.create","model":"mock","input":[{"role":"user","content":"Hello"}]}'
DELTA = (
    b'{"type":"response.output_text.delta","sequence_number":%d,"item_id":"msg_%s",'
    b'"output_index":0,"content_index":0,"delta":%s,"logprobs":[]}'
)
COMPLETED = b'{"type":"response.completed","response":{"id":"resp_%s","status":"completed"}}'


def excerpt(rng: random.Random, size: int) -> str:
    start = rng.randrange(len(library_source()) - size)
    return library_source()[start : start + size]


def sse_events(rng: random.Random, text: str) -> list[bytes]:
    """One event per four characters: first half reasoning, second half content."""
    ident = rng.randbytes(12).hex().encode()
    events = []
    for at in range(0, len(text), 4):
        kind = b"reasoning_content" if at < len(text) / 2 else b"content"
        events.append(EVENT % (ident, kind, json.dumps(text[at : at + 4]).encode()))
    return [*events, b"data: [DONE]\n\n"]


def socket_events(rng: random.Random, text: str) -> list[bytes]:
    ident = rng.randbytes(12).hex().encode()
    pieces = (json.dumps(text[at : at + 4]).encode() for at in range(0, len(text), 4))
    return [*(DELTA % (n, ident, piece) for n, piece in enumerate(pieces)), COMPLETED % ident]


def conversation(turns: int, final_size: int) -> Iterator[tuple[bytes, list[bytes]]]:
    """Yield request bodies and replies; each body repeats the history and adds a tool result."""
    rng = random.Random(1)
    tools = [{"name": f"tool{n}", "description": excerpt(rng, 600)} for n in range(12)]
    messages: list[dict[str, Any]] = [{"role": "system", "content": excerpt(rng, 8000)}]
    weights = [rng.lognormvariate(0, 1) for _ in range(turns)]
    scale = (final_size * 0.94 - 16_000 - 600 * turns) / sum(weights)
    start = 0
    for weight in weights:
        request = {"model": "mock", "messages": messages, "tools": tools, "stream": True}
        text, call = excerpt(rng, 400), f"call_{rng.randbytes(12).hex()}"
        yield json.dumps(request, separators=(",", ":")).encode(), sse_events(rng, text)
        result = library_source()[start : (start := start + int(weight * scale))]
        messages += [
            {"role": "assistant", "reasoning_content": text[:200], "content": text[200:]},
            {"role": "tool", "tool_call_id": call, "content": result},
        ]
