"""The known agents: our profiles, the user's own, and those that packages add."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Self

import platformdirs

from wirewitness.agents import known, places
from wirewitness.agents.invocation import program_of
from wirewitness.basics import toml
from wirewitness.basics.errors import UserError
from wirewitness.basics.headers import Headers
from wirewitness.basics.jsonio import Json

if TYPE_CHECKING:
    from wirewitness.agents.base import Agent

ENTRY_POINTS = "wirewitness.agents"


class _Listing:
    """What an agent is recognised by. The agent itself is made when it is first needed.

    Making one compiles its patterns and imports its readers, and most commands need only one.
    """

    def __init__(self, name: str, get: Callable[[str], Json], make: Callable[[], Agent]) -> None:
        self.name = name
        self.commands = [command.lower() for command in get("commands") or ()]
        self.user_agents = tuple(start.lower() for start in get("user_agents") or ())
        self.ca_variables: Sequence[str] = get("ca_variables") or ()
        self.uses_daemon = bool(get("no_daemon"))
        self.is_fork = (get("format") or name).lower() != name
        self.agent = cache(make)

    @classmethod
    def of_profile(cls, path: Path) -> Self:
        return cls(path.stem.lower(), toml.read(path).get, partial(_agent_in, path))

    @classmethod
    def of_agent(cls, agent: Agent) -> Self:
        return cls(agent.name, partial(getattr, agent), lambda: agent)


@cache
def _listings() -> list[_Listing]:
    """The user's profiles replace added agents of the same name, and those replace ours.

    Forks that borrow a format come last, so that a file's content alone never names one of them.
    The user's profiles are made at once, so that a mistake in one never goes unnoticed.
    """
    own = [_agent_in(path) for path in _profiles(_own_folder())]
    added = [_load(point) for point in metadata.entry_points(group=ENTRY_POINTS)]
    ours = map(_Listing.of_profile, _profiles(Path(known.__path__[0])))
    by_name: dict[str, _Listing] = {}
    for listing in (*map(_Listing.of_agent, own + added), *ours):
        by_name.setdefault(listing.name, listing)
    return sorted(by_name.values(), key=lambda listing: listing.is_fork)


def all_agents() -> list[Agent]:
    return [listing.agent() for listing in _listings()]


def ca_variables() -> list[str]:
    """The variables in which known agents look for certificates to trust."""
    return [name for listing in _listings() for name in listing.ca_variables]


def uses_daemon(argv: Sequence[str]) -> bool:
    """Return whether the command is of an agent that has options to do without a daemon."""
    listing = _listing_of(program_of(argv))
    return bool(listing and listing.uses_daemon)


def _agent_in(profile: Path) -> Agent:
    from wirewitness.agents.profile import agent_of, read_profile

    return agent_of(profile.stem.lower(), read_profile(profile))


def _own_folder() -> Path:
    if chosen := os.environ.get("WIREWITNESS_PROFILES"):
        folder = Path(chosen).expanduser()
        if not folder.is_dir():
            raise UserError(
                f"WIREWITNESS_PROFILES names {folder}, which is not a folder.",
                "Set it to the folder that holds your profiles, or unset it.",
            )
        return folder
    return platformdirs.user_config_path("wirewitness", appauthor=False) / "agents"


def _profiles(folder: Path) -> list[Path]:
    """Hidden files are left out: editors and macOS put them beside the real ones."""
    return sorted(folder.glob("[!.]*.toml", case_sensitive=False))


def _load(point: metadata.EntryPoint) -> Agent:
    from wirewitness.agents.base import Agent

    try:
        agent = point.load()
    except Exception as error:
        raise UserError(f"Cannot load the agent {point.name} ({point.value}): {error}.") from error
    if not isinstance(agent, Agent):
        raise UserError(f"The entry point {point.value} is not an instance of Agent.")
    return agent


def named(name: str) -> Agent | None:
    """Find an agent by its name or by that of its program: "claude" is "claude-code"."""
    listing = _listing_of(name)
    return listing.agent() if listing else None


def _listing_of(name: str) -> _Listing | None:
    for listing in _listings():
        if name.lower() in (listing.name, *listing.commands):
            return listing
    return None


def of_command(argv: Sequence[str]) -> Agent | None:
    return named(program_of(argv))


def of_request(headers: Headers) -> Agent | None:
    from wirewitness.agents.patterns import first_header

    sender = (first_header(headers, "user-agent") or "").lower()
    for listing in _listings():
        if sender.startswith(listing.user_agents):
            return listing.agent()
    return None


def of_path(path: Path) -> Agent | None:
    """The agent in whose usual place a file lies, in this home or in a copy of another."""
    path = path.absolute()
    for agent in all_agents():
        usual = filter(places.is_usual, (*agent.saves, *agent.copies))
        if any(places.ends_like(path, place) for place in usual):
            return agent
    return None
