"""Each trial's measurements go into a journal, from which a later run resumes."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

from wirewitness.basics import files, jsonio
from wirewitness.basics.errors import UserError
from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import one_line
from wirewitness.capture import Call
from wirewitness.stats import samples_of_calls

JOURNAL = "trials.jsonl"


class Measure(NamedTuple):
    noun: str
    unit: str


MEASURES = {
    "thinking_chars": Measure("thinking", "characters"),
    "reasoning_tokens": Measure("reasoning", "tokens"),
    "answer_chars": Measure("the answer", "characters"),
    "tool_calls": Measure("tool use", "calls"),
    "latency_ms": Measure("latency", "ms"),
}


@dataclass(frozen=True, slots=True)
class Trial:
    """A trial is one try of a cell. A failed one has no measurements, and is never a zero."""

    number: int
    capture: str  # A path from the experiment's folder.
    call: int | None = None
    failure: str | None = None
    thinking_chars: int | None = None
    reasoning_tokens: int | None = None
    answer_chars: int | None = None
    tool_calls: int | None = None
    latency_ms: int | None = None
    hidden_thinking: bool = False  # Some of it came encrypted or empty.
    retries: int = 0
    verdict: str | None = None  # The audit's, for an agent's trial.

    def measured(self, calls: Sequence[Call]) -> Self:
        """Return the trial with the sums over these replies, or with why one is not whole."""
        trial = replace(self, call=calls[0].number)
        if failure := next(filter(None, map(failure_of, calls)), None):
            return replace(trial, failure=failure)
        samples = list(samples_of_calls(calls))
        tokens = [each.usage.reasoning for each in samples if each.usage.reasoning is not None]
        return replace(
            trial,
            thinking_chars=sum(each.thinking_chars for each in samples),
            reasoning_tokens=sum(tokens) if tokens else None,
            answer_chars=sum(each.text_chars for each in samples),
            tool_calls=sum(each.tool_calls for each in samples),
            latency_ms=round(1000 * sum(each.duration or 0 for each in samples)),
            hidden_thinking=any(each.hidden_blocks for each in samples),
        )

    @classmethod
    def from_json(cls, value: Json) -> Self:
        """Read a trial. Raise ValueError, TypeError or LookupError for what is not one."""
        trial = cls(**{each.name: value[each.name] for each in fields(cls) if each.name in value})
        if not all(isinstance(getattr(trial, each.name), each.type) for each in fields(cls)):  # type: ignore[arg-type]
            raise TypeError("a trial's field has the wrong type")
        if not all(0 <= (getattr(trial, name) or 0) < 1e15 for name in MEASURES):
            raise ValueError("a trial's measurement is out of range")
        path = PurePosixPath(trial.capture)
        if path.is_absolute() or ".." in path.parts or {"\\", ":"} & set(trial.capture):
            raise ValueError("a trial's capture lies outside the experiment")
        return trial


def is_refusal(call: Call) -> bool:
    """Tell whether the provider turned the request away, and did not fail during its reply."""
    return (call.status or 0) >= 300


def failure_of(call: Call) -> str | None:
    reply, status = call.reply, call.status or 0
    if 300 <= status < 400:
        place = one_line(call.response_header("location") or "elsewhere")
        return f"HTTP {status}: a redirect to {place}, which is not followed"
    if call.outcome == "error":
        reason = one_line(reply.error or "", 200)
        if status < 400 or reason == f"HTTP {status}":
            return reason or "an error"
        return f"HTTP {status}: {reason}"
    if call.outcome != "complete":
        if call.head.ending == "complete" and all(it.kind == "unknown" for it in reply.parts):
            return "the response is not a model's reply"
        return "the reply was cut short"
    if reply.out_of_tokens and not any(it.kind in ("text", "tool_call") for it in reply.parts):
        return "the token limit cut the reply before its answer"
    return None


class Journal:
    """The journal has a line for each trial that has ended, written as it ends."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL
        self._trials: defaultdict[str, list[Trial]] = defaultdict(list)
        self._torn = False
        if self._path.exists():
            self._read()
        elif not files.is_vacant(folder):
            hint = "Give --out a new or empty folder, or that of a run to resume."
            raise UserError(f"{folder} is already in use.", hint)

    def _read(self) -> None:
        lines = files.read_text(self._path).split("\n")
        self._torn = bool(lines[-1])
        for line in lines:
            with suppress(ValueError, TypeError, LookupError):  # A kill can tear the last line.
                entry = jsonio.loads(line)
                self._trials[entry["cell"]].append(Trial.from_json(entry))

    def of(self, cell: str, trials: int) -> tuple[Trial, ...]:
        """Return every attempt at a cell's first trials, failed ones included."""
        found = (trial for trial in self._trials[cell] if trial.number <= trials)
        return tuple(sorted(found, key=lambda trial: trial.number))

    def missing(self, cell: str, trials: int) -> list[int]:
        done = {trial.number for trial in self._trials[cell] if not trial.failure}
        return [number for number in range(1, trials + 1) if number not in done]

    def has_worked(self, cell: str) -> bool:
        return any(not trial.failure for trial in self._trials[cell])

    def start(self) -> None:
        """Mark the folder as a run's."""
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.append_private(self._path, b"\n" if self._torn else b"")
        self._torn = False

    def add(self, cell: str, trial: Trial) -> None:
        files.append_private(self._path, jsonio.dumps({"cell": cell} | asdict(trial)) + b"\n")
        self._trials[cell].append(trial)
