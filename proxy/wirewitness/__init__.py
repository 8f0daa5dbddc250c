"""Did the model send less, or did the agent lose it?

    for call in wirewitness.open("run.har"):
        print(call.model, wirewitness.thinking_of(call.reply.parts))

Each name is imported when it is first used, so importing the package costs nothing.
"""

from typing import TYPE_CHECKING

from wirewitness.basics import lazy

if TYPE_CHECKING:
    from wirewitness.api import audit, open, watch
    from wirewitness.auditor.result import Audit, Finding
    from wirewitness.basics.errors import UserError
    from wirewitness.capture import Call, Capture
    from wirewitness.launch.session import witness
    from wirewitness.model import (
        Citation,
        Media,
        Message,
        Opaque,
        Part,
        Prompt,
        Refusal,
        Reply,
        ServerTool,
        Text,
        Thinking,
        Tool,
        ToolCall,
        ToolResult,
        Unknown,
        Usage,
        text_of,
        thinking_of,
    )

__all__ = [
    "Audit",
    "Call",
    "Capture",
    "Citation",
    "Finding",
    "Media",
    "Message",
    "Opaque",
    "Part",
    "Prompt",
    "Refusal",
    "Reply",
    "ServerTool",
    "Text",
    "Thinking",
    "Tool",
    "ToolCall",
    "ToolResult",
    "Unknown",
    "Usage",
    "UserError",
    "audit",
    "open",
    "text_of",
    "thinking_of",
    "watch",
    "witness",
]

# Those of `__all__` that are not in wirewitness.model.
_HOMES = {
    **dict.fromkeys(("open", "audit", "watch"), "api"),
    **dict.fromkeys(("Capture", "Call"), "capture"),
    **dict.fromkeys(("Audit", "Finding"), "auditor.result"),
    "UserError": "basics.errors",
    "witness": "launch.session",
}

if not TYPE_CHECKING:  # A type checker would otherwise accept any misspelt name.
    __getattr__ = lazy.importer(__name__, dict.fromkeys(__all__, "model") | _HOMES)


def __dir__() -> list[str]:
    return __all__
