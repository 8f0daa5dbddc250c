"""A live capture's events for any number of pages. One thread follows the capture."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress

from wirewitness import jsonio, live
from wirewitness.capture import Capture
from wirewitness.errors import UserError

_HEARTBEAT = 15  # Seconds. Only a write finds out that a page has gone.
_RECENT = 16  # Of the calls that began before we came, this many are followed.


class Feed:
    def __init__(self, capture: Capture) -> None:
        self._news = threading.Condition()
        self._events: list[tuple[int, live.Event]] = []
        self._over = False
        threading.Thread(target=self._follow, args=(capture,), daemon=True).start()

    def _follow(self, capture: Capture) -> None:
        calls = (call for call in capture.updates() if call.number > len(capture) - _RECENT)
        try:
            with suppress(OSError, UserError):
                for serial, event in enumerate(live.events(calls), 1):
                    self._publish(serial, event)
        finally:
            with self._news:
                self._over = True
                self._news.notify_all()

    def _publish(self, serial: int, event: live.Event) -> None:
        with self._news:
            if event["type"] == "call_started":  # Keep the calls in flight and the last few.
                ended = [it["call"] for _, it in self._events if it["type"] == "call_completed"]
                self._events = [it for it in self._events if it[1]["call"] not in ended[:-2]]
            self._events.append((serial, event))
            self._news.notify_all()

    def stream(self) -> Iterator[bytes]:
        """Server-sent events. Each holds a list of the events that `watch --json` prints."""
        told, over = 0, False
        yield b"retry: 1000\n\n"
        while not over:
            with self._news:
                if not self._over and not self._after(told):
                    self._news.wait(_HEARTBEAT)
                fresh, over = self._after(told), self._over
            told = fresh[-1][0] if fresh else told
            yield b"data: %b\n\n" % jsonio.dumps([event for _, event in fresh])
        yield b"event: over\ndata:\n\n"

    def _after(self, serial: int) -> list[tuple[int, live.Event]]:
        return self._events[bisect_right(self._events, serial, key=lambda each: each[0]) :]
