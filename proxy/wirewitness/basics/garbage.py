"""Keeping Python's garbage collector out of the way of work that builds many lasting objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 1 << 30


@contextmanager
def young_objects_only() -> Iterator[None]:
    """Collect only new objects meanwhile.

    What an audit reads stays in use until its end, so going through the older objects again and
    again frees next to nothing, and takes a tenth of the time.
    """
    young, middle, old = gc.get_threshold()
    if middle == _NEVER:  # An outer caller or another thread has done this, and will undo it.
        yield
        return
    gc.set_threshold(young, _NEVER, old)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)
