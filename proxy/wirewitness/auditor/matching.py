"""Which saved turn is which call's: by id where there is one, else by content and order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from rapidfuzz.distance import LCSseq

from wirewitness.agents.transcript import Transcript, Turn
from wirewitness.auditor.compare import compare, content, pair_calls
from wirewitness.auditor.marks import Mark, contents, has_content, identifiers, is_unique, same_id
from wirewitness.auditor.period import Period
from wirewitness.auditor.steps import Step
from wirewitness.model import Part, ToolCall, text_of

_NEAR = 6  # Among turns that are all alike, a call is weighed against this many to either side.
_SAMPLE = 2000  # Likeness is judged on this many characters.


@dataclass(eq=False)
class Slot:
    """An assistant turn in its place in a thread."""

    turn: Turn
    thread: tuple[int, str]
    index: int
    asked: str  # The user's words since the turn before.
    before: "Slot | None" = None
    after: "Slot | None" = None
    step: Step | None = None

    @cached_property
    def ids(self) -> set[Mark]:
        return _ids(self.turn.response_id, self.turn.parts)


def _ids(response_id: str | None, parts: Iterable[Part]) -> set[Mark]:
    return identifiers(parts) | ({("response", response_id)} if response_id else set())


def _slots(transcripts: Sequence[Transcript]) -> Iterator[Slot]:
    for number, transcript in enumerate(transcripts):
        asked, last = defaultdict[str, list[str]](list), dict[str, Slot]()
        for index, turn in enumerate(transcript.turns):
            if turn.role == "user":
                asked[turn.thread].append(text_of(turn.parts))
            elif turn.role == "assistant" and (has_content(turn.parts) or not turn.failed):
                words = asked[turn.thread][-1:] if turn.failed else asked.pop(turn.thread, [])
                slot = Slot(turn, (number, turn.thread), index, "".join(words[-1:]).strip())
                if before := last.get(turn.thread):
                    slot.before, before.after = before, slot
                last[turn.thread] = slot
                yield slot


@dataclass
class Matching:
    """Gives each turn to at most one call, so that two identical replies need two records."""

    steps: Sequence[Step]
    transcripts: Sequence[Transcript]
    period: Period | None
    matched: dict[Step, list[Slot]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.slots = list(_slots(self.transcripts))
        self._match_ids()
        by_id = [slots[0].turn for slots in self.matched.values()]
        if by_id and not any(map(self.timely, by_id)):
            self.period = None  # The two clocks have nothing to do with each other.
        proved = {slots[0].thread for slots in self.matched.values()}
        self._match_rest([step for step in self.steps if step.owed])
        for step in self.matched:
            self._absorb(step)
        self._match_rest([step for step in self.steps if has_content(step.parts)])
        self._drop_other_runs(proved)

    def timely(self, turn: Turn, early: float = 0) -> bool:
        """Whether a turn may be of this run, by its time."""
        period = self.period
        return not (period and turn.time) or period.since - early <= turn.time <= period.until

    def strangers(self, step: Step) -> list[Slot]:
        """Turns of no call that stand where this call's should."""
        near = [*self._beside(step)] if step.follows else self._asking(step)
        return [s for s in near if not s.step and self.timely(s.turn) and has_content(s.turn.parts)]

    def _take(self, step: Step, slot: Slot) -> None:
        slot.step = step
        self.matched.setdefault(step, []).append(slot)
        self.matched[step].sort(key=lambda each: each.index)

    def _match_ids(self) -> None:
        owners, bearers = (
            defaultdict[Mark, list[Step]](list),
            defaultdict[Step, dict[Slot, None]](dict),
        )
        for step in self.steps:
            for mark in _ids(step.reply.id, step.parts):
                owners[mark].append(step)
        for slot in self.slots:
            for mark in slot.ids:
                if len(owners.get(mark, ())) == 1 and is_unique(mark[1]):
                    bearers[owners[mark][0]][slot] = None
        for step in sorted(bearers, key=lambda step: (not step.owed, step.number)):
            free = [
                slot for slot in bearers[step] if not slot.step and not _other_reply(step, slot)
            ]
            if len(free) > 1:
                free.sort(key=lambda s: sum(d.loses for d in compare(step.parts, s.turn.parts)))
            if free:
                self._take(step, free[0])

    def _match_rest(self, steps: list[Step]) -> None:
        """The best fits first. A new pair vouches for its neighbours, so go on until none is."""
        waiting = [step for step in steps if step not in self.matched]
        alike = self._alike(waiting)
        while waiting:
            fits = [
                (fit, -step.number, -slot.index, id(slot), step, slot)
                for step in waiting
                for slot in {*alike.get(step, ()), *self._beside(step)}
                if not slot.step
                and (fit := self._fit(step, slot, alike.get(step, {}).get(slot, 0)))
            ]
            fresh = []
            for *_, step, slot in sorted(fits, key=lambda each: each[:4], reverse=True):
                if not slot.step and step not in self.matched and self._in_order(step, slot):
                    self._take(step, slot)
                    fresh += [step.follows, *step.followers]
            waiting = [s for s in dict.fromkeys(fresh) if s in alike and s not in self.matched]

    def _alike(self, steps: list[Step]) -> dict[Step, dict[Slot, int]]:
        """For each call, the turns that share a mark with it, and how far they are off in rank."""
        owners, bearers = defaultdict[Mark, list[Step]](list), defaultdict[Mark, list[Slot]](list)
        found: dict[Step, dict[Slot, int]] = {step: {} for step in steps}
        for step in steps:
            for mark in _ids(step.reply.id, step.parts) | contents(step.parts):
                owners[mark].append(step)
        for slot in self.slots if steps else ():
            if not slot.step and self.timely(slot.turn):
                for mark in slot.ids | contents(slot.turn.parts):
                    bearers[mark].append(slot)
        for mark, sharing in owners.items():
            slots = bearers.get(mark, [])
            older = max(0, len(slots) - len(sharing))  # A resumed conversation has earlier ones.
            for rank, step in enumerate(sharing, older):
                for at in range(max(0, rank - _NEAR), min(len(slots), rank + _NEAR)):
                    found[step].setdefault(slots[at], abs(at - rank))
        for step in steps:
            if not found[step] and step.asked:
                found[step] = dict.fromkeys(self._asking(step)[-_NEAR:], 0)
        return found

    def _asking(self, step: Step) -> list[Slot]:
        """The free turns that answer this call's question."""
        asked = step.asked
        free = (slot for slot in self._questions if not slot.step)
        return [slot for slot in free if _answers(slot, step, asked)]

    @cached_property
    def _questions(self) -> list[Slot]:
        return [
            slot
            for slot in self.slots
            if (slot.asked or not slot.before) and self.timely(slot.turn)
        ]

    def _beside(self, step: Step) -> Iterator[Slot]:
        """The turns next to those of the calls before and after this one."""
        if step.follows in self.matched and (slot := self.matched[step.follows][-1].after):
            yield slot
        for follower in step.followers:
            if follower in self.matched and (slot := self.matched[follower][0].before):
                yield slot

    def _in_order(self, step: Step, slot: Slot) -> bool:
        earlier = self.matched.get(step.follows, []) if step.follows else []
        later = [other for follower in step.followers for other in self.matched.get(follower, [])]
        return not (
            any(other.thread == slot.thread and other.index > slot.index for other in earlier)
            or any(other.thread == slot.thread and other.index < slot.index for other in later)
        )

    def _fit(self, step: Step, slot: Slot, rank_distance: int) -> float:
        """How well a turn fits a call; 0 where nothing shows that it is this call's."""
        turn = slot.turn
        other_thread = step.thread and turn.thread and step.thread != turn.thread
        if _other_reply(step, slot) or other_thread or not self.timely(turn):
            return 0
        likeness = _likeness(step.parts, turn.parts)
        beside = sum(slot is other for other in self._beside(step))
        asked = _answers(slot, step, step.asked)
        same_run = bool((self.period and turn.time) or step.thread) or not has_content(turn.parts)
        named = turn.response_id is not None and turn.response_id == step.reply.id
        if not (likeness >= 1 or (step.owed and (beside or (asked and (same_run or named))))):
            return 0
        late = abs(turn.time - (step.exchange.ended or turn.time)) if turn.time else 0
        hints = 0.3 * (asked + beside + named + (turn.failed != step.whole))
        return 1 + likeness + hints + 0.05 / (1 + rank_distance) + 0.2 / (0.5 + late) * bool(late)

    def _drop_other_runs(self, proved: set[tuple[int, str]]) -> None:
        """A thread that says the same under other tool-call ids is another run of the same task."""
        foreign = {
            slots[0].thread
            for step, slots in self.matched.items()
            if slots[0].thread not in proved and _renamed(step, slots[0].turn)
        }
        for step, slots in list(self.matched.items()):
            for slot in self.matched.pop(step) if slots[0].thread in foreign else ():
                slot.step = None

    def _absorb(self, step: Step) -> None:
        """One reply may span several neighbouring records."""
        slots = self.matched[step]
        while True:
            said = [content(part) for part in step.parts]
            have = {content(part) for slot in slots for part in slot.turn.parts}
            for other in (slots[0].before, slots[-1].after):
                if other and not other.step and not _other_reply(step, other):
                    texts = [text for part in other.turn.parts if (text := content(part))]
                    mine = bool(other.ids & _ids(step.reply.id, step.parts)) or all(
                        any(text.strip() in whole for whole in said) for text in texts
                    )
                    later = other if other is slots[-1].after else slots[0]
                    if mine and texts and have.isdisjoint(texts) and not later.asked:
                        self._take(step, other)
                        break
            else:
                return


