"""Comparing and showing two texts, of which either may have a mask where the other has a key."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import pairwise

from rapidfuzz.distance import Postfix, Prefix

from wirewitness.secrets import credentials, known, lengths
from wirewitness.secrets.credentials import LONGEST, SHORTEST
from wirewitness.secrets.known import Secrets
from wirewitness.secrets.masks import ANY_MASK, MASK, OUR_MASKS, PART_MASK, has_mask, is_masked_form
from wirewitness.secrets.spelling import Edit, edited

_KEY = re.compile(
    rf"-----BEGIN[\w+/=\s\\-]{{1,{LONGEST}}}|{ANY_MASK.pattern}(?!\S)|\S{{1,{LONGEST}}}",
    ANY_MASK.flags,
)
_SCATTERED_MASKS = re.compile(rf"{OUR_MASKS.pattern}(?:\s*{OUR_MASKS.pattern})*")
_CONTEXTS = (48, 12)  # How much of the text beside a mask is looked for, in turn.
_FULL_SEARCHES = 200  # After so many have failed only the text nearby is searched, to stay linear.

_WORD = re.compile(r"""[\[<][\w :-]{1,70}[\]>]|[^\s"'`,;=:()]+|.""", re.DOTALL)
_AGENTS_SECRET = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w./+~-]{16,400}", re.ASCII)

_GRAM = 4
_UNEXPLAINED = re.compile(rb"\0{8,}")
_LOOKS_RANDOM = re.compile(r"\d|[a-z][A-Z]")

_met: ContextVar[set[str] | None] = ContextVar("keys met", default=None)


def differ_only_by_masks(a: str, b: str) -> bool:
    """Return whether the texts are the same but for keys that we or an agent have masked."""
    a = unmask(a.strip(), b.strip())
    b = unmask(b.strip(), a)
    a = unmask(a, b)  # A mask of the other may have hidden the text that places one of these.
    if a == b:
        return True
    if not (ANY_MASK.search(a) or ANY_MASK.search(b)):
        return False
    left, right = _WORD.findall(a), _WORD.findall(b)
    return len(left) == len(right) and all(
        x == y or _stands_for(x, y) or _stands_for(y, x) for x, y in zip(left, right, strict=True)
    )


def _stands_for(shown: str, word: str) -> bool:
    if has_mask(shown):
        return unmask(shown, word) == word
    return bool(_AGENTS_SECRET.fullmatch(word)) and is_masked_form(word, shown)


def could_be(replayed: str, saved: str) -> bool:
    """Return whether a saved text is the replayed one with any piece of a key for each mask.

    A bug that is replayed on masked deltas cannot show what it does inside a key. Where it has put
    white space between two masks, there may be more of it inside the key.
    """
    first, *rest = _SCATTERED_MASKS.split(replayed.strip())
    gaps = [
        r".*?" if re.search(r"\s", it) else r"\S*?" for it in _SCATTERED_MASKS.findall(replayed)
    ]
    steps = [gap + re.escape(text) for gap, text in zip(gaps, rest, strict=True)]
    steps[:-1] = [f"(?>{step})" for step in steps[:-1]]  # Never going back keeps it linear.
    pattern = re.escape(first) + "".join(steps)
    return re.fullmatch(pattern, saved.strip(), re.DOTALL) is not None


def unmask(masked: str, other: str) -> str:
    """Return the first text with each of our masks replaced by what the other has in its place.

    The result holds the keys themselves: compare it, and never show it.
    """
    if not has_mask(masked):
        return masked
    return edited(masked, (restoring for restoring, _ in _counterparts(masked, other)))


