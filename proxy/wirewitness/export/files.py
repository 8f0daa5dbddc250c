"""Three plain files for each call: its request, its response and its headers."""

from pathlib import Path

from wirewitness.basics import jsonio
from wirewitness.basics.files import write_private
from wirewitness.basics.jsonio import Json
from wirewitness.capture import Call, Capture
from wirewitness.capture.masking import is_aws
from wirewitness.framing import Body
from wirewitness.framing.sse import FIELDS

_PADDING = b"\xef\xbb\xbf \t\r\n"


def write(capture: Capture, folder: Path) -> None:
    digits = max(4, len(str(len(capture))))
    for call in capture:
        for name, content in (
            (f"request.{_ending(call.request_body)}", call.request_body),
            (f"response.{_response_ending(call)}", call.response_body),
            ("headers.json", jsonio.dumps(_head(call), indent=True) + b"\n"),
        ):
            write_private(folder / f"{call.number:0{digits}}.{name}", content)


def _ending(body: bytes) -> str:
    """Choose by the first bytes, as the decoders do: Content-Type can be absent or wrong."""
    start = body[:1024].lstrip(_PADDING)
    if start.startswith((b"{", b"[")):
        return "json"
    if start.startswith(FIELDS):
        return "sse"
    return "eventstream" if is_aws(start) else "txt"


def _response_ending(call: Call) -> str:
    if call.head.websocket:
        return "jsonl"
    body = call.response_body.lstrip(_PADDING)
    announced = "ndjson" in (call.response_header("content-type") or "")
    if body.startswith(b"{") and (announced or len(Body().feed(body, 0)) > 1):
        return "ndjson"
    return _ending(body)


def _head(call: Call) -> Json:
    exchange = call.exchange
    return {
        "method": exchange.method,
        "url": exchange.url,
        "status": exchange.status,
        "started": exchange.started,
        "duration": call.duration,
        "outcome": call.outcome,
        "ending": exchange.ending,
        "masked": exchange.masked,
        "request_headers": exchange.request_headers,
        "response_headers": exchange.response_headers,
    }
