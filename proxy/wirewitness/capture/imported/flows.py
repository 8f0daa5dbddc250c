"""The flow files that `mitmdump -w` and mitmweb save, read by mitmproxy itself."""

from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, cast

from mitmproxy import http
from mitmproxy.io import FlowReader

from wirewitness.basics.errors import UserError
from wirewitness.basics.headers import Headers
from wirewitness.basics.text import count
from wirewitness.capture.exchange import Ending, Exchange, Read
from wirewitness.capture.imported.entry import ImportedCall, ending_of, sane_time


def flow_entries(path: Path, file: BufferedIOBase, gaps: list[str]) -> Iterator[ImportedCall]:
    """Yield the HTTP flows. A file that goes bad part of the way adds to `gaps`."""
    good = 0
    try:
        for flow in FlowReader(cast(BinaryIO, file)).stream():
            if isinstance(flow, http.HTTPFlow):
                yield _entry(flow)
                good += 1
    except Exception as error:  # A damaged flow fails in mitmproxy with any kind of error.
        if not good:
            raise UserError(f"{path} is not a readable mitmproxy flow file: {error}") from error
        gaps.append(f"The flow file is cut short or damaged after {count(good, 'flow')}.")


def _entry(flow: http.HTTPFlow) -> ImportedCall:
    request, response = flow.request, flow.response
    last = response or request
    ended = sane_time(
        flow.error.timestamp if flow.error else last.timestamp_end or last.timestamp_start
    )
    exchange = Exchange(
        method=request.method,
        url=request.pretty_url,
        started=sane_time(request.timestamp_start),
        request_headers=_headers(request),
        request=request.raw_content or b"",
        status=response.status_code if response else None,
        response_headers=_headers(response) if response else (),
        reads=(Read(ended, response.raw_content),) if response and response.raw_content else (),
        ended=ended,
        ending=_ending(flow),
    )
    messages = flow.websocket.messages if flow.websocket else []
    return ImportedCall(
        exchange, tuple((m.from_client, Read(sane_time(m.timestamp), m.content)) for m in messages)
    )


def _headers(message: http.Message) -> Headers:
    return tuple(message.headers.items(multi=True))


def _ending(flow: http.HTTPFlow) -> Ending:
    """mitmproxy keeps no body that it streamed, and none of a reply that was cut."""
    if flow.response and None in (flow.request.raw_content, flow.response.raw_content):
        return "damaged"
    if flow.error:
        return ending_of(flow.error.msg)
    return "complete" if flow.response else "recorder stopped"
