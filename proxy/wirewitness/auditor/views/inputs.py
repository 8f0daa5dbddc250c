"""This module checks that the user's saved words and the tools' saved results reached the model.

The turns between two saved replies are owed to the request that drew the second one, or to a
failed attempt before it. Text that is only in the request is the agent's own, and proves nothing.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from wirewitness.agents.transcript import Turn
from wirewitness.auditor.facts import Fact, note
from wirewitness.auditor.pairing import SavedReply
from wirewitness.auditor.scope import SavedThread
from wirewitness.auditor.views import cuts
from wirewitness.auditor.views.saved_run import SavedRun
from wirewitness.conversation import Step
from wirewitness.conversation.signs import (
    DISTINCTIVE,
    contents,
    has_content,
    is_unique,
    parts_of,
    texts_in,
    tool_results,
)
from wirewitness.model import Media, Part, Text, ToolResult, text_of

_IN_TAGS = re.compile(r"<([\w-]+)[^<>]*>(.*)</\1>", re.DOTALL)
_LOCAL_COMMAND = re.compile(r"[/!][\w:-]+(\s|$)")


@dataclass(frozen=True)
class Delivery:
    """This is what the model was given for one saved reply, and in which requests."""

    steps: Sequence[Step]  # In order; the last is the one that got the reply.
    wrappers: "_Wrappers"

    @cached_property
    def parts(self) -> list[tuple[Step, Part]]:
        return [(step, part) for step in self.steps for part in _new_parts(step)]

    @cached_property
    def texts(self) -> list[str]:
        return [text for _, part in self.parts for text in texts_in(part)]

    @cached_property
    def results(self) -> list[tuple[Step, ToolResult]]:
        return [(step, part) for step, part in self.parts if isinstance(part, ToolResult)]

    @cached_property
    def files(self) -> int:
        return max(sum(isinstance(p, Media) for p in _new_parts(step)) for step in self.steps)


def _new_parts(step: Step) -> list[Part]:
    """Return what follows the last reply, and what the request has put in further back."""
    inputs = step.inputs
    known = set(map(id, inputs))
    return [*inputs, *(part for part in parts_of(step.changes.added) if id(part) not in known)]


class _Wrappers:
    """This learns the words that an agent puts around its tools' results, such as "Result: ".

    It learns them from the results that arrived whole. Around a result that was cut, they must not
    be mistaken for a notice of the cut.
    """

    def __init__(self, run: SavedRun) -> None:
        self._run = run

    def take_off(self, sent: str, saved: str) -> str:
        start = sent.find(saved.strip()[:DISTINCTIVE])
        after = self._known.get(sent[:start].strip()) if start >= 0 else None
        return sent if after is None else sent[start:].rstrip().removesuffix(after)

    @cached_property
    def _known(self) -> dict[str, str]:
        """Map the words that come before a result to those that come after it."""
        known = {}
        for step, turns in _owed(self._run):
            sent = {result.id: result.text for result in tool_results(step.inputs)}
            for saved in tool_results(part for turn in turns for part in turn.parts):
                if text := saved.text.strip():
                    before, whole, after = sent.get(saved.id, "").partition(text)
                    if whole and before.strip():
                        known[before.strip()] = cuts.without_reminders(after).strip()
        return known


def check_inputs(run: SavedRun) -> Iterator[Fact]:
    wrappers = _Wrappers(run)
    for step, turns in _owed(run):
        attempts = _attempts(step, run)
        if attempts[0].prompt.continues and not attempts[0].follows:
            turns = _from_the_last_question(turns)
        yield from _check(turns, Delivery(attempts, wrappers), run)
    for step, pair in run.pairing.pairs.items():
        first = _attempts(step, run)[0]
        if first.earlier_replies and run.copy.where == "disk":
            yield from _check_resumed(first, pair.records[0], run)
    yield from _check_typed(run)


def count_inputs(run: SavedRun) -> tuple[int, int]:
    """Count the user's turns, and the results, that were followed into a request."""
    turns = [turn for _, owed in _owed(run) for turn in owed]
    prompts = sum(turn.role == "user" and not turn.subagent for turn in turns)
    return prompts, sum(len(tool_results(turn.parts)) for turn in turns)


