"""`SavedRun` answers the questions that the checks have about one copy of the conversation."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wirewitness.agents.log import is_torn
from wirewitness.agents.transcript import OtherRecord, Place, Turn
from wirewitness.auditor.compare import content, unmasked
from wirewitness.auditor.facts import Aside
from wirewitness.auditor.pairing import Pairing
from wirewitness.auditor.scope import Copy
from wirewitness.conversation import Step
from wirewitness.conversation.quoting import Questions
from wirewitness.conversation.signs import DISTINCTIVE, has_content, leaves, tool_results
from wirewitness.conversation.step import Position
from wirewitness.model import Part, Refusal, ToolCall, text_of


@dataclass(frozen=True, eq=False)
class SavedRun:
    """This is one copy of the conversation, with its turns paired with the run's calls."""

    steps: Sequence[Step]
    copy: Copy
    pairing: Pairing
    live: bool  # The recorder is still at work, so the agent may be too.

    @property
    def name(self) -> str | None:
        return self.copy.agent.name if self.copy.agent else None

    @property
    def has_reader(self) -> bool:
        """Tell whether we know the format, and didn't have to learn it from the wire."""
        return bool(self.copy.agent and self.copy.agent.readers)

    @cached_property
    def paths(self) -> list[Path]:
        """Return the files that hold something of this run."""
        turns = [turn for step in self.pairing.pairs for turn in self.turns_of(step)]
        return sorted({turn.place.path for turn in turns or self.unanswered})

    def turns_of(self, step: Step | None) -> list[Turn]:
        found = self.pairing.pairs.get(step) if step else None
        return [record.turn for record in found.records] if found else []

    def turns_after(self, step: Step) -> list[Turn]:
        return [turn for follower in step.followers for turn in self.turns_of(follower)]

    def steps_before(self, step: Step) -> Iterator[Step]:
        """Yield the earlier calls, the nearest first."""
        end = bisect_left(self.steps, step.number, key=lambda each: each.number)
        return (self.steps[index] for index in reversed(range(end)))

    @cached_property
    def conversations(self) -> set[Step]:
        """Return the first step of each conversation that has a saved turn."""
        return {step.first for step in self.pairing.pairs}

    @cached_property
    def result_ids(self) -> set[str | None]:
        """Return the ids of the saved tool results.

        Some files show a sub-agent's results and not its replies, so those are left out.
        """
        turns = (turn for thread in self.copy.threads for turn in thread.turns)
        return {r.id for turn in turns if not turn.subagent for r in tool_results(turn.parts)}

    @cached_property
    def unanswered(self) -> list[Turn]:
        """Return the user's turns that no saved reply follows directly."""
        found = []
        for thread in self.copy.threads:
            waiting: list[Turn] = []
            for turn in thread.turns:
                if turn.role == "user" and has_content(turn.parts):
                    waiting.append(turn)
                elif turn.role == "assistant" and has_content(turn.parts):
                    found += waiting[:-1]
                    waiting = []
            found += waiting
        return found

    @cached_property
    def unanswered_in(self) -> dict[Step, str]:
        """Map each call to the longest unanswered question that it quotes, if it quotes any."""
        return {step: max(found, key=len) for step, found in self._unanswered_quoted.items()}

    @cached_property
    def _unanswered_quoted(self) -> dict[Step, list[str]]:
        questions = Questions({text_of(turn.parts).strip() for turn in self.unanswered} - {""})
        return {step: found for step in self.steps if (found := _quoted(step, questions))}

    @cached_property
    def askers(self) -> dict[str, list[Step]]:
        """Map each unanswered question to the calls that quote it.

        The likeliest to be its real call comes first: those with tools, and then the briefest.
        """
        askers = defaultdict(list)
        for step in sorted(self.unanswered_in, key=lambda s: (not s.prompt.tools, len(s.asked))):
            for question in self._unanswered_quoted[step]:
                askers[question].append(step)
        return askers

    @cached_property
    def unanswered_threads(self) -> set[str]:
        return {turn.thread for turn in self.unanswered}

    def quotes_an_answered_question(self, step: Step) -> bool:
        return bool(_quoted(step, self._answered))

    @cached_property
    def _answered(self) -> Questions:
        return Questions({pair.records[0].asked for pair in self.pairing.pairs.values()} - {""})

    @cached_property
    def paired_at(self) -> dict[Position, list[Step]]:
        """Map each position in a history to the calls whose saved reply stands there."""
        steps = defaultdict(list)
        for step in self.pairing.pairs:
            steps[step.position].append(step)
        return steps

    @cached_property
    def system_prompts(self) -> set[str]:
        return {step.prompt.system for step in self.pairing.pairs}

    @cached_property
    def summaries(self) -> set[str]:
        turns = (turn for thread in self.copy.threads for turn in thread.turns)
        return {text_of(turn.parts).strip() for turn in turns if turn.event == "compaction"}

    @cached_property
    def side_answers(self) -> set[str]:
        """Return the saved titles and summaries, which are what side calls leave behind."""
        records = (record for each in self.copy.transcripts for record in each.asides)
        return {text.strip() for record in records for text in record.strings}

    def has_place_for(self, part: Part) -> bool:
        """Tell whether the format can hold this kind of part. A refusal can be kept as text."""
        kind = "text" if isinstance(part, Refusal) else part.kind
        return not self.copy.agent or self.copy.agent.holds(kind, self.copy.where)

    def hides(self, part: Part) -> bool:
        """Tell whether this is an event stream that never promised to show this kind of part."""
        return self.copy.where == "events" and not self.has_place_for(part)

    def mentions(self, text: str) -> bool:
        return any(text in transcript.leaves for transcript in self.copy.transcripts)

    def place_of(self, part: Part) -> Place | None:
        """Find this very part in any saved reply, unless another call could have put it there."""
        text = content(part).strip()
        is_distinctive = len(text) >= DISTINCTIVE and self._times_sent[text] == 1
        return self._reply_parts.get(text) if is_distinctive else None

    @cached_property
    def _times_sent(self) -> Counter[str]:
        return Counter(content(part).strip() for step in self.steps for part in step.parts)

    @cached_property
    def _reply_parts(self) -> dict[str, Place]:
        turns = (turn for thread in self.copy.threads for turn in thread.turns)
        replies = (turn for turn in turns if turn.role == "assistant")
        return {content(part).strip(): turn.place for turn in replies for part in turn.parts}

    def may_yet_write(self, step: Step) -> bool:
        """Tell whether the agent may still be running, and has saved nothing after this call."""
        return self.live and step.number >= self._last_saved

    @cached_property
    def saves_questions(self) -> bool:
        return any(pair.records[0].asked for pair in self.pairing.pairs.values())

    @cached_property
    def _last_saved(self) -> int:
        return max((step.number for step in self.pairing.pairs), default=0)

    def unknown_record_with(self, parts: Sequence[Part]) -> Aside | None:
        """Return a doubt if a record that we cannot read has one of these parts, or may have."""
        for transcript in self.copy.transcripts:
            if transcript.unopened:
                record = transcript.unopened[0]
                return Aside(
                    "unchecked", "unopened", {"place": record.place, "why": record.strings[0]}
                )
        texts = [content(part).strip() for part in parts if not isinstance(part, ToolCall)]
        texts += [
            part.id or "".join(leaves(part.arguments))
            for part in parts
            if isinstance(part, ToolCall)
        ]
        place = next(filter(None, map(self._unread.get, filter(None, texts))), None)
        return Aside("unchecked", "unknown-record", {"place": place}) if place else None

    @cached_property
    def _unread(self) -> dict[str, Place]:
        records = (record for each in self.copy.transcripts for record in each.unread)
        return {text.strip(): record.place for record in records for text in record.strings}

    @cached_property
    def damaged(self) -> list[OtherRecord]:
        return [record for each in self.copy.transcripts for record in each.damaged]

    def damage_near(self, step: Step, *, torn_only: bool = False) -> Aside | None:
        """Return a doubt if a damaged line stands where this call's turn should.

        Any damage may hide a whole turn. Only a torn line, which is a record that was partly
        written, may hide a part of one, and `torn_only` asks for those.
        """
        for line in self.damaged_lines_near(step):
            if not torn_only or is_torn(line.strings[0]):
                return Aside("unchecked", "damaged-line", {"place": line.place})
        return None

    def damaged_lines_near(self, step: Step) -> list[OtherRecord]:
        """Return the damaged lines between the turns of the neighbouring calls."""
        before, after = self.turns_of(step.follows), self.turns_after(step)
        files = {turn.place.path for turn in (*before, *after, *self.turns_of(step))}
        return [
            line
            for line in self.damaged
            if not files or line.place.path in files
            if not any(_precedes(line.place, turn.place) for turn in before)
            if not any(_precedes(turn.place, line.place) for turn in after)
        ]


def _quoted(step: Step, questions: Questions) -> list[str]:
    asked, found = step.asked, []
    for question in questions.candidates(asked):
        text, words = unmasked(asked, question)
        if words in text:
            found.append(question)
    return found


def _precedes(one: Place, other: Place) -> bool:
    return one.path == other.path and 0 < (one.line or 0) < (other.line or 0)
