import json
import os
import sys
from pathlib import Path

import psutil
import pytest

from wirewitness import auditor, dialects, providers
from wirewitness.capture import open_capture
from wirewitness.playback import Request
from wirewitness.probe import CHECKS, Target, hosts, probe
from wirewitness.probe.player import why_not


def outcomes(card):
    return [result.outcome for result in card.results]


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("spelt_out", [False, True])
def test_the_whole_home_may_be_named(spelt_out, client, tmp_path, private_home):
    target = client(transcripts=[private_home if spelt_out else Path("~")])
    (result,) = probe(target, tmp_path / "out", ["text"]).results
    assert result.outcome == "pass"
    assert list(files_in(result.capture / "saved")) == [Path("chat.jsonl")]


def test_a_capture_gives_the_same_verdict_once_it_is_moved(client, tmp_path):
    (result,) = probe(client("chat", "drop-reasoning"), tmp_path / "out", ["reasoning"]).results
    audit = auditor.audit_run(open_capture(result.capture.rename(tmp_path / "moved")))
    assert [loss.message for loss in audit.losses] == [loss.message for loss in result.losses] != []


def test_the_side_call_of_an_unknown_agent_is_not_the_check(client, tmp_path):
    card = probe(client("chat", "title", "no-tools"), tmp_path / "out", ["text", "reasoning"])
    assert outcomes(card) == ["pass", "pass"]
    title, main = open_capture(card.results[1].capture)
    assert [part.kind for part in title.reply.parts] == ["text"]
    assert [part.kind for part in main.reply.parts] == ["thinking", "text"]


SKIPPED = {
    "thinking": ("chat", "not sent in openai-chat"),
    "tool-call": ("chat no-tools", "no tool is offered"),
    "large-result": ("chat shell-only", "no tool is known to be harmless"),
    "image-result": ("chat", "did not return the image"),
    "rate-limit": ("chat no-retry", "the agent did not try again"),
    "sigterm": ("chat no-tools", "the agent had ended before the signal"),
    "reasoning": ("chat no-saving", "the audit is inconclusive"),
}


@pytest.mark.parametrize("name", SKIPPED)
def test_what_was_not_judged_is_skipped(name, client, tmp_path):
    words, reason = SKIPPED[name]
    card = probe(client(*words.split()), tmp_path / "out", [name])
    assert (outcomes(card), card.exit_status) == (["skipped"], 3)
    assert reason in card.results[0].reason


def test_an_accepted_loss_passes_and_says_so(client, tmp_path):
    target = client("chat", "drop-reasoning", "no-retry", accept=["thinking", "interrupted"])
    card = probe(target, tmp_path / "out", ["reasoning", "cut-stream"])
    assert outcomes(card) == ["pass", "skipped"]
    assert card.results[0].reason == "thinking lost on disk (accepted)"


def test_an_agent_that_calls_no_model_runs_once(tmp_path):
    command = [sys.executable, "-c", "import sys; sys.exit('No such model.')"]
    card = probe(Target(command, cwd=tmp_path), tmp_path / "out")
    assert (set(outcomes(card)), card.exit_status) == ({"skipped"}, 3)
    assert "No such model." in card.advice[0]
    assert [path.name for path in card.folder.iterdir()] == ["text"]


def test_an_agent_that_never_ends_is_stopped(tmp_path):
    command = [sys.executable, "-c", "import time; time.sleep(600)"]
    card = probe(Target(command, cwd=tmp_path, timeout=0.5), tmp_path / "out", ["text"])
    assert card.results[0].reason == "the agent did not end within 0.5 s"


