"""The gateway's client speaks the dialect of the gateway's URL, and keeps all that it gets."""

import base64
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx

from wirewitness import dialects
from wirewitness.basics import jsonio
from wirewitness.basics.errors import UserError
from wirewitness.basics.jsonio import Json
from wirewitness.dialects import Dialect, ReplyReader
from wirewitness.dialects.shapes import as_list
from wirewitness.model import Tool, ToolCall
from wirewitness.probe.context import UNICODE, Inapplicable, picture, sentences
from wirewitness.probe.environment import KEY
from wirewitness.probe.target import Target
from wirewitness.probe.tools import filled
from wirewitness.recorder.hosts import address_of, is_loopback

READ_FILE = Tool(
    "read_file",
    "Read a file, from the given line on.",
    {
        "type": "object",
        "properties": {
            "path": {"type": "string", "description": "Where the file is."},
            "offset": {"type": "integer", "description": "The first line to read."},
        },
        "required": ["path"],
    },
)
_EXAMPLE = "Give its whole endpoint, such as http://127.0.0.1:4000/v1/messages"


def validate(target: Target) -> None:
    url = target.gateway or ""
    try:
        is_local = urlsplit(url).scheme == "http" and is_loopback(address_of(url)[0])
    except ValueError:
        is_local = False
    if not is_local:
        raise UserError("--gateway must be an http:// URL on this machine's loopback.", _EXAMPLE)
    dialect_of(url)
    _headers(target)
    if not target.model:
        raise UserError("--gateway needs --model.", "Name a model that the gateway serves.")


def dialect_of(url: str) -> Dialect:
    dialect = dialects.for_path(url)
    if dialect is None:
        raise UserError(f"The path of {url} belongs to no dialect that we know.", _EXAMPLE)
    return dialect


def _headers(target: Target) -> dict[str, str]:
    headers = {}
    for given in target.headers:
        name, colon, value = given.partition(":")
        if not (colon and name.strip() and given.isascii() and given.isprintable()):
            raise UserError("--header takes one line of ASCII, as in 'NAME: VALUE'.")
        headers[name.strip().lower()] = value.strip()
    return headers


@cache
def _templates() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("clients.toml").read_text(encoding="utf-8"))


class GatewayClient:
    """It holds one conversation, through our proxy. A check may set attributes before it asks."""

    def __init__(self, target: Target, http: httpx.Client, marker: str) -> None:
        self._url, self._model = target.gateway or "", target.model or ""
        self._dialect = dialect_of(self._url)
        self._templates = _templates().get(self._dialect.name, {})
        self._http = http
        self._headers = self._dialect.auth(KEY) | _headers(target)
        self._marker = marker
        self.system = ""
        self.tools: Sequence[Tool] = ()
        self.thinks = False
        self.history = [self._dialect.user_item(self.words())]
        self.error: str | None = None  # What went wrong with the last request.

    @property
    def can_think(self) -> bool:
        return "thinking" in self._templates

    def words(self, count: int = 2, between: str = " ") -> str:
        return sentences(self._marker, count, between)

    def say(self, text: str) -> None:
        """Open the conversation with these words."""
        self.history = [self._dialect.user_item(text)]

    def say_as(self, template: str) -> None:
        """Open the conversation with a message of one of the kinds in clients.toml."""
        self.history = [self._from_template(template)]

    def ask(self, *, stream: bool = True) -> bytes:
        """Send the conversation, and return the response's body, or as much of it as came."""
        path, body = self._dialect.request(self._model, "", stream=stream)
        # Some dialects ask for a stream in the last segment of the path.
        url = f"{self._url.rpartition('/')[0]}/{path.rpartition('/')[2]}"
        body[self._dialect.history] = self.history
        if self.thinks:
            body |= self._from_template("thinking")
        url, body = self._dialect.edit(url, body, system=self.system, tools=self.tools)
        try:
            response = self._http.post(url, json=body, headers=self._headers)
        except httpx.HTTPError as error:
            self.error = f"{type(error).__name__}: {error}"
            return b""
        self.error = f"{response.status_code} {response.text}" if response.is_error else None
        return response.content

    def use_tool(self, template: str = "result", *, length: int = 2) -> None:
        """Ask, put the reply into the history as it came, add each call's result, and ask again."""
        self._from_template(template)
        self.tools = [READ_FILE]
        body = self.ask(stream=False)
        reader = ReplyReader(self._dialect)
        reader.feed(body)
        reader.finish()
        calls = [part for part in reader.reply().parts if isinstance(part, ToolCall)]
        if not calls:
            return
        reply = jsonio.loads_or_none(body)
        with suppress(LookupError, TypeError):  # A stream came, where a whole reply was asked for.
            for key in self._templates["reply_at"]:
                reply = reply[key]
            results = [
                self._from_template(
                    template, id=call.id, name=call.name, text=self.words(length, UNICODE)
                )
                for call in calls
            ]
            self.history += as_list(self._from_template("earlier", reply=reply))
            self.history += as_list(self._from_template("results", results=results))
            self.ask()

    def _from_template(self, template: str, **values: Json) -> Json:
        if template not in self._templates:
            raise Inapplicable(f"a client cannot send that in {self._dialect.name}")
        usual = {"text": self.words(), "image": base64.b64encode(picture()).decode()}
        return filled(self._templates[template], usual | values)
