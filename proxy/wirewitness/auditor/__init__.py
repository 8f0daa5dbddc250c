"""Verdicts: the wire against what the agent saved and what it sent. Start at `auditing.py`."""

from wirewitness.auditor import accepting
from wirewitness.auditor.auditing import audit, audit_run
from wirewitness.auditor.result import Audit, CallCheck, Evidence, Finding
from wirewitness.auditor.scope import Before, look_at

__all__ = [
    "Audit",
    "Before",
    "CallCheck",
    "Evidence",
    "Finding",
    "accepting",
    "audit",
    "audit_run",
    "look_at",
]
