"""Adding batches to the log, and packing a lane into segments."""

from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from wirewitness.basics import jsonio
from wirewitness.basics.errors import UserError
from wirewitness.basics.files import is_vacant
from wirewitness.basics.zstd import zstd
from wirewitness.capture.folder.index import read_index
from wirewitness.capture.folder.locks import is_locked, lock, unlock
from wirewitness.capture.folder.log import LOG, Batch, Lane
from wirewitness.capture.folder.records import BodyExtent

_BATCHES_PER_INDEX = 1024  # A reader of a live capture walks no more than these.


class Packing(NamedTuple):
    """How a lane is packed. A segment ends after `size` raw bytes or `span` batches of any lane."""

    lane: Lane
    size: int
    span: int
    level: int
    window_log: int


EVENTS = Packing(Lane.EVENTS, size=1 << 20, span=512, level=4, window_log=20)
# A new segment pays for a whole request again, so these are long. The window has to reach back
# to the conversation's last request, and it is most of the writer's memory.
REQUESTS = Packing(Lane.REQUESTS, size=128 << 20, span=4096, level=3, window_log=23)
LARGE_REQUESTS = REQUESTS._replace(size=512 << 20, window_log=26)


class Appender:
    """The end of the log, locked. It keeps the index in step."""

    def __init__(self, folder: Path, file: BinaryIO) -> None:
        with suppress(OSError):  # Not every file system has locks.
            lock(file, wait=True)
        self.folder, self.file, self.batches = folder, file, 0
        self.index = read_index(folder, save=False)
        file.truncate(file.seek(self.index.end))  # A torn last batch would swallow the next.

    @classmethod
    def create(cls, folder: Path) -> Self:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not is_vacant(folder):
                raise FileExistsError
            (folder / LOG).touch(0o600, exist_ok=False)
        except FileExistsError:
            hint = "A capture needs a new or empty folder."
            raise UserError(f"{folder} is already in use.", hint) from None
        except OSError as error:
            raise UserError(f"Cannot write a capture to {folder}: {error.strerror}.") from error
        with suppress(OSError):  # Nor has every one modes.
            folder.chmod(0o700)
        return cls(folder, (folder / LOG).open("r+b", buffering=0))

    @classmethod
    def reopen(cls, folder: Path) -> Self:
        if is_locked(folder / LOG):
            raise UserError(f"{folder} is still being written.")
        return cls(folder, (folder / LOG).open("r+b", buffering=0))

    def close(self) -> None:
        self.index.save(self.folder)
        with suppress(OSError):
            unlock(self.file)
        self.file.close()

    def write(self, lane: Lane, payload: bytes, after: Batch | None, calls: int = 0) -> Batch:
        batch = Batch.of(payload, self.index.end, lane, calls or self.index.calls, after)
        rest = memoryview(batch.header() + payload)
        try:
            while rest:
                rest = rest[self.file.write(rest) :]
        except OSError:
            self.file.close()  # With the lock gone and no closing batch, readers see the gap.
            raise
        self.index.note(batch, payload)
        self.batches += 1
        if self.batches % _BATCHES_PER_INDEX == 0:
            self.index.save(self.folder)
        return batch

    def write_about(self, changes: dict[str, jsonio.Json]) -> None:
        facts = {name: value for name, value in changes.items() if name != "live"}
        if "hosts" in facts:
            facts["hosts"] = {host: [*traffic] for host, traffic in facts["hosts"].items()}
        self.write(Lane.ABOUT, jsonio.dumps(facts), None)


class Segments:
    """One lane, as a series of zstd frames that are flushed at every batch."""

    def __init__(self, log: Appender, plan: Packing) -> None:
        self._log, self.plan = log, plan
        self._latest: Batch | None = None
        self._offset = self._room = self._deadline = 0

    def write(self, content: bytes, calls: int = 0) -> BodyExtent:
        if self._room <= 0 or self._log.batches >= self._deadline:
            self._open()
        self._room -= len(content)
        payload = self._zstd.compress(content, zstd.ZstdCompressor.FLUSH_BLOCK)
        self._latest = self._log.write(self.plan.lane, payload, self._latest, calls)
        return BodyExtent(self._offset, self._latest.offset)

    def _open(self) -> None:
        plan, key = self.plan, zstd.CompressionParameter
        self._zstd = zstd.ZstdCompressor(
            options={
                key.compression_level: plan.level,
                key.window_log: plan.window_log,
                key.enable_long_distance_matching: plan.lane == Lane.REQUESTS,
            }
        )
        self._latest, self._offset = None, self._log.index.end
        self._room, self._deadline = plan.size, self._log.batches + plan.span
