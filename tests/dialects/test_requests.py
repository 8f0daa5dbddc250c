"""Recognising, reading and editing requests."""

import copy
import subprocess
import sys

import pytest

from tests.dialects.helpers import encode, read
from tests.support import DIALECTS
from tests.trials import asking, call
from wirewitness import dialects
from wirewitness.basics.errors import UserError
from wirewitness.capture.history import Prompts
from wirewitness.model import (
    Media,
    Message,
    Opaque,
    Reply,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolResult,
    Unknown,
)

HI = [{"role": "user", "content": "hi"}]
CONTENTS = {"contents": [{"parts": [{"text": "hi"}]}]}
VERTEX = "/v1/projects/p/locations/l/publishers"
CALLS = [
    ("/openai/deployments/d/chat/completions?api-version=1", {"messages": HI}, "openai-chat", "d"),
    (
        f"{VERTEX}/mistralai/models/m:streamRawPredict",
        {"model": "m", "messages": HI},
        "openai-chat",
        "m",
    ),
    (f"{VERTEX}/anthropic/models/c@1:rawPredict", {"messages": HI}, "anthropic", "c@1"),
    ("/api/anthropic/v1/messages/?beta=true", {"model": "m", "messages": HI}, "anthropic", "m"),
    ("/codex/responses", {"type": "response.create", "model": "m"}, "openai-responses", "m"),
    ("/v1/responses", {"model": "m", "input": "hi"}, "openai-responses", "m"),
    (f"{VERTEX}/google/models/g:generateContent", CONTENTS, "gemini", "g"),
    ("/v1internal:generateContent", {"model": "g", "request": CONTENTS}, "gemini", "g"),
    ("/model/arn%3Aa%2Fb/converse", {"messages": []}, "bedrock-converse", "arn:a/b"),
    ("/model/meta.llama/invoke", {"prompt": "hi"}, "bedrock-invoke", "meta.llama"),
    ("/api/generate", {"model": "m", "prompt": "hi"}, "ollama", "m"),
]
OTHER_TRAFFIC = [
    ("/v1/embeddings", {"model": "m", "input": "hi"}),
    ("/v1/threads/t/messages", HI[0]),
    ("/sms/messages", {"messages": [{"to": "1", "body": "hi"}]}),
    ("/api/chat", {"messages": HI}),
    ("/survey/responses", {"answers": []}),
    ("/v1/responses", {"type": "response.cancel"}),
    ("/model/amazon.titan-embed-text-v2/invoke", {"inputText": "hi"}),
    ("/search?q=/chat/completions", {"messages": HI}),
    ("/v1/chat/completions", None),
]
SWITCHES = [
    ({}, "default"),
    ({"enable_thinking": True}, "on"),
    ({"chat_template_kwargs": {"enable_thinking": False}}, "off"),
    ({"reasoning_effort": "none"}, "off"),
    ({"reasoning_effort": "default"}, "default"),
    ({"reasoning": {"max_tokens": 100, "exclude": True}}, "on"),
    ({"reasoning": {"enabled": False}}, "off"),
    ({"reasoning": {"summary": "auto"}, "include": ["reasoning.encrypted_content"]}, "default"),
    ({"thinking": {"type": "enabled", "clear_thinking": False}}, "on"),
    ({"thinking": {"type": "disabled"}, "reasoning_effort": "high"}, "off"),
    ({"output_config": {"effort": "low"}}, "default"),
    ({"thinkingConfig": {"includeThoughts": True}}, "default"),
    ({"thinkingConfig": {"thinkingBudget": 0}}, "off"),
    ({"thinking_config": {"thinking_budget": -1}}, "on"),
    ({"think": "low"}, "on"),
    ({"disable_reasoning": True}, "off"),
]
RESULT = ToolResult("c", "ok")
ITEMS = [
    (
        "openai-chat",
        {"role": "tool", "tool_call_id": "c", "content": [{"type": "text", "text": "ok"}]},
        "tool",
        [RESULT],
    ),
    (
        "openai-chat",
        {"role": "user", "content": "<think>a</think>"},
        "user",
        [Text("<think>a</think>")],
    ),
    ("openai-chat", 7, "user", [Unknown(7)]),
    (
        "anthropic",
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "ok"}]},
        "tool",
        [RESULT],
    ),
    (
        "anthropic",
        {
            "role": "user",
            "content": [{"type": "image", "source": {"data": "QQ==", "media_type": "image/png"}}],
        },
        "user",
        [Media("QQ==", "image/png")],
    ),
    (
        "openai-responses",
        {"type": "custom_tool_call_output", "call_id": "c", "output": "ok"},
        "tool",
        [RESULT],
    ),
    (
        "openai-responses",
        {"type": "custom_tool_call", "call_id": "c", "name": "f", "input": "x"},
        "assistant",
        [ToolCall("c", "f", None, "x")],
    ),
    (
        "openai-responses",
        {"role": "assistant", "content": "a", "phase": "commentary"},
        "assistant",
        [Text("a", "commentary")],
    ),
    (
        "gemini",
        {"role": "model", "parts": [{"function_call": {"name": "f"}, "thought_signature": "s"}]},
        "assistant",
        [ToolCall(None, "f", {}), Opaque("s", "thoughtSignature", True)],
    ),
    (
        "gemini",
        {"parts": [{"functionResponse": {"id": "c", "response": {"output": "ok"}}}]},
        "tool",
        [RESULT],
    ),
    (
        "bedrock-converse",
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "ok"}]}}],
        },
        "tool",
        [RESULT],
    ),
    ("ollama", {"role": "tool", "tool_call_id": "c", "content": "ok"}, "tool", [RESULT]),
]
TOOLS = (Tool("read", "Reads.", {"type": "object"}), Tool("write", "Writes.", {"type": "object"}))


