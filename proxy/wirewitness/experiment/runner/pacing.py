"""A call may leave after any wait that the provider asks for, and only under the cap."""

import random
import re
import threading
import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

from wirewitness.basics.text import count
from wirewitness.capture import Call
from wirewitness.replay.sender import SendResult

ATTEMPTS = 5
LONGEST_WAIT = 300.0
# Google gives its wait in the error's body, which a gateway may quote inside a string of its own.
_RETRY_DELAY = re.compile(rb'retryDelay\\*"\s*:\s*\\*"(\d+(?:\.\d+)?)s')


class CallGate:
    """All threads pass this gate, because a provider that asks one call to wait means them all."""

    def __init__(self, cap: int) -> None:
        self.stopped: str | None = None  # Why no more calls leave.
        self.calls = 0
        self._cap, self._opens = cap, 0.0
        self._changed = threading.Condition()

    def enter(self) -> bool:
        """Wait for a call's turn and count it. Return False once the run has stopped."""
        with self._changed:
            while not self.stopped and (wait := self._opens - time.monotonic()) > 0:
                self._changed.wait(wait)
            if self.calls >= self._cap:
                self.stop(f"it reached the cap of {count(self._cap, 'call')}")
            if self.stopped:
                return False
            self.calls += 1
            return True

    def spend(self, calls: int) -> None:
        with self._changed:
            self.calls += calls

    def pause(self, seconds: float) -> bool:
        """Hold every call back, and say whether that starts a wait."""
        with self._changed:
            was_open = self._opens <= time.monotonic()
            if seconds > LONGEST_WAIT:
                self.stop(f"the provider asks us to wait {seconds:,.0f} seconds")
            self._opens = max(self._opens, time.monotonic() + seconds)
            return was_open and not self.stopped

    def stop(self, reason: str) -> None:
        with self._changed:
            self.stopped = self.stopped or reason
            self._changed.notify_all()


def wait_after(sent: SendResult, attempt: int) -> float | None:
    """Return the seconds to wait before repeating a call, or None if it is not to be repeated."""
    if not (sent.unreachable or _may_repeat(sent.call)):
        return None
    asked = retry_after(sent.call)
    return 2.0**attempt * random.uniform(0.5, 1) if asked is None else asked


def _may_repeat(call: Call) -> bool:
    """Tell whether to repeat a call, by the rule of OpenAI's and Anthropic's own SDKs."""
    status, advice = call.status or 0, call.response_header("x-should-retry")
    if status >= 400 and advice in ("true", "false"):
        return advice == "true"
    return status in (408, 409, 429) or status >= 500


def retry_after(call: Call) -> float | None:
    """Return the seconds that a response asks us to wait, in a header or in its body."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            return max(0.0, float(call.response_header(name) or "") * unit)
    with suppress(ValueError, OverflowError):
        when = parsedate_to_datetime(call.response_header("retry-after") or "")
        return max(0.0, when.replace(tzinfo=when.tzinfo or UTC).timestamp() - time.time())
    found = _RETRY_DELAY.search(call.response_body)
    return float(found[1]) if found else None
