"""Standing in for a provider: from a script, or from a capture."""

from wirewitness.playback.provider import Provider
from wirewitness.playback.script import Request, Response, Script, encoded, failure, in_turn

__all__ = ["Provider", "Request", "Response", "Script", "encoded", "failure", "in_turn"]
