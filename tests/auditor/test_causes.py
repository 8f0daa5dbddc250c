"""Intact transcripts, damaged by each fingerprint."""

import random
from dataclasses import replace
from itertools import accumulate, groupby

import pytest

from tests.auditor.building import ANTHROPIC, Run, losses, tool_call
from wirewitness.auditor.causes import NAMES
from wirewitness.model import Opaque, Text, Thinking, ToolCall

SEEDS = range(6)
WORDS = "shelf order flour 抹茶 crème jalapeño stock friday 🌶️ count the of and because".split()  # noqa: SIM905


def deltas(chance):
    """Pieces with what each bug needs: blanks, repeats, wide characters and a line separator."""
    pieces = [f" {chance.choice(WORDS)}{n}" for n in range(chance.randint(40, 70))]
    for odd in (["\n\n"], [" ha", " ha"], [" a\u2028b"], [" 抹茶🌶"]):
        at = chance.randrange(3, len(pieces) - 3)
        pieces[at:at] = odd
    return ["First", *pieces, " Last."]


def utf16_cap(pieces):
    return "".join(pieces).encode("utf-16-le")[:400].decode("utf-16-le", "surrogatepass")


DAMAGE = [
    ("first-or-last-delta-only", lambda d: d[0]),
    ("first-or-last-delta-only", lambda d: d[-1]),
    ("opening-piece-dropped", lambda d: "".join(d[1:])),
    ("deltas-doubled", lambda d: "".join(piece * 2 for piece in d)),
    ("snapshot-appended", lambda d: "".join(d) * 2),
    ("snapshot-appended", lambda d: "".join(accumulate(d))),
    ("repeats-removed", lambda d: "".join(piece for piece, _ in groupby(d))),
    ("separator-inserted", "\n\n".join),
    ("blank-deltas-dropped", lambda d: "".join(piece for piece in d if piece.strip())),
    ("each-delta-trimmed", lambda d: "".join(piece.strip() for piece in d)),
    ("utf-8-split", lambda d: "".join(d).replace("抹", "\ufffd\ufffd", 1)),
    ("mojibake", lambda d: "".join(d).encode().decode("latin-1")),
    ("unicode-line-split", lambda d: "".join(piece for piece in d if "\u2028" not in piece)),
    ("length-cap", lambda d: "".join(d)[:200]),
    ("length-cap", lambda d: "".join(d)[:150] + "... [truncated]"),
    ("length-cap", lambda d: "".join(d)[:100] + " […] " + "".join(d)[-100:]),
    ("length-cap", lambda d: "".join(d).encode()[:256].decode(errors="ignore")),
    ("length-cap", utf16_cap),
    ("stopped-early", lambda d: "".join(d[:-1])),
    ("stopped-early", lambda d: "".join(d[:7])),
    (None, lambda d: "".join(d[:10] + d[13:]).replace("First", "Next")),
]


def conversation(folder, chance, damage, kind, *, ids=True):
    """Three turns. One part of one of them is saved as `damage` makes it."""
    run, victim = Run(folder, ids=ids), chance.randint(1, 3)
    for number in (1, 2, 3):
        pieces = {Thinking: deltas(chance), Text: deltas(chance)}
        split = {"".join(each): each for each in pieces.values()}
        parts = [part("".join(each)) for part, each in pieces.items()]
        struck = [kind(damage(pieces[kind])) if isinstance(p, kind) else p for p in parts]
        run.ask(f"Question {number}")
        run.reply(*parts, save=struck if number == victim else parts, split=split.get)
    return run, victim


def names(finding):
    return {finding.cause, *finding.other_causes}


@pytest.mark.parametrize(
    ("cause", "damage"), DAMAGE, ids=lambda each: getattr(each, "__name__", each)
)
@pytest.mark.parametrize("seed", SEEDS)
def test_damage_gets_its_call_part_and_cause(tmp_path, seed, cause, damage):
    kind = (Thinking, Text)[seed % 2]
    run, victim = conversation(tmp_path, random.Random(seed), damage, kind, ids=seed < 3)
    (loss,) = run.audit().losses
    assert (loss.call, loss.part, loss.where) == (victim, kind.kind, "disk")
    assert cause in names(loss)
    assert loss.layer.startswith("persistence") if victim < 3 else loss.layer is None


