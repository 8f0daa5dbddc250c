"""An ablation sends one request with and without its system prompt and its tools."""

from dataclasses import replace
from math import expm1

from wirewitness.basics.errors import UserError
from wirewitness.experiment import significance, wording
from wirewitness.experiment.plan import TRIALS, Cell, CellName, Plan
from wirewitness.experiment.results import Comparison, Results
from wirewitness.experiment.trial import MEASURES
from wirewitness.replay import Edits, ReplayRequest

FULL, BARE, SYSTEM, TOOLS = map(CellName, ("full", "bare", "system", "tools"))
_FACTORS = {"system": "the system prompt", "tools": "the tools"}


def ablation(request: ReplayRequest, trials: int = TRIALS) -> Plan:
    """Plan a config for each way to drop the system prompt and the tools that the API accepts.

    The config with the least context is the baseline, with which each other is compared.
    """
    prompt, notes = request.prompt, []
    if not (prompt.system or prompt.tools):
        raise UserError("This request has no system prompt and no tools: there is nothing to drop.")
    if prompt.tools and request.needs_tools and prompt.system:
        baseline, edits = TOOLS, {FULL: Edits(), TOOLS: Edits(system="")}
        notes.append(
            "This API refuses a history of tool calls without tools, so only the system prompt is"
            " dropped. To test the tools too, ablate the conversation's first call."
        )
    else:
        baseline, edits = BARE, {FULL: Edits(), BARE: Edits(system="", tools=())}
        if prompt.system and prompt.tools:
            edits |= {SYSTEM: Edits(tools=()), TOOLS: Edits(system="")}
        else:
            lacks = "tools" if prompt.system else "system prompt"
            notes.append(f"The request has no {lacks}, so only `full` and `bare` are run.")
    if any(message.role == "system" for message in prompt.messages):
        notes.append("System messages later in the history stay in every config.")
    cells = tuple(Cell(name, edit(request)) for name, edit in edits.items())
    others = [name for name in (SYSTEM, TOOLS, FULL) if name in edits and name != baseline]
    family = tuple((baseline, name) for name in others)
    return Plan("ablate", cells, (family,), trials, "ablate", notes=tuple(notes))


def explained(results: Results, plan: Plan) -> Results:
    """Add a headline that says which factor moves the measure, and whether the two add up."""
    own = results.comparisons[: len(plan.families[0])]  # Those of a narrowing come after them.
    noun = MEASURES[results.measure].noun
    if all(it.p is None for it in own):
        return results
    if len(own) == 1:
        factor = "system" if plan.requests[0].prompt.system else "tools"
        return replace(results, headline=_capital(_effect(factor, own[0], noun, "")) + ".")
    system, tools, full = own
    if not (system.established or tools.established or full.established):
        claim = f"No effect of the system prompt or of the tools on {noun} is established"
        headline = f"{claim}, which does not show that there is none. {_seen(system, tools)}"
        return replace(results, headline=headline.rstrip())
    first, second = sorted((system, tools), key=lambda it: not it.established)
    joint = ", and " if first.established == second.established else "; "
    alone = (
        _effect(first.b, first, noun, " alone") + joint + _effect(second.b, second, "it", " alone")
    )
    together, interaction = _together(results, system, tools, full)
    return replace(results, headline=f"{_capital(alone)}. {together}", interaction=interaction)


def _seen(*alone: Comparison) -> str:
    """Say how many trials would settle the factor that needs the fewest."""
    unsettled = [it for it in alone if it.trials_needed and it.change is not None]
    if not unsettled:
        return ""
    it = min(unsettled, key=lambda it: it.trials_needed or 0)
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


def _together(
    results: Results, system: Comparison, tools: Comparison, full: Comparison
) -> tuple[str, dict[str, float | bool] | None]:
    """Say whether the two effects add up, and give the test of that, if there is one.

    Independent effects multiply, so their logs add, and the test is of what is left over. It works
    on mean logs while the sentence quotes means, so it counts only where both tell one story.
    """
    untested = "Whether the two add up could not be tested."
    if system.change is None or tools.change is None or full.change is None:
        return untested, None
    expected = (1 + system.change) * (1 + tools.change) - 1
    if expected == full.change == -1:
        return "Together they leave nothing either, so whether they add up cannot be told.", None
    samples = [results.cell(it).values(results.measure) for it in (FULL, SYSTEM, TOOLS, BARE)]
    if not (found := significance.contrast((1, -1, -1, 1), samples)):
        return untested, None
    visible = wording.percent(full.change) != wording.percent(expected)
    agrees = visible and (found.value > 0) == (full.change > expected)
    established = found.p < significance.ALPHA and agrees
    claim = "They do not add up" if established else "The data allow that they add up"
    seen = wording.moves(full.change, "it", plural=True)
    if not full.established:
        seen += " in these trials"
    given = f"independent effects would give {wording.percent(expected)}"
    test = {"change": expm1(found.value), "p": found.p, "established": established}
    return f"{claim}: together they {seen}, where {given}.", test
