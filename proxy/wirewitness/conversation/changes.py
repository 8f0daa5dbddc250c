"""This module finds what a request adds, drops and rewrites against the one before it.

Nearly every request is the last one, its reply and something new, and that costs one pass over
shared objects. Where two histories part earlier, the rest of each is cut into pieces and matched
by value. Messages would be too coarse for that, because agents merge and split them. A reply is
one piece, which survives if any of its text or tool calls does: what else it lacks is a matter for
the provider's rules.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, count, groupby
from operator import is_not
from typing import Literal

from wirewitness.conversation.signs import contents, has_content, identifiers, parts_of
from wirewitness.model import Media, Message, Part, ToolResult

type DroppedPart = Literal["start", "middle", "end", "all"]


@dataclass(frozen=True, slots=True)
class HistoryChanges:
    """These are the differences between a request's history and the previous one's."""

    added: tuple[Message, ...] = ()  # What is new, but for the model's own replies.
    dropped: tuple[Message, ...] = ()  # Each is a whole reply, or one part of another message.
    rewritten: tuple[tuple[ToolResult, ToolResult], ...] = ()  # As they were, and as they are.
    span: DroppedPart | None = None  # Where the dropped pieces stood among the kept replies.
    replaced: bool = False  # Something new stands where a dropped piece stood.


def shared_length(old: Sequence[Message], new: Sequence[Message]) -> int:
    """Count the messages at the start that say the same, whichever of them carry cache markers."""
    for index in compress(count(), map(is_not, old, new)):
        if old[index].parts != new[index].parts:
            return index
    return min(len(old), len(new))


def run_start(messages: Sequence[Message], end: int, *, of_model: bool) -> int:
    """Return the index at which the series of messages that ends before `end` begins.

    With `of_model` that is a series of the model's messages, and otherwise of everyone else's.
    """
    while end and (messages[end - 1].role == "assistant") == of_model:
        end -= 1
    return end


def additions(messages: Iterable[Message]) -> tuple[Message, ...]:
    """Return the messages that are not the model's own."""
    return tuple(message for message in messages if message.role != "assistant")


def compare_histories(
    old: Sequence[Message], new: Sequence[Message], shared: int
) -> HistoryChanges:
    """Compare two histories of which the first `shared` messages are the same."""
    is_window = _is_sliding_window(old, new, shared)
    shared = run_start(old, shared, of_model=True)
    before, after = _pieces(old[shared:]), _pieces(new[shared:])
    origins = _match(before, after)
    _match_results_by_place(before, after, origins)
    kept = set(origins.values())
    gone = [at for at, piece in enumerate(before) if at not in kept and _matters(piece)]
    # A message that stood there twice in a row, and now stands there once, has not gone.
    preceding = [*old[shared - 1 : shared], *before] if shared else [None, *before]
    gone = [at for at in gone if before[at] != preceding[at]]
    added = [piece for at, piece in enumerate(after) if at not in origins]
    pairs = ((before[origin].parts[0], after[at].parts[0]) for at, origin in origins.items())
    rewritten = tuple(
        (was, now)
        for was, now in pairs
        if isinstance(was, ToolResult) and isinstance(now, ToolResult) and was.text != now.text
    )
    if not gone:
        return HistoryChanges(additions(added), rewritten=rewritten)
    replies = [at for at in kept if before[at].role == "assistant"]
    reply_before = any(message.role == "assistant" for message in old[:shared])
    reply_before = reply_before or any(at < gone[0] for at in replies)
    reply_after = any(at > gone[0] for at in replies)
    return HistoryChanges(
        added=additions(added),
        dropped=tuple(before[at] for at in gone),
        rewritten=rewritten,
        span="start" if is_window else _span(reply_before, reply_after),
        replaced=_is_replaced(set(gone), after, origins),
    )


