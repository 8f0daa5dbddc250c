"""Several changes are made to a request at once, and the diff must show each and no other."""

import copy
from itertools import pairwise

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.trials import asking, call
from wirewitness import diff
from wirewitness.diff.text import Printer


def anthropic():
    url, body = copy.deepcopy(asking("anthropic"))
    body["system"] = [{"type": "text", "text": "Rules.", "cache_control": {"type": "ephemeral"}}]
    for n in range(3):
        use = {"type": "tool_use", "id": f"t{n}", "name": "read", "input": {"line": n}}
        result = {"type": "tool_result", "tool_use_id": f"t{n}", "content": f"Line {n}."}
        body["messages"] += [
            {"role": "assistant", "content": [{"type": "text", "text": f"Step {n}."}, use]},
            {"role": "user", "content": [result]},
        ]
    return url, body


def chat():
    url, body = asking()
    for n in range(3):
        use = {"id": f"t{n}", "function": {"name": "read", "arguments": f'{{"line":{n}}}'}}
        body["messages"] += [
            {"role": "assistant", "content": f"Step {n}.", "tool_calls": [use]},
            {"role": "tool", "tool_call_id": f"t{n}", "content": f"Line {n}."},
        ]
    picture = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    body["messages"].append({"role": "user", "content": [picture]})
    return url, body


def put(*keys):
    """The edit that sets the field at these keys to the last of them."""

    def edit(body):
        for key in keys[:-2]:
            body = body[key]
        body[keys[-2]] = copy.deepcopy(keys[-1])

    return edit


def first_tool_last(body):
    body["tools"].append(body["tools"].pop(0))


# What the diff should say of each edit. Those that shift a list come last.
COMMON = {
    ("model", "model"): put("model", "other"),
    ("sampling", "temperature"): put("temperature", 0.5),
    ("thinking", "reasoning_effort"): put("reasoning_effort", "low"),
    ("fields", "tool_choice"): put("tool_choice", "none"),
    ("fields", "stream"): put("stream", False),
}
EDITS = {
    anthropic: COMMON
    | {
        ("system",): put("system", 0, "text", "Rules. "),
        ("spelling", "ttl"): put("system", 0, "cache_control", "ttl", "1h"),
        ("tools", "read", "description"): put("tools", 0, "description", "Reads."),
        ("tools", "read", "strict"): put("tools", 0, "strict", True),
        ("tools", "shell", "strict"): put("tools", 2, "strict", True),
        ("tools", "shell", "required"): put("tools", 2, "input_schema", "required", ["path"]),
        ("changed", 1, "text"): put("messages", 1, "content", 0, "text", "Step  0."),
        ("changed", 1, "tool_call"): put("messages", 1, "content", 1, "input", "line", False),
        ("added", None, "unknown"): put("messages", 1, "content", 0, "novel", 1),
        ("changed", 4, "tool_result"): put("messages", 4, "content", 0, "is_error", True),
        ("tools", "new", "added"): lambda body: body["tools"].insert(3, {"name": "new"}),
        ("tools", "read", "moved"): first_tool_last,
        ("removed", 3, "text"): lambda body: body["messages"][3]["content"].pop(0),
        ("added", None, "text"): lambda body: body["messages"].insert(
            5, {"role": "user", "content": "Mind!"}
        ),
    },
    chat: COMMON
    | {
        ("system",): put("messages", 0, "content", "Other."),
        ("spelling", "role"): put("messages", 0, "role", "developer"),
        ("tools", "read", "strict"): put("tools", 0, "function", "strict", True),
        ("tools", "read", "description"): put("tools", 0, "function", "description", "Reads."),
        ("spelling", "detail"): put("messages", 8, "content", 0, "image_url", "detail", "low"),
        ("changed", 7, "media"): put("messages", 8, "content", 0, "image_url", "url", "b.png"),
        ("changed", 2, "tool_result"): put("messages", 3, "content", "Line"),
        ("spelling", "name"): put("messages", 3, "name", "read"),
        ("added", None, "thinking"): put("messages", 4, "reasoning_content", "Hm."),
        ("tools", "search", "removed"): lambda body: body["tools"].pop(),
        ("tools", "read", "moved"): first_tool_last,
    },
}


def said(found):
    for section in ("endpoint", "model", "thinking", "sampling", "fields", "headers", "spelling"):
        yield from ((section, it.path.rpartition(".")[2]) for it in getattr(found, section))
    if found.system:
        yield ("system",)
    for tool in found.tools:
        if tool.kind != "changed":
            yield "tools", tool.name, tool.kind
            continue
        if tool.description:
            yield "tools", tool.name, "description"
        yield from (("tools", tool.name, it.path) for it in tool.schema + tool.options)
    yield from ((it.kind, it.a, it.part) for it in found.messages)


@pytest.mark.parametrize("request_of", EDITS)
@settings(max_examples=150)
@given(data=st.data())
def test_no_change_hides_another_and_none_is_made_up(request_of, data):
    edits = EDITS[request_of]
    chosen = data.draw(st.sets(st.sampled_from(list(edits))))
    url, body = request_of()
    for name, edit in edits.items():
        if name in chosen:
            edit(body)
    found = diff.compare_calls(call(*request_of()), call(url, body))
    assert sorted(said(found), key=str) == sorted(chosen, key=str)
    assert found.same == (not chosen)
    printed = "\n".join(Printer(full=True).calls(found))
    assert all(name[1] in printed for name in chosen if name[0] in ("tools", "spelling"))


TEXTS = st.lists(st.sampled_from(["one", "another word", " ", "\n", "."]), max_size=20).map("".join)


@given(TEXTS, TEXTS)
@example("one two three.\n\nfour five six", "one too three.\n\nfour hive six")
def test_no_words_are_shown_as_replaced_by_themselves(old, new):
    runs = diff.word_diff(old, new)
    assert all(
        a.text != b.text for a, b in pairwise(runs) if (a.kind, b.kind) == ("removed", "added")
    )
