"""How one step of a tool loop looks in each dialect: on the wire, sent back, and saved by pi."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.model import Opaque, Part, Text, Thinking, ToolCall


@dataclass(frozen=True)
class Step:
    id: str
    thinking: str
    signature: str
    text: str
    arguments: Json
    result: str

    @property
    def call_id(self) -> str:
        return f"call_{self.id}"

    @property
    def raw_arguments(self) -> str:
        return jsonio.dumps(self.arguments).decode()

    @property
    def said(self) -> tuple[Part, ...]:
        return Text(self.text), ToolCall(self.call_id, "read", self.arguments, self.raw_arguments)


class Shape(ABC):
    url: str
    model: str
    pi_api: str
    pi_provider: str

    def opening(self, system: str, question: str) -> list[Json]:
        """The history of the first request."""
        return [{"role": "user", "content": question}]

    @abstractmethod
    def body(self, system: str, tools: list[Json], history: list[Json]) -> Json: ...

    @abstractmethod
    def parts(self, step: Step) -> tuple[Part, ...]:
        """The reply."""

    @abstractmethod
    def items(self, step: Step) -> list[Json]:
        """What the reply and the tool's result add to the history."""

    def pi_signature(self, step: Step) -> str:
        return step.signature

    def pi_content(self, step: Step) -> list[Json]:
        signed = {"thinkingSignature": self.pi_signature(step)}
        return [
            {"type": "thinking", "thinking": step.thinking, **signed},
            {"type": "text", "text": step.text},
            {"type": "toolCall", "id": step.call_id, "name": "read", "arguments": step.arguments},
        ]


class Chat(Shape):
    url = "https://api.z.ai/api/paas/v4/chat/completions"
    model, pi_api, pi_provider = "glm-5.1", "openai-completions", "zai"

    def opening(self, system: str, question: str) -> list[Json]:
        return [{"role": "system", "content": system}, *super().opening(system, question)]

    def body(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        return {
            "model": self.model,
            "messages": history,
            "stream": True,
            "tools": [{"type": "function", "function": tool} for tool in tools],
            "thinking": {"type": "enabled"},
        }

    def parts(self, step: Step) -> tuple[Part, ...]:
        return Thinking(step.thinking, "reasoning_content"), *step.said

    def items(self, step: Step) -> list[Json]:
        function = {"name": "read", "arguments": step.raw_arguments}
        reply = {
            "role": "assistant",
            "content": step.text,
            "reasoning_content": step.thinking,
            "tool_calls": [{"id": step.call_id, "type": "function", "function": function}],
        }
        return [reply, {"role": "tool", "content": step.result, "tool_call_id": step.call_id}]

    def pi_signature(self, step: Step) -> str:
        return "reasoning_content"


class Anthropic(Shape):
    url = "https://api.anthropic.com/v1/messages"
    model, pi_api, pi_provider = "claude-sonnet-4-5", "anthropic-messages", "anthropic"

    def body(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        *earlier, last = history
        if isinstance(last["content"], list):  # Agents move the cache marker on every call.
            marked = last["content"][0] | {"cache_control": {"type": "ephemeral"}}
            last = last | {"content": [marked]}
        return {
            "model": self.model,
            "messages": [*earlier, last],
            "max_tokens": 32000,
            "stream": True,
            "system": [{"type": "text", "text": system}],
            "tools": [
                {"name": it["name"], "description": it["description"], "input_schema": schema}
                for it in tools
                if (schema := it["parameters"])
            ],
            "thinking": {"type": "enabled", "budget_tokens": 16000},
        }

    def parts(self, step: Step) -> tuple[Part, ...]:
        return Thinking(step.thinking), Opaque(step.signature, signature=True), *step.said

    def items(self, step: Step) -> list[Json]:
        reply = [
            {"type": "thinking", "thinking": step.thinking, "signature": step.signature},
            {"type": "text", "text": step.text},
            {"type": "tool_use", "id": step.call_id, "name": "read", "input": step.arguments},
        ]
        result = {"type": "tool_result", "tool_use_id": step.call_id, "content": step.result}
        return [{"role": "assistant", "content": reply}, {"role": "user", "content": [result]}]


class Responses(Shape):
    url = "https://api.openai.com/v1/responses"
    model, pi_api, pi_provider = "gpt-5.4", "openai-responses", "openai"

    def body(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        return {
            "model": self.model,
            "instructions": system,
            "input": history,
            "stream": True,
            "store": False,
            "tools": [{"type": "function", **tool} for tool in tools],
            "reasoning": {"effort": "high", "summary": "auto"},
            "include": ["reasoning.encrypted_content"],
        }

    def parts(self, step: Step) -> tuple[Part, ...]:
        return Thinking(step.thinking, summary=True), Opaque(step.signature), *step.said

    def items(self, step: Step) -> list[Json]:
        summary = [{"type": "summary_text", "text": step.thinking}]
        content = [{"type": "output_text", "text": step.text, "annotations": []}]
        call = {"call_id": step.call_id}
        return [
            {"type": "reasoning", "summary": summary, "encrypted_content": step.signature},
            {"type": "message", "role": "assistant", "content": content},
            {"type": "function_call", **call, "name": "read", "arguments": step.raw_arguments},
            {"type": "function_call_output", **call, "output": step.result},
        ]

    def pi_signature(self, step: Step) -> str:
        return jsonio.dumps(self.items(step)[0]).decode()


class Gemini(Shape):
    model, pi_api, pi_provider = "gemini-3-pro-preview", "google-generative-ai", "google"
    url = (
        "https://generativelanguage.googleapis.com"
        f"/v1beta/models/{model}:streamGenerateContent?alt=sse"
    )

    def opening(self, system: str, question: str) -> list[Json]:
        return [{"role": "user", "parts": [{"text": question}]}]

    def body(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        return {
            "contents": history,
            "systemInstruction": {"parts": [{"text": system}]},
            "tools": [{"functionDeclarations": tools}],
            "generationConfig": {"thinkingConfig": {"includeThoughts": True}},
        }

    def parts(self, step: Step) -> tuple[Part, ...]:
        return Thinking(step.thinking), *step.said, Opaque(step.signature, signature=True)

    def items(self, step: Step) -> list[Json]:
        named = {"id": step.call_id, "name": "read"}
        reply = [
            {"thought": True, "text": step.thinking},
            {"text": step.text},
            {"functionCall": named | {"args": step.arguments}, "thoughtSignature": step.signature},
        ]
        result = {"functionResponse": named | {"response": {"output": step.result}}}
        return [{"role": "model", "parts": reply}, {"role": "user", "parts": [result]}]

    def pi_content(self, step: Step) -> list[Json]:
        _, text, call = super().pi_content(step)
        thinking = {"type": "thinking", "thinking": step.thinking}
        return [thinking, text, call | {"thoughtSignature": step.signature}]


SHAPES: dict[str, Shape] = {
    "openai-chat": Chat(),
    "anthropic": Anthropic(),
    "openai-responses": Responses(),
    "gemini": Gemini(),
}
