"""This reads one choice of a chat completion: its deltas, or its message, sent or sent back."""

from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import join
from wirewitness.dialects.common import media
from wirewitness.dialects.drafts import Draft, parse_arguments
from wirewitness.dialects.fold import REFUSAL, TEXT, Fold
from wirewitness.dialects.repeats import Continuation
from wirewitness.dialects.shapes import Object, as_list, as_object, as_string, as_text, dig
from wirewitness.model import Citation, Media, Opaque, Part, ServerTool, Thinking, ToolCall, Unknown

PLAIN_THINKING = {
    name: Thinking("", name)
    for name in ("reasoning_content", "reasoning", "reasoning_text", "thinking")
}
# The fields that are one run of text, and those that say nothing of the reply.
_RUNS: dict[str, Part] = {**PLAIN_THINKING, "content": TEXT, "refusal": REFUSAL}
_BOOKKEEPING = {
    "role", "name", "index", "id", "channel", "token_id", "tool_call_id", "prefix", "partial",
    "padding", "audio_content", "cache_control", "copilot_cache_control", "finish_reason",
    "provider_metadata",
}  # fmt: skip
_BLOCK_LISTS = ("reasoning_details", "thinking_blocks")
_THINKING_FIELDS = {*PLAIN_THINKING, *_BLOCK_LISTS, "reasoning_opaque", "encrypted_content"}
_ORDINARY = {*_BOOKKEEPING, *_RUNS, *_BLOCK_LISTS, "tool_calls"}
_KNOWN = _ORDINARY | {
    "reasoning_opaque", "encrypted_content", "function_call", "annotations", "images", "audio",
    "executed_tools", "extra_content", "provider_specific_fields", "thought_signature",
    "thought_signatures",
}  # fmt: skip
_BARE_CALL = {"index", "id", "type", "function"}
_CALL_FIELDS = {
    "index", "id", "type", "function", "custom", "extra_content", "provider_specific_fields",
    "thought_signature", "cache_control",
}  # fmt: skip


