"""A reply with no turn of its own. It is lost only when nothing else explains that."""

import re
from collections import Counter
from dataclasses import replace

from wirewitness.agents.transcript import Place
from wirewitness.auditor.claims import starred
from wirewitness.auditor.compare import compare, content
from wirewitness.auditor.conversation import Step
from wirewitness.auditor.marks import answer_of, has_content, tool_calls
from wirewitness.auditor.result import Aside, Evidence, Finding
from wirewitness.auditor.saved import damage
from wirewitness.auditor.saved.records import Records
from wirewitness.model import Opaque, text_of
from wirewitness.text import count, one_line

_TITLE = re.compile(r"\btitle\b|\bname (?:for )?(?:this|the) (?:chat|conversation)", re.IGNORECASE)
_SUMMARY = re.compile(r"\bsummar(?:y|i[sz])", re.IGNORECASE)
_OPENING = 400  # Characters of a prompt in which it says what it wants.


def judge_absent(step: Step, records: Records) -> Finding | Aside:
    shown = {index: part for index, part in enumerate(step.parts) if not records.hides(part)}
    if not has_content(shown.values()):
        return Aside("unchecked", "this event stream has no place for anything in the reply")
    if place := _with_neighbour(step, records):
        return _kept(step, records, "shares one record with the call that it goes on in", place)
    if place := records.in_unread(step, shown):
        return _kept(step, records, "is in a record that we don't know", place)
    if kind := _side_call(step, records):
        return Aside("side", kind)
    if place := damage.broken_write(step, records):
        return replace(_lost(step, records), explanation="its line is torn", place=place)
    if damaged := damage.doubt(step, records):
        return damaged
    if records.may_yet_write(step):
        return Aside("pending", "the agent is still running and may yet write it")
    reason = _doubt(step, records)
    return Aside("unchecked", reason) if reason else _lost(step, records)


def _kept(step: Step, records: Records, how: str, place: Place) -> Finding:
    return Finding(step.number, "benign", "reply", records.where, f"The reply {how}.", place=place)


def _with_neighbour(step: Step, records: Records) -> Place | None:
    """After an unfinished reply some agents ask for the rest, and save both texts as one."""
    turns = records.after(step) if _unfinished(step) else []
    turns += records.before(step) if step.follows and _unfinished(step.follows) else []
    text = text_of(step.parts).strip()
    for turn in turns:
        whole = not any(found.loses for found in compare(step.parts, turn.parts))
        if whole or (text and not step.whole and text in text_of(turn.parts)):
            return turn.place
    return None


def _unfinished(step: Step) -> bool:
    return not step.whole or step.reply.out_of_tokens


def _side_call(step: Step, records: Records) -> str | None:
    """Side calls that no header marks. The conversation must not go on from one."""
    if step.followers or not records.turns:
        return None
    said = answer_of(step.parts).strip()
    if any(text and records.asides.equal(text) for text in (step.reply.id, said)):
        return "the agent keeps it apart from the turns"
    if not step.prompt.tools and step.prompt.sampling.get("max_tokens") == 1:
        return "probe"
    return None if step.prompt.tools else _errand(step, records)


def _errand(step: Step, records: Records) -> str | None:
    """A request for a title or a summary, under its own system prompt or in unsaved words."""
    wish = f"{step.prompt.system[:_OPENING]}\n{step.asked[:_OPENING]}"
    if not records.has_setting_of(step):
        return "title" if _TITLE.search(wish) else "summary" if _SUMMARY.search(wish) else None
    unsaved = _TITLE.search(step.asked[:_OPENING]) and not records.mentions_question(step)
    return "title" if unsaved else None


def _doubt(step: Step, records: Records) -> str | None:
    if strangers := records.matching.strangers(step):
        return f"the turn in its place, at {strangers[0].turn.place}, is another reply"
    if _is_offshoot(step, records):
        return "it looks like a side call of a kind that we don't know"
    # A forked sub-agent goes on from its parent's reply, in a thread of its own.
    forked = step.thread != step.first.thread and step.thread not in records.threads
    if step.first in records.conversations and not forked:
        return None
    if records.shows_call(step) or (not forked and records.shows_call(step.first)):
        return None
    if not records.agent and records.has_setting_of(step):
        return None
    whose = "its sub-agent's" if step.subagent else "its"
    return f"{whose} conversation is not in the transcript"


def _is_offshoot(step: Step, records: Records) -> bool:
    """A call that quotes the conversation under another system prompt and with other tools."""
    parent = step.follows
    if not parent or step.prompt.continues or records.after(step):
        return False
    return step.prompt.system != parent.prompt.system and step.prompt.tools != parent.prompt.tools


def _lost(step: Step, records: Records) -> Finding:
    sizes = Counter[str]()
    for part in step.parts:
        sizes[part.kind] += len(getattr(part, "text", ""))
    sent = [f"{count(size, 'character')} of {kind}" for kind, size in sizes.items() if size]
    sent += [f"a call to {one_line(call.name)}" for call in tool_calls(step.parts)[:3]]
    ending = "" if step.whole else f" before the call ended ({step.exchange.ending})"
    returned = "".join(f", though call {s.number} goes on from it" for s in step.followers[:1])
    said = starred("\n".join(content(p) for p in step.parts if not isinstance(p, Opaque)))
    before = records.before(step)
    return Finding(
        call=step.number,
        severity="loss",
        part="reply",
        where=records.where,
        message=f"The model sent {' and '.join(sent) or 'a reply'}{ending}; "
        f"{records.holder} none of it{returned}.",
        cause="turn-never-saved" if step.whole else "interrupted",
        explanation="the turn is never saved" if step.whole else "a cut reply is not saved",
        evidence=Evidence.of_missing(said),
        place=before[-1].place if before else Place(records.transcripts[0].path),
    )
