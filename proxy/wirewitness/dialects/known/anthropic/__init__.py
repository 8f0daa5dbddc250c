"""This is Anthropic's Messages API, direct and on Vertex."""

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.base import REQUEST_FIELDS, Dialect
from wirewitness.dialects.caching import CLAUDE_CACHING
from wirewitness.dialects.common import function_fields
from wirewitness.dialects.encoding import SSE, Encoded, Sends, Style
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.known.anthropic.decoding import AnthropicDecoder, read_block
from wirewitness.dialects.known.anthropic.encoding import error_body, events, whole_message
from wirewitness.dialects.shapes import Object, as_list, as_object, as_string, dig, without
from wirewitness.framing import sse
from wirewitness.model import Reply, Stream, Tool


class Anthropic(Dialect):
    name = "anthropic"
    path = "/messages|/publishers/anthropic/models/[^/]+:(streamR|r)awPredict"
    count_path = "/messages/count_tokens|/count-tokens:rawPredict"
    model_in_path = r"(?<=/models/)[^/:]+(?=:\w+$)"
    decoder = AnthropicDecoder
    effort_in_item = ("output_config", "effort")
    caching = CLAUDE_CACHING
    sends = Sends(("thinking",), signature=("signature",), encrypted=("redacted_thinking",))
    ordered_blocks = True
    request_fields = REQUEST_FIELDS

    def fits(self, url: str, body: Object) -> bool:
        """Ask for roles or a model, because mail and chat services take messages too."""
        roles = any("role" in as_object(item) for item in self.items(body))
        return super().fits(url, body) and (roles or "model" in body)

    def continues(self, body: Object) -> str | None:
        return as_string(dig(body, "thread", "previous_message_id"))

    def read_message(self, item: Object, fold: Fold) -> None:
        for block in as_list(item["content"]):
            read_block(block, fold)

    def request(self, model: str, prompt: str, *, stream: bool) -> tuple[str, Json]:
        body = {"model": model, "max_tokens": 16000, "messages": [self.user_item(prompt)]}
        return "/v1/messages", body | {"stream": stream}

    def resume(self, earlier: Json, answer: Stream, body: Json) -> Json | None:
        reply = answer.reply
        kept = tuple(part for at, part in enumerate(reply.parts) if at not in reply.withdrawn)
        turn = {"role": "assistant", "content": whole_message(Reply(kept))["content"]}
        inherited = {name: earlier[name] for name in self.content if name in earlier}
        history = [*self.items(earlier), turn, *self.items(body)]
        return inherited | without(body, "thread") | {"messages": history}

    def auth(self, key: str) -> dict[str, str]:
        return {"x-api-key": key, "anthropic-version": "2023-06-01"}

    def write_tool(self, tool: Tool) -> Json:
        return function_fields(tool, "input_schema")

    def write_error(self, status: int, message: str) -> Json:
        return error_body(status, message)

    def write_reply(self, reply: Reply, style: Style) -> Encoded:
        if not style.stream:
            return style.whole(whole_message(reply))
        frames = [sse.encode(style.dumps(event), event["type"]) for event in events(reply, style)]
        return Encoded(SSE, frames)


DIALECT = Anthropic()
