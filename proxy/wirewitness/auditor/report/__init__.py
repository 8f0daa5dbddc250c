"""This package holds every sentence of an audit, and the reports that are made of them."""

from typing import TextIO

from wirewitness.auditor.report.groups import Group, ReportSections, grouped, safe, sections
from wirewitness.auditor.report.junit import Case, junit, suite
from wirewitness.auditor.report.markdown import escaped, fenced, markdown
from wirewitness.auditor.result import Audit

__all__ = [
    "Case",
    "Group",
    "ReportSections",
    "escaped",
    "fenced",
    "grouped",
    "junit",
    "markdown",
    "safe",
    "sections",
    "suite",
    "terminal",
]


def terminal(audit: Audit, file: TextIO, *, verbose: bool = False) -> None:
    """Print the report that a person reads. `verbose` lists all that is otherwise counted."""
    from wirewitness.auditor.report import screen  # Its library is slow to import.

    screen.print_report(audit, file, verbose)
