import json
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import captures
from tests.support import DIALECTS, cli, corpus, corpus_files
from tests.trials import SYSTEM, TOOLS, asking, call, exchange, recording
from wirewitness import diff
from wirewitness.basics import jsonio
from wirewitness.capture import open_capture
from wirewitness.diff.text import Printer
from wirewitness.model import Tool


def between(a, b):
    return diff.compare_calls(call(*a), call(*b))


def thought(characters):
    return [captures.chunk(reasoning_content="x" * characters), *captures.ENDING]


def test_the_summary_leads_with_what_b_adds_and_the_thinking():
    tools = [Tool(f"tool{n}") for n in range(28)]
    bare = call(*asking(system="", tools=()), events=thought(1259))
    full = call(*asking(system="s" * 4112, tools=tools), events=thought(222))
    lines = list(Printer().calls(diff.compare_calls(bare, full)))
    assert lines[0] == "B adds a 4,112-character system prompt and 28 tools; thinking 1,259 → 222."
    assert diff.compare_calls(full, bare).summary.startswith("B drops a 4,112-character system")


SETTINGS = {
    "model": ({"model": "other"}, "model", "model"),
    "switch": ({"thinking": {"type": "enabled"}}, "thinking", "thinking"),
    "sampling": ({"temperature": 0.2}, "sampling", "temperature"),
    "unknown field": ({"x_new": [1]}, "fields", "x_new"),
    "stream": ({"stream": False}, "fields", "stream"),
}


@pytest.mark.parametrize(("fields", "section", "path"), SETTINGS.values(), ids=list(SETTINGS))
def test_each_setting_lands_in_its_section(fields, section, path):
    found = between(asking(), asking(fields=fields))
    assert [change.path for change in getattr(found, section)] == [path]
    assert not found.same
    assert f"B sets {path} " in found.summary


@pytest.mark.parametrize("dialect", DIALECTS)
def test_another_model_is_no_other_endpoint_even_where_the_url_spells_it(dialect):
    found = between(asking(dialect, model="example"), asking(dialect, model="b:0"))
    assert ([(it.a, it.b) for it in found.model], found.endpoint) == ([("example", "b:0")], ())


def test_true_is_not_one():
    assert not between(asking(fields={"think": True}), asking(fields={"think": 1})).same


def test_key_order_spacing_and_ids_make_no_difference():
    def request(id):
        url, body = asking(fields={"metadata": {"user_id": id}, "prompt_cache_key": id})
        function = {"name": "read", "arguments": "{}"}
        body["messages"] += [
            {"role": "assistant", "tool_calls": [{"id": id, "function": function}]},
            {"role": "tool", "tool_call_id": id, "content": "done"},
        ]
        return url, body, [("x-request-id", id), ("anthropic-beta", ",".join(id))]

    url, body, headers = request("ba")
    found = between(
        request("ab"), (url, json.dumps(body, indent=1, sort_keys=True).encode(), headers)
    )
    assert found.summary == "The requests are the same; thinking 13 → 13."
    assert {"x-request-id", "messages[3].tool_call_id"} <= {change.path for change in found.labels}


def test_a_feature_header_matters():
    found = between(
        (*asking(), [("Anthropic-Beta", "a,b")]), (*asking(), [("anthropic-beta", "b,c")])
    )
    assert "  ~ anthropic-beta: [-a-] {+c+}" in Printer().calls(found)


def test_tools_are_added_removed_moved_and_changed_by_schema_path():
    read, write, shell, calculator, _ = TOOLS
    schema = {"type": "object", "properties": {"path": {"type": "integer"}}}
    tools = [calculator, Tool("read", "The reading tool.", schema), write, shell, Tool("new")]
    found = {it.name: it for it in between(asking(), asking(tools=tools)).tools}
    kinds = {"search": "removed", "calculator": "moved", "read": "changed", "new": "added"}
    assert {name: change.kind for name, change in found.items()} == kinds
    assert [change.path for change in found[read.name].schema] == ["properties.path.type"]
    assert ("added", "reading") in found["read"].description


