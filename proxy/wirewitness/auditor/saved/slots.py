"""The saved replies in their order, and the signs that one of them is, or is not, a call's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from rapidfuzz.distance import LCSseq

from wirewitness.agents.transcript import Transcript, Turn
from wirewitness.auditor.compare import content, pair_calls
from wirewitness.auditor.conversation import Step
from wirewitness.auditor.marks import (
    PROOF,
    SAMPLE,
    Mark,
    contents,
    has_content,
    identifiers,
    same_id,
)
from wirewitness.model import Part, ToolCall, text_of

_JUST_THEN = 1.0  # Seconds around a call in which a saved turn can hardly be another run's.
_REMNANT = 0.4  # A text with more than this share left is still the same text.


@dataclass(eq=False)
class Slot:
    """An assistant turn in its place in a thread."""

    turn: Turn
    thread: tuple[int, str]
    index: int
    question: Turn | None  # The user's last turn, if it came after the reply before this one.
    before: "Slot | None" = None
    after: "Slot | None" = None
    step: Step | None = None

    @cached_property
    def ids(self) -> set[Mark]:
        return ids_of(self.turn.response_id, self.turn.parts)

    @cached_property
    def asked(self) -> str:
        return text_of(self.question.parts).strip() if self.question else ""

    def answers(self, step: Step) -> bool:
        """An event stream may lack the question: a thread's first turn answers its first call."""
        if self.asked:
            return self.asked in step.asked
        return step.thread == self.turn.thread and not step.follows and not self.before

    def is_other_reply(self, step: Step) -> bool:
        own = self.turn.response_id
        return bool(own and step.reply.id) and own != step.reply.id

    def is_other_thread(self, step: Step) -> bool:
        return bool(step.thread and self.turn.thread) and step.thread != self.turn.thread

    def is_piece_of(self, step: Step) -> bool:
        """Whether it has one of the reply's ids, or says nothing that the reply doesn't."""
        said = [content(part) for part in step.parts]
        texts = [content(part).strip() for part in self.turn.parts]
        named = not self.ids.isdisjoint(ids_of(step.reply.id, step.parts))
        return named or all(any(text in whole for whole in said) for text in texts)

    def has_other_call_ids(self, step: Step) -> bool:
        """Ids may also be the agent's own make: then the thread or the time vouches for a turn."""
        began, time = step.exchange.started, self.turn.time
        ended = step.exchange.ended or began
        if step.thread or (time and began - _JUST_THEN <= time <= ended + _JUST_THEN):
            return False
        pairs = [
            (step.parts[i], kept) for i, kept in pair_calls(step.parts, self.turn.parts).items()
        ]
        ids = [(a.id, b.id) for a, b in pairs if isinstance(a, ToolCall) and a.id and b.id]
        return bool(ids) and not any(same_id(a, b) for a, b in ids)


def ids_of(response_id: str | None, parts: Iterable[Part]) -> set[Mark]:
    return identifiers(parts) | ({("response", response_id)} if response_id else set())


def slots_of(transcripts: Sequence[Transcript]) -> Iterator[Slot]:
    for number, transcript in enumerate(transcripts):
        questions, last = dict[str, Turn](), dict[str, Slot]()
        for index, turn in enumerate(transcript.turns):
            if turn.role == "user":
                questions[turn.thread] = turn
            elif turn.role == "assistant" and (has_content(turn.parts) or not turn.failed):
                slot = Slot(turn, (number, turn.thread), index, questions.get(turn.thread))
                if not turn.failed:  # After a failure the question still stands.
                    questions.pop(turn.thread, None)
                if before := last.get(turn.thread):
                    slot.before, before.after = before, slot
                last[turn.thread] = slot
                yield slot


def likeness(wire: Sequence[Part], kept: Sequence[Part]) -> tuple[bool, float]:
    """Whether one part is the same, or is with characters removed; and how alike, from 0 to 1."""
    sent, saved = contents(wire), contents(kept)
    same, shares = not sent.isdisjoint(saved), []
    for kind, text in sent:
        scores = [_overlap(text[:SAMPLE], other[:SAMPLE]) for name, other in saved if name == kind]
        same = same or any(remnant for _, remnant in scores)
        shares.append(max((share for share, _ in scores), default=0))
    surplus = {kind for kind, _ in saved} - {kind for kind, _ in sent}
    return same, sum(shares) / max(1, len(shares) + len(surplus))


def _overlap(one: str, other: str) -> tuple[float, bool]:
    """The share that two texts have in common, and whether one is a remnant of the other."""
    common, (shorter, longer) = LCSseq.similarity(one, other), sorted((len(one), len(other)))
    return common / longer, common == shorter >= PROOF and common / longer > _REMNANT
