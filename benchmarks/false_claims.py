"""How often an experiment with no true effect claims one.

Every config draws its trials from one distribution, with a fixed seed. The product's own analysis
compares each config with the first, and an experiment counts if any comparison is established.
"""

import random
from dataclasses import replace

from wirewitness.experiment import CellName, CellResult, Results, Trial
from wirewitness.experiment.analysis import analysed

SHAPES = {
    "log-normal": lambda draw: draw.lognormvariate(6, 0.7),
    "normal": lambda draw: max(0, draw.gauss(1000, 250)),
    "one in five runs long": lambda draw: draw.lognormvariate(6 + 2 * (draw.random() < 0.2), 0.2),
    "half have no thinking": lambda draw: draw.lognormvariate(6, 0.5) * (draw.random() < 0.5),
    "two values": lambda draw: draw.choice((20, 400)),
}


def rate(shape: str, configs: int, trials: int, experiments: int, effect: float = 1.0) -> float:
    """`effect` multiplies the lengths of the last config."""
    draw = random.Random(f"{shape} {configs} {trials}")
    names = [CellName(str(number)) for number in range(configs)]
    family = tuple((names[0], name) for name in names[1:])
    blank = Results("simulation", "experiment", "thinking_chars", trials, ())

    def cell(name: CellName) -> CellResult:
        sizes = (SHAPES[shape](draw) * (effect if name == names[-1] else 1) for _ in range(trials))
        return CellResult(name, tuple(Trial(1, "", thinking_chars=round(it)) for it in sizes))

    def claims() -> bool:
        results = analysed(replace(blank, cells=tuple(map(cell, names))), [family])
        return any(comparison.established for comparison in results.comparisons)

    return sum(claims() for _ in range(experiments)) / experiments


def main() -> None:
    grids = [(configs, trials) for configs in (2, 6) for trials in (2, 3, 5, 10)]
    print("| lengths |", " | ".join(f"{c} configs, {t} trials" for c, t in grids), "|")
    print("|---|" + "--:|" * len(grids))
    for shape in SHAPES:
        print(f"| {shape} |", " | ".join(f"{rate(shape, *grid, 2000):.1%}" for grid in grids), "|")


if __name__ == "__main__":
    main()
