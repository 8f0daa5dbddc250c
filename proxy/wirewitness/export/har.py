"""HAR 1.2. What the format has no place for goes in `_wirewitness`, which we read back."""

import re
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, datetime
from http.client import responses
from importlib.metadata import version
from typing import BinaryIO
from urllib.parse import parse_qsl

from wirewitness.basics import jsonio
from wirewitness.basics.headers import Headers
from wirewitness.basics.jsonio import Json
from wirewitness.capture import Call, Capture
from wirewitness.capture.exchange import Exchange, Read
from wirewitness.capture.imported.har import OURS

# The HTTP version and the headers' size are not recorded, and cookies are masked.
_UNRECORDED = {"httpVersion": "", "cookies": [], "headersSize": -1}
_BEYOND_LATIN_1 = re.compile(rb"[\xc4-\xff]")  # In UTF-8.


def write(capture: Capture, file: BinaryIO) -> None:
    creator = {"name": "wirewitness", "version": version("wirewitness")}
    about = capture.about
    ours = {"gaps": about.gaps, "unread": about.unread, "unopened": about.unopened}
    log = {"version": "1.2", "creator": creator, OURS: ours, "entries": []}
    file.write(jsonio.dumps({"log": log}).removesuffix(b"]}}"))
    for index, call in enumerate(capture):
        file.writelines((b",\n" if index else b"\n", jsonio.dumps(_entry(call))))
    file.write(b"\n]}}\n")


def _entry(call: Call) -> Json:
    exchange, reads = call.exchange, call.body_reads()
    timings = _timings(exchange)
    entry = {
        "startedDateTime": datetime.fromtimestamp(exchange.started, UTC).isoformat(),
        "time": sum(timings.values()),
        "request": _request(call),
        "response": _response(call),
        "cache": {},
        "timings": timings,
        OURS: {
            "started": exchange.started,
            "ended": exchange.ended,
            "ending": exchange.ending,
            "masked": exchange.masked,
            "reads": [(time, len(data)) for time, data in reads],
        },
    }
    if exchange.websocket:
        messages = [_message("send", Read(exchange.started, call.request_body))]
        messages += [_message("receive", read) for read in reads]
        if interrupt := exchange.interrupt:
            before = sum(read.time <= interrupt.time for read in reads)
            messages.insert(1 + before, _message("send", interrupt))
        entry |= {"_resourceType": "websocket", "_webSocketMessages": messages}
    return entry


def _timings(exchange: Exchange) -> dict[str, float]:
    times = [read.time for read in exchange.reads] or [exchange.ended or exchange.started]
    wait, receive = times[0] - exchange.started, (exchange.ended or times[-1]) - times[0]
    return {"send": 0, "wait": _milliseconds(wait), "receive": _milliseconds(receive)}


def _milliseconds(seconds: float) -> float:
    return max(0, round(seconds * 1000, 3))


def _request(call: Call) -> Json:
    body = b"" if call.head.websocket else call.request_body
    query = parse_qsl(call.url.partition("?")[2], keep_blank_values=True)
    request = _UNRECORDED | {
        "method": call.head.method,
        "url": call.url,
        "headers": _pairs(call.head.request_headers),
        "queryString": _pairs(tuple(query)),
        "bodySize": len(body),
    }
    media_type = {"mimeType": call.header("content-type") or ""}
    return request | ({"postData": media_type | _text(body, "_encoding")} if body else {})


def _response(call: Call) -> Json:
    body, ending = b"" if call.head.websocket else call.response_body, call.exchange.ending
    return _UNRECORDED | {
        "status": call.status or 0,
        "statusText": responses.get(call.status or 0, ""),
        "headers": _pairs(call.head.response_headers),
        "content": _content(body, call.response_header("content-type") or ""),
        "redirectURL": call.response_header("location") or "",
        "bodySize": -1,
        "_error": ending if call.outcome == "cut" else None,
    }


def _content(body: bytes, media_type: str) -> Json:
    """Where no character set is named, mitmproxy takes text for Latin-1 if it could be that."""
    named = "json" in media_type or "charset" in media_type
    doubtful = not (named or body.isascii() or _BEYOND_LATIN_1.search(body))
    text = (_base64 if doubtful else _text)(body, "encoding")
    return {"size": len(body), "mimeType": media_type} | text


def _message(direction: str, read: Read) -> Json:
    text = _text(read.data, "binary")
    opcode = 2 if "binary" in text else 1
    return {"type": direction, "time": read.time, "opcode": opcode, "data": text["text"]}


def _pairs(pairs: Headers) -> list[Json]:
    return [{"name": name, "value": value} for name, value in pairs]


def _text(data: bytes, encoding_key: str) -> dict[str, str]:
    """Use base64 for AWS events, and for text that is cut in the middle of a character."""
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return {"text": data.decode()}
    return _base64(data, encoding_key)


def _base64(data: bytes, encoding_key: str) -> dict[str, str]:
    return {"text": b64encode(data).decode(), encoding_key: "base64"}
