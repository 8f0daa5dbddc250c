"""Every dialect writes what it reads into a fold, which makes a reply or a message of it.

A stream gives a part in many pieces, may repeat it whole afterwards, and may send the pieces of
several parts in turn. So the fold keeps a draft for each part, in the order in which the parts
began. A decoder opens a draft and adds text to it, or calls `run` where the API has no blocks and a
change of kind is the only boundary. The parts are built only when they are asked for.
"""

from collections.abc import Set
from dataclasses import replace

from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import join
from wirewitness.dialects.drafts import Draft, Drafts, FirstText
from wirewitness.dialects.shapes import Object, as_object, as_string, as_text, dig
from wirewitness.dialects.usage import tally
from wirewitness.model import (
    ExtraWork,
    Media,
    Opaque,
    Part,
    Refusal,
    Reply,
    Text,
    Thinking,
    ToolCall,
    Unknown,
    Usage,
)

TEXT, REFUSAL = Text(""), Refusal("")

_OUT_OF_TOKENS = {
    "length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded",
}  # fmt: skip


class Fold(Drafts):
    """A fold collects the parts of a reply, their deltas, and all else that the reply reports."""

    def __init__(self, *, by_model: bool = True) -> None:
        super().__init__()
        self.by_model = by_model  # Only a model's text joins up and can hold thinking in tags.
        self.running: Draft | None = None  # What a piece with no block of its own would continue.
        self.id: Json = None
        self.model: Json = None
        self.stop_reason: Json = None
        self.error: str | None = None
        self.finished = False
        self.pending = False
        self.out_of_tokens = False  # For an API whose stop reason does not say so.
        self.withdrawn: set[int] = set()
        self.cache_apart = False  # The provider leaves cached tokens out of its input count.
        self.reasoning_apart = False  # It leaves reasoning out of its output count.
        self.dropped_thinking: tuple[str, ...] = ()
        self.extra_work: tuple[ExtraWork, ...] = ()
        self._first_text: FirstText | None = None
        self._unknown: dict[str, tuple[Draft, list[Json]]] = {}
        self._counts: dict[str, int] = {}
        self._choices: dict[int, Fold] = {}

    def open(self, part: Part) -> Draft:
        """Start a part, whose text is then added to the draft."""
        aside = part.kind in ("unknown", "citation")  # These don't end a run of text.
        if self._first_text and not aside:
            self._first_text.flush()
        draft = Draft(self, part, len(self.drafts))
        self.drafts.append(draft)
        if draft.kind == "text" and self.by_model and not self._first_text:
            draft = self._first_text = FirstText(draft)
        self.running = self.running if aside else draft
        return draft

    def run(self, part: Part, text: Json) -> None:
        """Add a piece that belongs to no block: it continues a part of its kind, or starts one."""
        if text:
            draft = self.running
            if not (draft and draft.kind == part.kind and self.by_model):
                draft = self.open(part)
            draft.add(text)

    def put(self, part: Part) -> Draft:
        """Add a part that came whole."""
        draft = self.open(part)
        match part:
            case Thinking(text=text) | Refusal(text=text) | Opaque(data=text) | Media(data=text):
                draft.add(text)
            case ToolCall(arguments=arguments) if arguments:
                draft.add(as_text(arguments))
        return draft

    def call(self, id: Json, name: Json, arguments: Json = None) -> Draft:
        """Start a tool call. Its arguments are text so far, or a whole value."""
        if not isinstance(arguments, str):
            return self.put(ToolCall(as_string(id), as_text(name), arguments or {}))
        draft = self.open(ToolCall(as_string(id), as_text(name), {}, ""))
        draft.add(arguments)
        return draft

    def settle(self, draft: Draft, snapshot: Json) -> None:
        """Take a repeat of a draft's whole text: only what never came as deltas is new."""
        if not snapshot:
            return
        if len(draft.pieces) > 1:  # Several snapshots usually follow each other.
            draft.pieces[:] = [join(draft.pieces)]
        have = "".join(draft.pieces)
        if have.startswith(snapshot):
            return
        if snapshot.startswith(have):
            draft.add(snapshot[len(have) :])
        elif snapshot.strip() != have.strip():
            self.unknown(f"{draft.kind} snapshot", snapshot, once=True)

    def unknown(self, name: str, value: Json, *, once: bool = False) -> None:
        """Keep a field that we don't know. Its repeats gather in one part."""
        if not value:
            return
        if name not in self._unknown:
            self._unknown[name] = self.open(Unknown({})), []
        values = self._unknown[name][1]
        if not (once and value in values):
            values.append(value)

    def rest(self, value: Object, known: Set[str]) -> None:
        """Keep every field of an object but the known ones."""
        if not value.keys() <= known:
            for name, item in value.items():
                if name not in known:
                    self.unknown(name, item)

    def choice(self, index: Json) -> "Fold":
        if not index:
            return self
        return self._choices.setdefault(int(index), Fold())

    def count(self, **counts: Json) -> None:
        """Take token counts, named as `usage.tally` expects. Later ones replace earlier ones."""
        for name, count in counts.items():
            if type(count) is int:
                self._counts[name] = count

    def fail(self, error: Json) -> None:
        self.error = self.error or error_message(error) or "the provider reported an error"

    def flush(self) -> None:
        if self._first_text:
            self._first_text.flush()
        for fold in self._choices.values():
            fold.flush()

    def parts(self) -> tuple[Part, ...]:
        for name, (draft, values) in self._unknown.items():
            draft.part = Unknown({name: _gathered(values)})
        return tuple([draft.build() for draft in self.drafts])

    def reply(self) -> Reply:
        stop_reason = as_string(self.stop_reason)
        return Reply(
            self.parts(),
            as_string(self.id),
            as_string(self.model),
            stop_reason,
            self.usage(),
            self.error,
            self.finished,
            out_of_tokens=self.out_of_tokens or (stop_reason or "").lower() in _OUT_OF_TOKENS,
            alternatives=tuple([fold.parts() for _, fold in sorted(self._choices.items())]),
            dropped_thinking=self.dropped_thinking,
            withdrawn=tuple(sorted(self.withdrawn)),
            pending=self.pending,
        )

    def usage(self) -> Usage:
        usage = tally(
            self._counts, cache_apart=self.cache_apart, reasoning_apart=self.reasoning_apart
        )
        return replace(usage, extra=self.extra_work) if self.extra_work else usage


def _gathered(values: list[Json]) -> Json:
    if all(isinstance(value, str) for value in values):
        return join(values)
    return values[0] if len(values) == 1 else list(values)


def error_message(error: Json) -> str:
    """Find the words of an error, wherever its provider puts them."""
    for key in ("error", "message", "Message", "detail"):
        if inner := as_object(error).get(key):
            # OpenRouter quotes its upstream, and Groq what the model wrote.
            cause = as_string(dig(error, "metadata", "raw") or error.get("failed_generation"))
            return error_message(inner) + (f": {cause}" if cause else "")
    return as_text(error).strip()
