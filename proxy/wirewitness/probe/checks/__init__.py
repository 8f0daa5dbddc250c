"""Agents and gateways share the checks of replies, and each has further checks of its own."""

from collections.abc import Sequence

from wirewitness.basics.errors import UserError
from wirewitness.probe.checks import agents, gateways, replies
from wirewitness.probe.checks.base import Check

__all__ = ["CHECKS", "GATEWAY_CHECKS", "PLAIN", "Check", "chosen"]

CHECKS = replies.checks | agents.checks
GATEWAY_CHECKS = replies.checks | gateways.checks
PLAIN = replies.checks["text"]


def chosen(names: Sequence[str], *, gateway: bool) -> list[Check]:
    """Return the checks with these names, or all if no name is given."""
    checks = GATEWAY_CHECKS if gateway else CHECKS
    if unknown := [name for name in names if name not in checks]:
        kind = "a gateway" if gateway else "an agent"
        raise UserError(
            f"There is no check called {unknown[0]!r} for {kind}.", "--list shows them all."
        )
    return [check for name, check in checks.items() if name in names or not names]
