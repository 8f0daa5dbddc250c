"""Real runs whose requests are damaged here: each gets that loss, at that call."""

import json
import random
from dataclasses import replace
from functools import cache
from itertools import groupby

import pytest

import wirewitness
from tests.support import NO_CORPUS, corpus_files
from wirewitness import agents
from wirewitness.basics import jsonio
from wirewitness.capture.exchange import About
from wirewitness.capture.store import Writer
from wirewitness.conversation.signs import tool_results
from wirewitness.model import Media, text_of

RUNS = [*corpus_files("agents/*/truth.json"), *corpus_files("cases/long/*/truth.json")]
NOTICE = " [the rest is left out]"


def transcript_of(truth):
    return truth.parent / json.loads(truth.read_text())["transcript"]


@cache
def undamaged(truth):
    """The audit, the steps whose replies are saved in a file, and all the saved turns."""
    audit = wirewitness.audit(truth.parent / "wire.har", transcript_of(truth))
    files = [t for t in agents.read_transcripts([transcript_of(truth)]) if t.view == "disk"]
    steps = [step for step in audit.steps if files and audit.saved.get(step.number)]
    steps = [step for step in steps if step.whole and not step.is_retry]
    return audit, steps, [turn for transcript in files for turn in transcript.turns]


def replaced(value, old, new):
    if isinstance(value, dict):
        return {key: replaced(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [replaced(item, old, new) for item in value]
    return value.replace(old, new) if isinstance(value, str) else value


def without_blocks(value, data):
    """The value without the innermost list items that hold this text."""
    if isinstance(value, dict):
        return {key: without_blocks(item, data) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    items = (without_blocks(item, data) for item in value)
    return [item for item in items if data not in json.dumps(item)]


def new_findings(truth, folder, step, damage):
    """What the audit gains when every request of a conversation is damaged from a step on."""
    audit = undamaged(truth)[0]
    later = {each.number for each in audit.steps[step.number - 1 :] if each.first is step.first}
    with Writer(folder / "capture", About()) as writer:
        for call in wirewitness.open(truth.parent / "wire.har"):
            body = jsonio.dumps(damage(call)) if call.number in later else call.request_body
            writer.add(replace(call.exchange, request=body))
    damaged = wirewitness.audit(folder / "capture", transcript_of(truth))

    def keys(findings):
        return {(each.call, each.part, each.where, each.cause) for each in findings}

    return keys(damaged.losses) - keys(audit.losses), keys(damaged.notes) - keys(audit.notes)


def chosen(candidates, truth):
    """One place to damage. A run that has none has nothing to show here."""
    return random.Random(truth.parent.name).sample(candidates, min(1, len(candidates)))


def in_request(truth, step, text):
    request = wirewitness.open(truth.parent / "wire.har").call(step.number).request
    return replaced(request, text, "") != request


def results_of(truth):
    _, steps, turns = undamaged(truth)
    saved = {result.text for turn in turns for result in tool_results(turn.parts)}
    sent = [(step, result.text) for step in steps for result in tool_results(step.inputs)]
    return [(step, text) for step, text in sent if len(text) > 50 and text in saved]


def prompts_of(truth):
    _, steps, turns = undamaged(truth)
    saved = [text_of(turn.parts).strip() for turn in turns if turn.role == "user"]
    unique = [words for words in saved if saved.count(words) == 1]
    return [(step, words) for step in steps for words in unique if words and words in step.asked]


def images_of(truth):
    _, steps, turns = undamaged(truth)
    saved = {part.data for turn in turns for part in turn.parts if isinstance(part, Media)}
    sent = [(step, part) for step in steps for part in step.inputs if isinstance(part, Media)]
    return [(step, part.data) for step, part in sent if part.data in saved]


def answers_of(truth):
    """Steps that send an earlier, finished answer back again, and that answer."""
    return [
        (step, text_of(earlier.parts).strip())
        for step in undamaged(truth)[1]
        if step.follows and step.previous is step.follows and not step.prompt.continues
        if not step.changes.dropped and (earlier := step.follows.follows)
        if earlier.whole and earlier.first is step.first and not step.follows.summary
        if text_of(earlier.parts).strip() and all(p.kind != "tool_call" for p in earlier.parts)
    ]


@pytest.mark.parametrize("truth", RUNS)
def test_each_kind_of_damage_is_found_at_its_call(truth, tmp_path):
    def check(name, step, damage, part):
        losses, _ = new_findings(truth, tmp_path / name, step, damage)
        assert losses == {(step.number, part, "request", None)}, name

    for step, text in chosen(results_of(truth), truth):
        half = text[: len(text) // 2]
        if in_request(truth, step, text):
            check("cut", step, lambda c, a=text, b=half: replaced(c.request, a, b), "tool_result")
            losses, notes = new_findings(
                truth, tmp_path, step, lambda c, a=text, b=half: replaced(c.request, a, b + NOTICE)
            )
            assert not losses
            assert (step.number, "tool_result", "request", "context-edited") in notes
    for step, words in chosen(prompts_of(truth), truth):
        check("words", step, lambda c, words=words: replaced(c.request, words, ""), "input")
    for step, data in chosen(images_of(truth), truth):
        check("image", step, lambda c, data=data: without_blocks(c.request, data), "tool_result")
    for step, answer in chosen(answers_of(truth), truth):
        check("turn", step, lambda c, answer=answer: without_answer(c, answer), "history")


def without_answer(call, answer):
    """In some APIs a reply is several items, which go together."""
    items, message = call.dialect.items(call.request), call.dialect.message
    runs = [list(run) for _, run in groupby(items, lambda item: message(item).role)]
    texts = ["".join(text_of(message(item).parts) for item in run).strip() for run in runs]
    call.request[call.dialect.history] = [
        item for run, text in zip(runs, texts, strict=True) if text != answer for item in run
    ]
    return call.request


@pytest.mark.parametrize("candidates", [results_of, prompts_of, images_of, answers_of])
def test_the_corpus_has_places_for_each_kind_of_damage(candidates):
    truths = [run.values[0] for run in RUNS]
    if None in truths:
        pytest.skip(NO_CORPUS)
    assert sum(bool(candidates(truth)) for truth in truths) >= 3


@pytest.mark.parametrize("truth", RUNS)
def test_a_recording_that_begins_at_any_call_gains_no_loss(truth, tmp_path):
    """A HAR file doesn't say when its recording began, and a capture of ours does."""
    known = {(each.call, each.part, each.where) for each in undamaged(truth)[0].losses}
    exchanges = [call.exchange for call in wirewitness.open(truth.parent / "wire.har")]
    for skipped in range(1, len(exchanges)):
        for started in (None, exchanges[skipped].started - 0.001):
            capture = tmp_path / f"{skipped}-{started}"
            with Writer(capture, About(started=started)) as writer:
                for exchange in exchanges[skipped:]:
                    writer.add(exchange)
            losses = wirewitness.audit(capture, transcript_of(truth)).losses
            assert {(each.call + skipped, each.part, each.where) for each in losses} <= known
