"""The official SDKs, over TLS through the real proxy, get the reply that we decode."""

import json
import os
import shutil
import ssl
import subprocess

import anthropic
import boto3
import cohere
import httpx
import httpx2
import ollama
import openai
import pytest
from botocore.config import Config
from google import genai
from mistralai.client import Mistral

from scripts import install_agents
from tests.agents import real
from wirewitness import dialects
from wirewitness.capture import open_capture
from wirewitness.dialects import Style
from wirewitness.model import Opaque, Reply, Text, Thinking, ToolCall, text_of, thinking_of
from wirewitness.playback import Provider, Response
from wirewitness.recorder import Proxy, Settings

THINKING, TEXT = "Two steps.\n\nFirst 17 × 23,  then 抹茶 🌶", "It is 391, as “expected”."
ARGUMENTS = {"path": "naïve.py", "line": 9007199254740993}
PARTS = (
    Thinking(THINKING),
    Opaque("c2lnbmVk", signature=True),
    Text(TEXT),
    ToolCall("c1", "read", ARGUMENTS),
)
HI = [{"role": "user", "content": "hi"}]


def transport(proxy):
    return {"proxy": proxy.url, "verify": ssl.create_default_context(cafile=proxy.ca_file)}


def client(kind, url, proxy):
    http = httpx2.Client(**transport(proxy))
    return kind(base_url=url, api_key="made-up", http_client=http, max_retries=0)


def openai_chat(url, proxy):
    with (
        client(openai.OpenAI, url, proxy) as sdk,
        sdk.chat.completions.stream(model="m", messages=HI) as stream,
    ):
        message = stream.get_final_completion().choices[0].message
    return message.reasoning, message.content, json.loads(message.tool_calls[0].function.arguments)


def openai_responses(url, proxy):
    with (
        client(openai.OpenAI, url, proxy) as sdk,
        sdk.responses.stream(model="m", input="hi") as stream,
    ):
        reasoning, message, call = stream.get_final_response().output
    return reasoning.summary[0].text, message.content[0].text, json.loads(call.arguments)


def anthropic_messages(url, proxy):
    with (
        client(anthropic.Anthropic, url, proxy) as sdk,
        sdk.messages.stream(model="m", max_tokens=9, messages=HI) as stream,
    ):
        thinking, text, call = stream.get_final_message().content
    return thinking.thinking, text.text, call.input


def google_genai(url, proxy):
    options = {"base_url": url, "client_args": transport(proxy)}
    with genai.Client(api_key="made-up", http_options=options) as sdk:
        chunks = sdk.models.generate_content_stream(model="m", contents="hi")
        *parts, call = [part for chunk in chunks for part in chunk.parts]
    thinking = "".join(part.text for part in parts if part.thought)
    return (
        thinking,
        "".join(part.text for part in parts if not part.thought),
        call.function_call.args,
    )


def bedrock(url, proxy):
    session = boto3.Session("made-up", "made-up", region_name="us-east-1")
    config = Config(proxies={"https": proxy.url})
    return session.client(
        "bedrock-runtime", endpoint_url=url, verify=str(proxy.ca_file), config=config
    )


def joined(values, key):
    return "".join(value.get(key) or "" for value in values)


def boto3_converse(url, proxy):
    messages = [{"role": "user", "content": [{"text": "hi"}]}]
    events = bedrock(url, proxy).converse_stream(modelId="a.b:0", messages=messages)["stream"]
    deltas = [each["contentBlockDelta"]["delta"] for each in events if "contentBlockDelta" in each]
    thinking = joined((each.get("reasoningContent", {}) for each in deltas), "text")
    arguments = joined((each.get("toolUse", {}) for each in deltas), "input")
    return thinking, joined(deltas, "text"), json.loads(arguments)


