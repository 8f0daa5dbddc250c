import json
import subprocess

from tests.captures import ENDING, EVENTS, URL, exchange, stored, tool
from tests.support import WIREWITNESS, wirewitness
from wirewitness.capture.exchange import About
from wirewitness.capture.store import Writer


def test_it_follows_until_the_recorder_stops(tmp_path):
    writer = Writer(tmp_path, About())
    command = [*WIREWITNESS, "watch", tmp_path, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child, writer:
        for number in (1, 2):
            writer.add(exchange())
            events = [json.loads(child.stdout.readline()) for _ in range(7)]
            assert (events[4]["content"], events[6]["call"]) == ("Let me think.", number)
            assert child.poll() is None
    assert child.returncode == 0


def test_the_terminal_view_starts_at_the_call_named(tmp_path):
    stored(tmp_path, exchange(), exchange([*EVENTS, tool(0, "read", '{"path":"a"}'), *ENDING]))
    assert wirewitness("watch", f"{tmp_path}:2").stdout.splitlines() == [
        f"[2] {URL}",
        "[2] thinking",
        "Let me think.",
        "[2] text",
        "391",
        '[2] tool read {"path":"a"}',
        "[2] complete: m-1, stop, 7 tokens out, 1.5 s",
        "",
    ]


def test_a_call_that_a_finished_capture_lacks_is_refused(tmp_path):
    result = wirewitness("watch", f"{stored(tmp_path, exchange())}:2")
    assert (result.returncode, "There is no call 2" in result.stderr) == (2, True)
