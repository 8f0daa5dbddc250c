"""A round of the Conversation page as HTML."""

from collections.abc import Iterator
from dataclasses import dataclass

from markupsafe import Markup

from wirewitness.basics.text import count
from wirewitness.basics.units import moment, number, seconds
from wirewitness.model import Reply, text_of
from wirewitness.viewer import part_html
from wirewitness.viewer.elements import NOTHING, Inner, escaped, html_of, joined, tag, trusted
from wirewitness.viewer.links import Linker, in_conversation
from wirewitness.viewer.part_html import chip, every, fold
from wirewitness.viewer.rounds import Round, RoundMessage, injected

_NOTES = {
    "meta": "Note by the agent",
    "summary": "Summary of the history",
    "assistant": "In the model's name, by the agent",
}
_SHORT_NAMES = {"input": "in", "output": "out"}
_PLACE_FOR_LOSSES = tag("div.losses.stack", data_later=True)  # The page's script fills it.


@dataclass(frozen=True, slots=True)
class RoundWriter:
    link: Linker
    recorded: bool  # The rounds are a capture's, and not a transcript's.
    live: bool

    def __call__(self, shown: Round) -> Markup:
        inputs, answer = joined(self._inputs(shown)), self._answer(shown)
        if shown.side:
            body: str = _side_call(shown, inputs, trusted(answer))
        else:
            body = f'<div class="inputs stack">{inputs}</div>{answer if shown.reply else ""}'
        classes = {
            "subagent": shown.subagent,
            "side": shown.side,
            "opens": shown.asked,
            "unsettled": shown.outcome != "complete" or len(shown.results) < len(shown.tool_calls),
            "in-flight": shown.outcome == "in_flight",
        }
        style, call = "".join([f" {name}" for name in classes if classes[name]]), shown.number
        return trusted(
            f'<section class="round{style}" id="call-{call}" data-call="{call}" data-at="{call}"'
            f' data-turn="{shown.turn}" data-stop>{_PLACE_FOR_LOSSES}{body}</section>'
        )

    def _inputs(self, shown: Round) -> Iterator[Markup]:
        if shown.system:
            title = "Changed system prompt" if shown.follows else "System prompt"
            yield part_html.system(shown.system, title)
        if shown.tools:
            yield part_html.tools(shown.tools, ", changed" if shown.follows else "")
        if shown.earlier:
            title = count(len(shown.earlier), "earlier message")
            inside = map(part_html.message, shown.earlier)
            yield fold("setup", "page", title, *inside, preview="that the request brings along")
        if shown.dropped or shown.rewritten:
            yield self._edited_history(shown)
        if shown.prompt:
            where = tag("small", f"turn {shown.turn}, inside a note of the agent's")
            words = tag("div.plain.quoted", shown.prompt)
            yield tag("div.asked.stack", tag("h3", "User ", where), words)
        turn = shown.turn - len(shown.asked) if shown.inputs else 0
        for said in shown.inputs:
            if said.role == "user" and not all(map(injected, said.parts)):
                opens_turn = bool(shown.asked and said.words)
                turn += opens_turn
                yield _question(shown, said, turn if opens_turn else None)
            elif said.role in ("user", "tool"):
                yield every(said.parts, said.role)
            else:
                title, note = _NOTES.get(said.role, "System message"), every(said.parts, said.role)
                yield fold("injected", "info", title, note, preview=text_of(said.parts))

    def _edited_history(self, shown: Round) -> Markup:
        changes, inside = [], list(map(part_html.message, shown.rewritten))
        if shown.dropped:
            changes.append(f"{count(shown.dropped, 'piece')} dropped")
        if shown.rewritten:
            changes.append(f"{count(len(shown.rewritten), 'piece')} put in")
        if diff := self.link("diff", a=shown.follows, b=shown.number):
            label = f"Diff with call {shown.follows}"
            inside.append(tag("div.chips", tag("a.button", label, href=diff)))
        elif shown.dropped:
            inside.append(tag("div.chips", tag("a.button", "What went", href=self.link("context"))))
        return fold("setup", "pen", "History edited", *inside, preview=", ".join(changes))

    def _answer(self, shown: Round) -> str:
        call, reply, parts = shown.number, shown.reply, NOTHING
        if reply:
            parts = part_html.reply(reply, shown.results, results_due=not self.live)
            if not reply.parts and reply.error is None:
                parts += tag("p.remark", self._why_empty(shown))
        page = self.link("call", number=call) if self.recorded else in_conversation(self.link, call)
        badge = tag("a.number", str(call), href=page or None, title=shown.place, data_go=True)
        return (
            f'<article class="answer">{badge}<div class="stack">'
            f'<div class="chips meta">{html_of(self._facts(shown))}</div>{parts}</div></article>'
        )

    def _why_empty(self, shown: Round) -> str:
        if shown.outcome == "in_flight":
            return "Nothing has arrived yet."
        if shown.outcome == "complete":
            return "The reply is empty."
        return "Nothing came." if self.recorded else "Nothing was saved."

    def _facts(self, shown: Round) -> Iterator[Inner]:
        yield tag("b.model", shown.model or shown.place)
        if shown.subagent:
            yield chip("sub-agent", tone="sub")
        if self.recorded:  # It is hidden unless the audit has a loss in this call.
            findings = self.link("audit", call=shown.number)
            yield trusted(f'<a class="chip bad lost" href="{escaped(findings)}">loss</a>')
        yield part_html.outcome(shown.state)
        if shown.reply and shown.reply.out_of_tokens:
            yield chip("out of tokens", tone="warn")
        if shown.undone:
            yield chip("undone", tone="warn")
        related = {
            "retry of": shown.retry_of,
            "retried in": shown.retried_by,
            "begun by": shown.started_by,
            "for": shown.serves,
            "goes on from": shown.follows if _after_other_calls(shown) else None,
        }
        for relation, other in related.items():
            if other:
                yield tag(
                    "a.chip.sub", f"{relation} call {other}", href=in_conversation(self.link, other)
                )
        if shown.reply:
            yield from _tokens(shown.reply)
        took = f"{seconds(shown.duration)} · " if shown.duration else ""
        when = moment(shown.time)
        yield trusted(f'<time title="{when}">{took}{when.partition(" ")[2]}</time>')


