"""While an agent has the terminal, our signals are its signals."""

import signal
import threading
from contextlib import ExitStack
from typing import Self

from wirewitness.launch.child import Child, in_foreground

TYPED = ("SIGINT", "SIGQUIT", "SIGBREAK", "SIGTSTP")  # A terminal sends these to the child too.
SENT = ("SIGTERM", "SIGHUP")


class SignalRelay(ExitStack):
    """Within the block no signal ends us, so the capture is always finished."""

    def __init__(self, *, active: bool) -> None:
        super().__init__()
        self._active = active and threading.current_thread() is threading.main_thread()
        self._child: Child | None = None
        self._early: list[int] = []

    def __enter__(self) -> Self:
        if self._active:
            for name in TYPED + SENT:
                number = getattr(signal, name, None)
                # What nohup ignores stays ignored, and the child inherits that.
                if number and signal.getsignal(number) is not signal.SIG_IGN:
                    self.callback(signal.signal, number, signal.signal(number, self._relay))
        return self

    def attach(self, child: Child) -> None:
        self._child = child
        for number in self._early:
            child.signal(number)

    def _relay(self, number: int, _: object) -> None:
        if self._child is None:
            self._early.append(number)
        elif signal.Signals(number).name in SENT or not in_foreground():
            self._child.signal(number)
