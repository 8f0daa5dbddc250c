"""From sources of unknown format to transcripts, one set for each copy of the conversation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wirewitness.agents.generic import meanings, names
from wirewitness.agents.generic.copies import LearnedCopy, find_copies
from wirewitness.agents.generic.learning import Survey, learn
from wirewitness.agents.generic.leftovers import reshaped, unreadable_shapes
from wirewitness.agents.generic.pieces import Extractor, SavedMessage
from wirewitness.agents.generic.repeats import once_each
from wirewitness.agents.generic.sources import RecordSource
from wirewitness.agents.generic.turns import TurnBuilder, in_wire_order
from wirewitness.agents.generic.wire import Value, WireValues
from wirewitness.agents.transcript import GENERIC, OtherRecord, Transcript, Turn, WireCall
from wirewitness.agents.window import Window
from wirewitness.model import Text, ToolResult


@dataclass
class _CopyAsRead:
    copy: LearnedCopy
    turns: list[Turn]
    held: Counter[Value]  # The wire's values that it has unchanged.


def read_sources(sources: Sequence[RecordSource], calls: Sequence[WireCall]) -> list[Transcript]:
    """Learn the sources' formats, and read each copy of the conversation that differs."""
    wire = WireValues(calls)
    surveys = {source: learn(source, wire) for source in sources}
    for survey in surveys.values():
        meanings.interpret(survey.format.root)
    eligible = [
        survey.format.root for source, survey in surveys.items() if source.counts is not False
    ]
    readings: list[_CopyAsRead] = []
    for copy in find_copies(eligible):
        reading = _read(copy, surveys, wire)
        if all(_counted(reading) != _counted(other) for other in readings):
            readings.append(reading)
    transcripts = [each for reading in readings for each in _transcripts(reading)]
    return _with_records(transcripts, readings[0], surveys, wire)


def _read(copy: LearnedCopy, surveys: dict[RecordSource, Survey], wire: WireValues) -> _CopyAsRead:
    speakers = {id: who for survey in surveys.values() for id, who in survey.speakers.items()}
    stores: dict[Path, list[list[SavedMessage]]] = {}
    for source in copy.sources:
        extractor = Extractor(surveys[source].format, copy, wire, speakers)
        messages = once_each(extractor.messages(), Window(wire.calls))
        stores.setdefault(source.pattern, []).append(_in_time_order(messages))
    builders = [TurnBuilder(in_wire_order(tables), wire) for tables in stores.values()]
    turns = [turn for builder in builders for turn in builder.turns]
    return _CopyAsRead(copy, turns, Counter(value for turn in turns for value in _held(turn, wire)))


def _held(turn: Turn, wire: WireValues) -> Iterator[Value]:
    for part in turn.parts:
        if turn.role == "assistant":
            yield from wire.of_part(part)
        elif isinstance(part, Text | ToolResult):
            yield from (each for each in wire.exact(part.text) if each.meaning in names.INPUTS)


def _counted(reading: _CopyAsRead) -> dict[Value, int]:
    """How often a copy holds each value, counting no more often than the wire has it."""
    return {value: min(times, len(value.calls)) for value, times in reading.held.items()}


def _in_time_order(messages: list[SavedMessage]) -> list[SavedMessage]:
    """Sort by time where each message has its own file, since their names may be random."""
    files = {message.place.path for message in messages}
    if len(files) == len(messages) and all(each.details.time for each in messages):
        return sorted(messages, key=lambda message: message.details.time or 0)
    return messages


def _transcripts(reading: _CopyAsRead) -> Iterator[Transcript]:
    """Make a transcript of each file that has both sides, and one of all the other files."""
    by_file: dict[Path, list[Turn]] = {}
    for turn in reading.turns:
        by_file.setdefault(turn.place.path, []).append(turn)
    whole = {
        path
        for path, turns in by_file.items()
        if {"user", "assistant"} <= {turn.role for turn in turns}
    }
    groups = [by_file[path] for path in by_file if path in whole]
    groups.append([turn for turn in reading.turns if turn.place.path not in whole])
    for turns in filter(None, groups):
        yield Transcript(GENERIC, turns[0].place.path, tuple(turns), copy=reading.copy.name)


def _with_records(
    transcripts: list[Transcript],
    first: _CopyAsRead,
    surveys: dict[RecordSource, Survey],
    wire: WireValues,
) -> list[Transcript]:
    """Add titles, damaged lines and unreadable values to the first transcript.

    Damage counts only in the conversation's own files: a torn debug log cannot hide a turn.
    """
    homes = {source.pattern for source in first.copy.sources}
    asides = [record for survey in surveys.values() for record in survey.titles]
    damaged: list[OtherRecord] = []
    unopened = list(reshaped(first.turns, first.held, wire))
    for source, survey in surveys.items():
        is_copy = source.counts is False or any(map(names.names_copy, source.labels))
        if source in first.copy.sources or (not is_copy and (not homes or source.pattern in homes)):
            damaged += survey.damaged
            damaged += survey.torn_values()
            unopened += survey.unopened
            unopened += unreadable_shapes(survey.format, first.copy, first.held, wire)
    if not transcripts and (doubts := damaged + unopened):
        transcripts = [Transcript(GENERIC, doubts[0].place.path)]
    if not transcripts:
        return []
    head, *others = transcripts
    head = replace(head, asides=tuple(asides), damaged=tuple(damaged), unopened=tuple(unopened))
    return [head, *others]
