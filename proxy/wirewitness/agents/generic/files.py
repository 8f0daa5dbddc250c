"""The files that no reader knows, read together so that copies can be told apart."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from wirewitness.agents.database import Database
from wirewitness.agents.generic import names, prose
from wirewitness.agents.generic.sources import RecordSource, pattern_of
from wirewitness.agents.generic.transcripts import read_sources
from wirewitness.agents.generic.unpacking import json_in
from wirewitness.agents.log import Log, LogEntry
from wirewitness.agents.transcript import GENERIC, OtherRecord, Place, Transcript, WireCall

PROSE_LIMIT = 16 << 20  # Bytes. A text is searched in memory, where it takes ten times that.

# What a profile says of a file or of a table in it: whether it holds the conversation.
type Counts = Callable[[Path, str | None], bool | None]


def read(
    contents: Collection[Log | Database], calls: Sequence[WireCall], counts: Counts | None = None
) -> list[Transcript]:
    """Read files together. Plain text is searched only if no file with fields has a reply."""
    sources, texts = _gather(contents, counts)
    is_profiled = any(source.counts for source in sources)
    for source in sources:
        is_log = source.is_diagnostic and len(contents) > 1
        if not source.counts and (is_profiled or is_log):
            source.counts = False
    found = read_sources(sources, calls)
    if not any(map(_has_reply, found)):
        has_turns = any(each.turns for each in found)
        if searched := _prose(texts, calls, has_turns):
            found = searched + [each for each in found if not each.turns]
    return found or [Transcript(GENERIC, next(iter(contents)).path)]


def _gather(
    contents: Iterable[Log | Database], counts: Counts | None
) -> tuple[list[RecordSource], list[tuple[RecordSource, Log]]]:
    """Group the files into sources. Also return the text files, each with its source."""
    sources: dict[tuple[Path, str | None], RecordSource] = {}
    texts = []

    def source_of(path: Path, table: str | None) -> RecordSource:
        new = RecordSource(pattern_of(path), table, counts(path, table) if counts else None)
        return sources.setdefault((new.pattern, table), new)

    for content in contents:
        path = content.path
        if isinstance(content, Database):
            for table in content.tables:
                source_of(path, table).files[path] = partial(content.rows, table)
        elif content.is_text:
            source_of(path, None).files[path] = partial(_json_at_line_ends, content)
            texts.append((source_of(path, None), content))
        else:
            source_of(path, None).files[path] = partial(iter, content)
    return list(sources.values()), texts


def _prose(
    texts: list[tuple[RecordSource, Log]], calls: Sequence[WireCall], has_turns: bool
) -> list[Transcript]:
    """Search text files for the run.

    One that has only the user's words is taken for a list of prompts if any other file has more.
    """
    found = []
    for source, log in texts:
        is_copy = source.is_diagnostic or any(map(names.names_copy, source.labels))
        if source.counts is not False and not (is_copy and has_turns):
            found.append(replace(_search(log, calls), copy=source.name))
    answered = list(filter(_has_reply, found))
    if answered or has_turns:
        return answered
    return [each for each in found if each.turns or each.unopened]


def _has_reply(transcript: Transcript) -> bool:
    return any(turn.role == "assistant" for turn in transcript.turns)


def _search(log: Log, calls: Sequence[WireCall]) -> Transcript:
    data = log.read(PROSE_LIMIT + 1)
    if len(data) > PROSE_LIMIT:
        reason = f"a text of more than {PROSE_LIMIT >> 20} MiB, which is the limit"
        return Transcript(GENERIC, log.path, unopened=(OtherRecord((reason,), Place(log.path)),))
    turns = prose.search(log.path, data.decode("utf-8", "replace"), calls)
    return Transcript(GENERIC, log.path, tuple(turns), prose=True)


def _json_at_line_ends(log: Log) -> Iterable[LogEntry]:
    """The records of a program's log, such as `12:00 INFO {"role": …}`."""
    for place, value in log:
        if isinstance(value, str) and (start := value.find('{"')) >= 0:
            value = json_in(value[start:])
        if isinstance(value, dict):
            yield LogEntry(place, value)