HARMLESS = {
    "unchanged": "".join,
    "outer white space": lambda d: "".join(d) + "\n",
    "a prefix added": lambda d: "Assistant: " + "".join(d),
}


@pytest.mark.parametrize("change", HARMLESS.values(), ids=list(HARMLESS))
@pytest.mark.parametrize("seed", SEEDS)
def test_harmless_changes_stay_intact(tmp_path, seed, change):
    run, _ = conversation(tmp_path, random.Random(seed), change, (Thinking, Text)[seed % 2])
    assert run.audit().verdict == "intact"


@pytest.mark.parametrize("seed", SEEDS)
def test_another_runs_transcript_is_inconclusive(tmp_path, seed):
    run, _ = conversation(tmp_path / "a", random.Random(seed), "".join, Text, ids=seed < 3)
    other, _ = conversation(tmp_path / "b", random.Random(~seed * 99), "".join, Text, ids=False)
    assert run.audit(other.transcript()).verdict == "inconclusive"


THOUGHT, ANSWER = Thinking("I should count the jars first."), Text("There are twelve jars left.")
READ, LIST = tool_call(path="a.txt"), tool_call("list", "call_93b7e10c5d2a4f68", folder="src")
BIG = tool_call(order=2**63 + 1025)
FIRST, SECOND = (
    Opaque("c2lnbmVkIG9uY2U+/w" * 5, signature=True),
    Opaque("QWdhaW4x" * 9, signature=True),
)
LATER, REDACTED = Thinking("Then I add them up."), Opaque("UmVkYWN0ZWQ0" * 6)
BLOCKS = "blocks-merged-moved-or-filtered"


def halves(frames):
    """One event's line straddles two reads."""
    return [*frames[:3], frames[3][:60], frames[3][60:], *frames[4:]]


def closing(frames):
    """The last delta shares its event with finish_reason."""
    last = max(n for n, frame in enumerate(frames) if b"left." in frame)
    frames[last] = frames[last].replace(b'"finish_reason":null', b'"finish_reason":"stop"')
    return frames


CHAT_BUGS = {
    "field-ignored": ([THOUGHT, ANSWER], [ANSWER], "thinking", {}),
    "closing-piece-dropped": (
        [ANSWER],
        [Text("There are twelve jars")],
        "text",
        {"reads": closing},
    ),
    "mixed-chunk": (
        [THOUGHT, ANSWER],
        [THOUGHT, Text(" are twelve jars left.")],
        "text",
        {"mixed": True},
    ),
    "event-split-across-reads": (
        [ANSWER],
        [Text("There are jars left.")],
        "text",
        {"reads": halves},
    ),
    "thinking-leaks-into-text": (
        [THOUGHT, ANSWER],
        [Text(THOUGHT.text + ANSWER.text)],
        "thinking",
        {},
    ),
    "arguments-emptied": ([READ], [replace(READ, arguments={})], "tool_call", {}),
    "numbers-rounded": (
        [BIG],
        [replace(BIG, arguments={"order": 9223372036854778000})],
        "tool_call",
        {},
    ),
    "turn-never-saved": ([THOUGHT, ANSWER], None, "reply", {}),
    "interrupted": (
        [THOUGHT, ANSWER],
        None,
        "reply",
        {"reads": lambda f: f[:9], "ending": "client closed"},
    ),
}
SIGNED_BUGS = [
    ("signature-dropped", [THOUGHT, FIRST], [THOUGHT], "opaque"),
    (
        "signature-altered",
        [THOUGHT, FIRST],
        [THOUGHT, replace(FIRST, data=FIRST.data[:50])],
        "opaque",
    ),
    ("signature-altered", [THOUGHT, FIRST], [THOUGHT, replace(FIRST, data="c2ln…U+/w")], "opaque"),
    (BLOCKS, [THOUGHT, FIRST, REDACTED], [THOUGHT, FIRST], "opaque"),
    (
        BLOCKS,
        [THOUGHT, FIRST, LATER, SECOND],
        [Thinking(THOUGHT.text + LATER.text), SECOND],
        "opaque",
    ),
    (
        BLOCKS,
        [THOUGHT, FIRST, READ, LATER, SECOND],
        [THOUGHT, FIRST, LATER, SECOND, READ],
        "opaque",
    ),
    (BLOCKS, [THOUGHT, FIRST, LATER], [THOUGHT, FIRST], "thinking"),
]


