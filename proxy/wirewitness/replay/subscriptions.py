"""Some calls were made with the login of a subscription, and not with an API key.

Such a login serves only its own client, which the provider knows by its system prompt. We send no
other system prompt with it.
"""

from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from wirewitness.basics.headers import Headers, header

_BETA = "anthropic-beta"


@dataclass(frozen=True, slots=True)
class Subscription:
    name: str
    remedy: str  # How to send the request with an API key.
    host: str | None = None  # A host that takes no other credential.
    beta: str | None = None  # The start of the `anthropic-beta` flag that announces the login.
    token: str | None = None  # The start of the login's tokens.

    @property
    def advice(self) -> str:
        return (
            f"This call was made with {self.name}, which serves only its own client's system"
            f" prompt. To send another takes an API key ({self.remedy})."
            " Without one, run an `experiment` over the agent's own flags."
        )

    def is_used(self, url: str, key: str) -> bool:
        """Tell whether a request to this URL with this key would go as the login."""
        return self.has_host(url) or bool(self.token and key.startswith(self.token))

    def has_host(self, url: str) -> bool:
        return self.host is not None and urlsplit(url).hostname == self.host

    def unannounced(self, headers: Headers) -> Headers:
        """Return the headers without the flag that announces the login."""
        flags = _beta_flags(headers)
        kept = [flag for flag in flags if not (self.beta and flag.startswith(self.beta))]
        if kept == flags:
            return headers
        others = tuple((name, value) for name, value in headers if name.lower() != _BETA)
        return (*others, (_BETA, ",".join(kept))) if kept else others


_SUBSCRIPTIONS = (
    Subscription(
        "a Claude subscription", "set ANTHROPIC_API_KEY", beta="oauth-", token="sk-ant-oat"
    ),
    Subscription(
        "a ChatGPT subscription",
        "set OPENAI_API_KEY and add --url https://api.openai.com/v1",
        host="chatgpt.com",
    ),
)


def subscription_of(url: str, headers: Headers) -> Subscription | None:
    for each in _SUBSCRIPTIONS:
        if each.unannounced(headers) != headers:
            return each
        with suppress(ValueError):  # A capture can hold any URL.
            if each.has_host(url):
                return each
    return None


def _beta_flags(headers: Headers) -> list[str]:
    return [flag.strip() for flag in (header(headers, _BETA) or "").split(",")]
