"""A replay sends a recorded request again, changed or not."""

from wirewitness.replay.curl import curl
from wirewitness.replay.edits import Edits, setting
from wirewitness.replay.history import without_bound_thinking
from wirewitness.replay.keys import Destination, Key
from wirewitness.replay.request import ReplayRequest, from_scratch, recorded

__all__ = [
    "Destination",
    "Edits",
    "Key",
    "ReplayRequest",
    "curl",
    "from_scratch",
    "recorded",
    "setting",
    "without_bound_thinking",
]
