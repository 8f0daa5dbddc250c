"""What counts as a credential, and how it is masked.

Traffic is masked by name: a header, a query parameter, a field. Only text that has no names
(a command line, a report) is masked by shape, because shapes match by chance inside signatures.
"""

import re
from base64 import b64decode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote

from wirewitness.basics import jsonio
from wirewitness.basics.headers import Headers
from wirewitness.basics.jsonio import Json
from wirewitness.secrets.masks import MASK as MASK
from wirewitness.secrets.masks import has_mask
from wirewitness.secrets.spelling import unescaped

SHORTEST, LONGEST = 6, 8000  # The lengths of the credentials that are looked for in a body.

_SECRET_WORD = (
    r"(?:(?<![a-z])(?:auth|key|sig|jwt|pat|pass|bearer)|authorization|authentication|cookie"
    r"|(?:api|access|account|secret|private|subscription)key|token|secret|passw(?:or)?d|passphrase"
    r"|signature|credentials?|assertion|access.?key.?id)"
)
_SECRET_NAME = re.compile(_SECRET_WORD + "$", re.IGNORECASE)
_PUBLIC_NAME = re.compile(
    r"(websocket|idempotency|cache|public)[-_]?key$|(?<![a-z])(eos|bos|pad|stop)_token$",
    re.IGNORECASE,
)
# A variable's name may go on after the telling word, unless it then names a place or a setting.
_SETTING = re.compile(
    r"(?<![a-z])(file|path|dir|url|uri|endpoint|host|sock|name|user|username|email|domain|id|arn"
    r"|region|type|mode|method|model|helper|command|version|expiration|expiry|at|ttl|limit"
    r"|project|tenant|account|scope|bucket|prefix|provider|audience|issuer)$",
    re.IGNORECASE,
)
# These may be ordinary words, or ends of them, so they count only before a value that looks random.
_DOUBTFUL_NAME = re.compile(
    r"(key|pass|passcode|pswd|creds|(?<![a-z])(pwd?|sk))[-_]?\d*$|^(bw|op)_session", re.IGNORECASE
)
# Random characters often change between letters and digits, or to a capital that begins no word.
_CHANGE = re.compile(r"\d(?=[A-Za-z])|[A-Za-z](?=\d)|[a-z](?=[A-Z](?![a-z]{2}))")
_RANDOM_CHANGES, _RANDOM_STRETCH = 3, 15  # So many changes in so many characters look random.
_OPTION_IN_VALUE = re.compile(r"""(?i)(?:password|token|secret|api[-_]?key)[= ]["']?([^\s"']+)""")
_PASSWORD_IN_ARGUMENT = re.compile(r"^(-p|[\w.-]+:(?=[^\s/@]+@)|\w*(?i:session)\w*=)([^\s/@]+)")
_PATH = re.compile(r"(~|\.\.?|[A-Za-z]:)[/\\]|/[A-Z]?[a-z]{2,}/")
_USER_OPTIONS = r"(?:-[A-Za-z]{0,5}[uU]|--(?:proxy-)?user)"
_USER_PASSWORD = re.compile(rf"""((?<!\S){_USER_OPTIONS}[ =]?["']?[^\s:"'=/]*:)(?!//)[^\s"']+""")
_CONNECTION_SETTING = re.compile(r"(?:^|;) *([A-Za-z ]{1,30})=([^;]+)")
_RANDOM_SEGMENT = re.compile(r"(?<=/)(?=[^/]*\d)(?=[^/]*[A-Z])(?=[^/]*[a-z])[\w:%=+-]{20,}(?![^/])")
_PROTOCOLS = "sec-websocket-protocol"
_PLAIN_PROTOCOL = re.compile(r"[\w.+-]{1,32}")
_SCHEME = re.compile(r"(Bearer|Basic|Token|Api-Key|AWS4-HMAC-SHA256) +", re.IGNORECASE)
_PARAMETER = re.compile(r"(?<=[?&#])([^=&#?\s]+)=([^&#\s\"']+)")
_USER_INFO = re.compile(r"(?<=://)[^/?#\s\"']+(?=@)")
_NAMED_VALUE = re.compile(  # NAME=VALUE, `Name: value` and, inside a script, `--name value`.
    rf"""( {_SECRET_WORD} ["']? (?:=|:\ *) | (?<!\S) -- [\w-]{{0,40}}? {_SECRET_WORD} \ +(?!-) )
        ( ["']? (?:Bearer\ |Basic\ )? ) [^\s"'&]+""",
    re.IGNORECASE | re.VERBOSE,
)
_ASSIGNMENT = re.compile(r"""\b(\w+)=(["']?)([^\s"'&]+)""")
_SETTING_LINE = re.compile(r"""[=:] ?["']?(?=[^\s"']{0,40}\d)([^\s"',;]{8,}+)""")
_NAME_AFTER_COLON = re.compile(r": ?[a-z]+(_[a-z]+)+\d?")  # As in `if a == "AUTH": old_seq1 = b`.
_LAST_WORD = re.compile(r"""\b([\w-]+)["']? ?\Z""")
_PLAINLY_SECRET = re.compile(
    r"(password|secret|(api|access|secret)[-_]?key|\w_token)$", re.IGNORECASE
)
_CODE = re.compile(r"^\$[A-Z_{(]|[(\[{<]|^[\d.x]+$")
KEY_SHAPE = re.compile(
    r"""(?:(?<![\w+-])|(?<=\\[nt]))(?:
        (?:sk|xai|pplx|nvapi|csk|glpat|xox[abprs])-[\w-]{16,}
      | (?:gsk|hf|fw|r8|npm|gh[pousr]|github_pat|[sr]k_live)_(?=[a-z_]*[A-Z\d])\w{20,}
      | (?<!/)(?:AIza[\w-]{35} | (?:AKIA|ASIA)[A-Z\d]{16}\b | ABSK[\w+/=]{40,})  # Not in base64.
      | bedrock-api-key-[\w+/=]{40,}
      | \d{8,10}:AA[\w-]{30,}
      | ya29\.[\w.-]{20,}
      | eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*
      | [\da-f]{32}\.[A-Za-z\d]{16}\b
      | -----BEGIN[A-Z\ ]{0,20}PRIVATE\ KEY-----[\w+/=\s\\]+(?:-----END[A-Z\ ]{0,40}-----)?
    )
    # These prefixes are too long to come by chance, so they count in the middle of a word too.
    | (?:sk-(?:ant|proj|svcacct|or-v1)-|github_pat_)(?=[a-z_-]{0,40}[A-Z\d])[\w-]{20,}""",
    re.VERBOSE | re.ASCII,
)
_KEY_CHARACTERS_AS_X = re.sub(rb"[\w+/=.:-]", b"x", bytes(range(256)))
_LONG_RUN = re.compile(b"x" * 19 + b"x*")  # A literal beginning is searched for quickly.

