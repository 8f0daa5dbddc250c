"""A plan says what an experiment will do: its cells, and the comparisons between them."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from typing import NamedTuple, Self

from wirewitness.basics import jsonio
from wirewitness.basics.errors import UserError
from wirewitness.diff.content import content_of
from wirewitness.model import CHARACTERS_PER_TOKEN
from wirewitness.replay import Destination, ReplayRequest, urls, without_bound_thinking

TRIALS = 5
MOST_TRIALS = 10_000
RECORDED = "recorded"  # The name of the prompt that a recorded call came with.


class CellName(NamedTuple):
    config: str
    prompt: str = RECORDED

    def label(self, among: Iterable["CellName"]) -> str:
        """Name the cell for a reader. The prompt is named only where there are several."""
        alone = all(name.prompt == self.prompt for name in among)
        return self.config if alone else f"{self.config} / {self.prompt}"


@dataclass(frozen=True, slots=True)
class Command:
    """This is an agent to run through the proxy. `{dir}` stands for the trial's own folder."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = "."
    transcript: str | None = None
    agent: str | None = None
    stand_in: int | None = None  # A loopback port that answers in place of the agent's provider.


@dataclass(frozen=True)
class Cell:
    """A cell is one config with one prompt."""

    name: CellName
    work: ReplayRequest | Command

    @cached_property
    def id(self) -> str:
        """This changes with what the cell sends and where, and then its trials start anew."""
        work = self.work
        sent = (work.url, work.headers, work.body) if isinstance(work, ReplayRequest) else work
        return hashlib.sha256(ascii((*self.name, sent)).encode()).hexdigest()[:12]

    @cached_property
    def input_tokens(self) -> int | None:
        """This is a rough count. It is None for an agent, whose requests cannot be known."""
        if not isinstance(self.work, ReplayRequest):
            return None
        prompt = self.work.prompt
        parts = (part for message in prompt.messages for part in message.parts)
        size = sum(len(content_of(part)) for part in parts if part.kind not in ("media", "opaque"))
        size += sum(len(jsonio.dumps([it.name, it.description, it.schema])) for it in prompt.tools)
        return ceil((size + len(prompt.system)) / CHARACTERS_PER_TOKEN)


type Family = tuple[tuple[CellName, CellName], ...]  # Comparisons that are corrected together.


@dataclass(frozen=True, slots=True)
class Plan:
    name: str
    cells: tuple[Cell, ...]
    families: tuple[Family, ...] = ()
    trials: int = TRIALS
    kind: str = "experiment"  # Or "ablate", or "replay".
    measure: str | None = None  # None takes thinking, in characters or else in tokens.
    about: str = ""
    notes: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()  # The files and recorded calls that a spec put into its requests.

    def aimed(self, destination: Destination) -> Self:
        """Return the plan as it will be sent. Raise if one of its requests cannot be sent.

        Where one request had to give up its earlier thinking, all do, or that would be a second
        difference between them.
        """
        cells = [_aimed(cell, destination) for cell in self.cells]
        if any(request.context_edited for request in self.requests):
            cells = [_without_bound_thinking(cell) for cell in cells]
        plan = replace(self, cells=tuple(cells))
        notes = [note for request in plan.requests for note in request.notes]
        return replace(plan, notes=tuple(dict.fromkeys([*notes, *self.notes])))

    @property
    def requests(self) -> list[ReplayRequest]:
        return [cell.work for cell in self.cells if isinstance(cell.work, ReplayRequest)]


def _without_bound_thinking(cell: Cell) -> Cell:
    if isinstance(cell.work, ReplayRequest):
        return replace(cell, work=without_bound_thinking(cell.work))
    return cell


def _aimed(cell: Cell, destination: Destination) -> Cell:
    if isinstance(work := cell.work, ReplayRequest):
        work.refuse_masked()
        request = destination.aim(work)
        destination.key(request)  # This raises if the key may not go there.
        return replace(cell, work=request)
    return replace(cell, work=replace(work, stand_in=_stand_in(destination.url)))


def _stand_in(url: str | None) -> int | None:
    if url is None:
        return None
    parsed = urls.parse(url)
    if parsed.scheme != "http" or parsed.host not in ("127.0.0.1", "localhost"):
        problem = "An agent chooses its own provider, so --url can only name a local stand-in"
        raise UserError(f"{problem}: http://127.0.0.1:PORT.")
    return parsed.port or 80
