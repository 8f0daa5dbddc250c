"""Samples added up per model."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean, median

from wirewitness import providers
from wirewitness.stats.samples import Sample

_DATE = re.compile(r"[-@](\d{4}-?\d\d-?\d\d|\d{4})$")


@dataclass(frozen=True, slots=True)
class ModelStats:
    """One model's figures, each None if nothing reports it.

    Lengths of thinking are taken over the turns that have some.
    """

    turns: int
    failed: int
    turns_with_thinking: int
    turns_with_hidden_thinking: int  # With thinking blocks of which none is readable.
    empty_or_encrypted_thinking_blocks: int
    thinking_chars: int
    thinking_mean: float | None
    thinking_median: float | None
    thinking_min: int | None
    thinking_max: int | None
    text_chars: int
    tool_calls: int
    input_tokens: int | None  # All that is billed as input, cached or not.
    output_tokens: int | None  # All that is billed as output, reasoning included.
    reasoning_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cache_hit_rate: float | None
    first_token_median: float | None
    duration_median: float | None
    cost: float | None  # US dollars at list prices; None unless every turn has a price.


def by_model(samples: Iterable[Sample]) -> dict[str, ModelStats]:
    """Add up the samples of each model, the busiest model first."""
    return {model: _summary(group) for model, group in grouped(samples).items()}


def grouped(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    """The samples of each model, in their order, and the busiest model first.

    A call that failed knows only the name that it asked for. It goes with the replies that carry
    that name and a date, where just one model does.
    """
    samples = list(samples)
    answering = {sample.model for sample in samples if sample.answered}
    groups: defaultdict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        groups[_answering_name(sample.model, answering)].append(sample)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def _answering_name(model: str, answering: set[str]) -> str:
    if model in answering:
        return model
    dated = [name for name in answering if _DATE.sub("", name) == model.removesuffix("-latest")]
    return dated[0] if len(dated) == 1 else model


def _summary(samples: list[Sample]) -> ModelStats:
    turns = [sample for sample in samples if sample.answered]
    lengths = [turn.thinking_chars for turn in turns if turn.thinking_chars]
    prompt = _total(turn.usage.prompt_tokens for turn in turns)
    cached = _total(turn.usage.cache_read for turn in turns)
    return ModelStats(
        turns=len(turns),
        failed=sum(sample.failed for sample in samples),
        turns_with_thinking=len(lengths),
        turns_with_hidden_thinking=sum(
            it.hidden_blocks > 0 for it in turns if not it.thinking_chars
        ),
        empty_or_encrypted_thinking_blocks=sum(turn.hidden_blocks for turn in turns),
        thinking_chars=sum(lengths),
        thinking_mean=fmean(lengths) if lengths else None,
        thinking_median=_median(lengths),
        thinking_min=min(lengths, default=None),
        thinking_max=max(lengths, default=None),
        text_chars=sum(turn.text_chars for turn in turns),
        tool_calls=sum(turn.tool_calls for turn in turns),
        input_tokens=_total(turn.usage.input_tokens for turn in turns),
        output_tokens=_total(turn.usage.output_tokens for turn in turns),
        reasoning_tokens=_total(turn.usage.reasoning for turn in turns),
        cache_read_tokens=cached,
        cache_write_tokens=_total(turn.usage.cache_write for turn in turns),
        cache_hit_rate=cached / prompt if prompt and cached is not None else None,
        first_token_median=_median(turn.first_token for turn in turns),
        duration_median=_median(turn.duration for turn in turns),
        cost=_cost(turns),
    )


def _total(values: Iterable[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _cost(turns: list[Sample]) -> float | None:
    prices = []
    for turn in turns:
        if turn.usage.prompt_tokens is not None:
            prices.append(providers.cost(turn.url, turn.model, turn.usage, turn.time))
            if prices[-1] is None:
                return None
    return sum(filter(None, prices)) if prices else None
