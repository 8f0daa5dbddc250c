"""The real LiteLLM between the real Claude Code and a chat provider, under `wirewitness run`.

Each finding of the report, and all that it finds no fault with, is confirmed from the bytes of both
sides with nothing but `json`.
"""

import base64
import json
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.agents import real
from tests.agents.recipes import KEY, write_files
from tests.support import cli, free_port, wirewitness
from wirewitness.model import Reply, Text, Thinking, ToolCall, Usage
from wirewitness.playback import Provider
from wirewitness.probe.context import picture

# Its arguments are a port, the gateway's command as JSON, and the words of the agent's command.
BOTH = """
import json, socket, subprocess, sys, time
with subprocess.Popen(json.loads(sys.argv[2])) as gateway:
    while gateway.poll() is None and socket.socket().connect_ex(("127.0.0.1", int(sys.argv[1]))):
        time.sleep(0.2)
    status = subprocess.call(sys.argv[3:])
    gateway.terminate()
sys.exit(status)
"""
PHOTO = picture()
THOUGHTS = "The menu is a file, and so is its photo.", "Is there a page 2?", "4 € is less than 6 €."
ANSWER = "The 抹茶ラテ 🍵. Prices:\u2028four and six."  # LiteLLM splits a stream at that character.


def replies(project):
    def read(number, name):
        return ToolCall(f"call_5f2a91c07be{number}", "Read", {"file_path": str(project / name)})

    first, second, third = (Thinking(text, "reasoning_content") for text in THOUGHTS)
    return [
        (first, Text("I'll open both."), read(1, "menu.txt"), read(2, "menu.png")),
        (second, read(3, "page-2.txt")),
        (third, Text(ANSWER)),
    ]


class Side(NamedTuple):
    request: dict
    events: list[dict]


