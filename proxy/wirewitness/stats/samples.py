"""The measurements of one reply, whether it comes from the wire or from a transcript."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from wirewitness.agents.transcript import Transcript, Turn
from wirewitness.basics.errors import UserError
from wirewitness.capture import Call, Capture, is_recording, open_capture
from wirewitness.model import Opaque, Part, Thinking, ToolCall, Usage, text_of, thinking_of

UNKNOWN_MODEL = "(unknown)"


class Sample(NamedTuple):
    """The measurements of one reply."""

    model: str
    thinking_chars: int  # Readable thinking, in code points.
    hidden_blocks: int  # Thinking blocks that are empty or encrypted.
    text_chars: int
    tool_calls: int
    usage: Usage
    failed: bool = False
    answered: bool = True  # False for a call that failed before the model said anything.
    time: float | None = None
    first_token: float | None = None
    duration: float | None = None
    call: int | None = None
    url: str | None = None


def samples_of(
    path: Path,
    agent: str | None = None,
    opener: Callable[[Path], Capture] = open_capture,
    beside: Iterable[Path] = (),
) -> Iterable[Sample]:
    """Measure each reply in a capture, a transcript, or a folder of either.

    Captures are opened with `opener`. A transcript that no reader knows is read with the help of
    the captures among `beside`.
    """
    if is_recording(path):
        return samples_of_capture(opener(path))
    if path.is_dir() and (captures := sorted(filter(is_recording, path.iterdir()))):
        return (each for found in captures for each in samples_of_capture(opener(found)))
    from wirewitness import agents, conversation

    replies, is_read = _Replies(), False
    for transcript in agents.each_transcript([path], agent, forgotten=replies.add):
        replies.add_all(transcript)
        known = agents.named(transcript.agent)
        is_read = is_read or bool(known and known.readers)
    if is_read:
        return replies.samples
    recordings = map(open_capture, filter(is_recording, beside))
    wire = conversation.wire_of(step for it in recordings for step in conversation.read_steps(it))
    if not wire:
        problem = f"{path} is neither a capture nor a transcript that can be read alone."
        raise UserError(problem, "Name its capture too: `wirewitness stats CAPTURE TRANSCRIPT`.")
    # Where the files hold the conversation more than once, the likeliest copy comes first.
    copies = agents.read_transcripts([path], agent, wire=wire)
    return samples_of_transcripts(each for each in copies if each.copy == copies[0].copy)


def samples_of_capture(capture: Capture) -> list[Sample]:
    """Measure each reply. One that came through a gateway counts once, as the provider's."""
    samples = list(samples_of_calls(capture))
    if len({urlsplit(each.url or "").netloc for each in samples}) < 2:
        return samples
    from wirewitness.conversation import read_steps

    passed_on = {step.number for step in read_steps(capture) if step.upstream}
    return [each for each in samples if each.call not in passed_on]


def samples_of_calls(calls: Iterable[Call]) -> Iterator[Sample]:
    """Measure each reply, but not token counts, warm-ups or calls that are still waiting.

    A reply that is fetched again counts once. A poll has no timings, since they are not the
    model's.
    """
    counted: set[str | None] = set()
    for call in calls:
        parts, outcome = call.reply.parts, call.outcome
        if not call.dialect or call.reply.pending or (call.is_poll and call.reply.id in counted):
            continue
        if not parts and (outcome == "in_flight" or call.prompt.purpose):
            continue
        if outcome == "complete":
            counted.add(call.reply.id)
        timed = not call.is_poll
        yield Sample(
            call.model or UNKNOWN_MODEL,
            *_sizes(parts),
            call.reply.usage,
            failed=outcome in ("error", "cut"),
            answered=bool(parts) or outcome == "complete",
            time=call.head.started,
            first_token=call.first_token if timed else None,
            duration=(call.duration or None) if timed and outcome == "complete" else None,
            call=call.number,
            url=call.url,
        )


def samples_of_transcripts(transcripts: Iterable[Transcript]) -> list[Sample]:
    replies = _Replies()
    for transcript in transcripts:
        replies.add_all(transcript)
    return replies.samples


class _Replies:
    """Collects a sample of each saved reply, once, though several files may hold it."""

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self._files: dict[str, Path] = {}  # The first that holds each reply.

    def add_all(self, transcript: Transcript) -> None:
        for turn in transcript.turns:
            self.add(turn)

    def add(self, turn: Turn) -> None:
        path = turn.place.path
        if turn.role != "assistant":
            return
        if not turn.response_id or self._files.setdefault(turn.response_id, path) == path:
            model, sizes = sys.intern(turn.model or UNKNOWN_MODEL), _sizes(turn.parts)
            self.samples.append(
                Sample(model, *sizes, turn.usage, failed=turn.failed, time=turn.time)
            )


def _sizes(parts: Sequence[Part]) -> tuple[int, int, int, int]:
    thinking = thinking_of(parts)
    return (
        len(thinking) if thinking.strip() else 0,
        sum(1 for before, part in pairwise((None, *parts)) if _is_hidden(before, part)),
        len(text_of(parts)),
        sum(isinstance(part, ToolCall) for part in parts),
    )


def _is_hidden(before: Part | None, part: Part | None) -> bool:
    """Whether a part is a block of thinking that cannot be read.

    Encrypted reasoning that follows its own thinking block is not a second block.
    """
    if isinstance(part, Opaque):
        return not part.signature and not isinstance(before, Thinking)
    return isinstance(part, Thinking) and not part.text.strip()
