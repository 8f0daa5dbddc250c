"""Masking credentials whose values we do not know.

Traffic is masked by name: a header, a query parameter, a field. Only text that has no names
(a command line, a report) is masked by shape, because shapes match by chance inside signatures.
"""

import re
from collections.abc import Sequence

from wirewitness.basics.headers import Headers
from wirewitness.secrets.masks import MASK
from wirewitness.secrets.signs import (
    KEY_SHAPE,
    PARAMETER,
    RANDOM_SEGMENT,
    SCHEME,
    SECRET_WORD,
    SUBPROTOCOLS_HEADER,
    USER_INFO,
    is_secret,
    is_secret_parameter,
    is_secret_value,
    is_secret_variable,
    looks_random,
    subprotocols,
)

_PASSWORD_IN_ARGUMENT = re.compile(r"^(-p|[\w.-]+:(?=[^\s/@]+@)|\w*(?i:session)\w*=)([^\s/@]+)")
_USER_OPTIONS = r"(?:-[A-Za-z]{0,5}[uU]|--(?:proxy-)?user)"
_USER_PASSWORD = re.compile(rf"""((?<!\S){_USER_OPTIONS}[ =]?["']?[^\s:"'=/]*:)(?!//)[^\s"']+""")
_NAMED_VALUE = re.compile(  # NAME=VALUE, `Name: value` and, inside a script, `--name value`.
    rf"""( {SECRET_WORD} ["']? (?:=|:\ *) | (?<!\S) -- [\w-]{{0,40}}? {SECRET_WORD} \ +(?!-) )
        ( ["']? (?:Bearer\ |Basic\ )? ) [^\s"'&]+""",
    re.IGNORECASE | re.VERBOSE,
)
_ASSIGNMENT = re.compile(r"""\b(\w+)=(["']?)([^\s"'&]+)""")


def mask_headers(headers: Headers) -> Headers:
    return tuple((name, _mask_header(name, value)) for name, value in headers)


def _mask_header(name: str, value: str) -> str:
    if is_secret(name, value):
        scheme = SCHEME.match(value)
        return (scheme[0] if scheme else "") + MASK
    if name.lower() == SUBPROTOCOLS_HEADER:
        return ", ".join(MASK if secret else offer for offer, secret in subprotocols(value))
    return _mask_named(value) if value.startswith("{") else mask_url(value)


def mask_url(url: str) -> str:
    def parameter(found: re.Match[str]) -> str:
        return f"{found[1]}={MASK}" if is_secret_parameter(*found.groups()) else found[0]

    url = USER_INFO.sub(MASK.strip("[]"), url)  # Here brackets would mean an IPv6 address.
    return mask_text(PARAMETER.sub(parameter, url))[0]


def mask_foreign_url(url: str) -> str:
    """Return a URL that is no model's, fit to print. A webhook has its key in the path."""
    return RANDOM_SEGMENT.sub(MASK, mask_url(url.partition("?")[0]))


def mask_command(argv: Sequence[str]) -> tuple[str, ...]:
    """Mask the values of options such as --api-key, and keys inside any other argument."""
    return tuple(map(_mask_argument, ("", *argv), argv))


def _mask_argument(before: str, word: str) -> str:
    if _announces(before, word) and not word.startswith("-"):
        return MASK
    if re.fullmatch(_USER_OPTIONS, before) and re.fullmatch(r"[^\s:/]*:(?!//).+", word):
        return f"{word.partition(':')[0]}:{MASK}"
    if (found := _PASSWORD_IN_ARGUMENT.match(word)) and looks_random(found[2]):
        word = found[1] + MASK + word[found.end() :]
    return _USER_PASSWORD.sub(rf"\1{MASK}", _mask_named(word))


def _announces(option: str, value: str) -> bool:
    return option.startswith("-") and "=" not in option and is_secret(option, value)


def _mask_named(text: str) -> str:
    def assignment(found: re.Match[str]) -> str:
        secret = is_secret_variable(found[1]) and is_secret_value(found[3])
        return f"{found[1]}={found[2]}{MASK}" if secret else found[0]

    text = _ASSIGNMENT.sub(assignment, mask_url(text))
    return _NAMED_VALUE.sub(rf"\1\2{MASK}", text)


def mask_text(text: str) -> tuple[str, list[str]]:
    """Return the text without the strings that are shaped like keys, and those strings."""
    keys = KEY_SHAPE.findall(text)
    return (KEY_SHAPE.sub(MASK, text) if keys else text), keys
