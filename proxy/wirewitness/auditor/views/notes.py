"""This module notes what else went wrong, or is worth knowing, where nothing was lost."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from wirewitness.agents.transcript import Place, Turn
from wirewitness.auditor.facts import Fact, note
from wirewitness.auditor.views import cuts
from wirewitness.auditor.views.saved_run import SavedRun
from wirewitness.capture.exchange import About
from wirewitness.conversation import Step
from wirewitness.conversation.signs import (
    DISTINCTIVE,
    answer_of,
    has_content,
    leaves,
    parts_of,
    tool_calls,
)
from wirewitness.model import Opaque, Prompt, Text, Thinking, text_of, thinking_of

# Text takes a token for about four characters, and deeply indented code for up to eight.
MOST_CHARACTERS_PER_TOKEN = 10
# A shorter prompt fits into any model's context, so that a low count has some other reason.
SMALLEST_CONTEXT = 4000

_NO_REASONING = re.compile(r"gpt-(3|4)|claude-3-(5|haiku|opus|sonnet)|gemini-(1|2\.0-flash$)")
_RELEASE = re.compile(
    r"\d{4}-\d\d-\d\d|\d\d-\d\d(\d\d)?$|\d{3,}(?![\db])|v\d+:\d+|latest|preview|exp\b"
)
# What hosts put around a model's name: a region and a maker, a route, a size of context.
_HOSTS_OWN = re.compile(
    r"^(\w+\.){1,2}(?=[a-z]+\d*-)|:(free|nitro|floor|online|exacto|thinking)$|\[\w+\]$"
)


def notes_on_calls(steps: Sequence[Step], unsaved: Collection[Step]) -> Iterator[Fact]:
    """Yield the notes that the wire alone gives.

    `unsaved` are the lost replies: a hang-up on one of those was no mere cancellation.
    """
    thinks = any(thinking_of(step.parts) for step in steps)
    for step in steps:
        for fact in _notes_on_call(step, step in unsaved):
            # A model that thinks in other calls simply saw no need to in this one.
            is_usual = thinks and fact.topic == "no-thinking"
            yield replace(fact, severity="benign") if is_usual else fact


def _notes_on_call(step: Step, unsaved: bool) -> Iterator[Fact]:
    if step.side:
        return
    if step.whole and not step.upstream:
        yield from _what_the_provider_did(step)
    if step.serves:
        return
    if step.reply.dropped_thinking:
        reasons = ", ".join(step.reply.dropped_thinking)
        yield Fact(step, "note", "thinking", "next_request", "thinking-dropped", {"why": reasons})
    if _repeats_input(step):
        yield note(step, "input-repeated", "input", "request", "input-repeated")
    if size := _dropped_system(step):
        yield note(step, "setting-ignored", "request", "request", "system-left-out", was=size)
    if step.outcome == "error" and not step.retried_by and not _recovers(step):
        yield note(step, "provider-error", "reply", "request", "refused")
    elif step.retried_by and not step.stopped_by_client:
        yield Fact(step, "benign", "reply", "disk", "retried", {"retry": step.retried_by.number})
    elif step.whole:
        yield from _what_the_reply_lacks(step)
    elif step.stopped_by_client:
        if not unsaved:
            yield note(step, "cancelled", "reply", "disk", "cancelled")
    elif step.outcome != "in_flight":
        yield Fact(step, "note", "reply", "disk", "failed")


def _recovers(step: Step) -> bool:
    """Tell whether the agent got past a refusal by compacting the history and asking again."""
    siblings = step.follows.followers if step.follows else []
    return any(each.previous is step and each.summary and each.whole for each in siblings)


def _what_the_provider_did(step: Step) -> Iterator[Fact]:
    prompt, reply = step.prompt, step.reply
    values: dict[str, object]
    if prompt.model and reply.model and is_other_model(prompt.model, reply.model):
        values = {"asked": prompt.model, "answered": reply.model}
        yield note(step, "model-differs", "reply", "request", "model-differs", **values)
    tokens, size = reply.usage.prompt_tokens, step.characters
    if tokens and size > max(SMALLEST_CONTEXT, tokens * MOST_CHARACTERS_PER_TOKEN):
        values = {"characters": step.characters, "counted": tokens}
        yield note(step, "prompt-cut", "request", "request", "prompt-cut", **values)
    if prompt.thinking_mode == "off" and (thinking := thinking_of(step.parts).strip()):
        values = {"size": len(thinking)}
        yield note(step, "setting-ignored", "request", "request", "thought-anyway", **values)
    output = reply.usage.output or 0
    # Some providers don't count reasoning against the limit.
    if prompt.max_tokens and output - (reply.usage.reasoning or 0) > prompt.max_tokens:
        values = {"limit": prompt.max_tokens, "output": output}
        yield note(step, "setting-ignored", "request", "request", "limit-ignored", **values)


def is_other_model(asked: str, answered: str) -> bool:
    """Tell whether two names are of different models, ignoring dates, prefixes and word order."""
    (words, version), (other_words, other_version) = _name_parts(asked), _name_parts(answered)
    if asked.endswith(("auto", "default")):
        return False  # The choice is left to the host.
    if asked.endswith("latest"):
        return not words <= other_words or version != other_version[: len(version)]
    return (words, version) != (other_words, other_version)


def _name_parts(model: str) -> tuple[set[str], list[str]]:
    """Return the words of a name, and its numbers in order. Version 4.0 is version 4."""
    name = model.lower().rpartition("/")[2].partition("@")[0]
    name = _RELEASE.sub("", _HOSTS_OWN.sub("", name))
    if "claude" in name:  # Clouds number their own releases of it.
        name = re.sub(r"-v\d+$", "", name)
    numbers = [number for number in re.findall(r"\d+", name) if number != "0"]
    return set(re.findall(r"[a-z]+", name)), numbers


def thinking_budget(prompt: Prompt) -> str | None:
    """Return the number of tokens that a request allows for thinking."""
    return next((text for text in leaves(dict(prompt.thinking)) if text.isdigit()), None)


def _repeats_input(step: Step) -> bool:
    """Tell whether a request has the same text twice in a row. Reminders in tags may repeat."""
    if step.previous and not (step.previous.whole and has_content(step.previous.parts)):
        return False  # The user asked again.
    messages = [message for message in step.prompt.messages if message.role == "user"]
    texts = [text_of(message.parts).strip() for message in messages]
    blocks = [part.text.strip() for part in parts_of(messages) if isinstance(part, Text)]
    blocks = [text for text in blocks if not text.startswith("<")]
    return any(one and one == other for one, other in [*pairwise(texts), *pairwise(blocks)])


def _dropped_system(step: Step) -> int:
    """Return the size of the last request's system prompt if this one goes on without it, or 0."""
    before = step.previous.prompt.system.strip() if step.previous else ""
    if not before or step.prompt.system or step.prompt.continues:
        return 0
    elsewhere = [*step.added_texts, text_of(step.opening)]
    return 0 if any(cuts.holds(text, before) for text in elsewhere) else len(before)


