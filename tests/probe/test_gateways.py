"""Every check has a gateway that fails it, and the faithful gateway passes them all."""

import socket
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from scripts import probe_agents
from tests.agents import real
from tests.support import free_port
from wirewitness.basics.errors import UserError
from wirewitness.probe import GATEWAY_CHECKS, Target, probe
from wirewitness.probe.gateway.process import answers

GATEWAY = Path(__file__).with_name("gateway.py")
PATHS = {"chat": "chat/completions", "anthropic": "messages", "responses": "responses"}


def gateway(folder, dialect, *faults):
    port = free_port()
    command = [sys.executable, "-I", str(GATEWAY), str(port), *faults]
    url = f"http://127.0.0.1:{port}/v1/{PATHS[dialect]}"
    return Target(command, gateway=url, model="m", cwd=folder)


# For each check: the gateway's dialect and faults, and the part that it loses.
FAULTY = {
    "text": ("chat strip-digits", "text"),
    "thinking": ("anthropic reply-thinking", "thinking"),
    "reasoning-content": ("chat reply-reasoning_content", "thinking"),
    "reasoning": ("chat reply-reasoning", "thinking"),
    "reasoning-text": ("chat reply-reasoning_text", "thinking"),
    "reasoning-details": ("chat reply-reasoning reply-reasoning_details", "thinking"),
    "reasoning-summary": ("responses strip-digits", "thinking"),
    "thinking-blocks": ("chat reply-thinking_blocks", "opaque"),
    "thinking-chunks": ("chat reply-type-thinking", "thinking"),
    "think-tags": ("chat strip-digits", "thinking"),
    "mixed-delta": ("chat either-or", "text"),
    "interleaved": ("anthropic first-block-only", "thinking"),
    "long-thinking": ("chat reply-reasoning_content", "thinking"),
    "signature": ("anthropic reply-signature", "opaque"),
    "hidden-thinking": ("anthropic reply-signature", "opaque"),
    "redacted-thinking": ("anthropic reply-data", "opaque"),
    "encrypted-reasoning": ("responses reply-encrypted_content", "opaque"),
    "split-characters": ("chat ascii", "text"),
    "split-lines": ("chat strip-digits", "text"),
    "line-separators": ("chat ascii", "text"),
    "whitespace-deltas": ("anthropic skip-blanks", "text"),
    "repeated-deltas": ("anthropic skip-repeats", "text"),
    "markup": ("chat strip-tags", "text"),
    "quoted-tags": ("anthropic strip-tags", "text"),
    "tool-call": ("chat reply-tool_calls", "tool_call"),
    "parallel-tool-calls": ("anthropic first-block-only", "tool_call"),
    "large-integer": ("chat floats", "tool_call"),
    "refusal": ("chat reply-refusal", None),
    "token-limit": ("anthropic always-ends", None),
    "whole-reply": ("chat strip-digits", "text"),
    "usage": ("anthropic no-counts", None),
    "provider-error": ("anthropic hide-errors", None),
    "stream-error": ("anthropic hide-errors", None),
    "cut-stream": ("anthropic hide-errors", None),
    "system-prompt": ("anthropic request-system", "request"),
    "user-words": ("chat request-tail", "input"),
    "image": ("anthropic request-type-image", "input"),
    "cache-marker": ("anthropic request-cache_control", "request"),
    "tools": ("chat request-tools", "request"),
    "effort": ("chat request-reasoning_effort", "request"),
    "large-result": ("chat request-tail", "tool_result"),
    "parallel-results": ("anthropic one-result", "tool_result"),
    "error-result": ("anthropic request-is_error", "tool_result"),
    "image-result": ("anthropic request-type-image", "tool_result"),
    "earlier-thinking": ("anthropic request-type-thinking", "thinking"),
    "earlier-reasoning": ("chat request-reasoning_content", "thinking"),
}


@pytest.mark.parametrize("name", GATEWAY_CHECKS)
def test_a_faulty_gateway_fails(name, tmp_path):
    words, part = FAULTY[name]
    (result,) = probe(gateway(tmp_path, *words.split()), tmp_path / "out", [name]).results
    assert result.outcome == "fail", result.reason
    assert part in (None, *(loss.part for loss in result.losses))


def test_the_faithful_gateway_passes_them_all_in_one_start(tmp_path):
    passed = set()
    for dialect in PATHS:
        target = gateway(tmp_path, dialect)
        card = probe(target, tmp_path / dialect)
        assert [(bug.names, bug.example.reason) for bug in card.bugs] == []
        assert card.counts["pass"] >= 20
        assert (card.folder / "stdout").read_text() == "started\n"
        assert not answers(target.gateway)
        passed |= {result.check.name for result in card.results if result.outcome == "pass"}
    assert passed == set(GATEWAY_CHECKS)


def test_an_error_in_place_of_a_valid_reply_is_quoted_as_a_crash(tmp_path):
    (result,) = probe(gateway(tmp_path, "chat", "breaks"), tmp_path / "out", ["text"]).results
    assert (result.outcome, result.losses) == ("crash", ())
    assert "KeyError: name" in result.error


STARTS = {
    "It said: no config": ("raise SystemExit('no config')", 60),
    "Nothing answered": ("import time; time.sleep(600)", 0.2),
}


@pytest.mark.parametrize("message", STARTS)
def test_a_gateway_that_does_not_start_is_explained(message, tmp_path):
    code, timeout = STARTS[message]
    target = replace(
        gateway(tmp_path, "chat"), command=[sys.executable, "-c", code], timeout=timeout
    )
    with pytest.raises(UserError, match=message):
        probe(target, tmp_path / "out")


def test_a_server_that_we_did_not_start_gets_no_request(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        url = f"http://127.0.0.1:{other.getsockname()[1]}/v1/messages"
        with pytest.raises(UserError, match="already answers"):
            probe(replace(gateway(tmp_path, "chat"), gateway=url), tmp_path / "out")


def test_the_real_litellm_from_anthropic_to_chat(tmp_path):
    """It splits a stream into lines at U+2028 too, and loses the event that it has torn."""
    real.program("litellm")
    expected = {"reasoning-content": "pass", "line-separators": "fail", "large-result": "pass"}
    options = [word for name in expected for word in ("--check", name)]
    card = probe_agents.probe(
        probe_agents.RUNS["litellm-anthropic-to-chat"], tmp_path / "out", *options
    )
    assert card["dialect"] == "openai-chat"
    assert {check["name"]: check["result"] for check in card["checks"]} == expected


def test_changed_token_counts_can_be_accepted(tmp_path):
    target = replace(gateway(tmp_path, "anthropic", "no-counts"), accept=["usage-differs"])
    assert probe(target, tmp_path / "out", ["usage"]).results[0].outcome == "pass"