@pytest.mark.parametrize(("path", "body", "name", "model"), CALLS)
def test_a_call_is_told_by_path_and_shape_on_any_host(path, body, name, model):
    url = "http://localhost:1234" + path
    dialect = dialects.recognise(url, body)
    assert dialects.by_path(url)
    assert (dialect.name, dialect.prompt(url, body).model) == (name, model)


@pytest.mark.parametrize(("path", "body"), OTHER_TRAFFIC)
def test_other_traffic_is_no_call(path, body):
    assert dialects.recognise("https://example.com" + path, body) is None


@pytest.mark.parametrize(("switches", "mode"), SWITCHES)
def test_thinking_switches_are_kept_as_sent_and_read_plainly(switches, mode):
    prompt = dialects.named("openai-chat").prompt("/", {"messages": HI} | switches)
    assert (prompt.thinking, prompt.thinking_mode, prompt.other) == (switches, mode, {})


def test_no_setting_is_dropped():
    config = {
        "temperature": 0,
        "thinkingConfig": {"thinkingLevel": "low"},
        "responseMimeType": "a/b",
    }
    prompt = dialects.named("gemini").prompt("/", CONTENTS | {"generationConfig": config, "new": 1})
    assert prompt.thinking == {"thinkingConfig": {"thinkingLevel": "low"}}
    assert prompt.sampling == {"temperature": 0}
    assert prompt.other == {"generationConfig": {"responseMimeType": "a/b"}, "new": 1}


@pytest.mark.parametrize(("name", "item", "role", "parts"), ITEMS)
def test_an_item_of_the_history(name, item, role, parts):
    assert dialects.named(name).message(item) == Message(role, tuple(parts))


def test_only_leading_system_items_are_the_system_prompt():
    system = {"role": "developer", "content": "b"}
    body = {"instructions": "a", "input": [system, *HI, system]}
    prompt = dialects.named("openai-responses").prompt("/", body)
    assert (prompt.system, [each.role for each in prompt.messages]) == (
        "a\n\nb",
        ["user", "system"],
    )


