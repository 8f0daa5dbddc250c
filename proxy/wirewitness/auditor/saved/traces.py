"""What a call leaves in a transcript besides its reply: the question, and the tools' results."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from wirewitness.agents.transcript import Transcript, Turn
from wirewitness.auditor.conversation import Step
from wirewitness.auditor.marks import has_content, identifiers, is_unique, tool_calls
from wirewitness.auditor.saved.matching import Matching
from wirewitness.model import text_of

_TYPING = 30  # Seconds by which a question may be saved before the first call.


class Traces:
    def __init__(self, transcripts: Sequence[Transcript], matching: Matching) -> None:
        self._transcripts, self._matching = transcripts, matching

    def shows_call(self, step: Step) -> bool:
        asked, repeated = self._waits.get(step.last_input, (math.inf, 0))
        if asked <= step.exchange.started and (step.exchange.ended or math.inf) <= repeated:
            return True  # The agent threw this reply away, and asked again.
        if any(call.id in self.results for call in tool_calls(step.parts)):
            return True
        threads, questions = self._open_questions
        if step.thread:
            return step.thread in threads
        return step.asked.strip() in questions or any(text in step.asked for text in questions)

    @cached_property
    def _open_questions(self) -> tuple[set[str], set[str]]:
        """Their threads, and their words."""
        turns = self.unanswered
        return {turn.thread for turn in turns}, {text_of(turn.parts).strip() for turn in turns}

    @cached_property
    def _waits(self) -> dict[int, tuple[float, float]]:
        """For each answered question: when it was saved, and when its answer was asked for."""
        questions = ((step, slots[0].question) for step, slots in self._matching.matched.items())
        return {
            step.last_input: (turn.time, step.exchange.started)
            for step, turn in questions
            if turn and turn.time
        }

    @cached_property
    def results(self) -> set[str]:
        """The ids of saved tool results. Some files show a sub-agent's, and not its replies."""
        turns = (t for each in self._transcripts for t in each.turns if t.role == "tool")
        ids = (mark for turn in turns if not turn.subagent for mark in identifiers(turn.parts))
        return {id for _, id in ids if is_unique(id)}

    @cached_property
    def unanswered(self) -> list[Turn]:
        """The user's turns of this run's time that no saved reply follows."""
        waiting = defaultdict[tuple[Path, str], list[Turn]](list)
        for turn in (turn for each in self._transcripts for turn in each.turns):
            if turn.role == "user" and text_of(turn.parts).strip():
                waiting[turn.place.path, turn.thread].append(turn)
            elif turn.role == "assistant" and has_content(turn.parts):
                waiting[turn.place.path, turn.thread].clear()
        period = self._matching.period
        return [t for turns in waiting.values() for t in turns if period.holds(t.time, _TYPING)]
