"""The places that records come from: a table, or the files that are named alike."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from wirewitness.agents.generic import names
from wirewitness.agents.log import LogEntry

_NAME_PARTS = re.compile(r"[^\W_]+")
_RANDOM = re.compile(r".*\d.*|[a-f]{4,}|(?=.*[A-Z])(?=.*[a-z]).{16,}")
_WILDCARDS = re.compile(r"\*(?:[-_]\*)+")


@dataclass(eq=False)
class RecordSource:
    """The records of one table, or of files that are named alike.

    They are read again for each pass, so that none need stay in memory.
    """

    pattern: Path  # With a star for each part of the name that differs between its files.
    table: str | None = None
    counts: bool | None = None  # What a profile says: whether it is the conversation.
    files: dict[Path, Callable[[], Iterable[LogEntry]]] = field(default_factory=dict)

    def __iter__(self) -> Iterator[LogEntry]:
        for path in sorted(self.files, key=_natural_order):
            yield from self.files[path]()

    @property
    def name(self) -> str:
        file = self.pattern.name if len(self.files) > 1 else next(iter(self.files)).name
        return f"{file}, table {self.table}" if self.table else file

    @property
    def labels(self) -> list[str]:
        """The names that may show it to be a log."""
        if self.counts:
            return []
        folder = self.pattern.parent.name
        is_log_folder = folder.lower() in ("log", "logs", "debug", "traces", "telemetry")
        return [self.pattern.name, folder if is_log_folder else "", self.table or ""]

    @property
    def is_diagnostic(self) -> bool:
        is_log = self.pattern.suffix == ".log" and not self.counts
        return is_log or any(map(names.names_diagnostics, self.labels))


def pattern_of(path: Path) -> Path:
    """Put stars for what varies in a name: `0007_user.json` and `0008_ai.json` give `*.json`."""

    def starred(found: re.Match[str]) -> str:
        varies = _RANDOM.fullmatch(found[0]) or names.speaker_in(found[0].lower())
        return "*" if varies else found[0]

    return Path(
        _WILDCARDS.sub("*", _NAME_PARTS.sub(starred, str(path.with_suffix("")))) + path.suffix
    )


def _natural_order(path: Path) -> list[str]:
    """A key that sorts numbers by their value, so that message 10 comes after message 9."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]
