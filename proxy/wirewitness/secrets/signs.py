"""The signs of a credential: the name that stands beside it, and its own shape."""

import re
from functools import lru_cache
from urllib.parse import unquote

from wirewitness.secrets.masks import has_mask

SECRET_WORD = (
    r"(?:(?<![a-z])(?:auth|key|sig|jwt|pat|pass|bearer)|authorization|authentication|cookie"
    r"|(?:api|access|account|secret|private|subscription)key|token|secret|passw(?:or)?d|passphrase"
    r"|signature|credentials?|assertion|access.?key.?id)"
)
_SECRET_NAME = re.compile(SECRET_WORD + "$", re.IGNORECASE)
_PUBLIC_NAME = re.compile(
    r"(websocket|idempotency|cache|public)[-_]?key$|(?<![a-z])(eos|bos|pad|stop)_token$",
    re.IGNORECASE,
)
# A variable's name may go on after the telling word, unless it then names a place or a setting.
SETTING = re.compile(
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
_PATH = re.compile(r"(~|\.\.?|[A-Za-z]:)[/\\]|/[A-Z]?[a-z]{2,}/")
RANDOM_SEGMENT = re.compile(r"(?<=/)(?=[^/]*\d)(?=[^/]*[A-Z])(?=[^/]*[a-z])[\w:%=+-]{20,}(?![^/])")
SUBPROTOCOLS_HEADER = "sec-websocket-protocol"
_PLAIN_PROTOCOL = re.compile(r"[\w.+-]{1,32}")
SCHEME = re.compile(r"(Bearer|Basic|Token|Api-Key|AWS4-HMAC-SHA256) +", re.IGNORECASE)
PARAMETER = re.compile(r"(?<=[?&#])([^=&#?\s]+)=([^&#\s\"']+)")
USER_INFO = re.compile(r"(?<=://)[^/?#\s\"']+(?=@)")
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


@lru_cache(1024)
def is_secret_header(name: str) -> bool:
    """Return whether the name of a header, parameter, option or variable announces a secret."""
    return bool(_SECRET_NAME.search(name)) and not _PUBLIC_NAME.search(name)


def looks_random(word: str) -> bool:
    """Return whether some stretch of a word looks like a piece of a generated key."""
    if len(word) < _RANDOM_STRETCH:
        return False
    changes = [found.start() for found in _CHANGE.finditer(word)]
    spans = zip(changes, changes[_RANDOM_CHANGES - 1 :], strict=False)
    return any(last - first < _RANDOM_STRETCH for first, last in spans)


def is_secret(name: str, value: str) -> bool:
    """Return whether the name announces a credential, or hints at one and has a random value."""
    return is_secret_header(name) or (_hints_at_secret(name) and looks_random(value))


@lru_cache(1024)
def _hints_at_secret(name: str) -> bool:
    if _PUBLIC_NAME.search(name) or name == "PWD":  # That one is the shell's working folder.
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return bool(_DOUBTFUL_NAME.search(words)) or is_secret_variable(words)


def subprotocols(value: str) -> list[tuple[str, bool]]:
    """Return each subprotocol, and whether it holds a key: browsers have no other place for one."""
    offers = [each.strip() for each in value.split(",")]
    return [
        (offer, _holds_key(offer) or (is_secret_header(before) and before.isalpha()))
        for before, offer in zip(("", *offers), offers, strict=False)
    ]


def _holds_key(protocol: str) -> bool:
    words = re.split(r"[._-]", protocol)
    named = any(is_secret_header(word) or word == "sk" for word in words[:-1])
    return named or not _PLAIN_PROTOCOL.fullmatch(protocol) or max(map(len, words)) > 15


def is_secret_parameter(name: str, value: str) -> bool:
    """Azure Functions and OAuth both call their key `code`."""
    return is_secret_header(unquote(name)) or (name == "code" and is_distinctive(value))


@lru_cache(1024)
def is_secret_variable(name: str) -> bool:
    if is_secret_header(name) or name.upper().endswith("_PWD"):
        return True
    if SETTING.search(name) or _PUBLIC_NAME.search(name):
        return False
    words = re.findall(r"[a-z]+", name.lower())
    return any(is_secret_header(word) or word in ("keys", "secrets") for word in words)


def is_secret_value(value: str) -> bool:
    """Words alone, such as "not-needed-here", and the path of a key's file are no secrets."""
    words_only = re.fullmatch(r"[a-z_ -]+|[A-Z_ -]+", value) and len(value) < 19
    return is_distinctive(value) and not words_only and not _PATH.match(value)


def is_distinctive(value: str) -> bool:
    """Local servers take placeholders such as "ollama" and "12345678", which a body has too."""
    if has_mask(value):
        return False
    if value.isdigit():
        return len(value) >= 20
    return len(value) >= (8 if re.search(r"\d", value) else 12)
