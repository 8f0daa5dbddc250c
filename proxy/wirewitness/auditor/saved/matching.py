"""Which saved turn is which call's: by id where there is one, else by content and order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from wirewitness.agents.transcript import Transcript, Turn
from wirewitness.auditor.compare import compare, content
from wirewitness.auditor.conversation import Step
from wirewitness.auditor.marks import PROOF, Mark, contents, has_content, identifiers, is_unique
from wirewitness.auditor.period import ALWAYS, Period
from wirewitness.auditor.saved.slots import Slot, ids_of, likeness, slots_of

_NEAR = 6  # Among turns that are all alike, a call is weighed against this many to either side.
_FEW = 200  # So many saved questions are each looked for inside every request.

# What a turn's fit gains, beside its likeness of 0 to 1.
_SAME_PART = 1.0
_SIGN = 0.3  # For each of: the question, a neighbour, an id, the way it ended.
_ON_TIME = 0.4
_SAME_RANK = 0.05


class Matching:
    """Gives each turn to at most one call, so that two identical replies need two records."""

    def __init__(
        self, steps: Sequence[Step], transcripts: Sequence[Transcript], period: Period
    ) -> None:
        self.matched: dict[Step, list[Slot]] = {}
        self._slots = list(slots_of(transcripts))
        self._ids = {mark for step in steps for mark in ids_of(step.reply.id, step.parts)}
        self._match_ids(steps)
        turns = [turn for transcript in transcripts for turn in transcript.turns]
        self.period = ALWAYS if self._other_clock(steps, turns, period) else period
        proved = {slots[0].thread for slots in self.matched.values()}
        self._match_rest([step for step in steps if step.owed])
        for step in self.matched:
            while piece := next(self._pieces(step), None):
                self._take(step, piece)
        self._match_rest([step for step in steps if has_content(step.parts)])
        self._drop_other_runs(proved)

    def strangers(self, step: Step) -> list[Slot]:
        """Turns of no call that stand where this call's should."""
        near = self._beside(step) if step.follows else self._asking(step)
        unknown = (slot for slot in near if self._ids.isdisjoint(slot.ids))
        return [slot for slot in unknown if self._is_open(slot) and has_content(slot.turn.parts)]

    def _is_open(self, slot: Slot) -> bool:
        return not slot.step and self.period.holds(slot.turn.time)

    def _take(self, step: Step, slot: Slot) -> None:
        slot.step = step
        self.matched.setdefault(step, []).append(slot)
        self.matched[step].sort(key=lambda each: each.index)

    def _other_clock(self, steps: Sequence[Step], turns: list[Turn], period: Period) -> bool:
        """Whether the turns are this run's, though their times all say otherwise."""
        if self.matched:
            return not any(period.holds(slots[0].turn.time) for slots in self.matched.values())
        times = [turn.time for turn in turns if turn.time]
        if not times or any(map(period.holds, times)):
            return False
        if not {step.thread for step in steps}.isdisjoint(turn.thread for turn in turns):
            return True
        said = {mark for step in steps for mark in contents(step.parts) if len(mark[1]) > 2 * PROOF}
        alike = (slot.turn for slot in self._slots if said & contents(slot.turn.parts))
        return any(turn.time and period.is_by_another_clock(turn.time) for turn in alike)

    def _match_ids(self, steps: Sequence[Step]) -> None:
        owners, bearers = defaultdict[Mark, list[Step]](list), defaultdict[Step, list[Slot]](list)
        for step in steps:
            for mark in ids_of(step.reply.id, step.parts):
                owners[mark].append(step)
        for slot in self._slots:
            own = (mark for mark in slot.ids if len(owners[mark]) == 1 and is_unique(mark[1]))
            for step in {owners[mark][0] for mark in own}:
                bearers[step].append(slot)
        for step in sorted(bearers, key=lambda step: (not step.owed, step.number)):
            free = [slot for slot in bearers[step] if not (slot.step or slot.is_other_reply(step))]
            if len(free) > 1:
                free.sort(key=lambda s: sum(d.loses for d in compare(step.parts, s.turn.parts)))
            if free:
                self._take(step, free[0])

    def _match_rest(self, steps: list[Step]) -> None:
        """The best fits first. A new pair vouches for its neighbours, so go on until none is."""
        waiting = [step for step in steps if step not in self.matched]
        alike = self._alike(waiting)
        while waiting:
            neighbours: list[Step | None] = []
            for step, slot in self._ranked(waiting, alike):
                if not slot.step and step not in self.matched and self._in_order(step, slot):
                    self._take(step, slot)
                    neighbours += [step.follows, *step.followers]
            waiting = [s for s in dict.fromkeys(neighbours) if s in alike and s not in self.matched]

    def _ranked(
        self, steps: list[Step], alike: dict[Step, dict[Slot, int]]
    ) -> list[tuple[Step, Slot]]:
        fits = {
            (step, slot): self._fit(step, slot, alike[step].get(slot, 0))
            for step in steps
            for slot in (*alike[step], *self._beside(step))
            if self._is_open(slot) and not (slot.is_other_reply(step) or slot.is_other_thread(step))
        }
        fitting = (pair for pair, fit in fits.items() if fit)
        return sorted(fitting, key=lambda pair: (-fits[pair], pair[0].number, pair[1].index))

    def _fit(self, step: Step, slot: Slot, rank_distance: int) -> float:
        """How well a turn fits a call; 0 where nothing shows that it is this call's."""
        turn = slot.turn
        same_part, alike = likeness(step.parts, turn.parts)
        neighbours = sum(slot is other for other in self._beside(step))
        named = turn.response_id is not None and turn.response_id == step.reply.id
        answers = slot.answers(step) or self._answers_the_one_before(step, slot)
        same_id = not slot.ids.isdisjoint(identifiers(step.parts))
        in_its_place = neighbours or (answers and (named or self._of_this_run(step, turn)))
        if not (same_part or (step.owed and in_its_place)):
            return 0
        signs = answers + neighbours + (named or same_id) + (turn.failed != step.whole)
        fit = _SAME_PART * same_part + alike + _SIGN * signs + _SAME_RANK / (1 + rank_distance)
        if turn.time and step.exchange.ended:
            fit += _ON_TIME / (1 + 2 * abs(turn.time - step.exchange.ended))
        return fit

    def _answers_the_one_before(self, step: Step, slot: Slot) -> bool:
        """Where the first reply to a question is missing, the second stands right after it."""
        before = step.follows
        return bool(
            before and before not in self.matched and not step.asked and slot.answers(before)
        )

    def _of_this_run(self, step: Step, turn: Turn) -> bool:
        """Whether a turn that says something else can't be another run's answer."""
        timed = turn.time and self.period != ALWAYS
        return bool(timed or step.thread) or not has_content(turn.parts)

    def _alike(self, steps: list[Step]) -> dict[Step, dict[Slot, int]]:
        """For each call, the turns that share a mark with it, and how far they are off in rank."""
        owners, bearers = defaultdict[Mark, list[Step]](list), defaultdict[Mark, list[Slot]](list)
        for step in steps:
            for mark in ids_of(step.reply.id, step.parts) | contents(step.parts):
                owners[mark].append(step)
        for slot in filter(self._is_open, self._slots if steps else ()):
            for mark in slot.ids | contents(slot.turn.parts):
                bearers[mark].append(slot)
        found: dict[Step, dict[Slot, int]] = {step: {} for step in steps}
        for mark, sharing in owners.items():
            slots = bearers[mark]
            older = max(0, len(slots) - len(sharing))  # A resumed conversation has earlier ones.
            for rank, step in enumerate(sharing, older):
                for at in range(max(0, rank - _NEAR), min(len(slots), rank + _NEAR)):
                    found[step].setdefault(slots[at], abs(at - rank))
        for step in (step for step in steps if step.asked):
            for each in (each for each in (step, *step.followers) if each in found):
                found[each] = dict.fromkeys(self._asking(step), _NEAR) | found[each]
        return found

    def _asking(self, step: Step) -> list[Slot]:
        """The last few turns that answer this call's question, which a request may add words to."""
        slots = self._by_question.get(step.asked.strip(), [])[-_NEAR:]
        if not slots and (not step.follows or len(self._by_question) <= _FEW):
            asking = (
                each[-_NEAR:] for asked, each in self._by_question.items() if asked in step.asked
            )
            slots = [slot for each in asking for slot in each]
        return [slot for slot in slots if not slot.step and slot.answers(step)]

    @cached_property
    def _by_question(self) -> dict[str, list[Slot]]:
        slots = defaultdict[str, list[Slot]](list)
        for slot in filter(self._is_open, self._slots):
            if slot.asked or not slot.before:
                slots[slot.asked].append(slot)
        return slots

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

    def _pieces(self, step: Step) -> Iterator[Slot]:
        """Neighbouring records that hold more of the same reply, with no question in between."""
        first, last = self.matched[step][0], self.matched[step][-1]
        for slot, later in ((first.before, first), (last.after, last.after)):
            if slot and later and not (slot.step or later.asked or slot.is_other_reply(step)):
                have = {content(part) for own in self.matched[step] for part in own.turn.parts}
                texts = {content(part) for part in slot.turn.parts} - {""}
                if texts and have.isdisjoint(texts) and slot.is_piece_of(step):
                    yield slot

    def _drop_other_runs(self, proved: set[tuple[int, str]]) -> None:
        """A thread that says the same under other tool-call ids is another run of the same task."""
        foreign = {
            first.thread
            for step, (first, *_) in self.matched.items()
            if first.thread not in proved and first.has_other_call_ids(step)
        }
        for step in [step for step, slots in self.matched.items() if slots[0].thread in foreign]:
            for slot in self.matched.pop(step):
                slot.step = None