class ChoiceReader:
    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self._calls: list[tuple[Json, Draft]] = []  # Each with its `index` on the wire.
        self._opaque: set[str] = set()
        self._summary_index: Json = None

    def read(self, delta: Object) -> None:
        """Read a delta or a message. Nearly every delta has one field, which is read at once."""
        only = None
        for name, value in delta.items():
            if value and name not in _BOOKKEEPING:
                if only or name not in _RUNS or type(value) is not str:
                    self._read_fields(delta)
                    return
                only = name
        if only:
            self.fold.run(_RUNS[only], delta[only])

    def continuation(self, delta: Object) -> Continuation | None:
        """Say which draft a delta just read has added to, if it held nothing but that text."""
        filled = [
            (name, value) for name, value in delta.items() if value and name not in _BOOKKEEPING
        ]
        running = self.fold.running
        match filled:
            case [(name, str())] if running and name in _RUNS:
                return Continuation(running, (name, "text"))  # Together repeats it in the choice.
            case [("reasoning", str()), ("reasoning_details", [{"text": str()} as detail])]:
                if running and not detail.get("signature"):
                    return Continuation(running, ("reasoning", "text"))
            case [("tool_calls", [{"function": {"arguments": str()} as function} as call])]:
                named = call.get("id") or function.get("name") or not call.keys() <= _BARE_CALL
                if not named and (draft := self._continued(call, None, "")):
                    return Continuation(draft, ("arguments",))
        return None

    def _read_fields(self, delta: Object) -> None:
        if extra := as_object(delta.get("provider_specific_fields")):  # LiteLLM's, mostly mirrors.
            delta = extra | {name: value for name, value in delta.items() if value}
        if not _THINKING_FIELDS.isdisjoint(delta):
            self._read_thinking(delta)
            self._sign(delta.get("reasoning_opaque"), "reasoning_opaque")
            self._sign(delta.get("encrypted_content"), "encrypted_content", signature=False)
        if "content" in delta:
            self.read_content(delta["content"])
        if "refusal" in delta:
            self.fold.run(REFUSAL, delta["refusal"])
        for call in as_list(delta.get("tool_calls")):
            self._read_call(call)
        if not delta.keys() <= _ORDINARY:
            self._read_rarities(delta)

    def _read_thinking(self, delta: Object) -> None:
        """Read the thinking once, under the richest of the fields in which a host repeats it."""
        plain = {name: delta[name] for name in PLAIN_THINKING if delta.get(name)}
        lists = {name: as_list(delta[name]) for name in _BLOCK_LISTS if delta.get(name)}
        texts = {name: "".join(map(_block_text, blocks)) for name, blocks in lists.items()}
        seen = [text for text in texts.values() if text]
        for name, text in plain.items():
            if not isinstance(text, str):
                self.fold.unknown(name, text, once=True)
            elif not any(_mirrors(text, source) for source in seen):
                seen.append(text)
                self.fold.run(PLAIN_THINKING[name], text)
        for field, blocks in lists.items():
            mirror = field == "thinking_blocks" and texts[field] == texts.get("reasoning_details")
            for block in blocks:
                self._read_block(block, field, mirror=mirror or self._is_repeat(block, plain))

    def _is_repeat(self, block: Object, plain: Object) -> bool:
        """Tell whether a signature comes with a repeat of the whole text that it signs."""
        running = self.fold.running
        if plain or not (block.get("signature") and running and running.kind == "thinking"):
            return False
        return _block_text(block) == join(running.pieces)

    def _read_block(self, block: Object, field: str, *, mirror: bool) -> None:
        kind, fold = block.get("type"), self.fold
        if kind in ("reasoning.encrypted", "redacted_thinking"):
            self._sign(block.get("data"), field, signature=False)
        elif kind in ("reasoning.text", "reasoning.summary", "thinking", None):
            summary = kind == "reasoning.summary"
            if not mirror and (text := _block_text(block)):
                index = (block.get("index"),) if summary else None
                if index != self._summary_index:
                    fold.running, self._summary_index = None, index
                fold.run(Thinking("", field, summary), text)
            self._sign_thinking(block.get("signature"), field)
        elif kind == "reasoning.server_tool_call":  # One of OpenRouter's own tools.
            fold.put(ServerTool(as_text(block.get("tool_name") or kind), block))
        else:
            fold.put(Unknown(block))

    def _sign_thinking(self, signature: Json, field: str) -> None:
        if signature and signature not in self._opaque:
            kinds = (draft.kind for draft in reversed(self.fold.drafts))
            if next((kind for kind in kinds if kind in ("thinking", "opaque")), "") != "thinking":
                self.fold.put(Thinking("", field))
            self._sign(signature, field)

    def _sign(self, data: Json, field: str, *, signature: bool = True) -> None:
        if data and data not in self._opaque:
            self._opaque.add(data)
            self.fold.open(Opaque("", field, signature)).add(data)

    def _read_google_signature(self, holder: Object) -> None:
        extra = as_object(holder.get("extra_content"))
        for source in (extra.get("google"), holder.get("provider_specific_fields"), holder):
            for data in as_list(
                dig(source, "thought_signature") or dig(source, "thought_signatures")
            ):
                self._sign(data, "thought_signature")
        self.fold.rest(extra, {"google"})

    def read_content(self, content: Json) -> None:
        for chunk in as_list(content):
            if isinstance(chunk, str):
                self.fold.run(TEXT, chunk)
            else:
                self._read_chunk(chunk)

    def _read_chunk(self, chunk: Object) -> None:
        match chunk.get("type"):
            case "text" | "input_text" | "output_text":
                self.fold.run(TEXT, chunk.get("text"))
            case "refusal":
                self.fold.run(REFUSAL, chunk.get("refusal"))
            case "thinking" | "reasoning":  # Mistral's, and Databricks's with `summary`.
                inner = as_list(chunk.get("thinking") or chunk.get("summary") or chunk.get("text"))
                for piece in inner:
                    text = piece if isinstance(piece, str) else piece.get("text")
                    self.fold.run(Thinking("", "content"), text)
                for holder in (*inner, chunk):
                    self._sign_thinking(dig(holder, "signature"), "content")
            case "redacted_thinking":
                self._sign(chunk.get("data"), "content", signature=False)
            case "reference":
                self.fold.put(Citation(chunk))
            case kind:
                self.fold.put(
                    media(chunk.get(str(kind)) or chunk.get("source") or chunk) or Unknown(chunk)
                )

    def _read_rarities(self, delta: Object) -> None:
        if call := delta.get("function_call"):
            self._read_call({"function": call})
        self._read_google_signature(delta)
        for annotation in as_list(delta.get("annotations")):
            self.fold.put(Citation(annotation))
        for tool in as_list(delta.get("executed_tools")):
            self.fold.put(ServerTool(as_text(tool.get("type")), tool))
        self.read_content(delta.get("images"))
        if audio := delta.get("audio"):
            self.fold.run(TEXT, audio.get("transcript"))
            self.fold.run(Media("", "audio"), audio.get("data"))
        self.fold.rest(delta, _KNOWN)

    def _read_call(self, call: Object) -> None:
        function = call.get("function") or call.get("custom")
        if function is None and call.get("type") not in ("function", "custom", None):
            self.fold.put(ServerTool(as_text(call["type"]), call))
            return
        function = as_object(function)
        name, arguments = function.get("name"), function.get("arguments")
        if arguments is None:
            arguments = function.get("input")
        if draft := self._continued(call, name, arguments):
            _extend(draft, as_string(call.get("id")), name, arguments)
        elif name or arguments or call.get("id"):
            draft = self.fold.call(call.get("id"), name, "" if arguments is None else arguments)
            self._calls.append((call.get("index"), draft))
        if not call.keys() <= _BARE_CALL:
            self._read_google_signature(call)
            self.fold.rest(call, _CALL_FIELDS)

    def _continued(self, call: Object, name: Json, arguments: Json) -> Draft | None:
        """Find the call that a fragment belongs to. Hosts omit or repeat indexes, ids and names."""
        id, index = call.get("id"), call.get("index")
        earlier = [draft for at, draft in reversed(self._calls) if index in (None, at)]
        if not earlier:
            return None
        same_id = [draft for draft in earlier if id and _call_of(draft).id == id]
        draft = (same_id or earlier)[0]
        if not name:
            return draft
        if not same_id and (index is None or (id and _call_of(draft).id)):
            return None
        return None if _starts_anew(draft, name, arguments) else draft


def _starts_anew(draft: Draft, name: str, arguments: Json) -> bool:
    """Tell a new call by another name, or by a new object after a complete one."""
    if not draft.pieces:
        return False
    if _call_of(draft).name not in ("", name):
        return True
    return as_text(arguments).startswith("{") and parse_arguments(join(draft.pieces)) is not None


def _call_of(draft: Draft) -> ToolCall:
    assert isinstance(draft.part, ToolCall)
    return draft.part


def _extend(draft: Draft, id: str | None, name: Json, arguments: Json) -> None:
    call = _call_of(draft)
    if id or name:
        draft.name(id, call.name if name in (None, call.name) else call.name + name)
    draft.add(as_text(arguments))


def _block_text(block: Object) -> str:
    text: str = block.get("text") or block.get("summary") or block.get("thinking") or ""
    return text


def _mirrors(text: str, source: str) -> bool:
    """Tell whether a text repeats its source, but for the whitespace between blocks."""
    return text == source or "".join(text.split()) in "".join(source.split())
