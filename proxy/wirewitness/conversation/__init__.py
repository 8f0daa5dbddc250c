"""This package reads the calls of a capture as conversations.

A capture is a flat list of calls. Here each becomes a `Step` that knows which reply it goes on
from, whether it is a retry, a side call, a sub-agent's or a gateway's, and what its request adds,
drops or rewrites. The audit, `diff`, `stats`, the viewer and the probe all ask this one model.
Start at `read_steps` in `reading.py`. The code uses these terms:

history   the messages of a request, which repeat the conversation so far
inputs    the messages that come after the last reply in a history
position  the place of a reply in a history: its index, and a hash of the message before it
sign      an id or a text by which a reply is recognised elsewhere
held      the reply that a request names by id, where the server keeps the history
prefill   a last message in the model's role, which the model is to continue
orphan    a tool call without a result, or a result without a call
near      a client's call to a gateway
far       the gateway's call that passes it on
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