def test_the_agent_gets_made_up_keys_and_another_home(client, tmp_path, private_home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-real-one")
    (result,) = probe(client("chat", "print-environment"), tmp_path / "out", ["text"]).results
    env = json.loads((result.capture / "stdout").read_text())
    assert env["OPENAI_API_KEY"].startswith("made-up")
    assert not Path(env["HOME"]).exists()
    assert not (private_home / "chat.jsonl").exists()


def on_host(host):
    return {"env": os.environ | {"CLIENT_HOST": host}}


def test_an_agent_gets_only_what_its_host_sends(client, tmp_path):
    names = ["reasoning-content", "thinking-chunks", "tool-call", "refusal"]
    faults = "chat", "needs-names", "drop-reasoning_content", "drop-refusal"
    fair = probe(client(*faults, **on_host("api.mistral.ai")), tmp_path / "fair", names)
    assert (outcomes(fair), fair.host) == (["skipped", "pass", "pass", "skipped"], "Mistral")
    target = client(*faults, all_shapes=True, **on_host("api.mistral.ai"))
    assert outcomes(probe(target, tmp_path / "all", names)) == ["crash", "pass", "crash", "fail"]


ANTHROPIC = "https://api.anthropic.com/v1/messages"
RESPONSES = "https://api.openai.com/v1/responses"
OPENROUTER = "https://openrouter.ai/api/v1/chat/completions"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini-3:generateContent"
ADAPTIVE = {"thinking": {"type": "adaptive"}}
SCHEMA = {"text": {"format": {"type": "json_schema", "schema": {"type": "object"}}}}
OF_THE_MODEL = (
    "thinking reasoning-details reasoning-summary signature hidden-thinking encrypted-reasoning"
    " refusal"
)
# A request's URL, model and settings, and which of the checks above it gets.
REQUESTS = [
    (ANTHROPIC, "claude-sonnet-4-6", {}, ""),
    (ANTHROPIC, "claude-sonnet-4-6", ADAPTIVE, "thinking signature"),
    (ANTHROPIC, "claude-sonnet-4-20250514", ADAPTIVE, "thinking signature"),
    (ANTHROPIC, "claude-opus-4-7", ADAPTIVE, "signature hidden-thinking"),
    (ANTHROPIC, "claude-sonnet-5", {}, "signature hidden-thinking"),
    (ANTHROPIC, "claude-sonnet-5", {"thinking": {"type": "disabled"}}, ""),
    (
        ANTHROPIC,
        "claude-sonnet-5",
        {"thinking": {"type": "adaptive", "display": "summarized"}},
        "thinking signature",
    ),
    (
        "https://other.test/v1/messages",
        "claude-sonnet-4-6",
        {},
        "thinking signature hidden-thinking",
    ),
    (RESPONSES, "gpt-4.1", {}, ""),
    (RESPONSES, "gpt-4.1", SCHEMA, "refusal"),
    (RESPONSES, "gpt-5.5", {}, "encrypted-reasoning"),
    (RESPONSES, "o3", {"reasoning": {"summary": "auto"}}, "reasoning-summary encrypted-reasoning"),
    (OPENROUTER, "z-ai/glm-5.1", {}, "reasoning-details"),
    (OPENROUTER, "anthropic/claude-haiku-4.5", {}, ""),
    (
        OPENROUTER,
        "anthropic/claude-haiku-4.5",
        {"reasoning": {"effort": "low"}},
        "reasoning-details signature encrypted-reasoning",
    ),
    (GEMINI, None, {}, "signature"),
    (
        GEMINI,
        None,
        {"generationConfig": {"thinkingConfig": {"includeThoughts": True}}},
        "thinking signature",
    ),
]


@pytest.mark.parametrize(("url", "model", "settings", "expected"), REQUESTS)
def test_a_request_gets_only_what_it_asks_of_its_model(url, model, settings, expected):
    _, body = dialects.for_path(url).request(model or "", "Hello", stream=True)
    request = Request("POST", url, body=json.dumps(body | settings).encode())
    target = Target(["agent"])
    applying = [name for name in OF_THE_MODEL.split() if not why_not(CHECKS[name], request, target)]
    assert applying == expected.split()
    assert why_not(CHECKS["resume"], request, target) is None


@pytest.mark.parametrize("all_shapes", [False, True])
def test_a_stream_ends_as_the_hosts_streams_do(all_shapes, client, tmp_path):
    target = client(all_shapes=all_shapes, **on_host("api.deepseek.com"))
    (result,) = probe(target, tmp_path / "out", ["text"]).results
    (call,) = open_capture(result.capture)
    *_, event, _, _ = b"".join(read.data for read in call.body_reads()).split(b"\n\n")
    last = json.loads(event.removeprefix(b"data: "))
    assert last["choices"] == [{"index": 0, "delta": {"content": ""}, "finish_reason": "stop"}]
    assert last["usage"]["completion_tokens"] > 0


def test_the_table_of_hosts_names_real_providers_and_fields():
    for name, entries in hosts.entries().items():
        assert name in {provider.name for provider in providers.PROVIDERS}
        for dialect, entry in entries.items():
            sends = dialects.named(dialect).sends
            for kind in ("thinking", "summary", "signature", "encrypted"):
                assert set(entry.pop(kind, ())) <= set(getattr(sends, kind)), (name, kind)
            assert set(entry) <= {
                "refusals",
                "interleaved",
                "mixes",
                "whole_calls",
                "ends_in_one_event",
            }
    hosts.entries.cache_clear()


def test_a_crash_is_quoted_and_is_no_loss(client, tmp_path):
    card = probe(client("chat", "needs-names"), tmp_path / "out", ["reasoning", "tool-call"])
    (bug,) = card.bugs
    assert (outcomes(card), bug.losses, card.exit_status) == (["crash", "crash"], [], 1)
    assert bug.example.error == "ValueError: a tool call has no name"


def test_one_bug_is_one_entry(client, tmp_path):
    names = ["reasoning-content", "long-thinking", "large-integer"]
    card = probe(client("chat", "drop-reasoning_content", "floats"), tmp_path / "out", names)
    assert [bug.names for bug in card.bugs] == [names[:2], names[2:]]


def test_two_signatures_that_become_one_are_one_bug(client, tmp_path):
    (bug,) = probe(client("anthropic", "joins-thinking"), tmp_path / "out", ["interleaved"]).bugs
    assert [loss.part for loss in bug.losses] == ["opaque", "opaque"]


def test_a_reply_stops_at_the_limit_that_was_asked_for(client, tmp_path):
    (result,) = probe(client("anthropic"), tmp_path / "out", ["token-limit"]).results
    (call,) = open_capture(result.capture)
    assert (call.reply.out_of_tokens, call.reply.usage.output) == (True, call.prompt.max_tokens)


def test_a_pass_says_which_views_it_covered(client, tmp_path):
    card = probe(client(), tmp_path / "out", ["text", "tool-call"])
    assert [result.views for result in card.results] == [("disk",), ("disk", "next_request")]


def test_a_shell_is_called_once_it_is_named(client, tmp_path):
    target = client("chat", "shell-only", tool='shell={"path": "{file}"}')
    (result,) = probe(target, tmp_path / "out", ["unicode-result"]).results
    assert (result.outcome, result.tool) == ("pass", "shell")


def test_a_loop_ends_on_its_final_tool_or_at_the_limit(client, tmp_path):
    told = probe(client("chat", "until-finish", final_tool="finish"), tmp_path / "told", ["text"])
    assert (outcomes(told), len(open_capture(told.results[0].capture))) == (["pass"], 1)
    untold = probe(client("chat", "until-finish"), tmp_path / "untold", ["text"])
    assert len(open_capture(untold.results[0].capture)) <= 21
    assert "--final-tool" in untold.advice[0]


def test_no_daemon_is_left_and_no_cache_is_copied(client, tmp_path):
    target = client("chat", "daemon", "caches", saves="~/a/chat.jsonl", transcripts=[Path("~/a")])
    (result,) = probe(target, tmp_path / "out", ["text"]).results
    assert list(files_in(result.capture / "saved")) == [Path("a/chat.jsonl")]
    pid = int((result.capture / "stdout").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("saves", ["~/.unheard-of/chat.jsonl", "logs/chat.jsonl"])
def test_a_transcript_is_found_with_no_option(saves, client, tmp_path):
    target = client("chat", "drop-reasoning", saves=saves, transcripts=[])
    assert outcomes(probe(target, tmp_path / "out", ["text", "reasoning"])) == ["pass", "fail"]


def test_a_check_that_the_first_release_stored_gives_the_same_loss():
    audit = auditor.audit_run(open_capture(Path(__file__).with_name("made-by-0.1.0")))
    assert [(loss.part, loss.cause) for loss in audit.losses] == [("thinking", "field-ignored")]
