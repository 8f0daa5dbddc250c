"""What providers refuse. Their hosts are only in recordings: all that is sent goes to loopback."""

import json
from dataclasses import replace

import pytest

from tests.support import cli
from tests.trials import asking, recording, thinks
from wirewitness import experiment, replay
from wirewitness.basics.errors import UserError
from wirewitness.experiment.spec import read_spec
from wirewitness.model import Reply, Thinking
from wirewitness.playback import Provider, failure

SIGNED = {"type": "thinking", "thinking": "Open it.", "signature": "c2lnbmVk"}
USE = {"type": "tool_use", "id": "t1", "name": "read", "input": {}}
RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "4"}]}
ANTHROPIC = [
    {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "c2VhbGVk"}]},
    {"role": "assistant", "content": [SIGNED, {"type": "text", "text": "Reading."}, USE]},
    RESULT,
]
TOOL_LOOPS = {
    "anthropic": ANTHROPIC,
    "bedrock-invoke": ANTHROPIC,
    "bedrock-converse": [
        {
            "role": "assistant",
            "content": [
                {"reasoningContent": {"reasoningText": {"text": "Open.", "signature": "c2ln"}}},
                {"text": "Reading."},
                {"toolUse": {"toolUseId": "t1", "name": "read", "input": {}}},
            ],
        },
        {"role": "user", "content": [{"toolResult": {"toolUseId": "t1", "content": []}}]},
    ],
    "openai-chat": [
        {
            "role": "assistant",
            "content": "Reading.",
            "reasoning_details": [{"type": "reasoning.text", "text": "Open.", "signature": "c2ln"}],
            "tool_calls": [{"id": "t1", "function": {"name": "read", "arguments": "{}"}}],
        },
        {"role": "tool", "tool_call_id": "t1", "content": "4"},
    ],
}


def in_tool_loop(folder, dialect, fields=None, **edits):
    url, body = asking(dialect, fields=fields, **edits)
    body["messages"] += TOOL_LOOPS[dialect]
    return recording(folder, (url, body))


def kinds(request):
    return [part.kind for message in request.prompt.messages for part in message.parts]


def ablate(path, provider, *options):
    return cli("ablate", path, "--url", provider.url, "--yes", *options)


@pytest.mark.parametrize("dialect", TOOL_LOOPS)
def test_no_config_sends_claude_thinking_that_is_bound_to_another_context(tmp_path, dialect):
    with Provider(lambda request: thinks(9)) as provider:
        done = ablate(in_tool_loop(tmp_path, dialect).path, provider, "--trials", 1)
    assert (done.exit_code, "Earlier thinking is left out" in done.stderr) == (0, True)
    assert {tuple(kinds(request)) for request in provider.requests} == {
        ("text", "text", "tool_call", "tool_result")
    }
    assert all(item["content"] for it in provider.requests for item in it.json["messages"])


KEPT = {
    "the context is the same": ({}, replay.Edits(set=[("max_tokens", 9)])),
    "a model with a budget": ({"thinking": {"type": "enabled"}}, replay.Edits(system="")),
    "another maker's model": ({"model": "kimi-k3"}, replay.Edits(system="")),
}


@pytest.mark.parametrize(("fields", "edits"), KEPT.values(), ids=list(KEPT))
def test_thinking_that_the_provider_takes_stays(tmp_path, fields, edits):
    request = replay.recorded(in_tool_loop(tmp_path, "anthropic", fields), 1)
    assert edits(request).json["messages"][1:] == ANTHROPIC


def test_the_configs_of_a_spec_share_one_history(tmp_path):
    spec = tmp_path / "spec.toml"
    spec.write_text('[[config]]\nname = "a"\n[[config]]\nname = "b"\nsystem = "Hi."')
    request = replay.recorded(in_tool_loop(tmp_path, "anthropic"), 1)
    a, b = read_spec(spec, request).aimed(replay.Destination()).requests
    assert a.json["messages"] == b.json["messages"] != request.json["messages"]


def test_bedrock_keeps_its_tools_where_the_history_has_tool_calls(tmp_path):
    def script(request):
        if "toolConfig" not in request.json:
            return failure(request, 400, "The toolConfig field must be defined.")
        return thinks(request.number + (100 if "brief" in request.prompt.system else 2000))

    path = in_tool_loop(tmp_path, "bedrock-converse").path
    with Provider(script) as provider:
        done = ablate(path, provider, "--narrow", "system")
        for command in (["replay", "--no-tools"], ["ablate", "--narrow", "tools"]):
            refused = cli(*command, path, "--url", provider.url, "--yes")
            assert (refused.exit_code, "first call" in refused.stderr) == (2, True)
    assert (done.exit_code, "failed" in done.output) == (0, False)
    assert "The system prompt cuts thinking by 9" in done.stdout
    assert "added to `tools`, section 2" in done.stdout
    request = replay.recorded(in_tool_loop(tmp_path / "b", "bedrock-converse", system=""), 1)
    with pytest.raises(UserError, match="without tools"):
        experiment.ablation(request)


