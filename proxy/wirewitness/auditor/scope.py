"""This module alone decides which saved turns belong to the recorded run.

A transcript may hold earlier runs and later ones. Three things tell them apart, in this order:

1. The times of its turns, where it has them and they agree with the capture's clock.
2. Its extent, which is the range of turns that the run added. `wirewitness run` notes that in the
   capture, having seen the file before and after the agent ran.
3. Its order. A log in which the run's first question is asked again may hold the run twice. Its
   last stretch then counts as one more copy of the conversation, which has to agree with the whole.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wirewitness import agents
from wirewitness.agents import Agent
from wirewitness.agents.transcript import Transcript, Turn
from wirewitness.auditor.compare import content
from wirewitness.auditor.result import Where
from wirewitness.basics import files
from wirewitness.basics.jsonio import Json
from wirewitness.capture.exchange import About
from wirewitness.conversation import Step
from wirewitness.conversation.signs import contents, identifiers, is_unique
from wirewitness.model import text_of

# A HAR file begins with the first request. An agent stamps a reply as it prepares that request,
# and a question as it is typed, before it has loaded its tools. These are the seconds allowed.
PREPARING, STARTING_UP = 2, 30

type Before = Mapping[Path, tuple[int, float]]  # Each file's size and time, before a run.


@dataclass(frozen=True, slots=True, eq=False)
class SavedThread:
    """This is one conversation in one transcript."""

    name: str
    transcript: Transcript
    earlier: Sequence[Turn]  # From before the run, if the run resumed it.
    turns: Sequence[Turn]
    proved: bool  # More than their content shows these turns to be this run's.


@dataclass(frozen=True, slots=True, eq=False)
class Copy:
    """A copy is one saved version of the run.

    It is an agent's files, its printed events, or one set of records in an unknown format.
    """

    agent: Agent | None
    where: Where
    transcripts: Sequence[Transcript]
    threads: Sequence[SavedThread]


class Period(NamedTuple):
    """These times bound the timestamps that the run's turns can have."""

    since: float  # For a reply.
    asked_since: float  # For a question.
    first_call: float
    until: float


class Scope(NamedTuple):
    copies: list[Copy]
    extents: list[Json]  # What `run` notes in the capture, so that a later audit agrees with it.


def look_at(paths: Iterable[Path]) -> Before:
    """Return the size and time of each file under these paths, for `run` to compare afterwards."""
    found = {}
    for path in paths:
        for file in (path, *path.glob("**/*")):
            with suppress(OSError):
                found[file.resolve()] = _state(file)
    return found


def _state(path: Path) -> tuple[int, float]:
    return path.stat().st_size, files.last_change(path)


def period_of(steps: Sequence[Step], about: About) -> Period:
    if not steps:
        return Period(0, 0, 0, math.inf)
    first = steps[0].exchange.started
    last = max(step.exchange.ended or step.exchange.started for step in steps)
    until = math.inf if about.live else max(last, about.ended or 0)
    if about.started and about.started < first:  # In a HAR file the two are the same.
        return Period(about.started, min(about.started, first - PREPARING), first, until)
    return Period(first - PREPARING, first - STARTING_UP, first, until)


def scope(
    steps: Sequence[Step], transcripts: Sequence[Transcript], about: About, before: Before | None
) -> Scope:
    """Group the transcripts into copies, and cut each down to the turns of this run.

    `before` is given by a run that has just ended, so that nothing later is in its files.
    """
    groups: dict[tuple[bool, Where, str, str], list[Transcript]] = defaultdict(list)
    for each in transcripts:
        groups[not agents.named(each.agent), each.view, each.agent, each.copy].append(each)
    result = Scope([], [])
    period, names = period_of(steps, about), {step.thread for step in steps}
    ids = _wire_ids(steps)
    for (_, where, name, _), group in sorted(groups.items()):
        timed = _has_trusted_times(group, ids, period)
        whole: list[SavedThread] = []
        last_run: list[SavedThread] = []  # The same, but for logs that may hold the run twice.
        in_doubt = False
        for transcript in group:
            extent, start = None, 0
            if timed and any(turn.time for turn in transcript.turns):
                threads = list(_by_time(transcript, period, names, ids, about))
            else:
                if before is None:
                    extent = _noted_extent(transcript, about)
                else:
                    extent = _added_extent(transcript, steps, before)
                    result.extents.append(_to_note(transcript, extent))
                threads = list(_by_index(transcript, extent, names))
                start = _last_start(transcript.turns, steps) if extent is None else 0
            stretch = range(start, len(transcript.turns))
            whole += threads
            last_run += _by_index(transcript, stretch, names, proved=False) if start else threads
            in_doubt = in_doubt or start > 0
        agent = _agent_of(name, group)
        result.copies.append(Copy(agent, where, group, whole))
        if in_doubt:
            result.copies.append(Copy(agent, where, group, last_run))
    return result


