"""What each cell really sent, read back from its captures, where credentials are masked."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from wirewitness import credentials
from wirewitness.capture import Call, open_capture
from wirewitness.diff import Side, compare
from wirewitness.errors import UserError
from wirewitness.experiment.plan import Cell, Command, Name
from wirewitness.experiment.trial import Trial
from wirewitness.jsonio import Json
from wirewitness.model import to_json


def first_calls(folder: Path, trials: Mapping[Name, tuple[Trial, ...]]) -> dict[Name, Call]:
    """A call for each cell that has one. The figures outlive a capture that was deleted."""
    opened, calls = cache(open_capture), {}
    for name, each in trials.items():
        for trial in sorted(each, key=lambda trial: bool(trial.failure)):
            if trial.call and name not in calls:
                with suppress(UserError):
                    calls[name] = opened(folder / trial.capture).call(trial.call)
    return calls


def _side(cell: Cell, call: Call | None = None) -> Side | None:
    """What a request will send is known beforehand, and what an agent sends only afterwards."""
    if isinstance(work := cell.work, Command):
        return Side.of(call) if call else None
    return Side(work.dialect.name, work.url, work.prompt, work.headers, lambda: work.json)


def same_requests(
    cells: tuple[Cell, ...], calls: Mapping[Name, Call]
) -> tuple[tuple[Name, ...], ...]:
    groups: list[tuple[Side, list[Name]]] = []
    for cell in cells:
        if side := _side(cell, calls.get(cell.name)):
            names = next((names for first, names in groups if _same(first, side)), None)
            if names is None:
                groups.append((side, names := []))
            names.append(cell.name)
    return tuple(tuple(names) for _, names in groups if len(names) > 1)


def _same(a: Side, b: Side) -> bool:
    """The cheap tests first: a grid has many pairs, and most differ plainly."""
    first, second = (
        (it.prompt.thinking, it.prompt.sampling, len(it.prompt.tools)) for it in (a, b)
    )
    return first == second and compare(a, b).same


def described(cell: Cell, call: Call | None) -> dict[str, Json]:
    """A cell's entry in configs.json."""
    entry: dict[str, Json] = {}
    if isinstance(cell.work, Command):
        entry["command"] = list(credentials.mask_command(cell.work.argv))
    if call:
        prompt = to_json(call.prompt)
        entry |= {"dialect": call.dialect and call.dialect.name, "url": call.url}
        entry |= {key: prompt[key] for key in ("model", "thinking", "sampling", "system", "tools")}
        entry["request"] = call.request
    return entry
