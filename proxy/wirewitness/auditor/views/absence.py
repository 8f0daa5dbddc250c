"""A reply with no turn of its own. It is lost only where the file shows that it belongs there."""

import math

from wirewitness.agents.transcript import Place
from wirewitness.auditor.compare import compare, content
from wirewitness.auditor.facts import Aside, Cause, Fact
from wirewitness.auditor.result import Evidence
from wirewitness.auditor.views.saved_run import SavedRun
from wirewitness.conversation import Step
from wirewitness.conversation.signs import (
    DISTINCTIVE,
    answer_of,
    has_content,
    is_unique,
    tool_calls,
)
from wirewitness.model import Opaque, text_of
from wirewitness.secrets.comparing import hide


def judge_absent(step: Step, run: SavedRun) -> Fact | Aside:
    """First what accounts for the absence, then what leaves it in doubt; the rest is a loss."""
    shown = [part for part in step.parts if not run.hides(part)]
    if not has_content(shown):
        return Aside("unchecked", "reply-not-shown")
    if place := _shared_record(step, run):
        return Fact(step, "benign", "reply", run.copy.where, "shared-record", place=place)
    if step.stopped_by_client and _was_cancelled(step, run):
        return Aside("cancelled", "cancelled")
    if _is_kept_apart(step, run):
        return Aside("side", "kept-apart")
    if _is_errand(step, run):
        return Aside("side", "errand")
    if place := _torn_line(step, run):
        return _lost(step, run, "torn", place)
    if doubt := run.unknown_record_with(shown) or run.damage_near(step):
        return doubt
    if run.may_yet_write(step):
        return Aside("pending", "still-running")
    if place := _stranger_in_its_place(step, run):
        return Aside("unchecked", "another-reply", {"place": place})
    if _is_offshoot(step, run) or _may_borrow_the_conversation(step, run):
        return Aside("unchecked", "offshoot")
    if not _belongs(step, run):
        return Aside("unchecked", "no-subagent" if step.subagent else "no-conversation")
    before = run.turns_of(step.follows)
    return _lost(step, run, "", before[-1].place if before else Place(run.copy.transcripts[0].path))


def _shared_record(step: Step, run: SavedRun) -> Place | None:
    """After an unfinished reply some agents ask for the rest, and save both texts as one."""
    turns = run.turns_after(step) if _is_unfinished(step) else []
    if step.follows and _is_unfinished(step.follows):
        turns += run.turns_of(step.follows)
    text = text_of(step.parts).strip()
    for turn in turns:
        whole = not any(found.loses for found in compare(step.parts, turn.parts))
        if whole or (text and not step.whole and text in text_of(turn.parts)):
            return turn.place
    return None


def _is_unfinished(step: Step) -> bool:
    return not step.whole or step.reply.out_of_tokens


def _was_cancelled(step: Step, run: SavedRun) -> bool:
    """An agent that is killed also hangs up, but it sends nothing more and leaves no marker."""
    last = next(each for each in reversed(run.steps) if not each.side)
    # We may see a client hang up only after it has sent its next request.
    goes_on = last is not step and last.first is step.first
    if step.exchange.interrupted or goes_on:
        return True
    if last.exchange.started >= (step.exchange.ended or math.inf):
        return True
    for thread in run.copy.threads:
        if step.thread in (None, thread.name):
            for turn in reversed(thread.turns):
                if turn.event == "cancellation" or (turn.failed and not has_content(turn.parts)):
                    return True
                if turn.role in ("user", "assistant"):
                    break
    return False


def _is_kept_apart(step: Step, run: SavedRun) -> bool:
    """A side call that nothing marks, whose answer is saved as a title or a summary."""
    answer = answer_of(step.parts).strip()
    if answer and answer in run.summaries:
        return True
    if step.followers or not run.conversations:
        return False
    return step.reply.id in run.asides or (bool(answer) and answer in run.asides)


