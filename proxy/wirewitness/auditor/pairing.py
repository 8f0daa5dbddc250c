"""This module decides which saved turn is which call's reply.

Exact tests run in a fixed order, from the strongest proof to the weakest, and each sees only what
the earlier ones left. A turn proves one call, so two identical replies need two records.

    id        the response id, then a tool call's id
    content   all that the reply says, where as many calls as turns say it
    id        a signature; it comes later, as an agent may save one with the wrong reply
    content   one of its parts, in a turn that is beside a paired one or follows the same question
    content   a distinctive part, which no other call and no other turn has
    position  the turn beside a paired one, or after the same question in a thread of this run

Every test finds its candidates in an index, so the time is linear.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from wirewitness.agents.transcript import GENERIC, Turn
from wirewitness.auditor.compare import content, pair_calls, unmasked
from wirewitness.auditor.result import Basis
from wirewitness.auditor.scope import SavedThread
from wirewitness.conversation import Step
from wirewitness.conversation.quoting import Questions
from wirewitness.conversation.signs import (
    DISTINCTIVE,
    Sign,
    contents,
    has_content,
    identifiers,
    is_unique,
    resembles,
    tool_calls,
    tool_results,
)
from wirewitness.model import Part, ToolCall, text_of

_SECONDS_AROUND_CALL = (
    0.5  # Seconds around a call in which a saved turn can hardly be another run's.
)


@dataclass(eq=False)
class SavedReply:
    """This is an assistant turn, linked to its question and to the replies beside it."""

    turn: Turn
    thread: SavedThread
    index: int  # In the thread's turns.
    question: Turn | None  # The user's last turn, if it came after the reply before this one.
    before: "SavedReply | None" = None
    after: "SavedReply | None" = None

    @cached_property
    def asked(self) -> str:
        return text_of(self.question.parts).strip() if self.question else ""

    @cached_property
    def said(self) -> list[Sign]:
        return contents(self.turn.parts)


class Pair(NamedTuple):
    """This holds the saved turns of one call, and the kind of proof that paired them."""

    records: list[SavedReply]  # One reply may be saved in several pieces.
    basis: Basis


class Pairing(NamedTuple):
    pairs: dict[Step, Pair]
    strangers: set[SavedReply]  # The turns that were paired with no call.


type Test = Callable[[Step, SavedReply], bool]


def pair(steps: Sequence[Step], threads: Sequence[SavedThread]) -> Pairing:
    """Pair calls with saved replies, by running the tests above in their order.

    Calls that should be saved go first. A failed attempt or a side call gets a turn only by an id
    or by its whole content.
    """
    matcher = _Matcher(steps, [reply for thread in threads for reply in _replies(thread)])
    to_find = [step for step in steps if step.should_be_saved]
    others = [step for step in steps if not step.should_be_saved and has_content(step.parts)]

    matcher.by_id([*to_find, *others], _response_id)
    matcher.by_id([*to_find, *others], _call_ids)
    matcher.exclude_other_runs(to_find)
    matcher.in_order(to_find, lambda parts: (*identifiers(parts), *contents(parts)))
    matcher.in_order(to_find, lambda parts: tuple(contents(parts)))
    matcher.by_id([*to_find, *others], _signatures)
    matcher.in_place(to_find, _shares_a_part, "content")
    matcher.in_order(others, lambda parts: tuple(contents(parts)))
    matcher.only_candidate(to_find)
    matcher.join_pieces()
    matcher.in_place(to_find, _is_damaged_copy, "content")
    matcher.exclude_inherited_turns()
    matcher.in_place(to_find, matcher.is_in_this_run, "position")
    matcher.join_pieces()
    return Pairing(matcher.pairs, set(matcher.free))


def _replies(thread: SavedThread) -> Iterator[SavedReply]:
    question, last = None, None
    for index, turn in enumerate(thread.turns):
        if turn.role == "user":
            question = turn
        elif turn.role == "assistant" and (has_content(turn.parts) or not turn.failed):
            reply = SavedReply(turn, thread, index, question, before=last)
            if last:
                last.after = reply
            if not turn.failed:  # After a failure the question still stands.
                question = None
            last = reply
            yield reply


def _response_id(response_id: str | None, parts: Sequence[Part]) -> list[str]:
    return [response_id] if response_id else []


def _call_ids(response_id: str | None, parts: Sequence[Part]) -> list[str]:
    return [value for kind, value in identifiers(parts) if kind == "id"]


def _signatures(response_id: str | None, parts: Sequence[Part]) -> list[str]:
    return [value for kind, value in identifiers(parts) if kind == "opaque"]


def _shares_a_part(step: Step, saved: SavedReply) -> bool:
    return not set(saved.said).isdisjoint(contents(step.parts))


def _is_damaged_copy(step: Step, saved: SavedReply) -> bool:
    """Tell whether each saved part is what some bug might leave of one of the reply's."""
    sent = [content(part) for part in step.parts]
    sent += [text for _, text in contents(step.parts)]
    sent.append("".join(content(part) for part in step.parts if part.kind != "opaque"))
    kept = [content(part) for part in saved.turn.parts]
    return all(any(resembles(*unmasked(whole, text)) for whole in sent) for text in kept)


