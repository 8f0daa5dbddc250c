"""Running an agent through the proxy, and auditing what it saved."""

from wirewitness.launch.child import Child
from wirewitness.launch.running import Run, run

__all__ = ["Child", "Run", "run"]
