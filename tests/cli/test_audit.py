import json

import pytest

from tests.captures import exchange, stored
from tests.support import cli
from wirewitness.capture import locate


@pytest.fixture
def log(tmp_path):
    question = {"role": "user", "content": "What is 17*23?"}
    answer = {"role": "assistant", "thinking": "Let me think.", "content": "391"}
    (path := tmp_path / "chat.jsonl").write_text(f"{json.dumps(question)}\n{json.dumps(answer)}\n")
    return path


def test_a_capture_and_a_transcript_may_come_in_either_order(tmp_path, log):
    capture = stored(tmp_path / "capture", exchange())
    right, swapped = cli("audit", capture, log), cli("audit", log, capture)
    assert (right.exit_code, swapped.exit_code, swapped.output) == (0, 0, right.output)


def test_a_transcript_alone_gets_the_command_that_audits_it(log):
    capture = stored(locate.new_capture_path("mine"), exchange())
    result = cli("audit", log)
    assert result.exit_code == 2
    assert f"`wirewitness audit {capture.name} {log}`" in result.stderr
