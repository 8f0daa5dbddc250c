"""Host names: matching them as NO_PROXY does, and writing them in URLs."""

import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

type Address = tuple[str, int]

PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def address_of(url: str) -> Address:
    """Raises ValueError unless the URL names a host on the web."""
    parts = urlsplit(url)
    if parts.scheme not in PORTS or not parts.hostname:
        raise ValueError("not an http:// or https:// URL")
    return parts.hostname, parts.port or PORTS[parts.scheme]


def request_url(scheme: str, host: str, target: str) -> str:
    """The URL of a request, from its Host header and the target in its first line."""
    if "://" in target[:8]:
        return target
    return f"{scheme}://{host.removesuffix(f':{PORTS[scheme]}')}{target}"


def is_loopback(host: str) -> bool:
    return host.lower() == "localhost" or _within(host, "127.0.0.0/8") or _within(host, "::1")


def matches(patterns: Iterable[str], address: Address) -> bool:
    """A pattern is `*`, a network, or a domain with its subdomains and perhaps a port."""
    host, port = address[0].lower().rstrip("."), address[1]
    names = [f".{name}" for name in (host, f"[{host}]", authority(host, port))]
    return any(
        pattern == "*"
        or _within(host, pattern)
        or any(name.endswith("." + pattern.lower().lstrip("*.")) for name in names)
        for pattern in patterns
    )


def includes(patterns: Iterable[str], url: str) -> bool:
    """A pattern is a host, as in `matches`, and perhaps the start of a path."""
    for pattern in patterns:
        host, _, path = pattern.split("://")[-1].partition("/")
        if matches([host], address_of(url)) and urlsplit(url).path[1:].startswith(path):
            return True
    return False


def _within(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False
