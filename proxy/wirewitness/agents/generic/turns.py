"""Grouping the pieces of a format's messages into turns, so that each reply is one turn."""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal

from wirewitness.agents.generic.details import NO_USAGE
from wirewitness.agents.generic.names import REPLIES, Meaning, Speaker
from wirewitness.agents.generic.pieces import Piece, SavedMessage, part_of
from wirewitness.agents.generic.wire import Value, WireValues, squeeze
from wirewitness.agents.transcript import Turn
from wirewitness.basics.text import join
from wirewitness.model import Opaque, Part, Text, Thinking, ToolResult

type GuessedRole = Speaker | Literal["meta"]

_STAGES: dict[Meaning | None, int] = {"heading": 0, "thinking": 0, "text": 1, "arguments": 2}


def in_wire_order(tables: Sequence[Sequence[SavedMessage]]) -> Iterable[SavedMessage]:
    """Merge tables that each hold a part of the replies. Each keeps its own order."""

    def numbered(messages: Sequence[SavedMessage]) -> Iterator[tuple[int, SavedMessage]]:
        call = -1
        for message in messages:
            value = next((piece.value for piece in message.pieces if piece.value), None)
            call = _next_call(value, call) if value else call
            yield call, message

    if len(tables) == 1:
        return tables[0]
    merged = heapq.merge(*map(numbered, tables), key=lambda each: (each[0], _is_answer(each[1])))
    return (message for _, message in merged)


def _is_answer(message: SavedMessage) -> bool:
    return all(piece.meaning in REPLIES for piece in message.pieces[:1])


def _next_call(value: Value, earliest: int) -> int:
    """Of the calls that had a value, the first from this one on, or else the last."""
    return value.calls[min(bisect_left(value.calls, earliest), len(value.calls) - 1)]


def join_deltas(pieces: Iterable[Piece], wire: WireValues) -> Iterator[Piece]:
    """Join consecutive deltas or lines into one piece. A run ends once it is a whole text."""
    run: list[Piece] = []
    squeezed = ""
    for piece in pieces:
        text = _delta_text(piece)
        if run:
            is_elsewhere = text is None or piece.address is not run[0].address
            is_complete = text and wire.spelling(squeezed) and not wire.begins(squeezed + text)
            if is_elsewhere or is_complete:
                yield _whole(run, wire)
                run, squeezed = [], ""
        if text is None:
            yield piece
        else:
            run.append(piece)
            squeezed += text
    if run:
        yield _whole(run, wire)


def _delta_text(piece: Piece) -> str | None:
    """The text of a delta or line without its white space, or None for any other piece."""
    if piece.address.separator is not None and piece.meaning in ("thinking", "text", None):
        return squeeze(piece.part.text) if isinstance(piece.part, Text | Thinking) else None
    return None


def _whole(run: list[Piece], wire: WireValues) -> Piece:
    address = run[0].address
    texts = [each.part.text for each in run if isinstance(each.part, Text | Thinking)]
    text = join([(address.separator or "").join(texts)])
    value = next((each for each in wire.exact(text) if each.meaning in address.meanings), None)
    known = [each.meaning for each in wire.similar(text) if each.meaning in address.meanings]
    meaning = value.meaning if value else next(iter(known), run[0].meaning)
    return Piece(meaning, part_of(meaning, text, address, value), address, value, run[0].message)


@dataclass(slots=True)
class _Group:
    """The pieces that will make one turn."""

    role: GuessedRole
    messages: list[SavedMessage]
    pieces: list[Piece] = field(default_factory=list)
    values: set[Value] = field(default_factory=set)
    known: Value | None = None  # The rarest of its values, which says best which call it is.
    stage: int = -1  # How far the reply has come: thinking, text, calls.
    response_id: str | None = None

    def add(self, piece: Piece, message: SavedMessage) -> None:
        if message is not self.messages[-1]:
            self.messages.append(message)
        self.pieces.append(piece)
        self.response_id = self.response_id or message.response_id
        if piece.meaning != "opaque":
            self.stage = _STAGES.get(piece.meaning, self.stage)
            if piece.value:
                self.values.add(piece.value)
                if not self.known or len(piece.value.calls) < len(self.known.calls):
                    self.known = piece.value


