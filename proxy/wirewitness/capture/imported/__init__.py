"""Captures that other tools wrote. Their model calls are picked out, and credentials masked."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wirewitness import dialects
from wirewitness.basics import jsonio
from wirewitness.basics.errors import UserError
from wirewitness.basics.files import open_unpacked
from wirewitness.basics.headers import Headers, header, is_websocket
from wirewitness.basics.text import count
from wirewitness.capture.base import Capture
from wirewitness.capture.call import Call
from wirewitness.capture.compression import Decompressor
from wirewitness.capture.exchange import About, Exchange, Read, Traffic
from wirewitness.capture.imported.entry import ImportedCall, Omissions
from wirewitness.capture.imported.har import har_entries
from wirewitness.capture.imported.spool import Spool
from wirewitness.capture.locate import FLOW_FILE
from wirewitness.capture.masking import with_masked_reply
from wirewitness.capture.unread import looks_like_call
from wirewitness.dialects.sockets import interrupts_turn
from wirewitness.secrets import lengths
from wirewitness.secrets.by_pattern import mask_foreign_url
from wirewitness.secrets.credentials import in_head
from wirewitness.secrets.known import Secrets

_HOST = re.compile(r"\w+://(?:[^/?#]*@)?(\[[^]]*]|[^:/?#]+)")
_PLAIN_START = re.compile(rb'\s*(\[?\s*\{\s*"|data:|event:)')


class _Spooled(NamedTuple):
    offset: int
    started: float
    ended: float
    damaged: bool


class ImportedCapture(Capture):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._omissions = Omissions()
        self._hosts: dict[str, Traffic] = {}
        self._secrets, self._spool = Secrets(), Spool()
        self._calls: list[_Spooled] = []
        in_order = True  # Our own exports keep the order in which the calls were numbered.
        for entry in self._entries():
            in_order &= entry.exported
            self._calls += map(self._keep, self._model_calls(entry))
        if not in_order:
            self._calls.sort(key=lambda call: call.started)

    def _entries(self) -> Iterator[ImportedCall]:
        with open_unpacked(self.path) as file:
            is_flow_file = FLOW_FILE.match(file.read(64))
            file.seek(0)
            if is_flow_file:
                from wirewitness.capture.imported.flows import flow_entries

                yield from flow_entries(self.path, file, self._omissions.gaps)
            else:
                yield from har_entries(self.path, file, self._omissions)

    def _keep(self, exchange: Exchange) -> _Spooled:
        """Mask all but the reply, which must be decoded for that, and so waits until it is read."""
        secrets = self._secrets
        secrets.learn(in_head(exchange.url, exchange.request_headers))
        request = secrets.mask_request(exchange.request)
        masked = replace(
            exchange,
            url=secrets.mask_url(exchange.url),
            request_headers=secrets.mask_headers(exchange.request_headers),
            request=request,
            response_headers=secrets.mask_headers(exchange.response_headers),
            masked=exchange.masked or request != exchange.request,
        )
        ended, damaged = exchange.ended or exchange.started, exchange.ending == "damaged"
        return _Spooled(self._spool.add(masked), exchange.started, ended, damaged)

    def _model_calls(self, entry: ImportedCall) -> list[Exchange]:
        whole, calls = entry.exchange, []
        if entry.exported:
            return [whole]
        if dialects.by_path(whole.url):
            candidates = _turns(entry) if entry.messages else [_decoded(whole)]
            calls = [exchange for exchange in candidates if Call(0, exchange).dialect]
            if (whole.status, whole.ending) == (101, "damaged"):
                gap = "The file was saved without the messages of a model's WebSocket."
                self._omissions.gaps.append(gap)
        if not calls:
            self._count(entry)
            self._note_unread(entry)
        return calls

    def _count(self, entry: ImportedCall) -> None:
        found = _HOST.match(entry.exchange.url)
        host = found[1].lower() if found else "(no host)"
        requests, size = self._hosts.get(host, (0, 0))
        self._hosts[host] = Traffic(requests + 1, size + entry.size)

    def _note_unread(self, entry: ImportedCall) -> None:
        whole = entry.exchange
        if dialects.by_path(whole.url) and is_websocket(whole.request_headers):
            return  # The socket is of a kind that we read, and it carried no call.
        bodies = [message.data for sent, message in entry.messages if sent]
        if whole.method == "POST":
            bodies = [_decoded(replace(whole, reads=())).request]
        if any(looks_like_call(whole, jsonio.loads_or_none(body)) for body in bodies):
            secrets = Secrets(in_head(whole.url, whole.request_headers))
            self._omissions.unread[mask_foreign_url(secrets.mask(whole.url))] += 1

    @property
    def about(self) -> About:
        gaps = list(dict.fromkeys(self._omissions.gaps))
        if lacking := sum(call.damaged for call in self._calls):
            gaps.append(f"The file was saved without the whole body of {count(lacking, 'call')}.")
        return About(
            started=self._calls[0].started if self._calls else None,
            ended=max((call.ended for call in self._calls), default=None),
            mode="imported",
            gaps=tuple(gaps),
            hosts=self._hosts,
            unread=dict(self._omissions.unread),
            unopened=self._omissions.unopened,
            # Replies are masked when they are read, so any of the credentials may stand in one.
            credential_lengths=dict.fromkeys(lengths.table_of(self._secrets), True),
        )

    def __len__(self) -> int:
        return len(self._calls)

    def __iter__(self) -> Iterator[Call]:
        return map(self._call, range(1, len(self) + 1))

    def _call(self, number: int) -> Call:
        exchange = self._spool.get(self._calls[number - 1].offset)
        return with_masked_reply(Call(number, exchange), self._secrets)


def _decoded(exchange: Exchange) -> Exchange:
    try:
        request = _plain(exchange.request, exchange.request_headers)
        reads = [Read(time, _plain(it, exchange.response_headers)) for time, it in exchange.reads]
    except UserError:  # A body unpacks to more than the limit.
        return replace(exchange, request=b"", reads=(), ending="damaged", decoded=True)
    return replace(exchange, request=request, reads=tuple(reads), decoded=True)


def _plain(body: bytes, headers: Headers) -> bytes:
    """A HAR file keeps the Content-Encoding header whether or not its body is still encoded."""
    if _PLAIN_START.match(body):
        return body
    return Decompressor(header(headers, "content-encoding")).feed(body) or body


def _turns(entry: ImportedCall) -> list[Exchange]:
    """A WebSocket's calls: each model request, with the messages that come back before the next."""
    socket, turns = entry.exchange, list[tuple[Read, list[Read]]]()
    interrupts: dict[int, Read] = {}  # By the number of the turn.
    for sent, message in entry.messages:
        if not sent and turns:
            turns[-1][1].append(message)
        elif sent and _asks_a_model(socket, message.data):
            turns.append((message, []))
        elif sent and turns and interrupts_turn(message.data) and not _is_over(turns[-1][1]):
            interrupts[len(turns)] = message
    return [
        replace(
            socket,
            started=request.time,
            request=request.data,
            reads=tuple(reads),
            ended=(reads or [request])[-1].time,
            interrupt=interrupts.get(number),
            websocket=True,
            decoded=True,
        )
        for number, (request, reads) in enumerate(turns, 1)
    ]


def _is_over(reads: list[Read]) -> bool:
    return any(dialects.ends_turn(read.data) for read in reads)


def _asks_a_model(socket: Exchange, message: bytes) -> bool:
    return dialects.recognise(socket.url, jsonio.loads_or_none(message)) is not None
