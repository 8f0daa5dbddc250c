"""Testing an agent with no key and no network: we play its provider, and the audit judges."""

from wirewitness.probe.checks import CHECKS, Check
from wirewitness.probe.probing import probe
from wirewitness.probe.result import Result, Scorecard
from wirewitness.probe.subject import Subject

__all__ = ["CHECKS", "Check", "Result", "Scorecard", "Subject", "probe"]
