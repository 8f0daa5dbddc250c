"""Finding credentials whose values we know: whole or in large part, and however escaped.

An agent's bug may cut a key, or glue it to other words, so any run of `LONG_PIECE` characters of
one counts. Such a run covers a whole block of 8 bytes that starts at a multiple of 8. So a text is
read as 64-bit numbers, which are looked up among all the 8-byte stretches of all the credentials.
That takes the same time for one credential as for a hundred.
"""

import os
import re
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache

from wirewitness.basics.headers import Headers
from wirewitness.secrets import by_pattern, credentials
from wirewitness.secrets.masks import MASK, PART_MASK
from wirewitness.secrets.spelling import Edit, as_spelled, edited, unescaped

_BLOCK = 8
LONG_PIECE = 2 * _BLOCK - 1
_MOST_PLACES = 16  # A block that more keys share is their public prefix. Others will find them.
_TELLING = 4  # So many characters from the middle of a credential are worth waiting for more.

_TORN_ESCAPE = re.compile(r"(?:\\+(?:u[\da-fA-F]{0,3})?|%[\dA-F]?)\Z")
_AS_SPACES = bytes.maketrans(b"\r\n\t", b"   ")
_BY_NUMBER = re.compile(rb"\\u([\da-fA-F]{4})|%([\dA-F]{2})")

# Each request repeats the history of the last. Cut where no key is likely to lie, its stretches
# repeat too, and are searched once.
SEAM = b"},"
_REMEMBERED_STRETCHES = 50_000


class Secrets:
    """A growing set of credentials. `found` holds those that it has met in some text."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self.values: set[str] = set()
        self.found: set[str] = set()
        self._forms: dict[bytes, str] = {}  # Each credential as `_bytes_of` reads it in a text.
        self._short: list[bytes] = []
        self._blocks: dict[int, list[tuple[bytes, int]]] = {}  # The form and the offset of each.
        self._beginnings: set[str] = set()
        self._middles: set[str] = set()
        self._last_clean = b""  # The latest request that held no credential.
        self._clean: set[int] = set()  # Hashes of stretches.
        self._has_backslash, self._shortest = False, sys.maxsize
        self.learn(values)

    def __len__(self) -> int:
        return len(self.values)

    def learn(self, values: Iterable[str]) -> None:
        for value in sorted(set(values) - self.values):
            self.values.add(value)
            self._clean, self._last_clean = set(), b""
            self._has_backslash |= "\\" in value
            as_in_a_body = value.encode(errors="replace").decode("latin-1")
            for spelling in {value, as_in_a_body}:
                self._index(_bytes_of(unescaped(spelling)).strip(), value)

    def learn_shaped(self, keys: Iterable[str]) -> None:
        """Learn strings that are shaped like keys, but for those that are only a piece of one."""
        new = sorted(set(keys) - self.values, key=len, reverse=True)
        known = "\0".join(self.values) if new else ""
        whole = []
        for key in new:
            if key not in known:
                whole.append(key)
                known += "\0" + key
        self.learn(whole)

    def _index(self, form: bytes, value: str) -> None:
        if len(form) < credentials.SHORTEST:
            return
        self._forms[form] = value
        self._shortest = min(self._shortest, len(form), LONG_PIECE)
        if len(form) < LONG_PIECE:
            self._short.append(form)
        else:
            for at in range(len(form) - _BLOCK + 1):
                block = int.from_bytes(form[at : at + _BLOCK], sys.byteorder)
                if len(places := self._blocks.setdefault(block, [])) < _MOST_PLACES:
                    places.append((form, at))
        text, sizes = form.decode("latin-1"), range(1, _TELLING + 1)
        self._beginnings.update(text[:size] for size in sizes)
        self._middles.update(text[at : at + size] for size in sizes for at in range(len(text)))

    def mask(self, text: str) -> str:
        """Mask plain text or JSON. Only the credentials change, so JSON stays JSON."""
        return edited(text, self.edits(text))

    def mask_bytes(self, data: bytes) -> bytes:
        return self.mask(data.decode("latin-1")).encode("latin-1")

    def mask_url(self, url: str) -> str:
        return self.mask(by_pattern.mask_url(url))

    def mask_headers(self, headers: Headers) -> Headers:
        return tuple((name, self.mask(value)) for name, value in by_pattern.mask_headers(headers))

    def mask_request(self, body: bytes) -> bytes:
        """Learn the credentials in a request's fields, and return it masked.

        What an earlier request has shown to be clean is skipped.
        """
        if len(self._clean) > _REMEMBERED_STRETCHES:
            self._clean.clear()
        rest = after_shared_start(body, self._last_clean)
        stretches, known = rest.split(SEAM), len(self)
        fresh = [each for each in stretches if hash(each) not in self._clean]
        news = SEAM.join(fresh)
        # Only the whole body shows where a field stands.
        if credentials.in_body(news) or credentials.has_groups(news):
            self.learn(credentials.in_body(body))
        if len(self) > known:
            return self.mask_request(body)
        if not self.may_be_in(news):
            self._clean.update(map(hash, fresh))
            self._last_clean = body
            return body
        masked = {each: self.mask_bytes(each) for each in fresh}
        self._clean.update(hash(old) for old, new in masked.items() if old == new)
        return body.removesuffix(rest) + SEAM.join([masked.get(each, each) for each in stretches])

    def may_be_in(self, data: bytes) -> bool:
        """Return False, and quickly, for nearly all data that holds no credential."""
        if len(data) < self._shortest:
            return False
        if self._has_backslash:
            return True
        if data.find(b"%") >= 0 or data.find(b"\\u") >= 0:
            data = _BY_NUMBER.sub(_numbered_byte, data)
        data = data.replace(b"\\", b"")
        if self._short and any(data.find(form) >= 0 for form in self._short):
            return True
        return bool(self._blocks) and not self._blocks.keys().isdisjoint(_blocks_of(data))

    def edits(self, text: str) -> list[Edit]:
        """Return the masks that a text needs, in order."""
        if not self.may_be_in(_bytes_of(text)):
            return []
        plain = _bytes_of(unescaped(text))
        edits: list[Edit] = []
        for start, end, form in sorted(self._matches(plain), key=_earliest_and_longest):
            if edits and end <= edits[-1].end:
                continue
            self.found.add(self._forms[form])
            mask = MASK if end - start == len(form) else PART_MASK
            start = max(start, edits[-1].end) if edits else start
            # A mask never stands for a space, so that it can be matched with one word of a copy.
            is_passphrase = " " in self._forms[form] and not form.startswith(b"-----BEGIN")
            words = len(plain[start:end].split()) if is_passphrase else 1
            edits.append(Edit(start, end, " ".join([mask] * words)))
        return as_spelled(text, edits)

    def _matches(self, plain: bytes) -> Iterator[tuple[int, int, bytes]]:
        for form in self._short:
            yield from ((*found.span(), form) for found in re.finditer(re.escape(form), plain))
        reached: dict[bytes, int] = {}  # Where the latest match of each credential ends.
        for number, block in enumerate(_blocks_of(plain)):
            at = number * _BLOCK
            for form, offset in self._blocks.get(block, ()):
                if at + _BLOCK <= reached.get(form, 0):
                    continue
                start, end = _agreement(plain, at, form, offset)
                if end - start == len(form):
                    reached[form] = end
                elif plain[end - 1 : end] == b'"':  # It may be the end of a JSON string.
                    end -= 1
                if end - start >= LONG_PIECE:
                    yield start, end, form

    def unsettled(self, text: str) -> int:
        """Return how many of a text's last characters might, with what follows, need a mask."""
        if "\\" not in text and "%" not in text:
            return self._unsettled(text)
        torn = _TORN_ESCAPE.search(text[-_BLOCK:])
        whole = text.removesuffix(torn[0]) if torn else text
        plain = unescaped(whole)
        if not (size := self._unsettled(plain)):
            return len(text) - len(whole)
        start = len(plain) - size
        return len(text) - as_spelled(whole, [Edit(start, start, "")])[0].start

    def unsettled_bytes(self, data: bytes) -> int:
        return self.unsettled(data[-credentials.LONGEST :].decode("latin-1"))

    def _unsettled(self, plain: str) -> int:
        end = plain[-_TELLING:]
        if end not in self._middles and self._beginnings.isdisjoint((end[1:], end[-2:], end[-1:])):
            return 0
        data = _bytes_of(plain)
        return max(_shared_end(data, form) for form in self._forms)


