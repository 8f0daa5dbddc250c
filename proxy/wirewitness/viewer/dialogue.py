"""What the pages show of a capture or a transcript. Each thing is worked out once, on demand."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from wirewitness import agents, auditor, stats
from wirewitness.agents import Agent
from wirewitness.agents.transcript import OtherRecord, Place, Transcript
from wirewitness.auditor import Audit
from wirewitness.basics import garbage
from wirewitness.basics.text import count
from wirewitness.capture import Call, Capture
from wirewitness.capture.folder.reader import StoredCapture
from wirewitness.conversation import Step
from wirewitness.stats import Sample
from wirewitness.viewer import breakdown
from wirewitness.viewer.context import PromptFilling, ThreadContext
from wirewitness.viewer.rounds import Round
from wirewitness.viewer.saved_rounds import of_transcripts
from wirewitness.viewer.wire_rounds import WireRounds


class Dialogue(ABC):
    total: int
    live = False

    @abstractmethod
    def rounds(self, first: int = 1, count: int | None = None) -> list[Round]:
        """Return `count` rounds from `first` on, counting from 1, or else all of them."""

    @property
    @abstractmethod
    def samples(self) -> list[Sample]: ...

    @property
    def records(self) -> dict[str, list[OtherRecord]]:
        """Return the records that are no turn of the conversation, under headings."""
        return {}


class SavedDialogue(Dialogue):
    """This is a transcript, with those of its sub-agents."""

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
        return [each._replace(call=numbers.get(each.time or 0)) for each in samples]

    @property
    def records(self) -> dict[str, list[OtherRecord]]:
        kinds = {
            "Lines that don't parse": "damaged",
            "Records that we don't know": "unread",
            "Values that we cannot open": "unopened",
            "Titles and summaries": "asides",
        }
        left_out = [
            OtherRecord((f"{count(each.left_out, 'earlier turn')} left out",), Place(each.path))
            for each in self.transcripts
            if each.left_out
        ]
        too_large = {"The file is too large to show whole": left_out} if left_out else {}
        return too_large | {
            heading: records
            for heading, name in kinds.items()
            if (records := [it for each in self.transcripts for it in getattr(each, name)])
        }


class TranscriptSearch:
    """This remembers the files in which a run was saved, because finding them may take seconds."""

    def __init__(self) -> None:
        self._last: tuple[object, agents.FoundFiles] | None = None

    def find(self, state: object, **question: Any) -> agents.FoundFiles:
        """Search only if the run's `state` is not what it was the last time."""
        if not self._last or self._last[0] != state:
            self._last = state, agents.find_transcripts(**question)
        return self._last[1]


class CaptureSnapshot(Dialogue):
    """This is a capture as it stood on opening. It is read only as far as a page needs."""

    def __init__(
        self,
        capture: Capture,
        transcripts: Sequence[Path] = (),
        agent: Agent | None = None,
        search: TranscriptSearch | None = None,
    ) -> None:
        """`agent` wrote the transcripts. Without any, `search` finds them."""
        self.capture, self.total = capture, len(capture)
        self.about = capture.noted if isinstance(capture, StoredCapture) else capture.about
        self.live = self.about.live
        self._transcripts, self._search = transcripts, search or TranscriptSearch()
        self._audit: Audit | None = None
        self.corrected = False  # The audit has changed rounds that a page may already show.
        self._reading, self._auditing = threading.Lock(), threading.Lock()
        self._finishing = threading.Lock()
        self._agent = agents.of_command(self.about.command) or agent
        self._rounds = WireRounds(self._agent)
        self._calls = iter(capture)

    @property
    def audit(self) -> Audit:
        with self._auditing:
            if not self._audit:
                steps = list(self.steps.values())
                # An agent may begin a file when a call begins or ends, but not with each token.
                state = self.live, [step.exchange.ending for step in steps]
                find = partial(self._search.find, state)
                audit = auditor.audit_run(self.capture, self._transcripts, steps=steps, find=find)
                if steps and audit.steps[0] is not steps[0] and not self._agent:
                    self._read_again(agents.named(audit.agent or ""))
                self.corrected |= self._rounds.correct(audit.checks)
                self._audit = audit
            return self._audit

    def _read_again(self, agent: Agent | None) -> None:
        """Only the transcript showed which agent this is, and so which calls are side calls."""
        rounds = WireRounds(agent)
        for call in self.capture:
            rounds.add(call)
        rounds.close()
        self._rounds, self.corrected = rounds, True

    @property
    def audited_files(self) -> tuple[Path, ...]:
        return self._audit.transcripts if self._audit else ()

    @cached_property
    def samples(self) -> list[Sample]:
        return stats.samples_of_capture(self.capture)

    def rounds(self, first: int = 1, count: int | None = None) -> list[Round]:
        last = self.total if count is None else first - 1 + count
        if count is None and len(self._rounds.all) < self.total:
            self._read_rest()
        while len(self._rounds.all) < last and self._read_one():
            pass
        wanted = self._rounds.all[first - 1 : last]
        for each in wanted:
            while not self._rounds.is_settled(each.number) and self._read_one():
                pass
        return wanted

    def read_all(self, calls: Iterable[Call]) -> None:
        """Make the rounds and the samples in one pass, which must come before any other reading.

        `calls` are all of the capture's, for a caller that wants to see them too.
        """

        def added(call: Call) -> Call:
            self._rounds.add(call)
            return call

        samples = list(stats.samples_of_calls(map(added, calls)))
        self._rounds.close()
        passed_on = {number for number, step in self._rounds.steps.items() if step.upstream}
        self.samples = [each for each in samples if each.call not in passed_on]

    def step(self, number: int) -> Step | None:
        """Return a call's step, or None for traffic that is no model call."""
        self.rounds(number, 1)
        return self._rounds.steps.get(number)

    @property
    def steps(self) -> dict[int, Step]:
        self.rounds()
        return self._rounds.steps

    def filling(self, call: Call) -> PromptFilling:
        """Return what fills a call's prompt, with the history that the server holds."""
        step = self.step(call.number)
        if step and (thread := self._rounds.threads.get(step.first.number)):
            return next(each for each in reversed(thread.fillings) if each.call == call.number)
        return breakdown.filling_of(call)

    @property
    def threads(self) -> list[ThreadContext]:
        """A call that turned out to be a compaction is no conversation of its own."""
        self.rounds()
        return [each for each in self._rounds.threads.values() if not each.steps[0].side]

    @garbage.young_objects_only()
    def _read_rest(self) -> None:
        """Read to the end, with a second process that decodes a large capture's replies ahead."""
        with self._finishing:
            with self._reading:
                self._calls = islice(self.capture.decoded(), len(self._rounds.all), None)
            while self._read_one():
                pass
            self._calls = iter(())  # This lets go of the second process.
            self._rounds.close()

    def _read_one(self) -> bool:
        with self._reading:
            if (count := len(self._rounds.all)) == self.total:
                return False
            try:
                self._rounds.add(next(self._calls))
            except Exception:
                self._calls = map(self.capture.call, range(count + 1, self.total + 1))
                raise
            return True
