"""What we know of one agent: its formats, where it saves, and how its requests differ."""

import re
from collections.abc import Iterable, Sequence
from copy import copy
from pathlib import Path
from typing import Self

from wirewitness.agents import places
from wirewitness.agents.invocation import Invocation
from wirewitness.agents.patterns import RequestPattern, first_header
from wirewitness.agents.reader import Reader
from wirewitness.agents.rewrites import Rewrite, reproduce
from wirewitness.agents.transcript import Transcript
from wirewitness.basics.headers import Headers
from wirewitness.model import Part, Prompt


class Agent:
    """What we know of one agent. A profile sets the attributes, and so may a subclass.

    Only `name` is required. The attributes have the names of a profile's keys, which docs/agents.md
    describes.
    """

    name: str
    format: str = ""  # The agent whose readers it has, which is itself unless it is a fork.
    readers: Sequence[type[Reader]] = ()  # Without any, the generic reader reads its files.
    commands: Sequence[str] = ()  # Its programs and packages.
    user_agents: Sequence[str] = ()  # How its User-Agent header begins, in lower case.

    saves: Sequence[str] = ()  # The places of the files that hold the conversation.
    tables: Sequence[str] = ()  # In a database, those that hold the conversation.
    copies: Sequence[str] = ()  # The places of logs and indexes, which prove nothing.

    ca_variables: Sequence[str] = ()  # Its own variables that name trusted certificates.
    key_variables: Sequence[str] = ()  # Its own variables that hold an API key.
    config_variables: Sequence[str] = ()  # Those that lead to its settings, and not to `saves`.

    thread_headers: Sequence[str] = ()  # The first that is present names the thread.
    subagent_headers: Sequence[str] = ()
    subagents: Sequence[RequestPattern] = ()  # For sub-agents that no header marks.
    side_calls: Sequence[RequestPattern] = ()  # The first that fits gives the kind.
    label_line: str = ""  # How a first line of its system prompt begins that only labels the call.
    kept_summary: re.Pattern[str] | None = None  # Its group is what it keeps of a compaction.
    rewrites: Sequence[Rewrite] = ()

    no_daemon: Sequence[str] = ()  # The options with which it uses no shared daemon.
    no_daemon_unless: Sequence[str] = ()  # Words of a command that those options don't go with.
    resume: Sequence[str] = ()  # What takes the place of "{prompt}" to go on with a conversation.
    harmless_tool: str = ""  # A call that changes nothing: NAME or NAME=JSON, with "{file}".
    final_tool: str = ""  # The call without which it doesn't stop, in the same form.

    _folders: frozenset[str] = frozenset()

    @property
    def home_variables(self) -> set[str]:
        """The variables that lead it to files outside the home."""
        return places.variables_in(self.saves) | set(self.config_variables)

    def locations(self, run: Invocation) -> Iterable[Path]:
        """Every file in which a run could have saved. Those that don't exist are ignored."""
        return (path for place in self.saves for path in places.files_at(place, run))

    def companions(self, transcript: Transcript) -> Iterable[Path]:
        """The files of the sub-agents that this transcript's conversation started."""
        return ()

    def is_conversation(self, path: Path, table: str | None = None) -> bool | None:
        """True for the file or table that counts, False for a copy, None if it isn't known."""
        path = path.absolute()
        if any(places.ends_like(path, place) for place in self.copies):
            return False
        if table is not None and self.tables:
            return table in self.tables
        return any(places.ends_like(path, place) for place in self.saves) or None

    def side_call(self, headers: Headers, prompt: Prompt) -> str | None:
        """The kind of a call that is no turn of the conversation, such as "title".

        A "compaction" asks for a summary that will replace the history.
        """
        return next((each.kind for each in self.side_calls if each.fits(headers, prompt)), None)

    def thread(self, headers: Headers, prompt: Prompt) -> str | None:
        """The id of the conversation that a request's headers name, as `Turn.thread` has it."""
        return first_header(headers, *self.thread_headers)

    def is_subagent(self, headers: Headers, prompt: Prompt) -> bool:
        marked = first_header(headers, *self.subagent_headers) is not None
        return marked or any(each.fits(headers, prompt) for each in self.subagents)

    def summary(self, text: str) -> str | None:
        """The part of a compaction's reply that it keeps, or None if that isn't known."""
        found = self.kept_summary.search(text) if self.kept_summary else None
        return found[1].strip() if found and found[1] is not None else None

    def harmless(self, wire: Part, saved: Part) -> str | None:
        """Describe the change if `saved` is exactly what this agent's rewrites make of `wire`."""
        return reproduce(self.rewrites, wire, saved, self._folders)

    def working_in(self, folders: Iterable[str]) -> Self:
        """The same agent, known to have worked in these folders. A rewrite may depend on them."""
        agent = copy(self)
        agent._folders = frozenset(folders)
        return agent

    def holds(self, kind: str, view: str) -> bool:
        """Whether its files ("disk") or its output ("events") can hold parts of this kind."""
        readers = self.readers or (Reader,)
        return any(reader.view == view and kind in reader.kinds for reader in readers)