@pytest.mark.parametrize("system", [SYSTEM, "Another."])
def test_a_tools_other_fields_are_reported_once(system):
    url, body = asking(system=system)
    body["tools"][0]["function"]["strict"] = True
    found = between(asking(), (url, body))
    assert not found.same
    assert (found.tools[0].options, found.spelling) == (
        (diff.ValueChange("strict", "added", b=True),),
        (),
    )


@pytest.mark.parametrize(("a", "b"), list(permutations(DIALECTS, 2)))
def test_one_prompt_in_two_dialects_has_the_same_content(a, b):
    found = between(asking(a), asking(b))
    assert (found.system, found.tools, found.messages, found.model) == ((), (), (), ())
    assert f"speaks {b} where A speaks {a}" in found.summary


def test_a_tool_loop_and_its_sampling_read_alike_across_dialects():
    chat, anthropic = asking(fields={"max_completion_tokens": 16000}), asking("anthropic")
    function = {"name": "read", "arguments": '{"b": 1, "a": 2}'}
    chat[1]["messages"] += [
        {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": "done"},
        {"role": "user", "content": "Go on."},
    ]
    use = {"type": "tool_use", "id": "2", "name": "read", "input": {"a": 2, "b": 1}}
    result = {"type": "tool_result", "tool_use_id": "2", "content": "done"}
    anthropic[1]["messages"] += [
        {"role": "assistant", "content": [use]},
        {"role": "user", "content": [result, {"type": "text", "text": "Go on."}]},
    ]
    found = between(chat, anthropic)
    assert (found.messages, found.sampling) == ((), ())


TEXTS = st.lists(st.sampled_from(["a", "the", "word", " ", "\n", ".", "猫", "é", "\ud800"])).map(
    "".join
)


@given(TEXTS, TEXTS)
def test_a_word_diff_spells_both_texts(a, b):
    spans = diff.word_diff(a, b)
    assert "".join(text for kind, text in spans if kind != "added") == a
    assert "".join(text for kind, text in spans if kind != "removed") == b


def test_a_long_system_prompt_shows_only_the_changed_words():
    text = " ".join(f"rule{n}" for n in range(5000))
    found = between(asking(system=text), asking(system=text.replace(" rule2500 ", " other ")))
    assert [span for span in found.system if span.kind != "same"] == [
        ("removed", "rule2500"),
        ("added", "other"),
    ]
    assert len("".join(Printer().calls(found))) < 400


@pytest.mark.parametrize("full", [False, True])
def test_recorded_text_cannot_drive_the_terminal(full):
    bad = "\x1b]0;x\x07\x9b\u202e\ud800"
    fields = {bad: bad, "model": bad, "user": bad}
    b = asking(system=bad, tools=[Tool(bad), Tool("read", bad)], prompt=bad, fields=fields)
    found = diff.compare_calls(call(*asking()), call(*b, [("x-beta", bad)]), successive=True)
    assert all(line.replace("\n", "").isprintable() for line in Printer(full).calls(found))
    assert jsonio.loads(jsonio.dumps(found.to_json()))["same"] is False


def test_bodies_that_are_not_json_are_compared_as_text():
    url = "https://example.com/other"
    assert between((url, b"one"), (url, b"one")).same
    assert not between((url, b"one"), (url, b"two")).same


def test_the_exit_status_tells_whether_the_requests_differ(tmp_path):
    path = recording(tmp_path, asking(), asking(), asking(tools=())).path
    assert cli("diff", f"{path}:1", f"{path}:2").exit_code == 0
    done = cli("diff", f"{path}:1", f"{path}:3", "--json")
    assert (done.exit_code, len(json.loads(done.stdout)["tools"])) == (1, 5)
    for arguments, words in {
        (f"{path}:1", path): "Which call",
        (f"{path}:9",): "no call 9",
    }.items():
        done = cli("diff", *arguments)
        assert (done.exit_code, words in done.stderr) == (2, True)


def test_a_failed_reply_is_not_summed_up_as_no_thinking():
    failed = diff.RequestSide.of(call(*asking(), status=429))
    assert diff.compare(diff.RequestSide.of(call(*asking())), failed).summary.endswith(
        "complete → error."
    )


def test_two_levels_of_real_pi_send_the_same_requests():
    done = cli("diff", *(corpus(f"agents/pi-zai-thinking-{it}/wire.har") for it in ("low", "high")))
    assert (done.exit_code, done.stdout.split("\n")[0]) == (
        0,
        "The requests are the same in both captures (2 calls).",
    )


@pytest.mark.parametrize("path", corpus_files("agents/*/wire.har"))
def test_a_real_capture_equals_itself_and_differs_from_ours(path, tmp_path):
    capture = open_capture(path)
    assert all(pair.same for pair in diff.align_captures(capture, capture))
    ours = captures.stored(tmp_path / "ours", exchange(*asking()), exchange(*asking()))
    assert cli("diff", path, ours).exit_code == cli("diff", ours, path, "--json").exit_code == 1


def lines_between(a, b):
    return "\n".join(Printer().calls(between(a, b)))


def test_changes_that_are_hard_to_see_are_spelt_out():
    assert "[- -]{+\\xa0+}" in lines_between(asking(system="a b"), asking(system="a\xa0b"))
    stops = [asking(fields={"stop": ["x" * 200, end]}) for end in ("a b", "a  b")]
    assert 'a b"] → …' in lines_between(*stops)
    assert not between(asking(fields={"x": [1]}), asking(fields={"x": [True]})).same


def test_an_added_tool_is_shown_with_its_definition():
    lines = lines_between(asking(tools=TOOLS[:4]), asking())
    assert ("{+The search tool.+}" in lines, '"path":{"type":"string"}' in lines) == (True, True)


def test_the_order_of_properties_counts_and_a_second_tool_of_one_name_too():
    def tools(*names):
        return [Tool("a", "", {"properties": {name: {} for name in names}}), Tool("a", "Twin.")]

    (change,) = between(asking(tools=tools("x", "y")), asking(tools=tools("y", "x"))).tools
    assert change.schema == (
        diff.ValueChange("order of properties", "changed", ["x", "y"], ["y", "x"]),
    )


def test_messages_that_are_only_grouped_in_another_way_are_not_the_same():
    blocks = [{"type": "text", "text": words} for words in ("One.", "Two.")]
    joined = asking("anthropic", fields={"messages": [{"role": "user", "content": blocks}]})
    apart = [{"role": "user", "content": [block]} for block in blocks]
    found = between(joined, asking("anthropic", fields={"messages": apart}))
    assert (found.messages, found.same) == ((), False)


CORPUS = {
    "ttl beside max_tokens": ("cases/diff/variants.har", 1, 7, ["2000", 'ttl: (none) → "1h"']),
    "moved and changed": ("cases/diff/variants.har", 1, 8, ["moved: Read", "{+Reads+}"]),
    "bedrock": ("cases/diff/bedrock-tool-choice.har", 1, 2, ["temperature", "toolChoice.auto"]),
    "held": ("agents/codex-websocket-tools/wire.har", 2, 3, ["B adds 2 messages,", "server holds"]),
    "warm": ("agents/codex-websocket-tools/wire.har", 1, 2, ["B adds 3 messages, changes 2 set"]),
    "appended": ("agents/claude-code-side-calls/wire.har", 3, 4, ["adds 1 message"]),
    "billed": ("cases/cache/strict/wire.har", 1, 2, ["50,000 tokens", "strict: (none) → true"]),
}


@pytest.mark.parametrize(("path", "a", "b", "words"), CORPUS.values(), ids=list(CORPUS))
def test_cases_of_the_corpus(path, a, b, words):
    printed = cli("diff", f"{corpus(path)}:{a}", f"{corpus(path)}:{b}").stdout
    assert [each for each in words if each not in printed] == []
    assert "drops" not in printed
