"""This index finds which of many questions a request may quote, without trying each of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator


class Questions:
    """Each question is filed under its rarest word, which any wrapper around it leaves whole."""

    def __init__(self, questions: Collection[str]) -> None:
        counts = Counter(word for question in questions for word in _words(question))
        self._filed: dict[str, list[str]] = defaultdict(list)
        for question in questions:
            rarest = min(_words(question), key=lambda word: (counts[word], -len(word)), default="")
            self._filed[rarest].append(question)

    def candidates(self, text: str) -> Iterator[str]:
        """Yield the questions that may be in a text. One with no word, such as "?", always may."""
        for word in [*_words(text), ""]:
            yield from self._filed.get(word, ())


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\w+", text)))
