"""Gateways between any two dialects: a faithful one loses nothing, and each fault is found."""

import json
from dataclasses import replace
from itertools import product

import pytest

from tests.auditor.building import notes, tool_call
from tests.auditor.speaking import PATHS, Call, audit, model, tool, user
from wirewitness.model import Media, Text, Tool, ToolResult, Usage

SYSTEM = "You keep the stock of a small shop.\nNever touch the orders."
RANGES = {"type": "array", "items": {"type": "object", "properties": {"start": {}}}}
SCHEMA = {"type": "object", "properties": {"path": {}, "ranges": RANGES}}
TOOLS = (Tool("stock.read", "Reads a file.", SCHEMA),)
FIRST = tool_call("stock.read", "call_4f1c9a7be2d05836", path="jars.csv")
SECOND = tool_call("stock.read", "call_77d0c1b2a9e8f345", path="pots.json")
JARS = "".join(f'shelf {number}: "café" jars\n' for number in range(9))
POTS = json.dumps({"pots": [{"size": "très grand", "left": 3.0}], "checked": "on Monday"})
PHOTO, CHART = Media("cGhvdG8=", "image/png"), Media("Y2hhcnQ=", "image/png")
TALK = [
    user("How many jars and pots are left?", PHOTO),
    model("I will read both lists.", FIRST, SECOND),
    tool(FIRST, JARS),
    tool(SECOND, POTS, CHART),
    model("There are nine jars and three pots."),
    user("Is that enough for Friday?", "We expect ten guests."),
    model("No, you will need one more jar."),
    user("Then order one."),
    model("I must not touch the orders."),
]


def calls(api, talk=TALK, **settings):
    replies = [at for at, message in enumerate(talk) if message.role == "assistant"]
    settings = {"system": SYSTEM, "tools": TOOLS} | settings
    return [Call(api, talk[:at], talk[at].parts, **settings) for at in replies]


def legs(near="anthropic", far="chat", change=lambda call: call, **settings):
    clients = calls(near, host="http://localhost:4000", **settings)
    return [[one, change(other)] for one, other in zip(clients, calls(far), strict=True)]


def each_part(change):
    """A change to every part of a call's request and reply. None drops the part."""

    def changed(parts):
        return tuple(filter(None, map(change, parts)))

    def apply(call):
        messages = [replace(each, parts=changed(each.parts)) for each in call.messages]
        return replace(call, messages=[m for m in messages if m.parts], parts=changed(call.parts))

    return apply


def results(change):
    return each_part(lambda p: replace(p, text=change(p.text)) if isinstance(p, ToolResult) else p)


def setting(**values):
    return lambda call: replace(call, **values)


def lost(found):
    assert {loss.where for loss in found.losses} <= {"gateway"}
    return {loss.part for loss in found.losses}


@pytest.mark.parametrize(("near", "far"), list(product(PATHS, PATHS)))
def test_any_dialect_to_any_other(tmp_path, near, far):
    found = audit(tmp_path, legs(near, far), TALK)
    assert (found.verdict, notes(found)) == ("intact", []), found.headline
    assert [check.serves for check in found.checks[1::2]] == [1, 3, 5, 7]


def system_in_first_message(call):
    first = user(call.system, *call.messages[0].parts)
    return replace(call, system="", messages=[first, *call.messages[1:]])


def merged_texts(call):
    merged = user("Is that enough for Friday?\n\nWe expect ten guests.")
    return replace(call, messages=[merged if each is TALK[5] else each for each in call.messages])


def renamed_tools(call):
    rename = each_part(lambda p: replace(p, name="stock_read") if hasattr(p, "name") else p)
    return replace(rename(call), tools=(replace(TOOLS[0], name="stock_read"),))


def tool_with(**fields):
    return setting(tools=(replace(TOOLS[0], **fields),))


def ranges_as(schema):
    return tool_with(schema=SCHEMA | {"properties": {"path": {}, "ranges": schema}})


def sorted_json(text):
    return json.dumps(json.loads(text), sort_keys=True) if text == POTS else text


FAITHFUL = {
    "ids of its own": each_part(lambda p: replace(p, id=p.id[::-1]) if hasattr(p, "id") else p),
    "names that the provider allows": renamed_tools,
    "the system prompt in a message": system_in_first_message,
    "a system prompt of its own as well": setting(system=f"Be safe.\n{SYSTEM}"),
    "a description with a hint": tool_with(description="Reads a file. Give `path`."),
    "an optional property that may be null": ranges_as({"anyOf": [RANGES, {"type": "null"}]}),
    "merged texts": merged_texts,
    "results inside JSON": results(lambda text: json.dumps({"result": text})),
    "results with their keys sorted": results(sorted_json),
}
FAULTY = {
    "a cut result": (results(lambda text: text[:-30]), {"tool_result"}),
    "an empty result": (results(lambda text: ""), {"tool_result"}),
    "no photo": (each_part(lambda part: None if part is PHOTO else part), {"input"}),
    "the first text only": (
        each_part(lambda part: None if part == Text("We expect ten guests.") else part),
        {"input"},
    ),
    "no system prompt": (setting(system=""), {"request"}),
    "the system prompt's last block only": (setting(system=SYSTEM.split("\n")[1]), {"request"}),
    "another system prompt": (setting(system="You are a helpful assistant."), {"request"}),
    "no tools": (setting(tools=()), {"request"}),
    "no description": (tool_with(description=""), {"request"}),
    "a cut description": (tool_with(description="Reads a"), {"request"}),
    "a flattened schema": (ranges_as({"type": "array"}), {"request"}),
    "a window": (
        lambda call: replace(call, messages=call.messages[5:] or call.messages),
        {"history"},
    ),
    "a hole": (
        lambda call: replace(call, messages=call.messages[:5] + call.messages[5:][-1:]),
        {"history"},
    ),
}


