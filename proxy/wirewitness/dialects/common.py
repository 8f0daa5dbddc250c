"""Tool definitions, tool results and media, in the shapes that several APIs share."""

from dataclasses import replace

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.caching import CACHE_MARKERS
from wirewitness.dialects.drafts import Draft
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.shapes import (
    Object,
    as_object,
    as_string,
    as_text,
    pick,
    present,
    without,
)
from wirewitness.model import Media, Text, Tool, ToolResult, text_of


def put_result(fold: Fold, result: ToolResult, content: Fold) -> Draft:
    """A tool's result with its content's text, and then whatever else that content holds."""
    parts = content.parts()
    draft = fold.put(ToolResult(result.id, text_of(parts), result.name, result.error))
    for part in parts:
        if isinstance(part, Media):
            fold.put(replace(part, of_result=True))
        elif not isinstance(part, Text):
            fold.put(part)
    return draft


def function_tool(tool: Object) -> Tool:
    """A function; or one of the provider's own tools, whose whole definition is its schema."""
    inner = as_object(tool.get("function") or tool.get("custom")) or tool
    schema = pick(inner, ("parameters", "input_schema", "inputSchema", "format"))
    if schema is None and tool.get("type") not in ("function", "custom", None):
        schema = tool
    name = inner.get("name") or tool.get("server_label") or tool.get("type")
    return Tool(as_text(name), as_text(inner.get("description")), schema)


def with_options(tool: Tool, definition: Object) -> Tool:
    return replace(tool, options=_options(definition, tool))


def _options(definition: Object, tool: Tool) -> Object:
    """The fields of a definition that `tool` lacks, from whichever wrapper holds them."""
    options: Object = {}
    if definition is tool.schema:
        return options
    for name, value in without(definition, "name", "description", *CACHE_MARKERS).items():
        if value is tool.schema or (name, value) == ("type", "function"):
            continue
        if name in ("function", "custom", "toolSpec", "inputSchema"):
            options |= _options(as_object(value), tool)
        else:
            options[name] = value
    return options


def function_fields(tool: Tool, schema_key: str) -> Object:
    schema = tool.schema or {"type": "object", "properties": {}}
    return present(name=tool.name, description=tool.description or None) | {schema_key: schema}


def media(source: Json) -> Media | None:
    """From a URL, base64 that may be dressed as one, a file's id, or an object that holds one."""
    names = ("url", "data", "image_url", "file_data", "file_url", "file_id", "audio_url")
    places = (source, *map(as_object(source).get, names))
    if not (data := next(filter(None, map(as_string, places)), None)):
        return None
    if data.startswith("data:") and ";base64," in data:
        head, _, payload = data.partition(";base64,")
        return Media(payload, head.removeprefix("data:"))
    return Media(data, as_string(pick(source, ("media_type", "mime_type"))))
