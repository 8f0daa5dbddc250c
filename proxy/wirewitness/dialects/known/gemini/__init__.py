"""This is Gemini's generateContent: direct, on Vertex, and in the envelope of Code Assist."""

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.base import REQUEST_FIELDS, Dialect, ends_with
from wirewitness.dialects.caching import Caching
from wirewitness.dialects.common import function_fields
from wirewitness.dialects.encoding import Encoded, Sends, Style
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.known.gemini.candidate import CandidateReader, camel
from wirewitness.dialects.known.gemini.decoding import GeminiDecoder
from wirewitness.dialects.known.gemini.encoding import error_body, write_content
from wirewitness.dialects.shapes import (
    Object,
    as_list,
    as_object,
    as_string,
    as_text,
    assign,
    dig,
    pick,
)
from wirewitness.model import Reply, Tool


class Gemini(Dialect):
    name = "gemini"
    path = "(:|%3A)(streamG|g)enerateContent"
    count_path = ":countTokens"
    count_field = "totalTokens"
    model_in_path = r"(?<=/)(?!v1internal)[^/:]+(?=(:|%3A)\w+$)"
    decoder = GeminiDecoder
    history = "contents"
    content = ("systemInstruction", "system_instruction", "tools")
    caching = Caching(keys=("cachedContent",), settings=("toolConfig", "tool_config"))
    sends = Sends(
        ("thought",),
        signature=("thoughtSignature",),
        signs_next_part=True,
        escapes_separators=True,
        float_numbers=True,
    )
    mixes = True
    pairs_by_name = True
    request_fields = REQUEST_FIELDS - {"cache_markers"}

    def fits(self, url: str, body: Object) -> bool:
        return isinstance(self.inner(body).get("contents"), list | dict)

    def inner(self, body: Object) -> Object:
        return as_object(body.get("request") or body.get("generateContentRequest")) or body

    def model(self, url: str, body: Json) -> str | None:
        name = super().model(url, body) or super().model(url, self.inner(as_object(body)))
        return name and name.removeprefix("models/")

    def streams(self, url: str, body: Object) -> bool:
        return ends_with(url, "streamGenerateContent")

    def continues(self, body: Object) -> str | None:
        return as_string(camel(body).get("cachedContent"))

    def system_item(self, body: Object) -> Json:
        system = camel(body).get("systemInstruction")
        parts = [{"text": system}] if isinstance(system, str) else dig(system, "parts")
        return {"role": "system", "parts": parts}

    def tool_list(self, body: Object) -> list[Json]:
        """List the declaration of each function, and each of the provider's own tools."""
        tools: list[Json] = []
        for group in map(as_object, as_list(body.get("tools"))):
            for name, value in group.items():
                if name.startswith("function"):
                    tools += map(as_object, as_list(value))
                else:
                    tools.append({name: value})
        return tools

    def read_message(self, item: Object, fold: Fold) -> None:
        CandidateReader(fold).read_parts(item.get("parts"))

    def read_tool(self, tool: Object) -> Tool:
        if "name" not in tool:
            return Tool(next(iter(tool), ""), schema=tool)
        schema = pick(camel(tool), ("parametersJsonSchema", "parameters"))
        return Tool(as_text(tool["name"]), as_text(tool.get("description")), schema)

    def request(self, model: str, prompt: str, *, stream: bool) -> tuple[str, Json]:
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"/v1beta/models/{model}:{method}", {"contents": [self.user_item(prompt)]}

    def auth(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def user_item(self, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def set_system(self, body: Object, text: str) -> None:
        body.pop("system_instruction", None)
        assign(body, "systemInstruction", text and {"parts": [{"text": text}]})

    def set_tools(self, body: Object, tools: list[Json]) -> None:
        functions = [tool for tool in tools if "name" in tool]
        groups = [{"functionDeclarations": functions}] if functions else []
        super().set_tools(body, groups + [tool for tool in tools if "name" not in tool])

    def write_tool(self, tool: Tool) -> Json:
        return function_fields(tool, "parametersJsonSchema")

    def write_error(self, status: int, message: str) -> Json:
        return error_body(status, message)

    def write_reply(self, reply: Reply, style: Style) -> Encoded:
        return write_content(reply, style)


DIALECT = Gemini()
