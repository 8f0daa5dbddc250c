"""The player is the provider's script for one run. It plays a check, then plain answers."""

import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from wirewitness.launch import Child
from wirewitness.playback import Request, Response, failure
from wirewitness.probe import side_calls
from wirewitness.probe.checks import Check
from wirewitness.probe.context import CheckContext, Inapplicable, Markers
from wirewitness.probe.side_calls import PlainRequests
from wirewitness.probe.target import Target

CALL_LIMIT = 20  # No check needs half as many, side calls included.
TIME_TO_SAVE = 1.5  # Seconds from a whole reply to the signal.
TIME_TO_END = 5.0  # Seconds for which an answer is held back from an agent that has been signalled.


def why_not(check: Check, opening: Request, target: Target) -> str | None:
    """Tell why a check doesn't apply to a program that opens with this request, if it doesn't."""
    with TemporaryDirectory() as folder:
        try:
            next(check.play(CheckContext(opening, target, Path(folder), Markers())))
        except Inapplicable as reason:
            return str(reason)
    return None


class Player:
    """It answers each request of one run, and ends an agent that makes too many."""

    def __init__(
        self, check: Check, target: Target, plain_requests: PlainRequests, markers: Markers
    ) -> None:
        self.check, self.markers = check, markers
        self._target, self._plain_requests = target, plain_requests
        self.folder = target.cwd  # Where the program runs. It is set before that starts.
        self.context: CheckContext | None = None  # Set by the conversation's first request.
        self.looped = False  # The run was stopped for making too many calls.
        self._child: Child | None = None
        self._responses: Iterator[Response] = iter(())
        self._lock = threading.Lock()
        self._ended = threading.Event()

    def __call__(self, request: Request) -> Response:
        if request.number > CALL_LIMIT:
            self.looped = True
            self.stop()
            return failure(request, 400, f"The probe answers no more than {CALL_LIMIT} calls.")
        if kind := self._plain_requests.side_call(request):
            return side_calls.answer(request, kind)
        with self._lock:
            context = self.context or self._begin(request)
            context.request = request
            return self._next(context) or self._plain(context)

    def _begin(self, request: Request) -> CheckContext:
        self.context = CheckContext(request, self._target, self.folder, self.markers)
        self.context.terminate, self.context.hold = self._terminate, self._hold
        self._responses = self.check.play(self.context)
        return self.context

    def _next(self, context: CheckContext) -> Response | None:
        try:
            return next(self._responses, None)
        except Inapplicable as reason:  # This run differs from the plain one.
            context.skip_reason = str(reason)
            return None

    def _plain(self, context: CheckContext) -> Response:
        context.marker = self.markers.plain
        return context.reply(context.text())

    def started(self, child: Child) -> None:
        """Take note of the agent's process. A second one resumes the conversation."""
        if self._child and self.context:
            self.context.resumed = True
        self._child = child
        if self._ended.is_set():
            child.kill()

    def stop(self) -> None:
        """End the run, if it hasn't ended."""
        self._ended.set()
        if self._child and self._child.running:
            self._child.kill()

    def _terminate(self) -> None:
        threading.Thread(target=self._signal, daemon=True).start()

    def _signal(self) -> None:
        if not self._ended.wait(TIME_TO_SAVE) and self._child and self._child.running:
            assert self.context
            self.context.skip_reason = None
            self._child.signal(signal.SIGTERM)

    def _hold(self) -> None:
        self._ended.wait(TIME_TO_SAVE + TIME_TO_END)
