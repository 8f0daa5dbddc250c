"""Numbers, durations, sizes and times as people read them."""

from contextlib import suppress

MISSING = "–"


def number(value: float | None) -> str:
    return MISSING if value is None else f"{value:,.0f}"


def seconds(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value * 1000:.0f} ms" if value < 0.9995 else f"{value:,.1f} s"


def size(value: float) -> str:
    for unit in ("B", "kB", "MB"):
        if value < 999.5:
            decimals = 1 if unit != "B" and value < 10 else 0
            return f"{value:.{decimals}f} {unit}"
        value /= 1000
    return f"{value:,.1f} GB"


def moment(time: float | None, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    """Write a timestamp in local time."""
    from datetime import datetime

    with suppress(OverflowError, OSError, ValueError):  # A file can hold any number.
        if time:
            return datetime.fromtimestamp(time).strftime(pattern)
    return MISSING
