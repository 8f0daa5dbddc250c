"""Other ways of being stopped, made to act as Ctrl-C does, so that cleaning up has one path."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def like_ctrl_c(*names: str) -> Iterator[None]:
    """Make these signals raise KeyboardInterrupt, unless the system lacks or ignores them."""
    with ExitStack() as undo:
        for number in signal.Signals:
            if number.name in names and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
                undo.callback(signal.signal, number, signal.SIG_DFL)
        yield
