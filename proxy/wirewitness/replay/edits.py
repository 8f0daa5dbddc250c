"""Edits change a request's system prompt, tools, prompt and model, or any of its fields."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import EllipsisType

from wirewitness.basics import jsonio
from wirewitness.basics.errors import UserError
from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import count, one_line
from wirewitness.model import Tool
from wirewitness.replay.history import without_bound_thinking
from wirewitness.replay.request import ReplayRequest

_PATH = re.compile(r"[^.\[\]]+(\.[^.\[\]]+|\[-?\d{1,9}\])*")
_STEP = re.compile(r"[^.\[\]]+")


@dataclass(frozen=True, slots=True)
class Edits:
    """What these edits omit stays as it is. An empty system prompt or list of tools drops it."""

    system: str | EllipsisType = ...
    tools: Sequence[Tool] | EllipsisType = ...
    prompt: str | EllipsisType = ...
    model: str | EllipsisType = ...
    unset: Sequence[str] = ()
    set: Sequence[tuple[str, Json]] = ()

    def __call__(self, request: ReplayRequest) -> ReplayRequest:
        new_system = self.system not in (..., request.prompt.system)
        new_tools = self.tools is not ... and tuple(self.tools) != request.prompt.tools
        if new_tools and not self.tools and request.needs_tools:
            problem = "This API refuses a history of tool calls in a request without tools."
            raise UserError(problem, "To drop the tools, choose the conversation's first call.")
        url, body = request.dialect.edit(
            request.url,
            request.json,
            system=self.system if new_system else ...,
            tools=self.tools if new_tools else ...,
            prompt=self.prompt,
            model=self.model,
        )
        for path in self.unset:
            _remove(body, path)
        for path, value in self.set:
            holder, key = _find(body, path, create=True)
            holder[key] = jsonio.loads(jsonio.dumps(value))  # A later path may lead into it.
        edited = replace(
            request.with_json(body, url),
            system_edited=request.system_edited or new_system,
            tools_edited=request.tools_edited or new_tools,
        )
        return without_bound_thinking(edited) if edited.context_edited else edited


def setting(text: str) -> tuple[str, Json]:
    """Read PATH=VALUE. The value is JSON where it parses as such, and otherwise text."""
    path, equals, value = text.partition("=")
    if not equals:
        raise UserError(f"--set takes PATH=VALUE, and {one_line(text, 40)!r} has no equals sign.")
    try:
        return path, jsonio.loads(value)
    except ValueError:
        if value.startswith(("{", "[")) or value in ("True", "False", "None"):
            hint = f"""For text, put it in double quotes: {path}='"…"'."""
            raise UserError(f"The value for {path} is not valid JSON.", hint) from None
        return path, value


def _remove(body: Json, path: str) -> None:
    holder, key = _find(body, path, create=False)
    if isinstance(holder, dict) and key not in holder:
        raise UserError(f"Cannot unset {path}: the request has no such field.")
    del holder[key]


def _find(body: Json, path: str, *, create: bool) -> tuple[Json, str | int]:
    """Return the object or list that holds a path's last step, and that step."""
    if not _PATH.fullmatch(path):
        hint = "A path reads like thinking.budget_tokens or messages[0].content."
        raise UserError(f"{path!r} is not a path.", hint)
    *steps, last = _STEP.findall(path)
    for step in steps:
        key = _key(body, step, path)
        if isinstance(body, dict) and body.get(key) is None:
            if not create:
                return {}, last
            body[key] = {}
        body = body[key]
    return body, _key(body, last, path)


def _key(holder: Json, step: str, path: str) -> str | int:
    if isinstance(holder, dict):
        return step
    if not isinstance(holder, list):
        raise UserError(f"Cannot reach {path}: what comes before {step} is not an object.")
    if not re.fullmatch(r"-?\d{1,9}", step) or not -len(holder) <= int(step) < len(holder):
        size = count(len(holder), "item")
        raise UserError(f"Cannot reach {path}: {step} is no index into a list of {size}.")
    return int(step)
