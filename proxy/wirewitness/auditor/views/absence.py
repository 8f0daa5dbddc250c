"""This module judges a reply that has no saved turn of its own.

Such a reply is lost only if the files show that it belongs there. We first look for something that
accounts for its absence: it is saved inside another turn, was cancelled, or is a side call. Then we
look for a reason to doubt, such as a damaged line or an agent that is still running, which leaves
the call unchecked. What remains is a loss.
"""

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
    """Return the fact about an unsaved reply, or the reason to set its call aside."""
    shown = [part for part in step.parts if not run.hides(part)]
    if not has_content(shown):
        return Aside("unchecked", "reply-not-shown")
    if place := _shared_record(step, run):
        return Fact(step, "benign", "reply", run.copy.where, "shared-record", place=place)
    if step.stopped_by_client and _was_cancelled(step, run):
        return Aside("cancelled", "cancelled")
    if _is_saved_as_title_or_summary(step, run):
        return Aside("side", "kept-apart")
    if _looks_like_side_call(step, run):
        return Aside("side", "errand")
    if place := _torn_line(step, run):
        return _lost(step, run, "torn", place)
    if doubt := run.unknown_record_with(shown) or run.damage_near(step):
        return doubt
    if run.may_yet_write(step):
        return Aside("pending", "still-running")
    if place := _other_reply_in_its_place(step, run):
        return Aside("unchecked", "another-reply", {"place": place})
    if _is_offshoot(step, run) or _may_be_unmarked_side_call(step, run):
        return Aside("unchecked", "offshoot")
    if not _belongs(step, run):
        return Aside("unchecked", "no-subagent" if step.subagent else "no-conversation")
    before = run.turns_of(step.follows)
    return _lost(step, run, "", before[-1].place if before else Place(run.copy.transcripts[0].path))


def _shared_record(step: Step, run: SavedRun) -> Place | None:
    """Find a neighbour's turn that holds this reply too.

    After an unfinished reply some agents ask for the rest, and save both texts as one.
    """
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
    """Tell whether a hang-up was a cancellation.

    An agent that is killed also hangs up, but it sends nothing more and leaves no marker.
    """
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


def _is_saved_as_title_or_summary(step: Step, run: SavedRun) -> bool:
    """Tell whether the answer is saved as a title or a summary, which shows a side call."""
    answer = answer_of(step.parts).strip()
    if answer and answer in run.summaries:
        return True
    if step.followers or not run.conversations:
        return False
    return step.reply.id in run.side_answers or (bool(answer) and answer in run.side_answers)


def _looks_like_side_call(step: Step, run: SavedRun) -> bool:
    """Tell whether a call has the shape of a side call, such as one for a title.

    It stands alone, has no tools and a system prompt of its own, and quotes a question to which
    another call gave the saved answer.
    """
    if step.follows or step.followers or step.prompt.tools or not step.prompt.system:
        return False
    return step.prompt.system not in run.system_prompts and run.quotes_an_answered_question(step)


def _torn_line(step: Step, run: SavedRun) -> Place | None:
    """Find a half-written line that begins this reply, and has the next reply after it.

    At the end of a file such a line proves nothing, since our copy may just be cut short.
    """
    if not run.turns_after(step):
        return None
    signs = [step.reply.id or "", *(content(part).strip()[:DISTINCTIVE] for part in step.parts)]
    for line in run.damaged_lines_near(step):
        if line.place.line and any(is_unique(sign) and sign in line.strings[0] for sign in signs):
            return line.place
    return None


def _other_reply_in_its_place(step: Step, run: SavedRun) -> Place | None:
    """Find a saved reply that belongs to no call, and stands where this one should."""
    found = run.pairing.pairs.get(step.follows) if step.follows else None
    saved = found.records[-1].after if found else None
    if saved and saved in run.pairing.strangers and has_content(saved.turn.parts):
        return saved.turn.place
    return None


def _is_offshoot(step: Step, run: SavedRun) -> bool:
    """Tell whether a call quotes the conversation under another system prompt and other tools."""
    parent = step.follows
    if not parent or step.prompt.continues or run.turns_after(step):
        return False
    return step.prompt.system != parent.prompt.system and step.prompt.tools != parent.prompt.tools


def _may_be_unmarked_side_call(step: Step, run: SavedRun) -> bool:
    """Tell whether an agent with no profile may be asking for a summary or a suggestion.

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
    """Tell whether the files show that they should hold this call's conversation."""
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
    """Tell whether a saved question that got no saved reply is this call's.

    A call for a title quotes the question too, but it has no tools where the real call has some.
    """
    if step not in run.unanswered_in:
        return False
    if step.prompt.tools:
        return True
    likeliest = run.askers[run.unanswered_in[step]][0]
    if likeliest.first is step.first:
        return True
    return not likeliest.prompt.tools and len(likeliest.asked) == len(step.asked)


def _was_asked_again(step: Step, run: SavedRun) -> bool:
    """Tell whether the question was saved before this call, but with a later call's answer."""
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
