"""One conversation, written as the request of any dialect."""

import json
from dataclasses import dataclass, field

import wirewitness
from tests.auditor.building import START, chat_message
from wirewitness import dialects
from wirewitness.basics import jsonio
from wirewitness.basics.text import words
from wirewitness.capture.exchange import About, Exchange, Read
from wirewitness.capture.store import Writer
from wirewitness.dialects import Style
from wirewitness.model import Media, Message, Reply, Text, ToolCall, ToolResult, Usage

PATHS = {
    "chat": "/v1/chat/completions",
    "anthropic": "/v1/messages",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/model-1:streamGenerateContent?alt=sse",
    "ollama": "/api/chat",
    "bedrock": "/model/model-1/converse",
}


def user(*parts):
    return Message("user", tuple(Text(p) if isinstance(p, str) else p for p in parts))


def model(*parts):
    return Message("assistant", user(*parts).parts)


def tool(call, text, *images):
    return Message("tool", (ToolResult(call.id, text, call.name), *images))


def _data_url(image):
    return f"data:{image.media_type};base64,{image.data}"


def _chat(message):
    first = message.parts[0]
    if message.role == "assistant":
        return chat_message(message.parts)[:1]
    if message.role == "tool":
        images = _chat(user(*message.parts[1:])) if message.parts[1:] else []
        return [{"role": "tool", "tool_call_id": first.id, "content": first.text}, *images]
    blocks = [
        {"type": "text", "text": part.text}
        if isinstance(part, Text)
        else {"type": "image_url", "image_url": {"url": _data_url(part)}}
        for part in message.parts
    ]
    return [{"role": message.role, "content": blocks}]


def _anthropic_block(part):
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Media():
            source = {"type": "base64", "media_type": part.media_type, "data": part.data}
            return {"type": "image", "source": source}
        case ToolCall():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        case ToolResult():
            return {"type": "text", "text": part.text}


def _anthropic(message):
    blocks = [_anthropic_block(part) for part in message.parts]
    if message.role == "tool":
        blocks = [{"type": "tool_result", "tool_use_id": message.parts[0].id, "content": blocks}]
    return [{"role": "assistant" if message.role == "assistant" else "user", "content": blocks}]


def _responses_item(role, part):
    match part:
        case Text():
            return {"role": role, "content": part.text}
        case Media():
            image = {"type": "input_image", "image_url": _data_url(part)}
            return {"role": "user", "content": [image]}
        case ToolCall():
            call = {"type": "function_call", "call_id": part.id, "name": part.name}
            return call | {"arguments": json.dumps(part.arguments)}
        case ToolResult():
            return {"type": "function_call_output", "call_id": part.id, "output": part.text}


def _responses(message):
    return [_responses_item(message.role, part) for part in message.parts]


def _gemini_part(part):
    match part:
        case Text():
            return {"text": part.text}
        case Media():
            return {"inlineData": {"mimeType": part.media_type, "data": part.data}}
        case ToolCall():
            return {"functionCall": {"name": part.name, "args": part.arguments}}
        case ToolResult():
            is_object = part.text.startswith("{") and part.text.endswith("}")
            response = json.loads(part.text) if is_object else {"content": part.text}
            return {"functionResponse": {"name": part.name, "response": response}}


def _gemini(message):
    role = "model" if message.role == "assistant" else "user"
    return [{"role": role, "parts": [_gemini_part(part) for part in message.parts]}]


def _ollama(message):
    parts = message.parts
    text = "\n".join(part.text for part in parts if isinstance(part, Text | ToolResult))
    calls = [part for part in parts if isinstance(part, ToolCall)]
    item = {
        "role": message.role,
        "content": text,
        "images": [part.data for part in parts if isinstance(part, Media)],
        "tool_calls": [{"function": {"name": c.name, "arguments": c.arguments}} for c in calls],
    }
    return [item]


def _bedrock_block(part):
    match part:
        case Text() | ToolResult():
            return {"text": part.text}
        case Media():
            return {"image": {"format": "png", "source": {"bytes": part.data}}}
        case ToolCall():
            return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": part.arguments}}


def _bedrock(message):
    blocks = [_bedrock_block(part) for part in message.parts]
    if message.role == "tool":
        blocks = [{"toolResult": {"toolUseId": message.parts[0].id, "content": blocks}}]
    return [{"role": "assistant" if message.role == "assistant" else "user", "content": blocks}]


WRITERS = {
    "chat": _chat,
    "anthropic": _anthropic,
    "responses": _responses,
    "gemini": _gemini,
    "ollama": _ollama,
    "bedrock": _bedrock,
}


def items(api, messages):
    return [item for message in messages for item in WRITERS[api](message)]


@dataclass
class Call:
    """A request and its reply. `body` has more fields for the request, in its own dialect."""

    api: str
    messages: list
    parts: tuple
    system: str = ""
    tools: tuple = ()
    body: dict = field(default_factory=dict)
    host: str = "https://llm.example.test"
    model: str = "model-1"
    status: int = 200
    usage: Usage = field(default_factory=Usage)

    def exchange(self, number, started, ended):
        url = self.host + PATHS[self.api]
        dialect = dialects.for_path(url)
        request = {dialect.history: items(self.api, self.messages)} | self.body
        _, request = dialect.edit(url, request, system=self.system, tools=self.tools)
        if self.api not in ("gemini", "bedrock"):
            request |= {"model": self.model, "stream": True}
        reply = Reply(tuple(self.parts), reply_id(number), self.model, usage=self.usage)
        encoded = dialect.encode(reply, Style(stream=self.api != "bedrock", split=words, url=url))
        frames, content_type = encoded.frames, encoded.content_type
        if self.status != 200:
            frames, content_type = [dialect.encode_error(self.status, "No.")], "application/json"
        return Exchange(
            "POST",
            url,
            started,
            (),
            jsonio.dumps(request),
            self.status,
            response_headers=(("content-type", content_type),),
            reads=tuple(Read(ended, data) for data in frames),
            ended=ended,
            ending="complete",
        )


def reply_id(number):
    return f"resp_aaaaaaaabbbb{number:04}"


def audit(folder, calls, log=None):
    """Each of `calls` is a call, or a list of a client's call and the gateway's that serve it.

    `log` has the messages that the agent saved, which are written as a plain chat log.
    """
    exchanges = []
    for second, each in enumerate(calls):
        near, *far = each if isinstance(each, list) else [each]
        time = START + second
        exchanges.append(near.exchange(len(exchanges) + 1, time, time + 0.9))
        for at, call in enumerate(far, 1):
            began = time + at / 10
            exchanges.append(call.exchange(len(exchanges) + 1, began, began + 0.05))
    with Writer(folder / "capture", About()) as writer:
        for exchange in exchanges:
            writer.add(exchange)
    if log is None:
        return wirewitness.audit(folder / "capture", wire_only=True)
    saved = [items("chat", [each]) if isinstance(each, Message) else [each] for each in log]
    (folder / "chat.json").write_text(json.dumps([item for each in saved for item in each]))
    return wirewitness.audit(folder / "capture", folder / "chat.json")