def _is_errand(step: Step, run: SavedRun) -> bool:
    """A call beside the conversation, such as one for a title. No word in it plays any part.

    It stands alone, has no tools and a system prompt of its own, and quotes a question to which
    another call gave the saved answer.
    """
    if step.follows or step.followers or step.prompt.tools or not step.prompt.system:
        return False
    return step.prompt.system not in run.system_prompts and run.quotes_an_answered_question(step)


def _torn_line(step: Step, run: SavedRun) -> Place | None:
    """A torn line that begins this reply. At a file's end, a copy may just be cut short."""
    if not run.turns_after(step):
        return None
    signs = [step.reply.id or "", *(content(part).strip()[:DISTINCTIVE] for part in step.parts)]
    for line in run.damaged_lines_near(step):
        if line.place.line and any(is_unique(sign) and sign in line.strings[0] for sign in signs):
            return line.place
    return None


def _stranger_in_its_place(step: Step, run: SavedRun) -> Place | None:
    found = run.pairing.pairs.get(step.follows) if step.follows else None
    saved = found.records[-1].after if found else None
    if saved and saved in run.pairing.strangers and has_content(saved.turn.parts):
        return saved.turn.place
    return None


def _is_offshoot(step: Step, run: SavedRun) -> bool:
    """A call that quotes the conversation under another system prompt and with other tools."""
    parent = step.follows
    if not parent or step.prompt.continues or run.turns_after(step):
        return False
    return step.prompt.system != parent.prompt.system and step.prompt.tools != parent.prompt.tools


def _may_borrow_the_conversation(step: Step, run: SavedRun) -> bool:
    """Whether a call may be a request for a summary or a suggestion, which no profile can tell us.

    Such a call adds a question to the conversation, and nothing goes on from its reply. Neither
    is saved, though the agent saves the user's questions.
    """
    if run.copy.agent or not step.follows or step.followers or not step.asked:
        return False
    askers = run.askers[run.unanswered_in[step]] if step in run.unanswered_in else []
    is_its_own_question = askers and not any(each in run.pairing.pairs for each in askers)
    if is_its_own_question or tool_calls(step.parts):
        return False
    return run.saves_questions


def _belongs(step: Step, run: SavedRun) -> bool:
    """Whether the files show that this call's conversation is one that they should hold."""
    if step.first in run.conversations:
        return True
    if any(
        call.id and is_unique(call.id) and call.id in run.result_ids
        for call in tool_calls(step.parts)
    ):
        return True
    if step.thread and run.has_reader:
        if step.thread in run.unanswered_threads:
            return True
    elif _has_saved_question(step, run) or _has_saved_question(step.first, run):
        return True
    return _was_asked_again(step, run)


def _has_saved_question(step: Step, run: SavedRun) -> bool:
    """A call for a title quotes the question too. It has no tools, where the real call has some."""
    if step not in run.unanswered_in:
        return False
    if step.prompt.tools:
        return True
    likeliest = run.askers[run.unanswered_in[step]][0]
    if likeliest.first is step.first:
        return True
    return not likeliest.prompt.tools and len(likeliest.asked) == len(step.asked)


def _was_asked_again(step: Step, run: SavedRun) -> bool:
    """The question was saved before this call, and the saved answer is that of a later one."""
    for other in run.paired_at.get(step.position, ()):
        question = run.pairing.pairs[other].records[0].question
        if other.prompt.system == step.prompt.system and question and question.time:
            ended = step.exchange.ended or math.inf
            if question.time <= step.exchange.started and ended <= other.exchange.started:
                return True
    return False


def _lost(step: Step, run: SavedRun, variant: str, place: Place) -> Fact:
    cause = Cause("turn-never-saved", variant) if step.whole else Cause("interrupted", "reply")
    if step.stopped_by_client:
        cause = Cause("interrupted", "by-client")
    said = [text for part in step.parts if not isinstance(part, Opaque) if (text := content(part))]
    evidence = Evidence.of_missing(hide(said[0])) if said else None
    values = {"agent": run.name}
    return Fact(
        step, "loss", "reply", run.copy.where, "reply-unsaved", values, (cause,),
        evidence=evidence, place=place,
    )  # fmt: skip
