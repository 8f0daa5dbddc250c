"""A model may write its thinking into its text, between tags such as <think>."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from wirewitness.model import Part, Text, Thinking

THINK = "<think>"
# The tags that a model or its host writes. Nova's <thinking> is a habit of prose, and stays text.
ON_THE_WIRE = (THINK, "<thought>")
# Agents also use tags of their own when they keep thinking inside text.
ANY = (*ON_THE_WIRE, "<thinking>", "<reasoning>")

_MENTION = re.compile(r"""([`"'(]|\w )\Z""")  # What stands before a tag that is only talked about.


def closing(tag: str) -> str:
    return "</" + tag[1:]


def split(parts: Sequence[Part], tags: Sequence[str] = ANY) -> list[Part]:
    """Make the thinking that opens the first text of these parts into a part of its own."""
    at = next((at for at, part in enumerate(parts) if isinstance(part, Text)), None)
    if at is None or not isinstance(text := parts[at], Text):
        return list(parts)
    parser = TagParser(tags, has_thinking=lambda: False)
    pieces = parser.feed(text.text) + parser.flush()
    if not parser.tag:
        return list(parts)
    thinking = "".join(piece.text for piece in pieces if not piece.after_tags)
    answer = "".join(piece.text for piece in pieces if piece.after_tags)
    return [
        *parts[:at],
        Thinking(thinking, parser.tag),
        replace(text, text=answer),
        *parts[at + 1 :],
    ]


class TextPiece(NamedTuple):
    text: str
    frame: int  # The one that brought it.
    after_tags: bool


class TagParser:
    """This finds the thinking at the start of a text that comes in pieces, and drops its tags.

    A piece that may end in half a tag is held until the next one tells. Where the opening tag is
    in the model's template, the text has only the closing one. So `tag` can be set late, and then
    the pieces that were already passed on turn out to be thinking too.
    """

    def __init__(self, tags: Sequence[str], has_thinking: Callable[[], bool]) -> None:
        """`has_thinking` says whether the reply has thinking elsewhere."""
        self.tag: str | None = None  # The opening tag, once the text is known to start as thinking.
        self.closed = False
        self.received: list[str] = []
        # While this holds, text without a tag needs no parsing: it may just go into `received`.
        self.at_rest = False
        self._tags = tags
        self._has_thinking = has_thinking
        # Where the text has no opening tag, whichever of these comes first decides.
        self._sought = [closing(THINK), THINK]
        self._held: list[tuple[str, int]] = []
        self._started = self._settled = False

    def feed(self, text: str, frame: int = 0) -> list[TextPiece]:
        self.received.append(text)
        if not self._held and "<" not in text and text.strip():
            self._started = self.at_rest = True
            return [TextPiece(text, frame, self.closed)]
        self._held.append((text, frame))
        if not self._started and (text.isspace() or not self._start()):
            return []
        pieces = self.flush() if self._settled else self._seek_end()
        self.at_rest = not self._held
        return pieces

    def may_hold_tag(self, text: str) -> bool:
        """Tell whether a text has a tag that we still look for, or ends in the start of one."""
        if self._settled or "<" not in text:
            return False
        tail = text[text.rindex("<") :]
        return any(tag in text or tag.startswith(tail) for tag in self._sought)

    def flush(self) -> list[TextPiece]:
        """Pass on what is held, because no more will follow it."""
        return self._release(len(self._held_text()))

    def _held_text(self) -> str:
        return "".join(text for text, _ in self._held)

    def _start(self) -> bool:
        """Decide whether the text opens with a tag. False means that it is too early to tell."""
        held = self._held_text()
        opening = held.lstrip()
        self.tag = next((tag for tag in self._tags if opening.startswith(tag)), None)
        if self.tag:
            self._release(held.index(self.tag) + len(self.tag))
            self._sought = [closing(self.tag)]
        elif any(tag.startswith(opening) for tag in self._tags):
            return False
        self._started = True
        return True

    def _seek_end(self) -> list[TextPiece]:
        held, end = self._held_text(), self._sought[0]
        at = min((held.index(tag) for tag in self._sought if tag in held), default=None)
        if at is None:
            return self._release_before_half_tag(held)
        self._settled = True
        if not (self.tag or (held.startswith(end, at) and self._closes_unopened(len(held) - at))):
            return self.flush()
        thinking = self._release(at)
        self._release(len(end))
        self.tag, self.closed = self.tag or THINK, True
        return thinking + self.flush()

    def _closes_unopened(self, from_end: int) -> bool:
        before = "".join(self.received)[:-from_end]
        in_code_block = before.count("```") % 2 == 1
        return not (in_code_block or _MENTION.search(before[-2:]) or self._has_thinking())

    def _release_before_half_tag(self, held: str) -> list[TextPiece]:
        half = held.rfind("<")
        if half < 0 or not any(tag.startswith(held[half:]) for tag in self._sought):
            return self.flush()
        whole_pieces = 0
        for text, _ in self._held:
            if whole_pieces + len(text) > half:
                break
            whole_pieces += len(text)
        return self._release(whole_pieces)

    def _release(self, size: int) -> list[TextPiece]:
        """Take so many characters from what is held."""
        pieces, rest = [], []
        for text, frame in self._held:
            if size > 0:
                pieces.append(TextPiece(text[:size], frame, self.closed))
            if len(text) > size:
                rest.append((text[size:], frame))
            size = max(0, size - len(text))
        self._held = rest
        return pieces
