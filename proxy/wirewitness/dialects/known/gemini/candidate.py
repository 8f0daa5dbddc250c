"""This reads the parts of one Gemini candidate, or those of a turn that is sent back."""

import re
from dataclasses import replace

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.drafts import Draft
from wirewitness.dialects.fold import TEXT, Fold
from wirewitness.dialects.shapes import Object, as_list, as_object, as_string, as_text, dig, first
from wirewitness.model import Citation, Media, Opaque, ServerTool, Thinking, ToolCall, ToolResult

_THOUGHT = Thinking("", "thought")
_SIGNATURE = Opaque("", "thoughtSignature", signature=True)
_PLAIN = {"text", "thought"}
_SERVER_PARTS = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")
_SOURCES = ("citationMetadata", "groundingMetadata", "urlContextMetadata")
_PART_FIELDS = {
    "text", "thought", "thoughtSignature", "functionCall", "functionResponse", "inlineData",
    "fileData", "videoMetadata", "mediaResolution", "partMetadata", "mediaProcessing",
    "speechMetadata", "documentMetadata", "spreadsheetMetadata", "audioMetadata", "imageMetadata",
    "audioTranscription", *_SERVER_PARTS,
}  # fmt: skip
_CANDIDATE_FIELDS = {
    "content", "index", "finishReason", "finishMessage", "safetyRatings", "tokenCount",
    "avgLogprobs", "logprobsResult", "continuationToken", *_SOURCES,
}  # fmt: skip
_STEP = re.compile(r"""\.([^.\[]+)|\[(\d+)\]|\[['"](.*?)['"]\]""")


def camel(value: Object) -> Object:
    """Spell an object's names in camel case, because the API takes snake case too."""
    if "_" not in "".join(value):
        return value
    return {
        re.sub("_(.)", lambda found: found[1].upper(), name) if "_" in name else name: item
        for name, item in value.items()
    }


class CandidateReader:
    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self._arguments: Json = None  # Those of the latest call, which may still be coming.
        self._cited: list[Json] = []

    def read(self, candidate: Object) -> None:
        if content := candidate.get("content"):
            self.read_parts(content.get("parts"))
        if reason := candidate.get("finishReason"):
            self.fold.stop_reason, self.fold.finished = reason, True
        for name in _SOURCES:
            if (sources := candidate.get(name)) and sources not in self._cited:
                self._cited.append(sources)
                self.fold.put(Citation({name: sources}))
        self.fold.rest(candidate, _CANDIDATE_FIELDS)

    def continued_by(self, candidate: Object) -> Draft | None:
        """Return the draft to which a candidate just read added text, if it did nothing else."""
        match candidate:
            case {"content": {"parts": [{"text": str(text)} as part]}} if text:
                if part.keys() <= _PLAIN and candidate.keys() <= {"content", "index"}:
                    return self.fold.running
        return None

    def read_parts(self, parts: Json) -> None:
        for part in as_list(parts):
            if isinstance(part, str):
                self.fold.run(TEXT, part)
            elif part.keys() <= _PLAIN:
                self.fold.run(_THOUGHT if part.get("thought") else TEXT, part.get("text"))
            else:
                self._read_part(camel(part))

    def _read_part(self, part: Object) -> None:
        fold, signature = self.fold, part.get("thoughtSignature")
        fold.run(_THOUGHT if part.get("thought") else TEXT, part.get("text"))
        thinking = fold.running and fold.running.kind == "thinking"
        if signature and part.get("thought") and part.get("text") == "" and not thinking:
            fold.put(_THOUGHT)
        if (call := part.get("functionCall")) is not None:
            self._read_call(call)
        if result := part.get("functionResponse"):
            self._read_result(result)
        if source := camel(part.get("inlineData") or part.get("fileData") or {}):
            data = as_text(source.get("data") or source.get("fileUri"))
            fold.put(Media(data, as_string(source.get("mimeType"))))
        fold.run(TEXT, dig(part, "audioTranscription", "text"))
        for name in filter(part.get, _SERVER_PARTS):
            fold.put(ServerTool(name, part[name]))
        if signature:
            fold.open(_SIGNATURE).add(signature)
        fold.rest(part, _PART_FIELDS)

    def _read_call(self, call: Object) -> None:
        """Read a call. Vertex can stream its arguments, as values that each name their place."""
        if call.get("name") or self._arguments is None:
            part = self.fold.call(call.get("id"), call.get("name"), call.get("args")).part
            self._arguments = part.arguments if isinstance(part, ToolCall) else {}
        for piece in as_list(call.get("partialArgs")):
            _place(self._arguments, piece)

    def _read_result(self, result: Object) -> None:
        response = result.get("response")
        values = list(as_object(response).values())
        text = values[0] if len(values) == 1 and isinstance(values[0], str) else as_text(response)
        id, name = as_string(result.get("id")), as_string(result.get("name"))
        self.fold.put(ToolResult(id, text, name, error="error" in as_object(response)))
        content = Fold(by_model=False)
        CandidateReader(content).read_parts(result.get("parts"))
        for part in content.parts():
            self.fold.put(replace(part, of_result=True) if isinstance(part, Media) else part)


def _place(arguments: Object, piece: Object) -> None:
    steps = [
        int(at) if at else key or quoted for key, at, quoted in _STEP.findall(piece["jsonPath"])
    ]
    holder: Json = arguments
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        if isinstance(holder, list) and step == len(holder):
            holder.append(None)
        have = holder[step] if isinstance(holder, list) else holder.get(step)
        if following is not None:
            holder[step] = first(have, [] if isinstance(following, int) else {})
        elif "stringValue" in piece:
            holder[step] = (have or "") + piece["stringValue"]
        else:
            holder[step] = first(piece.get("numberValue"), piece.get("boolValue"))
        holder = holder[step]
