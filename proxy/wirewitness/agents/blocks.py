"""Content blocks that several agents save in a provider's own shape."""

from collections.abc import Iterator

from wirewitness.agents.values import (
    at,
    items,
    label,
    output,
    payloads,
    string,
    tool_call,
    words,
)
from wirewitness.jsonio import Json
from wirewitness.model import Citation, Media, Part, ServerTool, Text, Thinking, ToolResult

_GEMINI_SERVER_TOOLS = words("executableCode codeExecutionResult toolCall toolResponse")


def anthropic_block(block: Json) -> Iterator[Part]:
    match kind := block["type"]:
        case "text":
            yield Text(string(block["text"]))
            yield from map(Citation, items(block.get("citations")))
        case "thinking":
            yield Thinking(string(block.get("thinking")))
            yield from payloads(block)
        case "redacted_thinking":
            yield from payloads(block)
        case "tool_use":
            unparsed = at(block, "input", "__unparsedToolInput", "raw")
            yield tool_call(block.get("id"), block["name"], unparsed or block.get("input"))
        case "tool_result":
            id, failed = label(block.get("tool_use_id")), bool(block.get("is_error"))
            yield ToolResult(id, output(block.get("content")), error=failed)
        case "image" | "document":
            source = block["source"]
            yield Media(
                string(source.get("data") or source["url"]), label(source.get("media_type"))
            )
        case _ if kind.endswith(("_tool_use", "_tool_result")):
            yield ServerTool(label(block.get("name")) or kind, block)
        case _:
            raise LookupError(kind)


def gemini_part(part: Json) -> Iterator[Part]:
    signatures = list(payloads({"thoughtSignature": at(part, "thoughtSignature")}))
    match part:
        case str():
            yield Text(part)
        case {"functionCall": call}:
            yield tool_call(call.get("id"), call["name"], call.get("args"))
        case {"functionResponse": result}:
            failure = at(result, "response", "error")
            text = output(failure or at(result, "response", "output") or result.get("response"))
            yield ToolResult(
                label(result.get("id")), text, label(result.get("name")), bool(failure)
            )
        case {"text": text}:
            yield Thinking(string(text)) if part.get("thought") else Text(string(text))
        case {"inlineData": media} | {"fileData": media}:
            yield Media(string(media.get("data") or media["fileUri"]), label(media.get("mimeType")))
        case _ if names := _GEMINI_SERVER_TOOLS.intersection(part):
            yield ServerTool(min(names), part)
        case _ if not signatures:
            raise LookupError(part)
    yield from signatures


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
