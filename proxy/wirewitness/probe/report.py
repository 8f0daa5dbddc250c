"""This words the scorecard for the terminal, for Markdown and for JUnit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.metadata import version

from wirewitness.auditor import Finding
from wirewitness.auditor.report import Case, escaped, fenced, grouped, safe, suite
from wirewitness.probe import wording
from wirewitness.probe.result import Bug, Result, Scorecard

type Rows = list[tuple[str, str]]  # A label and a line each.

_JUNIT = {"pass": None, "fail": "failure", "crash": "error", "skipped": "skipped"}


def title(bug: Bug) -> str:
    if not bug.losses:
        return f"crash: {bug.example.reason}"
    return wording.lost(bug.losses[0].part, bug.places)


def entry(card: Scorecard, bug: Bug) -> Rows:
    """List the checks that show a bug, and the evidence of the first."""
    return [("checks", ", ".join(bug.names)), *_details(card, bug.example, bug.losses)]


def _details(card: Scorecard, result: Result, losses: Sequence[Finding]) -> Rows:
    rows = [("given", result.check.about)]
    for group in grouped(losses):
        rows.append(("lost", f"{group.where}: {safe(group.first.message)}"))
        rows += group.facts()
        rows += [(name, shared + rest) for name, shared, rest in group.excerpts()]
    if result.error:
        rows.append(("it said", safe(result.error)))
    rows += [("capture", safe(str(result.capture))), ("repeat", safe(card.repeat(result)))]
    return list(dict.fromkeys(rows))


def others(card: Scorecard) -> Iterator[tuple[str, str]]:
    """Group the passed checks by the views that they covered, and count the skipped by reason."""
    passed: dict[str, list[str]] = {}
    for result in card.results:
        if result.outcome == "pass":
            passed.setdefault(_covered(result), []).append(result.check.name)
    for covered, names in passed.items():
        yield "passed", f"{covered}: {', '.join(names)}"
    skipped = Counter(result.reason for result in card.results if result.outcome == "skipped")
    for reason, number in skipped.most_common():
        yield "skipped", safe(f"{number}: {reason}")


def _covered(result: Result) -> str:
    views = f"checked {wording.places(result.views)}"
    return f"{views} ({result.reason})" if result.reason else views


def setting(card: Scorecard) -> str:
    if not card.dialect:
        return ""
    played = f"The probe played {card.model or 'its model'}"
    if card.host:
        return safe(f"{played}, and sent only what {card.host} sends.")
    return safe(f"{played}, and sent what any host of the {card.dialect} API may send.")


def junit(card: Scorecard) -> str:
    cases = []
    for result in card.results:
        shown = result.outcome in ("fail", "crash")
        text = _lines(_details(card, result, result.losses)) if shown else []
        outcome = _JUNIT[result.outcome]
        cases.append(Case(result.check.name, outcome, safe(result.reason), "\n".join(text)))
    if card.exit_status == 3:  # A suite of skipped tests would look green.
        cases.append(Case("probe", "error", card.headline, "\n".join(map(safe, card.advice))))
    return suite("wirewitness probe", cases)


def _lines(rows: Rows) -> list[str]:
    return [f"{label:<9}{text}" for label, text in rows]


def markdown(card: Scorecard) -> str:
    """Word the scorecard for a bug report, with the captures' names and not their folders."""
    lines = ["### wirewitness probe", "", escaped(f"{card.headline} {setting(card)}")]
    for bug in card.bugs:
        lines += ["", f"#### {escaped(title(bug))}", "", *fenced(_lines(entry(card, bug)))]
    lines += ["", *(f"- **{label}** {escaped(text)}" for label, text in others(card))]
    for advice in card.advice:
        lines += ["", escaped(advice)]
    lines += ["", f"Probed by wirewitness {version('wirewitness')}.", ""]
    return "\n".join(lines).replace(str(card.folder), card.folder.name)
