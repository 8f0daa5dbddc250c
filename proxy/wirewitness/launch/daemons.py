"""Agents that leave their model calls to a shared daemon, which was started without our proxy."""

import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from wirewitness import agents
from wirewitness.launch import program

HELP_TIMEOUT = 30  # Seconds.


def without_daemon(command: Sequence[str], env: Mapping[str, str], cwd: str) -> list[str]:
    """Return the command with any options that its profile has for doing without a daemon."""
    agent = agents.of_command(command) if agents.uses_daemon(command) else None
    given = {word.partition("=")[0] for word in command}
    if not agent or given & {*agent.no_daemon, *agent.no_daemon_unless}:
        return list(command)
    # Launchers such as `npx` and `env` may stand before the agent's own name.
    end = next(n for n in range(1, len(command) + 1) if agents.of_command(command[:n]) is agent)
    if agent.no_daemon[0] not in _help(command[:end], env, cwd):  # A version without the option.
        return list(command)
    return [*command[:end], *agent.no_daemon, *command[end:]]


def _help(command: Sequence[str], env: Mapping[str, str], cwd: str) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(
            program.resolve([*command, "--help"], env, cwd),
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=HELP_TIMEOUT,
            check=False,
        ).stdout.decode(errors="replace")
    return ""
