"""The known agents: ours, and those that packages add through an entry point."""

import pkgutil
from collections.abc import Sequence
from functools import cache
from importlib import import_module, metadata

from wirewitness.agents import known
from wirewitness.agents.base import Agent, header
from wirewitness.agents.invocation import program_of
from wirewitness.errors import UserError
from wirewitness.model import Headers

ENTRY_POINTS = "wirewitness.agents"


@cache
def all_agents() -> tuple[Agent, ...]:
    """Added agents come first, so that one can claim the files of an agent that it forks."""
    modules = pkgutil.iter_modules(known.__path__, f"{known.__name__}.")
    ours = (import_module(module.name).AGENT for module in modules)
    return (*map(_load, metadata.entry_points(group=ENTRY_POINTS)), *ours)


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
    return next((agent for agent in all_agents() if sender.startswith(agent.user_agents)), None)
