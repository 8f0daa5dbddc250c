"""Other ways of being stopped, made to act as Ctrl-C does, so that cleaning up has one path."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def like_ctrl_c(*names: str) -> Iterator[None]:
    """Signals that this system lacks, or that nohup ignores, are left alone."""
    with ExitStack() as undo:
        for number in signal.Signals:
            if number.name in names and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
                undo.callback(signal.signal, number, signal.SIG_DFL)
        yield