def test_cache_markers_are_placed():
    block = {"type": "text", "text": "a"}
    blocks = [block, block | {"cache_control": {"type": "ephemeral"}}]
    body = {"system": blocks, "messages": [*HI, {"role": "user", "content": blocks}]}
    prompt = dialects.named("anthropic").prompt("/", body)
    assert prompt.cache_markers == ("system[1]", "messages[1].content[1]")
    assert [message.cached for message in prompt.messages] == [False, True]


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("openai-responses", {"previous_response_id": "x"}),
        ("openai-responses", {"conversation": {"id": "x"}}),
        ("openai-responses", {"input": [{"type": "item_reference", "id": "x"}]}),
        ("anthropic", {"thread": {"type": "continue", "previous_message_id": "x"}}),
        ("gemini", {"request": {"cachedContent": "x"}}),
    ],
)
def test_state_on_the_server(name, body):
    assert dialects.named(name).prompt("/", body).continues == "x"


def test_a_warm_up_asks_for_no_reply():
    assert dialects.named("openai-responses").prompt("/", {"generate": False}).purpose == "warm-up"


@pytest.mark.parametrize(
    ("name", "model"),
    [
        *((name, "claude") for name in DIALECTS),
        ("bedrock-invoke", "nova"),
        ("bedrock-invoke", "qwen"),
    ],
)
def test_a_request_is_built_edited_and_stripped_again(name, model):
    dialect = dialects.named(name)
    url, bare = dialect.request(model, "hi", stream=True)
    before = copy.deepcopy(bare)
    new_url, body = dialect.edit(
        url, bare, system="Be brief.", tools=TOOLS, prompt="ho", model="a:1"
    )
    prompt = dialects.recognise(new_url, body).prompt(new_url, body)
    assert (prompt.model, prompt.system, prompt.tools, prompt.stream) == (
        "a:1",
        "Be brief.",
        TOOLS,
        True,
    )
    assert prompt.messages == (Message("user", (Text("ho"),)),)
    stripped = dialect.edit(new_url, body, system=None, tools=None, prompt="hi", model=model)
    assert stripped == (url, bare) == (url, before)


def test_kept_tools_stay_as_sent_and_the_choice_goes_with_the_last():
    dialect = dialects.named("openai-chat")
    tools = [{"type": "function", "function": {"name": name, "strict": True}} for name in "ab"]
    body = {"messages": HI, "tools": tools, "tool_choice": "auto"}
    second = dialect.prompt("/", body).tools[1:]
    assert dialect.edit("/", body, tools=second)[1] == body | {"tools": tools[1:]}
    assert dialect.edit("/", body, tools=())[1] == {"messages": HI}


def test_tools_in_the_history_outlive_the_system_prompt():
    tools = {"type": "additional_tools", "role": "developer", "tools": [{"name": "f"}]}
    body = {"input": [tools, {"role": "developer", "content": "a"}, *HI]}
    assert dialects.named("openai-responses").edit("/", body, system=None)[1] == {
        "input": [tools, *HI]
    }


def test_a_new_prompt_keeps_the_context_before_it_and_drops_the_answers():
    def asking(text):
        return {
            "role": "user",
            "content": [{"type": "text", "text": each} for each in ("context", text)],
        }

    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c"}]}
    body = {"messages": [*HI, asking("old"), {"role": "assistant", "content": "a"}, result]}
    _, edited = dialects.named("anthropic").edit("/", body, prompt="new")
    assert edited == {"messages": [*HI, asking("new")]}


@pytest.mark.parametrize(
    ("name", "state", "opaque"),
    [
        ("openai-responses", {"previous_response_id": "r"}, Opaque("e")),
        ("anthropic", {"thread": {"previous_message_id": "r"}}, Opaque("s", signature=True)),
    ],
)
def test_a_continuation_is_rebuilt_to_stand_alone(name, state, opaque):
    dialect = dialects.named(name)
    url, earlier = dialect.request("m", "first", stream=True)
    answer = read(name, *encode(name, Reply((Thinking("hmm"), opaque, Text("a")))).frames)
    body = dialect.resume(earlier, answer, dialect.request("m", "second", stream=True)[1] | state)
    prompt = dialect.prompt(url, body)
    parts = [part for message in prompt.messages for part in message.parts]
    assert (parts, prompt.continues) == ([Text("first"), *answer.reply.parts, Text("second")], None)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(UserError, match="Choose from: openai-chat, anthropic"):
        dialects.named("acme")