def _owed(run: SavedRun) -> Iterator[tuple[Step, list[Turn]]]:
    """Yield each paired call, with the saved inputs that its request should have had.

    Event streams are skipped, as they may shorten inputs. So is prose, which doesn't show where an
    input ends.
    """
    pairs = run.pairing.pairs
    step_at = {(pair.records[0].thread, pair.records[0].index): s for s, pair in pairs.items()}
    for thread in run.copy.threads:
        if run.copy.where == "disk" and not thread.transcript.prose:
            yield from _owed_in(thread, step_at)


def _owed_in(
    thread: SavedThread, step_at: dict[tuple[SavedThread, int], Step]
) -> Iterator[tuple[Step, list[Turn]]]:
    """Yield each paired call of one thread, with the inputs that were saved for it."""
    waiting: list[Turn] = []
    for index, turn in enumerate(thread.turns):
        if (step := step_at.get((thread, index))) and not step.side:
            yield step, [each for each in waiting if turn.undone or not each.undone]
            waiting = []
        elif turn.role in ("user", "tool"):
            waiting.append(turn)
        elif turn.event == "cancellation" or turn.failed:
            waiting = [each for each in waiting if each.role == "tool"]
        elif turn.event or (turn.role == "assistant" and has_content(turn.parts)):
            waiting = []  # They went into a summary, were taken back, or got another reply.


def _from_the_last_question(turns: list[Turn]) -> list[Turn]:
    """Drop the turns before the last question.

    The server holds requests from before the recording, which may have had those turns.
    """
    questions = [at for at, turn in enumerate(turns) if turn.role == "user"]
    return turns[max(questions, default=0) :]


def _attempts(step: Step, run: SavedRun) -> list[Step]:
    """List the requests since the last one that got a saved reply, ending with this one."""
    steps = [step]
    while (previous := steps[-1].previous) and previous not in run.pairing.pairs:
        steps.append(previous)
    return steps[::-1]


def _check(turns: list[Turn], delivery: Delivery, run: SavedRun) -> Iterator[Fact]:
    saved_results = [result for turn in turns for result in tool_results(turn.parts)]
    files_saved = 0
    for turn in turns:
        places = turn.places or [turn.place] * len(turn.parts)
        for part, place in zip(turn.parts, places, strict=True):
            fact = None
            if isinstance(part, ToolResult):
                fact = _check_result(part, saved_results, delivery)
                if fact and _is_caption(turn, fact, delivery, run):
                    fact = replace(fact, severity="benign", topic="input-reworded")
            elif isinstance(part, Text) and turn.role == "user":
                fact = _check_words(part.text, delivery, run)
            elif isinstance(part, Media) and not (part.media_type or "").startswith("text/"):
                files_saved += 1  # Agents scale images, so they are counted and not compared.
                if files_saved > delivery.files:
                    fact = _missing_file(turn, part, delivery)
            if fact:
                yield replace(fact, place=place, values={"agent": run.name, **fact.values})


def _is_caption(turn: Turn, fact: Fact, delivery: Delivery, run: SavedRun) -> bool:
    """Tell whether an unsent text is only the caption of a result that is an image.

    Agents save such words for the screen. In an unknown format we may not recognise the saved
    image.
    """
    has_image = any(isinstance(part, Media) for part in turn.parts)
    may_be_an_image = has_image or not run.has_reader
    return may_be_an_image and delivery.files > 0 and fact.values.get("sent") == 0


def _check_result(
    saved: ToolResult, all_saved: Sequence[ToolResult], delivery: Delivery
) -> Fact | None:
    """Return the fact about a saved result, or None if it arrived whole or cannot be judged."""
    if not saved.text.strip():
        return None
    by_id = [(step, sent) for step, sent in delivery.results if saved.id and sent.id == saved.id]
    if any(cuts.holds(sent.text, saved.text) for _, sent in by_id):
        return None
    # An agent may make up its ids anew, and a long or rich result may go in a message of its own.
    if any(cuts.holds(text, saved.text) for text in delivery.texts):
        return None
    last, others = delivery.steps[-1], [other for other in all_saved if other is not saved]
    if found := by_id or _unclaimed(saved, others, delivery):
        step, sent = found[0]
        if _has_anothers_text(sent, others):
            return _never_sent(step, "tool_result", saved.text)
        text = delivery.wrappers.take_off(sent.text, saved.text)
        return _arrived(step, "tool_result", text, saved.text, tool=saved.name or sent.name)
    if last.orphans or last.changes.dropped:
        return None  # The orphaned call or the dropped turn is the finding.
    if last.asked and not tool_results(last.inputs):  # Results go as the user's words.
        begun = _text_with_an_end_of(saved.text.strip(), delivery)
        return _arrived(last, "tool_result", begun, saved.text, tool=saved.name) if begun else None
    return _never_sent(last, "tool_result", saved.text)


