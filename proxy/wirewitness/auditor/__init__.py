"""Verdicts: the wire against what the agent saved and what it sent back."""

from wirewitness.auditor.auditing import audit, audit_run
from wirewitness.auditor.result import Audit, Check, Evidence, Finding

__all__ = ["Audit", "Check", "Evidence", "Finding", "audit", "audit_run"]
