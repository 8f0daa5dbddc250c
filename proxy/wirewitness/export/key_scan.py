"""Scanning recorded bytes for what may be keys.

The patterns read only some tens of megabytes a second, so this runs in a second process. It imports
little, to start soon.
"""

from collections.abc import Iterable
from typing import NamedTuple

from wirewitness.secrets import credentials


class CallTexts(NamedTuple):
    number: int
    request: bytes  # Only what no earlier request had.
    response: bytes
    decoded: list[bytes]  # The reply with its streamed pieces joined.


def suspects(calls: Iterable[CallTexts]) -> dict[int, set[str]]:
    """Return the calls that may bring a new key, with the strings whose shape or name suggests one.

    A call has no such string if it is only the name of a JSON field that suggests a key. That
    cannot be judged without the whole request.
    """
    found, seen = {}, set[str]()
    for call in calls:
        # No key holds a quote, and most of what stands between a stream's quotes is repeated.
        response = b'" "'.join(dict.fromkeys(call.response.split(b'"')))
        texts = [text.decode("latin-1") for text in (call.request, response, *call.decoded)]
        new = {key for text in texts for key in credentials.in_text(text)} - seen
        seen |= new
        if new or any(map(credentials.in_body, (call.request, *call.decoded))):
            found[call.number] = new
    return found
