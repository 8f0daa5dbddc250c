"""Both legs of a gateway in one capture."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import replace

import httpx
import pytest

import wirewitness
from tests.agents import real
from tests.auditor.building import ANTHROPIC, Run, losses, tool_call
from tests.support import free_port
from wirewitness import auditor, recorder, stats
from wirewitness.model import Opaque, Reply, Text, Thinking
from wirewitness.playback import Provider, in_turn

GATEWAY = "http://localhost:4000/v1/messages"
THOUGHT, DONE = Thinking("I need the stock list first."), Text("There are twelve jars left.")
SIGNATURE, CALL = Opaque("c2lnbmF0dXJl" * 8, signature=True), tool_call(path="stock.csv")
SIGNED = THOUGHT, SIGNATURE, CALL


def both_legs(outer, inner):
    """Each of the gateway's own calls lies inside the call that it serves."""
    inside = [replace(each, started=each.started + 0.01) for each in inner.exchanges]
    outer.exchanges[:] = [
        each for pair in zip(outer.exchanges, inside, strict=True) for each in pair
    ]
    return outer


def loop(folder, url, parts=SIGNED, sent=..., **body):
    return Run(folder, url, body=body).ask("How many jars?").reply(*parts, send=sent).reply(DONE)


def test_a_faithful_gateway(tmp_path):
    audit = both_legs(loop(tmp_path, GATEWAY), loop(tmp_path, ANTHROPIC)).audit()
    assert audit.verdict == "intact"
    assert [check.status for check in audit.checks] == ["intact", "side"] * 2
    assert audit.headline.endswith("The gateway lost nothing in 2 calls.")
    assert not any("side call" in finding.message for finding in audit.findings)


def test_what_it_drops_from_a_reply_is_not_the_agents_loss(tmp_path):
    outer = loop(tmp_path, GATEWAY, [THOUGHT, CALL])
    audit = both_legs(outer, loop(tmp_path, ANTHROPIC, sent=[THOUGHT, CALL])).audit()
    assert losses(audit) == [(2, "opaque", "gateway", "signature-dropped")]
    assert audit.headline.startswith("the gateway lost a signature")


def test_what_it_drops_from_the_history(tmp_path):
    audit = both_legs(loop(tmp_path, GATEWAY), loop(tmp_path, ANTHROPIC, sent=[CALL])).audit()
    assert {loss[:3] for loss in losses(audit)} == {
        (2, "thinking", "gateway"),
        (2, "opaque", "gateway"),
    }


def test_what_the_agent_leaves_out_is_judged_by_the_provider_behind(tmp_path):
    outer = loop(tmp_path, "http://localhost:4000/v1/chat/completions", [THOUGHT, CALL], [CALL])
    inner = loop(tmp_path, "https://api.moonshot.ai/v1/chat/completions", [THOUGHT, CALL], [CALL])
    assert losses(both_legs(outer, inner).audit()) == [
        (1, "thinking", "next_request", "field-ignored")
    ]


@pytest.mark.parametrize(
    "field",
    [
        {"system": "Be brief."},
        {"tools": [{"name": "read", "input_schema": {}}]},
        {"thinking": {"type": "enabled", "budget_tokens": 1024}},
    ],
    ids=str,
)
def test_what_it_drops_from_a_request(tmp_path, field):
    audit = both_legs(loop(tmp_path, GATEWAY, **field), loop(tmp_path, ANTHROPIC)).audit()
    assert losses(audit) == [(call, "request", "gateway", None) for call in (1, 3)]


@pytest.mark.parametrize("forwarded", [True, False])
def test_the_cache_marker_on_the_newest_message(tmp_path, forwarded):
    marked = [{"type": "text", "text": "How many jars?", "cache_control": {"type": "ephemeral"}}]
    outer, inner = (Run(tmp_path, url, body={"system": marked}) for url in (GATEWAY, ANTHROPIC))
    outer.ask("How many jars?", marked).reply(DONE)
    inner.ask("How many jars?", marked if forwarded else ...).reply(DONE)
    lost = [] if forwarded else [(1, "request", "gateway", None)]
    assert losses(both_legs(outer, inner).audit()) == lost


