"""The way to a server: directly, or through the proxy that the user's network requires."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from wirewitness.basics.errors import UserError
from wirewitness.recorder import hosts
from wirewitness.recorder.settings import Settings
from wirewitness.secrets import by_pattern


class Origin(NamedTuple):
    secure: bool
    address: hosts.HostPort

    @property
    def scheme(self) -> str:
        return "https" if self.secure else "http"


class NextProxy(NamedTuple):
    origin: Origin
    authorization: str | None


class Routes:
    """Making one checks the settings."""

    def __init__(self, settings: Settings, port: int) -> None:
        self.settings, self.port = settings, port
        self.reverse = _parse(settings.reverse, "--reverse") if settings.reverse else None
        if self.reverse and self.is_ourselves(self.reverse.address):
            raise UserError("--reverse names the proxy itself.", "Give the provider's URL.")
        self._bypass = _variable(settings.environ, "no_proxy").replace(",", " ").split()
        self._for_tls = self._configured("https_proxy")
        self._for_plain = self._configured("http_proxy")

    def next_proxy(self, origin: Origin) -> NextProxy | None:
        if hosts.matches(self._bypass, origin.address):
            return None
        return self._for_tls if origin.secure else self._for_plain

    def is_ourselves(self, address: hosts.HostPort) -> bool:
        host, port = address
        return port == self.port and (hosts.is_loopback(host) or host == self.settings.host)

    def _configured(self, variable: str) -> NextProxy | None:
        url, source = self.settings.upstream_proxy, "--upstream-proxy"
        if url is None:
            name = variable if _variable(self.settings.environ, variable) else "all_proxy"
            url, source = _variable(self.settings.environ, name), name.upper()
        if not url or self.settings.stand_in is not None:
            return None
        proxy = _next_proxy(url if "://" in url else f"http://{url}", source)
        return None if self.is_ourselves(proxy.origin.address) else proxy


def origin_of(url: str) -> Origin:
    """Return the origin of a URL. Raise ValueError unless it names a host on the web."""
    return Origin(urlsplit(url).scheme in ("https", "wss"), hosts.address_of(url))


def _variable(environ: Mapping[str, str], name: str) -> str:
    return (environ.get(name) or environ.get(name.upper()) or "").strip()


def _parse(url: str, source: str, hint: str = "") -> Origin:
    with suppress(ValueError):
        if url.lower().startswith("http"):
            return origin_of(url)
    problem = f"{source} is not an http:// or https:// URL: {by_pattern.mask_url(url)}."
    raise UserError(problem, hint)


def _next_proxy(url: str, source: str) -> NextProxy:
    origin = _parse(url, source, "Name another with --upstream-proxy, or '' to connect directly.")
    parts = urlsplit(url)
    pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
    authorization = f"Basic {base64.b64encode(pair.encode()).decode()}" if pair != ":" else None
    return NextProxy(origin, authorization)
