"""This package names the known bug behind a difference.

A bug is a fingerprint of a difference if replaying it on the wire gives the kept text. Only a
length cap, an altered signature and some split characters are inferred from what is left.
"""

from wirewitness.auditor.causes.explaining import explain
from wirewitness.auditor.causes.wire import WireReply

__all__ = ["NAMES", "WireReply", "explain"]

NAMES = (
    "field-ignored", "first-or-last-delta-only", "opening-piece-dropped", "closing-piece-dropped",
    "mixed-chunk", "deltas-doubled", "snapshot-appended", "repeats-removed", "separator-inserted",
    "blank-deltas-dropped", "each-delta-trimmed", "utf-8-split", "mojibake", "unicode-line-split",
    "event-split-across-reads", "length-cap", "stopped-early", "parallel-calls-merged",
    "arguments-emptied", "numbers-rounded", "signature-dropped", "signature-altered",
    "blocks-merged-moved-or-filtered", "thinking-leaks-into-text", "label-dropped",
    "turn-never-saved", "interrupted",
)  # fmt: skip
