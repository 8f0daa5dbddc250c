"""The rounds of what an agent saved."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from heapq import merge

from wirewitness.agents.transcript import Transcript, Turn
from wirewitness.model import Reply
from wirewitness.viewer.rounds import Round, RoundMessage, ToolResults, number_turns


def split_conversations(transcripts: Iterable[Transcript]) -> Iterator[list[Transcript]]:
    """Yield each conversation's files. A sub-agent's goes with the conversation before it."""
    groups: list[list[Transcript]] = []
    for each in transcripts:
        if groups and each.turns and all(turn.subagent for turn in each.turns):
            groups[-1].append(each)
        else:
            yield from groups
            groups = [[part] for part in _by_thread(each)]
    yield from groups


def _by_thread(transcript: Transcript) -> list[Transcript]:
    """A database holds many conversations. A sub-agent goes with the one that was going on."""
    main = [turn for turn in transcript.turns if turn.thread and not turn.subagent]
    threads: dict[str, list[Turn]] = {turn.thread: [] for turn in main}
    if len(threads) < 2:
        return [transcript]
    owners = {name: name for name in threads}
    current = main[0].thread
    for turn in transcript.turns:
        if turn.subagent and turn.thread not in owners:
            earlier = [it for it in main if (it.time or 0) <= (turn.time or -1)]
            latest = max(earlier, key=lambda it: it.time or 0, default=None)
            owners[turn.thread] = latest.thread if latest else current
        current = owners.get(turn.thread, current)
        threads[current].append(turn)
    return [replace(transcript, turns=tuple(turns)) for turns in threads.values()]


def of_transcripts(transcripts: Sequence[Transcript]) -> list[Round]:
    """Return one conversation's rounds, with those of its sub-agents in their places in time."""
    rounds: list[Round] = []
    results, last = ToolResults(), dict[tuple[str, bool], Round]()
    unanswered: dict[tuple[str, bool], list[Turn]] = {}
    # Each file keeps its own order, whatever its clock did.
    for turn in merge(*(each.turns for each in transcripts), key=lambda turn: turn.time or 0):
        thread = turn.thread, turn.subagent
        if turn.role == "assistant":
            inputs = results.file(unanswered.pop(thread, ()), last.get(thread))
            rounds.append(_round(len(rounds) + 1, turn, inputs))
            last[thread] = rounds[-1]
            results.expect(rounds[-1], rounds[-1].tool_calls)
        else:
            unanswered.setdefault(thread, []).append(turn)
    for thread, turns in unanswered.items():
        if inputs := results.file(turns, last.get(thread)):
            rounds.append(Round(len(rounds) + 1, None, inputs, subagent=thread[1]))
    number_turns(rounds, 0)
    return rounds


def _round(number: int, turn: Turn, inputs: list[RoundMessage]) -> Round:
    return Round(
        number,
        Reply(turn.parts, turn.response_id, turn.model, turn.stop_reason, turn.usage, turn.error),
        inputs,
        model=turn.model,
        outcome="failed" if turn.failed else "complete",
        state=(turn.stop_reason or "failed") if turn.failed else "complete",
        subagent=turn.subagent,
        undone=turn.undone,
        time=turn.time,
        place=str(turn.place).replace(str(turn.place.path), turn.place.path.name),
    )
