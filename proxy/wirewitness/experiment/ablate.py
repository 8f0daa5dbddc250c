"""One request, with and without its system prompt and its tools."""

from dataclasses import replace
from math import expm1

from wirewitness import significance
from wirewitness.errors import UserError
from wirewitness.experiment import wording
from wirewitness.experiment.plan import TRIALS, Cell, Name, Plan
from wirewitness.experiment.results import Comparison, Results
from wirewitness.experiment.trial import MEASURES
from wirewitness.replay import Edits, Request

FULL, BARE, SYSTEM, TOOLS = map(Name, ("full", "bare", "system", "tools"))
_FACTORS = {"system": "the system prompt", "tools": "the tools"}


def ablation(request: Request, trials: int = TRIALS) -> Plan:
    """A request that has only one of the two factors needs only `full` and `bare`."""
    prompt = request.prompt
    if not (prompt.system or prompt.tools):
        raise UserError("This request has no system prompt and no tools: there is nothing to drop.")
    edits = {FULL: Edits(), BARE: Edits(system="", tools=())}
    notes = request.notes
    if prompt.system and prompt.tools:
        edits |= {SYSTEM: Edits(tools=()), TOOLS: Edits(system="")}
    else:
        lacks = "tools" if prompt.system else "system prompt"
        notes += (f"The request has no {lacks}, so only `full` and `bare` are run.",)
    if any(message.role == "system" for message in prompt.messages):
        notes += ("System messages later in the history stay in every config.",)
    cells = tuple(Cell(name, edit(request)) for name, edit in edits.items())
    family = tuple((BARE, name) for name in (SYSTEM, TOOLS, FULL) if name in edits)
    return Plan("ablate", cells, (family,), trials, "ablate", notes=notes)


def explained(results: Results) -> Results:
    """With a headline that says which factor moves the measure, and whether the two add up."""
    found = {it.b: it for it in results.comparisons if it.a == BARE.config}
    noun = MEASURES[results.measure].noun
    if all(it.p is None for it in found.values()):
        return results
    if SYSTEM.config not in found:
        factor = "tools" if results.cell(FULL).sent.get("tools") else "system"
        return replace(results, headline=_capital(_effect(factor, found["full"], noun, "")) + ".")
    system, tools, full = found["system"], found["tools"], found["full"]
    if not (system.established or tools.established or full.established):
        claim = f"No effect of the system prompt or of the tools on {noun} is established"
        headline = f"{claim}, which does not show that there is none. {_seen(system, tools)}"
        return replace(results, headline=headline.rstrip())
    first, second = sorted((system, tools), key=lambda it: not it.established)
    joint = ", and " if first.established == second.established else "; "
    alone = (
        _effect(first.b, first, noun, " alone") + joint + _effect(second.b, second, "it", " alone")
    )
    interaction = _interaction(results)
    headline = f"{_capital(alone)}. {_together(system, tools, full, interaction)}"
    return replace(results, headline=headline, interaction=interaction)


def _seen(*alone: Comparison) -> str:
    """The factor that is nearest to being settled."""
    if not (open_ := [it for it in alone if it.trials_needed and it.change is not None]):
        return ""
    it = min(open_, key=lambda it: it.trials_needed or 0)
    seen = f"The {wording.percent(it.change or 0)} seen with {_FACTORS[it.b]} alone"
    return f"{seen} would take {wording.needed(it)} trials to settle."


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _effect(factor: str, it: Comparison, noun: str, alone: str) -> str:
    subject = _FACTORS[factor] + alone
    if it.established:
        return f"{subject} {wording.moves(it.change, noun, plural=factor == 'tools')}"
    return f"an effect of {subject} " + (
        "could not be tested" if it.p is None else "is not established"
    )


def _interaction(results: Results) -> dict[str, float | bool] | None:
    """Independent effects multiply, so their logs add. It is tested only after a main effect."""
    samples = [results.cell(it).values(results.measure) for it in (FULL, SYSTEM, TOOLS, BARE)]
    if not (found := significance.contrast((1, -1, -1, 1), samples)):
        return None
    established = found.p < significance.ALPHA
    return {"change": expm1(found.value), "p": found.p, "established": established}


def _together(
    system: Comparison, tools: Comparison, full: Comparison, found: dict[str, float | bool] | None
) -> str:
    if found is None:
        return "Whether the two add up could not be tested."
    both = wording.moves(full.change, "it", plural=True)
    together = f"together they {both}" + " in these trials" * (not full.established)
    if system.change is not None and tools.change is not None:
        expected = (1 + system.change) * (1 + tools.change) - 1
        together += f", where independent effects would give {wording.percent(expected)}"
    if found["established"]:
        return f"They do not add up: {together}."
    return f"The data allow that they add up: {together}."
