"""These functions change the history of a request in any dialect."""

from collections.abc import Callable
from itertools import takewhile

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.shapes import as_list, as_object
from wirewitness.model import Message, text_of

type ReadItem = Callable[[Json], Message]


def without_system(items: list[Json], read: ReadItem) -> list[Json]:
    """Drop the leading system items. One that has no text may define tools, and stays."""
    leading = list(takewhile(lambda item: read(item).role == "system", items))
    return [item for item in leading if not text_of(read(item).parts)] + items[len(leading) :]


def last_question(items: list[Json], read: ReadItem) -> int | None:
    """Return the index of the last item in which the user wrote something."""
    for index in reversed(range(len(items))):
        message = read(items[index])
        kinds = {part.kind for part in message.parts}
        if message.role == "user" and "text" in kinds and "tool_result" not in kinds:
            return index
    return None


def reworded(item: Json, text: str) -> Json:
    """Put new words in the last text block of a user's item, and keep the agent's earlier ones."""
    item = as_object(item)
    if isinstance(item.get("content"), str):
        return item | {"content": text}
    for block in reversed(as_list(item.get("content") or item.get("parts"))):
        if isinstance(as_object(block).get("text"), str):
            block["text"] = text
            return item
    return None
