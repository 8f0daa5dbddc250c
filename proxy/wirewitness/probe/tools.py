"""The probe's tool calls change nothing, and fit the tool's schema.

A tool is taken to be read-only by its whole name, never by a word in it or by its description.
Any other tool is called only if the user or the agent's profile names it.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wirewitness.basics import jsonio
from wirewitness.basics.errors import UserError
from wirewitness.basics.jsonio import Json
from wirewitness.dialects.shapes import Object, as_list, as_object, as_text, dig
from wirewitness.model import Tool, ToolCall

WORDS = "A short probe"

# In lower case and without separators, the best first.
_READ_ONLY = (
    "read", "readfile", "readtextfile", "fileread", "viewfile", "view", "viewimage",
    "ls", "listdir", "listdirectory", "listfiles", "glob", "grep",
)  # fmt: skip
_IMAGE_READER = "viewimage"
_TARGET = re.compile(r"(absolute|target|dir)?(file|path|filepath|filename|dir|directory|pattern)")
_FIRST_LINE = re.compile(r"offset|(start)?line(number)?")
_LAST_LINE = re.compile(r"limit|endline(number)?")
_MANY_LINES = 2000
_NUMBERS = {"integer", "number"}


@dataclass(frozen=True, slots=True)
class NamedCall:
    """The user or a profile gives such a call as NAME or NAME=JSON.

    In the JSON, "{file}" is the name of a file in the agent's folder, which is safe in a shell, and
    "{path}" is its absolute path.
    """

    name: str
    arguments: Object

    @classmethod
    def parse(cls, text: str | None) -> "NamedCall | None":
        if not text:
            return None
        name, _, given = text.partition("=")
        arguments = jsonio.loads_or_none(given or "{}")
        if not isinstance(arguments, dict):
            hint = """An example is: bash='{"command": "cat {file}"}'"""
            raise UserError(f"The arguments of the tool {name} are not a JSON object.", hint)
        return cls(name.strip(), arguments)

    def call(self, tools: Sequence[Tool], file: Path = Path()) -> ToolCall | None:
        """Make the call if the tool is offered. Other required arguments get a simple value."""
        tool = next((tool for tool in tools if tool.name == self.name), None)
        if tool is None:
            return None
        required = {name: simplest(_properties(tool).get(name)) for name in _required(tool)}
        given = filled(self.arguments, {"file": file.name, "path": str(file)})
        return ToolCall(None, tool.name, required | given)


def harmless_call(tools: Sequence[Tool], file: Path, named: NamedCall | None) -> ToolCall | None:
    """Return a call that at most reads this file, which is in the agent's folder."""
    readers = [tool for name in _READ_ONLY for tool in tools if _plain(tool.name) == name]
    viewers = [tool for tool in readers if _plain(tool.name) == _IMAGE_READER]
    if file.suffix == ".png" and viewers:
        readers = viewers
    elif named and (call := named.call(tools, file)):
        return call
    for tool in readers:
        if arguments := _reading(tool, file):
            return ToolCall(None, tool.name, arguments)
    return None


def with_number(call: ToolCall, tools: Sequence[Tool], number: int) -> ToolCall | None:
    """Put this into the call as a line number or in a number's place, if the schema allows it."""
    tool = next(tool for tool in tools if tool.name == call.name)
    for name, schema in _properties(tool).items():
        is_free = name in call.arguments or _FIRST_LINE.fullmatch(_plain(name))
        if is_free and _allows(schema, number):
            return replace(call, arguments=call.arguments | {name: number})
    return None


def _reading(tool: Tool, file: Path) -> Object:
    """Return the arguments that say what to read, or none if the tool needs anything else."""
    known: Object = {}
    for name, schema in _properties(tool).items():
        if _TARGET.fullmatch(_plain(name)) and "string" in _types(schema):
            known[name] = str(file)
        elif _FIRST_LINE.fullmatch(_plain(name)) and _allows(schema, 1):
            known[name] = 1
        elif _LAST_LINE.fullmatch(_plain(name)) and _types(schema) & _NUMBERS:
            known[name] = _MANY_LINES if _allows(schema, _MANY_LINES) else simplest(schema)
    targets = [name for name, value in known.items() if isinstance(value, str)]
    required = _required(tool)
    if not targets or not known.keys() >= set(required):
        return {}
    given = required if set(required) & set(targets) else [targets[0], *required]
    return {name: known[name] for name in given}


def simplest(schema: Json) -> Json:
    """Return the simplest value that a JSON schema allows."""
    schema = _choices(schema)[0]
    if choices := as_list(schema.get("enum")):
        return choices[0]
    if properties := as_object(schema.get("properties")):
        return {name: simplest(each) for name, each in properties.items()}
    kind, *_ = (*as_list(schema.get("type")), "string")
    match as_text(kind).lower():
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "array":
            return [simplest(schema.get("items"))] if schema.get("minItems") else []
        case "object":
            return {}
        case "boolean":
            return False
        case "null":
            return None
    return WORDS.ljust(schema.get("minLength", 0), ".")


def filled(template: Json, values: Mapping[str, Json]) -> Json:
    """Put a value in place of each "{name}". One that stands alone may be of any type."""
    if isinstance(template, dict):
        return {key: filled(each, values) for key, each in template.items()}
    if isinstance(template, list):
        return [filled(each, values) for each in template]
    for name, value in values.items():
        if template == f"{{{name}}}":
            return value
        if isinstance(template, str) and isinstance(value, str):
            template = template.replace(f"{{{name}}}", value)
    return template


def _allows(schema: Json, number: int) -> bool:
    return any(
        _types(each) & _NUMBERS
        and each.get("minimum", -math.inf) <= number <= each.get("maximum", math.inf)
        and number in each.get("enum", [number])
        for each in _choices(schema)
    )


def _choices(schema: Json) -> list[Object]:
    schema = as_object(schema)
    return [as_object(each) for each in as_list(schema.get("anyOf"))] or [schema]


def _types(schema: Json) -> set[str]:
    return {
        as_text(kind).lower() for each in _choices(schema) for kind in as_list(each.get("type"))
    }


def _properties(tool: Tool) -> Object:
    return as_object(dig(tool.schema, "properties"))


def _required(tool: Tool) -> list[str]:
    return [as_text(name) for name in as_list(dig(tool.schema, "required"))]


def _plain(name: str) -> str:
    return re.sub("[-_]", "", name.lower())