def boto3_invoke(url, proxy):
    body = json.dumps({"anthropic_version": "bedrock-2023-05-31", "messages": HI})
    answer = bedrock(url, proxy).invoke_model_with_response_stream(
        modelId="anthropic.c:0", body=body
    )
    deltas = [json.loads(each["chunk"]["bytes"]).get("delta", {}) for each in answer["body"]]
    return (
        joined(deltas, "thinking"),
        joined(deltas, "text"),
        json.loads(joined(deltas, "partial_json")),
    )


def ollama_chat(url, proxy):
    with ollama.Client(url, **transport(proxy)) as sdk:
        messages = [chunk.message for chunk in sdk.chat("m", HI, stream=True)]
    (call,) = [call for message in messages for call in message.tool_calls or ()]
    return joined(messages, "thinking"), joined(messages, "content"), call.function.arguments


def google_interactions(url, proxy):
    options = {"base_url": url, "client_args": transport(proxy)}
    with genai.Client(api_key="made-up", http_options=options) as sdk:
        events = list(sdk.interactions.create(model="m", input="hi", stream=True))
    assert events[-1].interaction.status == "requires_action"
    deltas = [each.delta for each in events if each.event_type == "step.delta"]
    return (
        "".join(each.content.text for each in deltas if each.type == "thought_summary"),
        "".join(each.text for each in deltas if each.type == "text"),
        json.loads("".join(each.arguments for each in deltas if each.type == "arguments_delta")),
    )


def cohere_chat(url, proxy):
    with httpx.Client(**transport(proxy)) as http:
        sdk = cohere.ClientV2("made-up", base_url=url, httpx_client=http)
        events = list(sdk.chat_stream(model="m", messages=HI))
    assert events[-1].delta.finish_reason == "TOOL_CALL"
    contents = [each.delta.message.content for each in events if each.type == "content-delta"]
    calls = [each.delta.message.tool_calls for each in events if each.type == "tool-call-delta"]
    return (
        "".join(each.thinking or "" for each in contents),
        "".join(each.text or "" for each in contents),
        json.loads("".join(each.function.arguments for each in calls)),
    )


SDKS = {
    "cohere": cohere_chat,
    "gemini-interactions": google_interactions,
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic_messages,
    "gemini": google_genai,
    "bedrock-converse": boto3_converse,
    "bedrock-invoke": boto3_invoke,
    "ollama": ollama_chat,
}


@pytest.fixture(scope="module")
def ca_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("ca")


def recorded(use, tmp_path, ca_dir, parts=PARTS):
    """What `use(url, proxy)` gets from our provider, and the one call that it makes."""

    def script(request):
        return Reply(tuple(filter(request.dialect.carries, parts)))

    with Provider(script, tls=True) as provider:
        settings = Settings(tmp_path / "capture", ca_dir=ca_dir, upstream_ca=provider.ca_file)
        with Proxy(settings) as proxy:
            got = use(provider.url, proxy)
    (call,) = open_capture(tmp_path / "capture")
    return got, call


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_openais_sdk_gets_the_completion_that_we_decode(tmp_path, ca_dir):
    def complete(url, proxy):
        with client(openai.OpenAI, url, proxy) as sdk:
            chunks = sdk.completions.create(model="m", prompt="hi", suffix="!", stream=True)
            return "".join(chunk.choices[0].text for chunk in chunks)

    got, call = recorded(complete, tmp_path, ca_dir)
    assert got == f"<think>{THINKING}</think>{TEXT}"
    assert call.reply.parts == (Thinking(THINKING, "<think>"), Text(TEXT))
    assert (call.dialect.name, call.outcome) == ("openai-completions", "complete")


def test_mistrals_sdk_gets_the_middle_that_we_decode(tmp_path, ca_dir):
    def fill_in(url, proxy):
        with httpx.Client(**transport(proxy)) as http:
            sdk = Mistral(api_key="made-up", server_url=url, client=http)
            with sdk.fim.stream(model="codestral", prompt="def f(", suffix="pass") as events:
                return "".join(each.data.choices[0].delta.content or "" for each in events)

    got, call = recorded(fill_in, tmp_path, ca_dir, [Text(TEXT)])
    assert got == text_of(call.reply.parts) == TEXT
    assert call.url.endswith("/v1/fim/completions")
    assert (call.dialect.name, call.outcome) == ("openai-completions", "complete")
    assert (text_of(call.prompt.messages[0].parts), call.prompt.stream) == ("def f(", True)