def test_another_package_adds_a_dialect_which_is_sought_only_when_ours_fail(tmp_path):
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (tmp_path / "acme-1.dist-info/entry_points.txt").write_text(
        "[wirewitness.dialects]\nacme = acme:Acme\n"
    )
    (tmp_path / "acme.py").write_text(
        "from wirewitness.dialects.known.openai_chat import OpenAIChat\n"
        "class Acme(OpenAIChat):\n    name, path = 'acme', '/talk'\n"
    )
    script = (
        "import sys; from wirewitness.dialects import for_path\n"
        "for path in ('/v1/messages', '/talk'): print(for_path(path).name, 'acme' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.split() == ["anthropic", "False", "acme", "True"]


def test_a_new_file_among_the_known_ones_is_a_dialect(tmp_path):
    (tmp_path / "acme.py").write_text(
        "from wirewitness.dialects.known.openai_chat import OpenAIChat\n"
        "class Acme(OpenAIChat):\n    name, path = 'acme', '/talk'\n"
        "DIALECT = Acme()\n"
    )
    script = (
        "import os; from wirewitness.dialects import for_path, known\n"
        "known.__path__.append(os.getcwd()); print(for_path('/talk').name)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output == "acme\n"


LEVELS = [
    ("openai-chat", {"reasoning_effort": "high", "max_completion_tokens": 9}, "high", 9),
    ("openai-chat", {"reasoning": {"effort": "low", "max_tokens": 5}}, "low", None),
    ("openai-responses", {"reasoning": {"effort": "none"}, "max_output_tokens": 9}, "none", 9),
    ("anthropic", {"output_config": {"effort": "max"}, "max_tokens": 0}, "max", 0),
    ("gemini", {"generationConfig": {"thinkingConfig": {"thinkingLevel": "LOW"}}}, "low", None),
    ("bedrock-converse", {"inferenceConfig": {"maxTokens": 9}}, None, 9),
    ("ollama", {"think": "medium", "options": {"num_predict": -1}}, "medium", None),
    ("ollama", {"think": True, "options": {"num_predict": 9}}, None, 9),
]


@pytest.mark.parametrize(("name", "body", "effort", "max_tokens"), LEVELS)
def test_effort_and_the_limit_are_read_in_any_spelling(name, body, effort, max_tokens):
    prompt = dialects.named(name).prompt("/", body)
    assert (prompt.effort, prompt.max_tokens) == (effort, max_tokens)


SCHEMA = {"type": "object"}
DEMANDS = {
    "openai-chat": {"response_format": {"json_schema": {"name": "n", "schema": SCHEMA}}},
    "openai-responses": {"text": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    "anthropic": {"output_config": {"effort": "low", "format": {"schema": SCHEMA}}},
    "gemini": {"generationConfig": {"responseJsonSchema": SCHEMA}},
    "ollama": {"format": SCHEMA},
}


@pytest.mark.parametrize(("name", "body"), DEMANDS.items())
def test_the_schema_of_the_answer_is_found(name, body):
    assert dialects.named(name).prompt("/", body).answer_schema == SCHEMA


EFFORT_ITEMS = {
    "anthropic": {"role": "system", "content": [], "output_config": {"effort": "medium"}},
    "openai-responses": {"type": "configuration_update", "reasoning": {"effort": "medium"}},
}


@pytest.mark.parametrize(("name", "item"), EFFORT_ITEMS.items())
def test_an_item_of_the_history_can_change_the_effort(name, item):
    url, body = asking(name, fields={"reasoning_effort": "low"})
    history = body[dialects.named(name).history]
    history += [history[0], item]
    sent = call(url, body)
    assert sent.prompt.effort == Prompts().read(sent).prompt.effort == "medium"
