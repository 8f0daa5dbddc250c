"""A capture as one HTML file that opens offline, made from the templates of the served pages."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from markupsafe import Markup

from wirewitness import stats
from wirewitness.auditor import Audit
from wirewitness.capture import Call, Capture
from wirewitness.conversation import Step
from wirewitness.model import Media, Opaque
from wirewitness.secrets.credentials import mask_text
from wirewitness.viewer import breakdown, charts, findings, rendering
from wirewitness.viewer.context_page import picture_of
from wirewitness.viewer.dialogue import CaptureSnapshot
from wirewitness.viewer.findings import Card, Column, Highlight

DETAILED = 50  # This many calls get pages of their own; those with a loss come first.

type Mask = Callable[[str], str]


def standalone(
    capture: Capture,
    audit_of: Callable[[list[Step]], Audit] | None = None,
    mask: Mask = lambda text: mask_text(text)[0],
) -> Iterator[str]:
    """The audit, the conversation, the context, the statistics and the calls' pages, in pieces.

    Every text passes through `mask`, whole, before it is cut up or marked up. Signatures and
    media do not. `audit_of` is given the capture's steps. Without it, the capture is audited
    against its run's own transcripts.
    """
    dialogue = CaptureSnapshot(capture)
    dialogue.read_all()
    if audit_of:
        dialogue.adopt(audit_of(list(dialogue.steps.values())))
    return _Document(dialogue, dialogue.audit, mask).html()


class _Document:
    def __init__(self, dialogue: CaptureSnapshot, audit: Audit, mask: Mask) -> None:
        self.dialogue, self.audit, self.mask = dialogue, audit, mask
        calls = (*(each.call for each in self.audit.losses), *range(1, dialogue.total + 1))
        self.detailed = sorted(list(dict.fromkeys(calls))[:DETAILED])
        every = findings.Entries(audit)
        self.entries = every.of(every.groups)
        losses = (card for it in self.entries if it.heading == "Losses" for card in it.cards)
        self.with_card = {card.findings[0].call for card in losses}
        self.templates = rendering.environment(self.link, served=False)
        self._masked_texts: dict[str, str] = {}

    def link(self, page: str, number: int = 0, _anchor: str = "", **values: object) -> str:
        if page in ("call", "events") and number not in self.detailed:
            return ""
        if page == "audit" and values.get("call") in self.with_card:
            return f"#findings-{values['call']}"
        if page in ("audit", "conversation", "context", "stats", "call", "events"):
            return f"#{_anchor}" if _anchor else f"#page-{page}-{number}".removesuffix("-0")
        return ""

    def html(self) -> Iterator[str]:
        style, script = rendering.asset("style.css"), rendering.asset("page.js")
        policy = (
            f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'; "
            "img-src data:; base-uri 'none'; form-action 'none'"
        )
        return self.templates.get_template("one_file.html").generate(
            name=self.mask(self.dialogue.capture.path.absolute().name),
            audit=self.audit,
            sections=map(Markup, self._sections()),
            style=Markup(style),
            script=Markup(script),
            policy=policy,
        )

    def _sections(self) -> Iterator[str]:
        rounds, samples = self.dialogue.rounds(), self.dialogue.samples
        models = stats.by_model(samples)
        path = self.audit.capture  # Its folders are the sender's own business.
        advice = tuple(line.replace(str(path), path.name or ".") for line in self.audit.advice)
        audit = replace(self.audit, advice=advice, findings=(), steps=(), saved={}, extents=())
        yield from self._section("audit", audit=audit, entries=self.entries)
        yield from self._section(
            "conversation", rounds=iter(rounds), unsent=findings.never_reached(self.audit)
        )
        pictures = (picture_of(each, self.audit) for each in self.dialogue.threads)
        yield from self._section("context", pictures=pictures)
        yield from self._section("stats", models=models, charts=charts.over_time(samples))
        setups: dict[str, int] = {}
        for number in self.detailed:
            call = self.dialogue.capture.call(number)
            first = setups.setdefault(repr((call.prompt.system, call.prompt.tools)), number)
            yield from self._call(call, same_as=first if first != number else None)

    def _call(self, call: Call, same_as: int | None) -> Iterator[str]:
        stream, number = call.stream(), call.number
        heading = {
            "number": number,
            "model": call.model,
            "outcome": call.outcome,
            "status": call.status,
            "head": {"ending": call.head.ending},
        }
        parts = breakdown.breakdown_of(call, stream)
        filling = self.dialogue.filling(call)
        context = {"filling": filling, "largest": breakdown.largest_items(call.prompt, filling)}
        yield from self._section(
            "call", number, call=heading, breakdown=parts, same_as=same_as, **context
        )
        lost = findings.frames_of([each for each in self.audit.findings if each.call == number])
        # A key that streamed in pieces would be whole in no event, and so escape the mask.
        withheld = self._masked(stream.reply) != stream.reply
        events = [] if withheld else breakdown.events_of(stream)
        yield from self._section(
            "events", number, call=heading, events=events, lost=lost, withheld=withheld
        )

    def _section(self, page: str, number: int = 0, **values: object) -> Iterator[str]:
        shared = {
            "layout": "section.html",
            "id": self.link(page, number)[1:],
            "source": {"kind": "capture"},
            "dialogue": {"about": self._masked(self.dialogue.about), "total": self.dialogue.total},
        }
        masked = {name: self._masked(value) for name, value in values.items()}
        return self.templates.get_template(f"{page}.html").generate(shared | masked)

    def _masked(self, value: Any) -> Any:
        match value:
            case str():
                if value not in self._masked_texts:
                    self._masked_texts[value] = self.mask(value)
                return self._masked_texts[value]
            case int() | float() | None:
                return value
            case Iterator():  # A long run's rounds are masked one at a time.
                return map(self._masked, value)
            case Path():
                return Path(self.mask(str(value)))
            case Opaque() | Media() if "://" not in value.data:
                return value
            case Card(columns=(wire, *others)) if self._masked(wire.text) != wire.text:
                # Another view may hold the secret cut short, in a shape that the mask lets by.
                hidden = [it if it.text in ("", wire.text) else _withheld(it) for it in others]
                columns = self._masked((wire, *hidden))
                return replace(value, findings=self._masked(value.findings), columns=columns)
            case Column() if (whole := self._masked(value.text)) != value.text:
                return replace(value, spans=(Highlight(whole),))
            case dict():
                return {self._masked(key): self._masked(item) for key, item in value.items()}
            case tuple() if hasattr(value, "_fields"):
                return type(value)(*map(self._masked, value))
            case tuple() | list():
                return type(value)(map(self._masked, value))
            case _ if is_dataclass(value) and not isinstance(value, type):
                own = {each.name: self._masked(getattr(value, each.name)) for each in fields(value)}
                return replace(value, **own)
        return value


def _withheld(column: Column) -> Column:
    return replace(column, spans=(), remark="Left out: it may hold part of a masked secret.")


def _digest(text: str) -> str:
    return "sha256-" + b64encode(sha256(text.encode()).digest()).decode()
