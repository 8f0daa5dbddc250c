"""What we know of one agent: its formats, where it saves, and how its requests differ."""

from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from wirewitness.agents.invocation import Invocation
from wirewitness.agents.reader import Reader
from wirewitness.agents.transcript import Transcript
from wirewitness.model import Headers, Part, Prompt, text_of


class Agent:
    """Only `name` and `readers` are required."""

    name: ClassVar[str]
    readers: ClassVar[tuple[type[Reader], ...]]
    commands: ClassVar[tuple[str, ...]] = ()  # Its programs and packages.
    user_agents: ClassVar[tuple[str, ...]] = ()  # How its User-Agent header begins, in lower case.
    thread_headers: ClassVar[tuple[str, ...]] = ()  # The first that is present names the thread.
    subagent_headers: ClassVar[tuple[str, ...]] = ()

    def locations(self, run: Invocation) -> Iterable[Path]:
        """Every file in which a run could have saved. Those that don't exist are ignored."""
        return ()

    def companions(self, transcript: Transcript) -> Iterable[Path]:
        """The files of the sub-agents that this transcript's conversation started."""
        return ()

    def side_call(self, headers: Headers, prompt: Prompt) -> str | None:
        """The kind of a call that is no turn of the conversation, such as "title"."""
        return None

    def thread(self, headers: Headers, prompt: Prompt) -> str | None:
        """The `Turn.thread` that a request names."""
        return header(headers, *self.thread_headers)

    def is_subagent(self, headers: Headers, prompt: Prompt) -> bool:
        return header(headers, *self.subagent_headers) is not None

    def harmless(self, wire: Part, saved: Part) -> str | None:
        """Words for the change, if `saved` is exactly what this agent makes of `wire`."""
        return None

    def holds(self, kind: str, view: str) -> bool:
        """Whether its format has a place for parts of this kind."""
        return any(reader.view == view and kind in reader.kinds for reader in self.readers)


def last_words(prompt: Prompt) -> str:
    """The text with which a request ends, if it ends in text."""
    return text_of(prompt.messages[-1].parts[-1:]) if prompt.messages else ""


def header(headers: Headers, *names: str) -> str | None:
    """The value of the first of these headers that is present."""
    values = {name.lower(): value for name, value in headers}
    return next((values[name] for name in names if values.get(name)), None)
