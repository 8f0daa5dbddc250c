"""Amazon Bedrock's InvokeModel wraps each model family's own bodies and events."""

import base64
import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import quote

from wirewitness.basics.errors import UserError
from wirewitness.basics.jsonio import Json, loads
from wirewitness.dialects.base import Decoder, Dialect
from wirewitness.dialects.encoding import Encoded, Style
from wirewitness.dialects.fold import TEXT, Fold
from wirewitness.dialects.known.anthropic import Anthropic
from wirewitness.dialects.known.anthropic import encoding as anthropic_encoding
from wirewitness.dialects.known.anthropic.decoding import AnthropicDecoder
from wirewitness.dialects.known.bedrock_converse import BedrockConverse
from wirewitness.dialects.known.bedrock_converse import encoding as converse_encoding
from wirewitness.dialects.known.bedrock_converse.decoding import EVENTS, ConverseDecoder
from wirewitness.dialects.known.openai_chat import OpenAIChat
from wirewitness.dialects.known.openai_chat import encoding as chat_encoding
from wirewitness.dialects.known.openai_chat.decoding import ChatDecoder
from wirewitness.dialects.shapes import Object, as_list, as_object, as_string, dig, pick, without
from wirewitness.framing import aws
from wirewitness.framing.documents import DOCUMENT
from wirewitness.model import Message, Prompt, Reply

_CLAUDE, _NOVA, _CHAT = Anthropic(), BedrockConverse(), OpenAIChat()
_NOVA_KEYS = {"output", *EVENTS}
# Where the families that only complete text put things: Llama, Titan, Mistral, Cohere, old Claude.
_PROMPTS = ("prompt", "inputText", "message")
_LISTS = ("outputs", "results", "generations")
_TEXTS = ("generation", "outputText", "completion", "text")
_REASONS = ("stop_reason", "completionReason", "finish_reason")
_INPUTS = ("prompt_token_count", "inputTextTokenCount")
_OUTPUTS = ("generation_token_count", "tokenCount", "totalOutputTextTokenCount")
_METRICS = "amazon-bedrock-invocationMetrics"


class InvokeDecoder(Decoder):
    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        self._claude, self._nova = AnthropicDecoder(fold), ConverseDecoder(fold)
        self._chat = ChatDecoder(fold)

    def event(self, name: str, value: Object) -> None:
        if name == "chunk":
            value = loads(base64.b64decode(value["bytes"]))
        if value.get("error"):
            self.fold.fail(value)
        elif "choices" in value:
            self._chat.event(name, value)
        elif value.get("type") not in (None, "completion"):
            self._claude.event(name, value)
        elif not _NOVA_KEYS.isdisjoint(value):
            self._nova.event(name, value)
        else:
            self._read_completion(value)
        blocked = value.get("amazon-bedrock-guardrailAction") == "INTERVENED"
        self.fold.finished |= name == DOCUMENT or _METRICS in value or blocked
        if _METRICS in value:
            self._fill_in(value[_METRICS])

    def _read_completion(self, value: Object) -> None:
        fold = self.fold
        inner = value | as_object(next(iter(pick(value, _LISTS) or ()), None))
        if inner.keys().isdisjoint((*_TEXTS, *_REASONS)):
            fold.unknown("event", without(value, _METRICS))
        fold.run(TEXT, pick(inner, _TEXTS))
        fold.stop_reason = pick(inner, _REASONS) or fold.stop_reason
        fold.count(input=pick(inner, _INPUTS), output=pick(inner, _OUTPUTS))

    def _fill_in(self, metrics: Object) -> None:
        """Take Bedrock's own token counts where the model gave none."""
        if self.fold.usage().input is None:
            self.fold.count(
                input=metrics.get("inputTokenCount"), output=metrics.get("outputTokenCount")
            )


def _nova_events(reply: Reply, style: Style) -> Iterator[Object]:
    return ({name: value} for name, value in converse_encoding.events(reply, style))


_WRITERS = {_CLAUDE: anthropic_encoding.events, _NOVA: _nova_events, _CHAT: chat_encoding.chunks}


def _family_of_model(model: str) -> Dialect:
    if re.search("anthropic|claude|^$|^arn:.*application-inference", model):
        return _CLAUDE
    return _NOVA if "nova" in model else _CHAT


def _family_of_item(item: Json) -> Dialect:
    blocks = [block for block in as_list(dig(item, "content")) if isinstance(block, dict)]
    if blocks and not any("type" in block for block in blocks):
        return _NOVA
    claude = as_object(item).keys() <= {"role", "content"}
    return _CLAUDE if claude and not any("image_url" in block for block in blocks) else _CHAT


class BedrockInvoke(BedrockConverse):
    """This has the paths and errors of Converse, and leaves the rest to the model's dialect."""

    name = "bedrock-invoke"
    path = "/model/.+/invoke(-with-response-stream)?"
    count_path = "(?!)"
    decoder = InvokeDecoder
    sends = _CLAUDE.sends._replace(base64_events=True)

    def fits(self, url: str, body: Object) -> bool:
        """Leave out the requests for embeddings and images, which go to the same path."""
        model = self.model(url, None) or ""
        if "inputText" in body and "textGenerationConfig" not in body:
            return "titan-t" in model
        return bool(self.items(body)) and not re.search("embed|stability|rerank", model)

    def items(self, body: Json) -> list[Json]:
        text = as_string(pick(body, _PROMPTS))
        return super().items(body) or ([_CHAT.user_item(text)] if text else [])

    def prompt(self, url: str, body: Json) -> Prompt:
        body = without(as_object(body), *_PROMPTS) | {"messages": self.items(body)}
        prompt = self._family(body).prompt(url, body)
        return replace(prompt, model=self.model(url, body), stream=self.streams(url, body))

    def message(self, item: Json) -> Message:
        return _family_of_item(item).message(item)

    def edit(self, url: str, body: Json, *, model: Json = ..., **changes: Json) -> tuple[str, Json]:
        if key := next((key for key in _PROMPTS if key in body and "messages" not in body), None):
            if any((changes.get(name) or ...) is not ... for name in ("system", "tools")):
                raise UserError("This model takes one text, with no system prompt or tools.")
            text = changes.get("prompt", ...)
            body = body | ({} if text is ... else {key: text or ""})
        else:
            _, body = self._family(body).edit(url, body, **changes)
        return (url if model is ... else self.set_model(url, body, model or "")), body

    def request(self, model: str, prompt: str, *, stream: bool) -> tuple[str, Json]:
        family = _family_of_model(model)
        body = without(family.request(model, prompt, stream=False)[1], "model", "stream")
        body |= {"anthropic_version": "bedrock-2023-05-31"} if family is _CLAUDE else {}
        method = "invoke-with-response-stream" if stream else "invoke"
        return f"/model/{quote(model, '')}/{method}", body

    def write_reply(self, reply: Reply, style: Style) -> Encoded:
        family = _family_of_model(self.model(style.url, None) or "")
        if not style.stream:
            return family.write_reply(reply, style)
        events = _WRITERS[family](reply, style)
        encoded = [base64.b64encode(style.dumps(each)) for each in events if "error" not in each]
        frames = [aws.encode(b'{"bytes":"%s"}' % each, "chunk") for each in encoded]
        return converse_encoding.event_stream(frames, reply, style)

    def _family(self, body: Object) -> Dialect:
        if "anthropic_version" in body:
            return _CLAUDE
        return _NOVA if _NOVA in map(_family_of_item, self.items(body)[:1]) else _CHAT


DIALECT = BedrockInvoke()
