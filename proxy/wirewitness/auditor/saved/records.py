"""One agent's transcripts of one kind, with each call's turns found in them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from wirewitness import agents
from wirewitness.agents.reader import UNENDED
from wirewitness.agents.transcript import Place, Record, Transcript, Turn
from wirewitness.auditor.compare import content
from wirewitness.auditor.conversation import Step
from wirewitness.auditor.marks import PROOF
from wirewitness.auditor.period import Period
from wirewitness.auditor.saved.matching import Matching
from wirewitness.auditor.saved.traces import Traces
from wirewitness.auditor.searching import Haystack, Search, take
from wirewitness.model import Part, Refusal


class Records:
    def __init__(
        self, steps: Sequence[Step], transcripts: Sequence[Transcript], period: Period, live: bool
    ) -> None:
        self.transcripts, self._live = transcripts, live
        self.agent, self.where = agents.named(transcripts[0].agent), transcripts[0].view
        name = self.agent.name if self.agent else "the agent"
        self.holder = f"{name} {'saved' if self.where == 'disk' else 'printed'}"
        self._unread = Haystack(record for each in transcripts for record in each.unread)
        self._taken: dict[tuple[Step, int], Place | None] = {}
        self.matching = Matching(steps, transcripts, period)
        self.traces = Traces(transcripts, self.matching)
        matched = self.matching.matched
        self.turns = {step: [slot.turn for slot in slots] for step, slots in matched.items()}
        self._search = None if self.agent else Search([s for s in steps if s.owed], self._unread)
        if self._search:
            self.turns = {step: [turn] for step, turn in self._search.turns().items()}
        self.conversations = {step.first for step in self.turns}
        self.threads = {step.thread for step in self.turns}
        for step, turns in [*self.turns.items()]:
            if step.whole and all(turn.stop_reason == UNENDED for turn in turns):
                del self.turns[step]  # Its deltas were printed, and never the reply itself.

    @property
    def paths(self) -> list[Path]:
        """The files that hold something of this run."""
        turns = [turn for each in self.turns.values() for turn in each] or self.traces.unanswered
        return sorted({turn.place.path for turn in turns})

    def before(self, step: Step) -> list[Turn]:
        return self.turns.get(step.follows, []) if step.follows else []

    def after(self, step: Step) -> list[Turn]:
        return [turn for follower in step.followers for turn in self.turns.get(follower, [])]

    def has_place_for(self, part: Part) -> bool:
        """Any format can keep a refusal, as text."""
        kind = "text" if isinstance(part, Refusal) else part.kind
        return not self.agent or self.agent.holds(kind, self.where)

    def hides(self, part: Part) -> bool:
        """An event stream that is a display never promised every kind of part."""
        return self.where == "events" and not self.has_place_for(part)

    def may_yet_write(self, step: Step) -> bool:
        """Whether the agent may still be running, and has saved nothing after this call."""
        return self._live and step.number >= self._last_saved

    @cached_property
    def _last_saved(self) -> int:
        return max((step.number for step in self.turns), default=0)

    def in_unread(self, step: Step, indexes: Iterable[int]) -> Place | None:
        """Where all these parts stand in records that the agent's reader doesn't know."""
        places = [self._unread_at(step, i) for i in indexes if content(step.parts[i]).strip()]
        return places[0] if places and all(places) else None

    def unread_turn(self, step: Step) -> Turn | None:
        """As much of a reply as such records have, if that is more than chance."""
        places = {i: self.in_unread(step, [i]) for i in range(len(step.parts))}
        parts = tuple(step.parts[index] for index, place in places.items() if place)
        place = next(filter(None, places.values()), None)
        enough = sum(len(content(part)) for part in parts) >= PROOF
        return Turn("assistant", parts, place) if place and enough else None

    def _unread_at(self, step: Step, index: int) -> Place | None:
        if self.agent and (step, index) not in self._taken:
            self._taken[step, index] = take(step.parts[index], self._unread)
        return self._taken.get((step, index))

    @cached_property
    def damage(self) -> list[Record]:
        return [record for each in self.transcripts for record in each.damaged]

    @cached_property
    def asides(self) -> Haystack:
        return Haystack(replace(r, role=None) for each in self.transcripts for r in each.asides)

    @cached_property
    def everything(self) -> Haystack:
        """Every string in the files, whatever the agent's reader makes of it."""
        files = agents.read_transcripts([each.path for each in self.transcripts], "generic")
        return Haystack(replace(record, role=None) for each in files for record in each.unread)

    def has_setting_of(self, step: Step) -> bool:
        """Whether a saved conversation has this call's system prompt and tools."""
        return any(_setting(step) == _setting(other) for other in self.conversations)

    def mentions_question(self, step: Step) -> bool:
        return bool(step.asked.strip()) and self.everything.mentions(step.asked)

    def shows_call(self, step: Step) -> bool:
        """Whether the files show that this call was made, though they have no reply of it."""
        return (self._search or self.traces).shows_call(step)


def _setting(step: Step) -> object:
    return step.prompt.system, step.prompt.tools
