"""What the tests of diff, replay and experiments share: recorded calls, and a scripted model."""

import json
import random
import threading

from tests import captures
from wirewitness import dialects
from wirewitness.capture import Call, open_capture
from wirewitness.model import Reply, Text, Thinking, Tool, Usage

SYSTEM = "# Role\nYou are a coding agent.\n\n# Style\nBe brief.\n\n# Safety\nAsk before deleting."
TOOLS = tuple(
    Tool(name, f"The {name} tool.", {"type": "object", "properties": {"path": {"type": "string"}}})
    for name in ("read", "write", "shell", "calculator", "search")
)


def asking(dialect="openai-chat", origin="https://api.example.com", fields=None, **edits):
    """The URL and JSON of a request with our system prompt and tools, unless edited."""
    dialect = dialects.named(dialect)
    path, body = dialect.request("anthropic.claude-x", "What is 17*23?", stream=True)
    edits = {"system": SYSTEM, "tools": TOOLS} | edits
    url, body = dialect.edit(origin + path, body, **edits)
    return url, body | (fields or {})


def exchange(url, body, headers=(), **changes):
    sent = body if isinstance(body, bytes) else json.dumps(body).encode()
    return captures.exchange(url=url, request=sent, request_headers=tuple(headers), **changes)


def call(url, body, headers=(), **changes):
    return Call(1, exchange(url, body, headers, **changes))


def recording(folder, *requests, headers=(), **changes):
    """A capture of these (url, body) pairs, or of our usual request."""
    exchanges = (exchange(*each, headers, **changes) for each in requests or [asking()])
    return open_capture(captures.stored(folder / "recorded", *exchanges))


def thinks(characters):
    thinking = (Thinking("x" * characters),) if characters else ()
    return Reply((*thinking, Text("391")), usage=Usage(input=10, output=5 + characters // 4))


def model(length, spread=0.1):
    """A script whose thinking is about `length(prompt)` characters, seeded for each length."""
    lock, generators = threading.Lock(), {}

    def script(request):
        typical = length(request.prompt)
        with lock:
            generator = generators.setdefault(request.body, random.Random(len(request.body)))
            return thinks(round(typical * generator.lognormvariate(0, spread)))

    return script
