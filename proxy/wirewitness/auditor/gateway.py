"""Both legs of a gateway in one capture: what it drops on the way in and on the way out."""

import math
from collections.abc import Iterator, Sequence
from ipaddress import ip_address
from urllib.parse import urlsplit

from rapidfuzz import fuzz

from wirewitness.auditor.claims import Claim, severity_of
from wirewitness.auditor.compare import compare, content
from wirewitness.auditor.conversation import Step
from wirewitness.auditor.marks import SAMPLE, Mark, contents, has_content, identifiers
from wirewitness.auditor.passback import names_of
from wirewitness.auditor.result import Finding
from wirewitness.auditor.rules import demanding
from wirewitness.headers import header
from wirewitness.model import Text, ToolResult
from wirewitness.text import count, one_line

_END = 500  # Two questions are compared by so many of their last characters.
_SAME_QUESTION, _SAME_ANSWER = 90, 85  # Per cent alike.


def find_legs(steps: Sequence[Step]) -> dict[Step, Step]:
    """For each call that a gateway made, the call to the gateway that it served."""
    legs: dict[Step, Step] = {}
    running: list[Step] = []
    for step in steps if len({step.host for step in steps}) > 1 else ():
        running = [s for s in running if (s.exchange.ended or math.inf) >= step.exchange.started]
        if fitting := [outer for outer in running if _serves(step, outer)]:
            legs[step] = max(fitting, key=lambda outer: len(_marks(step) & _marks(outer)))
            if step.whole:  # After a failure the gateway may try again.
                running.remove(legs[step])
        running.append(step)
    return legs


def _marks(step: Step) -> set[Mark]:
    return identifiers(step.parts) | contents(step.parts)


def _serves(inner: Step, outer: Step) -> bool:
    """The same question, asked of another host while the first call waits, and the same answer."""
    programs = {header(step.exchange.request_headers, "user-agent") for step in (inner, outer)}
    if inner.host == outer.host or not (_is_local(outer) or len(programs) > 1):
        return False
    asked, passed = _input(outer), _input(inner)
    if not (
        asked and passed and fuzz.partial_ratio(asked[-_END:], passed[-_END:]) > _SAME_QUESTION
    ):
        return False
    if not (has_content(inner.parts) and has_content(outer.parts)):
        return True
    said = ["".join(map(content, step.parts))[-SAMPLE:] for step in (inner, outer)]
    return bool(_marks(inner) & _marks(outer)) or fuzz.partial_ratio(*said) > _SAME_ANSWER


def _input(step: Step) -> str:
    parts = [part for message in step.prompt.messages for part in message.parts]
    return "".join(part.text for part in parts if isinstance(part, Text | ToolResult))


def _is_local(step: Step) -> bool:
    host = urlsplit(step.exchange.url).hostname or ""
    try:
        return ip_address(host).is_private
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal"))


def check_gateway(legs: dict[Step, Step]) -> Iterator[Claim | Finding]:
    for inner, outer in legs.items():
        waited = outer.whole or outer.exchange.ending not in (None, "client closed")
        if inner.whole and waited:
            yield from _reply_claims(inner, outer)
        yield from _request_findings(inner, outer)
        yield from _history_claims(inner, outer, legs)


def _reply_claims(inner: Step, outer: Step) -> Iterator[Claim]:
    holder = f"the gateway, in call {outer.number}, passed on"
    for found in compare(inner.parts, outer.parts):
        severity, added = severity_of(found), found.nature == "added"
        yield Claim(inner, found, outer.parts, "gateway", holder, severity, loss_if_caused=added)


def _history_claims(inner: Step, outer: Step, legs: dict[Step, Step]) -> Iterator[Claim]:
    """What the client sent back of a reply, and the gateway did not."""
    passed = {legs.get(returned.source): returned for returned in inner.returns}
    for sent in outer.returns:
        if not (forwarded := passed.get(sent.source)) or inner.prompt.continues:
            continue
        wire = forwarded.source.parts
        before = {found.indexes for found in compare(wire, sent.parts) if found.loses}
        for found in compare(wire, forwarded.parts):
            if found.loses and found.indexes not in before:
                names = names_of(found, wire, forwarded.parts)
                rule = demanding(forwarded.source, names, in_loop=forwarded.in_loop)
                holder = f"call {outer.number} sends it back, and the gateway forwards"
                yield Claim(
                    *(forwarded.source, found, forwarded.parts, "gateway", holder),
                    severity="loss" if rule else "note",
                    next_call=inner.number,
                    rule=str(rule) if rule else None,
                )


def _request_findings(inner: Step, outer: Step) -> Iterator[Finding]:
    sent, passed, dropped = outer.prompt, inner.prompt, []
    if passed.continues:
        return
    if any(line.strip() not in passed.system + _input(inner) for line in sent.system.splitlines()):
        sizes = f"{count(len(sent.system), 'character')} became {len(passed.system):,}"
        dropped.append(("system", "some of the system prompt", f" ({sizes})"))
    if tools := {tool.name for tool in sent.tools} - {tool.name for tool in passed.tools}:
        dropped.append(("tools", "tools", f" ({one_line(', '.join(sorted(tools)))})"))
    if sent.thinking_mode == "on" and passed.thinking_mode != "on":
        dropped.append(
            ("switch", "the thinking switch", f" ({one_line(', '.join(sent.thinking))})")
        )
    for name, what, detail in dropped:
        # A gateway may rename tools or bring its own prompt; only dropping them all is a loss.
        replaced = {"system": passed.system, "tools": len(passed.tools) >= len(sent.tools)}
        yield Finding(
            *(outer.number, "note" if replaced.get(name) else "loss", "request", "gateway"),
            message=f"The gateway's call {inner.number} lacks {what}{detail}.",
            explanation=f"the gateway does not forward {what}",
            next_call=inner.number,
        )
