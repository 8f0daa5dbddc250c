"""HAR 1.2, as Chrome, Firefox and mitmproxy write it."""

import codecs
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from io import BufferedIOBase
from itertools import accumulate, pairwise
from pathlib import Path
from typing import get_args

from wirewitness.basics.errors import UserError
from wirewitness.basics.headers import Headers
from wirewitness.basics.jsonio import Json
from wirewitness.capture.exchange import Ending, Exchange, Read
from wirewitness.capture.imported.entry import ImportedCall, Omissions, ending_of, sane_time
from wirewitness.capture.imported.json_stream import JsonStream
from wirewitness.capture.locate import is_recording

OURS = "_wirewitness"  # The field in which our own exports keep what HAR has no place for.

_ENDINGS = (None, *get_args(Ending.__value__))
_BINARY_OPCODE = 2
_FIREFOX_BODY_LIMIT = 1 << 20


def har_entries(path: Path, file: BufferedIOBase, omissions: Omissions) -> Iterator[ImportedCall]:
    for number, entry in enumerate(_entries(path, file, omissions), 1):
        try:
            yield _restored(_entry(entry), entry[OURS]) if OURS in entry else _entry(entry)
        except KeyError as error:
            raise UserError(f"Entry {number} of {path} has no {error}.") from error
        except (AttributeError, TypeError, ValueError, OverflowError, OSError) as error:
            raise UserError(f"Entry {number} of {path} is not valid HAR: {error}.") from error


def _entries(path: Path, file: BufferedIOBase, omissions: Omissions) -> Iterator[Json]:
    found, problem = False, "it has no log.entries"
    try:
        stream = JsonStream(file.read)
        if not stream.peek():
            raise UserError(f"Cannot read {path}: it is empty.")
        for name in _names_in_log(stream):
            if name == "entries" and stream.peek() == "[":
                found = True
                yield from stream.items()
            elif isinstance(value := stream.value(), dict) and name == OURS:
                _note(value, omissions)
        if found:
            return
    except (ValueError, RecursionError) as error:
        problem = f"it is not JSON ({error})"
    if is_recording(path):
        raise UserError(f"{path} is a damaged HAR file: {problem}.", "Save it again.")
    raise UserError(f"{path} is not a capture, a HAR file or a mitmproxy flow file.")


def _names_in_log(stream: JsonStream) -> Iterator[str]:
    if stream.peek() != "{":
        stream.value()
        return
    for name in stream.names():
        if name == "log" and stream.peek() == "{":
            yield from stream.names()
        else:
            stream.value()
    stream.finish()


def _note(ours: Json, omissions: Omissions) -> None:
    """Take over what the capture that we exported said of itself."""
    if isinstance(gaps := ours.get("gaps"), list):
        omissions.gaps += map(str, gaps)
    if isinstance(unread := ours.get("unread"), dict):
        omissions.unread.update({url: n for url, n in unread.items() if isinstance(n, int)})
    if isinstance(unopened := ours.get("unopened"), dict):
        omissions.unopened |= {host: str(reason) for host, reason in unopened.items()}


def _entry(entry: Json) -> ImportedCall:
    request, response = entry["request"], entry.get("response") or {}
    started = sane_time(datetime.fromisoformat(entry["startedDateTime"]).timestamp())
    ended = max(started, sane_time(started + float(entry.get("time") or 0) / 1000))
    sent, received = _body(request.get("postData") or {}), _body(response.get("content") or {})
    exchange = Exchange(
        method=request["method"].strip().upper(),
        url=request["url"].strip(),
        started=started,
        request_headers=_headers(request),
        request=sent,
        status=int(response.get("status") or 0) or None,
        response_headers=_headers(response),
        reads=(Read(ended, received),) if received else (),
        ended=ended,
        ending=_ending(entry, sent, received),
    )
    return ImportedCall(exchange, tuple(map(_message, entry.get("_webSocketMessages") or ())))


def _restored(entry: ImportedCall, ours: Json) -> ImportedCall:
    """The bodies are the entry's, in case someone has edited them; the last read takes the rest."""
    exchange, ended = entry.exchange, ours["ended"]
    stripped = any(size for _, size in ours["reads"]) and not (exchange.reads or entry.messages)
    if entry.messages:
        (_, request), *later = entry.messages
        exchange = replace(
            exchange,
            request=request.data,
            reads=tuple(read for sent, read in later if not sent),
            interrupt=next((read for sent, read in later if sent), None),
            websocket=True,
        )
    elif exchange.reads and ours["reads"]:
        times, sizes = zip(*ours["reads"], strict=True)
        body, spans = exchange.reads[0].data, pairwise((0, *accumulate(sizes[:-1]), None))
        reads = [Read(sane_time(t), body[a:b]) for t, (a, b) in zip(times, spans, strict=True)]
        exchange = replace(exchange, reads=tuple(reads))
    exchange = replace(
        exchange,
        started=sane_time(ours["started"]),
        ended=ended and sane_time(ended),
        ending=ours["ending"] if ours["ending"] in _ENDINGS and not stripped else "damaged",
        masked=bool(ours["masked"]),
        decoded=True,
    )
    return ImportedCall(exchange, exported=True)


def _headers(message: Json) -> Headers:
    """Without the pseudo-headers of HTTP/2: `:path` repeats the URL, and any key in it."""
    pairs = ((str(each["name"]), str(each["value"])) for each in message.get("headers") or ())
    return tuple(pair for pair in pairs if not pair[0].startswith(":"))


def _ending(entry: Json, sent: bytes, received: bytes) -> Ending:
    response = entry.get("response") or {}
    if error := entry.get("_error") or response.get("_error"):
        return ending_of(str(error))
    if not (status := response.get("status")):
        return "server closed"
    size = (response.get("content") or {}).get("size") or 0
    uploads = entry["request"].get("method") != "GET"
    left_out = status == 200 and (not received or (uploads and not sent))
    left_out |= status == 101 and "_webSocketMessages" not in entry
    return "damaged" if left_out or _FIREFOX_BODY_LIMIT <= len(received) < size else "complete"


def _body(content: Json) -> bytes:
    text: str = content.get("text") or ""
    if (content.get("encoding") or content.get("_encoding")) == "base64":
        return b64decode(text)
    size = content.get("size") or 0
    if not text.isascii() and len(text) in (size, size + (content.get("compression") or 0)):
        # A character for every byte: mitmproxy reads an event stream with no charset as Latin-1.
        with suppress(UnicodeError):
            codecs.utf_8_decode(data := text.encode("latin-1"))
            return data
    return _encoded(text)


def _encoded(text: str) -> bytes:
    """mitmproxy writes bytes that are not UTF-8 as surrogate escapes."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return text.encode("utf-8", "surrogatepass")


def _message(message: Json) -> tuple[bool, Read]:
    binary = message.get("opcode") == _BINARY_OPCODE
    data = b64decode(message["data"]) if binary else _encoded(message["data"])
    return message["type"] == "send", Read(sane_time(message["time"]), data)
