"""An orphan is a tool call that a request leaves without a result, or a result with no call."""

from collections.abc import Sequence

from wirewitness.conversation.signs import parts_of
from wirewitness.model import Message, ToolCall, ToolResult, Unknown


def find_orphans(messages: Sequence[Message], *, by_name: bool) -> list[ToolCall | ToolResult]:
    """Return the orphans in a stretch of history that begins with a reply, or at the very start.

    `by_name` is for dialects that pair a result with its call by the tool's name, not by an id.
    """
    waiting: list[ToolCall] = []
    strays: list[ToolResult] = []
    parts = parts_of(messages)
    for part in parts:
        if isinstance(part, ToolCall):
            waiting.append(part)
        elif isinstance(part, ToolResult):
            if call := next((call for call in waiting if _answers(part, call, by_name)), None):
                waiting.remove(call)
            else:
                strays.append(part)
    if any(isinstance(part, Unknown) for part in parts) and not (waiting and strays):
        return []  # An item that we cannot read may be the call, or the result.
    called = {part.id for part in parts if isinstance(part, ToolCall) and part.id}
    return [*waiting, *(result for result in strays if result.id not in called)]


def _answers(result: ToolResult, call: ToolCall, by_name: bool) -> bool:
    if result.id and call.id and not by_name:
        return result.id == call.id
    return result.name in (None, "", call.name)
