"""The second view: each reply against what the agent saved, or printed as events."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from wirewitness import agents
from wirewitness.agents.transcript import Place, Transcript, Turn
from wirewitness.auditor import arguments
from wirewitness.auditor.claims import Claim, severity_of, starred
from wirewitness.auditor.compare import Difference, compare, content, moved, unlabelled
from wirewitness.auditor.marks import answer_of, has_content, tool_calls
from wirewitness.auditor.matching import Matching
from wirewitness.auditor.period import Period
from wirewitness.auditor.result import WORDS, Evidence, Finding, Severity, Status, Where
from wirewitness.auditor.search import Haystack, find_turns
from wirewitness.auditor.steps import Step
from wirewitness.model import (
    Citation,
    Media,
    Opaque,
    Part,
    Refusal,
    ServerTool,
    Text,
    Thinking,
    Unknown,
    text_of,
    thinking_of,
)
from wirewitness.text import count, one_line

_TITLE = re.compile(r"\btitle\b", re.IGNORECASE)
ORDERED_BLOCKS = ("anthropic", "bedrock-converse", "bedrock-invoke", "openai-responses")


@dataclass
class View:
    """What one kind of record, on disk or as events, holds of a capture's replies."""

    steps: Sequence[Step]
    transcripts: Sequence[Transcript]
    where: Where
    period: Period
    live: bool
    claims: list[Claim] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    open: dict[Step, tuple[Status, str]] = field(default_factory=dict)  # Not checked, and why.
    thinking: dict[Step, int] = field(default_factory=dict)  # Characters that are kept.

    def __post_init__(self) -> None:
        known = next((t.agent for t in self.transcripts if agents.named(t.agent)), None)
        self.agent = agents.named(known) if known else None
        self.holder = f"{known or 'the agent'} {'saved' if self.where == 'disk' else 'printed'}"
        self.unread = Haystack(record for each in self.transcripts for record in each.unread)
        self.matching = Matching(self.steps, self.transcripts, self.period)
        self.owed = dict.fromkeys(step for step in self.steps if step.owed)
        self.turns = {
            step: [s.turn for s in slots] for step, slots in self.matching.matched.items()
        }
        searched = None if self.agent else find_turns([*self.owed], self.unread)
        self.searched = searched is not None
        self.turns |= {step: [turn] for step, turn in (searched or {}).items()}
        self._conversations = {_root(step) for step in self.turns}
        for step in self.owed:
            if step in self.turns:
                self._check(step, self.turns[step])
            else:
                self._check_absent(step)

    @property
    def about_this_run(self) -> bool:
        return bool(self.turns or self.findings) or any(each.damaged for each in self.transcripts)

    @property
    def paths(self) -> list[Path]:
        """The files that hold something of this run."""
        turns = [turn for each in self.turns.values() for turn in each] or self._unanswered
        return sorted({turn.place.path for turn in turns})

    def _check(self, step: Step, turns: list[Turn]) -> None:
        kept = tuple(part for turn in turns for part in turn.parts)
        found = self._differences(step, kept)
        if any(not any(d.loses for d in compare(other, kept)) for other in step.reply.alternatives):
            found = []  # The agent took another of the choices.
        unsaved = _unsaved_tail(step, found) if not step.whole or self._is_last(step) else []
        self.thinking[step] = len(thinking_of(step.parts))
        for difference in found:
            claim = self._claim(step, difference, kept, turns[0].place)
            if difference in unsaved and step.whole:
                self.open[step] = "pending", "the agent is still running and may yet write the rest"
            elif difference in unsaved:
                remark = "the reply was cut off, and what was kept is its beginning"
                self.claims.append(replace(claim, severity="benign", remark=remark))
            elif standing := self._unless_elsewhere(claim):
                self.claims.append(standing)
                if standing.severity == "loss" and isinstance(difference.wire, Thinking):
                    self.thinking[step] = len(content(difference.kept))
        if not found and (streamed := turns[0].streamed):
            sent = [p if isinstance(p, Thinking | Text) else Unknown(None) for p in step.parts]
            for difference in compare(sent, streamed) if step.whole else ():
                claim = self._claim(step, difference, streamed, turns[0].place)
                self.claims.append(replace(claim, holder="the streamed events add up to"))
        self._check_extras(step, turns[0].place)

    def _differences(self, step: Step, kept: Sequence[Part]) -> list[Difference]:
        found = compare(step.parts, kept, self.agent.harmless if self.agent else None)
        if self.agent and self.where == "disk" and step.dialect in ORDERED_BLOCKS:
            found += [*moved(step.parts, kept), *unlabelled(step.parts, kept)]
        return [each for each in found if self._shown(step, each.wire)]

    def _shown(self, step: Step, part: Part) -> bool:
        """An event stream that is a display never promised every kind of part."""
        if self.where == "disk" or self._holds(part) or isinstance(part, Refusal):
            return True
        self.open[step] = "unchecked", f"this event stream leaves out {WORDS[part.kind]} by design"
        return False

    def _claim(self, step: Step, found: Difference, kept: Sequence[Part], place: Place) -> Claim:
        no_place = found.nature == "missing" and self.agent and not self._holds(found.wire)
        return Claim(
            *(step, found, kept, self.where, self.holder, severity_of(found)),
            loss_if_caused=found.nature == "added",
            remark="its format has no place for that, which looks deliberate" * bool(no_place),
            place=place,
        )

    def _holds(self, part: Part) -> bool:
        return not self.agent or self.agent.holds(part.kind, self.where)

    def _unless_elsewhere(self, claim: Claim) -> Claim | None:
        """Nothing is lost that lies in a record that we don't know, or may be on a damaged line."""
        step, found = claim.step, claim.difference
        if claim.severity != "loss" or found.nature not in ("missing", "altered"):
            return claim
        if self.agent and (place := self._in_unread([step.parts[i] for i in found.indexes])):
            kept = replace(found, nature="harmless", reason="it is in a record that we don't know")
            return replace(claim, difference=kept, severity="benign", remark="", place=place)
        incomplete = found.nature == "missing" or self.where == "events"
        if incomplete and self._holds(found.wire) and self._damage_near(step):
            return None
        return claim

    def _in_unread(self, parts: Sequence[Part]) -> Place | None:
        places = [self.unread.take(part) for part in parts if content(part).strip()]
        return places[0] if places and all(places) else None

    def _damage_near(self, step: Step) -> bool:
        """Whether a line that doesn't parse lies between the neighbouring calls' turns."""
        before = self.turns.get(step.follows, []) if step.follows else []
        after = [turn for follower in step.followers for turn in self.turns.get(follower, [])]
        files = {turn.place.path for turn in (*before, *after, *self.turns.get(step, []))}
        for place in (record.place for each in self.transcripts for record in each.damaged):
            line = place.line or 0
            low = any(t.place.path == place.path and line < (t.place.line or 0) for t in before)
            high = any(t.place.path == place.path and line > (t.place.line or line) for t in after)
            if not (low or high) and (not files or place.path in files):
                self.open[step] = "unchecked", f"the transcript is damaged at {place}"
                return True
        return False

    def _is_last(self, step: Step) -> bool:
        """Whether a running agent has yet to save anything after this call."""
        return self.live and step.number >= self._last_saved

    @cached_property
    def _last_saved(self) -> int:
        return max((step.number for step in self.turns), default=0)

    def _check_absent(self, step: Step) -> None:
        shown = [part for part in step.parts if content(part) and self._shown(step, part)]
        if not has_content(shown) or self._continued(step) or self._damage_near(step):
            return
        if self.agent and (place := self._in_unread(shown)):
            self._say(step, "benign", "The reply is in a record that we don't know.", place)
        elif self._is_title(step):
            self.open[step] = "side", "title"
            self._say(step, "benign", "A side call (title), no turn of the conversation.", None)
        elif self._is_last(step):
            self.open[step] = "pending", "the agent is still running and may yet write it"
        elif reason := self._doubt(step):
            self.open[step] = "unchecked", reason
        else:
            self.thinking[step] = 0
            self.findings.append(self._lost_reply(step))

    def _continued(self, step: Step) -> bool:
        """Whether an unfinished reply shares one record with the call that went on from it."""
        if step.whole and not step.reply.out_of_tokens:
            return False
        later = (turn for follower in step.followers for turn in self.turns.get(follower, []))
        for turn in later:
            if not any(d.loses for d in compare(step.parts, turn.parts)):
                self._say(step, "benign", "The reply is saved with its continuation.", turn.place)
                return True
        return False

    def _is_title(self, step: Step) -> bool:
        """The one side call that most agents make: a lone request for a title, without tools."""
        prompt = step.prompt
        if (
            prompt.tools
            or step.followers
            or any(_same_setting(step, s) for s in self._conversations)
        ):
            return False
        return bool(self._conversations and _TITLE.search(prompt.system[:400] + step.asked[:400]))

    def _doubt(self, step: Step) -> str | None:
        """Why a reply with no record may still not be lost."""
        if strangers := self.matching.strangers(step):
            return f"the turn in its place, at {strangers[0].turn.place}, is another reply"
        if _is_offshoot(step, self.turns):
            return "it looks like a side call of a kind that we don't know"
        if _root(step) in self._conversations or self._asked_here(_root(step)):
            return None
        if self.searched and any(_same_setting(step, other) for other in self._conversations):
            return None
        whose = "its sub-agent's" if step.subagent else "its"
        return f"{whose} conversation is not in the transcript"

    def _asked_here(self, step: Step) -> bool:
        """Whether the transcript has the call's question, and no reply to it."""
        asked = step.asked
        return any(
            step.thread == turn.thread if step.thread else text_of(turn.parts).strip() in asked
            for turn in self._unanswered
        )

    @cached_property
    def _unanswered(self) -> list[Turn]:
        """The user's turns of this run's time that no saved reply follows."""
        found: list[Turn] = []
        for transcript in self.transcripts:
            last: dict[str, Turn] = {}
            for turn in transcript.turns:
                if turn.role == "user" and text_of(turn.parts).strip():
                    last[turn.thread] = turn
                elif turn.role == "assistant" and has_content(turn.parts):
                    last.pop(turn.thread, None)
            found += (turn for turn in last.values() if self.matching.timely(turn, early=30))
        return found

    def _lost_reply(self, step: Step) -> Finding:
        said = starred("\n".join(content(p) for p in step.parts if not isinstance(p, Opaque)))
        sent = f"The model sent {describe(step.parts)}"
        returned = (
            f", though call {step.followers[0].number} sends it back" if step.followers else ""
        )
        ending = "" if step.whole else f" before the call ended ({step.exchange.ending})"
        before = self.turns.get(step.follows, []) if step.follows else []
        return Finding(
            *(step.number, "loss", "reply", self.where),
            message=f"{sent}{ending}; {self.holder} none of it{returned}.",
            cause="turn-never-saved" if step.whole else "interrupted",
            explanation="the turn is never saved" if step.whole else "a cut reply is not saved",
            evidence=Evidence(said, "", 0, ((0, len(said)),)),
            place=before[-1].place if before else Place(self.transcripts[0].path),
        )

    def _check_extras(self, step: Step, place: Place) -> None:
        """Parts that agents store in shapes of their own are looked for anywhere in the files."""
        for index, part in enumerate(step.parts):
            if not (words := list(_words(part))) or not step.whole or self.where == "events":
                continue
            if any(self._everything.mentions(text) for text in words):
                continue
            if isinstance(part, Unknown):
                self.open[step] = "unchecked", "it has text in a field that we don't know"
                continue
            message = f"The model sent {WORDS[part.kind]}; {self.holder} nothing of it."
            evidence = Evidence(starred(words[0]), "", 0, ((0, len(words[0])),))
            self.findings.append(
                Finding(
                    step.number,
                    "loss",
                    part.kind,
                    self.where,
                    message,
                    index=index,
                    evidence=evidence,
                    place=place,
                )
            )

    @cached_property
    def _everything(self) -> Haystack:
        files = agents.read_transcripts([each.path for each in self.transcripts], "generic")
        return Haystack(replace(record, role=None) for each in files for record in each.unread)

    def _say(self, step: Step, severity: Severity, message: str, place: Place | None) -> None:
        self.thinking[step] = len(thinking_of(step.parts))
        self.findings.append(
            Finding(step.number, severity, "reply", self.where, message, place=place)
        )


