"""This reads the events of an interaction, and the steps that replies and requests share."""

from dataclasses import replace

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.base import Decoder
from wirewitness.dialects.common import put_result
from wirewitness.dialects.drafts import Draft
from wirewitness.dialects.fold import TEXT, Fold
from wirewitness.dialects.shapes import Object, as_list, as_object, as_string, as_text, dig
from wirewitness.model import Citation, Media, Opaque, ServerTool, Thinking, ToolResult, Unknown

CONTENT_TYPES = ("text", "image", "audio", "video", "document")

_SUMMARY = Thinking("", "summary", summary=True)
_SIGNATURE = Opaque("", "signature", signature=True)
_STEP_FIELDS = {
    "type", "role", "content", "summary", "signature", "id", "name", "arguments", "error",
    "added_tools", "removed_tools",
}  # fmt: skip
_UNFINISHED = ("queued", "in_progress")


def _read_content(content: Json, fold: Fold) -> None:
    match content:
        case str():
            fold.run(TEXT, content)
        case {"type": "text"}:
            fold.run(TEXT, content.get("text"))
        case {"type": kind} if kind in CONTENT_TYPES:
            data = as_text(content.get("data") or content.get("uri"))
            fold.put(Media(data, as_string(content.get("mime_type"))))
        case _:
            fold.put(Unknown(content))
    for annotation in as_list(dig(content, "annotations")):
        fold.put(Citation(annotation))


class InteractionStepReader:
    """This reads one step, either whole or as its start and then its deltas."""

    def __init__(self, fold: Fold, step: Object) -> None:
        self.fold = fold
        self._draft: Draft | None = None  # The thought, or the call.
        self._signature: Draft | None = None
        fold.running = None
        kind = step.get("type") or "model_output"
        if kind in CONTENT_TYPES:
            _read_content(step, fold)
        elif kind == "function_result":
            self._read_result(step)
        elif kind in ("thought", "function_call", "model_output", "user_input", "system_input"):
            self._read(kind, step)
        elif kind.endswith(("_call", "_result")):
            self._draft = fold.put(ServerTool(as_text(step.get("name") or kind), step))
        else:
            fold.put(Unknown(step))

    def _read(self, kind: str, step: Object) -> None:
        if kind == "function_call":
            self._draft = self.fold.call(step.get("id"), step.get("name"), step.get("arguments"))
        if kind == "thought":
            self._draft = self.fold.open(_SUMMARY)
        for content in as_list(step.get("summary")):
            self._think(content)
        for content in as_list(step.get("content")):
            _read_content(content, self.fold)
        self._sign(step.get("signature"))
        if step.get("error"):
            self.fold.fail(step["error"])
        self.fold.rest(step, _STEP_FIELDS)

    def _read_result(self, step: Object) -> None:
        result, content = step.get("result"), Fold(by_model=False)
        blocks = isinstance(result, list) and all(
            dig(each, "type") in CONTENT_TYPES for each in result
        )
        for each in as_list(result if blocks else as_text(result)):
            _read_content(each, content)
        id, name = as_string(step.get("call_id")), as_string(step.get("name"))
        put_result(self.fold, ToolResult(id, "", name, bool(step.get("is_error"))), content)

    def add(self, delta: Object) -> None:
        draft = self._draft
        match delta["type"]:
            case "text":
                self.fold.run(TEXT, delta["text"])
            case "thought_summary":
                self._think(delta.get("content"))
            case "thought_signature":
                self._sign(delta.get("signature"))
            case "text_annotation_delta":
                for annotation in as_list(delta.get("annotations")):
                    self.fold.put(Citation(annotation))
            case "arguments_delta" if draft:
                draft.add(delta.get("arguments"))
            case _ if draft and isinstance(draft.part, ServerTool):
                draft.part = replace(draft.part, raw=draft.part.raw | delta)
            case _:
                _read_content(delta, self.fold)

    def _think(self, content: Json) -> None:
        if dig(content, "type") == "text":
            self._draft = self._draft or self.fold.open(_SUMMARY)
            self._draft.add(content.get("text"))
        elif content:
            _read_content(content, self.fold)

    def _sign(self, piece: Json) -> None:
        if piece:
            self._signature = self._signature or self.fold.open(_SIGNATURE)
            self._signature.add(piece)


class InteractionsDecoder(Decoder):
    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        fold.reasoning_apart = True
        self._steps: dict[Json, InteractionStepReader] = {}

    def event(self, name: str, value: Object) -> None:
        match value.get("event_type", name):
            case "step.delta":
                index = value.get("index")
                if index not in self._steps:  # A stream that is resumed may open inside a step.
                    self._steps[index] = InteractionStepReader(self.fold, {})
                self._steps[index].add(value["delta"])
            case "step.start":
                self._steps[value.get("index")] = InteractionStepReader(self.fold, value["step"])
            case "step.stop" | "interaction.status_update":
                self._count(value.get("usage"))
            case "interaction.created":
                self._identify(value["interaction"])
            case "interaction.completed":
                self._end(value["interaction"])
            case _ if "status" in value and "event_type" not in value:
                self._end(value)
            case kind:
                self.fold.unknown(as_text(kind) or "event", value)

    def _identify(self, interaction: Object) -> None:
        fold = self.fold
        fold.id = interaction.get("id") or fold.id
        fold.model = interaction.get("model") or interaction.get("agent") or fold.model

    def _end(self, interaction: Object) -> None:
        fold, status = self.fold, interaction.get("status")
        self._identify(interaction)
        if not self._steps:
            for step in _latest_output(as_list(interaction.get("steps"))):
                InteractionStepReader(fold, step)
        self._count(interaction.get("usage"))
        fold.stop_reason, fold.finished = status, True
        fold.pending, fold.out_of_tokens = status in _UNFINISHED, status == "incomplete"
        if status == "failed":
            fold.fail(next(iter(as_list(interaction.get("errors"))), None))

    def _count(self, usage: Json) -> None:
        usage = as_object(usage)
        self.fold.count(
            input=usage.get("total_input_tokens"),
            output=usage.get("total_output_tokens"),
            reasoning=usage.get("total_thought_tokens"),
            cache_read=usage.get("total_cached_tokens"),
            tool_input=usage.get("total_tool_use_tokens"),
        )


def _latest_output(steps: list[Json]) -> list[Json]:
    """Leave out the input, which an interaction lists too when it is fetched again."""
    given = ("user_input", "system_input", "function_result")
    last = max((at for at, step in enumerate(steps) if step.get("type") in given), default=-1)
    return steps[last + 1 :]
