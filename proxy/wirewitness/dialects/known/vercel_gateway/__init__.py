"""Vercel's AI Gateway speaks the AI SDK's own language-model protocol, versions 2 to 4."""

from dataclasses import replace

from wirewitness.basics.errors import UserError
from wirewitness.basics.headers import Headers, header
from wirewitness.basics.jsonio import Json
from wirewitness.dialects.base import Dialect
from wirewitness.dialects.common import function_fields
from wirewitness.dialects.encoding import Encoded, Sends, Style
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.known.vercel_gateway.decoding import ContentReader, GatewayDecoder
from wirewitness.dialects.known.vercel_gateway.encoding import error_body, write_result
from wirewitness.dialects.shapes import Object, as_list
from wirewitness.model import Prompt, Reply, Tool


class VercelGateway(Dialect):
    name = "vercel-gateway"
    path = "/language-model"
    decoder = GatewayDecoder
    history = "prompt"
    content = ("tools",)
    sends = Sends(
        ("reasoning",),
        signature=("signature", "thoughtSignature"),
        encrypted=("redactedData", "reasoningEncryptedContent"),
    )
    ordered_blocks = True
    request_fields = frozenset(
        {"media", "tool_result_media", "tool_result_error", "thinking", "signature"}
    )
    model_header = "ai-language-model-id"

    def with_headers(self, prompt: Prompt, headers: Headers) -> Prompt:
        streams = header(headers, "ai-language-model-streaming") == "true"
        return replace(prompt, model=header(headers, self.model_header), stream=streams)

    def read_message(self, item: Object, fold: Fold) -> None:
        content = ContentReader(fold)
        for part in as_list(item["content"]):
            content.read(part)

    def request(self, model: str, prompt: str, *, stream: bool) -> tuple[str, Json]:
        return "/v4/ai/language-model", {"prompt": [self.user_item(prompt)]}

    def user_item(self, text: str) -> Json:
        return {"role": "user", "content": [{"type": "text", "text": text}]}

    def set_system(self, body: Object, text: str) -> None:
        if text:
            body["prompt"] = [{"role": "system", "content": text}, *self.items(body)]

    def set_model(self, url: str, body: Object, model: str) -> str:
        raise UserError(
            f"This API names its model in the header {self.model_header}, which we don't edit."
        )

    def write_tool(self, tool: Tool) -> Json:
        return {"type": "function"} | function_fields(tool, "inputSchema")

    def write_error(self, status: int, message: str) -> Json:
        return error_body(status, message)

    def write_reply(self, reply: Reply, style: Style) -> Encoded:
        return write_result(reply, style)


DIALECT = VercelGateway()
