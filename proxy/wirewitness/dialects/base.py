"""A dialect holds all that we know of one API: how to read it, edit it and write it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from types import EllipsisType
from typing import ClassVar
from urllib.parse import quote, unquote

from wirewitness.basics import jsonio
from wirewitness.basics.headers import Headers
from wirewitness.basics.jsonio import Json
from wirewitness.dialects.caching import CACHE_MARKERS, Caching, markers_in
from wirewitness.dialects.common import function_fields, function_tool, with_options
from wirewitness.dialects.editing import last_question, reworded, without_system
from wirewitness.dialects.encoding import Encoded, Sends, Style
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.repeats import Continuation
from wirewitness.dialects.settings import (
    answer_schema,
    effort,
    max_tokens,
    sort_settings,
    thinking_mode,
)
from wirewitness.dialects.shapes import (
    MISSHAPEN,
    Object,
    as_list,
    as_object,
    as_string,
    assign,
    dig,
    without,
)
from wirewitness.model import (
    Frame,
    Media,
    Message,
    Part,
    Prompt,
    Reply,
    Role,
    Stream,
    Text,
    Tool,
    Unknown,
    effort_set_by,
)

REQUEST_FIELDS = frozenset({
    "media", "tool_result_media", "tool_result_error", "cache_markers", "effort",
    "thinking_switch", "thinking_budget", "thinking", "signature",
})  # fmt: skip

_ROLES: dict[Json, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}
_TOOL_SETTINGS = (
    "tool_choice",
    "parallel_tool_calls",
    "tool_stream",
    "toolConfig",
    "tool_config",
    "toolChoice",
)


class Decoder(ABC):
    """A decoder reads one response's events into a fold.

    An event that makes it raise is kept as an unknown part.
    """

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        # For speed, `event` may set this after an ordinary delta. See `repeats`.
        self.continuation: Continuation | None = None

    @abstractmethod
    def event(self, name: str, value: Object) -> None:
        """Read one event, or a whole body."""

    def done(self) -> None:  # noqa: B027
        """Read `data: [DONE]`, which means nothing to most APIs."""


class Dialect(ABC):
    """A dialect describes one API.

    The attributes declare what is true of the API. The methods suit the commonest shape of request,
    and a subclass overrides those that do not suit its own.

    A subclass must give a name, a path, a decoder and what it sends, and the four abstract methods.
    """

    name: ClassVar[str]
    path: ClassVar[str]  # A pattern for the end of a URL's path.
    count_path: ClassVar[str] = "(?!)"  # The same, for token counts.
    count_field: ClassVar[str] = "input_tokens"  # Where the answer to one has its count.
    poll_path: ClassVar[str] = "(?!)"  # For the GET that fetches a background reply.
    resume_parameter: ClassVar[str] = ""  # With it, that GET asks for only the rest of a stream.
    model_header: ClassVar[str] = ""  # The header that names the model, where one does.
    model_in_path: ClassVar[str] = "(?!)"  # A pattern for the model's name in a path.
    decoder: ClassVar[type[Decoder]]
    history: ClassVar[str] = "messages"
    # The request's fields that are no settings: they have their own place in a Prompt.
    content: ClassVar[tuple[str, ...]] = ("system", "tools")
    # The path to the field with which a system item changes the effort, where the API has one.
    effort_in_item: ClassVar[tuple[str, ...]] = ()
    sends: ClassVar[Sends]
    mixes: ClassVar[bool] = False  # One event can hold both thinking and text.
    caching: ClassVar[Caching] = Caching()
    ordered_blocks: ClassVar[bool] = False  # A reply is blocks whose order and labels matter.
    pairs_by_name: ClassVar[bool] = False  # Calls and results pair by name and order, not by id.
    # Which of REQUEST_FIELDS a request has a standard field for, so that a gateway can carry it.
    request_fields: ClassVar[frozenset[str]] = frozenset()

    # Recognising a call

    def serves(self, url: str) -> bool:
        return ends_with(url, self.path) or ends_with(url, self.count_path)

    def fits(self, url: str, body: Object) -> bool:
        """Tell whether a request to one of this API's paths also has this API's shape."""
        return isinstance(self.inner(body).get(self.history), list)

    # Reading a request

    def prompt(self, url: str, body: Json) -> Prompt:
        body = as_object(body)
        inner = self.inner(body)
        messages = list(map(self.message, self.items(body)))
        leading = list(takewhile(_is_system, messages))
        outside = [self.message(item)] if (item := self.system_item(inner)) else []
        system = [part for each in outside + leading for part in each.parts]
        definitions = map(as_object, self.tool_list(inner))
        settings = sort_settings(without(inner, "model", "stream", self.history, *self.content))
        return Prompt(
            model=self.model(url, body),
            system="\n\n".join(part.text for part in system if isinstance(part, Text)),
            messages=tuple(messages[len(leading) :]),
            tools=tuple(with_options(self.read_tool(each), each) for each in definitions),
            thinking=settings.thinking,
            thinking_mode=thinking_mode(settings.thinking),
            sampling=settings.sampling,
            cache_markers=tuple(self.cache_markers(body)),
            stream=self.streams(url, body),
            continues=self.continues(inner),
            purpose=self.purpose(url, body),
            other=settings.other,
            answer_schema=answer_schema(settings.other),
            effort=effort_set_by(messages) or effort(settings.thinking),
            max_tokens=max_tokens(settings.sampling),
        )

    def with_headers(self, prompt: Prompt, headers: Headers) -> Prompt:
        """Add to a prompt what only the headers of its request say."""
        return prompt

    def message(self, item: Json) -> Message:
        """Read one item of the history, apart from the others."""
        try:
            role = self.role(item)
            fold = Fold(by_model=role == "assistant")
            self.read_message(item, fold)
            fold.flush()
            parts = fold.parts()
        except MISSHAPEN:
            return Message("user", (Unknown(item),))
        if role == "user" and parts and all(map(_is_from_tool, parts)):
            role = "tool"
        level = None
        if role == "system" and self.effort_in_item:
            level = as_string(dig(item, *self.effort_in_item))
        return Message(role, parts, cached=bool(markers_in(item)), effort=level)

    def items(self, body: Json) -> list[Json]:
        """Return the history as it was sent, with its leading system items."""
        return as_list(self.inner(as_object(body)).get(self.history))

    def inner(self, body: Object) -> Object:
        """Return the request itself, without any envelope that it travels in."""
        return body

    def model(self, url: str, body: Json) -> str | None:
        found = re.search(self.model_in_path, path_of(url))
        return as_string(as_object(body).get("model")) or (unquote(found[0]) if found else None)

    def streams(self, url: str, body: Object) -> bool:
        return body.get("stream") is True

    def continues(self, body: Object) -> str | None:
        return None

    def purpose(self, url: str, body: Object) -> str | None:
        return "token count" if ends_with(url, self.count_path) else None

    def role(self, item: Object) -> Role:
        return _ROLES.get(item.get("role"), "user")

    def system_item(self, body: Object) -> Json:
        """Return a system prompt that stands outside the history, in the form of an item."""
        return {"role": "system", "content": body["system"]} if body.get("system") else None

    def tool_list(self, body: Object) -> list[Json]:
        return as_list(body.get("tools"))

    def needs_tools(self, body: Json) -> bool:
        """Tell whether the API would refuse this request's history if it defined no tools."""
        return False

    @abstractmethod
    def read_message(self, item: Object, fold: Fold) -> None: ...

    def read_tool(self, tool: Object) -> Tool:
        return function_tool(tool)

    def cache_markers(self, body: Object) -> Iterator[str]:
        body = self.inner(body)
        yield from filter(body.get, CACHE_MARKERS)
        lists = {
            "tools": body.get("tools") or dig(body, "toolConfig", "tools"),
            "system": body.get("system"),
            self.history: body.get(self.history),
        }
        for name, items in lists.items():
            for index, item in enumerate(as_list(items)):
                yield from (f"{name}[{index}]{place}" for place in markers_in(item))

    # Reading a reply

    def closes(self, frame: Frame) -> bool:
        """Tell whether this event ends the reply, so that a client may stop reading there."""
        fold = Fold()
        with suppress(*MISSHAPEN):
            self.decoder(fold).event(frame.name, jsonio.loads(frame.data))
        return fold.finished

    # Writing a request

    def edit(
        self,
        url: str,
        body: Json,
        *,
        system: str | EllipsisType | None = ...,
        tools: Sequence[Tool] | EllipsisType | None = ...,
        prompt: str | EllipsisType | None = ...,
        model: str | EllipsisType | None = ...,
    ) -> tuple[str, Json]:
        """Return a changed copy of a request. What is omitted stays, and an empty value drops it.

        A tool that the request already has keeps its definition as sent. `prompt` replaces the last
        text that the user wrote, and the turns that answered the old one go.
        """
        body = jsonio.loads(jsonio.dumps(body))
        inner = self.inner(body)
        if prompt is not ...:
            self.set_prompt(inner, prompt or "")
        if system is not ...:
            if isinstance(items := inner.get(self.history), list):
                inner[self.history] = without_system(items, self.message)
            self.set_system(inner, system or "")
        if tools is not ...:
            sent = [(self.read_tool(as_object(raw)), raw) for raw in self.tool_list(inner)]
            kept = [next((raw for was, raw in sent if was == tool), None) for tool in tools or ()]
            pairs = zip(kept, tools or (), strict=True)
            self.set_tools(inner, [raw or self.write_tool(tool) for raw, tool in pairs])
        if model is not ...:
            url = self.set_model(url, body, model or "")
        return url, body

    def resume(self, earlier: Json, answer: Stream, body: Json) -> Json | None:
        """Make a request that continues the server's copy of a reply stand on its own.

        `earlier` is the request that got that reply, itself standing alone. None where the API's
        state cannot be rebuilt from the wire.
        """
        return None

    @abstractmethod
    def request(self, model: str, prompt: str, *, stream: bool) -> tuple[str, Json]:
        """Return the path and the body of a request that has one user message."""

    def auth(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def user_item(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def set_prompt(self, body: Object, text: str) -> None:
        items, question = self.items(body), None
        if (at := last_question(items, self.message)) is not None:
            items, question = items[:at], reworded(items[at], text)
        body[self.history] = [*items, question or self.user_item(text)] if text else items

    def set_system(self, body: Object, text: str) -> None:
        assign(body, "system", text)

    def set_tools(self, body: Object, tools: list[Json]) -> None:
        assign(body, "tools", tools)
        if not tools:
            for name in _TOOL_SETTINGS:
                body.pop(name, None)

    def set_model(self, url: str, body: Object, model: str) -> str:
        found = re.search(self.model_in_path, path_of(url))
        if "model" in body or not found:
            assign(body, "model", model)
        return url[: found.start()] + quote(model, "@") + url[found.end() :] if found else url

    def write_tool(self, tool: Tool) -> Json:
        return {"type": "function", "function": function_fields(tool, "parameters")}

    # Writing a reply

    def encode(self, reply: Reply, style: Style) -> Encoded:
        """Write a reply as a provider sends it. A stream ends in the reply's error, if any."""
        if ends_with(style.url, self.count_path):
            return style.whole({self.count_field: reply.usage.input or 0})
        return self.write_reply(reply, style)

    def carries(self, part: Part) -> bool:
        """Tell whether real providers of this dialect send such a part."""
        return self.sends.allows(part)

    def encode_error(self, status: int, message: str) -> bytes:
        return jsonio.dumps(self.write_error(status, message))

    @abstractmethod
    def write_reply(self, reply: Reply, style: Style) -> Encoded: ...

    @abstractmethod
    def write_error(self, status: int, message: str) -> Json: ...


def path_of(url: str) -> str:
    return url.partition("?")[0].rstrip("/")


def ends_with(url: str, pattern: str) -> bool:
    return re.search(f"(?:{pattern})$", path_of(url)) is not None


def _is_from_tool(part: Part) -> bool:
    return part.kind == "tool_result" or (isinstance(part, Media) and part.of_result)


def _is_system(message: Message) -> bool:
    return message.role == "system"
