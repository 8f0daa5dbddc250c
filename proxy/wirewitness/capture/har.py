"""HAR 1.2, as Chrome, Firefox and mitmproxy write it."""

import codecs
import json
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from wirewitness.capture.entry import Entry, ending_of, sane_time
from wirewitness.capture.exchange import Ending, Exchange, Read
from wirewitness.errors import UserError
from wirewitness.jsonio import Json
from wirewitness.model import Headers

_BINARY_OPCODE = 2
_FIREFOX_BODY_LIMIT = 1 << 20


def har_entries(path: Path, data: bytes) -> Iterator[Entry]:
    for number, entry in enumerate(_entries(path, data), 1):
        try:
            yield _entry(entry)
        except KeyError as error:
            raise UserError(f"Entry {number} of {path} has no {error}.") from error
        except (AttributeError, TypeError, ValueError, OverflowError, OSError) as error:
            raise UserError(f"Entry {number} of {path} is not valid HAR: {error}.") from error


def _entries(path: Path, data: bytes) -> list[Json]:
    try:
        document, problem = json.loads(data), "it has no log.entries"
    except (ValueError, RecursionError) as error:
        document, problem = None, f"it is not JSON ({error})" if data.strip() else "it is empty"
    match document:
        case {"log": {"entries": list(entries)}}:
            return entries
    message = f"{path} is not a capture, a HAR file or a mitmproxy flow file: {problem}."
    raise UserError(message, "If it is a transcript, `stats` and `view` read it.")


def _entry(entry: Json) -> Entry:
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
    return Entry(exchange, tuple(map(_message, entry.get("_webSocketMessages") or ())))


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
    left_out = status == 200 and not (sent and received)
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
