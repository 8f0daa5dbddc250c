"""This is Amazon Bedrock's Converse API."""

from dataclasses import replace
from typing import ClassVar
from urllib.parse import quote

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.base import REQUEST_FIELDS, Decoder, Dialect, ends_with
from wirewitness.dialects.caching import CLAUDE_CACHING
from wirewitness.dialects.common import function_fields
from wirewitness.dialects.encoding import Encoded, Sends, Style
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.known.bedrock_converse.decoding import ConverseDecoder, read_block
from wirewitness.dialects.known.bedrock_converse.encoding import event_stream, events, whole_reply
from wirewitness.dialects.shapes import Object, as_list, as_object, as_text, assign, dig, without
from wirewitness.framing import aws
from wirewitness.model import Prompt, Reply, Tool


class BedrockConverse(Dialect):
    name = "bedrock-converse"
    path = "/model/.+/converse(-stream)?"
    count_path = "/model/.+/count-tokens"
    count_field = "inputTokens"
    model_in_path = "(?<=/model/).+(?=/[^/]+$)"
    decoder: ClassVar[type[Decoder]] = ConverseDecoder
    content = ("system", "toolConfig")
    caching = CLAUDE_CACHING
    sends = Sends(("reasoningContent",), signature=("signature",), encrypted=("redactedContent",))
    ordered_blocks = True
    # Each model has thinking settings of its own, in `additionalModelRequestFields`.
    request_fields = REQUEST_FIELDS - {"effort", "thinking_switch", "thinking_budget"}

    def fits(self, url: str, body: Object) -> bool:
        return (
            super().fits(url, body) or "promptVariables" in body or ends_with(url, self.count_path)
        )

    def prompt(self, url: str, body: Json) -> Prompt:
        """Read the request, and the settings that `toolConfig` holds beside the tools."""
        prompt = super().prompt(url, body)
        settings = without(as_object(self.inner(as_object(body)).get("toolConfig")), "tools")
        if not settings:
            return prompt
        return replace(prompt, other={**prompt.other, "toolConfig": settings})

    def inner(self, body: Object) -> Object:
        return as_object(dig(body, "input", "converse")) or body

    def streams(self, url: str, body: Object) -> bool:
        return ends_with(url, "-stream")

    def tool_list(self, body: Object) -> list[Json]:
        tools = as_list(dig(body, "toolConfig", "tools"))
        return [tool for tool in tools if "cachePoint" not in as_object(tool)]

    def needs_tools(self, body: Json) -> bool:
        blocks = (block for item in self.items(body) for block in as_list(dig(item, "content")))
        return any(as_object(block).keys() & {"toolUse", "toolResult"} for block in blocks)

    def read_message(self, item: Object, fold: Fold) -> None:
        for block in as_list(item["content"]):
            read_block(block, fold)

    def read_tool(self, tool: Object) -> Tool:
        spec = as_object(tool.get("toolSpec") or tool.get("systemTool"))
        schema = dig(spec, "inputSchema", "json")
        return Tool(as_text(spec.get("name")), as_text(spec.get("description")), schema)

    def request(self, model: str, prompt: str, *, stream: bool) -> tuple[str, Json]:
        path = f"/model/{quote(model, '')}/{'converse-stream' if stream else 'converse'}"
        return path, {"messages": [self.user_item(prompt)]}

    def user_item(self, text: str) -> Json:
        return {"role": "user", "content": [{"text": text}]}

    def set_system(self, body: Object, text: str) -> None:
        assign(body, "system", text and [{"text": text}])

    def set_tools(self, body: Object, tools: list[Json]) -> None:
        assign(body, "toolConfig", tools and as_object(body.get("toolConfig")) | {"tools": tools})

    def write_tool(self, tool: Tool) -> Json:
        spec = function_fields(tool, "inputSchema")
        return {"toolSpec": spec | {"inputSchema": {"json": spec["inputSchema"]}}}

    def write_error(self, status: int, message: str) -> Json:
        return {"message": message}

    def write_reply(self, reply: Reply, style: Style) -> Encoded:
        if not style.stream:
            return style.whole(whole_reply(reply))
        frames = [aws.encode(style.dumps(value), name) for name, value in events(reply, style)]
        return event_stream(frames, reply, style)


DIALECT = BedrockConverse()
