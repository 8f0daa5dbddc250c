"""A call in the words of OpenTelemetry's semantic conventions for GenAI inference spans."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import urlsplit

from wirewitness import providers
from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.capture import Call
from wirewitness.model import (
    Media,
    Part,
    Prompt,
    ServerTool,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    to_json,
)
from wirewitness.stats import Sample

type Attributes = dict[str, Json]

_API_OWNERS = {"bedrock": "aws.bedrock", "gemini": "gcp.gen_ai"}  # For a host that we don't know.
# Each attribute's type, and the dialects' names for it in lower case and without underscores.
_SAMPLING: dict[str, tuple[type[float], str]] = {
    "choice.count": (int, "n|candidatecount"),
    "seed": (int, "(random)?seed"),
    "top_k": (int, "topk"),
    "top_p": (float, "topp"),
    "temperature": (float, "temperature"),
    "frequency_penalty": (float, "frequencypenalty"),
    "presence_penalty": (float, "presencepenalty"),
}
_SERVER_CALL, _SERVER_RESPONSE = "server_tool_call", "server_tool_call_response"
_CALL_IDS = ("tool_use_id", "toolUseId", "toolCallId", "call_id", "id")


def attributes(call: Call, sample: Sample) -> Attributes:
    """Return every attribute but the content. None stands for what is not known."""
    prompt, reply, usage = call.prompt, call.reply, sample.usage
    api = call.dialect.name.partition("-")[0] if call.dialect else ""
    host, port = _server(call.url)
    provider = providers.of_url(call.url)
    finish = reply.stop_reason or (sample.failed and "error")
    return dict(_sampling(prompt)) | {
        "gen_ai.operation.name": "generate_content" if api == "gemini" else "chat",
        "gen_ai.provider.name": (provider and provider.otel_name) or _API_OWNERS.get(api, api),
        "gen_ai.request.model": prompt.model,
        "gen_ai.request.stream": prompt.stream or None,
        "gen_ai.request.previous_response.id": prompt.continues,
        "gen_ai.request.reasoning.level": prompt.effort,
        "gen_ai.request.max_tokens": _within_int64(prompt.max_tokens),
        "gen_ai.response.id": reply.id,
        "gen_ai.response.model": reply.model,
        "gen_ai.response.finish_reasons": [finish] if finish else None,
        "gen_ai.response.time_to_first_chunk": sample.first_token if prompt.stream else None,
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning or None,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read or None,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write or None,
        "server.address": host,
        "server.port": port,
        "error.type": _error_type(call) if sample.failed else None,
        "wirewitness.outcome": call.outcome,
        "wirewitness.thinking_mode": prompt.thinking_mode,
        "wirewitness.thinking_chars": sample.thinking_chars,
    }


def _server(url: str) -> tuple[str | None, int | None]:
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts.hostname, parts.port or (443 if parts.scheme in ("https", "wss") else 80)
    return None, None


def _sampling(prompt: Prompt) -> Iterator[tuple[str, Json]]:
    for name, value in prompt.sampling.items():
        plain = name.replace("_", "").lower()
        for attribute, (kind, names) in _SAMPLING.items():
            if re.fullmatch(names, plain) and isinstance(value, (int, kind)) and abs(value) < 1e19:
                yield f"gen_ai.request.{attribute}", kind(value)
        if plain.startswith("stop") and value:
            stops = value if isinstance(value, list) else [value]
            yield "gen_ai.request.stop_sequences", list(map(str, stops))


def _within_int64(count: int | None) -> int | None:
    return count if count is not None and count < 2**63 else None


def _error_type(call: Call) -> str:
    if (call.status or 0) >= 400:
        return str(call.status)
    return "stream_error" if call.outcome == "error" else "stream_cut"


def content(call: Call) -> Attributes:
    """Return the opt-in attributes as JSON text, since not every receiver takes nested values."""
    prompt, reply = call.prompt, call.reply
    choices = filter(None, (reply.parts, *reply.alternatives))
    # The conventions have deprecated this field, and Phoenix shows no message without it.
    finish = {"finish_reason": reply.stop_reason or "error"}
    values = {
        "gen_ai.system_instructions": [_part(Text(prompt.system))] if prompt.system else [],
        "gen_ai.input.messages": [_message(it.role, it.parts) for it in prompt.messages],
        "gen_ai.output.messages": [_message("assistant", parts) | finish for parts in choices],
        "gen_ai.tool.definitions": [
            {"type": "function", "name": it.name, "description": it.description}
            | {"parameters": it.schema}
            for it in prompt.tools
        ],
    }
    return {name: jsonio.dumps(value).decode() for name, value in values.items() if value}


def _message(role: str, parts: Iterable[Part]) -> Json:
    return {"role": role, "parts": list(map(_part, parts))}


def _part(part: Part) -> Json:
    """A part that the conventions have no type for keeps its fields, under a type of ours."""
    match part:
        case Text(text):
            return {"type": "text", "content": text}
        case Thinking(text):
            return {"type": "reasoning", "content": text}
        case ToolCall(id, name, arguments, raw):
            arguments = raw if arguments is None else arguments
            return {"type": "tool_call", "id": id, "name": name, "arguments": arguments}
        case ToolResult(id, text):
            return {"type": "tool_call_response", "id": id, "response": text}
        case Media(data, str(media_type)):
            form, key = ("uri", "uri") if ":" in data[:8] else ("blob", "content")
            modality = re.sub("^(application|text)$", "document", media_type.partition("/")[0])
            return {"type": form, "modality": modality, "mime_type": media_type, key: data}
        case ServerTool(name, dict(raw)):
            return _server_part(name, raw)
    fields = to_json(part)
    return {"type": f"wirewitness.{fields.pop('kind')}"} | fields


def _server_part(name: str, raw: dict[str, Json]) -> Json:
    """Tell a provider's own tool call from its result, or from a compaction, by its type's name."""
    kind = str(raw.get("type") or name)
    if kind in ("compaction", "compaction_summary"):
        summary = raw.get("content") if isinstance(raw.get("content"), str) else None
        return {"type": "compaction", "id": raw.get("id"), "content": summary}
    call_id = next(filter(None, map(raw.get, _CALL_IDS)), None)
    details = raw | {"type": kind}
    if re.search(r"(result|output|response)$", kind, re.IGNORECASE):
        return {"type": _SERVER_RESPONSE, "id": call_id, _SERVER_RESPONSE: details}
    return {"type": _SERVER_CALL, "id": call_id, "name": name, _SERVER_CALL: details}
