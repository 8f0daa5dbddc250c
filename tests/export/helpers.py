"""What the tests of the export formats share."""

import io
from dataclasses import replace

from tests import captures
from tests.support import DIALECTS
from wirewitness import dialects, export
from wirewitness.basics import jsonio
from wirewitness.capture import open_capture
from wirewitness.capture.exchange import Read
from wirewitness.dialects import Style
from wirewitness.export.masked_capture import MaskedCapture
from wirewitness.model import Reply, Text, Thinking

KEY = "sk-proj-Zq7Lm2Vx9Rt4Kp8Wn3Yb6Hd1"
WAYS = {
    **{name: {} for name in DIALECTS},
    "openai-responses on a WebSocket": {"websocket": True},
}


def called(way, reply, question="Hello", size=5, stream=True):
    """An exchange in any dialect, with a read for each event and deltas of `size` characters."""
    dialect, options = dialects.named(way.split()[0]), WAYS[way]
    path, body = dialect.request("anthropic.claude-x", question, stream=stream)
    url = f"https://api.example.com{path}"

    def split(text):
        return [text[at : at + size] for at in range(0, len(text), size)]

    reply = replace(reply, parts=tuple(filter(dialect.carries, reply.parts)))
    encoded = dialect.encode(reply, Style(stream, split, url=url, **options))
    headers = (("Content-Type", encoded.content_type),)
    exchange = captures.exchange(encoded.frames, url=url, response_headers=headers)
    if options:
        body |= {"type": "response.create"}
        socket = url.replace("https", "wss")
        exchange = replace(exchange, method="GET", url=socket, status=101, websocket=True)
    return replace(exchange, request=jsonio.dumps(body), ended=exchange.ended + 0.001)


def rechunked(exchange, size, keep=None):
    """The same body, or its first `keep` bytes, in reads of another size."""
    body = b"".join(read.data for read in exchange.reads)[:keep]
    starts = range(0, len(body), size)
    reads = tuple(Read(captures.START + at / 1024, body[at : at + size]) for at in starts)
    return replace(exchange, reads=reads, ended=reads[-1].time + 0.001)


def exported(capture, format, **options):
    file = io.BytesIO()
    export.load(format).write(MaskedCapture(capture, **options), file)
    return file.getvalue()


def forgetful_run(folder):
    """A capture of two calls, and a transcript that lacks the second one's thinking."""
    saved, calls = [], []
    for number in (1, 2):
        thinking, text = f"Thought {number} is about {KEY}.", f"Answer {number} is given here."
        reply = Reply((Thinking(thinking), Text(text)), id=f"chatcmpl-0000000{number}")
        calls.append(called("openai-chat", reply, f"Question {number}?"))
        saved += [{"role": "user", "content": f"Question {number}?"}]
        saved += [{"role": "assistant", "id": reply.id, "content": text}]
        if number == 1:
            saved[-1]["reasoning_content"] = thinking
    capture = captures.stored(folder, *calls, transcripts=("chat.json",))
    (capture / "chat.json").write_bytes(jsonio.dumps(saved))
    return open_capture(capture)
