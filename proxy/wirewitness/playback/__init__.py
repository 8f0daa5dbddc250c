"""This package stands in for a provider, and answers from a script or from a capture."""

from wirewitness.playback.provider import Provider
from wirewitness.playback.recorded import Playback
from wirewitness.playback.script import Request, Response, Script, encoded, failure, in_turn

__all__ = [
    "Playback",
    "Provider",
    "Request",
    "Response",
    "Script",
    "encoded",
    "failure",
    "in_turn",
]
