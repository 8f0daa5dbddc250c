import json

from wirewitness import dialects
from wirewitness.dialects import Style


def read(dialect, *chunks, status=200, websocket=False):
    dialect = dialects.named(dialect) if isinstance(dialect, str) else dialect
    reader = dialects.ReplyReader(dialect, status, websocket)
    for chunk in chunks:
        reader.feed(chunk)
    reader.finish()
    return reader.stream()


def sse(*events):
    return b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in events)


def chat(*deltas, finish="stop"):
    choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": finish}]
    return sse(*({"choices": [{"index": 0} | choice]} for choice in choices))


def in_threes(text):
    return [text[at : at + 3] for at in range(0, len(text), 3)]


def encode(name, reply, *, stream=True, model="claude", **style):
    dialect = dialects.named(name)
    url = style.pop("url", None) or dialect.request(model, "hi", stream=stream)[0]
    return dialect.encode(reply, Style(stream, in_threes, url=url, **style))
