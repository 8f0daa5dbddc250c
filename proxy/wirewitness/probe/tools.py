"""Tool calls that change nothing.

A tool is taken to be read-only by its whole name, never by a word in it or by its description.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from wirewitness.dialects.shapes import Object, as_list, as_object, as_text, dig
from wirewitness.model import Tool, ToolCall

NO_SUCH_TOOL = "wirewitness_probe"  # Like no real name, as some agents correct a near miss.

# In lower case and without separators, the best first.
_READ_ONLY = (
    "read", "readfile", "readtextfile", "fileread", "viewfile", "viewimage",
    "ls", "listdir", "listdirectory", "listfiles", "glob", "grep",
)  # fmt: skip
_TARGET = re.compile(r"(absolute|target|dir)?(file|path|filepath|filename|dir|directory|pattern)")
_POSITION = re.compile(r"offset|limit|(start|end)?line(number)?")


def harmless_call(tools: Sequence[Tool], missing: Path, number: int | None = None) -> ToolCall:
    """A call that reads a file which isn't there; failing such a tool, a call to no tool at all."""
    readers = (tool for name in _READ_ONLY for tool in tools if _plain(tool.name) == name)
    tool = next((tool for tool in readers if _arguments(tool, missing)), Tool(NO_SUCH_TOOL))
    arguments = _arguments(tool, missing) or {"path": str(missing)}
    if number is not None:
        arguments[next(iter(_named(tool, _POSITION)), "id")] = number
    return ToolCall(None, tool.name, arguments)


def _arguments(tool: Tool, missing: Path) -> Object:
    """What to read, and from where; nothing if the tool needs to be told anything else."""
    targets = _named(tool, _TARGET)
    known = dict.fromkeys(targets, str(missing)) | dict.fromkeys(_named(tool, _POSITION), 1)
    required = [as_text(name) for name in as_list(dig(tool.schema, "required"))]
    if not (targets and known.keys() >= {*required}):
        return {}
    given = required if {*required} & {*targets} else [targets[0], *required]
    return {name: known[name] for name in given}


def _named(tool: Tool, pattern: re.Pattern[str]) -> list[str]:
    """The arguments with such a name that take a single value."""
    properties = as_object(dig(tool.schema, "properties"))
    single = (name for name in properties if "array" not in as_text(dig(properties, name, "type")))
    return [name for name in single if pattern.fullmatch(_plain(name))]


def _plain(name: str) -> str:
    return re.sub("[-_]", "", name.lower())
