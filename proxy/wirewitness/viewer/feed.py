"""A live capture's events for any number of pages. One thread follows the capture."""

import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from queue import Empty, SimpleQueue

from wirewitness.basics import jsonio
from wirewitness.basics.errors import UserError
from wirewitness.capture import Call, live, open_capture

_HEARTBEAT = 15  # Seconds. Only a write finds out that a page has gone.
_RECENT = 16  # A page that connects is told of the calls in flight, and of this many others.


class Feed:
    """Each page has a queue of its own, so none misses an event, however slowly it reads."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._pages: list[SimpleQueue[live.LiveEvent]] = []
        self._kept: dict[int, list[live.LiveEvent]] = {}  # For pages that are yet to connect.
        self._ended: deque[int] = deque()
        self._last: list[live.LiveEvent] = []  # The "over" event, once there is one.
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        gaps: tuple[str, ...] = ("The viewer could not follow the recording to its end.",)
        try:
            for event in live.events(self._updates()):
                self._publish(event)
            gaps = open_capture(self._path).about.gaps
        except (OSError, UserError) as error:
            gaps = (*gaps, str(error))
        finally:
            self._publish({"type": "over", "gaps": gaps})

    def _updates(self) -> Iterator[Call]:
        capture = open_capture(self._path)
        in_flight = {call.number for call in capture if call.head.ending is None}
        first = len(capture) - _RECENT
        return (it for it in capture.updates() if it.number > first or it.number in in_flight)

    def _publish(self, event: live.LiveEvent) -> None:
        with self._lock:
            if event["type"] == "over":
                self._last.append(event)
            else:
                self._kept.setdefault(event["call"], []).append(event)
            if event["type"] == "call_completed":
                event["state"] = live.state_of(event["outcome"], event["status"], event["ending"])
                self._ended.append(event["call"])
                if len(self._ended) > _RECENT:
                    del self._kept[self._ended.popleft()]
            for page in self._pages:
                page.put(event)

    def stream(self) -> Iterator[bytes]:
        """Yield server-sent events. Each holds a list of the events that `watch --json` prints."""
        page = SimpleQueue[live.LiveEvent]()
        with self._lock:
            events = [event for own in self._kept.values() for event in own] + self._last
            self._pages.append(page)
        try:
            yield b"retry: 1000\n\n"
            while True:
                yield b"data: %b\n\n" % jsonio.dumps(events)
                if events and events[-1]["type"] == "over":
                    return
                events = _waiting(page)
        finally:
            with self._lock:
                self._pages.remove(page)


def _waiting(page: SimpleQueue[live.LiveEvent]) -> list[live.LiveEvent]:
    try:
        events = [page.get(timeout=_HEARTBEAT)]
    except Empty:
        return []
    return events + [page.get() for _ in range(page.qsize())]
