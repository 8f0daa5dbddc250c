"""In version 2 of Cohere's chat, requests are nearly those of OpenAI's, and replies are not."""

from collections.abc import Iterator

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.base import Decoder
from wirewitness.dialects.caching import Caching
from wirewitness.dialects.common import media, put_result
from wirewitness.dialects.drafts import Draft
from wirewitness.dialects.encoding import (
    SSE,
    Encoded,
    Sends,
    Style,
    arguments_text,
    new_id,
    stop_reason,
    with_tags,
)
from wirewitness.dialects.fold import TEXT, Fold
from wirewitness.dialects.known.openai_chat import OpenAIChat
from wirewitness.dialects.shapes import Object, as_list, as_object, as_string, as_text, dig
from wirewitness.framing import sse
from wirewitness.model import (
    Citation,
    Refusal,
    Reply,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    Unknown,
)

_THINKING, _PLAN = Thinking("", "thinking"), Thinking("", "tool_plan")
_MESSAGE_FIELDS = {"role", "content", "tool_plan", "tool_calls", "citations", "tool_call_id"}
_BOOKKEEPING = ("content-end", "tool-call-end", "citation-end", "debug")


def _read_message(message: Object, fold: Fold) -> None:
    fold.run(_PLAN, message.get("tool_plan"))
    for block in as_list(message.get("content")):
        _read_block(block, fold)
    for call in as_list(message.get("tool_calls")):
        _read_call(call, fold)
    for citation in as_list(message.get("citations")):
        fold.put(Citation(citation))
    fold.rest(message, _MESSAGE_FIELDS)


def _read_block(block: Json, fold: Fold) -> None:
    match block:
        case str(text) | {"type": "text", "text": text}:
            if text:
                fold.open(TEXT).add(text)
        case {"type": "thinking", "thinking": text}:
            fold.open(_THINKING).add(text)
        case {"type": "document", "document": {"data": data}}:
            fold.open(TEXT).add(as_text(data))
        case _:
            fold.put(media(block.get("image_url")) or Unknown(block))


def _read_call(call: Object, fold: Fold) -> Draft:
    function = as_object(call.get("function"))
    return fold.call(call.get("id"), function.get("name"), function.get("arguments") or "")


class CohereDecoder(Decoder):
    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        self._calls: dict[Json, Draft] = {}

    def event(self, name: str, value: Object) -> None:
        fold, message = self.fold, as_object(dig(value, "delta", "message"))
        match value.get("type", name):
            case "content-start" | "content-delta" as kind:
                if kind == "content-start":
                    fold.running = None
                fold.run(_THINKING, message["content"].get("thinking"))
                fold.run(TEXT, message["content"].get("text"))
            case "tool-call-start":
                self._calls[value.get("index")] = _read_call(message["tool_calls"], fold)
            case "tool-call-delta":
                self._calls[value.get("index")].add(message["tool_calls"]["function"]["arguments"])
            case "message-start" | "tool-plan-delta" | "citation-start":
                fold.id = value.get("id") or fold.id
                _read_message(message, fold)
            case "message-end":
                self._end(as_object(value.get("delta")))
            case _ if "finish_reason" in value:
                fold.id = value.get("id")
                _read_message(value["message"], fold)
                self._end(value)
            case kind if kind not in _BOOKKEEPING:
                fold.unknown(as_text(kind) or "event", value)

    def _end(self, ending: Object) -> None:
        fold, reason = self.fold, ending.get("finish_reason")
        if ending.get("error") or reason in ("ERROR", "TIMEOUT"):
            fold.fail(ending.get("error") or f"the reply ended with finish_reason {reason}")
        fold.stop_reason, fold.finished = reason, True
        # `tokens` also counts Cohere's own preamble, which is not billed. Either may be a float.
        counts = as_object(dig(ending, "usage", "billed_units") or dig(ending, "usage", "tokens"))
        for side in ("input", "output"):
            if (count := counts.get(f"{side}_tokens")) is not None:
                fold.count(**{side: int(count)})


