"""List prices, from the data that the `prices` extra bundles. Nothing is fetched."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.util import find_spec

from wirewitness.stats.samples import Sample


@cache
def installed() -> bool:
    return find_spec("genai_prices") is not None


def cost(sample: Sample) -> float | None:
    """US dollars at the prices of the host that was called, or else of the model's maker."""
    if not installed():
        return None
    from genai_prices import Usage, calc_price

    when = datetime.fromtimestamp(sample.time, UTC) if sample.time else None
    for url in dict.fromkeys((sample.url, None)):
        with suppress(LookupError, ValueError):  # An unknown model; counts that contradict.
            usage = Usage(
                input_tokens=sample.usage.prompt_tokens,
                output_tokens=billed_output(sample),
                cache_read_tokens=sample.usage.cache_read,
                cache_write_tokens=sample.usage.cache_write,
            )
            price = calc_price(
                usage, sample.model, provider_api_url=url, genai_request_timestamp=when
            )
            return float(price.total_price)
    return None


def billed_output(sample: Sample) -> int:
    """Google and xAI count reasoning beside the output; the others count it within."""
    output, reasoning = sample.usage.output or 0, sample.usage.reasoning or 0
    beside = sample.model.startswith("gemini") or reasoning > output
    return output + reasoning if beside else output
