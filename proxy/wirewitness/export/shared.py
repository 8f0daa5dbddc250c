"""A capture as it is handed on. Every format reads this, so every format is masked alike."""

from collections.abc import Iterator
from dataclasses import replace

from wirewitness import jsonio
from wirewitness.capture import Call, Capture
from wirewitness.capture.exchange import About, Read
from wirewitness.export.keys import Keys, has_key
from wirewitness.export.streams import is_aws, masked_reads
from wirewitness.model import to_json

# Each request repeats the history of the last. Cut where no key or escape can lie, its stretches
# repeat too, and are searched once.
_SEAM = b"},"
_REMEMBERED_BYTES = 32 << 20


class Shared(Capture):
    """All of a capture's calls, or `only` one, with key-shaped strings masked in both bodies."""

    def __init__(self, source: Capture, only: int | None = None, *, mask: bool = True) -> None:
        self.source, self.path, self.only = source, source.path, only
        self.keys = Keys()
        self.masked_calls: set[int] = set()
        self._mask = mask
        self._stretches: dict[bytes, bytes] = {}
        self._remembered = 0

    @property
    def about(self) -> About:
        return self.source.about

    def __len__(self) -> int:
        return len(self.source)

    def __iter__(self) -> Iterator[Call]:
        calls = self.source if self.only is None else [self.source.call(self.only)]
        return map(self._masked, calls)

    def _call(self, number: int) -> Call:
        return self._masked(self.source.call(number))

    def clean(self, text: str) -> str:
        """Mask text that comes from elsewhere, such as a transcript."""
        return self.keys.mask(text) if self._mask else text

    def _masked(self, call: Call) -> Call:
        if not self._mask:
            return call
        reads, request = self._response(call), self._request(call)
        if (request, reads) == (call.request_body, call.body_reads()):
            return call
        self.masked_calls.add(call.number)
        exchange = replace(call.exchange, request=request, reads=reads, masked=True, decoded=True)
        return Call(call.number, exchange)

    def _response(self, call: Call) -> tuple[Read, ...]:
        body, reply = call.response_body, call.reply
        seen_whole = call.dialect and not is_aws(body)
        if seen_whole and not has_key(body + jsonio.dumps(to_json(reply))):
            return call.body_reads()
        self.keys.spare(part for parts in (reply.parts, *reply.alternatives) for part in parts)
        return masked_reads(call.body_reads(), self.keys, websocket=call.head.websocket)

    def _request(self, call: Call) -> bytes:
        if self._remembered > _REMEMBERED_BYTES:
            self._stretches, self._remembered = {}, 0
        stretches = call.request_body.split(_SEAM)
        fresh = {each: each for each in stretches if each not in self._stretches}
        if suspects := list(filter(has_key, fresh)):
            self.keys.spare(part for message in call.prompt.messages for part in message.parts)
            fresh |= {each: self.keys.mask_bytes(each) for each in suspects}
        self._stretches |= fresh
        self._remembered += sum(len(each) + 100 for each in fresh)
        return _SEAM.join(map(self._stretches.__getitem__, stretches))
