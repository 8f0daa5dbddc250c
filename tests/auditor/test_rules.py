"""Providers' rules: what depends on the request, where a part goes, and what is not owed."""

import json
from dataclasses import replace

import pytest

import wirewitness
from tests.captures import START, exchange, stored
from wirewitness import auditor, dialects, providers
from wirewitness.auditor.rules import all_rules

THOUGHT, SEALED = "The ledger has to be opened before it can be summed.", "U2VhbGVk" * 9
CALL_ID = "call_8f31c2d9a7b64e05"
ASKED, MORE = {"role": "user", "content": "Add it up."}, {"role": "user", "content": "And now?"}


def judged(folder, url, reply, back, **settings):
    """The findings on a whole reply, where the next request has `back` after the question."""
    dialect, calls = dialects.for_path(url), []
    question = dialect.user_item(ASKED["content"])
    for number, history in enumerate([[question], [question, *back]]):
        body = json.dumps({"model": "m", dialect.history: history} | settings).encode()
        call = exchange([json.dumps(reply).encode()], url=url, request=body)
        calls.append(replace(call, started=START - 9 + number))
    capture = wirewitness.open(stored(folder / "capture", *calls))
    findings = auditor.audit(capture, wire_only=True).findings
    return [each for each in findings if each.where == "next_request"]


def severities(findings):
    return {(each.severity, each.rule and each.rule.partition(",")[0]) for each in findings}


def chat(host):
    return f"https://{host}/v1/chat/completions"


def said(**fields):
    return {"choices": [{"message": {"role": "assistant", **fields}, "finish_reason": "stop"}]}


CALLS = [{"id": CALL_ID, "type": "function", "function": {"name": "read", "arguments": "{}"}}]
RESULT = {"role": "tool", "tool_call_id": CALL_ID, "content": "4 9 11"}
TOOLS = [{"type": "function", "function": {"name": "read"}}]
LATER_TURNS = [
    ("api.deepseek.com", {}, "note", None),
    ("api.deepseek.com", {"tools": TOOLS}, "loss", "DeepSeek"),
    ("api.moonshot.ai", {"model": "kimi-k2.6"}, "note", None),
    ("api.moonshot.ai", {"model": "kimi-k2.6", "thinking": {"keep": "all"}}, "loss", "Moonshot"),
    ("api.moonshot.ai", {"model": "kimi-k2.5", "thinking": {"keep": "all"}}, "note", None),
    ("api.kimi.com", {"model": "kimi-k3"}, "loss", "Moonshot"),
    ("api.z.ai", {"thinking": {"clear_thinking": False}}, "loss", "z.ai"),
    ("api.z.ai", {"thinking": {"clear_thinking": True}}, "note", None),
    ("api.z.ai", {}, "note", "z.ai"),
    ("api.z.ai", {"model": "glm-5.4"}, "loss", "z.ai"),
    ("api.z.ai", {"model": "glm-5.4", "thinking": {"clear_thinking": True}}, "note", None),
    ("api.mistral.ai", {}, "loss", "Mistral"),
    ("dashscope.aliyuncs.com", {"preserve_thinking": True}, "note", "DashScope"),
    ("example.test", {"tools": TOOLS, "thinking": {"keep": "all"}}, "note", None),
]


@pytest.mark.parametrize(("host", "settings", "severity", "provider"), LATER_TURNS)
def test_the_request_decides_whether_a_plain_turn_is_owed(
    tmp_path, host, settings, severity, provider
):
    reply, back = (
        said(content="24", reasoning_content=THOUGHT),
        {"role": "assistant", "content": "24"},
    )
    found = judged(tmp_path, chat(host), reply, [back, MORE], **settings)
    assert severities(found) == {(severity, provider)}


DETAILS = {"reasoning_details": [{"type": "reasoning.text", "text": THOUGHT}]}
PLAIN = {"reasoning_content": THOUGHT}
IN_A_LOOP = [
    ("api.xiaomimimo.com", PLAIN, {}, "Xiaomi"),
    ("api.minimax.cn", DETAILS, {}, "MiniMax"),
    ("api.x.ai", {"encrypted_content": SEALED}, {}, "xAI"),
    ("api.moonshot.ai", PLAIN, {"reasoning": THOUGHT}, "Moonshot"),
    ("api.z.ai", PLAIN, {"reasoning": THOUGHT}, "z.ai"),
    ("api.deepseek.com", PLAIN, {"reasoning": THOUGHT}, "DeepSeek"),
    ("api.deepseek.com", PLAIN, PLAIN | {"reasoning": THOUGHT}, None),
    ("api.deepseek.com", PLAIN, PLAIN | DETAILS, None),
    ("openrouter.ai", DETAILS, PLAIN, None),
]


