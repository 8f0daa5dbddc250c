"""This reads Anthropic's events, and the content blocks that replies and requests share."""

from dataclasses import replace

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.base import Decoder
from wirewitness.dialects.common import put_result
from wirewitness.dialects.drafts import Draft
from wirewitness.dialects.fold import TEXT, Fold
from wirewitness.dialects.repeats import Continuation
from wirewitness.dialects.shapes import Object, as_list, as_object, as_string, as_text, dig
from wirewitness.dialects.usage import tally
from wirewitness.model import (
    Citation,
    ExtraWork,
    Media,
    Opaque,
    ServerTool,
    Thinking,
    ToolResult,
    Unknown,
)

_THINKING, _SIGNATURE = Thinking("", "thinking"), Opaque("", "signature", signature=True)
_CONNECTOR = Thinking("", "connector_text")
_DELTA_TEXT = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "input_json_delta": "partial_json",
}
_SERVER_BLOCKS = (
    "_tool_use",
    "_tool_result",
    "_tool_listing",
    "compaction",
    "container_upload",
    "fallback",
    "tool_reference",
    "tool_addition",
    "tool_removal",
)
_BILLED_APART = ("compaction", "advisor_message")  # The iterations that `usage` itself leaves out.
_BLOCK_FIELDS = {
    "type", "text", "citations", "thinking", "signature", "data", "id", "name", "input", "caller",
    "toolset_name", "cache_control", "parsed_output", "connector_text",
}  # fmt: skip
_MESSAGE_FIELDS = {
    "type", "id", "role", "model", "content", "usage", "stop_reason", "stop_sequence",
    "stop_details", "container", "context_management", "diagnostics", "input_transformations",
    "incomplete_content",
    "amazon-bedrock-invocationMetrics", "amazon-bedrock-guardrailAction", "amazon-bedrock-trace",
}  # fmt: skip


def read_block(block: Json, fold: Fold) -> Draft:
    """Open a content block with whatever it already holds, and return it for more."""
    block = {"type": "text", "text": block} if isinstance(block, str) else block
    match block["type"]:
        case "text":
            draft = fold.open(TEXT)
            draft.add(block.get("text"))
            for citation in as_list(block.get("citations")):
                fold.put(Citation(citation))
        # A connector text has signed words between tool calls, and the API treats it as thinking.
        case "thinking" | "connector_text" as kind:
            draft = fold.open(_THINKING if kind == "thinking" else _CONNECTOR)
            draft.add(block.get(kind))
            if signature := block.get("signature"):
                fold.open(_SIGNATURE).add(signature)
        case "redacted_thinking":
            draft = fold.open(Opaque("", "redacted_thinking"))
            draft.add(block.get("data"))
        case "tool_use":
            draft = fold.call(block.get("id"), block.get("name"), block.get("input"))
        case _:
            return _read_other_block(block, fold)
    fold.rest(block, _BLOCK_FIELDS)
    return draft


def _read_other_block(block: Object, fold: Fold) -> Draft:
    kind, source = block["type"], as_object(block.get("source"))
    if kind == "tool_result":
        inner = Fold(by_model=False)
        for each in as_list(block.get("content")):
            read_block(each, inner)
        result = ToolResult(
            as_string(block.get("tool_use_id")), "", error=bool(block.get("is_error"))
        )
        return put_result(fold, result, inner)
    if data := as_string(source.get("data") or source.get("url") or source.get("file_id")):
        return fold.put(Media(data, as_string(source.get("media_type"))))
    if blocks := as_list(
        block.get("content") if kind == "search_result" else source.get("content")
    ):
        return [read_block(each, fold) for each in blocks][-1]  # A document in blocks of its own.
    if kind == "fallback":
        _withdraw_before_fallback(fold)
        fold.model = dig(block, "to", "model") or fold.model
    if kind.endswith(_SERVER_BLOCKS):
        return fold.put(ServerTool(as_text(block.get("name") or kind), block))
    return fold.put(Unknown(block))


def _read_incomplete(block: Object, fold: Fold) -> None:
    if block["type"] == "incomplete_tool_use":
        fold.call(block.get("tool_use_id"), block.get("name"), block.get("partial_json"))
    else:
        read_block(block | {"type": block["type"].removeprefix("incomplete_")}, fold)


def _withdraw_before_fallback(fold: Fold) -> None:
    """Withdraw what a model that declined has sent, but for text and answered server tools."""
    servers = {
        each.index: each.part.raw for each in fold.drafts if isinstance(each.part, ServerTool)
    }
    answered = {dig(raw, "tool_use_id") for raw in servers.values()}
    for draft in fold.drafts:
        call_id = dig(servers.get(draft.index), "id")
        if draft.kind in ("thinking", "opaque", "tool_call") or (
            call_id and call_id not in answered
        ):
            fold.withdrawn.add(draft.index)