def _earliest_and_longest(match: tuple[int, int, bytes]) -> tuple[int, int, int]:
    """Of two credentials that fit one span, the shorter may fill it, and so comes first."""
    start, end, form = match
    return start, -end, len(form)


def _bytes_of(text: str) -> bytes:
    """Return one byte for each character, so that offsets stay. A line end reads as its escape."""
    return text.encode("latin-1", "replace").translate(_AS_SPACES)


def _numbered_byte(escape: re.Match[bytes]) -> bytes:
    return _bytes_of(chr(int(escape[1] or escape[2], 16)))


def _blocks_of(data: bytes) -> Iterable[int]:
    return memoryview(data)[: len(data) - len(data) % _BLOCK].cast("Q")


def _agreement(text: bytes, at: int, form: bytes, offset: int) -> tuple[int, int]:
    """Return the span around `at` in which the text agrees with the form around `offset`."""
    from rapidfuzz.distance import Prefix  # The recorder starts sooner without it.

    before = text[max(0, at - offset) : at][::-1], form[:offset][::-1]
    after = text[at : at + len(form) - offset], form[offset:]
    return at - Prefix.similarity(*before), at + Prefix.similarity(*after)


def after_shared_start(body: bytes, earlier: bytes) -> bytes:
    """Return a request from a seam that lies shortly before it differs from an earlier one."""
    view, shared = memoryview(earlier), 0
    for step in (1 << 17, 1 << 14, 1 << 10):
        while shared + step <= len(view) and body.startswith(view[shared : shared + step], shared):
            shared += step
    return body[max(0, body.rfind(SEAM, 0, shared)) :]


def _shared_end(text: bytes, form: bytes) -> int:
    """Return the length of the longest end of the text that stands somewhere in the form."""
    if text[-2:] not in form:  # It is so for most words.
        return int(text[-1:] in form)
    sizes = range(1, min(len(text), len(form)) + 1)
    return bisect_left(sizes, True, key=lambda size: text[-size:] not in form)


def of_this_process() -> frozenset[str]:
    """Return the credentials in our own environment, which no report or export may show."""
    return _of_environment(tuple(os.environ.items()))


@lru_cache(1)
def _of_environment(variables: tuple[tuple[str, str], ...]) -> frozenset[str]:
    return frozenset(credentials.in_environment(dict(variables)))