def _after_other_calls(shown: Round) -> bool:
    """Sub-agents work side by side, so the call above one of theirs may be another's."""
    return shown.subagent and not shown.retry_of and shown.follows != shown.number - 1


def _tokens(reply: Reply) -> Iterator[Markup]:
    counts = part_html.others(reply.usage, "input_total", "output_total", "extra")
    for name, value in counts.items():
        if value or name in _SHORT_NAMES:
            yield chip(_SHORT_NAMES.get(name, name), number(value))


def _side_call(shown: Round, inputs: Markup, answer: Markup) -> Markup:
    title = f"Gateway's call {shown.number}" if shown.serves else f"Side call {shown.number}"
    preview = shown.side if shown.state == "complete" else f"{shown.side}, {shown.state}"
    if text := text_of(shown.parts):
        preview = f"{preview}: {text}"
    note = shown.model or ""
    return fold("aside", "branch", title, inputs, answer, preview=preview or "", note=note)


def _question(shown: Round, said: RoundMessage, turn: int | None) -> Markup:
    """Return a message in the user's name. `turn` is set where it begins a turn of the user's."""
    if turn:
        heading = tag("h3", "User ", tag("small", f"turn {turn}"))
    elif shown.side or shown.subagent:
        heading = tag("h3", "Prompt")
    else:
        heading = tag("h3", "By the agent, in the user's name" if shown.prompt == "" else "User")
    inside = [heading, every([part for part in said.parts if not injected(part)], "user")]
    if notes := list(filter(injected, said.parts)):
        title = f"{count(len(notes), 'note')} added by the agent"
        inside.append(fold("injected", "info", title, every(notes, "user")))
    return tag("div.asked.stack", *inside)
