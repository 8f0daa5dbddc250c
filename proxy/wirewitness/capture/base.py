"""What every kind of capture offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from wirewitness.basics.errors import UserError
from wirewitness.basics.text import count
from wirewitness.capture.call import Call
from wirewitness.capture.exchange import About


class Capture(ABC):
    """The calls of one recording, in the order in which they began, as they stood on opening."""

    path: Path

    @property
    @abstractmethod
    def about(self) -> About:
        """What the capture knows of its run, and why traffic may be missing."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __iter__(self) -> Iterator[Call]: ...

    @abstractmethod
    def _call(self, number: int) -> Call: ...

    def call(self, number: int) -> Call:
        """One call, counting from 1."""
        if not 1 <= number <= len(self):
            size = count(len(self), "call")
            raise UserError(f"There is no call {number} in {self.path}, which holds {size}.")
        return self._call(number)

    def decoded(self, *, timed: bool = False) -> Iterator[Call]:
        """Each call, for a reader that wants every reply. A large capture decodes them ahead.

        `timed` is for a reader that also wants every `first_token` and `duration`.
        """
        return iter(self)

    def updates(self) -> Iterator[Call]:
        """Each call whenever more of it is known, until the recorder stops."""
        return iter(self)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<Capture {self.path}: {count(len(self), 'call')}>"
