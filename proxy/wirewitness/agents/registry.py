"""The known agents: our profiles, the user's own, and those that packages add."""

import os
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from pathlib import Path

import platformdirs

from wirewitness.agents import known, places
from wirewitness.agents.base import Agent
from wirewitness.agents.invocation import program_of
from wirewitness.agents.patterns import header
from wirewitness.agents.profile import read_profile
from wirewitness.basics.errors import UserError
from wirewitness.basics.headers import Headers

ENTRY_POINTS = "wirewitness.agents"


@cache
def all_agents() -> tuple[Agent, ...]:
    """The user's profiles replace added agents of the same name, and those replace ours.

    Forks that borrow a format come last, so that a file's content alone never names one of them.
    """
    added = [_load(point) for point in metadata.entry_points(group=ENTRY_POINTS)]
    agents: dict[str, Agent] = {}
    for agent in _profiles(_own_folder()) + added + _profiles(Path(known.__path__[0])):
        agents.setdefault(agent.name, agent)
    return tuple(sorted(agents.values(), key=lambda agent: agent.format not in ("", agent.name)))


def _own_folder() -> Path:
    if chosen := os.environ.get("WIREWITNESS_PROFILES"):
        return Path(chosen).expanduser()
    return platformdirs.user_config_path("wirewitness", appauthor=False) / "agents"


def _profiles(folder: Path) -> list[Agent]:
    """Hidden files are what editors and macOS leave beside the real ones."""
    paths = sorted(folder.glob("[!.]*.toml", case_sensitive=False))
    return [read_profile(path) for path in paths]


def _load(point: metadata.EntryPoint) -> Agent:
    try:
        agent = point.load()
    except Exception as error:
        raise UserError(f"Cannot load the agent {point.name} ({point.value}): {error}.") from error
    if not isinstance(agent, Agent):
        raise UserError(f"The entry point {point.value} is not an instance of Agent.")
    return agent


def named(name: str) -> Agent | None:
    """By its name, or by that of its program: "claude" is "claude-code"."""
    return next((a for a in all_agents() if name.lower() in (a.name, *a.commands)), None)


def of_command(argv: Sequence[str]) -> Agent | None:
    return named(program_of(argv))


def of_request(headers: Headers) -> Agent | None:
    sender = (header(headers, "user-agent") or "").lower()
    return next((a for a in all_agents() if sender.startswith(tuple(a.user_agents))), None)


def of_path(path: Path) -> Agent | None:
    """The agent in whose usual place a file lies, in this home or in a copy of another."""
    path = path.absolute()
    for agent in all_agents():
        usual = filter(places.is_usual, (*agent.saves, *agent.copies))
        if any(places.ends_like(path, place) for place in usual):
            return agent
    return None
