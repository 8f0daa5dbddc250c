"""An experiment's page, and the way from each trial to its call."""

from typing import TYPE_CHECKING

from flask import abort, g, redirect, request
from flask.typing import ResponseReturnValue
from markupsafe import Markup

from wirewitness.viewer.sources import ExperimentSource
from wirewitness.viewer.web import library, link, pages, render

if TYPE_CHECKING:  # Experiments bring an HTTP client and statistics, which no other page needs.
    from wirewitness.experiment import Results, Trial
    from wirewitness.experiment.results import CellResult


def _results() -> "Results":
    from wirewitness.experiment import load

    return load(g.source.path) if isinstance(g.source, ExperimentSource) else abort(404)


def _trial_link(trial: "Trial") -> str | None:
    return link("trial", capture=trial.capture, call=trial.call) if trial.call else None


def _has(cell: "CellResult", capture: str) -> bool:
    return any(trial.capture == capture for trial in cell.trials)


@pages.get("/experiment")
def experiment() -> str:
    from wirewitness.experiment import MEASURES, plot, tables

    results = _results()
    return render(
        "experiment",
        results=results,
        plot=Markup(plot.svg(results, _trial_link)),
        tables=(tables.cells(results), tables.comparisons(results)),
        unit=MEASURES[results.measure].unit,
        trial_link=_trial_link,
    )


@pages.get("/trial")
def trial() -> ResponseReturnValue:
    """Only a capture that the results name is opened."""
    results, capture = _results(), request.args.get("capture", "")
    labels = {
        each.call: f"{results.label(cell.name)}, trial {each.number}"
        for cell in results.cells
        for each in cell.trials
        if each.capture == capture and each.call
    }
    if (number := request.args.get("call", 0, int)) not in labels:
        abort(404)
    source = library().trials(g.source.path / capture, g.source)
    source.labels = labels
    if any("command" in cell.sent and _has(cell, capture) for cell in results.cells):
        return redirect(link("conversation", source))  # An agent's trial is all of its calls.
    return redirect(link("call", source, number=number))
