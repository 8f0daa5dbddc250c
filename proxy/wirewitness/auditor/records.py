"""One agent's transcripts of one kind, with each call's turns found in them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from wirewitness import agents
from wirewitness.agents.log import is_torn
from wirewitness.agents.reader import UNENDED
from wirewitness.agents.transcript import Place, Record, Transcript, Turn
from wirewitness.auditor.compare import content
from wirewitness.auditor.marks import PROOF, has_content, identifiers, is_unique, tool_calls
from wirewitness.auditor.matching import Matching
from wirewitness.auditor.period import Period
from wirewitness.auditor.searching import Haystack, Search, take
from wirewitness.auditor.step import Step
from wirewitness.model import Part, Refusal, text_of

_TYPING = 30  # Seconds by which a question may be saved before the first call.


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
        turns = [turn for each in self.turns.values() for turn in each] or self._unanswered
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
        places = [take(part, self._unread) for part in said]
        return places[0] if places and all(places) else None

    def damage_near(self, step: Step) -> list[Record]:
        """The lines that don't parse, between the turns of the neighbouring calls."""
        before, after = self.before(step), self.after(step)
        files = {turn.place.path for turn in (*before, *after, *self.turns.get(step, []))}
        return [
            line
            for line in self.damage
            if not files or line.place.path in files
            if not any(_precedes(line.place, turn.place) for turn in before)
            if not any(_precedes(turn.place, line.place) for turn in after)
        ]

    def torn_near(self, step: Step) -> Place | None:
        """Where one of those lines was once a record, and may have had more of this reply."""
        torn = (line for line in self.damage_near(step) if any(map(is_torn, line.strings)))
        return next((line.place for line in torn), None)

    def broken_write(self, step: Step) -> Place | None:
        """A torn line that begins this reply. At a file's end, a copy may just be cut short."""
        signs = [step.reply.id or "", *(content(part).strip()[:PROOF] for part in step.parts)]
        for line in self.damage_near(step) if self.after(step) else ():
            if line.place.line and any(Haystack([line]).mentions(s) for s in signs if is_unique(s)):
                return line.place
        return None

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
        if self._search:
            return self._search.ends_with_question(step)
        asked, repeated = self._waits.get(step.last_input, (math.inf, 0))
        if asked <= step.exchange.started and (step.exchange.ended or math.inf) <= repeated:
            return True  # The agent threw this reply away, and asked again.
        if any(call.id in self.results for call in tool_calls(step.parts)):
            return True
        if step.thread:
            return any(turn.thread == step.thread for turn in self._unanswered)
        return any(text_of(turn.parts).strip() in step.asked for turn in self._unanswered)

    @cached_property
    def _waits(self) -> dict[int, tuple[float, float]]:
        """For each answered question: when it was saved, and when its answer was asked for."""
        questions = ((step, slots[0].question) for step, slots in self.matching.matched.items())
        return {
            step.last_input: (turn.time, step.exchange.started)
            for step, turn in questions
            if turn and turn.time
        }

    @cached_property
    def results(self) -> set[str]:
        """The ids of saved tool results. Some files show a sub-agent's, and not its replies."""
        turns = (t for each in self.transcripts for t in each.turns if t.role == "tool")
        ids = (mark for turn in turns if not turn.subagent for mark in identifiers(turn.parts))
        return {id for _, id in ids if is_unique(id)}

    @cached_property
    def _unanswered(self) -> list[Turn]:
        """The user's turns of this run's time that no saved reply follows."""
        waiting = defaultdict[tuple[Path, str], list[Turn]](list)
        for turn in (turn for each in self.transcripts for turn in each.turns):
            if turn.role == "user" and text_of(turn.parts).strip():
                waiting[turn.place.path, turn.thread].append(turn)
            elif turn.role == "assistant" and has_content(turn.parts):
                waiting[turn.place.path, turn.thread].clear()
        period = self.matching.period
        return [t for turns in waiting.values() for t in turns if period.holds(t.time, _TYPING)]


def _setting(step: Step) -> object:
    return step.prompt.system, step.prompt.tools


def _precedes(one: Place, other: Place) -> bool:
    return one.path == other.path and 0 < (one.line or 0) < (other.line or 0)