def _answers(slot: Slot, step: Step, asked: str) -> bool:
    """An event stream may lack the question: then a thread's first turn answers its first call."""
    if slot.asked:
        return slot.asked in asked
    return step.thread == slot.turn.thread and not step.follows and not slot.before


def _other_reply(step: Step, slot: Slot) -> bool:
    return bool(step.reply.id and slot.turn.response_id) and step.reply.id != slot.turn.response_id


def _renamed(step: Step, turn: Turn) -> bool:
    """Whether a tool call has another id, in a turn that wasn't saved just as the call ended."""
    began, ended = step.exchange.started, step.exchange.ended or step.exchange.started
    if step.thread or (turn.time and began - 1 <= turn.time <= ended + 1):
        return False
    pairs = [
        (step.parts[index], twin) for index, twin in pair_calls(step.parts, turn.parts).items()
    ]
    ids = [(a.id, b.id) for a, b in pairs if isinstance(a, ToolCall) and a.id and b.id]
    return bool(ids) and not any(same_id(a, b) for a, b in ids)


def _likeness(wire: Sequence[Part], kept: Sequence[Part]) -> float:
    """From 0 to 2. It is at least 1 where one part is the same, or is with characters removed."""
    sent, saved = contents(wire), contents(kept)
    scores, proof = [], bool(sent & saved)
    for kind, text in sent:
        best = 0.0
        for other in (other[:_SAMPLE] for name, other in saved if name == kind):
            sample = text[:_SAMPLE]
            common = LCSseq.similarity(sample, other)
            best = max(best, common / max(len(sample), len(other)))
            proof |= common == min(len(sample), len(other)) >= 20 and best > 0.4
        scores.append(best)
    return proof + (sum(scores) / len(scores) if scores else 0) * (1 if proof else 0.99)
