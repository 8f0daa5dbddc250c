"""HTTP headers as we hold them: pairs of text, in order, with their letter case."""

from collections.abc import Iterable

type Headers = tuple[tuple[str, str], ...]


def as_headers(fields: Iterable[tuple[bytes, bytes]]) -> Headers:
    return tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in fields)


def header(headers: Headers, name: str) -> str | None:
    """A header's value, whatever its letter case; repeated ones are joined as HTTP joins them."""
    name = name.lower()
    values = [value for key, value in headers if key.lower() == name]
    return ", ".join(values) if values else None


def is_websocket(headers: Headers) -> bool:
    """Whether these headers ask for, or grant, an upgrade to a WebSocket."""
    return (header(headers, "upgrade") or "").lower() == "websocket"
