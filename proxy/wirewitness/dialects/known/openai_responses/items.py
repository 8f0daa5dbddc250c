"""The items of the Responses API are the same in a reply and in a later request."""

from dataclasses import replace

from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import join
from wirewitness.dialects.common import media, put_result
from wirewitness.dialects.drafts import Draft
from wirewitness.dialects.fold import REFUSAL, Fold
from wirewitness.dialects.shapes import Object, as_list, as_string, as_text, dig, first, without
from wirewitness.model import (
    Citation,
    Media,
    Opaque,
    Part,
    ServerTool,
    Text,
    Thinking,
    ToolResult,
    Unknown,
)

# Calls that the client runs, and the field that holds their arguments.
_CLIENT_CALLS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "local_shell_call": "action",
    "shell_call": "action",
    "computer_call": "action",
    "apply_patch_call": "operation",
    "tool_search_call": "arguments",
}
_SERVER_ITEMS = (
    "_call",
    "_output",
    "mcp_list_tools",
    "_request",
    "_response",
    "compaction",
    "compaction_summary",
    "compaction_trigger",
    "program",
    "reasoning_deadline",
    "current_time_reminder",
    "configuration_update",
)
_THINKING_FIELDS = {"summary_text": "summary", "reasoning_text": "reasoning_text"}
_RESULT_PARTS = (
    "input_text", "output_text", "text", "input_image", "input_file", "input_audio",
    "computer_screenshot",
)  # fmt: skip
_FIELDS = {
    "type", "id", "status", "role", "phase", "content", "summary", "encrypted_content", "signature",
    "format", "call_id", "name", "namespace", "arguments", "input", "caller", "async", "created_by",
    "metadata", "item_id",
    "output_index", "end_turn", "internal_chat_message_metadata_passthrough", "cache_control",
}  # fmt: skip


def kind_of(item: Object) -> str:
    kind: str = item.get("type") or ("message" if "role" in item else "item_reference")
    return kind


def is_result(item: Object) -> bool:
    kind = kind_of(item).replace("tool_search_output", "tool_search_call_output")
    return kind.removesuffix("_output") in _CLIENT_CALLS and kind.endswith("_output")


