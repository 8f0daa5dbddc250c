"""What the audit says of each call, as flat values that a table or a span can hold."""

from collections import defaultdict

from wirewitness.auditor import Finding
from wirewitness.basics.jsonio import Json
from wirewitness.export.masked_capture import MaskedCapture


class FindingsByCall:
    """This has each call's losses and notes, without the evidence, which quotes the run."""

    def __init__(self, capture: MaskedCapture) -> None:
        self._capture, audit = capture, capture.audit
        self.verdict, self.agent = audit.verdict, audit.agent
        self._statuses = {check.call: check.status for check in audit.checks}
        self._findings: defaultdict[int, list[Finding]] = defaultdict(list)
        for finding in audit.findings:
            if finding.severity != "benign":
                self._findings[finding.call].append(finding)

    def status(self, call: int) -> str | None:
        """Return what became of a call in the audit; None for traffic that is no model call."""
        return self._statuses.get(call)

    def of(self, call: int) -> list[dict[str, Json]]:
        return [
            {
                "severity": finding.severity,
                "part": finding.part,
                "where": finding.where,
                "cause": finding.cause,
                "message": self._capture.clean(finding.message),
                "next_call": finding.next_call,
                "tokens": finding.tokens,
                "cost": finding.cost,
            }
            for finding in self._findings.get(call, ())
        ]
