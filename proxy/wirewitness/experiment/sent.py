"""What each cell really sent is read back from its captures, where credentials are masked."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

from wirewitness.basics.errors import UserError
from wirewitness.basics.jsonio import Json
from wirewitness.capture import Call, open_capture
from wirewitness.diff import RequestSide, compare
from wirewitness.diff.meaning import system_of
from wirewitness.experiment.plan import Cell, CellName, Command, Plan
from wirewitness.experiment.trial import Trial
from wirewitness.model import Prompt, text_of, to_json
from wirewitness.secrets import by_pattern


def first_calls(folder: Path, trials: Mapping[CellName, tuple[Trial, ...]]) -> dict[CellName, Call]:
    """Find a call for each cell. A cell whose capture was deleted has none."""
    opened, calls = cache(open_capture), {}
    for name, each in trials.items():
        for trial in sorted(each, key=lambda trial: bool(trial.failure)):
            if trial.call and name not in calls:
                with suppress(UserError):
                    calls[name] = opened(folder / trial.capture).call(trial.call)
    return calls


def _side(cell: Cell, call: Call | None = None) -> RequestSide | None:
    """Return a cell's request for comparing. An agent's is known only once it has run."""
    if isinstance(work := cell.work, Command):
        return RequestSide.of(call) if call else None
    return RequestSide(work.dialect.name, work.url, work.prompt, work.headers, lambda: work.json)


def same_requests(
    cells: tuple[Cell, ...], calls: Mapping[CellName, Call]
) -> tuple[tuple[CellName, ...], ...]:
    """Find the groups of cells that send one and the same request."""
    alike: defaultdict[str, list[tuple[RequestSide, list[CellName]]]] = defaultdict(list)
    for cell in cells:
        if side := _side(cell, calls.get(cell.name)):
            groups = alike[_outline(side.prompt)]
            names = next((names for first, names in groups if compare(first, side).same), None)
            if names is None:
                groups.append((side, [cell.name]))
            else:
                names.append(cell.name)
    return tuple(tuple(names) for groups in alike.values() for _, names in groups if len(names) > 1)


def _outline(prompt: Prompt) -> str:
    """Make a key that equal requests share, so that few need comparing in full."""
    said = [text_of(message.parts) for message in prompt.messages[-1:]]
    settings = [prompt.model, prompt.thinking, prompt.sampling]
    return json.dumps([settings, len(system_of(prompt)), len(prompt.tools), said], sort_keys=True)


def differences(plan: Plan, calls: Mapping[CellName, Call]) -> Iterator[str]:
    """Say what an agent's setting did to its request, which no spec shows."""
    names = [cell.name for cell in plan.cells]
    agents = {cell.name for cell in plan.cells if isinstance(cell.work, Command)}
    for a, b in chain.from_iterable(plan.families):
        if {a, b} & agents and {a, b} <= calls.keys() and a.prompt == b.prompt:
            first, second = (replace(RequestSide.of(calls[name]), reply=None) for name in (a, b))
            found = compare(first, second)
            if not found.same:
                same = "" if found.thinking else " The thinking switches are the same."
                sides = f"With `{a.label(names)}` as A and `{b.label(names)}` as B"
                yield f"{sides}: {found.summary}{same}"


def described(cell: Cell, call: Call | None) -> dict[str, Json]:
    """Make a cell's entry in configs.json."""
    entry: dict[str, Json] = {}
    if isinstance(cell.work, Command):
        entry["command"] = list(by_pattern.mask_command(cell.work.argv))
    if call:
        prompt = to_json(call.prompt)
        entry |= {"dialect": call.dialect and call.dialect.name, "url": call.url}
        entry |= {key: prompt[key] for key in ("model", "thinking", "sampling", "system", "tools")}
        entry["request"] = call.request
    return entry
