"""URLs are read here as the client will read them, so that no check sees another host."""

import re
from urllib.parse import unquote

from httpx import URL, InvalidURL

from wirewitness.basics.errors import UserError
from wirewitness.basics.text import one_line
from wirewitness.dialects import for_path
from wirewitness.replay.request import ReplayRequest
from wirewitness.secrets.by_pattern import mask_url
from wirewitness.secrets.signs import is_secret_header

_ORIGIN = re.compile(r"^\w+://[^/?#]*")
_VERSION = re.compile(r"v\d\w*")


def without_credentials(url: str) -> str:
    """Return a URL without its credentials, and without its fragment, which is never sent."""
    parsed = parse(url)
    path, _, query = parsed.raw_path.decode().partition("?")
    kept = [it for it in query.split("&") if it and not is_secret_header(unquote(it.split("=")[0]))]
    return origin(url) + path + (f"?{'&'.join(kept)}" if kept else "")


def origin(url: str) -> str:
    parsed = parse(url)
    return f"{parsed.scheme}://{parsed.netloc.decode('ascii')}"


def parse(url: str) -> URL:
    try:
        parsed = URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 65536:
            return parsed
    except (InvalidURL, UnicodeError):
        pass
    raise UserError(f"{one_line(mask_url(url), 120)!r} is not an http or https URL.")


def join(given: str, request: ReplayRequest) -> str:
    """Combine the user's URL with a request's.

    A whole endpoint stands as it is. An origin takes the request's path, and a base URL its end.
    """
    base, _, own_query = parse(given).raw_path.decode().partition("?")
    path, _, query = _ORIGIN.sub("", request.url).partition("#")[0].partition("?")
    base, query = base.rstrip("/"), own_query or query
    if request.dialect.serves(base):
        path = base
    elif other := for_path(base):
        problem = f"The URL is an endpoint of {other.name}"
        raise UserError(f"{problem}, but the request is in {request.dialect.name}.")
    elif not path.startswith(f"{base}/"):
        path = base + _ending(request, path, base)
    return origin(given) + path + (f"?{query}" if query else "")


def _ending(request: ReplayRequest, path: str, base: str) -> str:
    """Return what an SDK adds to a base URL. Only OpenAI's SDKs leave the version to the base."""
    usual = request.dialect.request("model", "", stream=True)[0]
    _, first, *rest = usual.split("/")
    ending = "/".join(["", *path.split("/")[-len(rest) :]])
    last = base.rpartition("/")[2]
    has_first = (
        last == first or _VERSION.fullmatch(last) or request.dialect.name.startswith("openai")
    )
    return ending if has_first else f"/{first}{ending}"
