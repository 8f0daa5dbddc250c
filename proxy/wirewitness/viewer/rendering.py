"""The templates, with what they may call."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import jinja2

from wirewitness.basics.jsonio import compact
from wirewitness.basics.text import count, one_line, printable
from wirewitness.basics.units import moment, number, seconds
from wirewitness.capture.live import state_of
from wirewitness.diff.content import content_of
from wirewitness.model import Media, Opaque, Part, ToolCall, text_of, thinking_of
from wirewitness.viewer import breakdown, charts, long_lists, markup, part_html, tools
from wirewitness.viewer.elements import visible
from wirewitness.viewer.links import Linker, in_conversation, to_call
from wirewitness.viewer.round_html import RoundWriter

_STATIC = Path(__file__).parent / "static"


def asset(name: str) -> str:
    """Return a script, or "style.css", which is all the style sheets in one."""
    files = sorted(_STATIC.glob("*.css" if name == "style.css" else name))
    return "\n".join(file.read_text("utf-8") for file in files)


class _Compiled(jinja2.FileSystemBytecodeCache):
    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):  # A full disk costs only time.
            super().dump_bytecode(bucket)


def _compiled() -> jinja2.BytecodeCache | None:
    """Compiling the templates is most of the first screen's time, so Jinja keeps the result."""
    with suppress(OSError, RuntimeError):
        return _Compiled()
    return None


def environment(link: Linker, *, served: bool) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        auto_reload=False,
        bytecode_cache=_compiled(),
        finalize=_as_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"link": link, "served": served, "TIMELINE_WIDTH": breakdown.WIDTH}
    templates.globals |= {"parts": part_html, "lists": long_lists, "RoundWriter": RoundWriter}
    templates.globals |= {it.__name__: partial(it, link) for it in (in_conversation, to_call)}
    templates.filters |= {function.__name__: function for function in _FILTERS}
    return templates


def _as_shown(value: object) -> object:
    """Every value that a template prints passes through here, before it is escaped."""
    if value is None:
        return ""
    return visible(value) if type(value) is str else value


def percent(part: float, whole: float = 100) -> str:
    """Return a place in a drawing."""
    return f"{100 * part / whole if whole else 0:.2f}%"


def dollars(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def uppermost(paths: Iterable[Path]) -> list[Path]:
    """Sort a run's files so that the conversation's comes before those of its sub-agents."""
    return sorted(paths, key=lambda path: len(path.parts))


def gist(part: Part) -> str:
    """Return what a list says of a part."""
    if isinstance(part, ToolCall):
        return f"{part.name} {tools.use_of(part).subject}"
    if isinstance(part, Media):
        return part.media_type or "media"
    return "encrypted reasoning" if isinstance(part, Opaque) else content_of(part) or part.kind


_FILTERS: Iterable[Callable[..., object]] = (
    markup.as_json, markup.changed, markup.coloured, markup.pretty, markup.quoted, part_html.others,
    compact, count, dollars, gist, moment, number, one_line, percent, printable, seconds, state_of,
    text_of, thinking_of, tools.use_of, charts.tick_label, uppermost,
)  # fmt: skip
