"""This is OpenAI's legacy completions API, and Mistral's and DeepSeek's filling in the middle."""

import time
from dataclasses import replace

from wirewitness.basics.errors import UserError
from wirewitness.basics.jsonio import Json
from wirewitness.dialects.base import Dialect, ends_with
from wirewitness.dialects.encoding import SSE, Encoded, Sends, Style, new_id, stop_reason, with_tags
from wirewitness.dialects.fold import TEXT, Fold
from wirewitness.dialects.known.openai_chat.decoding import ChatDecoder
from wirewitness.dialects.known.openai_chat.encoding import chat_usage, openai_error, write_chat
from wirewitness.dialects.shapes import Object, as_text
from wirewitness.dialects.think_tags import THINK
from wirewitness.framing import sse
from wirewitness.model import Reply, Thinking, text_of

_ONE_TEXT = "This API takes one text, with no system prompt or tools."


class OpenAICompletions(Dialect):
    name = "openai-completions"
    path = "(?<!/chat)(?<!/agents)/completions"
    model_in_path = "(?<=/deployments/)[^/]+|(?<=/engines/)[^/]+"
    decoder = ChatDecoder  # It reads a choice's `text` too, and Mistral answers as in a chat.
    history = "prompt"
    content = ()
    sends = Sends((THINK,), tool_calls=False, interleaved=False)

    def fits(self, url: str, body: Object) -> bool:
        return isinstance(body.get("prompt"), str | list)

    def items(self, body: Json) -> list[Json]:
        """A prompt is a text or a list of token numbers, and a request may have several."""
        prompts = super().items(body)
        if prompts and all(isinstance(each, int) for each in prompts):
            prompts = [prompts]
        return [self.user_item(as_text(each)) for each in prompts]

    def read_message(self, item: Object, fold: Fold) -> None:
        fold.run(TEXT, item["content"])

    def tool_list(self, body: Object) -> list[Json]:
        return []

    def request(self, model: str, prompt: str, *, stream: bool) -> tuple[str, Json]:
        # Without a limit of its own, a completion stops at 16 tokens.
        body = {"model": model, "prompt": prompt, "max_tokens": 2048, "stream": stream}
        return "/v1/completions", body

    def set_prompt(self, body: Object, text: str) -> None:
        body["prompt"] = text

    def set_system(self, body: Object, text: str) -> None:
        if text:
            raise UserError(_ONE_TEXT)

    def set_tools(self, body: Object, tools: list[Json]) -> None:
        if tools:
            raise UserError(_ONE_TEXT)

    def write_error(self, status: int, message: str) -> Json:
        return openai_error(status, message)

    def write_reply(self, reply: Reply, style: Style) -> Encoded:
        if ends_with(style.url, "/fim/completions"):
            return write_chat(reply, style)
        head = {
            "id": reply.id or new_id("cmpl-"),
            "object": "text_completion",
            "created": int(time.time()),
            "model": reply.model or "",
        }
        tagged = (
            replace(it, field=THINK) if isinstance(it, Thinking) else it for it in reply.parts
        )
        text = text_of(with_tags(tagged))
        reason = stop_reason(reply, end="stop", tools="stop", limit="length")
        usage = {"usage": chat_usage(reply.usage)}
        if not style.stream:
            return style.whole(head | _choice(text, reason) | usage)
        chunks = [head | _choice(piece, None) for piece in style.pieces(text)]
        last = openai_error(500, reply.error) if reply.error else head | _choice("", reason) | usage
        frames = [sse.encode(style.dumps(chunk)) for chunk in [*chunks, last]]
        return Encoded(SSE, frames if reply.error else [*frames, sse.encode(b"[DONE]")])


def _choice(text: str, reason: str | None) -> Object:
    return {"choices": [{"index": 0, "text": text, "logprobs": None, "finish_reason": reason}]}


DIALECT = OpenAICompletions()
