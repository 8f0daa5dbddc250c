"""Several APIs share these shapes of tool definitions, tool results and media."""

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
    """Add a tool's result with the text of `content`, and then the other parts of `content`."""
    parts = content.parts()
    draft = fold.put(ToolResult(result.id, text_of(parts), result.name, result.error))
    for part in parts:
        if isinstance(part, Media):
            fold.put(replace(part, of_result=True))
        elif not isinstance(part, Text):
            fold.put(part)
    return draft


def function_tool(tool: Object) -> Tool:
    """Read a tool. For one of the provider's own tools, the whole definition is the schema."""
    inner = as_object(tool.get("function") or tool.get("custom")) or tool
    schema = pick(inner, ("parameters", "input_schema", "inputSchema", "format"))
    if schema is None and tool.get("type") not in ("function", "custom", None):
        schema = tool
    name = inner.get("name") or tool.get("server_label") or tool.get("type")
    return Tool(as_text(name), as_text(inner.get("description")), schema)


def with_options(tool: Tool, definition: Object) -> Tool:
    return replace(tool, options=_options(definition, tool))


def _options(definition: Object, tool: Tool) -> Object:
    """Collect the fields of a definition that `tool` lacks, from whichever wrapper has them."""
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
    """Read media from a URL, a data URL, base64, a file's id, or an object that holds one."""
    names = ("url", "data", "image_url", "file_data", "file_url", "file_id", "audio_url")
    places = (source, *map(as_object(source).get, names))
    if not (data := next(filter(None, map(as_string, places)), None)):
        return None
    if data.startswith("data:") and ";base64," in data:
        head, _, payload = data.partition(";base64,")
        return Media(payload, head.removeprefix("data:"))
    return Media(data, as_string(pick(source, ("media_type", "mime_type"))))
