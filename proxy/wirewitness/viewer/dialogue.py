"""What the pages show of a capture or a transcript. Each thing is worked out once, on demand."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from wirewitness import auditor, stats
from wirewitness.agents.transcript import Record, Transcript
from wirewitness.auditor import Audit
from wirewitness.auditor.compare import pair_calls
from wirewitness.auditor.conversation import Step
from wirewitness.auditor.conversation.steps import StepReader
from wirewitness.capture import Call, Capture
from wirewitness.capture.folder.reader import StoredCapture
from wirewitness.stats import Sample
from wirewitness.viewer.rounds import Round, Rounds, Said, of_transcripts


class Dialogue(ABC):
    total: int
    live = False

    @abstractmethod
    def rounds(self, first: int = 1, count: int | None = None) -> list[Round]:
        """Counting from 1; all of them unless told."""

    @property
    @abstractmethod
    def samples(self) -> list[Sample]: ...

    @property
    def records(self) -> dict[str, list[Record]]:
        """What is no turn of the conversation, under headings."""
        return {}


class Saved(Dialogue):
    """A transcript, with those of its sub-agents."""

    def __init__(self, transcripts: Sequence[Transcript]) -> None:
        self.transcripts = transcripts
        self._rounds = of_transcripts(transcripts)
        self.total = len(self._rounds)

    def rounds(self, first: int = 1, count: int | None = None) -> list[Round]:
        return self._rounds[first - 1 :][:count]

    @cached_property
    def samples(self) -> list[Sample]:
        numbers = {each.time: each.number for each in self._rounds if each.time}
        samples = stats.samples_of_transcripts(self.transcripts)
        return [replace(each, call=numbers.get(each.time or 0)) for each in samples]

    @property
    def records(self) -> dict[str, list[Record]]:
        kinds = {
            "Lines that don't parse": "damaged",
            "Records that we don't know": "unread",
            "Titles and summaries": "asides",
        }
        return {
            heading: records
            for heading, name in kinds.items()
            if (records := [it for each in self.transcripts for it in getattr(each, name)])
        }


class Recorded(Dialogue):
    """A capture as it stood on opening. Its calls are read only as far as a page needs them."""

    def __init__(self, capture: Capture, transcripts: Sequence[Path] = ()) -> None:
        self.capture, self.total = capture, len(capture)
        self.about = capture.noted if isinstance(capture, StoredCapture) else capture.about
        self.live = self.about.live
        self._transcripts = transcripts
        self._audit: Audit | None = None
        self._reading, self._auditing = threading.Lock(), threading.Lock()
        self._reader, self._rounds = StepReader(None), Rounds()
        self._calls = iter(capture)
        self._steps: dict[int, Step] = {}
        self._attempts: dict[object, int] = {}

    @property
    def audit(self) -> Audit:
        with self._auditing:
            self._audit = self._audit or auditor.audit_run(self.capture, self._transcripts)
            return self._audit

    @property
    def audited_files(self) -> tuple[Path, ...]:
        return self._audit.transcripts if self._audit else ()

    @cached_property
    def samples(self) -> list[Sample]:
        return list(stats.samples_of_capture(self.capture))

    def rounds(self, first: int = 1, count: int | None = None) -> list[Round]:
        last = self.total if count is None else first - 1 + count
        while len(self._rounds.all) < last and self._read_one():
            pass
        wanted = self._rounds.all[first - 1 : last]
        for each in wanted:
            while self._awaits_results(each) and self._read_one():
                pass
        return wanted

    def _awaits_results(self, caller: Round) -> bool:
        step = self._steps.get(caller.number)
        return bool(step and caller.tool_calls and step.whole and step.owed and not step.followers)

    def _read_one(self) -> bool:
        with self._reading:
            if (count := len(self._rounds.all)) == self.total:
                return False
            try:
                self._rounds.add(self._round(next(self._calls)))
            except Exception:
                self._calls = map(self.capture.call, range(count + 1, self.total + 1))
                raise
            return True

    def _round(self, call: Call) -> Round:
        new = Round(
            call.number,
            outcome=call.outcome,
            time=call.head.started,
            place=f"{call.head.method} {call.url}",
            status=call.status,
            duration=call.duration,
        )
        if call.dialect:
            step = self._steps[call.number] = self._reader.add(call)
            new.reply, new.model, new.setup = (
                step.reply,
                step.reply.model or step.model,
                step.prompt,
            )
            new.side, new.subagent = step.side, step.subagent
            new.follows = step.follows.number if step.follows else None
            self._hear(new, step, call)
        else:
            new.side = "other traffic"
        return new

    def _hear(self, new: Round, step: Step, call: Call) -> None:
        """Fill in what the request adds to its conversation."""
        attempt = new.follows, step.size, step.side, step.last_input, step.prompt.system
        new.repeats, self._attempts[attempt] = self._attempts.get(attempt), new.number
        if new.repeats and (new.follows or not self._steps[new.repeats].owed):
            return  # A retry. A new conversation may open like another, and is no retry.
        for back in () if step.side else reversed(step.returns):
            source = self._rounds.all[back.source.number - 1]
            source.returned = source.returned or (new.number, back.parts)
            self._rounds.expect(source, pair_calls(source.parts, back.parts))
        last = self._rounds.all[new.follows - 1] if new.follows else None
        new.inputs = self._rounds.hear(step.prompt.messages, last)
        if not (last or step.side) and (earlier := step.size - len(step.prompt.messages)):
            new.earlier = tuple(Said(it.role, it.parts) for it in call.prompt.messages[:earlier])