class ItemReader:
    """This reads one item from its deltas, from snapshots of it, or from both."""

    def __init__(self, fold: Fold, kind: str) -> None:
        self.fold = fold
        self.kind = kind
        self.id: Json = None
        self.done = False
        self.last_snapshot: Object | None = (
            None  # Set once the item has been read in its final form.
        )
        self._phase: str | None = None
        self._drafts: dict[tuple[str, Json], Draft] = {}
        self._streamed: dict[tuple[str, Json], Draft] = {}
        self._cited: list[Json] = []
        self._whole: Draft | None = None

    def text(self, kind: str, index: Json) -> Draft:
        """Return the draft for the deltas of one summary, reasoning text, text or refusal."""
        if not (draft := self._streamed.get((kind, index))):
            draft = self._streamed[kind, index] = self._draft(kind, index or 0)
        return draft

    def _draft(self, kind: str, index: Json) -> Draft:
        if (kind, index) not in self._drafts:
            self._drafts[kind, index] = self.fold.open(self._empty_part(kind))
        return self._drafts[kind, index]

    def _empty_part(self, kind: str) -> Part:
        if field := _THINKING_FIELDS.get(kind):
            return Thinking("", field, field == "summary", as_string(self.id))
        return REFUSAL if kind == "refusal" else Text("", self._phase)

    def arguments(self) -> Draft:
        self._whole = self._whole or self.fold.call(None, "", "")
        return self._whole

    def cite(self, annotation: Json) -> None:
        self._cited.append(annotation)
        self.fold.put(Citation(annotation))

    def read(self, item: Object, *, final: bool) -> None:
        """Read a snapshot of the item."""
        self.id = item.get("id") or self.id
        if self.kind in ("message", "reasoning"):
            self._read_text(item, final=final)
        elif self.kind in _CLIENT_CALLS and not _runs_on_server(item):
            self._read_call(item, final=final)
        elif is_result(item) and not self.fold.by_model:
            self._read_result(item)
        elif not self.done:
            self._read_other(item, final=final)
        if final:
            self.done, self.last_snapshot = True, item

    def read_part(self, part: Json, index: Json, *, summary: bool = False) -> None:
        part = {"type": "text", "text": part} if isinstance(part, str) else part
        match part.get("type"):
            case "refusal":
                self._settle("refusal", index, part.get("refusal"))
            case "output_text" | "input_text" | "text" | "summary_text" | "reasoning_text" as kind:
                thinks = self.kind == "reasoning" or kind in _THINKING_FIELDS
                usual = "reasoning_text" if thinks else "output_text"
                self._settle("summary_text" if summary else usual, index, part.get("text"))
                for annotation in as_list(part.get("annotations")):
                    if annotation not in self._cited:
                        self.cite(annotation)
            case _ if ("other", index) not in self._drafts:
                self._drafts["other", index] = self.fold.put(
                    media(part.get("input_audio") or part) or Unknown(part)
                )

    def _settle(self, kind: str, index: Json, text: Json) -> None:
        """Take a part's whole text, unless it has come as deltas under another label."""
        if not text:
            return
        if draft := self._drafts.get((kind, index or 0)):
            self.fold.settle(draft, text)
        elif not self._came_as_deltas(text):
            self.fold.settle(self._draft(kind, index or 0), text)

    def _came_as_deltas(self, text: Json) -> bool:
        sent = [join(draft.pieces) for draft in self._streamed.values()]
        return text in sent or text == "".join(sent)

    def _read_text(self, item: Object, *, final: bool) -> None:
        if "phase" in item:
            self._label(as_string(item["phase"]))
        if "summary" in item:
            for index, part in enumerate(as_list(item["summary"])):
                self.read_part(part, index, summary=True)
        if "content" in item:
            for index, part in enumerate(as_list(item["content"])):
                self.read_part(part, index)
        if not final:
            return
        for field in ("encrypted_content", "signature"):
            if data := item.get(field):
                self._read_opaque(field, data)
        if not self.done:
            self.fold.rest(item, _FIELDS)

    def _read_opaque(self, field: str, data: Json) -> None:
        """Read a ciphertext. A stream's last event encrypts anew, and either copy may go back.

        The copy in `output_item.added` may not: OpenAI says that it can be incomplete.
        """
        if not (draft := self._drafts.get((field, 0))):
            empty = Opaque("", field, signature=field == "signature", item_id=as_string(self.id))
            draft = self._drafts[field, 0] = self.fold.open(empty)
            draft.add(data)
            self._unmark_summary(data)
        elif isinstance(draft.part, Opaque) and as_string(data) and data not in draft.pieces:
            draft.part = replace(draft.part, alternatives=(data,))

    def _unmark_summary(self, data: str) -> None:
        """Count a summary as whole thinking if it equals the ciphertext, as Ollama's does."""
        drafts = [draft for (kind, _), draft in self._drafts.items() if kind == "summary_text"]
        if data == "".join([join(draft.pieces) for draft in drafts]):
            for draft in drafts:
                draft.part = Thinking("", "summary", item_id=as_string(self.id))

    def _label(self, phase: str | None) -> None:
        if phase and phase != self._phase:
            self._phase = phase
            for draft in self._drafts.values():
                draft.label(phase)

    def _read_call(self, item: Object, *, final: bool) -> None:
        arguments = first(item.get(_CLIENT_CALLS[self.kind]), item.get("actions"))
        name = item.get("name") or self.kind.removesuffix("_call")
        id = item.get("call_id") or item.get("id")
        if isinstance(arguments, str) or self._whole:
            if self._whole:
                self._whole.name(as_string(id), as_text(name))
            else:
                self._whole = self.fold.call(id, name, "")
            self.fold.settle(self._whole, as_string(arguments))
        elif final:
            self._whole = self.fold.call(id, name, arguments)
        if final and not self.done and self.kind in ("function_call", "custom_tool_call"):
            self.fold.rest(item, _FIELDS)

    def _read_result(self, item: Object) -> None:
        inner = ItemReader(Fold(by_model=False), "message")
        output = first(item.get("output"), item.get("tools"))
        if not all(
            isinstance(part, str) or dig(part, "type") in _RESULT_PARTS for part in as_list(output)
        ):
            output = as_text(output)
        for index, part in enumerate(as_list(output)):
            inner.read_part(part, index)
        id = as_string(item.get("call_id") or item.get("id"))
        put_result(self.fold, ToolResult(id, "", as_string(item.get("name"))), inner.fold)

    def _read_other(self, item: Object, *, final: bool) -> None:
        image = as_string(item.get("result")) if self.kind == "image_generation_call" else None
        part: Part = Unknown(item)
        if self.kind.endswith(_SERVER_ITEMS):
            name = as_text(item.get("name") or self.kind.removesuffix("_call"))
            part = ServerTool(name, without(item, "result") if image else item)
        self._whole = self._whole or self.fold.open(part)
        self._whole.part = part
        if image and final:
            self.fold.put(Media(image, f"image/{item.get('output_format') or 'png'}"))


def _runs_on_server(item: Object) -> bool:
    if item.get("execution") == "server":
        return True
    return "environment" in item and as_text(dig(item, "environment", "type")).startswith(
        "container"
    )
