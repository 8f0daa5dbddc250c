"""A TOML table that checks its keys and their types, and says where a mistake stands."""

import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from math import isfinite
from pathlib import Path

from wirewitness.basics import files
from wirewitness.basics.errors import UserError
from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import one_line

type Schema = Mapping[str, tuple[type, ...]]

_TYPES = {
    str: "text",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


def read(path: Path) -> dict[str, Json]:
    try:
        return tomllib.loads(files.read_typed(path))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from error


def choices(word: str, known: Mapping[str, object] | list[str]) -> str:
    """Suggest the known word that is closest to a wrong one, or else list them all."""
    close = get_close_matches(word.lower(), [*known], 1)
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {one_line(', '.join(known), 400)}."


class TomlTable:
    def __init__(self, value: Json, where: str, keys: Schema) -> None:
        self.where = where
        if not isinstance(value, dict):
            raise self.error("it must be a table.")
        self.values: dict[str, Json] = value
        for key, item in value.items():
            if key not in keys:
                raise self.error(f"there is no key {key!r}. {choices(key, keys)}")
            if type(item) not in keys[key]:
                problem = f"{key} must be {' or '.join(_TYPES[it] for it in keys[key])}."
                if isinstance(item, dict) and list in keys[key]:
                    problem += " For a list of tables, write the heading in double brackets."
                raise self.error(problem)

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.where}: {problem}")

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def get(self, key: str, default: Json = None) -> Json:
        return self.values.get(key, default)

    def need(self, key: str) -> Json:
        if self.values.get(key) in (None, "", []):
            raise self.error(f"{key} is missing.")
        return self.values[key]

    def texts(self, key: str) -> Json:
        """A list, or a table, that holds only text."""
        found = self.get(key, ())
        items = found.values() if isinstance(found, dict) else found
        if not all(isinstance(item, str) for item in items):
            raise self.error(f"each item of {key} must be text.")
        return found

    def leaves(self, key: str) -> Iterator[tuple[str, Json]]:
        """The values of a nested table, each with its dotted path."""
        return self._leaves(self.get(key, {}), "")

    def _leaves(self, table: dict[str, Json], prefix: str) -> Iterator[tuple[str, Json]]:
        for name, value in table.items():
            if value and isinstance(value, dict):
                yield from self._leaves(value, f"{prefix}{name}.")
            else:
                yield prefix + name, self.json(value, prefix + name)

    def json(self, value: Json, name: str) -> Json:
        """Return a value once it is known to be JSON. TOML also has dates and infinities."""
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self.json(item, name)
        elif not (isinstance(value, str | int) or (isinstance(value, float) and isfinite(value))):
            raise self.error(f"{name} holds {value}, which is not JSON. Put it in quotes.")
        return value
