"""The scorecard for people and for machines."""

from collections.abc import Iterator
from importlib.metadata import version

from wirewitness.auditor.report.groups import safe
from wirewitness.auditor.report.junit import Case, suite
from wirewitness.auditor.report.markdown import escaped, fenced
from wirewitness.probe.result import Result, Scorecard

_JUNIT = {"pass": None, "fail": "failure", "skipped": "skipped"}


def setting(card: Scorecard) -> str:
    """Such as "The probe played glm-5.1 (openai-chat)."."""
    played = f"The probe played {card.model or 'its model'} ({card.dialect})."
    return safe(played) * bool(card.dialect)


def evidence(result: Result) -> Iterator[tuple[str, str]]:
    """What a failed check lost, why, and the words on either side: a label and a line each."""
    yield "reply", result.check.about
    for group in result.groups:
        yield "lost", f"{group.where}: {safe(group.first.message)}"
        yield from group.facts()
        yield from ((name, shared + rest) for name, shared, rest in group.excerpts())


def details(card: Scorecard, result: Result) -> list[tuple[str, str]]:
    capture, repeat = safe(str(result.capture)), safe(card.repeat(result))
    return [*dict.fromkeys(evidence(result)), ("capture", capture), ("repeat", repeat)]


def junit(card: Scorecard) -> str:
    cases = [
        Case(result.check.name, _JUNIT[result.outcome], safe(result.reason), _lines(card, result))
        for result in card.results
    ]
    if card.exit_status == 3:  # A suite of skipped tests would look green.
        cases.append(Case("probe", "error", card.headline, "\n".join(map(safe, card.advice))))
    return suite("wirewitness probe", cases)


def _lines(card: Scorecard, result: Result) -> str:
    rows = details(card, result) if result.losses else []
    return "\n".join(f"{label:<9}{text}" for label, text in rows)


def markdown(card: Scorecard) -> str:
    """For a bug report, so captures go by their names and not by their local folders."""
    lines = ["### wirewitness probe", "", escaped(f"{card.headline} {setting(card)}"), ""]
    lines += ["| Check | Result | Why |", "|---|---|---|", *map(_row, card.results)]
    for result in card.failures:
        name = result.check.name
        lines += ["", f"#### {name}", "", *fenced(_lines(card, result).split("\n"))]
    lines += [line for advice in card.advice for line in ("", escaped(advice))]
    lines += ["", f"Probed by wirewitness {version('wirewitness')}.", ""]
    return "\n".join(lines).replace(str(card.folder), card.folder.name)


def _row(result: Result) -> str:
    outcome = "**fail**" if result.outcome == "fail" else result.outcome
    return f"| `{result.check.name}` | {outcome} | {escaped(why(result))} |"


def why(result: Result) -> str:
    return safe(result.reason + (f" ({result.cause})" if result.cause else ""))