def _what_the_reply_lacks(step: Step) -> Iterator[Fact]:
    reply, limit = step.reply, step.prompt.max_tokens
    if reply.out_of_tokens:
        yield note(step, "token-limit", "reply", "disk", "token-limit")
    elif limit and reply.usage.output == limit:
        broken = any(call.arguments is None for call in tool_calls(step.parts))
        topic = "token-limit-in-call" if broken else "token-limit-unsaid"
        yield note(step, "token-limit", "reply", "disk", topic, limit=limit, stop=reply.stop_reason)
    if not has_content(step.parts):
        yield Fact(step, "note", "reply", "disk", "empty")
        return
    if why := _about_thinking(step):
        values = {"billed_tokens": reply.usage.reasoning, "size": len(thinking_of(step.parts))}
        yield Fact(step, "note", "thinking", "disk", why, values)
    # A tool call with no word before it is usual. It surprises where thinking blocks frame a gap.
    blocks = sum(isinstance(part, Thinking) for part in step.parts)
    if not answer_of(step.parts).strip() and (not tool_calls(step.parts) or blocks > 1):
        yield Fact(step, "note", "text", "disk", "no-text")


def _about_thinking(step: Step) -> str | None:
    """Name the reason why there is little or no readable thinking on the wire."""
    thoughts = [part for part in step.parts if isinstance(part, Thinking) and part.text]
    if thoughts:
        return "thinking-summary" if all(part.summary for part in thoughts) else None
    if payloads := [part for part in step.parts if isinstance(part, Opaque)]:
        return "thinking-signed" if all(p.signature for p in payloads) else "thinking-encrypted"
    if step.reply.usage.reasoning:
        return "thinking-billed"
    if any(part.kind == "unknown" for part in step.parts):
        return None
    if step.prompt.thinking_mode == "off":
        return "thinking-off"
    return "no-reasoning-model" if _NO_REASONING.search(step.model) else "no-thinking"