@pytest.mark.parametrize(("host", "sent", "returned", "provider"), IN_A_LOOP)
def test_reasoning_in_a_tool_loop_and_its_field(tmp_path, host, sent, returned, provider):
    back = {"role": "assistant", "tool_calls": CALLS} | returned
    reply = said(tool_calls=CALLS, **sent)
    found = judged(tmp_path, chat(host), reply, [back, RESULT], tools=TOOLS)
    assert severities(found) == ({("loss", provider)} if provider else set())


OPAQUE, COPILOT = {"reasoning_opaque": SEALED}, "api.githubcopilot.com"
DROPPED_IN_A_LOOP = {
    "DeepSeek ignores it without tools": ("api.deepseek.com", "m", PLAIN, ("note", None)),
    "Gemini through Copilot": (COPILOT, "gemini-3-pro", OPAQUE, ("loss", "Gemini")),
    "Claude through Copilot": (COPILOT, "claude-sonnet-4.6", OPAQUE, ("loss", "Anthropic")),
    "another model through Copilot": (COPILOT, "m", OPAQUE, ("note", "GitHub Copilot")),
    "DashScope only advises": ("dashscope.aliyuncs.com", "m", PLAIN, ("note", "DashScope")),
}


@pytest.mark.parametrize(
    ("host", "model", "sent", "expected"), DROPPED_IN_A_LOOP.values(), ids=list(DROPPED_IN_A_LOOP)
)
def test_only_a_documented_demand_makes_a_loss(tmp_path, host, model, sent, expected):
    history = [{"role": "assistant", "tool_calls": CALLS}, RESULT]
    found = judged(tmp_path, chat(host), said(tool_calls=CALLS, **sent), history, model=model)
    assert severities(found) == {expected}


GEMINI = "https://example.test/v1/models/g:generateContent"
WORDS, FUNCTION = {"text": "Opening it."}, {"functionCall": {"name": "read", "args": {}}}
SIGNED = {"thoughtSignature": SEALED}
ANSWERED = {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {}}}]}
ON_CALL, ON_TEXT = [WORDS, FUNCTION | SIGNED], [WORDS | SIGNED, FUNCTION]
SIGNATURES = {
    "kept on its call": (ON_CALL, ON_CALL, ANSWERED, set()),
    "moved off its call": (ON_CALL, ON_TEXT, ANSWERED, {("loss", "Gemini")}),
    "moved from text onto the call": (ON_TEXT, ON_CALL, ANSWERED, set()),
    "dropped in a closed turn": (
        [WORDS | SIGNED],
        [WORDS],
        {"parts": [{"text": "More"}]},
        {("note", "Gemini")},
    ),
}


@pytest.mark.parametrize(
    ("sent", "back", "then", "expected"), SIGNATURES.values(), ids=list(SIGNATURES)
)
def test_geminis_signature(tmp_path, sent, back, then, expected):
    reply = {"candidates": [{"content": {"parts": sent}, "finishReason": "STOP"}]}
    found = judged(tmp_path, GEMINI, reply, [{"role": "model", "parts": back}, then])
    assert severities(found) == expected


def test_an_interaction_owes_its_thought_steps(tmp_path):
    output = {"type": "model_output", "content": [{"type": "text", "text": "24"}]}
    reply = {"status": "completed", "steps": [{"type": "thought", "signature": SEALED}, output]}
    more = {"type": "user_input", "content": "More"}
    url = "https://example.test/v1beta/interactions"
    assert severities(judged(tmp_path / "a", url, reply, [output, more])) == {("loss", "Gemini")}
    assert judged(tmp_path / "b", url, reply, [*reply["steps"], more]) == []


THINKING = {"type": "thinking", "thinking": THOUGHT, "signature": SEALED}
USE = {"type": "tool_use", "id": CALL_ID, "name": "read", "input": {}}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
PAGE = {"type": "web_search_result", "url": "u", "page_age": None, "encrypted_content": SEALED}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [PAGE]}
SUMMARY, FALLBACK = {"type": "compaction", "content": "So far."}, {"type": "fallback"}
LOST = {("loss", "Anthropic")}
BLOCKS = {
    "all of them": ([SUMMARY, SEARCH, FOUND], [SUMMARY, SEARCH, FOUND], set()),
    "without bookkeeping": ([FOUND], [FOUND | {"content": [{"encrypted_content": SEALED}]}], set()),
    "no search": ([SEARCH, FOUND], [], LOST),
    "results without their pages": ([FOUND], [FOUND | {"content": [{"url": "u"}]}], LOST),
    "a summary that is cut": ([SUMMARY], [SUMMARY | {"content": "So"}], LOST),
    "no failed compaction": ([SUMMARY | {"content": None}], [], set()),
    "nothing before a fallback": ([THINKING, SEARCH, FALLBACK], [FALLBACK], set()),
    "no thinking after a fallback": ([FALLBACK, THINKING], [FALLBACK], LOST),
    "no fallback": ([FALLBACK], [], {("note", "Anthropic")}),
}


