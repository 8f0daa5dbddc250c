"""Small captures and HAR files for tests, spelt out without our encoders."""

import json
from dataclasses import replace

from wirewitness.capture.exchange import About, Exchange, Read
from wirewitness.capture.store import Writer

URL = "https://api.example.com/v1/chat/completions"
START = 1_800_000_000.0
SSE = (("Content-Type", "text/event-stream"),)
USAGE = {"prompt_tokens": 100, "completion_tokens": 7}


def chunk(finish=None, usage=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    event = {"id": "r1", "model": "m-1", "choices": [choice], "usage": usage}
    return b"data: %s\n\n" % json.dumps(event, ensure_ascii=False).encode(
        "utf-8", "backslashreplace"
    )


def tool(index, name=None, arguments=""):
    named = {"id": f"call_{index}"} if name else {}
    return chunk(
        tool_calls=[{"index": index, **named, "function": {"name": name, "arguments": arguments}}]
    )


ENDING = [chunk(finish="stop", usage=USAGE), b"data: [DONE]\n\n"]
EVENTS = [
    chunk(reasoning_content="Let me "),
    chunk(reasoning_content="think."),
    chunk(content="391"),
]


def request(question="What is 17*23?", **fields):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    return json.dumps({"model": "m", "messages": messages, "stream": True} | fields).encode()


def exchange(events=(*EVENTS, *ENDING), **changes):
    """A streamed chat call whose events arrive a quarter of a second apart."""
    reads = tuple(Read(START + n / 4, data) for n, data in enumerate(events, 1))
    ended = START + len(reads) / 4
    whole = Exchange("POST", URL, START, (), request(), 200, SSE, reads, ended, "complete")
    return replace(whole, **changes)


def stored(path, *exchanges, **about):
    with Writer(path, About(**{"started": START} | about)) as writer:
        for each in exchanges:
            writer.add(each)
    return path


def har_entry(url=URL, sent=None, received=None, headers=None, **more):
    received = b"".join([*EVENTS, *ENDING]).decode() if received is None else received
    return {
        "startedDateTime": "2027-01-15T08:00:00.000Z",
        "time": 1500,
        "request": {
            "method": "POST",
            "url": url,
            "headers": [{"name": name, "value": value} for name, value in (headers or {}).items()],
            "postData": {"text": (sent or request()).decode()},
        },
        "response": {
            "status": 200,
            "headers": [{"name": "content-type", "value": "text/event-stream"}],
            "content": {"text": received, "size": len(received.encode())},
        },
    } | more


def har(path, *entries):
    path.write_text(json.dumps({"log": {"version": "1.2", "entries": entries}}, indent=1))
    return path
