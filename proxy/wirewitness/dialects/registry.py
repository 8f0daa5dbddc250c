"""The registry finds a dialect among ours and those that packages add by an entry point."""

from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import import_module

from wirewitness.basics.errors import UserError
from wirewitness.basics.jsonio import Json
from wirewitness.dialects import known
from wirewitness.dialects.base import Dialect, ends_with, path_of

# Tried first, so that a command on the usual traffic imports and searches for nothing else.
_USUAL = ("openai_chat", "anthropic", "openai_responses", "gemini", "ollama")


def all_dialects() -> Iterator[Dialect]:
    """Yield every dialect. Each is imported only when the search reaches it."""
    yield from map(_built_in, _USUAL)
    yield from map(_built_in, _other_modules())
    yield from _added()


@cache
def _built_in(module: str) -> Dialect:
    dialect: Dialect = import_module(f"{known.__name__}.{module}").DIALECT
    return dialect


@cache
def _other_modules() -> tuple[str, ...]:
    from pkgutil import iter_modules

    return tuple(each.name for each in iter_modules(known.__path__) if each.name not in _USUAL)


@cache
def _added() -> tuple[Dialect, ...]:
    """Load other packages' dialects. This is slow, so it waits until none of ours will do."""
    from importlib.metadata import entry_points

    return tuple(point.load()() for point in entry_points(group="wirewitness.dialects"))


def for_path(url: str) -> Dialect | None:
    """Return the dialect that a URL's path points to, whatever the request's body."""
    return _serving(path_of(url))


@lru_cache(256)
def _serving(path: str) -> Dialect | None:
    return next((each for each in all_dialects() if each.serves(path)), None)


def by_path(url: str) -> bool:
    """Tell whether a request to this URL could be a model call, or fetch the reply to one."""
    return for_path(url) is not None or for_poll(url) is not None


def for_poll(url: str) -> Dialect | None:
    """Return the dialect of a GET that fetches a reply which was written in the background."""
    return next((each for each in all_dialects() if ends_with(url, each.poll_path)), None)


def recognise(url: str, body: Json) -> Dialect | None:
    """Return the dialect of a request or a WebSocket message, or None if it is no model call."""
    if not isinstance(body, dict):
        return None
    return next(
        (each for each in all_dialects() if each.serves(url) and each.fits(url, body)), None
    )


def named(name: str) -> Dialect:
    if found := next((each for each in all_dialects() if each.name == name), None):
        return found
    names = ", ".join(each.name for each in all_dialects())
    raise UserError(f"There is no dialect called {name!r}.", f"Choose from: {names}.")
