"""The pages of a conversation whose requests name an earlier reply in place of a history."""

from dataclasses import replace

import pytest

from tests.captures import stored
from tests.export.helpers import called
from wirewitness.basics import jsonio
from wirewitness.capture import open_capture
from wirewitness.model import Reply, Text
from wirewitness.viewer.dialogue import CaptureSnapshot


def asked(question, number, after=None):
    reply = Reply((Text(f"Answer {question}"),), id=f"resp_{number:012}")
    body = {"model": "m", "input": [{"role": "user", "content": f"Question {question}"}]}
    if after:
        body["previous_response_id"] = f"resp_{after:012}"
    return replace(called("openai-responses", reply), request=jsonio.dumps(body))


def refused(exchange):
    error = exchange.reads[0]._replace(data=b'{"error": {"message": "Slow down."}}')
    return replace(exchange, status=429, reads=(error,))


RUNS = {  # The calls after the first two, and each piece that leaves with the call that lacks it.
    "a retry": ([refused(asked("C", 3, after=2)), asked("C", 4, after=2)], []),
    "a step back": (
        [asked("C", 3, after=2), asked("D", 4, after=1)],
        [("Question B", 4), ("Answer B", 4), ("Question C", 4)],
    ),
    "a return to the branch that was left": (
        [asked("C", 3, after=1), asked("D", 4, after=2)],
        [("Question B", 3), ("Question C", 4)],
    ),
}


@pytest.mark.parametrize(("later", "gone"), RUNS.values(), ids=list(RUNS))
def test_only_what_the_server_no_longer_holds_is_gone(tmp_path, later, gone):
    capture = open_capture(stored(tmp_path, asked("A", 1), asked("B", 2, after=1), *later))
    (thread,) = CaptureSnapshot(capture).threads
    assert [(life.part.text, life.left) for life in thread.lives if life.left] == gone


def test_a_retry_is_no_new_turn(tmp_path):
    calls = asked("A", 1), refused(asked("B", 2, after=1)), asked("B", 3, after=1)
    rounds = CaptureSnapshot(open_capture(stored(tmp_path, *calls))).rounds()
    assert [(each.turn, each.retry_of) for each in rounds] == [(1, None), (2, None), (2, 2)]
