"""This is OpenAI's chat completions API, which many hosts speak with additions of their own."""

from typing import ClassVar

from wirewitness.basics.jsonio import Json, loads_or_none
from wirewitness.dialects.base import Decoder, Dialect
from wirewitness.dialects.caching import OPENAI_CACHING
from wirewitness.dialects.common import put_result
from wirewitness.dialects.encoding import Encoded, Sends, Style
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.known.openai_chat.choice import ChoiceReader
from wirewitness.dialects.known.openai_chat.decoding import ChatDecoder
from wirewitness.dialects.known.openai_chat.encoding import (
    THINKING_FIELDS,
    openai_error,
    write_chat,
)
from wirewitness.dialects.shapes import Object, as_list, as_string, as_text, dig
from wirewitness.model import Frame, Reply, ToolResult


class OpenAIChat(Dialect):
    name = "openai-chat"
    path = (
        "/(chat|agents)/completions|/text/chatcompletion_v2|/serving-endpoints/[^/]+/invocations"
        "|/publishers/(?!anthropic/)[^/]+/models/[^/]+:(streamR|r)awPredict"
    )
    model_in_path = "(?<=/deployments/)[^/]+"
    decoder: ClassVar[type[Decoder]] = ChatDecoder
    content = ("tools", "functions")
    caching = OPENAI_CACHING
    sends = Sends(
        thinking=(*THINKING_FIELDS, "<think>"),
        summary=("reasoning_details",),
        signature=("reasoning_details", "thinking_blocks", "reasoning_opaque", "thought_signature"),
        encrypted=("reasoning_details", "thinking_blocks"),
        refusals=True,
        interleaved=False,
    )
    mixes = True
    request_fields = frozenset({"media", "effort"})  # The fields for thinking are hosts' own.

    def closes(self, frame: Frame) -> bool:
        """Count a chunk with usage as the last too, because clients do."""
        return super().closes(frame) or bool(dig(loads_or_none(frame.data), "usage"))

    def read_message(self, item: Object, fold: Fold) -> None:
        if self.role(item) != "tool":
            ChoiceReader(fold).read(item)
            return
        content = item.get("content")
        id, name = as_string(item.get("tool_call_id")), as_string(item.get("name"))
        if isinstance(content, str):
            fold.put(ToolResult(id, content, name))
            return
        inner = Fold(by_model=False)
        ChoiceReader(inner).read_content(content if _is_content(content) else as_text(content))
        put_result(fold, ToolResult(id, "", name), inner)

    def system_item(self, body: Object) -> Json:
        return None

    def tool_list(self, body: Object) -> list[Json]:
        return as_list(body.get("tools") or body.get("functions"))

    def request(self, model: str, prompt: str, *, stream: bool) -> tuple[str, Json]:
        body = {"model": model, "messages": [self.user_item(prompt)], "stream": stream}
        usage = {"stream_options": {"include_usage": True}} if stream else {}
        return "/v1/chat/completions", body | usage

    def set_system(self, body: Object, text: str) -> None:
        if text:
            body["messages"] = [{"role": "system", "content": text}, *self.items(body)]

    def set_tools(self, body: Object, tools: list[Json]) -> None:
        if body.pop("functions", None) and tools:
            body["functions"] = [tool.get("function", tool) for tool in tools]
        else:
            body.pop("function_call", None)
            super().set_tools(body, tools)

    def write_error(self, status: int, message: str) -> Json:
        return openai_error(status, message)

    def write_reply(self, reply: Reply, style: Style) -> Encoded:
        return write_chat(reply, style)


def _is_content(value: Json) -> bool:
    """Tell content chunks from plain JSON, which some hosts take as a tool's result."""
    return all(isinstance(chunk, str) or dig(chunk, "type") for chunk in as_list(value))


DIALECT = OpenAIChat()
