"""This reads Gemini's chunks, or its whole response."""

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.base import Decoder
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.known.gemini.candidate import CandidateReader
from wirewitness.dialects.repeats import Continuation
from wirewitness.dialects.shapes import Object, dig, without
from wirewitness.framing.documents import DOCUMENT

_BODY_FIELDS = (
    "candidates",
    "usageMetadata",
    "promptFeedback",
    "totalTokens",
    "responseId",
    "modelVersion",
)


class GeminiDecoder(Decoder):
    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        fold.reasoning_apart = True
        self._candidates: dict[Json, CandidateReader] = {}

    def event(self, name: str, value: Object) -> None:
        fold, value = self.fold, value.get("response", value)
        if value.keys().isdisjoint(_BODY_FIELDS):
            fold.unknown("event", without(value, "traceId", "metadata"))
            return
        fold.id = fold.id or value.get("responseId")
        fold.model = value.get("modelVersion") or fold.model
        candidates = value.get("candidates") or ()
        for position, candidate in enumerate(candidates):
            index = candidate.get("index", position)
            if index not in self._candidates:
                self._candidates[index] = CandidateReader(fold.choice(index))
            reader = self._candidates[index]
            reader.read(candidate)
            if len(candidates) == 1 and (draft := reader.continued_by(candidate)):
                self.continuation = Continuation(draft, ("text",), "usageMetadata" in value)
        if "promptFeedback" in value and (reason := dig(value, "promptFeedback", "blockReason")):
            fold.stop_reason, fold.finished = reason, True
        if usage := value.get("usageMetadata"):
            fold.count(
                input=usage.get("promptTokenCount"),
                output=usage.get("candidatesTokenCount"),
                reasoning=usage.get("thoughtsTokenCount"),
                cache_read=usage.get("cachedContentTokenCount"),
                tool_input=usage.get("toolUsePromptTokenCount"),
            )
        elif "totalTokens" in value:
            fold.count(input=value["totalTokens"])
        fold.finished |= name == DOCUMENT