def _counterparts(masked: str, other: str) -> Iterator[tuple[Edit, tuple[int, int]]]:
    """Yield, for each mask that can be placed, the edit that undoes it and its span in `other`.

    The lengths of the keys place them all in a faithful copy. In any other, the texts are walked
    side by side. Where the plain text before a mask is next in the other, the key starts right
    after it. Where the two have parted, we search ahead for the end of that plain text, or else for
    the start of the plain text after the mask. A key holds no white space, and ends where that
    following text begins.
    """
    if MASK in masked and not has_mask(other) and (spans := lengths.places(masked, other)):
        for mask, (start, end) in zip(re.finditer(re.escape(MASK), masked), spans, strict=True):
            yield Edit(*mask.span(), other[start:end]), (start, end)
        return
    masks = list(OUR_MASKS.finditer(masked))
    walk = _Walk(other)
    for mask, (before, after) in zip(masks, pairwise(OUR_MASKS.split(masked)), strict=True):
        span = walk.to_key(before, after, last=mask is masks[-1])
        if span and (key := _key_behind(mask[0], other[slice(*span)], " " in (before, after))):
            yield Edit(*mask.span(), key), span


class _Walk:
    """A position in the text that has the keys, which only moves forward."""

    def __init__(self, text: str) -> None:
        self.text, self.at, self.failures = text, 0, 0

    def to_key(self, before: str, after: str, *, last: bool) -> tuple[int, int] | None:
        start = self._start_after(before) if before or self.at else self._opening(after)
        span = self._ending_at(after) if start is None else self._from(start, after, last)
        if span:
            self.at = span[1]
        return span

    def _opening(self, after: str) -> int:
        """Return the start of a key that opens the masked text, though not perhaps this one."""
        span = self._ending_at(after)
        return span[0] if span else 0

    def _start_after(self, before: str) -> int | None:
        if self.text.startswith(before, self.at):
            return self.at + len(before)
        for context in dict.fromkeys([before, *(before[-size:] for size in _CONTEXTS)]):
            if context.strip() and (found := self._find(context)) is not None:
                return found + len(context)
        return None

    def _from(self, start: int, after: str, last: bool) -> tuple[int, int]:
        word = _KEY.match(self.text, start)
        limit = word.end() if word else start
        if last and self.text.endswith(after) and start < len(self.text) - len(after) <= limit:
            return start, len(self.text) - len(after)
        for end in (start + length for length in lengths.masked()):
            if after and end <= limit and self.text.startswith(after, end):
                return start, end
        for size in (len(after), *_CONTEXTS, 2, 1):
            context = after[:size]
            end = self.text.find(context, start + 1, limit + len(context))
            if context and end >= 0:
                return start, end
        return start, limit

    def _ending_at(self, after: str) -> tuple[int, int] | None:
        for context in dict.fromkeys([after, *(after[:size] for size in _CONTEXTS)]):
            if context.strip() and (end := self._find(context, skip=1)) is not None:
                reversed_word = re.match(r"\S*", self.text[max(self.at, end - 400) : end][::-1])
                return end - len(reversed_word[0] if reversed_word else ""), end
        return None

    def _find(self, context: str, skip: int = 0) -> int | None:
        reach = len(self.text) if self.failures < _FULL_SEARCHES else 1000 + len(context)
        found = self.text.find(context, self.at + skip, self.at + reach)
        if found < 0:
            self.failures += 1
            return None
        return found


def _key_behind(mask: str, word: str, in_passphrase: bool) -> str | None:
    """Return what a mask stood for, given the word that the other text has in its place."""
    if has_mask(word) and (PART_MASK in word) != (PART_MASK in mask):
        return None
    if len(word) < SHORTEST and not (in_passphrase or ANY_MASK.search(word)):
        return None
    return _uncut(word) if mask == MASK and not in_passphrase else word


@lru_cache(256)
def _is_cut_from(word: str, key: str) -> bool:
    ends = Prefix.similarity(word, key) + Postfix.similarity(word, key)
    return len(word) < len(key) and (word in key or ends >= len(word))


def _uncut(word: str) -> str:
    """Return the word, unless it lacks a piece of its credential.

    In that case return the credential if we know it, or else the word filled up to its length.
    """
    keys = known.of_this_process()
    if word in keys:
        return word
    if whole := next((key for key in sorted(keys) if _is_cut_from(word, key)), None):
        return whole
    if ANY_MASK.search(word) or word.startswith("-----BEGIN"):
        return word
    return word.ljust(len(word) + lengths.lacking(word), "?")


def hide(text: str) -> str:
    """Return the text with stars in place of each key. Stars of its length keep every offset."""
    return starred(text, _keys_in(text))


