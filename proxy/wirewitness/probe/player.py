"""The provider's part in one run: a check for the conversation, and plain answers for the rest."""

import signal
import threading
from collections.abc import Iterator
from pathlib import Path

from wirewitness.launch import Child
from wirewitness.playback import Request, Response
from wirewitness.probe import side_calls
from wirewitness.probe.checks import Check
from wirewitness.probe.scene import Inapplicable, Scene, new_marker
from wirewitness.probe.side_calls import Survey

TIME_TO_SAVE = 1.5  # Seconds from a whole reply to the signal.
TIME_TO_END = 5.0  # Seconds for which an answer is held back from an agent that has been signalled.


def why_not(check: Check, opening: Request, folder: Path) -> str | None:
    """Why a check doesn't apply to an agent that opens with this request."""
    try:
        next(check.play(Scene(opening, folder)))
    except Inapplicable as reason:
        return str(reason)
    return None


class Player:
    """A script for the provider."""

    def __init__(self, check: Check, survey: Survey, folder: Path) -> None:
        self.check, self._survey, self._folder = check, survey, folder
        self.marker = new_marker()
        self.scene: Scene | None = None  # Set by the conversation's first request.
        self.child: Child | None = None
        self.signalled = False
        self._responses: Iterator[Response] = iter(())
        self._lock = threading.Lock()
        self._ended = threading.Event()

    def __call__(self, request: Request) -> Response:
        if kind := self._survey.side_call(request):
            return side_calls.answer(request, kind)
        with self._lock:
            response = self._next(request)
        plain = Scene(request, self._folder)
        return response or plain.reply(plain.text())

    def _next(self, request: Request) -> Response | None:
        if self.scene is None:
            self.scene = Scene(request, self._folder, self.marker, self._terminate, self._hold)
            self._responses = self.check.play(self.scene)
        self.scene.request = request
        try:
            return next(self._responses, None)
        except Inapplicable:  # This run differs from the plain one, so its reply is never sent.
            return None

    def started(self, child: Child) -> None:
        self.child = child
        if self._ended.is_set():
            child.kill()

    def stop(self) -> None:
        """End the run, if it hasn't ended."""
        self._ended.set()
        if self.child and self.child.running:
            self.child.kill()

    def _terminate(self) -> None:
        threading.Thread(target=self._signal, daemon=True).start()

    def _signal(self) -> None:
        if not self._ended.wait(TIME_TO_SAVE) and self.child and self.child.running:
            self.signalled = True
            self.child.signal(signal.SIGTERM)

    def _hold(self) -> None:
        self._ended.wait(TIME_TO_SAVE + TIME_TO_END)
