import copy
import json
from dataclasses import replace

import pytest

from tests import captures
from tests.support import DIALECTS, corpus
from tests.trials import asking, exchange
from wirewitness import cache, dialects
from wirewitness.capture import Call, open_capture
from wirewitness.model import Reply, Usage

MARKER = {"cache_control": {"type": "ephemeral"}}
BILLING = "x-anthropic-billing-header: cch={};\nBe brief."
WROTE = {"input_tokens": 3, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 50_000}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def first_body():
    body = asking("anthropic", system="It is 09:00:04.")[1]
    use = {"type": "tool_use", "id": "1", "name": "read", "input": {"path": "a", "limit": 1}}
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    result = {"type": "tool_result", "tool_use_id": "1", "content": "x" * 99, **MARKER}
    body["messages"] += [
        {"role": "assistant", "content": [thought, use]},
        {"role": "user", "content": [result]},
    ]
    return body


def next_body(first):
    body = copy.deepcopy(first)
    del body["messages"][2]["content"][0]["cache_control"]
    body["messages"] += [
        {"role": "assistant", "content": "Done."},
        {"role": "user", "content": [text("Go on.", **MARKER)]},
    ]
    return body


def billed(number, body, usage=WROTE, at=0, host="api.anthropic.com"):
    reply = json.dumps(
        {"type": "message", "content": [text("Hi")], "stop_reason": "end", "usage": usage}
    )
    sent = exchange(f"https://{host}/v1/messages", body, events=[reply.encode()])
    return Call(number, replace(sent, started=captures.START + at))


def explained(edit=lambda body: None, first=None, **options):
    first = first or first_body()
    edit(second := next_body(first))
    return cache.explain(billed(1, first), billed(2, second, **{"at": 20} | options))


def part(body, message, index=0):
    return body["messages"][message]["content"][index]


EDITS = {
    "the model changed from anthropic.claude-x to b": lambda body: body.update(model="b"),
    "the tool read gained strict: true": lambda body: body["tools"][0].update(strict=True),
    "the tool new was added": lambda body: body["tools"].append({"name": "new"}),
    "the tool write was removed": lambda body: body["tools"].pop(1),
    "with the tool search now in place 1": lambda body: body["tools"].reverse(),
    "the keys of schema changed order (type, properties → properties, type)": lambda body: body[
        "tools"
    ][0].update(input_schema=dict(reversed(body["tools"][0]["input_schema"].items()))),
    'the time in the system prompt changed at character 13 ("It is 09:00:04."': lambda body: (
        body.update(system="It is 09:00:15.")
    ),
    "the system prompt was removed": lambda body: body.pop("system"),
    'tool_choice changed from (none) to {"type":"any"}': lambda body: body.update(
        tool_choice={"type": "any"}
    ),
    "thinking changed from (none)": lambda body: body.update(thinking={"type": "adaptive"}),
    "message 2 changed, with tool call where it had thinking": lambda body: body["messages"][1][
        "content"
    ].pop(0),
    "of message 2, the keys of arguments changed order": lambda body: part(body, 1, 1).update(
        input={"limit": 1, "path": "a"}
    ),
    "the tool result of message 3 changed at character 100": lambda body: part(body, 2).update(
        content="x" * 99 + "!"
    ),
    "the request has no cache marker": lambda body: part(body, 4).pop("cache_control"),
    "marker stands before the end": lambda body: part(body, 1, 1).update(
        cache_control=part(body, 4).pop("cache_control")
    ),
    "than the provider looks back": lambda body: body["messages"][3].update(
        content=[{"type": "tool_use", "id": f"t{n}", "name": "a", "input": {}} for n in range(21)]
    ),
}


@pytest.mark.parametrize(("words", "edit"), EDITS.items(), ids=list(EDITS))
def test_each_change_is_named(words, edit):
    found = explained(edit)
    assert (found.tokens, found.previous, found.call) == (50_000, 1, 2)
    assert words in cache.describe(found)


HARMLESS = {
    "a marker that moves on": lambda body: None,
    "a string as a block": lambda body: body["messages"][0].update(
        content=[text(body["messages"][0]["content"])]
    ),
    "the envelope's key order": lambda body: body["tools"].insert(
        0, dict(reversed(body["tools"].pop(0).items()))
    ),
    "a marker on a tool": lambda body: body["tools"][0].update(MARKER),
    "sampling": lambda body: body.update(temperature=0, metadata={"user_id": "b"}),
    "an appended block": lambda body: body["messages"][2]["content"].append(text("Mind!")),
}


@pytest.mark.parametrize("edit", HARMLESS.values(), ids=list(HARMLESS))
def test_what_the_provider_does_not_hash_is_not_blamed(edit):
    assert explained(edit).reason == "unexplained"


def test_a_pause_is_held_against_the_lifetime_that_was_asked_for():
    assert "5 minutes 1 second later, and the cache was marked for 5 minutes" in cache.describe(
        explained(at=301)
    )
    first = first_body()
    part(first, 2)["cache_control"] = {"type": "ephemeral", "ttl": "1h"}
    assert "within the 1 hour asked for" in cache.describe(explained(first=first, at=600))
    assert explained(first=first, at=3700).reason == "expired"


def test_a_change_does_not_hide_a_pause():
    sentence = cache.describe(explained(lambda body: body.update(model="b"), at=900))
    assert ("the model changed" in sentence, "15 minutes later" in sentence) == (True, True)