def _is_sliding_window(old: Sequence[Message], new: Sequence[Message], shared: int) -> bool:
    """Tell whether the new history begins with the old one's end, as a sliding window does.

    This needs a test of its own, because repeated messages make the two seem to share a start.
    """
    overlaps = range(max(shared, 2), min(len(old) - 1, len(new)) + 1)
    return any(
        all(old[at - overlap].parts == new[at].parts for at in range(overlap))
        for overlap in overlaps
    )


def _pieces(messages: Sequence[Message]) -> list[Message]:
    """Cut a history into pieces: each whole reply, and each part of any other message."""
    pieces: list[Message] = []
    for of_model, run in groupby(messages, lambda message: message.role == "assistant"):
        if of_model:
            pieces.append(Message("assistant", parts_of(run)))
        else:
            pieces += (Message(each.role, (part,)) for each in run for part in each.parts)
    return [piece for piece in pieces if has_content(piece.parts)]


def _matters(piece: Message) -> bool:
    """Tell whether a piece is missed if it goes. Agents rightly drop a reply of only thinking."""
    return any(part.kind not in ("thinking", "opaque", "unknown") for part in piece.parts)


def _value(part: Part) -> Hashable:
    return part.data if isinstance(part, Media) else getattr(part, "text", None)


def _exact_keys(piece: Message) -> list[Hashable]:
    if piece.role == "assistant":
        return [(*identifiers(piece.parts), *contents(piece.parts))]
    return [(piece.parts[0].kind, _value(piece.parts[0]), *identifiers(piece.parts))]


def _id_keys(piece: Message) -> list[Hashable]:
    return [(piece.role == "assistant", sign) for sign in identifiers(piece.parts)]


def _content_keys(piece: Message) -> list[Hashable]:
    if piece.role == "assistant":
        return [*contents(piece.parts)]
    return [(None, piece.parts[0].kind, _value(piece.parts[0]))]


def _match(before: list[Message], after: list[Message]) -> dict[int, int]:
    """Map the index of each piece in `after` that is not new to its index in `before`.

    Three passes match by ids and content together, by an id alone, and by content alone. Each sees
    only what the earlier ones left, and pieces that share a key match in their order.
    """
    origins: dict[int, int] = {}
    tests: list[Callable[[Message], list[Hashable]]] = [_exact_keys, _id_keys, _content_keys]
    for keys_of in tests:
        taken = set(origins.values())
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, piece in enumerate(before):
            if index not in taken:
                for key in keys_of(piece):
                    waiting[key].append(index)
        for index, piece in enumerate(after):
            if index in origins:
                continue
            for queue in (waiting[key] for key in keys_of(piece)):
                while queue and index not in origins:
                    if (origin := queue.popleft()) not in taken:
                        origins[index] = origin
                        taken.add(origin)
    return origins


def _match_results_by_place(
    before: list[Message], after: list[Message], origins: dict[int, int]
) -> None:
    """Add to `origins` each changed result that has no id, going by the piece that it follows."""
    taken = set(origins.values())
    for index in range(1, run_start(after, len(after), of_model=False)):
        if index in origins or index - 1 not in origins:
            continue
        origin = origins[index - 1] + 1
        if origin < len(before) and origin not in taken:
            was, now = before[origin].parts[0], after[index].parts[0]
            if isinstance(was, ToolResult) and isinstance(now, ToolResult) and not now.id:
                origins[index] = origin
                taken.add(origin)


def _span(reply_before: bool, reply_after: bool) -> DroppedPart:
    """Say where the dropped pieces stood, given whether a reply is kept before and after them."""
    if reply_before:
        return "middle" if reply_after else "end"
    return "start" if reply_after else "all"


def _is_replaced(gone: set[int], after: list[Message], origins: dict[int, int]) -> bool:
    """Tell whether a new piece fills a gap. Those at the very end are only the new question."""
    end = max(run_start(after, len(after), of_model=False), max(origins, default=0))
    last_kept = -1
    for index in range(end):
        if index in origins:
            last_kept = origins[index]
        elif last_kept + 1 in gone:
            return True
    return False
