"""Many formats save a message again when it grows, or the whole history when that does."""

from collections.abc import Iterable
from functools import partial
from itertools import count, groupby

from wirewitness.agents.generic.addresses import Address
from wirewitness.agents.generic.pieces import Holder
from wirewitness.agents.generic.wire import DISTINCT
from wirewitness.agents.window import Window
from wirewitness.model import Part, Text, Thinking, ToolCall


def once_each(messages: Iterable[Holder], window: Window) -> list[Holder]:
    """Each message in the place where it first stood, as it was last saved."""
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
        self.kept: dict[int, Holder] = {}
        self._window = window
        self._numbers = count()
        self._last = -1
        self._by_id: dict[tuple[Address, str, str | None], int] = {}
        self._arrays: dict[tuple[Address, str], list[object]] = {}  # What each last held.
        self._growing: set[Address] = set()

    def add_record(self, message: Holder) -> None:
        """An id that is short or has no digit, such as "1", only links one record to the next."""
        id = message.id or ""
        key = (message.address, str(message.place.path), id)
        number = self._by_id.get(key, -1)
        is_unique = len(id) >= DISTINCT and any(map(str.isdigit, id))
        earlier = self.kept.get(number) if is_unique or number == self._last else None
        if earlier and _extends(message, earlier):
            self.kept[number] = message
        else:
            self._by_id[key] = self._keep(message)

    def add_array(self, messages: list[Holder]) -> None:
        """An array may be a snapshot. Its messages are known by their ids, or by their order."""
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

    def _new_in(self, messages: list[Holder]) -> list[Holder]:
        """What follows the messages that ended the array before, if a question is among those.

        An array that is the same again is a second exchange, unless such arrays have grown.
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

    def _keep(self, message: Holder) -> int:
        number = self._last = next(self._numbers)
        self.kept[number] = message
        parts, forget = (piece.part for piece in message.pieces), partial(self._forget, number)
        self._window.add(message.thread, parts, message.response_id, forget)
        return number

    def _forget(self, number: int) -> None:
        self.kept.pop(number).pieces.clear()  # They refer back to it, and would keep it alive.


def _overlap(earlier: list[object], later: list[object]) -> int:
    """How many messages end the earlier history and begin the later."""
    for start, first in enumerate(earlier if later else []):
        if first == later[0] and earlier[start:] == later[: len(earlier) - start]:
            return len(earlier) - start
    return 0


def _extends(later: Holder, earlier: Holder) -> bool:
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
