"""Scanning recorded bytes for what may be keys.

The patterns read only some tens of megabytes a second, so this runs in a second process. It imports
little, to start soon.
"""

from collections.abc import Iterable

from wirewitness.secrets import credentials

# A call's number, what is new in its request, its response, and its reply with the streamed pieces
# joined. A plain tuple crosses to the second process several times as fast as a named one.
type CallTexts = tuple[int, bytes, bytes, list[bytes]]


def suspects(calls: Iterable[CallTexts]) -> dict[int, set[str]]:
    """Return the calls that may bring a new key, with the strings whose shape or name suggests one.

    A call has no such string if it is only the name of a JSON field that suggests a key. That
    cannot be judged without the whole request.
    """
    found, seen = {}, set[str]()
    for number, request, response, decoded in calls:
        # No key holds a quote, and most of what stands between a stream's quotes is repeated.
        strings = b'" "'.join(dict.fromkeys(response.split(b'"')))
        texts = [text.decode("latin-1") for text in (request, strings, *decoded)]
        new = {key for text in texts for key in credentials.in_text(text)} - seen
        seen |= new
        if new or any(map(credentials.in_body, (request, *decoded))):
            found[number] = new
    return found
