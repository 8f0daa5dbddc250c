"""Finding the files that an agent wrote during a run."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from wirewitness.agents.invocation import Invocation
from wirewitness.agents.registry import all_agents, of_command, of_request
from wirewitness.agents.values import seconds
from wirewitness.model import Headers

_SLACK = 2.0  # Seconds. Some file systems round times to this.
_FIRST_TIME = re.compile(rb'"(?:timestamp|startTime)": ?"([^"]+Z)"')


def find_transcripts(
    *,
    command: Sequence[str],
    cwd: Path | str | None,
    env: Mapping[str, str],
    since: float,
    until: float | None,
    headers: Headers,
) -> list[Path]:
    """The files that may hold a run: its agent's, or any agent's where that can't be told.

    Another copy of the agent may have written some of them. Only their content can tell.
    """
    run = Invocation(command, Path(cwd or Path.cwd()), env)
    agents = {of_command(command), of_request(headers)}
    chosen = [agent for agent in all_agents() if agent in agents] or all_agents()
    paths = {path for agent in chosen for path in agent.locations(run)}
    return sorted(path for path in paths if _written_between(path, since, until))


def _written_between(path: Path, since: float, until: float | None) -> bool:
    try:
        changed = max(_change_times(path)) >= since - _SLACK
        return changed and (until is None or _begun(path) <= until + _SLACK)
    except OSError:
        return False


def _change_times(path: Path) -> Iterable[float]:
    yield path.stat().st_mtime
    with suppress(OSError):
        yield Path(f"{path}-wal").stat().st_mtime


def _begun(path: Path) -> float:
    """When a log's first record was written, or 0 where it doesn't say."""
    with path.open("rb") as file:
        head = file.read(1 << 16)
    found = head.startswith(b"{") and _FIRST_TIME.search(head)
    return (seconds(found[1].decode("latin-1")) or 0) if found else 0
