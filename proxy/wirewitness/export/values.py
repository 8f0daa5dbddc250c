"""Recorded values, made fit for formats that are stricter than JSON."""

from wirewitness.basics.jsonio import Json


def storable(value: Json) -> Json:
    """Text becomes valid UTF-8, with lone surrogates spelled out. Integers past 64 bits go."""
    match value:
        case str() if not value.isascii():
            return value.encode("utf-8", "backslashreplace").decode()
        case int() if value.bit_length() > 63:
            return None
        case list():
            return [storable(item) for item in value]
        case dict():
            return {key: storable(item) for key, item in value.items()}
    return value
