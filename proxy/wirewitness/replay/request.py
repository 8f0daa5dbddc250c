"""A request to send is either taken from a capture or made from nothing."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

from wirewitness.basics import jsonio
from wirewitness.basics.errors import UserError
from wirewitness.basics.headers import Headers, header
from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import one_line
from wirewitness.capture import Call, Capture
from wirewitness.dialects import Dialect
from wirewitness.dialects.shapes import dig, without
from wirewitness.model import CHARACTERS_PER_TOKEN, Prompt, Reply, text_of, thinking_of
from wirewitness.replay.subscriptions import Subscription, subscription_of
from wirewitness.secrets.masks import MASK, has_mask
from wirewitness.secrets.signs import is_secret_header

# Headers of the recorded connection or signature, those that would make a repeat get the stored
# answer, and those with which a capture could have a gateway or a CDN pass the key on.
_NOT_REPEATED = re.compile(
    r"^(content-(length|encoding|md5)|transfer-encoding|connection|keep-alive|upgrade|te|trailer"
    r"|expect|proxy-.*|sec-websocket-.*|x-amz-(date|content-sha256))$|idempotency|^x-portkey-"
    r"|(^|[-_])(host|url|uri|base|endpoint|target|upstream|forward(ed)?|override|rewrite)([-_]|$)"
)
_JSON = "content-type", "application/json"
_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VALUE = re.compile(r"([!-~]([ -~]*[!-~])?)?")


@dataclass(frozen=True)
class ReplayRequest:
    """This is a POST that can be sent. It holds no credential: a Key is added as it leaves."""

    dialect: Dialect
    url: str
    headers: Headers
    body: bytes  # Content encoding removed.
    packed: tuple[str, bytes] | None = None  # The content encoding and the bytes as recorded.
    keyed: tuple[str, ...] = ()  # The headers, or the query, in which the recording had a key.
    masked: bool = False  # A mask in the body may stand for a credential.
    notes: tuple[str, ...] = ()  # How it departs from the recording.
    reply_tokens: int | None = None  # What the recorded reply took.
    subscription: Subscription | None = None  # Whose login the recording was made with.
    system_edited: bool = False
    tools_edited: bool = False

    @property
    def context_edited(self) -> bool:
        return self.system_edited or self.tools_edited

    @property
    def needs_tools(self) -> bool:
        """This is true if the API would refuse this history in a request without tools."""
        return self.dialect.needs_tools(self.json)

    @cached_property
    def json(self) -> Json:
        return jsonio.loads(self.body)

    @cached_property
    def prompt(self) -> Prompt:
        return self.dialect.with_headers(self.dialect.prompt(self.url, self.json), self.headers)

    def with_json(self, value: Json, url: str | None = None) -> Self:
        """Return the request with this body. If that is the same, the recorded bytes stay."""
        if (body := jsonio.dumps(value)) == jsonio.dumps(self.json):
            return replace(self, url=url or self.url)
        return replace(self, url=url or self.url, body=body, packed=None)

    def refuse_masked(self) -> None:
        if self.masked and has_mask(self.body.decode("latin-1")):
            problem = "A credential in this request's body was masked when it was recorded"
            hint = "Remove or replace that field with --unset or --set."
            raise UserError(f"{problem}, so it cannot be sent as it was.", hint)


def from_scratch(dialect: Dialect, model: str, prompt: str) -> ReplayRequest:
    """Make a streamed request of one user message. Its URL is only a path until it is aimed."""
    path, body = dialect.request(model, prompt, stream=True)
    return ReplayRequest(dialect, path, (_JSON, ("user-agent", "wirewitness")), jsonio.dumps(body))


def recorded(capture: Capture, number: int) -> ReplayRequest:
    """Return a call's request. One that relies on the server's state is rebuilt to stand alone."""
    call = capture.call(number)
    if call.dialect is None or not isinstance(call.request, dict):
        raise UserError(f"Call {number} is not a whole request to a model API that we know.")
    if call.prompt.purpose:
        raise UserError(f"Call {number} is a {call.prompt.purpose}, which asks for no reply.")
    sent, encoding = call.head.request_headers, call.header("content-encoding")
    keyed = [
        name.lower() for name, _ in sent if is_secret_header(name) and name.lower() != "cookie"
    ]
    if f"={MASK}" in call.url:
        keyed.append("query")
    request = ReplayRequest(
        call.dialect,
        re.sub(r"^ws(?=s?:)", "http", call.url),
        _repeatable(sent),
        call.request_body,
        (encoding, call.exchange.request) if encoding and not call.head.decoded else None,
        tuple(keyed),
        reply_tokens=_reply_tokens(call.reply),
        subscription=subscription_of(call.url, sent),
    )
    chain = _chain(capture, call)
    if len(chain) > 1:
        note = f"The server held its history, which is rebuilt from call {chain[0].number} on."
        request = replace(request.with_json(_standing_alone(chain)), notes=(note,))
        if request.prompt.continues:
            raise _server_side(call, request.prompt.continues)
    if call.head.websocket:
        request = _over_http(request)
    if request.json.get("background"):
        request = _in_foreground(request)
    # A HAR file doesn't say whether what it holds was masked before it was exported.
    flagged = any(each.head.masked for each in chain)
    masked = has_mask(request.body.decode("latin-1")) and (
        flagged or capture.about.mode == "imported"
    )
    return replace(request, masked=masked)


def _reply_tokens(reply: Reply) -> int | None:
    """Return the reported count, or else a guess from the reply's length."""
    characters = len(thinking_of(reply.parts)) + len(text_of(reply.parts))
    return reply.usage.output_tokens or characters // CHARACTERS_PER_TOKEN or None