def _agent_of(name: str, group: Sequence[Transcript]) -> Agent | None:
    folders = {turn.cwd for transcript in group for turn in transcript.turns if turn.cwd}
    agent = agents.named(name)
    return agent.working_in(folders) if agent else None


def _has_trusted_times(group: Sequence[Transcript], ids: set[str], period: Period) -> bool:
    """Tell whether a copy's timestamps can be trusted.

    They can, unless all lie outside the run although an id shows that the copy holds the run.
    """
    turns = [turn for transcript in group for turn in transcript.turns if turn.time]
    if any(period.asked_since <= (turn.time or 0) <= period.until + PREPARING for turn in turns):
        return True
    return all(ids.isdisjoint(_saved_ids(turn)) for turn in turns)


def _wire_ids(steps: Sequence[Step]) -> set[str]:
    ids = {value for step in steps for _, value in identifiers(step.parts)}
    return set(filter(is_unique, ids | {step.reply.id or "" for step in steps}))


def _saved_ids(turn: Turn) -> list[str]:
    return [turn.response_id or "", *(value for _, value in identifiers(turn.parts))]


def _threads(turns: Iterable[Turn]) -> dict[str, list[Turn]]:
    threads: dict[str, list[Turn]] = defaultdict(list)
    for turn in turns:
        threads[turn.thread].append(turn)
    return threads


def _by_time(
    transcript: Transcript, period: Period, names: set[str | None], ids: set[str], about: About
) -> Iterator[SavedThread]:
    """Split each thread by its timestamps into the turns before the run and those of the run.

    The run ends where the next question is asked, so a reply that is written late still belongs.
    """
    for name, turns in _threads(transcript.turns).items():
        start, end = 0, len(turns)
        time = next((turn.time for turn in turns if turn.time), period.since)
        for index, turn in enumerate(turns):
            time = turn.time or time
            since = period.since if turn.role == "assistant" else period.asked_since
            # A time in whole seconds has been rounded down.
            if time < (math.floor(since) if float(time).is_integer() else since):
                start = index + 1
            elif time > period.until and _begins_a_run(turn, turns[start:index], name in names):
                end = index
                break
        if period.since != about.started:
            start = _back_to(_first_with_an_id(turns[:start], ids), turns, start)
        elif not about.started_the_agent:
            start = _back_to(_reply_under_way(turns, start, period, ids), turns, start)
        yield SavedThread(name, transcript, turns[:start], turns[start:end], proved=True)


def _first_with_an_id(turns: Sequence[Turn], ids: set[str]) -> int | None:
    """Return the index of the first reply that has one of the run's ids.

    This is only for captures that don't say when the recording began. Where they do, an earlier
    reply with such an id is that of an earlier playback.
    """
    replies = (at for at, turn in enumerate(turns) if turn.role == "assistant")
    return next((at for at in replies if not ids.isdisjoint(_saved_ids(turns[at]))), None)


def _reply_under_way(
    turns: Sequence[Turn], start: int, period: Period, ids: set[str]
) -> int | None:
    """Return the index of a reply that was stamped before the recording, but fetched during it.

    An agent that was already running may do that. It can only be the last reply before the
    recording, and only if no question came between it and the first call.
    """
    last = next((at for at in reversed(range(start)) if turns[at].role == "assistant"), None)
    if last is None:
        return None
    asked = (turn.time or 0 for turn in turns[last:] if turn.role == "user")
    if next(asked, math.inf) <= period.first_call:
        return None
    is_recent = (turns[last].time or 0) >= period.first_call - PREPARING
    return last if is_recent or not ids.isdisjoint(_saved_ids(turns[last])) else None


def _back_to(reply: int | None, turns: Sequence[Turn], start: int) -> int:
    """Move the run's start back to take in an earlier reply, with its question."""
    if reply is None:
        return start
    return reply - 1 if reply and turns[reply - 1].role == "user" else reply


