"""Whole captures: each call against the one before it, and two captures call by call."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from wirewitness import agents, cache
from wirewitness.cache import CacheBreak
from wirewitness.capture import Call, Capture
from wirewitness.capture.history import Prompts
from wirewitness.capture.listing import with_prompts
from wirewitness.conversation import Step, StepReader
from wirewitness.conversation.changes import shared_length
from wirewitness.dialects import Dialect
from wirewitness.diff.align import align
from wirewitness.diff.calls import Diff, compare
from wirewitness.diff.prefix import Prefix, cached_prefix
from wirewitness.diff.sections import ReplySizes, RequestSide
from wirewitness.model import Message, text_of

_KEPT = 8  # Calls, each with its request.


@dataclass(frozen=True, slots=True)
class Succession:
    """This compares a call with the one before it in its conversation."""

    call: int
    side: str | None = None  # The kind of a call that is no turn of a conversation.
    previous: int | None = None
    prefix: Prefix | None = None
    cache: CacheBreak | None = None


def predecessor(step: Step) -> Step | None:
    """Return the call to compare with: the last of its conversation that succeeded, if any did.

    A side call that brings a conversation's history along is compared with that conversation.
    """
    if step.side and step.follows and not step.previous:
        later = [it for it in step.follows.followers if it.number < step.number and it.whole]
        return later[-1] if later else step.follows
    return step.last_success or step.previous


def _reader(capture: Capture) -> StepReader:
    return StepReader(agents.of_command(capture.about.command))


def previous_call(capture: Capture, number: int) -> int | None:
    """Return the number of a call's predecessor. This reads every call before it."""
    if not capture.call(number).dialect:
        return None
    reader = _reader(capture)
    steps = [reader.add(call) for call in islice(capture, number) if call.dialect]
    earlier = predecessor(steps[-1])
    return earlier.number if earlier else None


def successions(capture: Capture) -> Iterator[Succession]:
    reader, kept = _reader(capture), dict[int, Call]()
    for call in with_prompts(capture.decoded()):
        if not call.dialect:
            yield Succession(call.number, "call to no model")
            continue
        step = reader.add(call)
        if not (earlier := predecessor(step)):
            yield Succession(call.number, step.side)
        else:
            before = kept.pop(earlier.number, None) or capture.call(earlier.number)
            prefix = cached_prefix(*cache.comparable_prompts(before, call), call.dialect)
            missed = cache.explain(before, call)
            yield Succession(call.number, step.side, before.number, prefix, missed)
        kept[call.number] = call
        if len(kept) > _KEPT:
            del kept[min(kept)]


@dataclass(frozen=True, slots=True)
class AlignedCalls:
    """These are two calls that stand in the same place, or one that the other capture lacks."""

    a: int | None
    b: int | None
    diff: Diff | None  # Its messages are those that are new since each side's previous call.

    @property
    def same(self) -> bool:
        return self.diff is not None and self.diff.same


class _CallPlace(NamedTuple):
    """This is what the first reading of a capture notes of a call."""

    number: int
    dialect: Dialect | None
    reply: ReplySizes
    kind: Hashable = None
    place: Hashable = None
    previous: int | None = None
    known: int = 0  # How many messages it repeats, where it repeats all of the previous call's.


def align_captures(a: Capture, b: Capture) -> Iterator[AlignedCalls]:
    """Pair calls by their place in the conversation, then by their kind, then by their order.

    The captures are read twice, so that no request has to be kept.
    """
    left, right = list(_places(a)), list(_places(b))
    requests_a, requests_b = _requests(a, left), _requests(b, right)
    diverged: dict[tuple[int | None, int | None], bool] = {}  # Whether a pair's histories differ.
    for old, new in align(left, right, lambda it: it.place, lambda it: it.kind, lambda it: None):
        first, second = old and next(requests_a), new and next(requests_b)
        if not (old and new and first and second):
            yield AlignedCalls(old.number if old else None, new.number if new else None, None)
            continue
        prompts = cache.comparable_prompts(first.call, second.call)
        one = RequestSide.of(first.call, prompts[0], old.reply)
        other = RequestSide.of(second.call, prompts[1], new.reply)
        inherited = diverged.get((old.previous, new.previous))
        if inherited is not None and old.known and new.known:
            one, other = first.past(old.known, one), second.past(new.known, other)
            diff = replace(compare(one, other), inherited=inherited)
        else:
            diff = compare(one, other)
        history = f"{old.dialect.history}[" if old.dialect else ""
        in_history = any(it.path.startswith(history) for it in diff.spelling)
        diverged[old.number, new.number] = diff.inherited or bool(diff.messages) or in_history
        yield AlignedCalls(old.number, new.number, diff)


class _ReadAgain(NamedTuple):
    call: Call
    prompts: Prompts

    def past(self, known: int, side: RequestSide) -> RequestSide:
        """Return the side without the messages that were compared before, which go unparsed."""
        return replace(side, known=known, body=partial(self.prompts.abridged, self.call, known))


def _requests(capture: Capture, places: Sequence[_CallPlace]) -> Iterator[_ReadAgain]:
    prompts = Prompts(cache_markers=True)
    for call, placed in zip(capture, places, strict=True):
        call.dialect = placed.dialect  # To find it out again, the reply would have to be decoded.
        call.prompt = prompts.as_sent(call).prompt
        yield _ReadAgain(call, prompts)


def _places(capture: Capture) -> Iterator[_CallPlace]:
    reader, histories = _reader(capture), dict[Step, list[Message]]()
    for call in capture.decoded():
        if not call.dialect:
            yield _CallPlace(call.number, None, ReplySizes.of(call))
            continue
        step = reader.add(call)
        kind = step.side, bool(step.prompt.tools), step.outcome == "complete"
        place = kind, step.previous is None, text_of(step.inputs)
        before, history = histories.get(step.first, []), reader.history(step)
        histories[step.first] = history
        extends = shared_length(before, history) == len(before) and not step.prompt.continues
        previous = step.previous.number if step.previous else None
        known = len(before) if extends else 0
        yield _CallPlace(
            call.number, call.dialect, ReplySizes.of(call), kind, place, previous, known
        )
