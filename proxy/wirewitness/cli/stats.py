"""`wirewitness stats`: thinking, tokens, latency and cost per model."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
from pathlib import Path

import click

from wirewitness import stats
from wirewitness.basics.text import one_line
from wirewitness.basics.units import MISSING, number, seconds
from wirewitness.capture import Capture, locate, open_capture
from wirewitness.cli import output
from wirewitness.cli.output.capture_text import warn_of_gaps
from wirewitness.providers import prices
from wirewitness.stats import ModelStats

_THINKING = ">turns", ">with thinking", ">empty or encrypted", ">mean", ">median", ">range"
_TOKENS = ">input", ">output", ">reasoning", ">cache hits", ">first token", ">took", ">failed"


@click.command("stats")
@click.argument("paths", metavar="[CAPTURE|TRANSCRIPT]...", nargs=-1)
@click.option("--agent", metavar="NAME", help="Whose transcripts these are, if we cannot tell.")
@output.json_option
def command(paths: tuple[str, ...], agent: str | None, as_json: bool) -> None:
    """Thinking, tokens, latency and cost per model.

    \b
      wirewitness stats                 the newest capture
      wirewitness stats ~/.pi/agent/sessions

    Captures, transcripts and folders of either may be mixed; they are added up.
    """
    sources = [locate.named(path) for path in paths] or [locate.newest()]
    gaps: list[str] = []

    def opened(path: Path) -> Capture:
        capture = open_capture(path)
        gaps.extend(warn_of_gaps(capture))
        return capture

    samples = (stats.samples_of(source, agent, opened, sources) for source in sources)
    models = stats.by_model(chain.from_iterable(samples))
    if as_json:
        figures = {name: asdict(model) for name, model in models.items()}
        output.print_json({"models": figures, "gaps": gaps})
    else:
        output.page(_lines(models) if models else ["There is no reply from any model here."])


def _lines(models: dict[str, ModelStats]) -> Iterator[str]:
    named = [(one_line(name, 40), model) for name, model in models.items()]
    yield from output.table(["model", *_THINKING], ([name, *_thinking(it)] for name, it in named))
    yield _note("Lengths are characters of readable thinking, over the turns that have some.\n")
    headings = ["model", *_TOKENS, ">cost"]
    yield from output.table(headings, ([name, *_tokens(it), _cost(it)] for name, it in named))
    about_cost = "cost is at list prices" if prices.installed() else "cost needs the `prices` extra"
    yield _note(f"Tokens are totals, times are medians, and {about_cost}.")


def _note(text: str) -> str:
    return output.styled(text, dim=True)


def _thinking(model: ModelStats) -> list[str]:
    share = f" ({model.turns_with_thinking / model.turns:.0%})" if model.turns else ""
    span = f"{number(model.thinking_min)}–{number(model.thinking_max)}"
    return [
        number(model.turns),
        number(model.turns_with_thinking) + share,
        number(model.empty_or_encrypted_thinking_blocks),
        number(model.thinking_mean),
        number(model.thinking_median),
        span if model.turns_with_thinking else MISSING,
    ]


def _tokens(model: ModelStats) -> list[str]:
    return [
        *map(number, (model.input_tokens, model.output_tokens, model.reasoning_tokens)),
        MISSING if model.cache_hit_rate is None else f"{model.cache_hit_rate:.0%}",
        *map(seconds, (model.first_token_median, model.duration_median)),
        number(model.failed),
    ]


def _cost(model: ModelStats) -> str:
    if model.cost is not None:
        return f"${model.cost:,.{2 if model.cost >= 1 else 4}f}"
    return "unknown" if prices.installed() and model.input_tokens is not None else MISSING