@pytest.mark.parametrize(("status", "most_calls"), [(400, 4), (403, 4), (429, 12), (500, 12)])
def test_a_config_that_is_refused_stops_the_run_with_the_providers_words(
    tmp_path, status, most_calls
):
    def script(request):
        if request.prompt.system:
            return thinks(9)
        return failure(request, status, "Instructions are required.", (("retry-after", "0"),))

    with Provider(script) as provider:
        done = ablate(recording(tmp_path).path, provider)
    assert (done.exit_code, len(provider.requests) <= most_calls) == (2, True)
    assert done.stderr.endswith(f"` with HTTP {status}: Instructions are required.\n")


def test_a_run_stops_when_every_first_trial_fails(tmp_path):
    with Provider(lambda request: Reply((Thinking("On and on"),), out_of_tokens=True)) as provider:
        done = ablate(recording(tmp_path).path, provider)
    assert (done.exit_code, len(provider.requests)) == (2, 4)
    assert "first trial (the token limit cut the reply before its answer)" in done.stderr


def test_a_background_call_is_sent_to_wait_for_its_reply(tmp_path):
    capture = recording(tmp_path, asking("openai-responses", fields={"background": True}))
    assert "background" not in replay.recorded(capture, 1).json


def test_the_estimate_allows_for_thinking_where_the_recorded_reply_had_none(tmp_path):
    plan = json.loads(cli("ablate", recording(tmp_path).path, "--dry-run", "--json").stdout)
    assert plan["output_tokens_as_recorded"] < 20 * 200
    assert plan["output_tokens"] > 15 * 2000


@pytest.mark.parametrize(("switch", "stays"), [("adaptive", False), ("enabled", True)])
def test_claude_is_known_where_a_header_names_the_model(tmp_path, switch, stays):
    options = {"providerOptions": {"anthropic": {"thinking": {"type": switch}}}}
    url, body = asking("vercel-gateway", fields=options)
    signed = {"type": "reasoning", "text": "Open.", "providerOptions": {"anthropic": SIGNED}}
    body["prompt"] += [{"role": "assistant", "content": [signed, {"type": "text", "text": "Hi."}]}]
    model = [("ai-language-model-id", "anthropic/claude-x")]
    request = replay.recorded(recording(tmp_path, (url, body), headers=model), 1)
    assert ("opaque" in kinds(replay.Edits(system="")(request))) == stays


def test_a_run_that_compared_nothing_exits_with_2(tmp_path):
    def script(request):
        return thinks(9) if request.prompt.tools else replace(thinks(9), error="Overloaded")

    with Provider(script) as provider:
        done = ablate(recording(tmp_path).path, provider, "--trials", 2)
    assert done.exit_code == 2
    assert done.stderr.endswith("Error: Nothing was compared: Overloaded.\n")


CLAUDE_LOGIN = [("authorization", "Bearer [masked]"), ("anthropic-beta", "a-1,oauth-2025-04-20")]


@pytest.fixture
def claude_login(tmp_path, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
    request = asking("anthropic", "https://api.anthropic.com")
    return recording(tmp_path, request, headers=CLAUDE_LOGIN)


def test_a_subscriptions_login_goes_only_with_its_own_system_prompt(claude_login, monkeypatch):
    monkeypatch.setenv("MINE", "sk-ant-oat01-made-up-0123456789")
    with Provider(lambda request: thinks(9)) as provider:
        done = ablate(claude_login.path, provider, "--key-env", "MINE")
        assert (done.exit_code, provider.requests) == (2, [])
        assert "takes an API key" in done.stderr
        assert "`experiment` over the agent's own flags" in done.stderr
        options = ["--url", provider.url, "--key-env", "MINE", "--yes"]
        assert cli("replay", claude_login.path, *options).exit_code == 0
    assert provider.requests[0].header("anthropic-beta") == "a-1,oauth-2025-04-20"


def test_with_an_api_key_a_subscriptions_call_is_an_ordinary_one(claude_login, monkeypatch):
    destination = replay.Destination()
    bare = experiment.ablation(replay.recorded(claude_login, 1)).aimed(destination).requests[1]
    with pytest.raises(UserError, match="set ANTHROPIC_API_KEY"):
        destination.refuse_login(bare)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key-0123456789")
    destination.refuse_login(bare)
    assert dict(bare.headers)["anthropic-beta"] == "a-1"


def test_a_chatgpt_login_is_refused_and_the_plan_says_so(tmp_path):
    url = "https://chatgpt.com/backend-api/codex/responses"
    capture = recording(tmp_path, (url, asking("openai-responses")[1]))
    (note,) = json.loads(cli("ablate", capture.path, "--dry-run", "--json").stdout)["notes"]
    assert "--url https://api.openai.com/v1" in note
    bare = experiment.ablation(replay.recorded(capture, 1)).requests[1]
    with pytest.raises(UserError, match="takes an API key"):
        replay.Destination().refuse_login(bare)
