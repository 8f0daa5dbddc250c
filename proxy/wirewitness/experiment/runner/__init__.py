"""The runner makes the trials that a folder lacks, shuffled and side by side."""

import random
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from wirewitness.capture.locate import numbered
from wirewitness.experiment.plan import Cell, Command, Plan
from wirewitness.experiment.runner import pacing
from wirewitness.experiment.runner.agent import AgentRunner
from wirewitness.experiment.runner.pool import WorkerPool
from wirewitness.experiment.trial import Journal, Trial, is_refusal
from wirewitness.replay import Destination, ReplayRequest, urls
from wirewitness.replay.sender import Sender, SendResult

INTERRUPTED = "it was interrupted"
CAPTURE = "capture"


@dataclass(frozen=True, slots=True)
class Options:
    destination: Destination = Destination()  # noqa: RUF009  # It is frozen.
    jobs: int = 4
    max_calls: int = 200
    timeout: float = 600.0  # Of silence from a provider; of an agent's whole run.
    own_ca: Path | None = None  # Of a provider of our own, which is reached past any proxy.


class Job(NamedTuple):
    cell: Cell
    number: int


class Progress:
    """The runner tells this what happens, from any thread."""

    def added(self, plan: Plan, trials: int) -> None: ...

    def ended(self, cell: Cell, trial: Trial) -> None: ...

    def waiting(self, seconds: float, reason: str) -> None: ...

    def interrupted(self) -> None: ...


