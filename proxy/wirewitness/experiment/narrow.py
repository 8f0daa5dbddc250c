"""A factor is narrowed down by halves, to the tools or the sections that have its effect.

Each half runs on its own against the config that lacks the factor. Only a half whose effect is
established is split again, so each step's two comparisons are corrected as a family of their own.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from wirewitness.basics.errors import UserError
from wirewitness.basics.text import count, one_line
from wirewitness.experiment import wording
from wirewitness.experiment.ablate import BARE, FULL, SYSTEM, TOOLS
from wirewitness.experiment.plan import Cell, CellName, Plan
from wirewitness.experiment.results import Comparison, Results
from wirewitness.experiment.trial import MEASURES
from wirewitness.replay import Edits, ReplayRequest

BUDGET = 60
# A system prompt is cut at the first of these that gives several sections.
_BOUNDARIES = (
    r"(?m)^(?=#{1,6} )",
    r"(?<=\n\n)(?=[^\n])",
    r"(?<=\n)(?=[^\n])",
    r"(?<=[.!?] )(?=\S)",
)


def sections(system: str) -> list[str]:
    """Cut a system prompt at its headings, or else into paragraphs, lines or sentences."""
    cuts = ([piece for piece in re.split(boundary, system) if piece] for boundary in _BOUNDARIES)
    return next((pieces for pieces in cuts if len(pieces) > 1), [system])


@dataclass(frozen=True, slots=True)
class Narrowing:
    factor: str  # "tools" or "system".
    budget: int = BUDGET  # Calls, on top of the ablation's own.

    @property
    def noun(self) -> str:
        return "tool" if self.factor == "tools" else "section"

    def labels(self, request: ReplayRequest) -> list[str]:
        prompt = request.prompt
        if not (prompt.tools if self.factor == "tools" else prompt.system):
            lacks = "tools" if self.factor == "tools" else "system prompt"
            raise UserError(f"This request has no {lacks} to narrow down.")
        if self.factor == "tools" and request.needs_tools:
            problem = "The tools cannot be narrowed down: this API needs some for this history."
            raise UserError(problem, "Choose the conversation's first call.")
        if self.factor == "tools":
            return [one_line(tool.name, 40) for tool in prompt.tools]
        return [f'"{one_line(section, 30)}"' for section in sections(prompt.system)]

    def edits(self, request: ReplayRequest, items: range, with_other: bool) -> Edits:
        kept = slice(items.start, items.stop)
        if self.factor == "tools":
            return Edits(tools=request.prompt.tools[kept], system=... if with_other else "")
        system = "".join(sections(request.prompt.system)[kept])
        return Edits(system=system, tools=... if with_other else ())


class Bisection:
    """This searches by halves. `run` runs what a plan lacks, and gives the results of all of it.

    A group is a range of tools or sections. Each step adds the two halves of a group to the plan as
    cells, until every group with the effect is a single item or the budget is spent.
    """

    def __init__(self, narrowing: Narrowing, plan: Plan, run: Callable[[Plan], Results]) -> None:
        self._what, self._plan, self._run = narrowing, plan, run
        full = plan.requests[0]
        self._request, self._labels = full, narrowing.labels(full)
        self._base, _ = plan.families[0][0]  # The config to which each half is added.
        self._effects: dict[range, Comparison] = {}  # Of the groups that have the effect.
        self._split: set[range] = set()

    def results(self) -> Results:
        results = self._start(self._run(self._plan))
        steps = self._what.budget // (2 * self._plan.trials)
        while len(self._split) < steps and not results.stopped and (group := self._next()):
            results = self._halve(group)
        return replace(results, findings=(*results.findings, *self._findings(results)))

    def _start(self, results: Results) -> Results:
        """Find the whole factor's effect: alone, or failing that on top of the other factor."""
        alone, other = (TOOLS, SYSTEM) if self._what.factor == "tools" else (SYSTEM, TOOLS)
        has_both = len(self._plan.cells) > 2
        whole = _find(results, self._base, alone if has_both else FULL)
        if has_both and not whole.established and _find(results, BARE, FULL).established:
            self._base = other
            self._plan = replace(self._plan, families=(*self._plan.families, ((other, FULL),)))
            results = self._run(self._plan)
            whole = _find(results, other, FULL)
        if whole.established:
            self._effects[range(len(self._labels))] = whole
        return results

    def _next(self) -> range | None:
        """Choose the smallest group, so that a small budget still ends at single items."""
        unsplit = (group for group in self._effects if len(group) > 1 and group not in self._split)
        return min(unsplit, key=len, default=None)

    def _halve(self, group: range) -> Results:
        cells = {half: self._cell(half) for half in _halves(group)}
        family = tuple((self._base, cell.name) for cell in cells.values())
        plan = self._plan
        self._plan = replace(
            plan, cells=(*plan.cells, *cells.values()), families=(*plan.families, family)
        )
        results = self._run(self._plan)
        if not results.stopped:
            self._split.add(group)
        for half, cell in cells.items():
            found = _find(results, self._base, cell.name)
            if found.established and _cuts(found) == _cuts(self._effects[group]):
                self._effects[half] = found
        return results

    def _cell(self, group: range) -> Cell:
        request = self._what.edits(self._request, group, self._base != BARE)(self._request)
        return Cell(CellName(self._name(group)), request)

    def _name(self, group: range) -> str:
        if len(group) == 1:
            return f"{self._what.noun} {group.stop} {self._labels[group.start]}"
        return f"{self._what.noun}s {group.start + 1}-{group.stop}"

    def _findings(self, results: Results) -> Iterator[str]:
        noun = self._what.noun
        if not self._effects:
            yield f"Nothing is narrowed down: the {noun}s together have no established effect."
        if all(half in self._effects for half in _halves(range(len(self._labels)))):
            yield f"No one {noun} is the cause: each half of them has the effect without the other."
        for group in sorted(self._smallest(), key=lambda group: group.start):
            yield self._finding(group, MEASURES[results.measure].noun)
        if self._next() and not results.stopped:
            budget = count(self._what.budget, "call")
            yield f"The budget of {budget} is spent. Rerun with a larger --budget to go on."

    def _smallest(self) -> Iterator[range]:
        """Yield the groups with the effect that hold no smaller such group."""
        for group in self._effects:
            if not any(
                it != group and it.start in group and it[-1] in group for it in self._effects
            ):
                yield group

    def _finding(self, group: range, measure: str) -> str:
        effect = wording.moves(self._effects[group].change, measure, plural=len(group) > 1)
        name, base = self._name(group), self._base.config
        if len(group) == 1:
            return f"Narrowed down: added to `{base}`, {name} is enough: it {effect}."
        members = one_line(", ".join(self._labels[at] for at in group), 300)
        end = "neither half alone is established" if group in self._split else "they were not split"
        return f"Added to `{base}`, {name} ({members}) together {effect}; {end}."


def _halves(group: range) -> tuple[range, range]:
    middle = (len(group) + 1) // 2
    return group[:middle], group[middle:]


def _find(results: Results, a: CellName, b: CellName) -> Comparison:
    return next(it for it in results.comparisons if it.names == (a, b))


def _cuts(comparison: Comparison) -> bool:
    return (comparison.change or 0) < 0
