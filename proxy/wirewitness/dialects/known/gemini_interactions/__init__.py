"""In Gemini's Interactions API, a conversation is a list of steps."""

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.base import REQUEST_FIELDS, Dialect
from wirewitness.dialects.caching import Caching
from wirewitness.dialects.common import function_fields
from wirewitness.dialects.encoding import Encoded, Sends, Style
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.known.gemini.encoding import error_body
from wirewitness.dialects.known.gemini_interactions.decoding import (
    CONTENT_TYPES,
    InteractionsDecoder,
    InteractionStepReader,
)
from wirewitness.dialects.known.gemini_interactions.encoding import steps, write_interaction
from wirewitness.dialects.shapes import Object, as_string, assign, dig, without
from wirewitness.model import Reply, Role, Stream, Tool

_ROLES: dict[Json, Role] = {
    **dict.fromkeys(CONTENT_TYPES, "user"),  # Content with no step around it.
    "user_input": "user",
    "system_input": "system",
    "function_result": "tool",
}


class GeminiInteractions(Dialect):
    name = "gemini-interactions"
    path = "/interactions"
    poll_path = r"/interactions/v\d_[\w-]+"
    resume_parameter = "last_event_id"
    decoder = InteractionsDecoder
    history = "input"
    content = ("system_instruction", "tools")
    caching = Caching(keys=("cached_content",), settings=("generation_config.tool_choice",))
    sends = Sends(
        ("summary",),
        summary=("summary",),
        signature=("signature",),
        escapes_separators=True,
        float_numbers=True,
    )
    ordered_blocks = True
    request_fields = REQUEST_FIELDS - {"cache_markers", "thinking_switch", "thinking_budget"}

    def fits(self, url: str, body: Object) -> bool:
        asks = "input" in body or "previous_interaction_id" in body or "continuation_token" in body
        return asks and self.model(url, body) is not None

    def items(self, body: Json) -> list[Json]:
        return [
            self.user_item(each) if isinstance(each, str) else each for each in super().items(body)
        ]

    def model(self, url: str, body: Json) -> str | None:
        name = super().model(url, body) or as_string(dig(body, "agent"))
        return name and name.removeprefix("models/")

    def continues(self, body: Object) -> str | None:
        names = ("previous_interaction_id", "continuation_token", "cached_content")
        return next(filter(None, (as_string(body.get(name)) for name in names)), None)

    def role(self, item: Object) -> Role:
        return super().role(item) if "role" in item else _ROLES.get(item.get("type"), "assistant")

    def system_item(self, body: Object) -> Json:
        return {"type": "system_input", "content": body.get("system_instruction")}

    def read_message(self, item: Object, fold: Fold) -> None:
        InteractionStepReader(fold, item)

    def request(self, model: str, prompt: str, *, stream: bool) -> tuple[str, Json]:
        body = {"model": model, "input": [self.user_item(prompt)], "stream": stream}
        return "/v1beta/interactions", body

    def resume(self, earlier: Json, answer: Stream, body: Json) -> Json | None:
        if not body.get("previous_interaction_id"):
            return None
        history = [*self.items(earlier), *steps(answer.reply), *self.items(body)]
        return without(body, "previous_interaction_id") | {"input": history}

    def auth(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def user_item(self, text: str) -> Json:
        return {"type": "user_input", "content": [{"type": "text", "text": text}]}

    def set_system(self, body: Object, text: str) -> None:
        assign(body, "system_instruction", text)

    def set_tools(self, body: Object, tools: list[Json]) -> None:
        super().set_tools(body, tools)
        if not tools and isinstance(config := body.get("generation_config"), dict):
            config.pop("tool_choice", None)

    def write_tool(self, tool: Tool) -> Json:
        return {"type": "function"} | function_fields(tool, "parameters")

    def write_error(self, status: int, message: str) -> Json:
        return error_body(status, message)

    def write_reply(self, reply: Reply, style: Style) -> Encoded:
        return write_interaction(reply, style)


DIALECT = GeminiInteractions()
