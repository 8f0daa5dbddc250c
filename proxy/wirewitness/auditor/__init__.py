"""This package compares the wire with what the agent saved and sent, and gives a verdict.

Start at `_audit` in `auditing.py`. Beside the terms of `conversation/`, the code uses these:

run         all that the agent did during one capture
view        a place where content is seen: the wire, the disk, a request or the agent's events
events      the JSON that an agent prints as it works, used as a transcript
copy        one saved version of the conversation; an agent may keep several
saved run   a copy whose turns have been paired with the calls
kept        what the other view has, as against what the wire has
owed        content that a request or a file has to have
fact        a finding as data, before it is put into words
aside       the reason why a call is set aside, and not compared
fingerprint a known bug whose replay gives exactly the kept text
layer       the part of the agent in which to look for the bug
"""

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