def test_reasons_outside_the_prompt():
    assert explained(host="other.example").reason == "host"
    assert explained(at=0.1).reason == "too-soon"
    assert explained(usage=WROTE | {"cache_read_input_tokens": 9}).reason == "thinking-dropped"


@pytest.mark.parametrize(
    ("host", "reason"), [("api.anthropic.com", "unexplained"), ("localhost:8080", "billing-line")]
)
def test_the_billing_line_is_blamed_only_on_another_host(host, reason):
    first = first_body() | {"system": BILLING.format(1)}
    second = next_body(first) | {"system": BILLING.format(2)}
    found = cache.explain(billed(1, first, host=host), billed(2, second, at=9, host=host))
    assert found.reason == reason


def test_a_summary_is_paid_for_once_and_not_again():
    summary = {"role": "user", "content": [text("A summary. " * 900, **MARKER)]}
    usage = WROTE | {"cache_read_input_tokens": 300, "cache_creation_input_tokens": 3000}
    assert explained(lambda body: body.update(messages=[summary]), usage=usage) is None


def test_recorded_text_cannot_drive_the_terminal():
    found = explained(lambda body: body.update(system="\x1b]0;x\x07\n\ud800"))
    assert cache.describe(found).isprintable()


COUNTS = {
    "a hit": ((0, 50_000, 50_003), (50_000, 20, 50_023), 0),
    "3% read": ((0, 50_000, 50_003), (1500, 48_500, 50_023), 48_500),
    "only the system prompt is marked": ((3000, 0, 50_000), (3000, 0, 60_000), 0),
    "whole blocks": ((8704, None, 9000), (8960, None, 9900), 0),
    "never read": ((0, None, 9000), (0, None, 9020), 9000),
    "too short to be cached": ((0, 0, 3000), (0, 0, 3100), 0),
    "a zero left out": ((8000, None, 9000), (None, None, 9020), 9000),
    "not reported": ((None, None, 9000), (None, None, 9020), 0),
    "a failed call": ((8000, None, 9000), (None, None, None), 0),
}


@pytest.mark.parametrize(("before", "after", "tokens"), COUNTS.values(), ids=list(COUNTS))
def test_the_counts_alone_say_whether_the_cache_broke(before, after, tokens):
    a, b = (Usage(cache_read=r, cache_write=w, input_total=all) for r, w, all in (before, after))
    assert (cache.tokens_missed(a, b), cache.is_broken(a, b)) == (tokens, bool(tokens))


@pytest.mark.parametrize("name", DIALECTS)
def test_every_dialect_keeps_a_tools_other_fields(name):
    dialect, (url, body) = dialects.named(name), asking(name)
    before = dialect.prompt(url, copy.deepcopy(body))
    definition = (dialect.tool_list(body) or body["tools"])[1]
    (definition.get("function") or definition.get("toolSpec") or definition)["defer"] = True
    change = cache.first_change(before, dialect.prompt(url, body), dialect.caching)
    assert (change.name, change.path, change.kind) == ("write", "defer", "added")


CASES = {
    "cache/cachekey": "prompt_cache_key changed",
    "cache/history": "message 1 changed",
    "cache/hit": None,
    "cache/keyorder": "schema.properties changed order",
    "cache/pause": "15 minutes later",
    "cache/strict": "gained strict",
    "cache/sys-after-529": "call 1 had sent, $0.17 more at list prices: the system prompt changed",
    "cache/tooladded": "was added",
    "cache/toolchoice": "tool_choice changed",
    "cache/ttl1h": "10 minutes is within the 1 hour",
    "reports/74-cache-old-message-reshaped": "message 3 changed",
    "reports/76-cache-schema-key-order": "read nothing from the cache",
    "reports/78-cache-never-read": "points to the host",
    "reports/79-cache-ttl-expired": "12 minutes later, and the cache was marked for 5",
    "reports/94-cache-clock-in-system": "the time in the system prompt",
}
CASES |= {f"{name}-control": None for name in CASES if name.startswith("reports")}


@pytest.mark.parametrize(("name", "words"), CASES.items(), ids=list(CASES))
def test_the_corpus(name, words):
    calls = [it for it in open_capture(corpus(f"cases/{name}/wire.har")) if it.status == 200]
    breaks = filter(None, map(cache.explain, calls, calls[1:]))
    assert {words in cache.describe(found) for found in breaks} == ({True} if words else set())


def test_no_part_of_a_key_is_quoted():
    key = "sk-proj-" + "Ab3_x9" * 6
    first = first_body() | {"system": f"Use {key} now."}
    found = explained(lambda body: body.update(system=f"Use {key} later."), first=first)
    assert ("Ab3_" in cache.describe(found), "later" in cache.describe(found)) == (False, True)


@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses"])
@pytest.mark.parametrize(
    ("asked", "seconds"),
    [
        ({}, None),
        ({"prompt_cache_retention": "24h"}, 86_400),
        ({"prompt_cache_options": {"ttl": "30m"}}, 1800),
    ],
)
def test_a_lifetime_is_read_from_the_settings_where_there_are_no_markers(dialect, asked, seconds):
    url, body = asking(dialect)
    calls = [Call(number, exchange(url, body | asked)) for number in (1, 2)]
    for call in calls:
        call.reply = Reply(usage=Usage(input=50_000, cache_read=0))
    assert cache.explain(*calls).lifetime == seconds
