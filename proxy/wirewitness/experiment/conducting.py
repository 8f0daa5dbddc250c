"""To conduct an experiment is to run what is missing, analyse it all, and write the files."""

import hashlib
import re
from pathlib import Path

from wirewitness.capture import locate, open_capture
from wirewitness.capture.store import amend
from wirewitness.experiment import ablate, analysis, report, sent
from wirewitness.experiment.narrow import Bisection, Narrowing
from wirewitness.experiment.plan import Plan
from wirewitness.experiment.results import CellResult, Results
from wirewitness.experiment.runner import Options, Runner


def run(plan: Plan, folder: Path, options: Options) -> Results:
    """Run a plan into a folder, or go on with what that holds. It asks nobody."""
    return conduct(plan.aimed(options.destination), Runner(folder, options))


def conduct(plan: Plan, runner: Runner, narrowing: Narrowing | None = None) -> Results:
    """Run a plan that has been aimed. An interrupted run has results too."""

    def results_of(plan: Plan) -> Results:
        runner.run(plan)
        return _results(plan, runner)

    results = Bisection(narrowing, plan, results_of).results() if narrowing else results_of(plan)
    if plan.kind != "replay":
        report.write(results, runner.folder)
    elif not results.stopped:
        amend(runner.folder, exit_status=0)
    return results


def _results(plan: Plan, runner: Runner) -> Results:
    trials = {cell.name: runner.journal.of(cell.id, plan.trials) for cell in plan.cells}
    calls = sent.first_calls(runner.folder, trials)
    cells = tuple(
        CellResult(cell.name, trials[cell.name], sent.described(cell, calls.get(cell.name)))
        for cell in plan.cells
    )
    measured = Results(
        plan.name,
        plan.kind,
        plan.measure or analysis.measure_of(cells),
        plan.trials,
        cells,
        findings=tuple(sent.differences(plan, calls)),
        notes=plan.notes,
        same_requests=sent.same_requests(plan.cells, calls),
        about=plan.about,
        stopped=runner.gate.stopped,
    )
    results = analysis.analysed(measured, plan.families)
    return ablate.explained(results, plan) if plan.kind == "ablate" else results


def default_folder(plan: Plan, source: str) -> Path:
    """Choose a folder that the same command finds again. Only an ended replay starts anew."""
    digest = hashlib.sha256(ascii(source).encode()).hexdigest()[:8]
    label = re.sub(r"\W+", "-", plan.name)[:40].strip("-")
    first = locate.captures_folder() / f"{label or plan.kind}-{digest}"
    return next(path for path in locate.numbered(first) if not _is_ended_replay(path))


def _is_ended_replay(path: Path) -> bool:
    return locate.is_capture(path) and open_capture(path).about.exit_status is not None
