"""What a log held before the run. An earlier copy of the same reply would hide a loss.

That happens under playback, and with any provider that repeats itself. It concerns only logs of
unknown format, as those of known agents have times.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from wirewitness import agents
from wirewitness.agents.generic import GENERIC
from wirewitness.agents.transcript import Record, Transcript
from wirewitness.errors import UserError

type Records = tuple[Record, ...]


def read_logs(paths: Sequence[Path], agent: str | None) -> list[Transcript]:
    """A pipe is left alone: it can be read but once."""
    with suppress(UserError, OSError):
        there = [path for path in paths if path.is_file() or path.is_dir()]
        return [each for each in agents.read_transcripts(there, agent) if each.agent == GENERIC]
    return []


def added(before: Sequence[Transcript], written: Sequence[Transcript]) -> list[Transcript]:
    """What each log that the run wrote to has gained: all of one that was written afresh."""
    old = {log.path: log.unread for log in before}
    return [replace(log, unread=_gain(old.get(log.path, ()), log.unread)) for log in written]


def _gain(old: Records, new: Records) -> Records:
    had = set(old)
    gain = [record for record in new if record not in had]
    if old and gain and (text := _appended(old[0], gain[0])):
        return (replace(gain[0], strings=(text,)), *gain[1:])
    return tuple(gain) if _messages(old) < _messages(new) else new


def _messages(records: Records) -> set[Record]:
    """What stands between them, such as the time of saving, may change as a log grows."""
    return {record for record in records if record.role} or set(records)


def _appended(old: Record, new: Record) -> str:
    """A text file is one record, which grows at its end."""
    grew = old.place == new.place and len(old.strings) == len(new.strings) == 1
    first, second = old.strings[0], new.strings[0]
    return second[len(first) :] if grew and second.startswith(first) else ""
