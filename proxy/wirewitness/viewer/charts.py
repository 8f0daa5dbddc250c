"""What the Stats page shows. A chart's places are per cent, so that it fits any window."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from wirewitness.stats import ModelStats, Sample, by_model, grouped
from wirewitness.viewer.links import Linker, in_conversation

_MEASURES: dict[tuple[str, str], Callable[[Sample], float | None]] = {
    ("Thinking", "characters"): lambda sample: sample.thinking_chars,
    ("Prompt", "tokens"): lambda sample: sample.usage.prompt_tokens or None,
    ("Cached", "per cent of the prompt"): lambda sample: _cached(sample),
    ("Output", "tokens"): lambda sample: sample.usage.output_tokens or None,
    ("Reasoning", "tokens"): lambda sample: sample.usage.reasoning,
    ("First token", "seconds"): lambda sample: sample.first_token,
    ("Whole call", "seconds"): lambda sample: sample.duration,
}


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    unit: str
    ticks: list[float]
    drawing: Markup  # The dots as SVG. It holds no recorded text.
    dots: int
    period: tuple[float, float] | None  # None where the dots stand in order, without times.


@dataclass(frozen=True, slots=True)
class Statistics:
    models: dict[str, ModelStats]
    charts: list[Chart]


def statistics_of(samples: Iterable[Sample], link: Linker) -> Statistics:
    samples = list(samples)
    return Statistics(by_model(samples), _over_time(samples, link))


def _cached(sample: Sample) -> float | None:
    read, whole = sample.usage.cache_read, sample.usage.prompt_tokens
    return 100 * read / whole if whole and read is not None else None


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def tick_label(value: float) -> str:
    """Return a label that fits beside an axis, such as "500k" and "1.5M"."""
    if value >= 1e6:
        return f"{value / 1e6:g}M"
    return f"{value / 1000:g}k" if value >= 1000 else f"{value:g}"


def ticks_to(largest: float) -> list[float]:
    """Return round numbers from 0 to the first that is not below `largest`."""
    largest = largest if largest > 0 else 1
    power = 10.0 ** math.floor(math.log10(largest / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 4 >= largest)
    return [round(step * at, 9) for at in range(math.ceil(largest / step) + 1)]


def _over_time(samples: Sequence[Sample], link: Linker) -> list[Chart]:
    """A chart for each measure that any reply has."""
    times = [sample.time for sample in samples if sample.time]
    timed = len(times) == len(samples) > 0 and min(times) < max(times)
    period = (min(times), max(times)) if timed else None
    places = times if period else [float(at) for at in range(len(samples))]
    low, high = period or (-0.5, len(samples) - 0.5)
    series = {id(it): at for at, own in enumerate(grouped(samples).values()) for it in own}
    openings = [
        _dot_opening(link, sample.call, series[id(sample)], 100 * (place - low) / (high - low))
        for sample, place in zip(samples, places, strict=True)
    ]
    charts = []
    for (title, unit), measure in _MEASURES.items():
        values = [measure(sample) if sample.answered else None for sample in samples]
        if any(values):
            ticks = ticks_to(max(filter(None, values)))
            dots = [
                f'{opening} cy="{100 - 100 * value / ticks[-1]:.1f}%" r="4">'
                f"<title>{_figure(value)} {unit}</title></circle></a>"
                for opening, value in zip(openings, values, strict=True)
                if value is not None
            ]
            charts.append(Chart(title, unit, ticks, Markup("".join(dots)), len(dots), period))
    return charts


def _dot_opening(link: Linker, call: int | None, series: int, x: float) -> str:
    """Return how a reply's dot begins, which is the same in every chart."""
    anchor = f'<a href="{in_conversation(link, call)}" tabindex="-1">' if call else "<a>"
    return f'{anchor}<circle class="series-{series % 6}" cx="{x:.2f}%"'