AI_SDK = """
const { createGateway, jsonSchema, streamText } = require("ai");
const model = createGateway({ baseURL: process.argv[1], apiKey: "made-up" })("anthropic/claude");
const tools = { read: { inputSchema: jsonSchema({ type: "object" }) } };
streamText({ model, tools, prompt: "hi" }).content.then((it) => console.log(JSON.stringify(it)));
"""


def test_vercels_sdk_gets_what_we_decode(tmp_path, ca_dir):
    real.program("vercel-ai")
    path = install_agents.search_path(os.environ["PATH"])

    def ask(url, proxy):
        env = {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ}
        env |= {"PATH": path, "NODE_PATH": str(install_agents.HOME / "vercel-ai/node_modules")}
        env |= {"HTTPS_PROXY": proxy.url, "NODE_USE_ENV_PROXY": "1"}
        env |= {"HOME": str(tmp_path), "NODE_EXTRA_CA_CERTS": str(proxy.ca_file)}
        command = [shutil.which("node", path=path), "-e", AI_SDK, f"{url}/v4/ai"]
        return json.loads(subprocess.check_output(command, env=env, timeout=120))

    with real.loopback_only():
        (thinking, text, tool_call), call = recorded(ask, tmp_path, ca_dir)
    ours = call.reply.parts
    assert (
        (thinking["text"], text["text"]) == (thinking_of(ours), text_of(ours)) == (THINKING, TEXT)
    )
    assert thinking["providerMetadata"]["anthropic"]["signature"] == ours[1].data
    assert tool_call["input"]["path"] == ours[-1].arguments["path"]
    assert (call.dialect.name, call.outcome) == ("vercel-gateway", "complete")
    assert (call.prompt.model, call.prompt.stream) == ("anthropic/claude", True)


def test_a_background_response_is_recorded_from_its_poll_and_a_compaction_too(tmp_path, ca_dir):
    def script(request):
        if request.method == "GET":
            style = Style(stream=True)
            answer = dialects.named("openai-responses").encode(
                Reply((Text(TEXT),), "resp_1"), style
            )
            return Response(answer.frames, headers=(("content-type", answer.content_type),))
        if request.json.get("background"):
            return Response([b'{"id": "resp_1", "status": "queued", "output": []}'])
        return Reply()

    with Provider(script, tls=True, routine=False) as provider:
        settings = Settings(tmp_path / "capture", ca_dir=ca_dir, upstream_ca=provider.ca_file)
        with Proxy(settings) as proxy, client(openai.OpenAI, provider.url, proxy) as sdk:
            queued = sdk.responses.create(model="m", input="hi", background=True)
            *_, last = sdk.responses.retrieve(queued.id, stream=True)
            [item] = sdk.responses.compact(model="m", input="hi").output
    asked, poll, compaction = open_capture(tmp_path / "capture")
    assert (asked.reply.pending, poll.is_poll, compaction.prompt.purpose) == (
        True,
        True,
        "compaction",
    )
    assert text_of(poll.reply.parts) == last.response.output_text == TEXT
    assert compaction.reply.parts[0].raw["encrypted_content"] == item.encrypted_content


@pytest.mark.parametrize("name", SDKS)
def test_an_sdk_gets_what_we_decode(name, tmp_path, ca_dir):
    got, call = recorded(SDKS[name], tmp_path, ca_dir)
    parts = call.reply.parts
    assert got == (thinking_of(parts), text_of(parts), parts[-1].arguments)
    assert got == (THINKING, TEXT, ARGUMENTS)
    assert (call.dialect.name, call.outcome, call.prompt.stream) == (name, "complete", True)
    assert text_of(call.prompt.messages[0].parts) == "hi"