class TurnBuilder:
    """Groups pieces into turns. A reply may span messages, and a message may hold several."""

    def __init__(self, messages: Iterable[SavedMessage], wire: WireValues) -> None:
        self._drafts: list[_Group] = []
        self._replies: dict[str, _Group] = {}  # Each thread's reply that may still grow.
        self._answered: set[str] = set()  # The threads in which a result has followed that reply.
        for is_empty, group in groupby(messages, lambda message: not message.pieces):
            if is_empty:
                self._drafts += (_Group("assistant", [message]) for message in group)
                continue
            for piece in join_deltas(
                (piece for message in group for piece in message.pieces), wire
            ):
                assert piece.message
                self._add(piece, piece.message)
        self.turns = [_turn(draft) for draft in self._drafts]

    def _add(self, piece: Piece, message: SavedMessage) -> None:
        if piece.meaning in REPLIES:
            reply = self._replies.get(message.thread)
            is_answered = message.thread in self._answered
            if not reply or not _continues(reply, piece, message, is_answered):
                reply = self._replies[message.thread] = self._begin("assistant", message)
                self._answered.discard(message.thread)
            reply.add(piece, message)
            return
        role, last = self._role(piece, message), self._drafts[-1] if self._drafts else None
        if not last or last.role != role or last.messages[-1] is not message:
            last = self._begin(role, message)
        last.add(piece, message)
        if role == "tool":
            self._answered.add(message.thread)
        elif role == "user":
            self._replies.pop(message.thread, None)

    def _begin(self, role: GuessedRole, message: SavedMessage) -> _Group:
        self._drafts.append(_Group(role, [message]))
        return self._drafts[-1]

    def _role(self, piece: Piece, message: SavedMessage) -> GuessedRole:
        match piece.meaning:
            case "system" | "user":
                return piece.meaning
            case "result":
                return "tool"
            case "media" if voice := piece.address.voice:
                return "tool" if message.has("result") else voice.speaker or "meta"
            case "media":
                return "tool" if message.has("result") else "user"
            case _:
                return "meta"


def _continues(reply: _Group, piece: Piece, message: SavedMessage, is_answered: bool) -> bool:
    """Whether a piece belongs to the reply before it. The first test that can tell decides.

    The surest signs are that both are in one message or have one response id. Next is whether the
    wire has both in the same call. Failing those, a reply is taken to run from thinking through
    text to tool calls, so a step back in that order begins a new one.
    """
    last = reply.messages[-1]
    if last is message or (message.parent and message.parent == last.parent):
        return _continues_in_message(reply, piece, is_answered)
    if reply.response_id and message.response_id:
        return reply.response_id == message.response_id
    if message.address is last.address and _is_another_reply(last, message):
        return False
    if piece.meaning == "opaque":
        return not is_answered and reply.stage < _STAGES["text"]
    is_same_call = _is_same_call(reply, piece)
    if is_answered:  # Only the next of several parallel calls can follow a result.
        return piece.meaning == "arguments" and bool(is_same_call)
    if is_same_call is not None:
        return is_same_call
    stage = _STAGES[piece.meaning]
    if last.details.failed or stage < reply.stage:
        return False
    return stage > reply.stage or piece.meaning != "text"


def _continues_in_message(reply: _Group, piece: Piece, is_answered: bool) -> bool:
    """Within one message, a new reply begins only after a result or where the wire says so."""
    if piece.meaning == "opaque":
        return not is_answered
    is_same_call = _is_same_call(reply, piece)
    if is_answered:
        return piece.meaning == "arguments" and is_same_call is not False
    return is_same_call is not False or _STAGES[piece.meaning] >= reply.stage


def _is_another_reply(earlier: SavedMessage, later: SavedMessage) -> bool:
    """Whether two messages of one kind are separate replies.

    They are if either has parts of several kinds, since the format then saves replies whole.
    """
    before, after = ({p.meaning for p in m.pieces} & _STAGES.keys() for m in (earlier, later))
    return after != {"arguments"} and (len(before) > 1 or len(after) > 1)


def _is_same_call(reply: _Group, piece: Piece) -> bool | None:
    """Whether the wire has the piece in the same call as the reply, or None if it can't say."""
    if not piece.value or not reply.known:
        return None
    if piece.value in reply.values and piece.meaning != "arguments":
        return False
    fewer, more = sorted((piece.value, reply.known), key=lambda value: len(value.calls))
    return any(_next_call(more, call) == call for call in fewer.calls)


def _turn(draft: _Group) -> Turn:
    parts: list[Part] = []
    places = []
    for piece in draft.pieces:
        before, part = parts[-1] if parts else None, piece.part
        if (
            isinstance(before, ToolResult)
            and isinstance(part, ToolResult)
            and _is_one(before, part)
        ):
            parts[-1] = replace(before, text=f"{before.text}\n{part.text}")
        elif not (isinstance(part, Opaque) and part in parts):
            parts.append(part)
            places.append((piece.message or draft.messages[0]).place)
    first, last = draft.messages[0], draft.messages[-1]
    is_reply = draft.role == "assistant"
    details = [message.details for message in draft.messages if is_reply]
    return Turn(
        role=draft.role,
        parts=tuple(parts),
        place=first.place,
        places=tuple(places) if len(draft.messages) > 1 else (),
        thread=first.thread,
        time=first.details.time,
        response_id=(draft.response_id or first.response_id) if is_reply else None,
        model=next((each.model for each in details if each.model), None),
        usage=next((e.usage for e in reversed(details) if e.usage is not NO_USAGE), NO_USAGE),
        stop_reason=last.details.stop_reason if is_reply else None,
        failed=is_reply and last.details.failed,
    )


def _is_one(earlier: ToolResult, later: ToolResult) -> bool:
    """Whether two results are blocks of one, which their shared id shows."""
    return earlier.id is not None and earlier.id == later.id
