"""An experiment runs trials of configs and prompts, and claims no more than they show."""

from wirewitness.experiment.ablate import ablation
from wirewitness.experiment.conducting import conduct, default_folder, run
from wirewitness.experiment.narrow import Narrowing
from wirewitness.experiment.plan import Cell, CellName, Command, Plan
from wirewitness.experiment.results import CellResult, Comparison, Results, is_experiment, load
from wirewitness.experiment.runner import Options, Progress, Runner
from wirewitness.experiment.trial import MEASURES, Trial

__all__ = [
    "MEASURES",
    "Cell",
    "CellName",
    "CellResult",
    "Command",
    "Comparison",
    "Narrowing",
    "Options",
    "Plan",
    "Progress",
    "Results",
    "Runner",
    "Trial",
    "ablation",
    "conduct",
    "default_folder",
    "is_experiment",
    "load",
    "run",
]
