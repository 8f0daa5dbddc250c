"""This is Ollama's own API, with its chat and generate endpoints."""

import time
from collections.abc import Iterator

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.base import Decoder, Dialect, ends_with
from wirewitness.dialects.encoding import Encoded, Sends, Style, mix, stop_reason, with_tags
from wirewitness.dialects.fold import TEXT, Fold
from wirewitness.dialects.known.openai_chat import OpenAIChat
from wirewitness.dialects.shapes import Object, as_list, as_string, as_text, dig, present, without
from wirewitness.model import Media, Refusal, Reply, Text, Thinking, ToolCall, ToolResult

_THINKING = Thinking("", "thinking")
_MESSAGE_FIELDS = {
    "role",
    "content",
    "thinking",
    "tool_calls",
    "images",
    "tool_name",
    "tool_call_id",
    "name",
}


def _read_message(message: Object, fold: Fold) -> None:
    fold.run(_THINKING, message.get("thinking"))
    fold.run(TEXT, message.get("content"))
    for image in message.get("images") or ():
        fold.put(Media(as_text(image)))
    for call in message.get("tool_calls") or ():
        fold.call(call.get("id"), call["function"].get("name"), call["function"].get("arguments"))
    fold.rest(message, _MESSAGE_FIELDS)


class OllamaDecoder(Decoder):
    def event(self, name: str, value: Object) -> None:
        fold = self.fold
        fold.model = value.get("model") or fold.model
        if "message" in value:
            _read_message(value["message"], fold)
        elif "done" in value:
            generated = {"thinking": value.get("thinking"), "content": value.get("response")}
            calls, images = value.get("tool_calls"), as_list(value.get("image"))
            _read_message(generated | {"tool_calls": calls, "images": images}, fold)
        else:
            fold.unknown("event", value)
        if value.get("done"):
            fold.stop_reason, fold.finished = value.get("done_reason"), True
            fold.count(input=value.get("prompt_eval_count"), output=value.get("eval_count"))


class Ollama(Dialect):
    name = "ollama"
    path = "/api/(chat|generate)"
    decoder = OllamaDecoder
    content = ("system", "tools", "prompt", "images", "context")
    sends = Sends(
        ("thinking", "<think>"), interleaved=False, escapes_separators=True, float_numbers=True
    )
    mixes = True
    pairs_by_name = True
    request_fields = frozenset(
        {"media", "tool_result_media", "effort", "thinking_switch", "thinking"}
    )

    def fits(self, url: str, body: Object) -> bool:
        """Ask for a model's name, because web apps have an `/api/chat` too."""
        return isinstance(body.get("model"), str) and ("messages" in body or "prompt" in body)

    def items(self, body: Json) -> list[Json]:
        if text := dig(body, "prompt"):
            return [self.user_item(text) | present(images=body.get("images"))]
        return super().items(body)

    def streams(self, url: str, body: Object) -> bool:
        return body.get("stream") is not False

    def continues(self, body: Object) -> str | None:
        return "context" if body.get("context") else None

    def purpose(self, url: str, body: Object) -> str | None:
        return None if self.items(body) else "warm-up"

    def read_message(self, item: Object, fold: Fold) -> None:
        if self.role(item) == "tool":
            id, name = item.get("tool_call_id"), item.get("tool_name") or item.get("name")
            fold.put(ToolResult(as_string(id), as_text(item.get("content")), as_string(name)))
            for image in as_list(item.get("images")):
                fold.put(Media(as_text(image), of_result=True))
            item = without(item, "content", "images")
        _read_message(item, fold)

    def request(self, model: str, prompt: str, *, stream: bool) -> tuple[str, Json]:
        return "/api/chat", {"model": model, "messages": [self.user_item(prompt)], "stream": stream}

    def set_prompt(self, body: Object, text: str) -> None:
        if "prompt" in body:
            body["prompt"] = text
        else:
            super().set_prompt(body, text)

    def set_system(self, body: Object, text: str) -> None:
        if "prompt" in body:
            super().set_system(body, text)
        else:
            OpenAIChat().set_system(body, text)

    def write_error(self, status: int, message: str) -> Json:
        return {"error": message}

    def write_reply(self, reply: Reply, style: Style) -> Encoded:
        deltas = list(_deltas(reply, style))
        ending = {
            "done": True,
            "done_reason": stop_reason(reply, end="stop", tools="stop", limit="length"),
            "prompt_eval_count": reply.usage.input or 0,
            "eval_count": reply.usage.output or 0,
        }
        if not style.stream:
            whole: Object = {}
            for name, value in (field for delta in deltas for field in delta.items()):
                whole[name] = whole[name] + value if name in whole else value
            return style.whole(_line(whole, reply, style) | ending)
        lines = [
            _line(each, reply, style)
            for each in (mix(deltas, ["thinking"]) if style.mixed else deltas)
        ]
        lines.append({"error": reply.error} if reply.error else _line({}, reply, style) | ending)
        return Encoded("application/x-ndjson", [style.dumps(line) + b"\n" for line in lines])


def _deltas(reply: Reply, style: Style) -> Iterator[Object]:
    for part in with_tags(reply.parts):
        match part:
            case Thinking(text=text):
                yield from ({"thinking": piece} for piece in style.pieces(text))
            case Text(text=text) | Refusal(text=text):
                yield from ({"content": piece} for piece in style.pieces(text))
            case ToolCall(id=id, name=name, arguments=arguments):
                function = {"name": name, "arguments": arguments or {}}
                yield {"tool_calls": [present(id=id, function=function)]}


def _line(delta: Object, reply: Reply, style: Style) -> Object:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    head = {"model": reply.model or "", "created_at": now, "done": False}
    if ends_with(style.url, "/generate"):
        return head | {"response": delta.get("content", "")} | without(delta, "content")
    return head | {"message": {"role": "assistant", "content": ""} | delta}


DIALECT = Ollama()
