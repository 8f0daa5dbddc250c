"""Host names: matching them as NO_PROXY does, and writing them in URLs."""

import ipaddress
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

type HostPort = tuple[str, int]

PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}
_HOST = re.compile(r"[\w.:\[\]-]+", re.ASCII)
_ORIGIN = re.compile(r"^https?://[^/]*")


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def name(address: HostPort) -> str:
    return authority(*address).removesuffix(":443")


def address_of(url: str) -> HostPort:
    """Return the host and port of a URL. Raise ValueError unless it names a host on the web."""
    parts = urlsplit(url)
    if parts.scheme not in PORTS or not parts.hostname:
        raise ValueError("not an http:// or https:// URL")
    return parts.hostname, parts.port or PORTS[parts.scheme]


def request_url(scheme: str, host: str, address: HostPort, target: str) -> str:
    """Return a request's URL.

    Its Host header counts only if it is sound, so the URL always parses.
    """
    try:
        if not _HOST.fullmatch(host):
            raise ValueError
        address_of(f"{scheme}://{host}")
    except ValueError:
        host = authority(*address)
    path = _ORIGIN.sub("", target).removeprefix("/")
    return f"{scheme}://{host.removesuffix(f':{PORTS[scheme]}')}/{path}"


def is_localhost(host: str) -> bool:
    """Return whether it is `localhost` or a name under it, which mean this machine (RFC 6761)."""
    return host.lower().rstrip(".").rpartition(".")[2] == "localhost"


def is_loopback(host: str) -> bool:
    return is_localhost(host) or _within(host, "127.0.0.0/8") or _within(host, "::1")


def matches(patterns: Iterable[str], address: HostPort) -> bool:
    """Return whether a pattern fits the address.

    A pattern is `*`, a network, or a domain with its subdomains and perhaps a port.
    """
    host, port = address[0].lower().rstrip("."), address[1]
    names = [f".{each}" for each in (host, f"[{host}]", authority(host, port))]
    return any(
        pattern == "*"
        or _within(host, pattern)
        or any(each.endswith("." + pattern.lower().lstrip("*.")) for each in names)
        for pattern in patterns
    )


def includes(patterns: Iterable[str], url: str) -> bool:
    """Return whether a pattern fits the URL: a host, as in `matches`, and perhaps a path."""
    for pattern in patterns:
        host, _, path = pattern.split("://")[-1].partition("/")
        if matches([host], address_of(url)) and urlsplit(url).path[1:].startswith(path):
            return True
    return False


def host_of_pattern(pattern: str) -> str:
    return pattern.split("://")[-1].partition("/")[0]


def _within(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False
