"""What differs between two calls or two captures, by meaning and across dialects."""

from wirewitness.diff.calls import Diff, compare, compare_calls
from wirewitness.diff.captures import (
    AlignedCalls,
    Succession,
    align_captures,
    predecessor,
    previous_call,
    successions,
)
from wirewitness.diff.content import MessageChange, ToolChange
from wirewitness.diff.prefix import Prefix, cached_prefix
from wirewitness.diff.sections import RequestSide
from wirewitness.diff.values import ValueChange
from wirewitness.diff.words import WordRun, word_diff

__all__ = [
    "AlignedCalls",
    "Diff",
    "MessageChange",
    "Prefix",
    "RequestSide",
    "Succession",
    "ToolChange",
    "ValueChange",
    "WordRun",
    "align_captures",
    "cached_prefix",
    "compare",
    "compare_calls",
    "predecessor",
    "previous_call",
    "successions",
    "word_diff",
]