def _begins_a_run(turn: Turn, own: Sequence[Turn], named: bool) -> bool:
    """Tell whether a turn that was saved after the run had ended is the start of a later run.

    `own` are this run's turns before it, and `named` says that a request named their thread.
    """
    if not own and not named:
        return True
    # A writer that lags stamps the question late too, and then the thread has no reply yet.
    return turn.role == "user" and any(each.role == "assistant" for each in own)


def _by_index(
    transcript: Transcript, extent: range | None, names: set[str | None], *, proved: bool = True
) -> Iterator[SavedThread]:
    """Split a transcript into threads, taking the turns in `extent` as the run's, or else all."""
    turns = transcript.turns
    earlier = _threads(turns[: extent.start]) if extent is not None else {}
    own = turns if extent is None else turns[extent.start : extent.stop]
    for name, thread in _threads(own).items():
        known = (proved and extent is not None) or name in names
        yield SavedThread(name, transcript, earlier.get(name, ()), thread, known)


def _last_start(turns: Sequence[Turn], steps: Sequence[Step]) -> int:
    """Return the index at which this run starts if the log repeats its opening, and otherwise 0.

    The opening is the run's first question or, if no turn has that, its first reply. If the run
    itself has it n times and the log more often, the run starts at the nth from the end.
    """
    replies = [step for step in steps if step.should_be_saved]
    if not replies:
        return 0
    question, answer = replies[0].asked, contents(replies[0].parts)
    asking = [at for at, turn in enumerate(turns) if _is_asking(turn, question)]
    if asking:
        places = asking
        words = text_of(turns[asking[-1]].parts).strip()
        times = sum(words in step.asked for step in steps if not (step.side or step.is_retry))
    else:
        places = [at for at, turn in enumerate(turns) if _is_saying(turn, answer)]
        times = sum(contents(step.parts) == answer for step in replies)
    return places[-times] if 0 < times < len(places) else 0


def _is_asking(turn: Turn, question: str) -> bool:
    words = text_of(turn.parts).strip() if turn.role == "user" else ""
    return bool(words) and words in question


def _is_saying(turn: Turn, answer: Sequence[object]) -> bool:
    return turn.role == "assistant" and not set(contents(turn.parts)).isdisjoint(answer)


def _added_extent(transcript: Transcript, steps: Sequence[Step], before: Before) -> range:
    """Return the range of turns that a run has just added, going by the file's earlier state."""
    turns, start = transcript.turns, _last_start(transcript.turns, steps)
    paths = {turn.place.path for turn in turns}
    with suppress(OSError):
        if all(before.get(path.resolve()) == _state(path) for path in paths):
            return range(len(turns), len(turns))
        size, _ = before.get(transcript.path.resolve(), (0, 0))
        if len(paths) == 1 and 0 < size < transcript.path.stat().st_size:
            with transcript.path.open("rb") as file:
                lines = file.read(size).count(b"\n")
            old = [turn for turn in turns if 0 < (turn.place.line or 0) <= lines]
            # A file that was written afresh may also have grown. Then its start lacks our end.
            last = next((step for step in reversed(steps) if step.should_be_saved), None)
            answer = contents(last.parts) if last else []
            if any(_is_saying(turn, answer) for turn in old):
                start = max(start, len(old))
    return range(start, len(turns))


def _to_note(transcript: Transcript, extent: range) -> Json:
    digest = _digest(transcript.turns[: extent.stop])
    return {"file": transcript.path.name, "turns": [extent.start, extent.stop], "digest": digest}


def _noted_extent(transcript: Transcript, about: About) -> range | None:
    """Return the extent that the run noted, if the file still begins with the turns it had then."""
    for noted in about.extents:
        start, stop = noted["turns"]
        if noted["file"] == transcript.path.name and noted["digest"] == _digest(
            transcript.turns[:stop]
        ):
            later = transcript.turns[stop:]
            asked = (at for at, turn in enumerate(later) if turn.role == "user")
            has_questions = any(turn.role == "user" for turn in transcript.turns[start:stop])
            late = next(asked, len(later)) if has_questions else 0
            return range(start, stop + late)
    return None


def _digest(turns: Sequence[Turn]) -> str:
    digest = hashlib.sha256()
    for turn in turns:
        said = "\0".join([turn.role, *map(content, turn.parts), ""])
        digest.update(said.encode("utf-8", "surrogatepass"))
    return digest.hexdigest()[:16]
