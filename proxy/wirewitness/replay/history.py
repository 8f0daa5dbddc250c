"""Earlier thinking in a request's history can bind the request to its context.

Recent Claude models refuse a thinking block once the system prompt or the tools before it have
changed, and accept a history that has no thinking at all. Older ones, which take a thinking budget,
make no such check, but need their blocks during a tool loop. The source is
platform.claude.com/docs/build-with-claude/preserved-thinking.
"""

from dataclasses import replace

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.dialects import Dialect
from wirewitness.dialects.shapes import Object, dig
from wirewitness.replay.request import ReplayRequest

_THINKING = {"thinking", "opaque"}
_NOTE = (
    "Earlier thinking is left out of the history:"
    " Claude refuses it once the system prompt or the tools change."
)


def without_bound_thinking(request: ReplayRequest) -> ReplayRequest:
    """Return the request without any earlier thinking that is bound to its context."""
    if not _has_bound_thinking(request):
        return request
    dialect, body = request.dialect, jsonio.loads(request.body)
    history = []
    for item in dialect.items(body):
        if dialect.message(item).role != "assistant":
            history.append(item)
        elif not _is_only_thinking(dialect, item):
            history.append(_without_thinking(dialect, item))
    dialect.inner(body)[dialect.history] = history
    return replace(request.with_json(body), notes=(*request.notes, _NOTE))


def _has_bound_thinking(request: ReplayRequest) -> bool:
    prompt = request.prompt
    if "claude" not in (prompt.model or "").lower():
        return False
    if any(dig(switch, "type") == "enabled" for switch in prompt.thinking.values()):
        return False
    return any(part.kind == "opaque" for message in prompt.messages for part in message.parts)


def _is_only_thinking(dialect: Dialect, item: Json) -> bool:
    kinds = {part.kind for part in dialect.message(item).parts}
    return bool(kinds) and kinds <= _THINKING


def _without_thinking(dialect: Dialect, item: Object) -> Object:
    """Drop a message's thinking, which is a block of its content or a field beside that.

    The dialect says which: it reads a message that holds that block or field alone.
    """
    empty: Object = {"role": item.get("role"), "content": []}
    kept = {}
    for name, value in item.items():
        if name == "content" and isinstance(value, list):
            kept[name] = [
                block for block in value if not _is_only_thinking(dialect, empty | {name: [block]})
            ]
        elif not _is_only_thinking(dialect, empty | {name: value}):
            kept[name] = value
    return kept
