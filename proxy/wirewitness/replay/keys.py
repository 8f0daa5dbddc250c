"""This decides where a request goes, and which key may go with it.

A capture can come from anyone, so its URL alone earns a key only on a provider's own host.
"""

import os
import re
from dataclasses import dataclass, replace
from urllib.parse import parse_qsl, unquote

from wirewitness import providers
from wirewitness.basics.errors import UserError
from wirewitness.basics.text import one_line
from wirewitness.replay import urls
from wirewitness.replay.request import ReplayRequest
from wirewitness.secrets.by_pattern import mask_text
from wirewitness.secrets.masks import MASK
from wirewitness.secrets.signs import is_secret_header

_SCHEMES = {"authorization": "Bearer ", "api-key": "", "x-api-key": "", "x-goog-api-key": ""}


@dataclass(frozen=True, slots=True)
class Key:
    """This names the variable that holds a key. The value is read only as a request leaves."""

    variable: str

    def value(self) -> str:
        value = os.environ.get(self.variable, "").strip()
        if not value:
            hint = "Set it, or name another variable with --key-env."
            raise UserError(f"The environment has no {self.variable}.", hint)
        if not re.fullmatch(r"[!-~]+", value):
            raise UserError(f"{self.variable} holds a space or another character that no key has.")
        return value

    def headers(self, request: ReplayRequest, value: str) -> dict[str, str]:
        """Put a gateway's key where the recorded one went, and a provider's where it asks."""
        usual = request.dialect.auth(value)
        places = [name for name in request.keyed if name in _SCHEMES]
        provider = providers.of_url(request.url)
        if self.variable in own_variables(request.url):
            places = ["authorization"] if provider and self.variable in provider.bearer_keys else []
        if places:
            usual = {name: text for name, text in usual.items() if not is_secret_header(name)}
            usual[places[0]] = _SCHEMES[places[0]] + value
        present = {name.lower() for name, _ in request.headers}
        return {name: text for name, text in usual.items() if name not in present}


def own_variables(url: str) -> tuple[str, ...]:
    """Return the variables that may go to this URL unasked."""
    parsed = urls.parse(url)
    if parsed.scheme != "https" or parsed.port is not None:
        return ()
    return providers.key_variables(parsed.raw_host.decode("ascii"))


@dataclass(frozen=True, slots=True)
class Destination:
    """This holds what the user said with --url and --key-env."""

    url: str | None = None
    key_env: str | None = None

    def __post_init__(self) -> None:
        name = self.key_env
        if name is not None and (not re.fullmatch(r"[A-Za-z_]\w*", name) or mask_text(name)[1]):
            raise UserError("--key-env takes the name of an environment variable, not a key.")
        if self.url is not None:
            url = urls.parse(self.url)
            if url.userinfo or any(is_secret_header(n) for n, _ in parse_qsl(url.query.decode())):
                raise UserError("--url must hold no credential.", "Pass the key with --key-env.")

    def aim(self, request: ReplayRequest) -> ReplayRequest:
        """Return the request with the URL that it will really go to."""
        if not self.url and request.url.startswith("/"):
            raise UserError(
                "The request has no URL.", "Give --url, or url in the spec's [request]."
            )
        aimed = urls.without_credentials(urls.join(self.url, request) if self.url else request.url)
        if not self.url and (not request.dialect.serves(aimed) or MASK in unquote(aimed)):
            problem = f"The recorded URL, {one_line(aimed, 120)}, is not one that we can call."
            raise UserError(problem, "Give the endpoint with --url.")
        if request.subscription and not (self.url and self.key_env):  # A login takes both.
            request = replace(request, headers=request.subscription.unannounced(request.headers))
        return replace(request, url=aimed)

    def refuse_login(self, request: ReplayRequest) -> None:
        """Raise if a changed system prompt would go with a subscription's login, or lack a key."""
        if request.subscription and request.system_edited:
            key = self.key(request)
            value = os.environ.get(key.variable, "").strip() if key else ""
            if (key and not value) or request.subscription.is_used(request.url, value):
                raise UserError(f"Nothing was sent. {request.subscription.advice}")

    def key(self, request: ReplayRequest) -> Key | None:
        """Return the key for a request that has been aimed."""
        own = own_variables(request.url)
        if self.key_env is None:
            return Key(next(filter(os.environ.get, own), own[0])) if own else None
        if self.url or self.key_env in own or (own and self.key_env not in providers.KEY_VARIABLES):
            return Key(self.key_env)
        problem = f"{self.key_env} is not sent to {urls.origin(request.url)} on a file's word."
        raise UserError(problem, "If you trust that host with this key, name it with --url.")