class Recorded(NamedTuple):
    audit: dict
    turns: list[tuple[Side, Side]]  # Claude Code's call and LiteLLM's.
    saved: list[dict]  # The messages in Claude Code's file.


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway").resolve()

    def script(request):
        turn = sum(message["role"] == "assistant" for message in request.json["messages"])
        usage = Usage(input=len(request.body) // 4, output=50 + turn)
        return Reply(replies(setup.cwd)[turn], usage=usage)

    with real.loopback_only(), Provider(script, tls=True) as provider:
        port = free_port()
        setup = real.prepare("claude-code", folder, f"http://127.0.0.1:{port}")
        model = {"model": "hosted_vllm/qwen3", "api_base": f"{provider.url}/v1", "api_key": KEY}
        model["use_chat_completions_api"] = True
        config = {"model_list": [{"model_name": "*", "litellm_params": model}]}
        write_files(folder, {"litellm.yaml": config})
        (setup.cwd / "menu.png").write_bytes(PHOTO)
        gateway = [real.program("litellm"), "--config", str(folder / "litellm.yaml")]
        gateway += ["--host", "127.0.0.1", "--port", str(port)]
        command = [sys.executable, "-c", BOTH, port, json.dumps(gateway), *setup.command]
        options = ["--out", folder / "capture", "--json-file", folder / "audit.json"]
        options += ["--upstream-ca", provider.ca_file]
        env = setup.env | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": KEY}
        done = wirewitness("run", *options, "--", *command, cwd=setup.cwd, env=env, timeout=600)
    assert done.returncode == 0, done.stderr
    cli("export", folder / "capture", "--format", "files", "--no-mask", "-o", folder / "calls")
    sides = [side(file) for file in sorted(folder.glob("calls/*.request.json"))]
    assert [each.request for each in sides[1::2]] == [each.json for each in provider.requests]
    (transcript,) = setup.home.glob(".claude/projects/*/*.jsonl")
    records = [json.loads(line) for line in transcript.read_bytes().splitlines()]
    return Recorded(
        json.loads((folder / "audit.json").read_bytes()),
        list(zip(sides[::2], sides[1::2], strict=True)),
        [record["message"] for record in records if "message" in record],
    )


def side(request: Path):
    response = request.with_name(request.name.replace("request.json", "response.sse"))
    lines = [line for line in response.read_bytes().splitlines() if line.startswith(b"data: {")]
    return Side(json.loads(request.read_bytes()), [json.loads(line[6:]) for line in lines])


def blocks(messages):
    """The contents of messages in either dialect, where a string stands for one block of text."""
    found = []
    for message in messages:
        content = message.get("content") or []
        found += [{"type": "text", "text": content}] if isinstance(content, str) else content
    return found


def of_type(kind, found):
    return [block for block in found if block["type"] == kind]


def texts(found):
    return [block["text"] for block in of_type("text", found)]


def from_role(role, call):
    return [message for message in call.request["messages"] if message["role"] == role]


def as_provided(far):
    """The thinking, the text and the tool calls of a chat stream."""
    deltas = [choice["delta"] for event in far.events for choice in event["choices"]]
    calls = []
    for piece in (piece for delta in deltas for piece in delta.get("tool_calls", [])):
        if "id" in piece:
            calls.append([piece["id"], piece["function"]["name"], ""])
        calls[-1][2] += piece["function"]["arguments"]
    return (
        "".join(delta.get("reasoning_content") or "" for delta in deltas),
        "".join(delta.get("content") or "" for delta in deltas),
        [(id, name, json.loads(arguments)) for id, name, arguments in calls],
    )


def as_passed_on(near):
    """The same of an Anthropic stream."""

    def joined(key, events):
        return "".join(event.get("delta", {}).get(key, "") for event in events)

    calls = []
    for start in of_type("content_block_start", near.events):
        if (block := start["content_block"])["type"] == "tool_use":
            own = [event for event in near.events if event.get("index") == start["index"]]
            calls.append((block["id"], block["name"], json.loads(joined("partial_json", own))))
    return joined("thinking", near.events), joined("text", near.events), calls


def as_kept(found):
    """The same of some Anthropic blocks."""
    return (
        "".join(block["thinking"] for block in of_type("thinking", found)),
        "".join(texts(found)),
        [(block["id"], block["name"], block["input"]) for block in of_type("tool_use", found)],
    )


def as_sent_back(message):
    """The same of a chat message."""
    calls = [(call["id"], call["function"]) for call in message["tool_calls"]]
    return (
        message["reasoning_content"],
        "".join(texts(blocks([message]))),
        [(id, function["name"], json.loads(function["arguments"])) for id, function in calls],
    )


def findings(recorded, severity):
    return [each for each in recorded.audit["findings"] if each["severity"] == severity]


def test_the_sides_are_paired_and_the_agent_is_known(recorded):
    assert [check["serves"] for check in recorded.audit["checks"]] == [None, 1, None, 3, None, 5]
    assert recorded.audit["agent"] == "claude-code"


def test_the_one_loss_is_real_and_is_the_gateways(recorded):
    (loss,) = findings(recorded, "loss")
    assert (loss["call"], loss["part"], loss["where"]) == (6, "text", "gateway")
    assert loss["cause"] == "unicode-line-split"
    assert recorded.audit["headline"] == "the gateway lost text in 1 of 3 calls."
    near, far = recorded.turns[-1]
    assert as_provided(far)[1] == ANSWER
    assert (
        as_passed_on(near)[1]
        == texts(blocks(recorded.saved))[-1]
        == ANSWER.replace("\u2028four", "")
    )


def test_each_note_is_true(recorded):
    notes = [(note["call"], note["explanation"]) for note in findings(recorded, "note")]
    expected = {"qwen3 in place of claude-sonnet-4-5": [1, 3, 5], "cache markers": [1, 3, 5]}
    expected["error flag"] = [5]
    assert len(notes) == 7
    assert {key: [call for call, words in notes if key in words] for key in expected} == expected
    for near, far in recorded.turns:
        assert (near.request["model"], far.request["model"]) == ("claude-sonnet-4-5", "qwen3")
        assert '"cache_control"' in json.dumps(near.request)
        assert '"cache_control"' not in json.dumps(far.request)
    near, far = recorded.turns[-1]
    assert blocks(near.request["messages"])[-1]["is_error"]
    assert far.request["messages"][-1].keys() == {"role", "tool_call_id", "content"}


def test_the_rest_of_each_reply_reached_the_agent_with_its_token_counts(recorded):
    for thought, (near, far) in zip(THOUGHTS, recorded.turns, strict=True):
        thinking, text, calls = as_provided(far)
        assert thinking == thought
        assert as_passed_on(near) == (thinking, text.replace("\u2028four", ""), calls)
        (end,) = of_type("message_delta", near.events)
        assert end["delta"]["stop_reason"] == ("tool_use" if calls else "end_turn")
        billed, told = far.events[-1]["usage"], end["usage"]
        assert billed["prompt_tokens"] == told["input_tokens"]
        assert billed["completion_tokens"] == told["output_tokens"]


def test_the_replies_were_saved_and_went_back_to_the_provider(recorded):
    thinking, text, calls = zip(*(as_passed_on(near) for near, _ in recorded.turns), strict=True)
    all_calls = [call for some in calls for call in some]
    assert len(all_calls) == 3
    saved = blocks(each for each in recorded.saved if each["role"] == "assistant")
    assert as_kept(saved) == ("".join(thinking), "".join(text), all_calls)
    provided = [as_provided(far) for _, far in recorded.turns]
    for turn, (near, far) in enumerate(recorded.turns):
        assert [as_kept(each["content"]) for each in from_role("assistant", near)] == provided[
            :turn
        ]
        assert [as_sent_back(each) for each in from_role("assistant", far)] == provided[:turn]


def test_the_prompt_the_results_and_the_image_reached_the_provider(recorded):
    near, far = recorded.turns[-1]
    forwarded = blocks(from_role("user", far))
    assert real.PROMPT in texts(forwarded)
    assert set(texts(blocks(from_role("user", near)))) <= set(texts(forwarded))
    results = {
        each["tool_call_id"]: "".join(texts(blocks([each]))) for each in from_role("tool", far)
    }
    for messages in (recorded.saved, near.request["messages"]):
        given = of_type("tool_result", blocks(messages))
        assert {result["tool_use_id"] for result in given} == results.keys()
        for result in given:
            for text in texts(blocks([result])):
                assert text.strip() in results[result["tool_use_id"]]
    assert all(line in "".join(results.values()) for line in real.MENU.splitlines())
    (image,) = of_type("image_url", forwarded)
    assert image["image_url"]["url"] == f"data:image/png;base64,{base64.b64encode(PHOTO).decode()}"


def test_the_system_prompt_the_tool_and_the_thinking_switch_reached_the_provider(recorded):
    for near, far in recorded.turns:
        billing, *system = texts(near.request["system"])
        assert billing.startswith("x-anthropic-billing-header:")  # It is not for the model.
        assert texts(blocks(from_role("system", far))) == system
        (tool,), (passed,) = near.request["tools"], far.request["tools"]
        assert passed["function"]["name"] == tool["name"]
        assert passed["function"]["description"] == tool["description"]
        assert passed["function"]["parameters"]["properties"] == tool["input_schema"]["properties"]
        assert near.request["thinking"]["type"] == "enabled"
        assert far.request["reasoning_effort"] == "high"