@pytest.mark.parametrize("cause", CHAT_BUGS)
def test_bugs_that_depend_on_the_shape_of_the_stream(tmp_path, cause):
    parts, saved, part, how = CHAT_BUGS[cause]
    run = Run(tmp_path).ask("Hello").reply(Text("Hello to you.")).ask("How many jars?")
    assert losses(run.reply(*parts, save=saved, **how).audit()) == [(2, part, "disk", cause)]


@pytest.mark.parametrize(("cause", "parts", "saved", "part"), SIGNED_BUGS)
def test_bugs_with_signed_blocks(tmp_path, cause, parts, saved, part):
    run = Run(tmp_path, ANTHROPIC).ask("How many?").reply(*parts, ANSWER, save=[*saved, ANSWER])
    assert losses(run.audit()) == [(1, part, "disk", cause)]


def test_swapped_signatures(tmp_path):
    run = Run(tmp_path, ANTHROPIC).ask("How many?")
    run.reply(THOUGHT, FIRST, LATER, SECOND, ANSWER, save=[THOUGHT, SECOND, LATER, FIRST, ANSWER])
    assert (1, "opaque", "disk", "signature-altered") in losses(run.audit())


def test_parallel_calls_merged(tmp_path):
    merged = ToolCall(READ.id, READ.name, None, READ.raw + LIST.raw)
    run = Run(tmp_path).ask("Look").reply(READ, LIST, send=[merged]).reply(ANSWER)
    assert losses(run.audit()) == [(1, "tool_call", "next_request", "parallel-calls-merged")] * 2


def test_a_call_that_no_longer_pairs_with_its_result(tmp_path):
    run = Run(tmp_path).ask("Look").reply(READ)
    run.history[-2]["tool_calls"][0]["id"] = "call_0"
    assert losses(run.reply(ANSWER).audit()) == [(1, "tool_call", "next_request", "label-dropped")]


def test_every_fingerprint_is_tested():
    tested = {name for name, *_ in (*DAMAGE, *SIGNED_BUGS)} | set(CHAT_BUGS)
    assert set(NAMES) - tested == {"parallel-calls-merged", "label-dropped"}


def test_a_cap_says_its_size_and_unit(tmp_path):
    text = "a" * 1999 + "🌶 and more"
    run = Run(tmp_path).ask("Go").reply(Text(text), save=[Text(text[:1999] + "\ud83c")])
    assert run.audit().losses[0].explanation == "cut at 2,000 UTF-16 units"


def test_an_odd_cap_is_named_only_when_two_replies_share_it(tmp_path):
    def audit(folder, replies):
        run = Run(folder)
        for text in replies:
            run.ask("Go").reply(Text(text), save=[Text(text[:73])])
        return [loss.cause for loss in run.audit().losses]

    assert audit(tmp_path / "one", ["x" * 90]) == [None]
    assert audit(tmp_path / "two", ["x" * 90, "y" * 95]) == ["length-cap"] * 2


def test_evidence_gives_the_missing_span_and_the_events_that_carried_it(tmp_path):
    run = Run(tmp_path).ask("Go").reply(ANSWER, save=[Text("There are left.")])
    evidence = run.audit().losses[0].evidence
    assert [evidence.wire[start:end] for start, end in evidence.missing] == ["twelve jars "]
    frames = [run.exchanges[0].reads[index].data for index in evidence.frames]
    assert b" twelve" in frames[0]
    assert not any(b" are" in frame for frame in frames)
