"""A probe tests an agent or a gateway with no key and no network, by playing its provider."""

from wirewitness.probe.checks import CHECKS, GATEWAY_CHECKS, Check
from wirewitness.probe.probing import probe
from wirewitness.probe.result import Result, Scorecard
from wirewitness.probe.target import Target

__all__ = ["CHECKS", "GATEWAY_CHECKS", "Check", "Result", "Scorecard", "Target", "probe"]
