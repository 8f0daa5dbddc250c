"""A splitter cuts a body into frames.

A body's kind is told from its first bytes, because Content-Type can be absent.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from typing import Protocol

from wirewitness.framing.aws import AwsEvents
from wirewitness.framing.documents import JsonDocuments
from wirewitness.framing.sse import FIELDS, ServerEvents
from wirewitness.model import Frame

PLAIN = "text"  # The name of a frame that holds a whole body of no kind that we know.

_PADDING = re.compile(rb"(?:\s|%s)++" % BOM_UTF8)


class Splitter(Protocol):
    def feed(self, data: bytes, time: float) -> list[Frame]:
        """Return the frames that these bytes complete, and hold the rest."""

    def finish(self, time: float) -> list[Frame]:
        """Return what is held as a last frame, which may be torn."""


class Plain:
    """This keeps a body of no known kind, such as a gateway's error page, as one frame."""

    def __init__(self, offset: int) -> None:
        self._offset = offset
        self._body = bytearray()

    def feed(self, data: bytes, time: float) -> list[Frame]:
        self._body += data
        return []

    def finish(self, time: float) -> list[Frame]:
        body, self._body = bytes(self._body), bytearray()
        return [Frame(PLAIN, body, self._offset, self._offset + len(body), time)] if body else []


class WebSocketMessages:
    """This makes a frame of each read of a WebSocket, which is one message."""

    def __init__(self) -> None:
        self._offset = 0

    def feed(self, data: bytes, time: float) -> list[Frame]:
        start, self._offset = self._offset, self._offset + len(data)
        return [Frame("", data, start, self._offset, time)]

    def finish(self, time: float) -> list[Frame]:
        return []


class Body:
    """This splits an HTTP body of any kind, with the splitter that its first bytes call for."""

    def __init__(self) -> None:
        self.splitter: Splitter | None = None  # It is chosen once the first bytes tell.
        self._head = b""
        self._skipped = 0

    @property
    def kind(self) -> type[Splitter] | None:
        """This is the class of splitter that the body has turned out to need."""
        return type(self.splitter) if self.splitter else None

    def feed(self, data: bytes, time: float) -> list[Frame]:
        return list(self.draw(data, time))

    def draw(self, data: bytes, time: float) -> Iterable[Frame]:
        """Do as `feed` does, but split server-sent events off only as they are asked for."""
        if self.splitter is None:
            data = self._choose_splitter(data)
        if isinstance(self.splitter, ServerEvents):
            return self.splitter.draw(data, time)
        return self.splitter.feed(data, time) if self.splitter else []

    def _choose_splitter(self, data: bytes) -> bytes:
        """Choose it if the body so far tells which, and return that body without its padding."""
        head = self._head + data
        self._head = head[padding.end() :] if (padding := _PADDING.match(head)) else head
        self._skipped += len(head) - len(self._head)
        self.splitter = _splitter_for(self._head, self._skipped)
        return self._head

    def finish(self, time: float) -> list[Frame]:
        return self.splitter.finish(time) if self.splitter else []


def splitter(*, websocket: bool) -> Splitter:
    return WebSocketMessages() if websocket else Body()


def _splitter_for(head: bytes, offset: int) -> Splitter | None:
    if head.startswith(b"\0"):
        return AwsEvents(offset)
    if head.startswith((b"{", b"[")):
        return JsonDocuments(offset)
    if head.startswith(FIELDS):
        return ServerEvents(offset)
    if any(opening.startswith(head) for opening in (BOM_UTF8, *FIELDS)):
        return None
    return Plain(offset)
