"""Whole prompts for many calls in a row, decoding the history that they share only once."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from wirewitness.basics.jsonio import Json
from wirewitness.capture.call import Call
from wirewitness.capture.history import Prompts
from wirewitness.model import Message, to_json

_REMEMBERED_MESSAGES = 5000


def with_prompts(calls: Iterable[Call]) -> Iterator[Call]:
    """The calls, each with its `prompt` ready."""
    prompts = Prompts(cache_markers=True)
    for call in calls:
        call.prompt = prompts.as_sent(call).prompt
        yield call


def json_objects(calls: Iterable[Call]) -> Iterator[Json]:
    """`Call.to_json` of each call."""
    known: dict[int, tuple[Message, Json]] = {}  # Holding a message keeps its id from reuse.
    for call in with_prompts(calls):
        if len(known) > _REMEMBERED_MESSAGES + len(messages := call.prompt.messages):
            known.clear()
        known |= {id(it): (it, to_json(it)) for it in messages if id(it) not in known}
        call.prompt = replace(call.prompt, messages=())
        value = call.to_json()
        value["prompt"]["messages"] = [known[id(message)][1] for message in messages]
        yield value
