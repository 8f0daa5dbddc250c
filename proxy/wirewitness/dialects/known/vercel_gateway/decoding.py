"""This reads the AI SDK's stream parts, and the content that its results and prompts share."""

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.base import Decoder
from wirewitness.dialects.common import media, put_result
from wirewitness.dialects.drafts import Draft
from wirewitness.dialects.fold import TEXT, Fold
from wirewitness.dialects.shapes import Object, as_list, as_object, as_string, as_text, dig, pick
from wirewitness.model import Citation, Media, Opaque, ServerTool, Thinking, ToolResult, Unknown

_THINKING = Thinking("", "reasoning")
# Where each upstream provider's payload is, in the metadata under that provider's name.
_SIGNATURES = ("signature", "thoughtSignature")
_ENCRYPTED = ("redactedData", "reasoningEncryptedContent")
_FILES = ("file", "reasoning-file", "media", "image-", "file-")
_BOOKKEEPING = ("stream-start", "tool-input-end", "raw", "ping")


class ContentReader:
    """This reads whole parts, and the signatures and ciphertexts of any part."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self._seen: set[str] = set()  # One payload can be repeated on several parts and events.

    def read(self, part: Json) -> None:
        fold = self.fold
        part = {"type": "text", "text": part} if isinstance(part, str) else part
        match kind := part["type"]:
            case "text" | "reasoning":
                if part["text"]:
                    fold.open(TEXT if kind == "text" else _THINKING).add(part["text"])
            case "tool-call" if not part.get("providerExecuted"):
                fold.call(part.get("toolCallId"), part.get("toolName"), part.get("input"))
            case "tool-result" if not fold.by_model:
                self._read_result(part)
            case (
                "tool-call"
                | "tool-result"
                | "tool-approval-request"
                | "tool-approval-response"
                | "custom"
            ):
                fold.put(ServerTool(as_text(part.get("toolName") or kind), part))
            case "source":
                fold.put(Citation(part))
            case _:
                fold.put(_file(part) if kind.startswith(_FILES) else Unknown(part))
        self.read_payloads(metadata_of(part), unshown=kind == "reasoning" and not part["text"])

    def read_payloads(self, metadata: Json, *, unshown: bool, final: bool = True) -> None:
        """Read the signatures and the encrypted reasoning in a part's metadata.

        `unshown` says that they belong to reasoning with no text, which has no part yet.

        Encrypted reasoning counts only in its final form.
        """
        names = _SIGNATURES + _ENCRYPTED if final else _SIGNATURES
        for values in map(as_object, as_object(metadata).values()):
            for name in names:
                if (data := as_string(values.get(name))) and data not in self._seen:
                    self._seen.add(data)
                    if unshown and name in _SIGNATURES:
                        self.fold.put(_THINKING)
                    self.fold.put(Opaque(data, name, signature=name in _SIGNATURES))

    def _read_result(self, part: Object) -> None:
        output, inner = as_object(part.get("output")), ContentReader(Fold(by_model=False))
        kind = as_text(output.get("type"))
        if kind == "content":
            for each in output["value"]:
                inner.read(each)
        else:
            inner.read(as_text(pick(output, ("value", "reason"))))
        id, name = as_string(part.get("toolCallId")), as_string(part.get("toolName"))
        failed = kind.startswith("error") or kind == "execution-denied"
        put_result(self.fold, ToolResult(id, "", name, failed), inner.fold)


def metadata_of(part: Object) -> Json:
    return part.get("providerMetadata") or part.get("providerOptions")


def _file(part: Object) -> Media:
    """Read a file. Version 4 wraps its data in an object that says what kind of data it is."""
    source = pick(part, ("data", "url", "fileId"))
    found = media(source) or Media(as_text(pick(source, ("text", "reference")) or source))
    return Media(found.data, as_string(part.get("mediaType")) or found.media_type)


class GatewayDecoder(Decoder):
    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        self._content = ContentReader(fold)
        # By the kind of block and its id: text and reasoning may use the same ids.
        self._drafts: dict[tuple[str, Json], Draft] = {}
        self._metadata: dict[tuple[str, Json], Json] = {}
        self._calls: dict[Json, Draft] = {}

    def event(self, name: str, value: Object) -> None:
        fold = self.fold
        match kind := value.get("type"):
            case (
                "text-delta"
                | "reasoning-delta"
                | "text-start"
                | "reasoning-start"
                | "text-end"
                | "reasoning-end"
            ):
                self._read_block(kind, value)
            case "tool-input-start":
                if not value.get("providerExecuted"):
                    self._calls[value["id"]] = fold.call(value["id"], value.get("toolName"), "")
            case "tool-input-delta":
                if draft := self._calls.get(value["id"]):
                    draft.add(value["delta"])
            case "tool-call" if value.get("toolCallId") in self._calls:
                fold.settle(self._calls.pop(value["toolCallId"]), as_text(value.get("input")))
                self._content.read_payloads(metadata_of(value), unshown=False)
            case "response-metadata":
                self._identify(value)
            case "finish":
                self._finish(value)
            case None:
                for part in value["content"]:
                    self._content.read(part)
                self._identify(as_object(value.get("response")))
                self._finish(value)
            case _ if kind not in _BOOKKEEPING:
                self._content.read(value)

    def _read_block(self, kind: str, event: Object) -> None:
        """Read an event of a block. As in the AI SDK, its latest metadata replaces the earlier."""
        block, _, step = kind.partition("-")
        key = block, event.get("id")
        if text := event.get("delta"):
            if key not in self._drafts:
                self._drafts[key] = self.fold.open(TEXT if block == "text" else _THINKING)
            self._drafts[key].add(text)
        if metadata := metadata_of(event):
            self._metadata[key] = metadata
        unshown = block == "reasoning" and key not in self._drafts
        if step == "delta" and metadata:
            self._content.read_payloads(metadata, unshown=unshown, final=False)
        elif step == "end":
            self._content.read_payloads(self._metadata.pop(key, None), unshown=unshown)
            self._drafts.pop(key, None)
            for citation in as_list(event.get("citations")):
                self.fold.put(Citation(citation))

    def _identify(self, response: Object) -> None:
        fold = self.fold
        fold.id, fold.model = response.get("id") or fold.id, response.get("modelId") or fold.model

    def _finish(self, ending: Object) -> None:
        """Read the stop reason and the counts, which version 2 has in a flatter form."""
        fold, reason, usage = self.fold, ending.get("finishReason"), as_object(ending.get("usage"))
        fold.stop_reason, fold.finished = dig(reason, "unified") or reason, True
        if fold.stop_reason == "error":
            fold.fail("the reply ended with finishReason error")
        given, written = usage.get("inputTokens"), usage.get("outputTokens")
        if isinstance(given, dict):
            fold.count(
                input=given.get("total"),
                cache_read=given.get("cacheRead"),
                cache_write=given.get("cacheWrite"),
                output=dig(written, "total"),
                reasoning=dig(written, "reasoning"),
            )
        else:
            fold.count(
                input=given,
                cache_read=usage.get("cachedInputTokens"),
                output=written,
                reasoning=usage.get("reasoningTokens"),
                total=usage.get("totalTokens"),
            )
