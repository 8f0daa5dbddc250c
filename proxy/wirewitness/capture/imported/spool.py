"""The calls of an imported file, kept in a temporary file once they outgrow memory."""

import pickle
import threading
import weakref
from tempfile import SpooledTemporaryFile

from wirewitness.basics.errors import UserError
from wirewitness.capture.exchange import Exchange

_IN_MEMORY = 32 << 20


class Spool:
    """Exchanges by their offsets. The file is private to the user, and goes with the process."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115  # It lives as long as we do.
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def add(self, exchange: Exchange) -> int:
        """Keep an exchange, and return its offset. All are added before any is read."""
        offset = self._file.tell()
        try:
            pickle.dump(exchange, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            hint = "Make room, or name another folder in TMPDIR."
            raise UserError(f"Cannot write a temporary file: {error.strerror}.", hint) from error
        return offset

    def get(self, offset: int) -> Exchange:
        with self._lock:
            self._file.seek(offset)
            exchange: Exchange = pickle.load(self._file)
        return exchange