def _unclaimed(
    saved: ToolResult, others: Sequence[ToolResult], delivery: Delivery
) -> list[tuple[Step, ToolResult]]:
    """List the last request's results that match no other saved one, the most alike first."""
    found = [
        (step, sent)
        for step, sent in delivery.results
        if step is delivery.steps[-1] and not any(_is_same(sent, other) for other in others)
    ]
    return sorted(found, key=lambda pair: not saved.text.startswith(pair[1].text[:DISTINCTIVE]))


def _is_same(sent: ToolResult, saved: ToolResult) -> bool:
    if sent.id and sent.id == saved.id:
        return True
    return cuts.holds(sent.text, saved.text) and cuts.holds(saved.text, sent.text)


def _has_anothers_text(sent: ToolResult, others: Sequence[ToolResult]) -> bool:
    """Tell whether another call's result was sent in this one's place, which is no notice."""
    return len(sent.text) >= DISTINCTIVE and any(sent.text == other.text for other in others)


def _text_with_an_end_of(words: str, delivery: Delivery) -> str | None:
    """Return what was sent from where the words begin, or else the text in which they end."""
    if len(words) < DISTINCTIVE:
        return None  # A piece of so few words would be found anywhere.
    for text in delivery.texts:
        if (start := text.find(words[:DISTINCTIVE])) >= 0:
            return text[start:]
        if words[-DISTINCTIVE:] in text or (text.strip() and words.startswith(text.strip())):
            return text
    return None


def _check_words(words: str, delivery: Delivery, run: SavedRun) -> Fact | None:
    """Return the fact about the user's words, or None if they arrived whole.

    We try each place where they may have gone whole, and only then look for a piece of them.
    """
    step = delivery.steps[-1]
    # No reader has taken the agent's own tags off, and they may be for the file alone.
    wrapped = None if run.has_reader else _IN_TAGS.fullmatch(words.strip())
    if wrapped:
        words = wrapped[2]
    if not words.strip() or any(_has_words(text, words) for text in delivery.texts):
        return None
    if _LOCAL_COMMAND.match(words) or _has_words(step.prompt.system, words):
        return None
    if any(_has_words(text, words) for text in _said_later(step)):
        return None
    if any(_has_words(other.asked, words) for other in _rewording_calls(step, run)):
        return None
    words = words.strip()
    if begun := _text_with_an_end_of(words, delivery):
        return _arrived(step, "input", begun, words)
    if wrapped and not run.name:
        return None  # In an unknown format, it may as well be a note that the agent made.
    return _never_sent(step, "input", words)


def _has_words(text: str, words: str) -> bool:
    """Tell whether a text has the words. A short answer such as "no" has to stand as a word."""
    words = words.strip()
    if len(words) < DISTINCTIVE and words.isascii() and words in text:
        return re.search(rf"(?<![A-Za-z0-9]){re.escape(words)}(?![A-Za-z0-9])", text) is not None
    return cuts.holds(text, words)


def _said_later(step: Step) -> Iterator[str]:
    """Yield the texts that are sent in the rest of the running tool loop, and just after it.

    A message that is typed while the agent is busy may wait until the loop is over.
    """
    busy = bool(tool_results(step.inputs))
    while busy and step.followers:
        step = step.followers[0]
        yield from (text for part in step.inputs for text in texts_in(part))
        busy = bool(tool_results(step.inputs))


def _rewording_calls(step: Step, run: SavedRun) -> Iterator[Step]:
    """Yield the unsaved calls just before this one whose answers it quotes.

    An app may have the question reworded by such a call, and send only the result.
    """
    for other in run.steps_before(step):
        if other in run.pairing.pairs:
            return
        if not other.side and text_of(other.parts).strip() in step.asked:
            yield other


