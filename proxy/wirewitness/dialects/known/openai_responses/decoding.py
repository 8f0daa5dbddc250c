"""This reads the events of the Responses API, or a whole response."""

import re

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.base import Decoder
from wirewitness.dialects.drafts import Draft
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.known.openai_responses.items import ItemReader, kind_of
from wirewitness.dialects.repeats import Continuation
from wirewitness.dialects.shapes import Object, as_list, as_object, dig, pick

# The events that carry text: the item that they belong to, and the kind of text.
_TEXTS = {
    "response.output_text": ("message", "output_text"),
    "response.refusal": ("message", "refusal"),
    "response.reasoning_summary_text": ("reasoning", "summary_text"),
    "response.reasoning_text": ("reasoning", "reasoning_text"),
    "response.reasoning": ("reasoning", "reasoning_text"),
    "response.function_call_arguments": ("function_call", None),
    "response.custom_tool_call_input": ("custom_tool_call", None),
}
_DELTAS = {f"{name}.delta": place for name, place in _TEXTS.items()}
_SNAPSHOTS = {f"{name}.done": place for name, place in _TEXTS.items()}
_OPEN = ("response.created", "response.in_progress", "response.queued")
# Progress that the item's closing snapshot repeats, and news of the connection or the account.
_BOOKKEEPING = re.compile(
    r"response\.(\w+_call\w*|mcp_list_tools|compaction|steer)\.\w+|(\w+\.)?(rate_limits|metadata)(\.\w+)?"
    r"|(codex|responsesapi)\..*|(response\.)?(keep_?alive|ping)"
)


class ResponsesDecoder(Decoder):
    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        # The keys are `output_index` and the item's kind, since ids can change.
        self._open: dict[tuple[Json, str], ItemReader] = {}
        self._items: list[ItemReader] = []

    def event(self, name: str, value: Object) -> None:
        kind = value.get("type", name)
        if place := _DELTAS.get(kind):
            if text := value["delta"]:
                draft = self._draft(value, *place)
                draft.add(text)
                self.continuation = Continuation(draft, ("delta",))
        elif place := _SNAPSHOTS.get(kind):
            if text := value.get("text") or pick(value, ("refusal", "arguments", "input")):
                self.fold.settle(self._draft(value, *place), text)
        elif isinstance(response := value.get("response"), dict):
            self._read_response(response, final=kind not in _OPEN)
        elif "type" not in value and value.keys() & {"output", "status"}:
            self._read_response(value, final=True)
        else:
            self._read_other(kind, value)

    def _read_other(self, kind: str, value: Object) -> None:
        match kind.removeprefix("response."):
            case "output_item.added":
                self._read_item(value, final=False)
            case "output_item.done":
                self._read_item(value, final=True)
            case "reasoning_summary_part.added" | "reasoning_summary_part.done":
                item = self._item(value, "reasoning")
                item.read_part(value["part"], value.get("summary_index"), summary=True)
            case (
                "content_part.added"
                | "content_part.done"
                | "reasoning_part.added"
                | "reasoning_part.done"
            ):
                item = self._item(value, "reasoning" if self._is_reasoning(value) else "message")
                item.read_part(value["part"], value.get("content_index"))
            case "output_text.annotation.added":
                self._item(value, "message").cite(value["annotation"])
            case "error":
                self.fold.fail(value)
            case _ if "input_tokens" in value:
                self._count(value)
                self.fold.finished = True
            case _ if not _BOOKKEEPING.fullmatch(kind):
                self.fold.unknown(kind or "event", value.get("delta") or value)

    def _is_reasoning(self, event: Object) -> bool:
        """Tell whether an event's part is reasoning, by its type or by the item that is open."""
        if event["part"].get("type") == "reasoning_text":
            return True
        index = event.get("output_index")
        return (index, "reasoning") in self._open and (index, "message") not in self._open

    def _item(self, event: Object, kind: str, *, new: bool = False) -> ItemReader:
        key = event.get("output_index"), kind
        if new or not (item := self._open.get(key)):
            item = self._open[key] = ItemReader(self.fold, kind)
            self._items.append(item)
        return item

    def _draft(self, event: Object, item_kind: str, text_kind: str | None) -> Draft:
        item = self._item(event, item_kind)
        if not text_kind:
            return item.arguments()
        index = event.get("summary_index" if text_kind == "summary_text" else "content_index")
        return item.text(text_kind, index)

    def _read_item(self, event: Object, *, final: bool) -> None:
        raw = event["item"]
        item = self._item(event, kind_of(raw))
        if item.done or (not final and item.id not in (None, raw.get("id"))):
            item = self._item(event, item.kind, new=True)
        item.read(raw, final=final)

    def _read_response(self, response: Object, *, final: bool) -> None:
        fold = self.fold
        fold.id, fold.model = response.get("id") or fold.id, response.get("model") or fold.model
        if usage := response.get("usage"):
            self._count(usage)
        if not final:
            return
        output = as_list(response.get("output"))
        if response.get("object") == "response.compaction":  # The rest repeats the request.
            output = [item for item in output if "compaction" in kind_of(item)]
        self._read_output(output)
        fold.pending = response.get("status") in ("queued", "in_progress")
        fold.stop_reason = dig(response, "incomplete_details", "reason") or response.get("status")
        fold.finished = True
        if response.get("error") or response.get("status") == "failed":
            fold.fail(response.get("error"))

    def _read_output(self, output: list[Json]) -> None:
        """Pair the closing list with the items already seen: by id, or else by kind and order."""
        if output == [item.last_snapshot for item in self._items]:
            return
        ids = [raw.get("id") for raw in output]
        by_id = {item.id: item for item in self._items if item.id and ids.count(item.id) == 1}
        spare = [item for item in self._items if by_id.get(item.id) is not item]
        for raw in output:
            same = (each for each in spare if each.kind == kind_of(raw))
            item = by_id.get(raw.get("id")) or next(same, None)
            if item in spare:
                spare.remove(item)
            item = item or self._item({}, kind_of(raw), new=True)
            if raw != item.last_snapshot:
                item.read(raw, final=True)

    def _count(self, usage: Json) -> None:
        usage = as_object(usage)
        self.fold.count(
            input=usage.get("input_tokens"),
            output=usage.get("output_tokens"),
            total=usage.get("total_tokens"),
            reasoning=dig(usage, "output_tokens_details", "reasoning_tokens"),
            cache_read=dig(usage, "input_tokens_details", "cached_tokens"),
            cache_write=dig(usage, "input_tokens_details", "cache_write_tokens"),
        )
