"""Reading prompts without the repeated history gives what reading each one whole gives."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wirewitness
from tests.support import corpus_files
from wirewitness.capture import Call
from wirewitness.capture.exchange import Exchange
from wirewitness.capture.history import Prompts

URL = "https://llm.example.test/v1/chat/completions"
MESSAGE = st.fixed_dictionaries(
    {
        "role": st.sampled_from(["system", "user", "assistant"]),
        "content": st.sampled_from(["a", "é]}", '"messages":[', "long " * 2000]),
    }
)
EDIT = st.tuples(st.integers(0, 6), st.integers(0, 2), st.lists(MESSAGE, max_size=3))


def call(body, **style):
    return Call(1, Exchange("POST", URL, 0, request=json.dumps(body, **style).encode()))


def whole(each):
    return replace(each.prompt, cache_markers=())


@given(st.lists(EDIT, max_size=8), st.sampled_from([None, 2]), st.booleans())
def test_any_sequence_of_edits(edits, indent, escaped):
    prompts, messages = Prompts(), []
    for at, removed, added in edits:
        messages[at : at + removed] = added
        each = call({"model": "m" * at, "messages": messages}, indent=indent, ensure_ascii=escaped)
        assert prompts.read(each).prompt == whole(each)


@given(st.lists(EDIT, max_size=8), st.sampled_from([None, 2]))
def test_new_items_hold_all_that_no_earlier_request_had(edits, indent):
    prompts, messages, seen = Prompts(), [], []
    for at, removed, added in edits:
        messages[at : at + removed] = added
        each = call({"messages": messages, "model": "m" * removed}, indent=indent)
        prompts.read(each)
        content = [*messages, each.request["model"]]
        seen += content if each.new_items is None else map(json.loads, each.new_items)
        assert [item for item in content if item not in seen] == []


def test_only_new_and_changed_messages_are_fresh():
    prompts, messages = Prompts(), [{"role": "user", "content": str(n)} for n in range(6)]
    first = prompts.read(call({"messages": messages[:4]}))
    messages[2] = {"role": "user", "content": "edited"}
    later = call({"messages": messages})
    second = prompts.read(later)
    assert (first.fresh, second.fresh) == ([0, 1, 2, 3], [2, 4, 5])
    assert list(map(json.loads, later.new_items)) == [messages[at] for at in second.fresh]
    assert second.prompt.messages[3] is first.prompt.messages[3]


def test_another_array_of_the_same_name_is_not_the_history():
    body = {"extra": {"messages": [{"role": "user", "content": "no"}]}}
    each = call(body | {"messages": [{"role": "user", "content": "yes"}]})
    assert Prompts().read(each).prompt.messages[0].parts[0].text == "yes"


@pytest.mark.parametrize("har", corpus_files("agents/*/wire.har"))
def test_real_agents(har):
    prompts = Prompts(cache_markers=True)
    for each in wirewitness.open(har):
        assert prompts.read(each).prompt == each.prompt