# A quote inside a JSON string is escaped, so this matches fields and never the text of a prompt.
# It starts at a name's closing quote, and looks back at its last letters: that is the fast way.
_FIELD = re.compile(
    rb"""" (?i: (?<=key") | (?<=token") | (?<=secret") | (?<=password") | (?<=passwd")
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


@lru_cache(1024)
def is_secret_header(name: str) -> bool:
    """Does this name, of a header, parameter, option or variable, announce a credential?"""
    return bool(_SECRET_NAME.search(name)) and not _PUBLIC_NAME.search(name)


def looks_random(word: str) -> bool:
    """Return whether some stretch of a word looks like a piece of a generated key."""
    if len(word) < _RANDOM_STRETCH:
        return False
    changes = [found.start() for found in _CHANGE.finditer(word)]
    spans = zip(changes, changes[_RANDOM_CHANGES - 1 :], strict=False)
    return any(last - first < _RANDOM_STRETCH for first, last in spans)


def _is_secret(name: str, value: str) -> bool:
    """Return whether the name announces a credential, or hints at one and has a random value."""
    return is_secret_header(name) or (_hints_at_secret(name) and looks_random(value))


@lru_cache(1024)
def _hints_at_secret(name: str) -> bool:
    if _PUBLIC_NAME.search(name) or name == "PWD":  # That one is the shell's working folder.
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return bool(_DOUBTFUL_NAME.search(words)) or _is_secret_variable(words)


def mask_headers(headers: Headers) -> Headers:
    return tuple((name, _mask_header(name, value)) for name, value in headers)


def _mask_header(name: str, value: str) -> str:
    if _is_secret(name, value):
        scheme = _SCHEME.match(value)
        return (scheme[0] if scheme else "") + MASK
    if name.lower() == _PROTOCOLS:
        return ", ".join(MASK if secret else offer for offer, secret in _protocols(value))
    return _mask_named(value) if value.startswith("{") else mask_url(value)


def _protocols(value: str) -> list[tuple[str, bool]]:
    """Each subprotocol, and whether it holds a key: browsers have no other place for one."""
    offers = [each.strip() for each in value.split(",")]
    return [
        (offer, _holds_key(offer) or (is_secret_header(before) and before.isalpha()))
        for before, offer in zip(("", *offers), offers, strict=False)
    ]


def _holds_key(protocol: str) -> bool:
    words = re.split(r"[._-]", protocol)
    named = any(is_secret_header(word) or word == "sk" for word in words[:-1])
    return named or not _PLAIN_PROTOCOL.fullmatch(protocol) or max(map(len, words)) > 15


def _is_secret_parameter(name: str, value: str) -> bool:
    """Azure Functions and OAuth both call their key `code`."""
    return is_secret_header(unquote(name)) or (name == "code" and _is_distinctive(value))


def mask_url(url: str) -> str:
    def parameter(found: re.Match[str]) -> str:
        return f"{found[1]}={MASK}" if _is_secret_parameter(*found.groups()) else found[0]

    url = _USER_INFO.sub(MASK.strip("[]"), url)  # Here brackets would mean an IPv6 address.
    return mask_text(_PARAMETER.sub(parameter, url))[0]


def mask_foreign_url(url: str) -> str:
    """Return a URL that is no model's, fit to print. A webhook has its key in the path."""
    return _RANDOM_SEGMENT.sub(MASK, mask_url(url.partition("?")[0]))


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
    return option.startswith("-") and "=" not in option and _is_secret(option, value)


def _mask_named(text: str) -> str:
    def assignment(found: re.Match[str]) -> str:
        secret = _is_secret_variable(found[1]) and _is_secret_value(found[3])
        return f"{found[1]}={found[2]}{MASK}" if secret else found[0]

    text = _ASSIGNMENT.sub(assignment, mask_url(text))
    return _NAMED_VALUE.sub(rf"\1\2{MASK}", text)


def mask_text(text: str) -> tuple[str, list[str]]:
    """The text without the strings that are shaped like keys, and those strings."""
    keys = KEY_SHAPE.findall(text)
    return (KEY_SHAPE.sub(MASK, text) if keys else text), keys


def in_text(text: str) -> list[str]:
    """Return what a text, such as a `.env` file, shows to be secret by its shape or by its name."""
    plain = unescaped(text)
    user_infos = _USER_INFO.findall(plain) if "://" in plain else []
    values = [info.partition(":")[2] for info in user_infos]
    for found in _SETTING_LINE.finditer(plain):
        if _NAME_AFTER_COLON.fullmatch(found[0]):
            continue
        name = _LAST_WORD.search(plain[max(0, found.start() - 60) : found.start()])
        if (
            name
            and _is_secret_variable(name[1])
            and (name[1].isupper() or _is_literal(name[1], found[1]))
        ):
            values.append(found[1])
    named = (value for value in values if _is_secret_value(value) and not _CODE.search(value))
    return _shaped_like_keys(plain) + list(named)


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
        if name.lower() == _PROTOCOLS:
            values += [offer.split(".", 1)[-1] for offer, secret in _protocols(value) if secret]
        elif name.lower() == "cookie":
            values += _in_cookies(value)
        elif _is_secret(name, value):
            values += _in_header(value)
        elif value.startswith("{"):
            values += _in_fields(jsonio.loads_or_none(value))
    return set(filter(_is_distinctive, values))


def _in_cookies(cookies: str) -> Iterator[str]:
    """Yield the values of the cookies that sign a user in. Others hold settings and counters."""
    for cookie in cookies.split(";"):
        name, _, value = cookie.strip().partition("=")
        if _is_secret_variable(name) or re.search(r"sess|sid$", name, re.IGNORECASE):
            yield value.strip('"')


def in_environment(variables: Mapping[str, str]) -> set[str]:
    """Return the keys that an agent inherits, and that a tool may print into its prompt."""
    values: list[str] = []
    for name, value in variables.items():
        values += _in_address(value)
        if name.upper().endswith("HEADERS"):  # Such as "x-api-key: …" or "api-key=…,team=…".
            pairs = re.findall(r"([\w-]+) *[:=] *([^,\n]+)", value)
            values += in_head("", tuple((key, unquote(text.strip())) for key, text in pairs))
        elif _is_secret_variable(name) or _is_secret(name, value):
            values += _in_variable(value.strip())
        elif "WEBHOOK" in name.upper():
            values += _RANDOM_SEGMENT.findall(value)
        elif value.startswith("{"):  # Such as an agent's whole configuration.
            values += _in_fields(jsonio.loads_or_none(value))
        elif " " in value:  # Such as the options of a program.
            values += filter(looks_random, _OPTION_IN_VALUE.findall(value))
    return set(filter(_is_secret_value, values))


@lru_cache(1024)
def _is_secret_variable(name: str) -> bool:
    if is_secret_header(name) or name.upper().endswith("_PWD"):
        return True
    if _SETTING.search(name) or _PUBLIC_NAME.search(name):
        return False
    words = re.findall(r"[a-z]+", name.lower())
    return any(is_secret_header(word) or word in ("keys", "secrets") for word in words)


def _in_variable(value: str) -> Iterator[str]:
    if value.startswith("{") and (document := jsonio.loads_or_none(value)):
        yield from _in_fields(document)  # Such as a service account.
    elif "\n" in value:
        yield from (line.strip() for line in value.splitlines() if not line.startswith("-----"))
    else:
        keys = value.split(",")
        yield from keys if all(len(key) >= 20 for key in keys) else _in_header(value)


def _is_secret_value(value: str) -> bool:
    """Words alone, such as "not-needed-here", and the path of a key's file are no secrets."""
    words_only = re.fullmatch(r"[a-z_ -]+|[A-Z_ -]+", value) and len(value) < 19
    return _is_distinctive(value) and not words_only and not _PATH.match(value)


def in_body(body: bytes) -> set[str]:
    """Return the credentials in the fields of a form, a JSON body or any stretch of one.

    A field with a secret's name counts anywhere but in the conversation, where only `api_key` does.
    The body is parsed only if it has such a field at all.
    """
    if _FORM.match(body):
        return set(filter(_is_distinctive, _in_url("?" + body.decode("latin-1"))))
    fields = list(_named_fields(body))
    values = {value for name, text in fields for value in _in_field(name, text)}
    if (values or has_groups(body)) and isinstance(document := jsonio.loads_or_none(body), dict):
        values = set(_in_fields(document))
        values |= {text for name, text in fields if _API_KEY.fullmatch(name)}
    return set(filter(_is_distinctive, values))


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
                    if not isinstance(item, str) or (in_group and not _SETTING.search(name)):
                        pending.append((item, in_group or bool(_GROUP_NAME.search(name))))


def _in_field(name: str, value: str) -> Iterator[str]:
    if _is_secret(name, value) and "signature" not in name.lower():
        yield from _in_header(value)
    elif re.search(r"url|uri|endpoint|base|string", name, re.IGNORECASE):
        yield from _in_address(value)
        if name == "server_url":  # Some MCP servers have their key in the path.
            yield from _RANDOM_SEGMENT.findall(value)


def _in_address(address: str) -> Iterator[str]:
    """Yield the secrets of a URL, or of a connection string such as "Server=a;Password=b"."""
    if "://" in address:
        yield from _in_url(address)
    if ";" in address:
        for name, value in _CONNECTION_SETTING.findall(address):
            if is_secret_header(name) or name.lower() == "pwd":
                yield value


def _in_url(url: str) -> Iterator[str]:
    for info in _USER_INFO.findall(url):
        yield unquote(info.split(":", 1)[-1])
    for name, value in _PARAMETER.findall(url):
        if _is_secret_parameter(name, value):
            yield unquote(value)


def _in_header(value: str) -> list[str]:
    if value.startswith("AWS4-"):  # Its signature is good for this one request.
        return re.findall(r"Credential=(\w+)", value)
    scheme = _SCHEME.match(value)
    values = [value[scheme.end() :] if scheme else value]
    if scheme and scheme[1].lower() == "basic":
        with suppress(ValueError):
            user, _, password = b64decode(values[0]).decode().partition(":")
            values.append(password or user)
    return values


def _is_distinctive(value: str) -> bool:
    """Local servers take placeholders such as "ollama" and "12345678", which a body has too."""
    if has_mask(value):
        return False
    if value.isdigit():
        return len(value) >= 20
    return len(value) >= (8 if re.search(r"\d", value) else 12)