def hide_unsent(saved: str, sent: str = "") -> str:
    """Return saved text with stars for each word that may be a key, and that was not sent.

    The recorder masks what crosses the wire, but an agent's files may hold a key that never did.
    """
    hidden = list(saved)
    for word in lengths.lookalikes(saved):
        if word[0] not in sent:
            hidden[word.start() : word.end()] = "*" * len(word[0])
    return "".join(hidden)


def hide_in_both(original: str, copy: str) -> tuple[str, str]:
    """Return a text and a damaged copy of it without their keys, to be shown side by side.

    Give both as they were recorded, not unmasked. The original keeps its offsets, and where the
    copy has kept a key the two come out alike. A key is known by its shape, from our environment,
    or by standing opposite a mask, and is then hidden in whatever pieces either text has of it.
    """
    from_copy = list(_counterparts(original, copy))
    from_original = list(_counterparts(copy, original))
    behind_masks = {edit.new for edit, _ in from_copy + from_original if not has_mask(edit.new)}
    keys = _keys_in(original, copy, also=behind_masks)
    if from_copy:
        masks = []
        for edit, (start, end) in from_copy:
            is_whole = edit.new == copy[start:end]
            mask = original[edit.start : edit.end] if is_whole else PART_MASK
            masks.append(Edit(start, end, mask))
        copy = edited(copy, masks)
    else:
        copy = edited(copy, (edit for edit, _ in from_original))
    shared = Prefix.similarity(original, copy)
    shown = starred(original, keys)
    shown_copy = shown[:shared] + starred(copy, keys)[shared:]
    if has_mask(shown_copy) and not has_mask(original):  # One of its masks could not be placed.
        shown = _without_strange_words(shown, shown_copy)
    if has_mask(original) or shown != original:
        shown_copy = _without_strange_words(shown_copy, shown)
    return shown, shown_copy


@contextmanager
def gathering_keys() -> Iterator[set[str]]:
    """Yield a set that collects the keys which are hidden, within the block, for their shape.

    One text may show a whole key, and another only a piece that has lost its telling prefix.
    """
    met: set[str] = set()
    token = _met.set(met)
    try:
        yield met
    finally:
        _met.reset(token)


def _keys_in(*texts: str, also: set[str] | None = None) -> Secrets:
    shaped = {key for text in texts for key in credentials.in_text(text)}
    if (met := _met.get()) is not None:
        met.update(shaped)
    return _indexed(known.of_this_process().union(shaped, also or ()))


_indexed = lru_cache(4)(Secrets)


def starred(text: str, keys: Secrets) -> str:
    """Return the text with stars in place of these keys, and of their long pieces."""
    return edited(text, (_stars(start, end) for start, end, _ in keys.edits(text)))


def _stars(start: int, end: int) -> Edit:
    return Edit(start, end, "*" * (end - start))


def _without_strange_words(text: str, visible: str) -> str:
    """Star what looks random in a text and is nowhere in the visible text of its counterpart.

    This catches a key that a bug has scrambled, as by doubling or separating its deltas. White
    space is ignored, since such bugs add and drop it. A character is explained if it lies in four
    in a row that the counterpart has too, and eight unexplained ones in a row may be of a key.
    """
    visible, packed = "".join([*visible.split(), PART_MASK]), "".join(text.split())
    grams = {visible[at : at + _GRAM] for at in range(len(visible))}
    explained = bytearray(len(packed))
    for at in range(len(packed)):
        if packed[at : at + _GRAM] in grams:
            explained[at : at + _GRAM] = b"\1" * _GRAM
    strange = bytearray(len(packed))
    for run in _UNEXPLAINED.finditer(explained):
        for sign in _LOOKS_RANDOM.finditer(packed, *run.span()):
            start = max(run.start(), sign.start() - known.LONG_PIECE)
            end = min(run.end(), sign.end() + known.LONG_PIECE)
            strange[start:end] = b"\1" * (end - start)
    flags = iter(strange)
    return "".join("*" if not it.isspace() and next(flags) and it.isascii() else it for it in text)
