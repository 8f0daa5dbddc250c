"""A capture as one HTML file that opens offline, made from the templates of the served pages."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Protocol

from markupsafe import Markup

from wirewitness.capture import Call
from wirewitness.capture.listing import with_prompts
from wirewitness.viewer import breakdown, findings, rendering
from wirewitness.viewer.charts import Statistics
from wirewitness.viewer.context_page import picture_of
from wirewitness.viewer.dialogue import CaptureSnapshot
from wirewitness.viewer.links import in_one_file

DETAILED = 50  # This many calls get pages of their own; those with a loss come first.


class PageMasks(Protocol):
    """Each method returns something of the run with the keys in its texts masked."""

    def calls(self, numbers: Sequence[int]) -> Iterator[Call]: ...

    def of_wire[T](self, value: T) -> T: ...

    def of_audit[T](self, value: T) -> T: ...


class OneFile:
    """This writes the audit, the conversation, the context, some calls and the statistics."""

    def __init__(
        self, run: CaptureSnapshot, masks: PageMasks, statistics: Callable[[], Statistics]
    ) -> None:
        """`statistics` is asked last, so that another process can work them out meanwhile."""
        self._run, self._audit, self._masks, self._statistics = run, run.audit, masks, statistics
        calls = [each.call for each in self._audit.losses] + list(range(1, run.total + 1))
        self._detailed = set(list(dict.fromkeys(calls))[:DETAILED])
        self._detailed_calls = masks.calls(sorted(self._detailed))
        every = findings.ReportEntries(self._audit)
        self._entries = masks.of_audit(every.of(every.groups))
        losses = (card for it in self._entries if it.heading == "Losses" for card in it.cards)
        self._with_card = {card.findings[0].call for card in losses}
        self._templates = rendering.environment(self._link, served=False)
        self._shared = {
            "layout": "section.html",
            "source": {"kind": "capture"},
            "dialogue": {"about": {"gaps": masks.of_audit(run.about.gaps)}, "total": run.total},
        }

    def _link(self, page: str, number: int = 0, _anchor: str = "", **values: object) -> str:
        if page in ("call", "events") and number not in self._detailed:
            return ""
        if page == "audit" and values.get("call") in self._with_card:
            return f"#findings-{values['call']}"
        return in_one_file(page, number, _anchor)

    def html(self) -> Iterator[str]:
        style, script = rendering.asset("style.css"), rendering.asset("page.js")
        policy = (
            f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'; "
            "img-src data:; base-uri 'none'; form-action 'none'"
        )
        whole = self._templates.get_template("one_file.html").render(
            name=self._masks.of_audit(self._run.capture.path.absolute().name),
            audit=self._audit,
            style=Markup(style),
            script=Markup(script),
            policy=policy,
        )
        before, end_tag, after = whole.rpartition("</main>")
        yield before
        yield from self._sections()
        yield end_tag + after

    def _sections(self) -> Iterator[str]:
        run, audit, of_wire = self._run, self._audit, self._masks.of_wire
        path = audit.capture  # Its folders are the sender's own business.
        advice = tuple(line.replace(str(path), path.name or ".") for line in audit.advice)
        verdict = replace(audit, advice=advice, checks=(), findings=())
        verdict = self._masks.of_audit(replace(verdict, steps=(), saved={}, extents=()))
        unsent = self._masks.of_audit(findings.never_reached(audit))
        verdict = replace(verdict, checks=of_wire(audit.checks))
        yield from self._section("audit", audit=verdict, entries=self._entries)
        yield from self._section("conversation", rounds=map(of_wire, run.rounds()), unsent=unsent)
        pictures = (of_wire(picture_of(each, audit)) for each in run.threads)
        yield from self._section("context", pictures=pictures)
        setups: dict[str, int] = {}
        for call in with_prompts(self._detailed_calls):
            first = setups.setdefault(repr((call.prompt.system, call.prompt.tools)), call.number)
            yield from self._call(call, same_as=first if first != call.number else None)
        shown = self._statistics()
        yield from self._section("stats", models=of_wire(shown.models), charts=shown.charts)

    def _call(self, call: Call, same_as: int | None) -> Iterator[str]:
        stream, number, filling = call.stream(), call.number, self._run.filling(call)
        yield from self._section(
            "call",
            number,
            call=call,
            breakdown=breakdown.breakdown_of(call, stream),
            same_as=same_as,
            filling=filling,
            largest=breakdown.largest_items(call.prompt, filling),
        )
        lost = findings.frames_of(findings.of_call(self._audit, number))
        events = breakdown.events_of(stream)
        yield from self._section("events", number, call=call, events=events, lost=lost)

    def _section(self, page: str, number: int = 0, **values: object) -> Iterator[str]:
        template = self._templates.get_template(f"{page}.html")
        return template.generate(self._shared | values, id=self._link(page, number)[1:])


def _digest(text: str) -> str:
    return "sha256-" + b64encode(sha256(text.encode()).digest()).decode()
