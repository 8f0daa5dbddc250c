"""An estimate says what a run would send, and where, before anything is sent."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from wirewitness.basics.jsonio import Json
from wirewitness.experiment import sent, wording
from wirewitness.experiment.narrow import Narrowing
from wirewitness.experiment.plan import Cell, Command, Plan
from wirewitness.experiment.runner import Runner
from wirewitness.replay import Destination, ReplayRequest
from wirewitness.secrets import by_pattern

LONGER_WHEN_CHANGED = 10  # A model can think that much more without a system prompt or tools.
LEAST_TOKENS = 200  # The recorded reply counts as this long, because it may have had no thinking.
_CODE = re.compile(r"[$`;|<>(]")


@dataclass(frozen=True, slots=True)
class Estimate:
    calls: int  # An agent's run counts as one.
    agent_runs: int
    more_calls: int  # The budget for narrowing.
    done: int  # Trials that the folder holds already.
    input_tokens: int  # Of the requests that are known beforehand.
    output_tokens: int | None  # If each reply to a changed context is far longer.
    output_tokens_as_recorded: int | None  # If each reply is as long as the recorded one.
    cells: int
    trials: int
    targets: tuple[str, ...]  # Each endpoint with its key's variable, and each command.
    reads: tuple[str, ...]
    notes: tuple[str, ...]
    out: str

    def to_json(self) -> Json:
        return asdict(self)


def estimate(plan: Plan, runner: Runner, narrowing: Narrowing | None = None) -> Estimate:
    jobs = runner.jobs(plan)
    requests = [job.cell.work for job in jobs if isinstance(job.cell.work, ReplayRequest)]
    destination = runner.options.destination
    return Estimate(
        calls=len(jobs),
        agent_runs=len(jobs) - len(requests),
        more_calls=narrowing.budget if narrowing else 0,
        done=len(plan.cells) * plan.trials - len(jobs),
        input_tokens=sum(job.cell.input_tokens or 0 for job in jobs),
        output_tokens=sum(map(_reply_tokens, requests)) or None,
        output_tokens_as_recorded=sum(request.reply_tokens or 0 for request in requests) or None,
        cells=len(plan.cells),
        trials=plan.trials,
        targets=tuple(dict.fromkeys(_target(cell, destination) for cell in plan.cells)),
        reads=plan.reads,
        notes=(*plan.notes, *_logins(plan), *_twins(plan)),
        out=str(runner.folder),
    )


def _reply_tokens(request: ReplayRequest) -> int:
    recorded = request.reply_tokens or 0
    if recorded and request.context_edited:
        return max(recorded, LEAST_TOKENS) * LONGER_WHEN_CHANGED
    return recorded


def _logins(plan: Plan) -> set[str]:
    return {it.subscription.advice for it in plan.requests if it.subscription and it.system_edited}


def _target(cell: Cell, destination: Destination) -> str:
    work = cell.work
    if isinstance(work, Command):
        line = f"run {_command_line(work)} in {work.cwd}"
        return f"{line} (answered by {destination.url})" if work.stand_in else line
    if key := destination.key(work):
        return f"POST {work.url} with the key in ${key.variable}"
    if work.keyed:
        return (
            f"POST {work.url} with no key (the recording had one: --url and --key-env send yours)"
        )
    return f"POST {work.url} with no key"


def _command_line(command: Command) -> str:
    """Show a command with its keys masked, and with any code in it left visible.

    The user agrees to run what this shows, so code must not hide behind a name like a key's.
    """
    words = [f"{name}={value}" for name, value in command.env.items()] + list(command.argv)
    shown = [
        by_pattern.mask_text(word)[0] if _CODE.search(word) else masked
        for word, masked in zip(words, by_pattern.mask_command(words), strict=True)
    ]
    return shlex.join(shown)


def _twins(plan: Plan) -> Iterator[str]:
    names = [cell.name for cell in plan.cells]
    for group in sent.same_requests(plan.cells, {}):
        yield wording.one_request([name.label(names) for name in group])
