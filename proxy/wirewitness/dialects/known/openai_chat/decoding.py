"""This reads the chunks of a chat completion, or its whole body."""

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.base import Decoder
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.known.openai_chat.choice import ChoiceReader
from wirewitness.dialects.repeats import Continuation
from wirewitness.dialects.shapes import Object, as_list, as_object, dig, first
from wirewitness.model import Citation

_CHOICE_FIELDS = {
    "index", "delta", "message", "text", "finish_reason", "native_finish_reason", "stop_reason",
    "matched_stop", "logprobs", "seed", "token_ids", "usage", "error", "content_filter_results",
    "content_filter_result", "content_filter_offsets", "provider_specific_fields", "finish_details",
}  # fmt: skip
_PLAIN_CHOICE = _CHOICE_FIELDS - {"message", "usage", "error"}
_SOURCES = ("citations", "search_results", "web_search")
_RARE = frozenset(("x_groq", "base_resp", *_SOURCES))


class ChatDecoder(Decoder):
    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        self._choices: dict[Json, ChoiceReader] = {}
        self._cited: list[Json] = []

    def event(self, name: str, value: Object) -> None:
        fold, choices = self.fold, value.get("choices")
        fold.model = value.get("model") or fold.model
        fold.id = fold.id or value.get("id")
        drafts, deltas = len(fold.drafts), len(fold.deltas)
        for choice in choices or ():
            self._read_choice(choice)
        if usage := value.get("usage"):
            self._count(usage)
        if not _RARE.isdisjoint(value):
            self._read_additions(value)
        elif choices is None and not usage and not value.keys() & {"id", "choices"}:
            fold.unknown(name or "event", None if value.get("type") == "ping" else value)
        elif not usage and (len(fold.drafts), len(fold.deltas)) == (drafts, deltas + 1):
            self.continuation = self._continuation(as_list(choices))

    def _continuation(self, choices: list[Json]) -> Continuation | None:
        choice = choices[0]
        if len(choices) > 1 or choice.get("finish_reason") or not choice.keys() <= _PLAIN_CHOICE:
            return None
        return self._choices[choice.get("index") or 0].continuation(choice.get("delta") or {})

    def done(self) -> None:
        self.fold.finished = True

    def _read_choice(self, choice: Object) -> None:
        reader = self._choices.get(choice.get("index")) or self._start(choice.get("index"))
        if delta := choice.get("delta"):
            reader.read(delta)
        if "message" in choice:
            self._read_whole(reader, choice)
        elif not delta:
            reader.read_content(choice.get("text"))
        if reason := choice.get("finish_reason"):
            self._stop(reader.fold, reason, choice)
        if not choice.keys() <= _CHOICE_FIELDS:
            reader.fold.rest(choice, _CHOICE_FIELDS)

    def _start(self, index: Json) -> ChoiceReader:
        return self._choices.setdefault(index or 0, ChoiceReader(self.fold.choice(index)))

    def _read_whole(self, reader: ChoiceReader, choice: Object) -> None:
        """Read a whole message. Perplexity sends one beside each delta, with the text so far."""
        fold, message = reader.fold, as_object(choice["message"])
        fold.finished |= "delta" not in choice
        if not fold.drafts:
            reader.read(message)
        elif (fold.finished or choice.get("finish_reason")) and fold.running:
            fold.settle(
                fold.running, message.get("content") if fold.running.kind == "text" else None
            )

    def _stop(self, fold: Fold, reason: Json, choice: Object) -> None:
        fold.stop_reason, fold.finished = reason, True
        if choice.get("error") or reason in ("error", "network_error"):
            self.fold.fail(choice.get("error") or f"the reply ended with finish_reason {reason}")
        if usage := choice.get("usage"):  # Moonshot's place for it.
            self._count(usage)

    def _read_additions(self, value: Object) -> None:
        if usage := dig(value, "x_groq", "usage"):
            self._count(usage)
        if error := dig(value, "x_groq", "error"):
            self.fold.fail(error)
        if dig(value, "base_resp", "status_code"):  # MiniMax fails with a status of 200.
            self.fold.fail(dig(value, "base_resp", "status_msg"))
        for source in (each for name in _SOURCES for each in as_list(value.get(name))):
            if source not in self._cited:  # Perplexity repeats them in every chunk.
                self._cited.append(source)
                self.fold.put(Citation(source))

    def _count(self, usage: Object) -> None:
        details = as_object(usage.get("prompt_tokens_details"))
        cached = ("prompt_cache_hit_tokens", "cached_tokens", "cache_read_input_tokens")
        self.fold.count(
            input=usage.get("prompt_tokens"),
            output=usage.get("completion_tokens"),
            total=usage.get("total_tokens"),
            reasoning=first(
                dig(usage, "completion_tokens_details", "reasoning_tokens"),
                usage.get("reasoning_tokens") or None,  # Some hosts always put 0 here.
            ),
            cache_read=first(details.get("cached_tokens"), *map(usage.get, cached)),
            cache_write=first(
                details.get("cache_write_tokens"), usage.get("cache_creation_input_tokens")
            ),
            # As LiteLLM passes on Anthropic's.
            cache_write_1h=dig(
                details, "cache_creation_token_details", "ephemeral_1h_input_tokens"
            ),
        )
