"""Finding the credentials in a request, an environment or a text, to look for them elsewhere."""

import re
from base64 import b64decode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote

from wirewitness.basics import jsonio
from wirewitness.basics.headers import Headers
from wirewitness.basics.jsonio import Json
from wirewitness.secrets.signs import (
    KEY_SHAPE,
    PARAMETER,
    RANDOM_SEGMENT,
    SCHEME,
    SETTING,
    SUBPROTOCOLS_HEADER,
    USER_INFO,
    is_distinctive,
    is_secret,
    is_secret_header,
    is_secret_parameter,
    is_secret_value,
    is_secret_variable,
    looks_random,
    subprotocols,
)
from wirewitness.secrets.spelling import unescaped

SHORTEST, LONGEST = 6, 8000  # The lengths of the credentials that are looked for in a body.

_OPTION_IN_VALUE = re.compile(r"""(?i)(?:password|token|secret|api[-_]?key)[= ]["']?([^\s"']+)""")
_CONNECTION_SETTING = re.compile(r"(?:^|;) *([A-Za-z ]{1,30})=([^;]+)")
_ASSIGNED_VALUE = re.compile(r"""= ?+["']?+(?=[^\s"'\d]{0,40}+\d)([^\s"',;]{8,}+)""")
_NAME_AFTER_COLON = re.compile(r": ?[a-z]+(_[a-z]+)+\d?")  # As in `if a == "AUTH": old_seq1 = b`.
_NAME_BACKWARDS = re.compile(r""" ?["']?([\w-]*\w)""")
_PLAINLY_SECRET = re.compile(
    r"(password|secret|(api|access|secret)[-_]?key|\w_token)$", re.IGNORECASE
)
_CODE = re.compile(r"^\$[A-Z_{(]|[(\[{<]|^[\d.x]+$")
_KEY_CHARACTERS_AS_X = re.sub(rb"[\w+/=.:-]", b"x", bytes(range(256)))
_LONG_RUN = re.compile(b"x" * 19 + b"x*")  # A literal beginning is searched for quickly.

# A quote inside a JSON string is escaped, so this matches fields and never the text of a prompt.
# It starts at a name's closing quote, looks ahead for a value, and then back at the name's last
# letters: that is the fast way.
_FIELD = re.compile(
    rb"""" (?= \s*+:\s*+" )
        (?i: (?<=key") | (?<=token") | (?<=secret") | (?<=password") | (?<=passwd")
              | (?<=passphrase") | (?<=auth") | (?<=ation") | (?<=cookie") | (?<=credential")
              | (?<=credentials") | (?<=string") | (?<=key_id") | (?<=keyid") | (?<=url")
              | (?<=uri") | (?<=endpoint") | (?<=base") | (?<=pwd") | (?<=pass") | (?<=jwt")
              | (?<=bearer") | (?<=sig") | (?<=\d") )
        \s*:\s* ("(?!data:)(?:[^"\\]|\\.){%d,%d}+")"""
    % (SHORTEST, LONGEST),
    re.VERBOSE,
)
_GROUP_NAME = re.compile(r"(keys|secrets|credentials)$", re.IGNORECASE)
_GROUP_FIELD = re.compile(rb's"(?i:(?<=keys")|(?<=secrets")|(?<=tials")|(?<=headers"))\s*:\s*[\[{]')
_FORM = re.compile(rb"[\w.%-]{1,80}=")
_API_KEY = re.compile(r"api[-_]?key", re.IGNORECASE)
# What stands under these names is the conversation or a schema, where "key" is an ordinary word.
_CONTENT = frozenset({"messages", "input", "contents", "properties"})


def in_text(text: str) -> list[str]:
    """Return what a text, such as a `.env` file, shows to be secret by its shape or by its name."""
    plain = unescaped(text)
    user_infos = USER_INFO.findall(plain) if "@" in plain and "://" in plain else []
    values = [info.partition(":")[2] for info in user_infos]
    values += _in_settings(plain)
    named = (value for value in values if is_secret_value(value) and not _CODE.search(value))
    return _shaped_like_keys(plain) + list(named)


