"""The templates, with what they may call."""

from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path

import jinja2

from wirewitness.jsonio import Json
from wirewitness.model import text_of, thinking_of, to_json
from wirewitness.text import count, one_line, printable
from wirewitness.viewer import anatomy, markup, rounds, tools

STATIC = Path(__file__).parent / "static"
MISSING = "–"


def environment(link: Callable[..., str], *, served: bool) -> jinja2.Environment:
    """`link(page, **values)` gives a page's address, or "" where there is no such page."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        auto_reload=False,
        finalize=markup.visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"link": link, "served": served, "TIMELINE_WIDTH": anatomy.WIDTH}
    functions: Iterable[Callable[..., object]] = (
        *(markup.markdown, markup.pretty, markup.coloured, markup.compact, markup.picture),
        *(one_line, printable, count, text_of, thinking_of, tools.use_of, markup.quoted),
        *(number, seconds, moment, percent, others),
    )
    templates.filters |= {function.__name__: function for function in functions}
    templates.filters["injected"] = templates.tests["injected"] = rounds.injected
    return templates


def number(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"


def seconds(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value * 1000:.0f} ms" if value < 0.9995 else f"{value:,.1f} s"


def moment(time: float | None, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    try:
        return datetime.fromtimestamp(time).strftime(pattern) if time else ""
    except (OverflowError, OSError, ValueError):
        return ""


def percent(part: float, whole: float = 100) -> str:
    """A place in a drawing."""
    return f"{100 * part / whole if whole else 0:.2f}%"


def others(value: object, *shown: str) -> dict[str, Json]:
    """The fields that a template doesn't lay out itself, so that none goes unshown."""
    fields = to_json(value).items()
    return {
        name.replace("_", " "): each
        for name, each in fields
        if name not in ("kind", *shown) and each is not None and each is not False and each != ""
    }
