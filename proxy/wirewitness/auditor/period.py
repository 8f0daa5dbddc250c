"""When a run took place, and which transcripts were written then."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wirewitness import agents
from wirewitness.agents.transcript import Transcript
from wirewitness.capture import Capture
from wirewitness.errors import UserError

_EARLY, _LATE = 2.0, 3.0  # Seconds by which an agent's own times may lie outside its calls.
_IDLE = 60  # A conversation that was last saved so long before the run is not read.
_OVERLAP = 8  # So many of the last calls may each be the one that ended last.
_ZONE, _DAY = 1800, 86_400


class Period(NamedTuple):
    since: float
    until: float

    def holds(self, time: float | None, early: float = 0) -> bool:
        """Whether what was saved at this time may be of this run."""
        return not time or self.since - early <= time <= self.until

    def is_by_another_clock(self, time: float) -> bool:
        """Whether a time lies days away, or would be right in another time zone."""
        zones = round((time - self.since) / _ZONE)
        return abs(time - self.since) > _DAY or self.holds(time - zones * _ZONE)


ALWAYS = Period(0, math.inf)


def period_of(capture: Capture) -> Period:
    about = capture.about
    if not len(capture):
        return ALWAYS
    last = [capture.call(n).head for n in range(max(1, len(capture) - _OVERLAP), len(capture) + 1)]
    since = capture.call(1).head.started - _EARLY
    until = math.inf if about.live else max(head.ended or head.started for head in last) + _LATE
    return Period(min(since, about.started or since), max(until, about.ended or until))


def own_transcripts(
    capture: Capture, agent: str | None, env: Mapping[str, str]
) -> list[Transcript]:
    """Those that the run noted, or else all that were written in its time."""
    period, found = period_of(capture), dict[Path, Transcript]()
    for path in _paths(capture, period, env):
        with suppress(UserError):  # A file that nobody named may be gone, or another agent's.
            read = agents.read_transcripts([path], agent, since=period.since - _IDLE)
            found |= {transcript.path: transcript for transcript in read}
    return list(found.values())


def _paths(capture: Capture, period: Period, env: Mapping[str, str]) -> list[Path]:
    about = capture.about
    if about.transcripts or not len(capture):
        return [capture.path / path for path in about.transcripts]
    return agents.find_transcripts(
        command=about.command,
        cwd=about.cwd,
        env=env,
        since=period.since,
        until=None if period.until == math.inf else period.until,
        headers=capture.call(1).head.request_headers,
    )