def _is_piece(step: Step, saved: SavedReply) -> bool:
    """Tell whether a turn has one of the reply's ids, or says nothing that the reply doesn't."""
    turn = saved.turn
    if turn.response_id and turn.response_id == step.reply.id:
        return True
    if not set(identifiers(turn.parts)).isdisjoint(identifiers(step.parts)):
        return True
    sent = [content(part) for part in step.parts]
    return all(any(content(part).strip() in whole for whole in sent) for part in turn.parts)


class _Matcher:
    """This holds the pairs made so far and the turns that are still free. Its methods add pairs."""

    def __init__(self, steps: Sequence[Step], saved: list[SavedReply]) -> None:
        self.pairs: dict[Step, Pair] = {}
        self.free = dict.fromkeys(saved)
        self._steps = steps
        self._threads_with_our_ids: set[SavedThread] = (
            set()
        )  # The threads that hold one of this run's ids.
        self._foreign: set[SavedThread] = set()  # The threads of other runs.
        self._inherited: set[SavedReply] = set()  # The turns that a fork copied from its parent.

    def _add_pair(self, step: Step, saved: SavedReply, basis: Basis) -> None:
        shared = set(identifiers(step.parts)).intersection(identifiers(saved.turn.parts))
        if basis == "id" or any(is_unique(value) for _, value in shared):
            basis = "id"
            self._threads_with_our_ids.add(saved.thread)
        self.pairs[step] = Pair([saved], basis)
        del self.free[saved]

    def _unpaired(self, steps: Iterable[Step]) -> list[Step]:
        return [step for step in steps if step not in self.pairs] if self.free else []

    def by_id(
        self, steps: Sequence[Step], ids_of: Callable[[str | None, Sequence[Part]], list[str]]
    ) -> None:
        """Pair by an id that only one reply has."""
        if not (waiting := self._unpaired(steps)):
            return
        owners: dict[str, int] = defaultdict(int)
        for step in steps:
            for value in set(ids_of(step.reply.id, step.parts)):
                owners[value] += 1
        bearers: dict[str, list[SavedReply]] = defaultdict(list)
        for saved in self.free:
            for value in ids_of(saved.turn.response_id, saved.turn.parts):
                bearers[value].append(saved)
        for step in waiting:
            own = [v for v in ids_of(step.reply.id, step.parts) if owners[v] == 1 and is_unique(v)]
            named = (saved for value in own for saved in bearers[value] if saved in self.free)
            found = [saved for saved in named if not _names_another_reply(step, saved)]
            if found:
                # A turn may be saved twice, as begun and as finished.
                said = contents(step.parts) if len(found) > 1 else None
                self._add_pair(step, next((s for s in found if s.said == said), found[0]), "id")

    def exclude_other_runs(self, steps: Sequence[Step]) -> None:
        """Rule out the threads that make this run's tool calls under other ids.

        Such a thread is another run of the same task.
        """
        unnamed = [saved for saved in self.free if saved.thread not in self._threads_with_our_ids]
        if not unnamed:
            return
        callers = {s: step for step in steps for s in contents(step.parts) if s[0] == "call"}
        foreign, own = set[SavedThread](), set[SavedThread]()
        for saved in unnamed:
            for step in {callers[sign] for sign in saved.said if sign in callers}:
                (foreign if _has_other_call_ids(step, saved) else own).add(saved.thread)
        self._foreign = foreign - own

    def exclude_inherited_turns(self) -> None:
        """Rule out the turns that repeat a paired turn of another thread.

        A fork's file may begin with a copy of its parent's turns, which are no other call's.
        """
        paired = (saved for each in self.pairs.values() for saved in each.records)
        if self.free:
            threads = {tuple(saved.said): saved.thread for saved in paired if saved.said}
            for saved in list(self.free):
                if threads.get(tuple(saved.said), saved.thread) is not saved.thread:
                    self._inherited.add(saved)

    def in_order(self, steps: Sequence[Step], key: Callable[[Sequence[Part]], Hashable]) -> None:
        """Pair first with first, and so on, wherever equally many calls and turns share a key."""
        calls: dict[Hashable, list[Step]] = defaultdict(list)
        for step in self._unpaired(steps):
            calls[key(step.parts)].append(step)
        turns: dict[Hashable, list[SavedReply]] = defaultdict(list)
        if not calls:
            return
        for saved in self.free:
            turns[key(saved.turn.parts)].append(saved)
        for said, group in calls.items():
            if said and len(group) == len(turns[said]):
                for step, saved in zip(group, turns[said], strict=True):
                    if self._may_pair(step, saved) and self._fits_question(step, saved):
                        self._add_pair(step, saved, "content")

    def only_candidate(self, steps: Sequence[Step]) -> None:
        """Pair by a distinctive part that one call and one turn have, wherever the turn stands."""
        calls: dict[Sign, list[Step]] = defaultdict(list)
        for step in self._unpaired(steps):
            for sign in contents(step.parts):
                calls[sign].append(step)
        turns: dict[Sign, list[SavedReply]] = defaultdict(list)
        if not calls:
            return
        for saved in self.free:
            for sign in saved.said:
                turns[sign].append(saved)
        for sign, (step, *rivals) in calls.items():
            if len(sign[1]) >= DISTINCTIVE and not rivals and len(turns[sign]) == 1:
                saved = turns[sign][0]
                if step not in self.pairs and saved in self.free and self._may_pair(step, saved):
                    self._add_pair(step, saved, "content")

    def in_place(self, steps: Sequence[Step], test: Test, basis: Basis) -> None:
        """Pair each call with a turn that stands where its reply should, and passes `test`.

        A reply should stand beside the turn of a neighbouring call, or after its own question. Each
        new pair gives its neighbours such a place, so they are tried next, and the pairing spreads
        along the conversation in both directions.
        """
        waiting = self._unpaired(steps)
        if not waiting:
            return
        to_find, by_question = set(waiting), _ByQuestion(self.free)
        for first in waiting:
            stack = [first]
            while stack:
                step = stack.pop()
                if step in self.pairs:
                    continue
                for saved in self._in_place_of(step, by_question):
                    if saved in self.free and self._may_pair(step, saved) and test(step, saved):
                        self._add_pair(step, saved, basis)
                        stack += [s for s in (step.follows, *step.followers) if s and s in to_find]
                        break

    def _in_place_of(self, step: Step, by_question: "_ByQuestion") -> Iterator[SavedReply]:
        """Yield the turns beside those of a call's neighbours, then those after its question."""
        beside = [
            self.pairs[each].records[0].before for each in step.followers if each in self.pairs
        ]
        if step.follows and step.follows in self.pairs:
            beside.insert(0, self.pairs[step.follows].records[-1].after)
        yield from (saved for saved in beside if saved and self._fits_question(step, saved))
        if step.follows in self.pairs and not step.asked:
            return
        answers = by_question.answers_to(self._last_question[step])
        yield from (saved for saved in answers if self._fits_question(step, saved))
        if not step.follows:  # An event stream may lack the question, and so may a request.
            in_tool_loop = bool(tool_results(step.inputs))  # Then it answers no question.
            openings = by_question.openings(step.thread)
            yield from (saved for saved in openings if not (in_tool_loop and saved.asked))

    @cached_property
    def _last_question(self) -> dict[Step, str]:
        """Map each call to what the user said last before it."""
        questions: dict[Step, str] = {}
        for step in self._steps:
            questions[step] = step.asked or (
                questions.get(step.follows, "") if step.follows else ""
            )
        return questions

    def _fits_question(self, step: Step, saved: SavedReply) -> bool:
        """Tell whether the request quotes the question that was saved before the turn, if any.

        Some agents put the user's words into a tool's result.
        """
        if not saved.asked:
            return True
        texts = [self._last_question[step], *(result.text for result in tool_results(step.inputs))]
        return any(words in text for text, words in (unmasked(t, saved.asked) for t in texts))

    def is_in_this_run(self, step: Step, saved: SavedReply) -> bool:
        """Tell whether something other than its content ties a turn to this run.

        Its place is not enough, since another run's answer to the question would stand there too.
        """
        neighbours = (each for each in (step.follows, *step.followers) if each in self.pairs)
        beside_a_pair = any(
            self.pairs[each].records[0].thread is saved.thread for each in neighbours if each
        )
        named = step.thread is not None and step.thread == saved.turn.thread
        proved = saved.thread.proved or saved.thread in self._threads_with_our_ids
        return beside_a_pair or named or (proved and bool(saved.asked))

    def _may_pair(self, step: Step, saved: SavedReply) -> bool:
        """Tell whether the turn may be this call's, in that nothing shows it to be another's."""
        turn = saved.turn
        other_thread = step.thread and turn.thread and step.thread != turn.thread
        if _names_another_reply(step, saved) or saved in self._inherited:
            return False
        if other_thread and saved.thread.transcript.agent != GENERIC:
            return False
        if saved.thread in self._foreign or self._ends_another_loop(step, saved):
            return False
        return not _has_other_call_ids(step, saved)

    def _ends_another_loop(self, step: Step, saved: SavedReply) -> bool:
        """Tell whether the turn is another run's answer, reached by way of other tool calls."""
        if saved.thread.proved or saved.thread in self._threads_with_our_ids or saved.asked:
            return False
        if not (step.follows and saved.before and saved.before in self.free):
            return False
        return _has_other_call_ids(step.follows, saved.before)

    def join_pieces(self) -> None:
        """Take in neighbouring records that hold more of a reply, with no question in between."""
        for step, (records, _) in self.pairs.items():
            while (earlier := records[0].before) and not records[0].asked:
                if not self._join(step, records, earlier, 0):
                    break
            while (later := records[-1].after) and not later.asked:
                if not self._join(step, records, later, len(records)):
                    break

    def _join(self, step: Step, records: list[SavedReply], saved: SavedReply, at: int) -> bool:
        if saved not in self.free or _names_another_reply(step, saved):
            return False
        have = {content(part) for record in records for part in record.turn.parts}
        texts = {content(part) for part in saved.turn.parts} - {""}
        if not (texts and have.isdisjoint(texts) and _is_piece(step, saved)):
            return False
        records.insert(at, saved)
        del self.free[saved]
        return True


