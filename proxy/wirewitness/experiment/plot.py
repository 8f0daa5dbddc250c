"""The plot has a row for each cell and a dot for each trial, on a logarithmic axis."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import escape
from itertools import count, groupby, takewhile
from math import log

from wirewitness.basics.text import one_line
from wirewitness.experiment.results import CellResult, Results
from wirewitness.experiment.trial import MEASURES, Trial
from wirewitness.experiment.wording import amount

_WIDTH, _ROW, _TOP, _BOTTOM, _RIGHT = 520, 38, 60, 40, 150
_ZERO = 60
_LABEL = 48  # Characters.
_LETTER = 7.4  # About the width of one.
_INK, _FAINT, _GRID, _DOT, _MEAN = "#1f2328", "#59636e", "#d8dee4", "#0969da", "#bc4c00"

type TrialUrl = Callable[[Trial], str | None]


@dataclass(frozen=True, slots=True)
class _Axis:
    left: float
    ticks: list[int]

    def x(self, value: float) -> float:
        """Place a value on the axis. Zero has a column of its own, left of the other ticks."""
        zero = self.ticks[0] == 0
        low, high = self.ticks[1 if zero else 0], self.ticks[-1]
        gap = _ZERO if zero else 0
        start = self.left + gap
        if value < low:
            return round(self.left + gap * value / low, 1)
        return round(start + (self.left + _WIDTH - start) * log(value / low) / log(high / low), 1)


def _ticks(values: list[int]) -> list[int]:
    """Choose round numbers that enclose the values. Many decades get fewer each."""
    low, high = min(filter(None, values), default=1), max([1, *values])
    steps = [1]
    if high < 100 * low:
        steps = [1, 2, 5]
    elif high < 10_000 * low:
        steps = [1, 3]
    rounds = (step * 10**power for power in count() for step in steps)
    ticks = list(takewhile(lambda tick: tick <= 10 * high, rounds))
    first = max(tick for tick in ticks if tick <= low)
    last = min(tick for tick in ticks if tick >= high and tick > first)
    zero = [0] if 0 in values else []
    return zero + [tick for tick in ticks if first <= tick <= last]


def svg(results: Results, link: TrialUrl = lambda trial: None) -> str:
    """Draw the plot as SVG, with no script and no style sheet.

    Its classes let a page recolour it, and `link` gives the address that a trial's dot leads to.
    """
    labels = _shortened([one_line(results.label(cell.name), 1000) for cell in results.cells])
    values = [value for cell in results.cells for value in cell.values(results.measure)]
    axis = _Axis(round(36 + _LETTER * max(map(len, labels), default=0)), _ticks(values))
    bottom = _TOP + _ROW * len(labels)
    width, height = axis.left + _WIDTH + _RIGHT, bottom + _BOTTOM
    noun, unit = MEASURES[results.measure]
    title = f"{noun.capitalize()} in {unit}"
    scale = "logarithmic, with zero set apart" if 0 in values else "logarithmic"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="plot" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="system-ui, sans-serif" font-size="13"'
        f' role="group" aria-label="{title}, for each trial">',
        f'<rect class="paper" width="{width}" height="{height}" fill="#fff"/>',
        _text(16, 24, title, 'font-size="15" font-weight="600"'),
        _text(16, 43, f"A dot is a trial and a bar is the mean. The axis is {scale}.", faint=True),
        *_grid(axis, bottom),
    ]
    for row, (label, cell) in enumerate(zip(labels, results.cells, strict=True)):
        y = _TOP + _ROW * row + _ROW // 2
        parts += [_text(axis.left - 18, y + 4, label, 'text-anchor="end"')]
        parts += _row(cell, results.measure, axis, y, link)
    return "\n".join([*parts, "</svg>\n"])


def _shortened(labels: list[str]) -> list[str]:
    """Cut the middle out of long labels, but no more than leaves them all different."""
    for half in range(_LABEL // 2, max(map(len, labels), default=0), 4):
        cut = [it if len(it) <= 2 * half else f"{it[:half]}…{it[-half:]}" for it in labels]
        if len(set(cut)) == len(set(labels)):
            return cut
    return labels


def _text(x: float, y: float, text: str, more: str = "", faint: bool = False) -> str:
    look = f'class="faint" fill="{_FAINT}"' if faint else f'class="ink" fill="{_INK}"'
    legal = text.replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")  # XML forbids the two.
    return f'<text x="{x}" y="{y}" {look} {more}>{escape(legal)}</text>'


def _grid(axis: _Axis, bottom: int) -> Iterator[str]:
    right = axis.left + _WIDTH + _RIGHT - 16
    for y in range(_TOP, bottom + 1, _ROW):
        yield f'<path class="grid" d="M16 {y}H{right}" stroke="{_GRID}"/>'
    for tick in axis.ticks:
        x = axis.x(tick)
        yield f'<path class="grid" d="M{x} {_TOP}V{bottom}" stroke="{_GRID}" stroke-dasharray="2"/>'
        yield _text(x, bottom + 20, f"{tick:,}", 'text-anchor="middle"', faint=True)


def _row(cell: CellResult, measure: str, axis: _Axis, y: int, link: TrialUrl) -> Iterator[str]:
    found = [(getattr(it, measure), it) for it in cell.trials if not it.failure]
    dots = sorted((pair for pair in found if pair[0] is not None), key=lambda pair: pair[0])
    said = [f"{len(cell.failed)} failed"] if cell.failed else []
    if (mean := cell.mean(measure)) is not None:
        said.insert(0, f"mean {amount(mean)}")
        bar = f"M{axis.x(mean)} {y - 14}v28"
        yield f'<path class="mean" d="{bar}" stroke="{_MEAN}" stroke-width="2"/>'
    places = _apart([axis.x(value) for value, _ in dots])
    for (value, trial), (x, rise) in zip(dots, places, strict=True):
        place = f'cx="{x}" cy="{y + rise}"'
        dot = f'<circle class="trial" {place} r="4" fill="{_DOT}" fill-opacity="0.7">'
        dot += f"<title>Trial {trial.number}: {value:,}</title></circle>"
        yield f'<a href="{escape(href)}">{dot}</a>' if (href := link(trial)) else dot
    yield _text(axis.left + _WIDTH + 18, y + 4, ", ".join(said) or "not run", faint=True)


def _apart(xs: list[float]) -> Iterator[tuple[float, float]]:
    """Spread dots that would cover each other over the row's height, each at its own value."""
    for _, column in groupby(xs, lambda x: int(x / 8)):
        near = list(column)
        step = min(7, 28 / len(near))
        for at, x in enumerate(near):
            yield x, round((at - (len(near) - 1) / 2) * step, 1)
