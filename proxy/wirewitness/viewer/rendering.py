"""The templates, with what they may call."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import jinja2

from wirewitness.jsonio import Json, compact
from wirewitness.model import text_of, thinking_of, to_json
from wirewitness.text import count, one_line, printable
from wirewitness.units import moment, number, seconds
from wirewitness.viewer import anatomy, markup, rounds, tools

STATIC = Path(__file__).parent / "static"


class _Compiled(jinja2.FileSystemBytecodeCache):
    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):  # A full disk costs only time.
            super().dump_bytecode(bucket)


def _compiled() -> jinja2.BytecodeCache | None:
    """Compiling the templates is most of the first screen's time, so Jinja keeps the result."""
    with suppress(OSError, RuntimeError):
        return _Compiled()
    return None


def environment(link: Callable[..., str], *, served: bool) -> jinja2.Environment:
    """`link(page, **values)` gives a page's address, or "" where there is no such page."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        auto_reload=False,
        bytecode_cache=_compiled(),
        finalize=markup.visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"link": link, "served": served, "TIMELINE_WIDTH": anatomy.WIDTH}
    functions: Iterable[Callable[..., object]] = (
        *(markup.markdown, markup.pretty, markup.coloured, compact, markup.picture),
        *(one_line, printable, count, text_of, thinking_of, tools.use_of, markup.quoted),
        *(number, seconds, moment, percent, others),
    )
    templates.filters |= {function.__name__: function for function in functions}
    templates.filters["injected"] = templates.tests["injected"] = rounds.injected
    return templates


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