def _arrived(step: Step, part: str, sent: str, saved: str, **values: object) -> Fact | None:
    values |= {"saved": len(saved), "sent": len(sent)}
    match cuts.arrival(sent, saved):
        case "cut" | "garbled" as how:
            fact = Fact(step, "loss", part, "request", f"input-{how}", values, layer="sending")
        case "announced":
            topic = "input-shortened" if len(sent) < len(saved) else "input-replaced"
            fact = note(step, "context-edited", part, "request", topic, **values)
        case "reworded":
            fact = Fact(step, "benign", part, "request", "input-reworded", values)
        case "whole":
            return None
    return replace(fact, evidence=cuts.evidence(sent, saved))


def _never_sent(step: Step, part: str, saved: str) -> Fact:
    values = {"saved": len(saved)}
    fact = Fact(step, "loss", part, "request", "input-unsent", values, layer="sending")
    return replace(fact, evidence=cuts.evidence("", saved))


def _missing_file(turn: Turn, file: Media, delivery: Delivery) -> Fact:
    """Make the fact for an unsent file. A notice excuses a tool's image, but never the user's."""
    step, values = delivery.steps[-1], {"type": file.media_type or "a file"}
    if turn.role == "user":
        return Fact(step, "loss", "input", "request", "attachment-unsent", values, layer="sending")
    saved = {
        result.id: cuts.without_reminders(result.text).strip()
        for result in tool_results(turn.parts)
    }
    sent = [result for _, result in delivery.results if result.id in saved]
    sent = sent or [result for _, result in delivery.results]
    if any(cuts.without_reminders(each.text).strip() not in ("", *saved.values()) for each in sent):
        return note(step, "context-edited", "tool_result", "request", "image-replaced", **values)
    return Fact(step, "loss", "tool_result", "request", "image-unsent", values, layer="sending")


def _check_resumed(step: Step, record: SavedReply, run: SavedRun) -> Iterator[Fact]:
    """Check the old inputs in a request that brings a history from before the recording.

    The model has seen their images, which agents then leave out, so only the texts are compared.
    """
    delivery = Delivery([step], _Wrappers(run))
    by_id = {sent.id: sent for _, sent in delivery.results if sent.id and is_unique(sent.id)}
    words_sent = "\n".join(delivery.texts)
    for turn in _old_inputs(step, record):
        facts = [
            _arrived(step, "tool_result", by_id[saved.id].text, saved.text, tool=saved.name)
            for saved in tool_results(turn.parts)
            if saved.id in by_id and turn.parts == (saved,)
        ]
        words = text_of(turn.parts).strip() if turn.role == "user" else ""
        if run.has_reader and words not in words_sent:
            facts.append(_check_words(words, delivery, run))
        for fact in filter(None, facts):
            yield replace(fact, place=turn.place, values={"agent": run.name, **fact.values})


def _old_inputs(step: Step, record: SavedReply) -> list[Turn]:
    """Return the saved inputs, since the last compaction, whose replies the request has."""
    owed: list[Turn] = []
    waiting: list[Turn] = []
    for turn in [*record.thread.earlier, *record.thread.turns[: record.index]]:
        if turn.role in ("user", "tool") and not turn.undone:
            waiting.append(turn)
        elif turn.event == "compaction":
            owed, waiting = [], []
        elif turn.role == "assistant" or turn.event:
            said = [sign for sign in contents(turn.parts) if len(sign[1]) >= DISTINCTIVE]
            if turn.role == "assistant" and not step.earlier_replies.isdisjoint(said):
                owed += waiting
            waiting = []
    return owed


def _check_typed(run: SavedRun) -> Iterator[Fact]:
    """Find words that another record shows the user typed, and that were sent but not saved."""
    typed = [record for transcript in run.copy.transcripts for record in transcript.typed]
    if not typed:
        return
    turns = (turn for each in run.copy.transcripts for turn in each.turns)
    saved = {text_of(turn.parts).strip() for turn in turns if turn.role in ("user", "meta")}
    for record in typed:
        words = record.strings[0].strip()
        if words in saved or _LOCAL_COMMAND.match(words) or any(words in text for text in saved):
            continue
        if step := next((s for s in run.pairing.pairs if _has_words(s.asked, words)), None):
            values = {"agent": run.name, "sent": len(words)}
            fact = Fact(step, "loss", "input", "disk", "input-unsaved", values, layer="saving")
            yield replace(fact, evidence=cuts.evidence(words, ""), place=record.place)