def _in_settings(text: str) -> Iterator[str]:
    """Yield the values in such lines as `API_KEY=…` and `password: …`."""
    # A pattern that begins with one fixed character is searched for three times as fast.
    for found in _ASSIGNED_VALUE.finditer(text.replace(":", "=")):
        start, end = found.span()
        backwards = _NAME_BACKWARDS.match(text[max(0, start - 60) : start][::-1])
        if not backwards or not is_secret_variable(name := backwards[1][::-1]):
            continue
        value = text[found.start(1) : end]
        is_code = _NAME_AFTER_COLON.fullmatch(text, start, end)
        if not is_code and (name.isupper() or _is_literal(name, value)):
            yield value


def _shaped_like_keys(text: str) -> list[str]:
    """Return what `KEY_SHAPE.findall` does, about ten times as fast.

    Every shape but a private key's lies within one long run of certain characters. Such runs are
    quick to find, and make up little of a text.
    """
    if "PRIVATE KEY-----" in text:
        return KEY_SHAPE.findall(text)
    runs = _LONG_RUN.finditer(text.encode("latin-1", "replace").translate(_KEY_CHARACTERS_AS_X))
    return [key for run in runs for key in KEY_SHAPE.findall(text, run.start(), run.end())]


def _is_literal(name: str, value: str) -> bool:
    """Outside an environment, "key" and "token" are ordinary words, and values may be names."""
    return bool(_PLAINLY_SECRET.search(name)) and not re.fullmatch(r"[A-Za-z_.]+\d?", value)


def in_head(url: str, headers: Headers) -> set[str]:
    """Return the credentials in a request's URL and headers, which a body might repeat."""
    values = list(_in_url(url))
    for name, value in headers:
        if name.lower() == SUBPROTOCOLS_HEADER:
            values += [offer.split(".", 1)[-1] for offer, secret in subprotocols(value) if secret]
        elif name.lower() == "cookie":
            values += _in_cookies(value)
        elif is_secret(name, value):
            values += _in_header(value)
        elif value.startswith("{"):
            values += _in_fields(jsonio.loads_or_none(value))
    return set(filter(is_distinctive, values))


def _in_cookies(cookies: str) -> Iterator[str]:
    """Yield the values of the cookies that sign a user in. Others hold settings and counters."""
    for cookie in cookies.split(";"):
        name, _, value = cookie.strip().partition("=")
        if is_secret_variable(name) or re.search(r"sess|sid$", name, re.IGNORECASE):
            yield value.strip('"')


def in_environment(variables: Mapping[str, str]) -> set[str]:
    """Return the keys that an agent inherits, and that a tool may print into its prompt."""
    values: list[str] = []
    for name, value in variables.items():
        values += _in_address(value)
        if name.upper().endswith("HEADERS"):  # Such as "x-api-key: …" or "api-key=…,team=…".
            pairs = re.findall(r"([\w-]+) *[:=] *([^,\n]+)", value)
            values += in_head("", tuple((key, unquote(text.strip())) for key, text in pairs))
        elif is_secret_variable(name) or is_secret(name, value):
            values += _in_variable(value.strip())
        elif "WEBHOOK" in name.upper():
            values += RANDOM_SEGMENT.findall(value)
        elif value.startswith("{"):  # Such as an agent's whole configuration.
            values += _in_fields(jsonio.loads_or_none(value))
        elif " " in value:  # Such as the options of a program.
            values += filter(looks_random, _OPTION_IN_VALUE.findall(value))
    return set(filter(is_secret_value, values))