class _ByQuestion:
    """This indexes the free turns by the questions that they answer."""

    def __init__(self, free: dict[SavedReply, None]) -> None:
        self._free = free
        self._answers: dict[str, deque[SavedReply]] = defaultdict(deque)
        self._firsts: dict[str | None, list[SavedReply]] = defaultdict(list)
        self._unasked = [saved for saved in free if not saved.before and not saved.asked]
        for saved in free:
            if saved.asked:
                self._answers[saved.asked].append(saved)
            if not saved.before:
                self._firsts[saved.turn.thread].append(saved)
        self._questions = Questions(self._answers)

    def answers_to(self, text: str) -> Iterator[SavedReply]:
        """Yield the turns after any question that the text may quote, each question's in order."""
        for question in self._questions.candidates(text):
            answers = self._answers[question]
            while answers and answers[0] not in self._free:
                answers.popleft()
            yield from answers

    def openings(self, thread: str | None) -> list[SavedReply]:
        """Return the first turns of the threads that show no question, and of the named thread."""
        return [*self._unasked, *self._firsts[thread]]


def _names_another_reply(step: Step, saved: SavedReply) -> bool:
    """Tell whether the turn has another response id than the call's.

    Only the id's last part is compared, as an agent may add a prefix for a reply that was cut.
    """
    own, id = saved.turn.response_id, step.reply.id
    return bool(own and id and id.rpartition("_")[2] not in own)


def _has_other_call_ids(step: Step, saved: SavedReply) -> bool:
    """Tell whether the turn's tool calls have unrelated ids, as those of another run would.

    Three things excuse a changed id. An agent that renames a call sends it back under the new id.
    Others add a prefix to the id, or cut it to a provider's limit. And where an agent makes ids of
    its own, the turn's time or the name of its thread vouches for it.
    """
    began, time = step.exchange.started, saved.turn.time
    if (
        time
        and began - _SECONDS_AROUND_CALL
        <= time
        <= (step.exchange.ended or began) + _SECONDS_AROUND_CALL
    ):
        return False
    pairs = pair_calls(step.parts, saved.turn.parts)
    sent_back = [
        each for later in step.followers for each in later.sent_back if each.source is step
    ]
    renamed = [call.id for each in sent_back for call in tool_calls(each.parts)]
    verdicts = [
        kept.id in renamed or call.id in kept.id or kept.id in call.id
        for index, kept in pairs.items()
        if isinstance(call := step.parts[index], ToolCall) and call.id and kept.id
    ]
    return bool(verdicts) and not any(verdicts) and step.thread != saved.turn.thread
