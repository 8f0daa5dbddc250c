"""A script is given a Request and gives back a Response. Nothing here touches a socket."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

from wirewitness import dialects
from wirewitness.basics import jsonio
from wirewitness.basics.headers import Headers, header
from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import words
from wirewitness.dialects import Dialect, Style
from wirewitness.dialects.shapes import dig
from wirewitness.model import Prompt, Reply

JSON: Headers = (("content-type", "application/json"),)


@dataclass(frozen=True)
class Request:
    """A request came over HTTP, or as one message on a WebSocket."""

    method: str
    url: str  # As the client meant it: the host is that of its Host header.
    headers: Headers = ()  # Names are in lower case.
    body: bytes = b""  # Content encoding removed.
    websocket: bool = False
    number: int = 0  # Counts the requests that reach the script, from 1.

    @cached_property
    def json(self) -> Json:
        """Return the parsed body, or None if it isn't JSON."""
        return jsonio.loads_or_none(self.body)

    @cached_property
    def dialect(self) -> Dialect | None:
        return dialects.recognise(self.url, self.json)

    @cached_property
    def prompt(self) -> Prompt:
        if self.dialect is None:
            return Prompt()
        return self.dialect.with_headers(self.dialect.prompt(self.url, self.json), self.headers)

    def header(self, name: str) -> str | None:
        return header(self.headers, name)


@dataclass(frozen=True, slots=True)
class Response:
    """A response is served in chunks. Each is one write, or one message on a WebSocket.

    Chunks are drawn one at a time, each after the last has left, so a generator may wait or act
    between them.
    """

    chunks: Iterable[bytes]
    status: int = 200
    headers: Headers = JSON
    cut: bool = False  # Drop the connection after the last chunk, leaving the body unfinished.

    def split(self, pieces: int | Callable[[bytes], Iterable[bytes]]) -> Self:
        """Serve the same body in other writes: of a fixed size, or as a function cuts it."""
        body = b"".join(self.chunks)
        if isinstance(pieces, int):
            return replace(self, chunks=[body[i : i + pieces] for i in range(0, len(body), pieces)])
        return replace(self, chunks=list(pieces(body)))

    def between(self, hook: Callable[[int], object]) -> Self:
        """Call `hook(n)` once the nth chunk has been written, the last included."""

        def chunks() -> Iterator[bytes]:
            for written, chunk in enumerate(self.chunks, 1):
                yield chunk
                hook(written)

        return replace(self, chunks=chunks())

    def paced(self, seconds: float) -> Self:
        """Pause after each chunk, so that the client reads them apart."""
        return self.between(lambda _: time.sleep(seconds))

    def cut_after(self, chunks: int) -> Self:
        return replace(self, chunks=islice(self.chunks, chunks), cut=True)


type Script = Callable[[Request], Reply | Response]


def encoded(request: Request, reply: Reply, **style: Any) -> Response:
    """Encode a reply in the request's dialect, streamed if it asks. `style` overrides Style."""
    if request.dialect is None:
        return failure(request, 404, "This is not a model call in any dialect that we know.")
    stream = request.prompt.stream or request.websocket
    apart = bool(dig(request.json, "stream_options", "include_usage"))
    asked = Style(stream, words, usage_apart=apart, websocket=request.websocket, url=request.url)
    reply = replace(reply, model=reply.model or request.prompt.model)
    body = request.dialect.encode(reply, replace(asked, **style))
    return Response(body.frames, headers=(("content-type", body.content_type),))


def failure(request: Request, status: int, message: str, headers: Headers = ()) -> Response:
    """Return an error status, with the body that the request's dialect gives it."""
    dialect = request.dialect or dialects.named("openai-chat")
    body = dialect.encode_error(status, message)
    if request.websocket:
        event = {"type": "error", "status": status, "headers": dict(headers)}
        body = jsonio.dumps(jsonio.loads(body) | event)
    return Response([body], status, JSON + headers)


def in_turn(*answers: Reply | Response | Script) -> Script:
    """Return a script that gives each answer once, and the last from then on."""

    def script(request: Request) -> Reply | Response:
        answer = answers[min(request.number, len(answers)) - 1]
        return answer(request) if callable(answer) else answer

    return script
