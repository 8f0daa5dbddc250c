"""Gemini's Interactions, Cohere, Vercel's gateway and completions, in their SDKs' own shapes."""

import json

import pytest

from tests.dialects.helpers import encode, read, sse
from wirewitness import dialects
from wirewitness.basics.errors import UserError
from wirewitness.model import (
    Citation,
    Opaque,
    Reply,
    ServerTool,
    Text,
    Thinking,
    ToolCall,
    Usage,
)

HI = [{"role": "user", "content": "hi"}]
CALLS = [
    ("/v1beta/interactions", {"model": "models/m", "input": "hi"}, "gemini-interactions", "m"),
    (
        "/v1/interactions",
        {"agent": "a", "input": {"type": "text", "text": "hi"}},
        "gemini-interactions",
        "a",
    ),
    ("/v2/chat", {"model": "m", "messages": HI}, "cohere", "m"),
    ("/v3/ai/language-model", {"prompt": HI}, "vercel-gateway", None),
    (
        "/v1/fim/completions",
        {"model": "m", "prompt": "hi", "suffix": ")"},
        "openai-completions",
        "m",
    ),
    ("/v1/engines/e/completions", {"prompt": ["hi"]}, "openai-completions", "e"),
]


@pytest.mark.parametrize(("path", "body", "name", "model"), CALLS)
def test_a_call_is_recognised_and_its_question_read(path, body, name, model):
    dialect = dialects.recognise(path, body)
    prompt = dialect.prompt(path, body)
    assert (dialect.name, dialects.for_path(path), prompt.model) == (name, dialect, model)
    assert [(each.role, each.parts) for each in prompt.messages] == [("user", (Text("hi"),))]


OTHER_TRAFFIC = [
    ("/api/v10/interactions", {"type": 2, "input": "hi"}),
    ("/v2/chat", {"messages": HI}),
    ("/course/completions", {"lesson": 3}),
]


@pytest.mark.parametrize(("path", "body"), OTHER_TRAFFIC)
def test_other_services_at_such_paths_are_no_calls(path, body):
    assert dialects.recognise(path, body) is None


def step(index, **fields):
    return {"event_type": "step.start", "index": index, "step": fields}


def delta(index, kind, **fields):
    return {"event_type": "step.delta", "index": index, "delta": {"type": kind, **fields}}


def cohere(kind, **message):
    return {"type": kind, "index": 0, "delta": {"message": message}}


def block(kind, id="0", metadata=None, **fields):
    return {"type": kind, "id": id, "providerMetadata": metadata, **fields}