class AnthropicDecoder(Decoder):
    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        self._blocks: dict[Json, Draft] = {}
        self._block_start = 0  # The index of the latest block's first part.
        self._signatures: dict[Draft, Draft] = {}

    def event(self, name: str, value: Object) -> None:
        match value.get("type", name):
            case "content_block_delta":
                self._read_delta(value.get("index"), value["delta"])
            case "content_block_start":
                self._block_start = len(self.fold.drafts)
                self._blocks[value.get("index")] = read_block(value["content_block"], self.fold)
            case "message_start":
                self._read_message(value["message"])
            case "message_delta":
                self._read_message(as_object(value.get("delta")))
                self._count(value.get("usage"))
                self._read_transformations(value)
            case "message_stop":
                self.fold.finished = True
            case "content_block_stop" if value.get("incomplete"):
                self._withdraw_since(self._block_start)
            case "content_block_stop" | "ping":
                pass
            case kind:
                self._read_body(kind, value)

    def _read_body(self, kind: Json, value: Object) -> None:
        if "input_tokens" in value:
            self._count(value)
        elif kind == "message" or "content" in value:
            self._read_message(value)
        else:
            self.fold.unknown(as_text(kind) or "event", value)
            return
        self.fold.finished = True

    def _read_delta(self, index: Json, delta: Object) -> None:
        kind, draft = delta["type"], self._blocks.get(index)
        if key := _DELTA_TEXT.get(kind):
            if key != "partial_json" and (not draft or draft.kind != key):
                # A gateway that translates from another API may not announce a block.
                draft = self._blocks[index] = self.fold.open(TEXT if key == "text" else _THINKING)
            self._blocks[index].add(delta[key])
            self.continuation = Continuation(self._blocks[index], (key,))
        elif kind == "connector_text_delta" and draft:
            draft.add(delta["connector_text"])
        elif kind == "signature_delta":
            self._sign(draft or self.fold.open(_THINKING), delta["signature"])
        elif kind == "citations_delta":
            self.fold.put(Citation(delta["citation"]))
        elif kind == "compaction_delta" and draft and isinstance(draft.part, ServerTool):
            draft.part = replace(draft.part, raw=draft.part.raw | delta | {"type": "compaction"})
        else:
            self.fold.unknown(kind, delta)

    def _sign(self, block: Draft, piece: Json) -> None:
        if piece:
            if block not in self._signatures:
                self._signatures[block] = self.fold.open(_SIGNATURE)
            self._signatures[block].add(piece)

    def _read_message(self, message: Object) -> None:
        fold = self.fold
        fold.id, fold.model = message.get("id") or fold.id, message.get("model") or fold.model
        fold.stop_reason = message.get("stop_reason") or fold.stop_reason
        for block in as_list(message.get("content")):
            read_block(block, fold)
        complete = len(fold.drafts)
        for block in as_list(message.get("incomplete_content")):
            _read_incomplete(block, fold)
        self._withdraw_since(complete)
        self._count(message.get("usage"))
        self._read_transformations(message)
        fold.rest(message, _MESSAGE_FIELDS)

    def _withdraw_since(self, first: int) -> None:
        self.fold.withdrawn.update(range(first, len(self.fold.drafts)))

    def _read_transformations(self, holder: Object) -> None:
        """Note the thinking that was dropped. After a fallback, the later list counts."""
        if (entries := holder.get("input_transformations")) is not None:
            dropped = [each for each in entries if each.get("type") == "thinking_dropped"]
            reasons = (as_text(each.get("reason")) for each in dropped)
            self.fold.dropped_thinking = tuple(dict.fromkeys(reasons))

    def _count(self, usage: Json) -> None:
        if not usage:
            return
        self.fold.cache_apart = True
        self.fold.count(**_counts(usage))
        if iterations := as_list(dig(usage, "iterations")):
            self.fold.extra_work = tuple(
                ExtraWork(tally(_counts(each), cache_apart=True), as_string(each.get("model")))
                for each in iterations
                if dig(each, "type") in _BILLED_APART
            )


def _counts(usage: Json) -> Object:
    return {
        "input": dig(usage, "input_tokens"),
        "output": dig(usage, "output_tokens"),
        "reasoning": dig(usage, "output_tokens_details", "thinking_tokens"),
        "cache_read": dig(usage, "cache_read_input_tokens"),
        "cache_write": dig(usage, "cache_creation_input_tokens"),
        "cache_write_1h": dig(usage, "cache_creation", "ephemeral_1h_input_tokens"),
    }