@pytest.mark.parametrize(("sent", "back", "expected"), BLOCKS.values(), ids=list(BLOCKS))
def test_anthropics_own_blocks(tmp_path, sent, back, expected):
    reply = {"type": "message", "content": [*sent, USE], "stop_reason": "tool_use"}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": CALL_ID}]}
    history = [{"role": "assistant", "content": [*back, USE]}, result]
    found = judged(tmp_path, "https://api.anthropic.com/v1/messages", reply, history)
    assert severities(found) == expected


@pytest.mark.parametrize(
    ("host", "expected"), [("api.deepseek.com", ("note", None)), ("gateway.test", *LOST)]
)
def test_anthropics_rule_binds_no_other_makers_own_signature(tmp_path, host, expected):
    reply = {"type": "message", "content": [THINKING, USE], "stop_reason": "tool_use"}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": CALL_ID}]}
    history = [{"role": "assistant", "content": [THINKING | {"signature": ""}, USE]}, result]
    found = judged(tmp_path, f"https://{host}/v1/messages", reply, history, tools=TOOLS)
    assert severities(found) == {expected}


BY_ID = {"type": "reasoning", "id": "rs_1", "summary": []}
ITEM = BY_ID | {"summary": [{"type": "summary_text", "text": THOUGHT}], "encrypted_content": SEALED}
COMPACTION = {"type": "compaction", "encrypted_content": "Q29tcGFjdA=="}
OPENAI, BROKEN = "api.openai.com", {("loss", "OpenAI")}
ITEMS = {
    "stored, by its id": (OPENAI, [ITEM], [BY_ID], {}, set()),
    "not stored": (OPENAI, [ITEM], [BY_ID], {"store": False}, BROKEN),
    "by another id": (OPENAI, [ITEM], [BY_ID | {"id": "rs_2"}], {}, BROKEN),
    "where nothing is stored": ("openrouter.ai", [ITEM], [BY_ID], {}, {("loss", "OpenRouter")}),
    "before a compaction": (OPENAI, [ITEM, COMPACTION], [COMPACTION], {}, set()),
    "kept before a compaction": (OPENAI, [ITEM, COMPACTION], [ITEM, COMPACTION], {}, set()),
    "after a compaction": (OPENAI, [COMPACTION, ITEM], [COMPACTION], {}, BROKEN),
    "no compaction": (OPENAI, [COMPACTION], [], {}, BROKEN),
    "xAI's, by its id": ("api.x.ai", [ITEM], [BY_ID], {}, set()),
    "xAI's, dropped": ("api.x.ai", [ITEM], [], {}, {("loss", "xAI")}),
    "no reminder": (OPENAI, [{"type": "current_time_reminder"}], [], {}, set()),
    "Ollama's plain copy": (
        "localhost",
        [ITEM | {"encrypted_content": THOUGHT}],
        [],
        {},
        {("note", None)},
    ),
}


@pytest.mark.parametrize(
    ("host", "sent", "back", "settings", "expected"), ITEMS.values(), ids=list(ITEMS)
)
def test_the_items_of_a_response(tmp_path, host, sent, back, settings, expected):
    call = {"type": "function_call", "call_id": CALL_ID, "name": "read", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": CALL_ID, "output": "4 9 11"}
    reply, url = {"status": "completed", "output": [*sent, call]}, f"https://{host}/v1/responses"
    assert severities(judged(tmp_path, url, reply, [*back, call, result], **settings)) == expected


def test_advice_is_cited_in_the_note(tmp_path):
    back = {"role": "assistant", "content": "24"}
    reply = {"status": "completed", "output": [back | {"phase": "final_answer"}]}
    [note] = judged(tmp_path, "https://api.openai.com/v1/responses", reply, [back, MORE])
    assert note.severity == "note"
    assert "OpenAI advises otherwise: every assistant message should keep its phase" in note.message
    assert "https://" in note.explanation


KINDS = {"thinking", "text", "refusal", "tool_call", "server_tool", "opaque"}
OTHER_PARTS = {"signed", "summary", "phase", "compaction", "fallback"}


def test_no_rule_has_a_mistake_that_would_silence_it():
    known = {
        "parts": KINDS | OTHER_PARTS,
        "hosts_of": {provider.name for provider in providers.PROVIDERS},
        "not_hosts_of": {provider.name for provider in providers.PROVIDERS},
        "dialects": {dialect.name for dialect in dialects.all_dialects()},
    }
    for rule in all_rules():
        where = f"In rules.toml, the rule that says {rule.says!r}"
        for key, names in known.items():
            given = getattr(rule, key) or []
            assert isinstance(given, list), f"{where}: {key} must be a list."
            for name in given:
                assert name in names, f"{where}: {key} has {name!r}. Choose from {sorted(names)}."
        selects = rule.hosts_of or rule.models is not None or rule.fields is not None
        assert selects, f"{where} needs hosts_of, models or fields."
        assert rule.later in (None, "tool turns", "all"), f"{where}: later is {rule.later!r}."
