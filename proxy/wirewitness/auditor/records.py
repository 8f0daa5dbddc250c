"""One agent's transcripts of one kind, with each call's turns found in them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from wirewitness import agents
from wirewitness.agents.transcript import Place, Transcript, Turn
from wirewitness.auditor.compare import content
from wirewitness.auditor.haystack import Haystack
from wirewitness.auditor.marks import has_content
from wirewitness.auditor.matching import Matching
from wirewitness.auditor.period import Period
from wirewitness.auditor.search import find_turns
from wirewitness.auditor.steps import Step
from wirewitness.model import Part, Refusal, text_of


class Records:
    def __init__(
        self, steps: Sequence[Step], transcripts: Sequence[Transcript], period: Period, live: bool
    ) -> None:
        self.transcripts, self._live = transcripts, live
        self.agent, self.where = agents.named(transcripts[0].agent), transcripts[0].view
        name = self.agent.name if self.agent else "the agent"
        self.holder = f"{name} {'saved' if self.where == 'disk' else 'printed'}"
        self._unread = Haystack(record for each in transcripts for record in each.unread)
        self.matching = Matching(steps, transcripts, period)
        matched = self.matching.matched
        self.turns = {step: [slot.turn for slot in slots] for step, slots in matched.items()}
        if not self.agent:
            found = find_turns([step for step in steps if step.owed], self._unread)
            self.turns = {step: [turn] for step, turn in found.items()}
        self.conversations = {step.first for step in self.turns}
        self.threads = {step.thread for step in self.turns}

    @property
    def paths(self) -> list[Path]:
        """The files that hold something of this run."""
        turns = [turn for each in self.turns.values() for turn in each] or self.unanswered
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

    def in_unread(self, parts: Sequence[Part]) -> Place | None:
        """Where all these parts stand in records that the agent's reader doesn't know."""
        said = [part for part in parts if content(part).strip()] if self.agent else []
        places = [self._unread.take(part) for part in said]
        return places[0] if places and all(places) else None

    def damage_near(self, step: Step) -> Place | None:
        """A line that doesn't parse, between the turns of the neighbouring calls."""
        before, after = self.before(step), self.after(step)
        files = {turn.place.path for turn in (*before, *after, *self.turns.get(step, []))}
        for place in self.damage:
            line = place.line or 0
            low = any(t.place.path == place.path and line < (t.place.line or 0) for t in before)
            high = any(t.place.path == place.path and line > (t.place.line or line) for t in after)
            if not (low or high) and (not files or place.path in files):
                return place
        return None

    @cached_property
    def damage(self) -> list[Place]:
        return [record.place for each in self.transcripts for record in each.damaged]

    @cached_property
    def asides(self) -> Haystack:
        return Haystack(replace(r, role=None) for each in self.transcripts for r in each.asides)

    @cached_property
    def everything(self) -> Haystack:
        """Every string in the files, whatever the agent's reader makes of it."""
        files = agents.read_transcripts([each.path for each in self.transcripts], "generic")
        return Haystack(replace(record, role=None) for each in files for record in each.unread)

    @cached_property
    def unanswered(self) -> list[Turn]:
        """The user's turns of this run's time that no saved reply follows."""
        found: list[Turn] = []
        for transcript in self.transcripts:
            last: dict[str, Turn] = {}
            for turn in transcript.turns:
                if turn.role == "user" and text_of(turn.parts).strip():
                    last[turn.thread] = turn
                elif turn.role == "assistant" and has_content(turn.parts):
                    last.pop(turn.thread, None)
            found += (turn for turn in last.values() if self.matching.timely(turn, early=30))
        return found