def test_one_question_to_two_providers_is_no_gateway(tmp_path):
    first = Run(tmp_path, "https://llm.example.test/v1/messages").ask("How many?").reply(DONE)
    second = Run(tmp_path, ANTHROPIC, salt="b").ask("How many?").reply(THOUGHT, DONE)
    assert both_legs(first, second).audit().losses == ()


@contextmanager
def litellm(folder, models, variables):
    port = free_port()
    listed = [
        {"model_name": name, "litellm_params": {"model": name, "api_key": "made-up-key"}}
        for name in models
    ]
    config = folder / "litellm.yaml"
    config.write_text(json.dumps({"model_list": listed, "litellm_settings": {"drop_params": True}}))
    command = [real.program("litellm"), "--config", config, "--host", "127.0.0.1", "--port", port]
    env = {"HOME": str(folder), "PATH": os.environ["PATH"], "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    env |= {"LITELLM_MASTER_KEY": "sk-made-up-master-key"}
    with (folder / "litellm.log").open("wb") as log:
        process = subprocess.Popen(
            [*map(str, command)], env=env | variables, stdout=log, stderr=log
        )
    try:
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        assert process.poll() is None, (folder / "litellm.log").read_text()
        yield f"http://127.0.0.1:{port}/v1/chat/completions"
    finally:
        process.kill()
        process.wait()


def test_the_real_litellm(tmp_path):
    """It carries Claude's signed thinking both ways, and drops a switch that it doesn't know."""
    claude, other = "anthropic/claude-sonnet-4-5", "openai/gpt-4o"
    script = in_turn(Reply(SIGNED), Reply((DONE,)), Reply((DONE,)), Reply(SIGNED))
    tools = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]
    with real.loopback_only(), Provider(script) as provider:
        settings = recorder.Settings(tmp_path / "far", stand_in=provider.port)
        with (
            recorder.Proxy(settings) as far,
            recorder.Proxy(
                recorder.Settings(
                    tmp_path / "capture",
                    upstream_ca=far.ca_file,
                    environ={"HTTPS_PROXY": far.url, "NO_PROXY": "127.0.0.1"},
                )
            ) as proxy,
            litellm(
                tmp_path, [claude, other], recorder.environment(proxy.url, proxy.ca_file, {})
            ) as url,
            httpx.Client(proxy=proxy.url, timeout=120) as client,
        ):

            def ask(model, messages, stream=False):
                body = {
                    "model": model,
                    "messages": messages,
                    "tools": tools,
                    "reasoning_effort": "low",
                    "stream": stream,
                }
                key = {"authorization": "Bearer sk-made-up-master-key"}
                response = client.post(url, json=body, headers=key)
                assert response.status_code == 200, response.text
                return None if stream else response.json()["choices"][0]["message"]

            history = [{"role": "user", "content": "How many jars are left?"}]
            history += [
                ask(claude, history),
                {"role": "tool", "tool_call_id": CALL.id, "content": "12"},
            ]
            ask(claude, history)
            ask(other, [{"role": "user", "content": "And how many pots?"}])
            ask(claude, [{"role": "user", "content": "And how many tins?"}], stream=True)
    audit = auditor.audit(wirewitness.open(tmp_path / "capture"), wire_only=True)
    assert [check.status for check in audit.checks[::2]] == ["intact", "intact", "loss", "intact"]
    assert {check.status for check in audit.checks[1::2]} == {"side"}
    assert losses(audit) == [(5, "request", "gateway", None)]
    assert "reasoning_effort" in audit.losses[0].message


def test_stats_counts_a_reply_that_passed_a_gateway_once(tmp_path):
    run = both_legs(loop(tmp_path, GATEWAY), loop(tmp_path, ANTHROPIC))
    assert [each.call for each in stats.samples_of(run.capture())] == [2, 4]
