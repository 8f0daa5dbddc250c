"""The index: what a walk over the log's headers finds, saved so that no reader need repeat it."""

import io
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import BinaryIO

from wirewitness.basics import jsonio
from wirewitness.basics.files import publish
from wirewitness.capture.exchange import About, Traffic
from wirewitness.capture.folder.log import LOG, Batch, Lane, batches

INDEX = "index"

_BROKEN_OFF = (
    "The recording broke off: the recorder was killed or could not write, or the log is cut short."
)


def merge_facts(facts: dict[str, jsonio.Json], changes: Mapping[str, jsonio.Json]) -> None:
    """A later value replaces an earlier one, but a table is updated row by row."""
    for name, value in changes.items():
        if isinstance(value, Mapping):
            facts.setdefault(name, {}).update(value)
        else:
            facts[name] = value


@dataclass(slots=True)
class Index:
    last: Batch = Batch(0, 0, Lane.GARBAGE)  # noqa: RUF009  # A tuple.
    calls: int = 0
    offsets: list[int] = field(default_factory=list)  # Of each segment of the events lane,
    before: list[int] = field(default_factory=list)  # and how many calls began before it.
    facts: dict[str, jsonio.Json] = field(default_factory=dict)

    @property
    def end(self) -> int:
        """How much of the log it covers."""
        return self.last.end

    @property
    def closed(self) -> bool:
        return bool(self.facts.get("closed"))

    def about(self, *, live: bool) -> About:
        known = {each.name for each in fields(About)} & self.facts.keys()
        values = {name: self.facts[name] for name in known}
        values |= {name: tuple(each) for name, each in values.items() if isinstance(each, list)}
        values["hosts"] = {host: Traffic(*each) for host, each in values.get("hosts", {}).items()}
        if not (live or self.closed):
            values["gaps"] = tuple(dict.fromkeys((*values.get("gaps", ()), _BROKEN_OFF)))
        return About(**values, live=live)

    def note(self, batch: Batch, payload: bytes | None) -> None:
        if batch.lane == Lane.EVENTS:
            if batch.first:
                self.offsets.append(batch.offset)
                self.before.append(self.calls)
        elif batch.lane == Lane.ABOUT and payload:
            merge_facts(self.facts, jsonio.loads(payload))
        self.calls = max(self.calls, batch.calls)
        self.last = batch

    def catch_up(self, log: BinaryIO) -> bool:
        """Take in the rest of the log, and say whether what that needed of it was sound."""
        sound = True
        for batch in batches(log, self.end, os.fstat(log.fileno()).st_size):
            payload = batch.payload(log) if batch.lane in (Lane.ABOUT, Lane.GARBAGE) else b""
            sound &= payload is not None
            self.note(batch, payload)
        return sound

    def save(self, folder: Path) -> None:
        """Where the folder is read-only or full, readers just walk the log."""
        payload = jsonio.dumps([[*self.last], self.calls, self.offsets, self.before, self.facts])
        with suppress(OSError):
            publish(folder / INDEX, Batch.of(payload, 0, Lane.ABOUT, 0).header() + payload)


def read_index(folder: Path, *, save: bool) -> Index:
    """The index of the log as it is now, whatever state the saved one is in."""
    with (folder / LOG).open("rb") as log:
        index = _saved(folder, log) or Index()
        covered = index.end
        sound = index.catch_up(log)
    if save and sound and index.end > covered:
        index.save(folder)
    return index


def _saved(folder: Path, log: BinaryIO) -> Index | None:
    """The saved index, if it is sound and its last batch stands in this log."""
    try:
        with (folder / INDEX).open("rb") as file:
            (whole,) = batches(file, 0, file.seek(0, io.SEEK_END))
            last, *rest = jsonio.loads(whole.payload(file) or b"")
    except (OSError, ValueError):
        return None
    index = Index(Batch(*last), *rest)
    found = batches(log, index.last.offset, os.fstat(log.fileno()).st_size)
    return index if next(found, None) == index.last else None
