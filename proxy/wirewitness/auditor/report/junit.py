"""This report is JUnit XML, with a test case for each call and one for the verdict."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from wirewitness.auditor.facts import NOTES
from wirewitness.auditor.report.groups import Group, safe
from wirewitness.auditor.result import Audit, Finding
from wirewitness.basics.text import printable


class Case(NamedTuple):
    name: str
    outcome: str | None = None  # "failure", "error" or "skipped"; None where it passed.
    message: str = ""
    detail: str = ""
    output: str = ""


def suite(name: str, cases: Iterable[Case]) -> str:
    from xml.etree.ElementTree import Element, SubElement, indent, tostring  # It is slow to import.

    root = Element("testsuite", name=_xml(name))
    for case in cases:
        element = SubElement(root, "testcase", classname=_xml(name), name=_xml(case.name))
        if case.outcome:
            SubElement(element, case.outcome, message=_xml(case.message)).text = _xml(case.detail)
        if case.output:
            SubElement(element, "system-out").text = _xml(case.output)
    root.set("tests", str(len(root)))
    for total, outcome in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        root.set(total, str(len(root.findall(f"*/{outcome}"))))
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _xml(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))


def junit(audit: Audit) -> str:
    losses: dict[int, list[Finding]] = defaultdict(list)
    for finding in audit.losses:
        losses[finding.call].append(finding)
    notes: dict[int, list[str]] = defaultdict(list)
    for finding in audit.notes:
        if finding.cause in NOTES:
            notes[finding.call].append(safe(f"{finding.cause}: {finding.message}"))
    outcome = {"loss": "failure", "inconclusive": "error"}.get(audit.verdict)
    cases = [Case("verdict", outcome, safe(audit.headline))]
    for check in audit.checks:
        name, found = f"call {check.call}", losses[check.call]
        if found:
            case = Case(name, "failure", safe(found[0].message), "\n\n".join(map(_detail, found)))
        elif check.status in ("intact", "loss"):
            case = Case(name)
        else:
            case = Case(name, "skipped", safe(f"{check.status}: {check.reason}"))
        cases.append(case._replace(output="\n".join(notes[check.call])))
    return suite("wirewitness audit", cases)


def _detail(finding: Finding) -> str:
    group = Group((finding,))
    rows = [*group.facts(), *((name, shared + rest) for name, shared, rest in group.excerpts())]
    return "\n".join([group.title, group.message, *(f"{name}: {text}" for name, text in rows)])
