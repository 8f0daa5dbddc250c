"""Thinking that a model writes into its text, between <think> tags."""

import re
from itertools import accumulate
from typing import TYPE_CHECKING

from wirewitness.dialects.drafts import Draft
from wirewitness.jsonio import Json
from wirewitness.model import Thinking

if TYPE_CHECKING:
    from wirewitness.dialects.fold import Fold

OPEN, CLOSE = "<think>", "</think>"

_TAG = re.compile("</?think>")
_HALF_A_TAG = re.compile(r"</?(t(h(i(nk?)?)?)?)?\Z")
_MENTION = re.compile(r"""([`"'(]|\w )\Z""")  # What stands before a tag that is only talked about.


class FirstText(Draft):
    """A reply's first text, which may open with thinking in tags.

    A delta that may end in half a tag is held until the next one tells. A closing tag with no
    opening one turns the text before it into thinking, where the reply has no other.
    """

    def __init__(self, fold: "Fold", draft: Draft) -> None:
        super().__init__(fold, draft.part, draft.index)
        self._target = draft
        self._held: list[tuple[str, int]] = []
        self._started = self._settled = False

    def add(self, text: Json) -> None:
        if not text or type(text) is not str:
            super().add(text)
            return
        self.pieces.append(text)
        if self._settled or (
            not self._held and "<" not in text and (self._started or text.strip())
        ):
            self._started = True
            self._target.add(text)
            return
        self._held.append((text, self.fold.frame))
        if self._started or (not text.isspace() and self._start()):
            self._seek_end()

    def label(self, phase: str) -> None:
        super().label(phase)
        self._target.label(phase)

    def flush(self) -> None:
        if self._held:
            self._release(len(self._held_text()))

    def _held_text(self) -> str:
        return "".join(text for text, _ in self._held)

    def _start(self) -> bool:
        held = self._held_text()
        if held.lstrip().startswith(OPEN):
            self._release(held.index(OPEN) + len(OPEN), keep=False)
            self._become_thinking()
        elif OPEN.startswith(held.lstrip()):
            return False
        self._started = True
        return True

    def _seek_end(self) -> None:
        held, inside = self._held_text(), self._target.kind == "thinking"
        at = held.find(CLOSE) if inside else tag.start() if (tag := _TAG.search(held)) else -1
        if at < 0:
            half = _HALF_A_TAG.search(held)
            ends = accumulate((len(text) for text, _ in self._held), initial=0)
            self._release(max(end for end in ends if not half or end <= half.start()))
            return
        if inside or (held.startswith(CLOSE, at) and self._may_close(held[:at])):
            self._release(at)
            self._release(len(CLOSE), keep=False)
            self._become_thinking()
            self._target = _Answer(self.fold, self.part, -1)
        self._settled = True
        self.flush()

    def _may_close(self, before: str) -> bool:
        text = "".join(self._target.pieces) + before
        mentioned = _MENTION.search(text[-2:]) or text.count("```") % 2
        return not mentioned and all(draft.kind != "thinking" for draft in self.fold.drafts)

    def _become_thinking(self) -> None:
        draft, deltas = self._target, self.fold.deltas
        if draft.kind == "text" and draft.pieces:
            deltas[:] = [
                d._replace(kind="thinking") if d.part == draft.index else d for d in deltas
            ]
        draft.part, draft.kind = Thinking("", OPEN), "thinking"

    def _release(self, size: int, *, keep: bool = True) -> None:
        """Pass on, or drop, so many held characters, each piece under the frame that brought it."""
        now, rest = self.fold.frame, []
        for text, frame in self._held:
            if keep:
                self.fold.frame = frame
                self._target.add(text[:size])
            if len(text) > size:
                rest.append((text[size:], frame))
            size = max(0, size - len(text))
        self.fold.frame, self._held = now, rest


class _Answer(Draft):
    """The text after the closing tag, which takes its place among the parts once there is any."""

    def add(self, text: Json) -> None:
        if text and self.index < 0:
            self.index = len(self.fold.drafts)
            self.fold.drafts.append(self)
        super().add(text)
