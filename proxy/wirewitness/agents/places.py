"""The places in a profile: where an agent saves, written so that it holds for every user."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from wirewitness.agents.invocation import Invocation

# A root, then a glob. The root is the home, the working folder, a variable, a command-line
# option, or a key in a JSON settings file.
PLACE = re.compile(r"(?P<root>~|\.|\$\w+|--?[\w-]+|\{.+#[\w.-]+\})(?:/(?P<glob>[^/].*))?")
_VARIABLE = re.compile(r"\$(\w+)")


def _split(place: str) -> tuple[str, str]:
    found = PLACE.fullmatch(place)
    return (found["root"], found["glob"] or "") if found else (".", place)


def files_at(place: str, run: Invocation) -> Iterator[Path]:
    """The files that a place stands for in this run."""
    root, glob = _split(place)
    for path in _roots(root, run):
        if glob:
            yield from path.glob(glob)
        else:
            yield path


def _roots(root: str, run: Invocation) -> Iterator[Path]:
    if root.startswith("{"):
        place, _, keys = root.strip("{}").rpartition("#")
        for file in files_at(place, run):
            yield from run.setting(file, *keys.split("."))
    elif root.startswith("-"):
        yield from run.paths(root)
    elif not root.startswith("$"):
        yield run.path(root)
    elif value := run.value(root.removeprefix("$")):
        yield run.path(value)


def variables_in(places: Iterable[str]) -> set[str]:
    return {name for place in places for name in _VARIABLE.findall(_split(place)[0])}


def is_usual(place: str) -> bool:
    """Whether it lies in the home or the working folder, so that its path names the agent."""
    return _split(place)[0] in ("~", ".")


def ends_like(path: PurePath, place: str) -> bool:
    """Whether a path ends as the place does, which still holds once its folder has been moved."""
    glob = _split(place)[1]
    if "**" in glob:
        return fnmatchcase(path.as_posix(), "*/" + glob.replace("**/", "*"))
    return bool(glob) and path.match(glob)
