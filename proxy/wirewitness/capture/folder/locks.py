"""The writer holds a lock on the log, which the system drops however the process ends."""

import sys
from pathlib import Path
from typing import BinaryIO

if sys.platform == "win32":
    import msvcrt

    def lock(file: BinaryIO, *, wait: bool) -> None:
        """Locks here keep readers out, so take a byte far past any content."""
        position = file.tell()
        file.seek(1 << 40)
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
        except PermissionError as error:
            raise BlockingIOError from error
        finally:
            file.seek(position)

    def unlock(file: BinaryIO) -> None:
        """Closing the file is enough here."""

else:
    import fcntl

    def lock(file: BinaryIO, *, wait: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_SH | fcntl.LOCK_NB)

    def unlock(file: BinaryIO) -> None:
        """Closing is not enough: a child that another thread is starting shares the lock."""
        fcntl.flock(file, fcntl.LOCK_UN)


def is_locked(path: Path) -> bool:
    with path.open("rb", buffering=0) as file:
        try:
            lock(file, wait=False)
        except OSError as error:  # Any other error means a file system without locks.
            return isinstance(error, BlockingIOError)
    return False
