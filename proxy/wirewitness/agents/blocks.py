"""Content blocks that several agents save in a provider's own shape."""

from collections.abc import Iterator

from wirewitness.agents.values import (
    MISFITS,
    at,
    items,
    label,
    output,
    payloads,
    string,
    tool_call,
    word_set,
)
from wirewitness.basics.jsonio import Json
from wirewitness.model import Citation, Media, Part, ServerTool, Text, Thinking, ToolResult, Unknown

_GEMINI_SERVER_TOOLS = word_set("executableCode codeExecutionResult toolCall toolResponse")


def media(source: Json, media_type: Json = None) -> Media:
    """An attachment, from base64, a data URL or any other URL."""
    head, comma, data = string(source).partition(";base64,")
    if comma and head.startswith("data:"):
        return Media(data, head.removeprefix("data:"))
    return Media(string(source), label(media_type))


def content_block(block: Json) -> Iterator[Part]:
    """Text or an attachment, in the shape of Anthropic, of OpenAI or of MCP."""
    match block:
        case str(text) | {"text": str(text)}:
            yield Text(text)
        case {"source": dict(source)}:
            data = source.get("data") or source.get("url") or source["file_id"]
            yield media(data, source.get("media_type"))
        case {"image_url": {"url": url}} | {"image_url": url} | {"file_data": url}:
            yield media(url)
        case {"data": data, "mimeType": media_type}:
            yield media(data, media_type)
        case _:
            raise LookupError(block)


def tool_result(
    id: Json, content: Json, name: Json = None, *, error: bool = False, between: str = ""
) -> list[Part]:
    """A result with its whole text, and then its images. The agent joins texts with `between`."""
    parts: list[Part] = []
    blocks = content if isinstance(content, list) else [output(content)]
    for block in blocks:
        try:
            parts += content_block(block)
        except MISFITS:
            parts.append(Unknown(block))
    text = between.join(part.text for part in parts if isinstance(part, Text))
    attached = [part for part in parts if not isinstance(part, Text)]
    return [ToolResult(label(id), text, label(name), error), *attached]


def anthropic_block(block: Json) -> Iterator[Part]:
    """Read one block of an Anthropic message. An unknown type raises LookupError."""
    match kind := block["type"]:
        case "text":
            yield Text(string(block["text"]))
            yield from map(Citation, items(block.get("citations")))
        case "thinking":
            yield Thinking(string(block.get("thinking")))
            yield from payloads(block)
        case "connector_text":  # Signed words between tool calls, which count as thinking.
            yield Thinking(string(block.get("connector_text")))
            yield from payloads(block)
        case "redacted_thinking":
            yield from payloads(block)
        case "tool_use":
            unparsed = at(block, "input", "__unparsedToolInput", "raw")
            yield tool_call(block.get("id"), block["name"], unparsed or block.get("input"))
        case "tool_result":
            id, failed = label(block.get("tool_use_id")), bool(block.get("is_error"))
            yield from tool_result(id, block.get("content"), error=failed)
        case "image" | "document":
            yield from content_block(block)
        case _ if kind.endswith(("_tool_use", "_tool_result")):
            yield ServerTool(label(block.get("name")) or kind, block)
        case _:
            raise LookupError(kind)


def gemini_part(part: Json) -> Iterator[Part]:
    """Read one part of a Gemini message, and then its signature if it has one."""
    signatures = list(payloads({"thoughtSignature": at(part, "thoughtSignature")}))
    match part:
        case str():
            yield Text(part)
        case {"functionCall": call}:
            yield tool_call(call.get("id"), call["name"], call.get("args"))
        case {"functionResponse": result}:
            yield from _gemini_result(result)
        case {"text": text}:
            yield Thinking(string(text)) if part.get("thought") else Text(string(text))
        case {"inlineData": file} | {"fileData": file}:
            yield media(file.get("data") or file["fileUri"], file.get("mimeType"))
        case _ if names := _GEMINI_SERVER_TOOLS.intersection(part):
            yield ServerTool(min(names), part)
        case _ if not signatures:
            raise LookupError(part)
    yield from signatures


def _gemini_result(result: Json) -> Iterator[Part]:
    response = result.get("response")
    values = list(response.values()) if isinstance(response, dict) else []
    text = output(values[0] if len(values) == 1 and isinstance(values[0], str) else response)
    failed = bool(at(response, "error"))
    yield ToolResult(label(result.get("id")), text, label(result.get("name")), failed)
    for part in items(result.get("parts")):
        yield from gemini_part(part)


def chat_tool_call(call: Json) -> Iterator[Part]:
    """A call in the shape of Chat Completions, with or without its `function` wrapper."""
    function = call.get("function", call)
    yield tool_call(call.get("id"), function["name"], function.get("arguments"))
    yield from payloads(call.get("extra_content"))


def reasoning_text(item: Json, *fields: str) -> list[Part]:
    """The summary or content of an OpenAI Responses reasoning item."""
    return [
        Thinking(string(section["text"]), summary=field == "summary")
        for field in fields
        for section in items(item.get(field))
    ]
