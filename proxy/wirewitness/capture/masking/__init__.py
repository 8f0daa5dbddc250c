"""Taking credentials out of a call, so that what is left still decodes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from wirewitness import framing
from wirewitness.basics import jsonio
from wirewitness.capture.call import Call
from wirewitness.capture.exchange import Read
from wirewitness.capture.masking.events import WRAPPED, HeldFrame, unwrapped
from wirewitness.capture.masking.replies import ReplyMasker
from wirewitness.model import to_json
from wirewitness.secrets.known import Secrets

__all__ = ["ReplyMasker", "is_aws", "texts_of_reply", "with_bodies", "with_masked_reply"]


def is_aws(body: bytes) -> bool:
    return body.startswith(b"\0")


def with_masked_reply(call: Call, secrets: Secrets) -> Call:
    """Return the call with all but its request masked. It is the same object if that is clean."""
    if not secrets:
        return call
    reads, interrupt = call.body_reads(), call.head.interrupt
    if any(map(secrets.may_be_in, texts_of_reply(call))):
        masker = ReplyMasker(secrets, websocket=call.head.websocket)
        masked = [done for read in reads for done in masker.feed(*read)]
        reads = tuple(masked + masker.finish())
    if interrupt:
        interrupt = Read(interrupt.time, secrets.mask_bytes(interrupt.data))
    if (reads, interrupt) == (call.body_reads(), call.head.interrupt):
        return call
    return with_bodies(call, call.request_body, reads, interrupt)


def with_bodies(call: Call, request: bytes, reads: Sequence[Read], interrupt: Read | None) -> Call:
    """Return the call with masked bodies, which have no content encoding, in place of its own."""
    exchange = replace(call.exchange, request=request, reads=reads, interrupt=interrupt)
    return Call(call.number, replace(exchange, masked=True, decoded=True))


def texts_of_reply(call: Call) -> Iterator[bytes]:
    """Yield a response as it came, and with its streamed pieces joined."""
    body = call.response_body
    yield body
    if is_aws(body):
        yield from map(unwrapped, WRAPPED.findall(body))
    if call.dialect:
        yield jsonio.dumps(to_json(call.reply))
        return
    splitter, texts = framing.splitter(websocket=call.head.websocket), defaultdict(list)
    for read in call.body_reads():
        for frame in splitter.feed(read.data, 0):
            for place, piece in HeldFrame(frame, number=0).pieces():
                texts[place].append(piece.text)
    yield jsonio.dumps(list(map("".join, texts.values())))
