"""A check yields valid responses, one for each request of the conversation in turn.

Whatever is asked after the last of them gets a plain answer. A check keeps to one trait, so that
its failure names one fault: the traits of a stream are tried on text, which every agent keeps.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from wirewitness.auditor import Finding, accepting
from wirewitness.playback import Response
from wirewitness.probe.context import CheckContext
from wirewitness.probe.gateway.client import GatewayClient

type Responses = Iterator[Response]
type Play = Callable[[CheckContext], Responses]


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    about: str
    play: Play
    websocket: bool = True  # False turns an upgrade away, so that the agent falls back on HTTP.
    may_fail: bool = False  # To end with an error is a fair answer to it, and no crash.
    prompt: Callable[[str], str] | None = None  # The user's words, made from a marker.
    resumes: bool = False  # The agent is run a second time, to go on with the conversation.
    ask: Callable[[GatewayClient], object] | None = (
        None  # A gateway's client, if it asks more than usual.
    )
    failing_note: tuple[str, str] | None = None  # The part and cause of a note that fails it.

    def losses_in(self, findings: Iterable[Finding], accept: Sequence[str]) -> list[Finding]:
        """Return the findings that fail the check, without those that the user accepts."""
        accepted = accepting.parse(accept)
        return [
            each
            for each in findings
            if each.severity == "loss" or (each.part, each.cause) == self.failing_note
            if not accepting.covers(
                accepted, [each.part, each.where, each.cause, *each.other_causes]
            )
        ]


class Checks(dict[str, Check]):
    """This holds checks by name, in the order in which they run."""

    def add(self, about: str, **fields: Any) -> Callable[[Play], Play]:
        """Decorate a function, which gives the check its name. `fields` are those of Check."""

        def decorate(play: Play) -> Play:
            name = play.__name__.replace("_", "-")
            self[name] = Check(name, about, play, **fields)
            return play

        return decorate