SEARCH = {"type": "google_search_call", "id": "s"}
GEMINI_USAGE = {"total_input_tokens": 7, "total_output_tokens": 5, "total_thought_tokens": 9}
COHERE_USAGE = {
    "billed_units": {"input_tokens": 7.0, "output_tokens": 5.0},
    "tokens": {"input_tokens": 500, "output_tokens": 40},
}
GOOGLE = {"google": {"thoughtSignature": "g"}}
RAN = {"type": "tool-call", "toolCallId": "w", "toolName": "web", "providerExecuted": True}
STREAMS = {
    "an interaction with a server tool": (
        "gemini-interactions",
        [
            step(0, type="thought"),
            delta(0, "thought_signature", signature="s"),
            step(1, **SEARCH),
            delta(1, "google_search_call", arguments={"queries": ["q"]}),
            step(2, type="model_output"),
            delta(2, "text", text="Yes"),
            delta(2, "text_annotation_delta", annotations=[{"url": "u"}]),
            delta(2, "text", text="."),
            step(3, type="function_call", id="c", name="f", arguments={"a": 1}),
            {"event_type": "interaction.completed", "interaction": {"usage": GEMINI_USAGE}},
        ],
        [
            Thinking("", "summary", summary=True),
            Opaque("s", "signature", signature=True),
            ServerTool("google_search_call", SEARCH | {"arguments": {"queries": ["q"]}}),
            Text("Yes."),
            Citation({"url": "u"}),
            ToolCall("c", "f", {"a": 1}),
        ],
        (7, 14),
    ),
    "Cohere's plan for its tools": (
        "cohere",
        [
            cohere("message-start", role="assistant", content=[], tool_plan="", tool_calls=[]),
            cohere("tool-plan-delta", tool_plan="I will"),
            cohere("tool-plan-delta", tool_plan=" look."),
            cohere("tool-call-start", tool_calls={"id": "c", "function": {"name": "f"}}),
            cohere("tool-call-delta", tool_calls={"function": {"arguments": "{}"}}),
            {"type": "message-end", "delta": {"finish_reason": "TOOL_CALL", "usage": COHERE_USAGE}},
        ],
        [Thinking("I will look.", "tool_plan"), ToolCall("c", "f", {}, "{}")],
        (7, 5),
    ),
    "each upstream's payloads through Vercel": (
        "vercel-gateway",
        [
            block("reasoning-start"),
            block("reasoning-delta", delta="Hm"),
            block("reasoning-delta", metadata={"anthropic": {"signature": "a"}}, delta=""),
            block("reasoning-end"),
            block("reasoning-start", "1", {"openai": {"reasoningEncryptedContent": "early"}}),
            block("reasoning-end", "1", {"openai": {"reasoningEncryptedContent": "whole"}}),
            block("text-delta", delta="Yes"),
            block("tool-input-start", "w", toolName="web", providerExecuted=True),
            block("tool-input-delta", "w", delta="{}"),
            RAN,
            block("tool-input-start", "c", GOOGLE, toolName="f"),
            block("tool-input-delta", "c", GOOGLE, delta="{"),
            block("tool-call", metadata=GOOGLE, toolCallId="c", toolName="f", input="{}"),
            {
                "type": "finish",
                "finishReason": "stop",
                "usage": {"inputTokens": 7, "outputTokens": 5},
            },
        ],
        [
            Thinking("Hm", "reasoning"),
            Opaque("a", "signature", signature=True),
            Opaque("whole", "reasoningEncryptedContent"),
            Text("Yes"),
            ServerTool("web", RAN),
            ToolCall("c", "f", {}, "{}"),
            Opaque("g", "thoughtSignature", signature=True),
        ],
        (7, 5),
    ),
}


@pytest.mark.parametrize(("name", "events", "parts", "tokens"), STREAMS.values(), ids=list(STREAMS))
def test_a_stream(name, events, parts, tokens):
    reply = read(name, sse(*events)).reply
    assert (list(reply.parts), reply.finished) == (parts, True)
    assert (reply.usage.prompt_tokens, reply.usage.output_tokens) == tokens


def test_a_fetched_interaction_does_not_make_the_users_words_the_models():
    said = [
        {"type": kind, "content": [{"type": "text", "text": kind}]}
        for kind in ("user_input", "model_output")
    ]
    body = json.dumps({"status": "completed", "steps": said}).encode()
    assert read("gemini-interactions", body).reply.parts == (Text("model_output"),)


def test_vercel_has_its_model_in_a_header_and_its_switches_under_a_provider():
    dialect = dialects.named("vercel-gateway")
    options = {
        "anthropic": {"thinking": {"type": "adaptive"}, "effort": "low"},
        "gateway": {"only": []},
    }
    headers = (("AI-Language-Model-Id", "a/b"), ("ai-language-model-streaming", "true"))
    body = {"prompt": HI, "providerOptions": options}
    prompt = dialect.with_headers(dialect.prompt("/", body), headers)
    assert (prompt.model, prompt.stream, prompt.thinking_mode, prompt.effort) == (
        "a/b",
        True,
        "on",
        "low",
    )
    assert prompt.other == {"providerOptions": {"gateway": {"only": []}}}
    with pytest.raises(UserError, match="in the header"):
        dialect.edit("/", body, model="c")


def test_vercel_answers_version_2_in_its_own_shape():
    reply = Reply((Text("a"),), usage=Usage(7, 5))
    [body] = encode("vercel-gateway", reply, stream=False, url="/v1/ai/language-model").frames
    assert json.loads(body)["finishReason"] == "stop"
    assert read("vercel-gateway", body).reply.usage.output_tokens == 5


def test_a_completion_takes_a_new_prompt_and_no_system_prompt():
    dialect = dialects.named("openai-completions")
    assert dialect.edit("/", {"prompt": "a"}, prompt="b", system=None, tools=None)[1] == {
        "prompt": "b"
    }
    with pytest.raises(UserError, match="one text"):
        dialect.edit("/", {"prompt": "a"}, system="Be brief.")
