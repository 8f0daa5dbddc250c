"""What every served page needs: its source, its links, its template, and a slice of a list."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlencode

import jinja2
from flask import Blueprint, abort, current_app, g, request, url_for

from wirewitness.basics.jsonio import Json
from wirewitness.viewer import rendering
from wirewitness.viewer.dialogue import CaptureSnapshot, Dialogue
from wirewitness.viewer.library import Library
from wirewitness.viewer.sources import DialogueSource, Source

_EARLIER = 40  # How many items come for one click.

pages = Blueprint("pages", __name__, url_prefix="/<int:key>")


@pages.url_value_preprocessor
def _find_source(_: str | None, values: dict[str, Json] | None) -> None:
    g.source = source_at((values or {}).pop("key"))


def library() -> Library:
    found: Library = current_app.config["LIBRARY"]
    return found


def source_at(key: int) -> Source:
    sources = library().sources
    return sources[key - 1] if 1 <= key <= len(sources) else abort(404)


def dialogue() -> Dialogue:
    """One state of the source serves the whole request, even while it grows."""
    if "dialogue" not in g:
        g.dialogue = g.source.dialogue() if isinstance(g.source, DialogueSource) else abort(404)
    found: Dialogue = g.dialogue
    return found


def recorded() -> CaptureSnapshot:
    found = dialogue()
    return found if isinstance(found, CaptureSnapshot) else abort(404)


def link(page: str, source: Source | None = None, **values: Json) -> str:
    if page in ("index", "static"):
        return url_for(page, **values)
    return url_for(f"pages.{page}", key=(source or g.source).key, **values)


@cache
def templates() -> jinja2.Environment:
    return rendering.environment(link, served=True)


def render(name: str, /, **values: object) -> str:
    shared = {"source": g.get("source"), "dialogue": g.get("dialogue"), "library": library()}
    return templates().get_template(f"{name}.html").render(shared | values, layout="layout.html")


@dataclass(frozen=True, slots=True)
class ListSlice:
    """A request asks for this stretch of a list. The rest loads as the reader scrolls."""

    first: int
    size: int
    total: int

    def of[T](self, items: Sequence[T]) -> Sequence[T]:
        return items[self.first - 1 :][: self.size]

    @property
    def later(self) -> str:
        return self._from(self.first + self.size) if self.first + self.size <= self.total else ""

    @property
    def earlier(self) -> str:
        first = max(1, self.first - _EARLIER)
        return self._from(first, self.first - first) if self.first > 1 else ""

    def _from(self, first: int, size: int | None = None) -> str:
        values = {**request.args, "also": None, "first": first, "size": size}
        query = urlencode({name: value for name, value in values.items() if value is not None})
        return f"{request.script_root}{request.path}?{query}"


def slice_of(total: int, size: int, first: int = 1) -> ListSlice:
    first = request.args.get("first", first, int)
    return ListSlice(max(1, min(first, total)), max(1, request.args.get("size", size, int)), total)
