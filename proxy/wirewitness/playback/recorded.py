"""A capture can serve as a script: each request gets the response that was recorded for it."""

import hashlib
import re
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

from wirewitness import diff
from wirewitness.basics.errors import UserError
from wirewitness.basics.headers import Headers
from wirewitness.basics.text import one_line
from wirewitness.capture import Call, Capture
from wirewitness.capture.history import Prompts
from wirewitness.dialects import Dialect
from wirewitness.diff.text import Printer
from wirewitness.model import Prompt, Text, ToolResult
from wirewitness.playback.provider import Provider
from wirewitness.playback.routine import answer as routine_answer
from wirewitness.playback.script import Request, Response, failure
from wirewitness.recorder.hosts import is_loopback
from wirewitness.secrets import by_pattern

# These describe the recorded connection and its coding, or the recording user's session.
NOT_SERVED = {
    "connection", "keep-alive", "transfer-encoding", "content-length", "content-encoding",
    "alt-svc", "set-cookie", "trailer", "upgrade",
}  # fmt: skip
HEADER_LIMIT = 8192
UNMATCHED = 400  # No client retries it, and each shows its message.


class Moment(NamedTuple):
    """This is a request's place in its conversation. It has to agree with the recording's.

    It leaves out what changes from run to run (the date and folder in a system prompt, session
    ids, what tools return) and what a fix changes (the replies that are sent back).
    """

    dialect: Dialect | None
    websocket: bool
    stream: bool
    purpose: str | None
    model: str | None
    continues: str | None
    has_tools: bool
    user_turns: int
    tool_results: int
    last_words: str

    @classmethod
    def of(cls, dialect: Dialect | None, websocket: bool, prompt: Prompt) -> "Moment":
        turns = [message for message in prompt.messages if message.role == "user"]
        said = [part.text for turn in turns for part in turn.parts if isinstance(part, Text)]
        parts = (part for message in prompt.messages for part in message.parts)
        return cls(
            dialect,
            websocket,
            prompt.stream,
            prompt.purpose,
            prompt.model,
            prompt.continues,
            has_tools=bool(prompt.tools),
            user_turns=len(turns),
            tool_results=sum(isinstance(part, ToolResult) for part in parts),
            last_words=said[-1] if said else "",
        )


class RequestDigests(NamedTuple):
    """These digests of the rest of a request choose among the calls of one Moment."""

    system: bytes
    tools: bytes
    messages: bytes
    settings: bytes

    @classmethod
    def of(cls, prompt: Prompt) -> "RequestDigests":
        settings = [sorted(each.items()) for each in (prompt.thinking, prompt.sampling)]
        values = (prompt.system, prompt.tools, prompt.messages, settings)
        return cls(*(hashlib.sha1(ascii(value).encode()).digest() for value in values))

    def differences(self, other: "RequestDigests") -> tuple[str, ...]:
        return tuple(name for name in self._fields if getattr(self, name) != getattr(other, name))


class Playback:
    """This script serves a capture. With `strict`, a request's RequestDigests have to agree too.

    `remark` is told of each request that is not as recorded.
    """

    def __init__(
        self,
        capture: Capture,
        *,
        timing: bool = False,
        strict: bool = False,
        remark: Callable[[str], object] = lambda text: None,
    ) -> None:
        self.unmatched: list[str] = []  # The error for each different request that got one.
        self._capture, self._timing, self._strict = capture, timing, strict
        self._remark = remark
        self._lock = threading.Lock()
        self._uses: Counter[int] = Counter()
        self._details = cache(lambda number: RequestDigests.of(capture.call(number).prompt))
        self._calls: defaultdict[Moment, list[int]] = defaultdict(list)
        prompts = Prompts()
        for call in capture:
            if call.dialect:
                moment = Moment.of(call.dialect, call.head.websocket, prompts.read(call).prompt)
                self._calls[moment].append(call.number)
        if not self._calls:
            raise UserError(f"{capture.path} holds no model call to play back.")

    @property
    def origin(self) -> str | None:
        """Return the recorded provider's origin, unless it was local: its port may be ours now."""
        url = urlsplit(next(call.url for call in self._capture if call.dialect))
        local = is_loopback(url.hostname or "localhost")
        return None if local else f"{url.scheme.replace('ws', 'http')}://{url.netloc}"

    def provider(self) -> Provider:
        """Where the recording has no WebSocket an upgrade is refused, and clients fall back."""
        websocket = any(moment.websocket for moment in self._calls)
        return Provider(self, routine=False, websocket=websocket)

    def __call__(self, request: Request) -> Response:
        moment = Moment.of(request.dialect, request.websocket, request.prompt)
        with self._lock:
            if number := self._match(request, moment):
                return self._response(self._capture.call(number))
            return routine_answer(request) or self._refuse(request, moment)

    def _match(self, request: Request, moment: Moment) -> int | None:
        """Find the closest call. Equally close ones, like a failure and its retry, take turns."""
        details = RequestDigests.of(request.prompt)
        calls = {n: details.differences(self._details(n)) for n in self._calls.get(moment, ())}
        number = min(calls, key=lambda n: (len(calls[n]), self._uses[n]), default=None)
        if number is None or (self._strict and calls[number]):
            return None
        self._uses[number] += 1
        if calls[number]:
            other = ", ".join(calls[number])
            self._remark(f"Playback: call {number} answers, despite other {other}.")
        return number

    def _refuse(self, request: Request, moment: Moment) -> Response:
        def distance(other: Moment) -> int:
            return sum(mine != theirs for mine, theirs in zip(moment, other, strict=True))

        nearest = min(self._calls[min(self._calls, key=distance)], key=self._uses.__getitem__)
        problem = _difference(self._capture.call(nearest), request)
        if problem not in self.unmatched:
            self.unmatched.append(problem)
        self._remark(problem)
        return failure(request, UNMATCHED, problem)

    def _response(self, call: Call) -> Response:
        status = 200 if call.head.websocket else call.status or 0
        if not 200 <= status <= 999:
            return Response([b'{"error":{"message":"The recorded call got no response."}}'], 502)
        cut = call.outcome != "complete" and call.head.ending != "complete"
        return Response(self._chunks(call, time.time()), status, _headers(call), cut)

    def _chunks(self, call: Call, began: float) -> Iterator[bytes]:
        for read in call.body_reads():
            if self._timing:
                time.sleep(max(0, began + read.time - call.head.started - time.time()))
            yield read.data


def _headers(call: Call) -> Headers:
    """Return the headers to serve. A browser's HAR also has pseudo-headers and folded values."""
    return tuple(
        (name, one_line(value, HEADER_LIMIT))
        for name, value in call.head.response_headers
        if re.fullmatch(r"[\w-]+", name, re.ASCII) and name.lower() not in NOT_SERVED
    )


def _difference(call: Call, request: Request) -> str:
    """Describe how two requests differ, without the URLs and headers that matching ignores."""
    sides = [
        diff.RequestSide(s.dialect.name if s.dialect else None, "", s.prompt)
        for s in (call, request)
    ]
    lines = [
        f"Playback: no recorded call matches this one (B). Call {call.number} (A) is nearest.",
        *Printer().calls(diff.compare(*sides)),
    ]
    if call.head.websocket != request.websocket:
        lines.append(f"Only {'B' if request.websocket else 'A'} is on a WebSocket.")
    return by_pattern.mask_text("\n".join(lines))[0]
