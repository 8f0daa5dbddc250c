"""The calls of a capture as conversations.

A capture is a flat list of calls. Here each becomes a `Step` that knows which reply it goes on
from, whether it is a retry, a side call, a sub-agent's or a gateway's, and what its request adds,
drops or rewrites. The audit, `diff`, `stats`, the viewer and the probe all ask this one model.
"""

from wirewitness.conversation.changes import HistoryChanges
from wirewitness.conversation.reading import SIDE_CALL, StepReader, read_steps
from wirewitness.conversation.step import COMPACTION, SentBack, Step, wire_of

__all__ = [
    "COMPACTION",
    "SIDE_CALL",
    "HistoryChanges",
    "SentBack",
    "Step",
    "StepReader",
    "read_steps",
    "wire_of",
]