def _in_variable(value: str) -> Iterator[str]:
    if value.startswith("{") and (document := jsonio.loads_or_none(value)):
        yield from _in_fields(document)  # Such as a service account.
    elif "\n" in value:
        yield from (line.strip() for line in value.splitlines() if not line.startswith("-----"))
    else:
        keys = value.split(",")
        yield from keys if all(len(key) >= 20 for key in keys) else _in_header(value)


def in_body(body: bytes) -> set[str]:
    """Return the credentials in the fields of a form, a JSON body or any stretch of one.

    A field with a secret's name counts anywhere but in the conversation, where only `api_key` does.
    The body is parsed only if it has such a field at all.
    """
    if _FORM.match(body):
        return set(filter(is_distinctive, _in_url("?" + body.decode("latin-1"))))
    fields = list(_named_fields(body))
    values = {value for name, text in fields for value in _in_field(name, text)}
    if (values or has_groups(body)) and isinstance(document := jsonio.loads_or_none(body), dict):
        values = set(_in_fields(document))
        values |= {text for name, text in fields if _API_KEY.fullmatch(name)}
    return set(filter(is_distinctive, values))


def has_groups(body: bytes) -> bool:
    """Return whether a stretch of JSON has a field that may hold several credentials."""
    return bool(_GROUP_FIELD.search(body))


def _named_fields(body: bytes) -> Iterator[tuple[str, str]]:
    for found in _FIELD.finditer(body):
        name = body[max(0, found.start() - 80) : found.start()].rpartition(b'"')[2]
        if isinstance(value := jsonio.loads_or_none(found[1]), str):
            yield name.decode("latin-1"), value


def _in_fields(document: Json) -> Iterator[str]:
    """Yield the credentials in a document. Under a name such as `api_keys`, random text is."""
    pending = [(document, False)]
    while pending:
        value, in_group = pending.pop()
        match value:
            case str() if in_group and looks_random(value):
                yield from _in_header(value)
            case [str(name), str(text)] if is_secret_header(name) and looks_random(text):
                yield from _in_header(text)
            case {"name": str(name), "value": str(text)} if is_secret_header(name):
                yield from _in_header(text)
            case list(items):
                pending += [(item, in_group) for item in items]
            case dict(fields):
                for name, item in fields.items():
                    if name in _CONTENT:
                        continue
                    if isinstance(item, str):
                        yield from _in_field(name, item)
                    if not isinstance(item, str) or (in_group and not SETTING.search(name)):
                        pending.append((item, in_group or bool(_GROUP_NAME.search(name))))


def _in_field(name: str, value: str) -> Iterator[str]:
    if is_secret(name, value) and "signature" not in name.lower():
        yield from _in_header(value)
    elif re.search(r"url|uri|endpoint|base|string", name, re.IGNORECASE):
        yield from _in_address(value)
        if name == "server_url":  # Some MCP servers have their key in the path.
            yield from RANDOM_SEGMENT.findall(value)


def _in_address(address: str) -> Iterator[str]:
    """Yield the secrets of a URL, or of a connection string such as "Server=a;Password=b"."""
    if "://" in address:
        yield from _in_url(address)
    if ";" in address:
        for name, value in _CONNECTION_SETTING.findall(address):
            if is_secret_header(name) or name.lower() == "pwd":
                yield value


def _in_url(url: str) -> Iterator[str]:
    for info in USER_INFO.findall(url):
        yield unquote(info.split(":", 1)[-1])
    for name, value in PARAMETER.findall(url):
        if is_secret_parameter(name, value):
            yield unquote(value)


def _in_header(value: str) -> list[str]:
    if value.startswith("AWS4-"):  # Its signature is good for this one request.
        return re.findall(r"Credential=(\w+)", value)
    scheme = SCHEME.match(value)
    values = [value[scheme.end() :] if scheme else value]
    if scheme and scheme[1].lower() == "basic":
        with suppress(ValueError):
            user, _, password = b64decode(values[0]).decode().partition(":")
            values.append(password or user)
    return values