def notes_on_capture(steps: Sequence[Step], about: About) -> Iterator[Fact]:
    """Yield notes on unread traffic. They concern no one call, and are filed under the first."""
    for first in steps[:1]:
        for url, requests in about.unread.items():
            yield note(
                first, "unread-calls", "request", "request", "unread", url=url, requests=requests
            )
        for host, why in about.unopened.items():
            yield note(
                first, "unread-calls", "request", "request", "unopened-tunnel", host=host, why=why
            )


def notes_on_saved(run: SavedRun) -> Iterator[Fact]:
    """Compare the settings and token counts in the transcript with those on the wire."""
    for step, (records, _) in run.pairing.pairs.items():
        if step.side or not step.whole:
            continue
        turn = records[-1].turn
        facts = list(_saved_effort(step, turn))
        if len(records) == 1:
            facts += _saved_usage(step, turn)
        # A known agent has a system prompt of its own, and may save only additions to it.
        is_custom = not run.has_reader or not step.prompt.system
        if is_custom and not records[0].before and not step.follows:
            facts += _saved_system(step, records[0].thread.turns[: records[0].index])
        yield from (replace(fact, place=fact.place or turn.place) for fact in facts)
    for line in run.damaged[:1]:
        before = (s for s in run.pairing.pairs if _is_before(run.turns_of(s)[0], line.place))
        step = max(before, key=lambda each: each.number, default=run.steps[0])
        values = {"place": line.place, "lines": len(run.damaged)}
        fact = note(step, "damaged-record", "reply", run.copy.where, "damaged-record", **values)
        yield replace(fact, place=line.place)


def _is_before(turn: Turn, place: Place) -> bool:
    return turn.place.path == place.path and (turn.place.line or 0) <= (place.line or 0)


def _saved_usage(step: Step, turn: Turn) -> Iterator[Fact]:
    """Note a saved token count that is wrong, with or without reasoning and the cache."""
    real, saved = step.reply.usage, turn.usage
    output, whole, cached = real.output or 0, real.prompt_tokens or 0, real.cache_read or 0
    reasoning = real.reasoning or saved.reasoning or 0
    outputs = None, output, real.output_tokens, output - reasoning
    inputs = (
        None,
        whole,
        real.input_tokens,
        whole - cached,
        whole - cached - (real.cache_write or 0),
    )
    if output and saved.output not in outputs:
        values = {"kind": "output", "real": output, "saved": saved.output}
    elif whole and saved.input not in inputs:
        values = {"kind": "input", "real": whole, "saved": saved.input}
    else:
        return
    yield note(step, "usage-differs", "reply", "disk", "usage-saved", **values)


def _saved_effort(step: Step, turn: Turn) -> Iterator[Fact]:
    prompt, saved = step.prompt, (turn.effort or "").lower()
    if saved in ("", "default", "auto") or saved == prompt.effort:
        return
    if saved in ("off", "none"):
        ignored = prompt.thinking_mode == "on"
    else:  # A level may be sent as a budget of tokens.
        is_excused = thinking_budget(prompt) or _NO_REASONING.search(step.model)
        ignored = bool(prompt.effort) or not is_excused
    if ignored:
        values = {"saved": saved}
        yield note(step, "setting-ignored", "request", "request", "effort-unsent", **values)


def _saved_system(step: Step, turns: Sequence[Turn]) -> Iterator[Fact]:
    """Note a saved system prompt of which no trace is sent. Agents rebuild it for each request."""
    saved = [turn for turn in turns if turn.role == "system" and text_of(turn.parts).strip()]
    if not saved or step.prompt.continues:
        return
    sent = "\n".join(step.added_texts)
    lines = [line.strip() for turn in saved for line in text_of(turn.parts).splitlines()]
    ends = [end for line in lines if line for end in (line[:DISTINCTIVE], line[-DISTINCTIVE:])]
    if not any(end in sent for end in ends):
        topic = "system-replaced" if step.prompt.system else "system-unsent"
        size = len(text_of(saved[0].parts).strip())
        fact = note(step, "setting-ignored", "request", "request", topic, saved=size)
        yield replace(fact, place=saved[0].place)
