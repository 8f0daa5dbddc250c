"""A made-up coding session, as a capture with its transcript. The tests and the docs' pictures
use it. Its agent saves no more than 256 characters of thinking, which cuts call 3."""

import json
import random

from tests.captures import SSE, START, URL
from tests.export.helpers import exported
from wirewitness import dialects, experiment
from wirewitness.basics.text import words
from wirewitness.capture import open_capture
from wirewitness.capture.exchange import About, Exchange, Read
from wirewitness.capture.store import Writer
from wirewitness.demo.model import ScriptedModel
from wirewitness.dialects import Style
from wirewitness.model import Reply, Text, Thinking, ToolCall, Usage
from wirewitness.playback import Provider
from wirewitness.replay import Destination, Edits, recorded

MODEL = "scripted-coder"
CAP = 256
SYSTEM = "You are a coding agent in the user's terminal. Read before you edit, and run the tests. "
TOOLS = {
    "bash": "Run a shell command in the project's folder.",
    "read": "Read a file.",
    "edit": "Replace one exact piece of a file.",
    "write": "Create a file.",
}
SOURCE = '''def days_between(first, last):
    """Every day of the report."""
    count = (last - first).days + 1
    return [first + timedelta(n) for n in range(count)]'''
LONG_THOUGHT = (
    "The caller passes midnight of the next day as `last`, so the range is half open. Adding one "
    "to the count treats it as closed, and the report takes in a day that has barely begun. The "
    "weekly report calls the same function, so I have to check that too: it also passes the next "
    "Monday, which makes it eight days long. Dropping the `+ 1` fixes both, and nothing else calls "
    "it. I should say so in the docstring, or the next reader will put it back."
)
ANSWER = """## Fixed

`days_between` treated a **half-open** range as closed, so each report took in one day too many.

| Report | Before | Now |
| --- | --: | --: |
| nightly | 2 days | 1 day |
| weekly | 8 days | 7 days |

All 14 tests pass."""
EDIT = {
    "path": "reports/period.py",
    "oldText": SOURCE,
    "newText": SOURCE.replace(" + 1", "").replace(
        "Every day of the report", "From `first` up to, but not including, `last`"
    ),
}
TEST = "def test_one_night_is_one_day():\n    assert len(days_between(MONDAY, TUESDAY)) == 1\n"

# What the user says, what the model thinks and says, the tool that it calls, and the result.
STEPS = [
    (
        "The nightly report counts one day too many. Find out why, and fix it.",
        "An off-by-one in a date range is likely. First find where the days are counted.",
        "I'll look for the place that builds the range of days.",
        (
            "bash",
            {"command": "rg -n 'days' reports/"},
            "reports/period.py:3: count = (last - first)",
        ),
    ),
    (None, "Only one place counts days.", "", ("read", {"path": "reports/period.py"}, SOURCE)),
    (
        None,
        LONG_THOUGHT,
        "The range is half open, and the `+ 1` closes it.",
        ("edit", EDIT, "Done."),
    ),
    (None, "Now the tests.", "", ("bash", {"command": "pytest -q"}, "14 passed in 0.31s")),
    (None, "Both reports are right now. A table shows it best.", ANSWER, None),
    (
        "Add a test, so that it stays fixed.",
        "One night should be one day.",
        "",
        ("write", {"path": "tests/test_period.py", "content": TEST}, "Wrote 2 lines."),
    ),
    (None, "Run it.", "", ("bash", {"command": "pytest -q tests/test_period.py"}, "1 passed")),
    (None, "It passes.", "I added `test_one_night_is_one_day`, and it passes.", None),
]


def write(path):
    """Call 6 misses the cache: its system prompt has a new time in it."""
    about = About(START, command=("coder",), transcripts=("transcript.jsonl",))
    history, chance, time, cached = [], random.Random(1), START, 0
    with Writer(path, about) as writer:
        for number, (asked, thinking, text, tool) in enumerate(STEPS, 1):
            history += [{"role": "user", "content": asked}] if asked else []
            request = _request(history, "09:14" if number < 6 else "09:16")
            call = tool and ToolCall(f"call_{number:016}", tool[0], tool[1])
            parts = filter(None, (Thinking(thinking), text and Text(text), call))
            sizes = (
                3000 + len(request) // 4,
                len(f"{thinking}{text}{call}") // 4,
                len(thinking) // 4,
            )
            usage = Usage(*sizes, cache_read=0 if asked else cached)
            reply = Reply(tuple(parts), f"reply_{number:016}", MODEL, usage=usage)
            exchange = _exchange(request, reply, time, chance, stall=number == 3)
            writer.add(exchange)
            history += _messages(thinking, text, call, tool and tool[2])
            time, cached = exchange.ended + chance.uniform(0.2, 2), usage.input
        writer.about(ended=time)
    saved = (
        each | {"reasoning_content": each["reasoning_content"][:CAP]}
        if each["role"] == "assistant"
        else each
        for each in history
    )
    (path / "transcript.jsonl").write_text("".join(json.dumps(each) + "\n" for each in saved))
    return path


def _request(history, clock):
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    tools = [
        {"type": "function", "function": {"name": name, "description": job, "parameters": schema}}
        for name, job in TOOLS.items()
    ]
    system = {"role": "system", "content": f"{SYSTEM}The time is {clock}."}
    body = {"model": MODEL, "messages": [system, *history], "tools": tools, "stream": True}
    return json.dumps(body | {"enable_thinking": True, "temperature": 0.2}).encode()


def _exchange(request, reply, started, chance, stall):
    style = Style(stream=True, split=words)
    time, reads = started + chance.uniform(0.4, 0.9), []
    for at, frame in enumerate(dialects.named("openai-chat").encode(reply, style).frames):
        time += chance.expovariate(35) + 1.6 * (stall and at == 52)
        reads.append(Read(time, frame))
    headers = (("Content-Type", "application/json"),)
    return Exchange(
        "POST", URL, started, headers, request, 200, SSE, tuple(reads), time, "complete"
    )


def _messages(thinking, text, call, result):
    said = {"role": "assistant", "reasoning_content": thinking, "content": text}
    if not call:
        return [said]
    function = {"name": call.name, "arguments": json.dumps(call.arguments)}
    return [
        said | {"tool_calls": [{"id": call.id, "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": call.id, "content": result},
    ]


def ablation(capture, folder):
    """An experiment on the capture's first call, against the demo's scripted model."""
    request = Edits(system=SYSTEM * 3)(recorded(open_capture(capture), 1))
    with Provider(ScriptedModel()) as provider:
        options = experiment.Options(Destination(provider.url), jobs=1)
        return experiment.run(experiment.ablation(request), folder, options)


def one_file(capture):
    return exported(capture, "html").decode()