class Cohere(OpenAIChat):
    name = "cohere"
    path = "/v2/chat"
    decoder = CohereDecoder
    caching = Caching()
    sends = Sends(("thinking", "tool_plan"), interleaved=False)
    mixes = False
    request_fields = frozenset({"media", "thinking_switch", "thinking_budget", "thinking"})

    def fits(self, url: str, body: Object) -> bool:
        """Ask for a model's name, because other services have a `/v2/chat` too."""
        return super().fits(url, body) and "model" in body

    def read_message(self, item: Object, fold: Fold) -> None:
        if self.role(item) == "tool":
            content = Fold(by_model=False)
            _read_message(item, content)
            put_result(fold, ToolResult(as_string(item.get("tool_call_id")), ""), content)
        else:
            _read_message(item, fold)

    def request(self, model: str, prompt: str, *, stream: bool) -> tuple[str, Json]:
        return "/v2/chat", {"model": model, "messages": [self.user_item(prompt)], "stream": stream}

    def write_error(self, status: int, message: str) -> Json:
        return {"id": new_id(""), "message": message}

    def write_reply(self, reply: Reply, style: Style) -> Encoded:
        counts = {"input_tokens": reply.usage.input or 0, "output_tokens": reply.usage.output or 0}
        body = {
            "id": reply.id or new_id(""),
            "message": _message(reply),
            "finish_reason": stop_reason(
                reply, end="COMPLETE", tools="TOOL_CALL", limit="MAX_TOKENS"
            ),
            "usage": {"billed_units": counts, "tokens": counts},
        }
        if not style.stream:
            return style.whole(body)
        ending = {"finish_reason": body["finish_reason"], "usage": body["usage"]}
        if reply.error:
            ending = {"finish_reason": "ERROR", "error": reply.error}
        events = [*_events(body, style), {"type": "message-end", "delta": ending}]
        frames = [sse.encode(style.dumps(event), event["type"]) for event in events]
        return Encoded(SSE, [*frames, sse.encode(b"[DONE]")])


def _message(reply: Reply) -> Object:
    plan, content, calls = "", [], []
    for part in with_tags(reply.parts):
        match part:
            case Thinking(field="tool_plan"):
                plan += part.text
            case Thinking():
                content.append({"type": "thinking", "thinking": part.text})
            case Text() | Refusal():
                content.append({"type": "text", "text": part.text})
            case ToolCall():
                function = {"name": part.name, "arguments": arguments_text(part)}
                calls.append(
                    {"id": part.id or new_id(""), "type": "function", "function": function}
                )
    fields = {"role": "assistant", "tool_plan": plan, "content": content, "tool_calls": calls}
    return {name: value for name, value in fields.items() if value}


def _events(body: Object, style: Style) -> Iterator[Object]:
    message = body["message"]
    yield _event("message-start", role="assistant") | {"id": body["id"]}
    for piece in style.pieces(message.get("tool_plan", "")):
        yield _event("tool-plan-delta", tool_plan=piece)
    for index, block in enumerate(message.get("content", ())):
        kind, place = block["type"], {"index": index}
        yield _event("content-start", content=block | {kind: ""}) | place
        for piece in style.pieces(block[kind]):
            yield _event("content-delta", content={kind: piece}) | place
        yield {"type": "content-end"} | place
    for index, call in enumerate(message.get("tool_calls", ())):
        function, place = call["function"], {"index": index}
        empty = call | {"function": function | {"arguments": ""}}
        yield _event("tool-call-start", tool_calls=empty) | place
        for piece in style.pieces(function["arguments"]):
            yield _event("tool-call-delta", tool_calls={"function": {"arguments": piece}}) | place
        yield {"type": "tool-call-end"} | place


def _event(kind: str, **message: Json) -> Object:
    return {"type": kind, "delta": {"message": message}}


DIALECT = Cohere()
