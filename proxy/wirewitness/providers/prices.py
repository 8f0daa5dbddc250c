"""List prices come from the data that the `prices` extra bundles. Nothing is fetched."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from importlib.util import find_spec

from wirewitness.model import Usage


@cache
def installed() -> bool:
    return find_spec("genai_prices") is not None


def cost(url: str | None, model: str, usage: Usage, time: float | None = None) -> float | None:
    """Return US dollars at the prices of the host that was called, or else of the model's maker.

    `time` chooses among prices that have changed. None means that we know no price.
    """
    if not installed() or usage.prompt_tokens is None:
        return None
    total = _price(url, model, replace(usage, extra=()), time)
    for work in usage.extra:
        price = _price(url, work.model or model, work.usage, time)
        total = None if total is None or price is None else total + price
    return total


def _price(url: str | None, model: str, usage: Usage, time: float | None) -> float | None:
    import genai_prices

    when = datetime.fromtimestamp(time, UTC) if time else None
    for host in dict.fromkeys((url, None)):
        with suppress(LookupError, ValueError):  # An unknown model; counts that contradict.
            tokens = genai_prices.Usage(
                input_tokens=usage.prompt_tokens,
                output_tokens=usage.output_tokens,
                cache_read_tokens=usage.cache_read,
                cache_write_tokens=usage.cache_write,
                cache_write_1h_tokens=usage.cache_write_1h or None,
            )
            price = genai_prices.calc_price(
                tokens, model, provider_api_url=host, genai_request_timestamp=when
            )
            return float(price.total_price)
    return None
