"""Removing repeats: many formats save a message again when it grows, or the whole history."""

from collections.abc import Iterable
from functools import partial
from itertools import count, groupby

from wirewitness.agents.generic.addresses import Address
from wirewitness.agents.generic.pieces import SavedMessage
from wirewitness.agents.generic.wire import DISTINCT
from wirewitness.agents.window import Window
from wirewitness.model import Part, Text, Thinking, ToolCall


def once_each(messages: Iterable[SavedMessage], window: Window) -> list[SavedMessage]:
    """Keep each message once: in the place where it first stood, as it was last saved."""
    history = _History(window)
    for array, group in groupby(messages, lambda message: message.array):
        if array is None:
            for message in group:
                history.add_record(message)
        else:
            history.add_array(list(group))
    window.end_file()
    return list(history.kept.values())


class _History:
    def __init__(self, window: Window) -> None:
        self.kept: dict[int, SavedMessage] = {}
        self._window = window
        self._numbers = count()
        self._last = -1
        self._by_id: dict[tuple[Address, str, str | None], int] = {}
        self._arrays: dict[tuple[Address, str], list[object]] = {}  # What each last held.
        self._growing: set[Address] = set()

    def add_record(self, message: SavedMessage) -> None:
        """Add a message, or replace an earlier state of it that has the same id.

        An id that is short or has no digit, such as "1", may be reused. So it only counts between
        one record and the next.
        """
        id = message.id or ""
        key = (message.address, str(message.place.path), id)
        number = self._by_id.get(key, -1)
        is_unique = len(id) >= DISTINCT and any(map(str.isdigit, id))
        earlier = self.kept.get(number) if is_unique or number == self._last else None
        if earlier and _extends(message, earlier):
            self.kept[number] = message
        else:
            self._by_id[key] = self._keep(message)

    def add_array(self, messages: list[SavedMessage]) -> None:
        """Add the messages of an array, which may be a snapshot that repeats earlier ones.

        Repeats are recognised by their ids if all messages have one, and else by their order.
        """
        if len({each.id for each in messages} - {None}) < len(messages):
            for message in self._new_in(messages):
                self._keep(message)
            return
        for message in messages:
            key = (message.address, message.thread, message.id)
            if key not in self._by_id:
                self._by_id[key] = self._keep(message)
            elif self._by_id[key] in self.kept:
                self.kept[self._by_id[key]] = message

    def _new_in(self, messages: list[SavedMessage]) -> list[SavedMessage]:
        """Leave out the messages at the start of an array that ended the previous array.

        They count as repeats only if a question is among them. An array that is wholly the same as
        the previous one is a second exchange, unless these arrays have been seen to grow.
        """
        item, thread = messages[0].address.item, messages[0].thread
        spoken = [each for each in messages if not each.has("system")]
        said: list[object] = [[piece.part for piece in each.pieces] for each in spoken]
        overlap = _overlap(self._arrays.get((item, thread), []), said)
        self._arrays[item, thread] = said
        is_repeat = any(each.has("user") for each in spoken[:overlap])
        if not is_repeat or (overlap == len(said) and item not in self._growing):
            return messages
        self._growing.add(item)
        return spoken[overlap:]

    def _keep(self, message: SavedMessage) -> int:
        number = self._last = next(self._numbers)
        self.kept[number] = message
        parts, forget = (piece.part for piece in message.pieces), partial(self._forget, number)
        self._window.add(message.thread, parts, message.response_id, forget)
        return number

    def _forget(self, number: int) -> None:
        self.kept.pop(number).pieces.clear()  # They refer back to it, and would keep it alive.


def _overlap(earlier: list[object], later: list[object]) -> int:
    """How many messages end the earlier history and begin the later."""
    if not later:
        return 0
    for start, first in enumerate(earlier):
        if first == later[0] and earlier[start:] == later[: len(earlier) - start]:
            return len(earlier) - start
    return 0


def _extends(later: SavedMessage, earlier: SavedMessage) -> bool:
    """Whether a message is an earlier one again, with nothing taken away."""
    if not later.id or len(later.pieces) < len(earlier.pieces):
        return False
    if any(piece.address.separator is not None for piece in later.pieces):
        return False
    parts = [piece.part for piece in later.pieces]
    return all(any(_grew(piece.part, part) for part in parts) for piece in earlier.pieces)


def _grew(earlier: Part, later: Part) -> bool:
    if isinstance(earlier, Text | Thinking) and isinstance(later, type(earlier)):
        return later.text.startswith(earlier.text)
    if isinstance(earlier, ToolCall) and isinstance(later, ToolCall) and earlier.id:
        return earlier.id == later.id
    return earlier == later
