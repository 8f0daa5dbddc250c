"""A profile: the TOML file that makes an agent known. The file's name is the agent's."""

import pkgutil
import re
from copy import copy
from importlib import import_module
from pathlib import Path

from wirewitness.agents import known
from wirewitness.agents.base import Agent
from wirewitness.agents.patterns import FEATURES, RequestPattern
from wirewitness.agents.places import PLACE
from wirewitness.agents.rewrites import REWRITES, Rewrite
from wirewitness.basics import toml
from wirewitness.basics.toml import Schema, TomlTable

_PLACES = ("saves", "copies")
_NAMES = (
    "tables",
    "ca_variables",
    "key_variables",
    "config_variables",
    "no_daemon",
    "no_daemon_unless",
    "resume",
)
_TEXTS = ("format", "label_line", "harmless_tool", "final_tool")
_ANY_CASE = ("commands", "user_agents", "thread_headers", "subagent_headers")
_KEYS: Schema = {
    **dict.fromkeys(_PLACES + _NAMES + _ANY_CASE, (list,)),
    **dict.fromkeys(("side_calls", "subagents", "rewrites"), (list,)),
    **dict.fromkeys((*_TEXTS, "kept_summary"), (str,)),
}
_PATTERN_KEYS: Schema = {"stream": (bool,), "headers": (dict,), **dict.fromkeys(FEATURES, (str,))}


def read_profile(path: Path) -> TomlTable:
    return TomlTable(toml.read(path), str(path), _KEYS)


def agent_of(name: str, profile: TomlTable) -> Agent:
    """Check a profile's values, and make the agent that it describes."""
    agent = _with_format(profile)
    agent.name = name
    for key in _PLACES:
        setattr(agent, key, tuple(_place(profile, text) for text in profile.texts(key)))
    for key in _NAMES:
        setattr(agent, key, tuple(profile.texts(key)))
    for key in _TEXTS:
        setattr(agent, key, profile.get(key, ""))
    agent.format = agent.format.lower()
    for key in _ANY_CASE:
        setattr(agent, key, tuple(text.lower() for text in profile.texts(key)))
    agent.side_calls = _request_patterns(profile, "side_calls", {"kind": (str,), **_PATTERN_KEYS})
    agent.subagents = _request_patterns(profile, "subagents", _PATTERN_KEYS)
    agent.rewrites = tuple(_rewrite(profile, name) for name in profile.texts("rewrites"))
    if "kept_summary" in profile:
        agent.kept_summary = _pattern(profile, profile.get("kept_summary"))
        if agent.kept_summary.groups != 1:
            raise profile.error("kept_summary must have one group in parentheses.")
    return agent


def _with_format(profile: TomlTable) -> Agent:
    """A new agent, with the readers of the module in `known` that the key `format` names."""
    if "format" not in profile:
        return Agent()
    name = profile.get("format").lower()
    formats = [module.name.replace("_", "-") for module in pkgutil.iter_modules(known.__path__)]
    if name not in formats:
        raise profile.error(f"there is no format {name!r}. {toml.choices(name, formats)}")
    agent: Agent = import_module(f"{known.__name__}.{name.replace('-', '_')}").AGENT
    return copy(agent)


def _place(profile: TomlTable, text: str) -> str:
    if not PLACE.fullmatch(text):
        starts = "~/, ./, $VARIABLE, --option or {FILE#key}"
        raise profile.error(f"the place {text!r} must begin with {starts}.")
    if any("**" in name and name != "**" for name in text.split("/")):
        raise profile.error(f"in the place {text!r}, ** must stand alone between slashes.")
    return text


def _rewrite(profile: TomlTable, name: str) -> Rewrite:
    if name not in REWRITES:
        raise profile.error(f"there is no rewrite {name!r}. {toml.choices(name, REWRITES)}")
    return REWRITES[name]


def _request_patterns(profile: TomlTable, key: str, keys: Schema) -> tuple[RequestPattern, ...]:
    patterns = []
    for number, value in enumerate(profile.get(key, ()), 1):
        table = TomlTable(value, f"{profile.where}, item {number} of {key}", keys)
        headers = dict(table.texts("headers"))
        pattern = RequestPattern(
            table.need("kind") if "kind" in keys else "",
            table.get("stream"),
            {name.lower(): _pattern(table, text) for name, text in headers.items()},
            {name: _pattern(table, table.get(name)) for name in FEATURES if name in table},
        )
        if pattern.stream is None and not pattern.headers and not pattern.features:
            raise table.error("it has no condition, so every call would fit.")
        patterns.append(pattern)
    return tuple(patterns)


def _pattern(table: TomlTable, text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.DOTALL)
    except re.error as error:
        raise table.error(f"{text!r} is not a regular expression: {error}.") from error
