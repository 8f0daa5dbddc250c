"""Finding the tags of a format that doesn't call them "role" or "type"."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

from wirewitness.agents.generic import names
from wirewitness.agents.generic.addresses import Address, tag_word
from wirewitness.agents.generic.names import Meaning
from wirewitness.basics.jsonio import Json

# The values that are looked at for each meaning of an address. A tag is the same beside them all.
_SAMPLE = 50
_SAID: tuple[Meaning, ...] = ("user", "result", "thinking", "text")

type _Words = dict[str, set[str | None]]  # What each key held. None stands for its absence.


class TagFinder:
    """Notes the words that stand beside and above each value of the wire.

    In {"k": "q", "v": …} and {"k": "a", "v": …} the key "k" is a tag: it has one value wherever
    "v" holds the user's words, and another wherever it holds a reply.
    """

    def __init__(self) -> None:
        self._words: dict[Address, dict[Meaning, _Words]] = {}
        self._seen = Counter[tuple[Address, Meaning]]()

    def note(self, address: Address, meaning: Meaning, holders: Sequence[dict[str, Json]]) -> None:
        earlier = self._seen[address, meaning]
        if meaning not in _SAID or earlier == _SAMPLE:
            return
        self._seen[address, meaning] += 1
        if _is_in_typed_block(address):
            holders = holders[-1:]
        words = {
            key: word
            for holder in holders
            for key, value in holder.items()
            if (word := tag_word(value)) and key != address.key and not names.is_about_message(key)
        }
        if address.voice:  # Beside a role, a number is a position and no tag.
            words = {key: word for key, word in words.items() if not word.isdigit()}
        noted = self._words.setdefault(address, {}).setdefault(meaning, {})
        for key in list(words | noted):
            noted.setdefault(key, {None} if earlier else set()).add(words.get(key))

    def tags(self) -> frozenset[str]:
        """For each two meanings of one address, the outermost key that tells them apart."""
        keys = set()
        for by_meaning in self._words.values():
            for one, other in combinations(by_meaning.values(), 2):
                telling = [key for key in one | other if _tells(one.get(key), other.get(key))]
                numbers_last = sorted(telling, key=lambda key: _is_number(one.get(key)))
                keys.update(numbers_last[:1])
        return frozenset(keys)


def _is_in_typed_block(address: Address) -> bool:
    """Whether a value stands in a block that has a type, inside a message that has a speaker.

    The keys around such a block are about the whole message. If one of them fits, that is chance,
    and as a tag it would split one conversation into two copies that each lack the other's turns.
    """
    block = address.parent
    return bool(block and block.tags and address.voice and address.voice is not block)


def _tells(one: set[str | None] | None, other: set[str | None] | None) -> bool:
    """Whether a key tells two meanings apart: it has one value beside each, and they differ."""
    one, other = one or {None}, other or {None}
    return len(one) == len(other) == 1 and one != other


def _is_number(words: set[str | None] | None) -> bool:
    return all(word is None or word.isdigit() for word in words or ())