@pytest.mark.parametrize("far", ["chat", "responses", "gemini"])
@pytest.mark.parametrize("change", FAITHFUL.values(), ids=list(FAITHFUL))
def test_a_translation_that_loses_nothing(tmp_path, far, change):
    found = audit(tmp_path, legs("anthropic", far, change), TALK)
    assert (found.verdict, notes(found)) == ("intact", []), found.headline


@pytest.mark.parametrize("far", ["chat", "responses", "gemini"])
@pytest.mark.parametrize(("change", "parts"), FAULTY.values(), ids=list(FAULTY))
def test_a_translation_that_loses_something(tmp_path, far, change, parts):
    assert lost(audit(tmp_path, legs("anthropic", far, change), TALK)) == parts


def test_a_system_prompt_that_changes_may_go_in_a_message_too(tmp_path):
    both = legs()
    for pair in both[1:]:
        pair[:] = [replace(call, system="It is Tuesday now.") for call in pair]
    both = [[near, system_in_first_message(far)] for near, far in both]
    assert audit(tmp_path, both, TALK).verdict == "intact"


def test_a_line_for_billing_is_not_meant_for_the_model(tmp_path):
    system = f"x-anthropic-billing-header: cc_version=2.1.9;\n{SYSTEM}"
    both = legs(change=system_in_first_message, system=system)
    assert audit(tmp_path, both, TALK).verdict == "intact"


@pytest.mark.parametrize(("gone", "parts"), [((), set()), ((4, 6), {"history"})])
def test_history_from_before_the_recording(tmp_path, gone, parts):
    near, far = legs()[-1]
    far.messages = [message for at, message in enumerate(far.messages) if at not in gone]
    assert lost(audit(tmp_path, [[near, far]])) == parts


@pytest.mark.parametrize("failure", [{"status": 529}, {"parts": ()}], ids=str)
def test_the_gateways_own_retry(tmp_path, failure):
    both = [[near, replace(far, **failure), far] for near, far in legs()]
    found = audit(tmp_path, both, TALK)
    assert (found.verdict, notes(found)) == ("intact", [])


def test_a_reply_that_the_gateway_gives_up_on_aloud_and_the_client_asks_for_again(tmp_path):
    both = legs()
    both.insert(2, [replace(both[2][0], status=504), both[2][1]])
    found = audit(tmp_path, both, TALK)
    assert (found.verdict, notes(found)) == ("intact", [])


def budget(tokens):
    return {"thinking": {"type": "enabled", "budget_tokens": tokens}}


def gemini_budget(tokens):
    return {"generationConfig": {"thinkingConfig": {"thinkingBudget": tokens}}}


HIGH = {"reasoning_effort": "high"}


@pytest.mark.parametrize(
    ("near", "sent", "far", "passed", "is_lost"),
    [
        ("anthropic", budget(9000), "chat", HIGH, False),
        ("anthropic", budget(9000), "gemini", gemini_budget(9000), False),
        ("anthropic", budget(9000), "ollama", {"think": True}, False),
        ("anthropic", {"thinking": {"type": "disabled"}}, "chat", {}, False),
        ("chat", HIGH, "anthropic", budget(4096), False),
        ("chat", HIGH, "responses", {"reasoning": {"effort": "high"}}, False),
        ("chat", {"reasoning_effort": "none"}, "gemini", gemini_budget(0), False),
        ("anthropic", budget(9000), "anthropic", budget(1024), True),
        ("anthropic", budget(9000), "chat", {}, True),
        ("anthropic", {"output_config": {"effort": "low"}}, "chat", {}, True),
        ("chat", HIGH, "responses", {}, True),
        ("chat", {"reasoning_effort": "none"}, "anthropic", {}, False),
        ("ollama", {"think": False}, "ollama", {}, True),
    ],
    ids=str,
)
def test_thinking_settings(tmp_path, near, sent, far, passed, is_lost):
    found = audit(tmp_path, legs(near, far, setting(body=passed), body=sent)[:1])
    assert lost(found) == ({"request"} if is_lost else set())


def test_a_gateway_that_asks_another_model_or_counts_other_tokens(tmp_path):
    change = setting(model="model-1-mini", usage=Usage(900, 50))
    found = audit(tmp_path, legs(change=change, usage=Usage(900, 7))[:1])
    assert {cause for _, cause in notes(found)} == {"model-differs", "usage-differs"}
