"""Results say what an experiment found, and are kept in summary.json and configs.json."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from statistics import fmean, median

from wirewitness.basics import files, jsonio
from wirewitness.basics.errors import UserError
from wirewitness.basics.jsonio import Json
from wirewitness.experiment.plan import CellName
from wirewitness.experiment.trial import MEASURES, Trial

SUMMARY = "summary.json"
CONFIGS = "configs.json"


@dataclass(frozen=True, slots=True)
class CellResult:
    name: CellName
    trials: tuple[Trial, ...]  # Failed ones too.
    sent: Mapping[str, Json] = field(default_factory=dict)  # Its entry in configs.json.

    @property
    def failed(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.failure]

    def values(self, measure: str) -> list[int]:
        found = (getattr(trial, measure) for trial in self.trials if not trial.failure)
        return [value for value in found if value is not None]

    def mean(self, measure: str) -> float | None:
        return fmean(values) if (values := self.values(measure)) else None

    def to_json(self, measure: str) -> Json:
        values = self.values(measure)
        return {
            **self.name._asdict(),
            **{name: self.values(name) for name in MEASURES},
            "mean": self.mean(measure),
            "median": median(values) if values else None,
            "range": [min(values), max(values)] if values else None,
            "failed": len(self.failed),
            "trials": [asdict(trial) for trial in self.trials],
        }


@dataclass(frozen=True, slots=True)
class Comparison:
    a: str
    b: str
    prompt_a: str
    prompt_b: str
    change: float | None  # mean(b) / mean(a) - 1.
    interval: tuple[float, float] | None
    p: float | None
    p_adjusted: float | None
    established: bool
    trials_needed: int | None = None  # For each config, where the effect is not established.
    same_request: bool = False
    sentence: str = ""

    @property
    def names(self) -> tuple[CellName, CellName]:
        return CellName(self.a, self.prompt_a), CellName(self.b, self.prompt_b)


@dataclass(frozen=True, slots=True)
class Results:
    """These are an experiment's results. Escape their text: it may come from a capture or spec."""

    name: str
    kind: str
    measure: str  # What `mean`, the comparisons and the plot are about.
    trials: int  # As planned for each cell.
    cells: tuple[CellResult, ...]
    comparisons: tuple[Comparison, ...] = ()
    headline: str = ""
    findings: tuple[str, ...] = ()  # What else it shows, besides each comparison's sentence.
    notes: tuple[str, ...] = ()  # Failures, and what limits the findings.
    same_requests: tuple[tuple[CellName, ...], ...] = ()  # Groups of cells that send one request.
    interaction: Mapping[str, Json] | None = None  # Of an ablation's two factors.
    about: str = ""
    stopped: str | None = None  # Why the run ended early.

    def cell(self, name: CellName) -> CellResult:
        return next(cell for cell in self.cells if cell.name == name)

    def label(self, name: CellName) -> str:
        return name.label(cell.name for cell in self.cells)

    @property
    def compared_nothing(self) -> bool:
        """This is true if there were comparisons to make, and none had enough trials."""
        needed = min(2, self.trials)
        return bool(self.comparisons) and all(
            any(len(self.cell(name).values(self.measure)) < needed for name in it.names)
            for it in self.comparisons
        )

    def to_json(self) -> Json:
        return {each.name: getattr(self, each.name) for each in fields(self)} | {
            "cells": [cell.to_json(self.measure) for cell in self.cells],
            "comparisons": [asdict(each) for each in self.comparisons],
            "same_requests": [[name._asdict() for name in it] for it in self.same_requests],
        }

    def configs_json(self) -> Json:
        return [cell.name._asdict() | dict(cell.sent) for cell in self.cells]


def is_experiment(path: Path) -> bool:
    return (path / SUMMARY).is_file() and (path / CONFIGS).is_file()


def load(folder: Path) -> Results:
    """Read an experiment's folder. Each trial's capture is `folder / trial.capture`."""
    summary, configs = (files.read_text(folder / name) for name in (SUMMARY, CONFIGS))
    try:
        return _results(jsonio.loads(summary), jsonio.loads(configs))
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{folder} does not hold an experiment's results: {reason}.") from error


def _results(summary: Json, configs: Json) -> Results:
    sent = {_name(entry): entry for entry in configs}
    cells = tuple(
        CellResult(_name(it), tuple(map(Trial.from_json, it["trials"])), sent.get(_name(it), {}))
        for it in summary["cells"]
    )
    comparisons = tuple(map(_comparison, summary["comparisons"]))
    if summary["measure"] not in MEASURES:
        raise ValueError("its measure is unknown")
    if not {name for each in comparisons for name in each.names} <= {it.name for it in cells}:
        raise ValueError("a comparison names no cell")
    return Results(
        **{key: str(summary[key]) for key in ("name", "kind", "measure", "headline", "about")},
        trials=int(summary["trials"]),
        cells=cells,
        comparisons=comparisons,
        findings=tuple(map(str, summary["findings"])),
        notes=tuple(map(str, summary["notes"])),
        same_requests=tuple(tuple(map(_name, group)) for group in summary["same_requests"]),
        interaction=summary["interaction"] and dict(summary["interaction"]),
        stopped=summary["stopped"] and str(summary["stopped"]),
    )


def _name(entry: Json) -> CellName:
    return CellName(str(entry["config"]), str(entry["prompt"]))


def _comparison(entry: Json) -> Comparison:
    def number(key: str) -> float | None:
        return None if entry[key] is None else float(entry[key])

    interval = entry["interval"]
    return Comparison(
        **{key: str(entry[key]) for key in ("a", "b", "prompt_a", "prompt_b", "sentence")},
        change=number("change"),
        interval=(float(interval[0]), float(interval[1])) if interval else None,
        p=number("p"),
        p_adjusted=number("p_adjusted"),
        established=bool(entry["established"]),
        trials_needed=entry["trials_needed"] and int(entry["trials_needed"]),
        same_request=bool(entry["same_request"]),
    )
