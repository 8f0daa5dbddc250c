"""Small runs for the audit's tests: a capture, and what an agent made of each reply."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import wirewitness
from wirewitness import dialects
from wirewitness.basics import jsonio
from wirewitness.basics.text import words
from wirewitness.capture.exchange import About, Exchange, Read
from wirewitness.capture.store import Writer
from wirewitness.dialects import Style
from wirewitness.model import Opaque, Reply, Text, Thinking, ToolCall, Usage, text_of, thinking_of

CHAT = "https://llm.example.test/v1/chat/completions"
ANTHROPIC = "https://api.anthropic.com/v1/messages"
START = 1_800_000_000.0


def tool_call(name="read", id="call_4f1c9a7be2d05836", **arguments):
    return ToolCall(id, name, arguments, json.dumps(arguments))


def chat_message(parts):
    message = {"role": "assistant", "content": text_of(parts)}
    if thinking_of(parts):
        message["reasoning_content"] = thinking_of(parts)
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.raw}}
        for c in parts
        if isinstance(c, ToolCall)
    ]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in calls]
    return [message | ({"tool_calls": calls} if calls else {}), *results]


def anthropic_message(parts):
    blocks, results = [], []
    for part in parts:
        match part:
            case Thinking():
                blocks.append({"type": "thinking", "thinking": part.text})
            case Opaque(signature=True):
                blocks[-1]["signature"] = part.data
            case Opaque():
                blocks.append({"type": "redacted_thinking", "data": part.data})
            case Text():
                blocks.append({"type": "text", "text": part.text})
            case ToolCall():
                use = {"type": "tool_use", "id": part.id, "name": part.name}
                blocks.append(use | {"input": part.arguments})
                results.append({"type": "tool_result", "tool_use_id": part.id, "content": "ok"})
    answered = [{"role": "user", "content": results}] * bool(results)
    return [{"role": "assistant", "content": blocks}, *answered]


def pi_blocks(parts):
    blocks = []
    for part in parts:
        match part:
            case Thinking():
                blocks.append({"type": "thinking", "thinking": part.text})
            case Opaque(signature=True):
                blocks[-1]["thinkingSignature"] = part.data
            case Opaque():
                redacted = {"type": "thinking", "thinking": "[redacted]", "redacted": True}
                blocks.append(redacted | {"thinkingSignature": part.data})
            case Text():
                blocks.append({"type": "text", "text": part.text})
            case ToolCall():
                call = {"type": "toolCall", "id": part.id, "name": part.name}
                blocks.append(call | {"arguments": part.arguments})
    return blocks


@dataclass
class Run:
    """`ask`, then `reply` once for each call. A faithful agent, unless told otherwise."""

    folder: Path
    url: str = CHAT
    model: str = "model-1"
    ids: bool = True  # Whether the transcript has the replies' ids.
    salt: str = "a"
    history: list = field(default_factory=list)
    saved: list = field(default_factory=list)
    exchanges: list = field(default_factory=list)
    body: dict = field(default_factory=dict)

    def ask(self, question, sent=...):
        self.history.append({"role": "user", "content": question if sent is ... else sent})
        self.saved.append({"role": "user", "content": [{"type": "text", "text": question}]})
        return self

    def reply(self, *parts, save=..., send=..., reads=list, ending="complete", status=200, **how):
        """`save` and `send` are the parts that the agent keeps; None for no record at all."""
        number = len(self.exchanges) + 1
        reply = Reply(parts, f"reply-{self.salt * 8}-{number:04}", self.model)
        reply = replace(reply, out_of_tokens=how.pop("out_of_tokens", False))
        reply = replace(reply, usage=how.pop("usage", Usage()), model=how.pop("model", self.model))
        request = {"model": self.model, "messages": self.history, "stream": True, "max_tokens": 99}
        style = Style(**{"stream": True, "split": words, "url": self.url} | how)
        encoded = dialects.for_path(self.url).encode(reply, style)
        time = START + number
        self.exchanges.append(
            Exchange(
                *("POST", self.url, time, (), jsonio.dumps(request | self.body), status),
                response_headers=(("content-type", encoded.content_type),),
                reads=tuple(Read(time + 0.1, data) for data in reads(encoded.frames)),
                ended=time + 0.2,
                ending=ending,
            )
        )
        if send is not None:
            message = anthropic_message if self.url.endswith("/messages") else chat_message
            self.history += message(parts if send is ... else send)
        if save is not None:
            turn = {"role": "assistant", "content": pi_blocks(parts if save is ... else save)}
            self.saved.append(turn | {"responseId": reply.id if self.ids else None})
        return self

    def result(self, text, sent=...):
        """What the last tool gave. `sent` is what the agent makes of it for the model."""
        last, sent = self.history[-1], text if sent is ... else sent
        block = last if last["role"] == "tool" else last["content"][-1]
        self.saved.append(
            {
                "role": "toolResult",
                "toolCallId": block.get("tool_call_id") or block["tool_use_id"],
                "content": [{"type": "text", "text": text}],
            }
        )
        block["content"] = sent
        return self

    def rewind(self, messages):
        """Go back to when the history had so many messages, as the user may."""
        del self.history[messages:]
        self.saved.append({"type": "branch_summary", "summary": "", "fromId": "root"})
        return self

    def compact(self, summary):
        self.history[:] = [{"role": "user", "content": summary}]
        self.saved.append({"type": "compaction", "summary": summary})
        return self

    def fail(self, status, message="later"):
        error = [jsonio.dumps({"error": {"message": message}})]
        return self.reply(save=None, send=None, status=status, reads=lambda _: error)

    def capture(self, **about):
        path = self.folder / "capture"
        if not path.exists():
            with Writer(path, About(**about)) as writer:
                for exchange in self.exchanges:
                    writer.add(exchange)
        return path

    def transcript(self):
        header = {"type": "session", "version": 3, "id": "session-1", "cwd": "/project"}
        lines = [header] + [
            message
            if "type" in message
            else {"type": "message", "timestamp": "", "message": {"timestamp": 0} | message}
            for message in self.saved
        ]
        return self.write("session.jsonl", b"".join(jsonio.dumps(x) + b"\n" for x in lines))

    def write(self, name, content):
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return self.folder / name

    def audit(self, *transcripts, **options):
        return wirewitness.audit(self.capture(), transcripts or [self.transcript()], **options)


def notes(audit):
    return [(each.call, each.cause) for each in audit.notes if each.cause]


def losses(audit):
    return [(each.call, each.part, each.where, each.cause) for each in audit.losses]