class Runner:
    """This runs a plan's trials into a folder. Making one sends nothing and writes nothing."""

    _sender: Sender | None = None

    def __init__(self, folder: Path, options: Options, progress: Progress | None = None) -> None:
        self.folder, self.options = folder, options
        self.journal = Journal(folder)
        self.gate = pacing.CallGate(options.max_calls)
        self._progress = progress or Progress()
        self._agents = AgentRunner(options.destination.key_env, options.timeout)
        self._lock = threading.Lock()
        self._running = self._answered = False
        self._tried: set[tuple[str, int]] = set()  # What fails waits for the next run.

    def jobs(self, plan: Plan) -> list[Job]:
        """List the missing trials in shuffled rounds, so that drift touches all cells alike."""
        missing = self.journal.missing
        jobs = [Job(cell, n) for cell in plan.cells for n in missing(cell.id, plan.trials)]
        jobs = [job for job in jobs if (job.cell.id, job.number) not in self._tried]
        return sorted(jobs, key=lambda job: (job.number, random.random()))

    def check(self, jobs: Sequence[Job]) -> None:
        """Refuse now what would fail later: a key or a program that isn't there."""
        works = {job.cell.id: job.cell.work for job in jobs}.values()
        for work in works:
            if isinstance(work, ReplayRequest):
                self.options.destination.refuse_login(work)
        for work in works:
            if isinstance(work, Command):
                self._agents.check(work)
            elif key := self.options.destination.key(work):
                key.value()

    def run(self, plan: Plan) -> None:
        """Run the missing trials. If that ends early, `gate.stopped` says why."""
        if self.gate.stopped or not (jobs := self.jobs(plan)):
            return
        self.check(jobs)
        self._tried.update((job.cell.id, job.number) for job in jobs)
        with ExitStack() as stack:
            self._open(
                stack, plan.kind, any(isinstance(job.cell.work, ReplayRequest) for job in jobs)
            )
            stack.callback(self._abandon)
            self._running = True
            self._progress.added(plan, len(jobs))
            first, rest = self._stages(jobs)
            self._run_stage(first)
            if rest:
                self._stop_if_nothing_works(plan)
            self._run_stage(rest)

    def _run_stage(self, jobs: Sequence[Job]) -> None:
        if not self.gate.stopped:
            WorkerPool(jobs, self._try, self.options.jobs).run(self._interrupt, self._last_heard)

    def _stop_if_nothing_works(self, plan: Plan) -> None:
        """Stop where several cells have all failed their first trial: the rest would fail too."""
        if len(plan.cells) < 2 or any(self.journal.has_worked(cell.id) for cell in plan.cells):
            return
        if trials := self.journal.of(plan.cells[0].id, plan.trials):
            self.gate.stop(f"every config failed its first trial ({trials[-1].failure})")

    def _stages(self, jobs: Sequence[Job]) -> tuple[list[Job], list[Job]]:
        """Split off one trial of each cell that has yet to work, so that a refusal costs little."""
        first: dict[str, Job] = {}
        rest = []
        for job in jobs:
            if job.cell.id in first or self.journal.has_worked(job.cell.id):
                rest.append(job)
            else:
                first[job.cell.id] = job
        return list(first.values()), rest

    def _open(self, stack: ExitStack, kind: str, sends: bool) -> None:
        """Open the journal and the capture. A replay's folder is the capture, so it goes first."""
        capture, options = self.folder / CAPTURE, self.options
        if kind == "replay":
            capture = self.folder
        else:
            self.journal.start()
        if sends:
            sender = Sender(capture, kind, options.timeout, options.own_ca)
            self._sender = stack.enter_context(sender)
        self.journal.start()

    def _interrupt(self) -> None:
        self.gate.stop(INTERRUPTED)
        self._progress.interrupted()

    def _last_heard(self) -> float:
        if self._agents.running:  # They have a time limit of their own.
            return time.monotonic()
        return self._sender.last_read if self._sender else 0.0

    def _abandon(self) -> None:
        with self._lock:
            self._running = False
        self._agents.kill()

    def _try(self, job: Job) -> None:
        work = job.cell.work
        trial = self._run_agent(work, job) if isinstance(work, Command) else self._send(work, job)
        with self._lock:
            if trial and self._running:
                self._answered |= not trial.failure
                self.journal.add(job.cell.id, trial)
                self._progress.ended(job.cell, trial)

    def _send(self, request: ReplayRequest, job: Job) -> Trial | None:
        """Make one trial. Repeat a call that was turned away, but not one that was paid for."""
        trial = None
        for attempt in range(pacing.ATTEMPTS):
            if not (self._sender and self.gate.enter()):
                break
            sent = self._sender.send(request, self.options.destination.key(request))
            capture = self._sender.folder.relative_to(self.folder).as_posix()
            trial = _measured(Trial(job.number, capture, retries=attempt), sent)
            if not trial.failure:
                break
            wait = pacing.wait_after(sent, attempt)
            is_last = wait is None or attempt + 1 == pacing.ATTEMPTS
            if not self._answered and _is_misaddressed(sent):
                self.gate.stop(trial.failure)
            elif is_last and is_refusal(sent.call):
                self._refused(job.cell, trial.failure)
            if wait is None:
                break
            if not is_last and self.gate.pause(wait):
                self._progress.waiting(wait, trial.failure)
        return trial

    def _refused(self, cell: Cell, failure: str) -> None:
        """Stop the run if this cell has never worked, since every trial would be refused."""
        if not self.journal.has_worked(cell.id):
            self.gate.stop(f"the provider refused `{cell.name.config}` with {failure}")

    def _run_agent(self, command: Command, job: Job) -> Trial | None:
        if not self.gate.enter():
            return None
        names = numbered(self.folder / "runs" / f"{job.cell.id}-{job.number}")
        folder = next(path for path in names if not path.exists())
        trial = Trial(job.number, folder.relative_to(self.folder).as_posix())
        ran = self._agents.run(command, trial, folder)
        self.gate.spend(ran.calls - 1)
        if ran.trial.failure and ran.refused:
            self._refused(job.cell, ran.trial.failure)
        return ran.trial


def _is_misaddressed(sent: SendResult) -> bool:
    """Tell whether the address or the key is wrong, which no other config would mend."""
    status = sent.call.status or 0
    return sent.unreachable or status == 401 or 300 <= status < 400


def _measured(trial: Trial, sent: SendResult) -> Trial:
    trial = trial.measured([sent.call])
    if sent.call.status is None:
        return replace(
            trial, failure=f"no answer from {urls.origin(sent.call.url)}: {sent.problem}"
        )
    return trial
