"""Whether a file of unknown format is about this run at all."""

import re
from collections.abc import Sequence

from rapidfuzz.distance import LCSseq

from wirewitness.auditor.compare import content
from wirewitness.auditor.conversation import Step
from wirewitness.auditor.marks import PROOF, SAMPLE, identifiers, is_unique
from wirewitness.auditor.searching.haystack import Haystack, Kept, Span
from wirewitness.model import Opaque, Part, Refusal, Text, Thinking

_PREFIX = re.compile(r"[a-z]{2,10}[_-](?=[\w-]+$)")
_SENTENCE = 2 * PROOF
_NEARLY_ALL, _EDITED = 0.8, 0.9  # Shares of a text.


def is_this_run(
    steps: Sequence[Step], found: Sequence[tuple[Part, Kept | None]], haystack: Haystack, since: int
) -> bool:
    """By an id; else by the model's words, unless the file has other ids or words in their place.

    `found` has each part with what is kept of it. Older turns lie before `since`.
    """
    ids = {text for step in steps for _, text in identifiers(step.parts)}
    ids = set(filter(is_unique, ids | {step.reply.id or "" for step in steps}))
    whole = [part for part, kept in found if kept and kept.part == part]
    if any(map(haystack.equal, ids)) or any(isinstance(part, Opaque) for part in whole):
        return True
    makes = set(map(_make, ids)) - {None}
    if makes and any(_make(string.text) in makes for string in haystack.strings):
        return False
    if len(whole) == len(found):
        return True
    words = [(part, kept) for part, kept in found if isinstance(part, Thinking | Text | Refusal)]
    proofs = [_proof(part, kept, haystack) if kept else 0 for part, kept in words]
    gone = sum(not kept for _, kept in words)
    others = sum(bool(kept) for _, kept in words) - sum(map(bool, proofs))
    replaced = others + min(gone, _other_sentences(haystack, since))
    return sum(proofs) >= PROOF and replaced <= sum(map(bool, proofs))


def _proof(part: Part, kept: Kept, haystack: Haystack) -> int:
    """How many characters show that this is the same reply. Two runs often begin alike."""
    sent, saved = content(part)[:SAMPLE], content(kept.part)[:SAMPLE]
    common = LCSseq.similarity(sent, saved)
    if haystack.at(kept.position).is_file:  # Running text doesn't show where a reply ends.
        return common if common >= min(_NEARLY_ALL * len(sent), 5 * _SENTENCE) else 0
    edited = common >= _EDITED * min(len(sent), len(saved))
    return common if edited and common >= min(len(sent) / 2, _SENTENCE) else 0


def _other_sentences(haystack: Haystack, since: int) -> int:
    """How many sentences in the model's records belong to no reply."""
    strings = haystack.within(Span(since, len(haystack.text)))
    own = (s for s in strings if s.record.role == "assistant" and haystack.is_untouched(s.span))
    return len(
        {
            s.text
            for s in own
            if len(s.text) >= _SENTENCE and " " in s.text and s.text[0] not in "{["
        }
    )


def _make(identifier: str) -> tuple[str, int] | None:
    prefix = _PREFIX.match(identifier)
    return (prefix[0], len(identifier)) if prefix else None
