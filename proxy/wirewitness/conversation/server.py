"""The history of requests that name an earlier reply in place of sending it all again."""

from collections.abc import Sequence

from wirewitness.conversation.step import Step
from wirewitness.model import Message


class ServerHistories:
    """This follows what a server holds, as far as we saw it. A request may name any reply."""

    def __init__(self) -> None:
        # For each request, the step whose history it goes on from, and what it adds to that.
        self._links: dict[Step, tuple[Step | None, Sequence[Message]]] = {}

    def add(
        self, step: Step, messages: Sequence[Message], held: Step | None, latest: Sequence[Message]
    ) -> tuple[Sequence[Message], list[Message]]:
        """Return what the server had for the request of `held`, and what follows it now.

        `latest` is the history of the last request in the step's conversation.
        """
        new = [Message("assistant", held.parts), *messages] if held else list(messages)
        if not held or held.first is not step.first:
            self._links[step] = None, new
            return (), new
        self._links[step] = held, new
        if held is step.previous:
            self._links.setdefault(held, (None, latest))  # It may have sent a whole history.
            return latest, new
        return self._history_of(held), new

    def _history_of(self, step: Step | None) -> list[Message]:
        stretches = []
        while step in self._links:
            step, stretch = self._links[step]
            stretches.append(stretch)
        return [message for stretch in reversed(stretches) for message in stretch]