def _repeatable(headers: Headers) -> Headers:
    kept = tuple((name, value) for name, value in headers if _is_repeatable(name, value))
    return kept if header(kept, "content-type") is not None else (*kept, _JSON)


def _is_repeatable(name: str, value: str) -> bool:
    if not (_NAME.fullmatch(name) and _VALUE.fullmatch(value)):
        return False
    if has_mask(value) or is_secret_header(name) or _NOT_REPEATED.search(name.lower()):
        return False
    return "://" not in value or name.lower().endswith(("referer", "user-agent"))


def _chain(capture: Capture, call: Call) -> list[Call]:
    """List the calls that the server would join to make this one's history, oldest first."""
    chain = [call]
    earlier = map(capture.call, range(call.number - 1, 0, -1))
    while held := _held(chain[-1]):
        whole = (it for it in earlier if it.reply.id == held and it.outcome == "complete")
        if (found := next(whole, None)) is None:
            raise _server_side(call, held)
        chain.append(found)
    return chain[::-1]


def _held(call: Call) -> str | None:
    """Name the reply or the stored prompt that a call expects the server to hold.

    Ollama's context is no such thing, because it travels in the request.
    """
    held = dig(call.request, "prompt", "id") or call.prompt.continues
    return str(held) if held and str(held) not in call.request else None


def _standing_alone(chain: list[Call]) -> Json:
    body = chain[0].request
    for earlier, call in pairwise(chain):
        body = call.dialect and call.dialect.resume(body, earlier.stream(), call.request)
        if body is None:
            raise _server_side(chain[-1], call.prompt.continues or "")
    return body


def _server_side(call: Call, held: str) -> UserError:
    problem = f"Call {call.number} relies on server-side state ({one_line(held, 60)})"
    hint = "Choose a call that holds its whole history."
    return UserError(f"{problem} that this capture does not hold, so it cannot be rebuilt.", hint)


def _in_foreground(request: ReplayRequest) -> ReplayRequest:
    note = "It ran in the background, and goes as a call that waits for its reply."
    body = without(request.json, "background")
    return replace(request.with_json(body), notes=(*request.notes, note))


def _over_http(request: ReplayRequest) -> ReplayRequest:
    body = without(request.json, "type", "generate") | {"stream": True}
    headers = tuple((name, value) for name, value in request.headers if "websocket" not in value)
    note = "It crossed a WebSocket, and goes as a streamed POST."
    return replace(request.with_json(body), headers=headers, notes=(*request.notes, note))