def _words(part: Part) -> Iterator[str]:
    """The strings by which a part of no fixed shape would be recognised."""
    if isinstance(part, Media):
        yield part.data
    elif isinstance(part, ServerTool | Citation | Unknown):
        yield from (
            text for text in arguments.leaves(part.raw) if len(text) > 11 and not _is_name(text)
        )


def _is_name(text: str) -> bool:
    return text.replace("_", "").replace(".", "").isalpha() and text.isascii() and text.islower()


def describe(parts: Sequence[Part]) -> str:
    sizes = [(len(thinking_of(parts)), "thinking"), (len(answer_of(parts)), "text")]
    said = [f"{count(size, 'character')} of {kind}" for size, kind in sizes if size]
    said += [f"a call to {one_line(part.name)}" for part in tool_calls(parts)[:3]]
    return " and ".join(said) or "a reply"


def _unsaved_tail(step: Step, found: list[Difference]) -> list[Difference]:
    """The losses, if what is kept is a beginning of the reply; otherwise none."""
    losses = [difference for difference in found if difference.loses]
    lost = {index for difference in losses for index in difference.indexes}
    kept = [i for i, part in enumerate(step.parts) if i not in lost and content(part).strip()]
    begun = [d for d in losses if d.kept and content(d.kept).strip() not in ("", "{}")]
    last = max([*kept, *(d.indexes[0] for d in begun)], default=-1)
    return [
        d
        for d in losses
        if d.indexes[-1] >= last
        and (
            d.wire.kind == "tool_call"
            or content(d.wire).lstrip().startswith(content(d.kept).strip())
        )
    ]


def _root(step: Step) -> Step:
    return step.root or step


def _same_setting(step: Step, other: Step) -> bool:
    return (step.prompt.system, step.prompt.tools) == (other.prompt.system, other.prompt.tools)


def _is_offshoot(step: Step, saved: dict[Step, list[Turn]]) -> bool:
    """A call that quotes the conversation under another system prompt and with other tools."""
    parent = step.follows
    if not parent or step.prompt.continues or any(f in saved for f in step.followers):
        return False
    return step.prompt.system != parent.prompt.system and step.prompt.tools != parent.prompt.tools
