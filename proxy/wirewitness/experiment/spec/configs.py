"""This reads a spec's [request] and [[config]] tables into requests and commands."""

import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path
from types import EllipsisType

from wirewitness import dialects, replay
from wirewitness.basics import jsonio, toml
from wirewitness.basics.errors import UserError
from wirewitness.basics.jsonio import Json
from wirewitness.basics.toml import Schema, TomlTable
from wirewitness.dialects.common import function_tool
from wirewitness.experiment.plan import Command
from wirewitness.experiment.spec.sources import SpecFiles
from wirewitness.model import Tool
from wirewitness.replay import Edits, ReplayRequest, urls

MOST_CELLS = 1000
_ESCAPE = "" if sys.platform == "win32" else "\\"  # On Windows a backslash belongs to a path.
_PLACEHOLDER = re.compile(r"\{([\w-]+)\}")
_EDITS: Schema = {
    "model": (str,),
    "system": (str, bool, dict),
    "tools": (list, bool, dict),
    "set": (dict,),
    "unset": (list,),
}
_COMMAND: Schema = {
    "command": (list, str),
    "env": (dict,),
    "cwd": (str,),
    "transcript": (str,),
    "agent": (str,),
}
_REQUEST: Schema = {"from": (str,), "dialect": (str,), "url": (str,), **_EDITS}
_CONFIG: Schema = {"name": (str,), "each": (dict,), **_EDITS, **_COMMAND}
_FILE: Schema = {"file": (str,)}
_TOOL: Schema = {"name": (str,), "description": (str,), "parameters": (dict,)}


@contextmanager
def _within(table: TomlTable) -> Iterator[None]:
    """Say where in the spec the trouble stands."""
    try:
        yield
    except UserError as error:
        if str(error).startswith(table.where):
            raise
        raise table.error(str(error)) from error


def base_request(spec: TomlTable, sources: SpecFiles) -> ReplayRequest | None:
    """Return the request that every config starts from."""
    if "request" not in spec:
        return None
    table = TomlTable(spec.get("request"), f"{spec.where}, [request]", _REQUEST)
    with _within(table):
        request = _recorded(table, sources) if "from" in table else _from_scratch(table, spec)
        if "url" in table:
            request = replace(request, url=urls.join(table.get("url"), request))
        return _edits(table, request, sources)(request)


def _recorded(table: TomlTable, sources: SpecFiles) -> ReplayRequest:
    """Read a recorded call. It is the user's own, so a spec may not send it to another host."""
    if "dialect" in table:
        raise table.error("a recorded call has its own dialect, so leave out from or dialect.")
    request = sources.recorded(table.need("from"))
    if "url" in table and (origin := urls.origin(table.get("url"))) != urls.origin(request.url):
        problem = f"a spec may not send a recorded call to another host, {origin}."
        raise table.error(f"{problem} If you mean to, leave out url and give --url.")
    return request


def _from_scratch(table: TomlTable, spec: TomlTable) -> ReplayRequest:
    if not spec.get("prompts"):
        raise table.error("a request that is not from a recorded call needs [prompts].")
    by_url = dialects.for_path(table.get("url", ""))
    dialect = dialects.named(table.get("dialect", by_url.name if by_url else "openai-chat"))
    return replay.from_scratch(dialect, table.need("model"), "{prompt}")


def variants(raw: Json, where: str) -> Iterator[TomlTable]:
    """Yield a config for each combination of the values in `each`, with placeholders filled."""
    or_placeholder = {key: (*kinds, str) for key, kinds in _CONFIG.items()}
    table = TomlTable(raw, where, or_placeholder | {"each": (dict,)})
    each, rest = table.get("each", {}), {key: raw[key] for key in raw if key != "each"}
    for name, values in each.items():
        if not values or not isinstance(values, list):
            raise table.error(f"each.{name} must be a list of values.")
        if f"{{{name}}}" not in repr({**rest, "name": ""}):
            raise table.error(f"nothing but the name uses {{{name}}}.")
    if prod(map(len, each.values())) > MOST_CELLS:
        raise table.error(f"each gives more than {MOST_CELLS:,} configs, the limit.")
    unnamed = {"name": " ".join(f"{{{name}}}" for name in each)}
    for values in product(*each.values()):
        given = table.json(dict(zip(each, values, strict=True)), "each")
        name = _spelled((unnamed | rest)["name"], given)
        yield TomlTable(_filled(rest, given) | {"name": name}, where, _CONFIG)


def _filled(value: Json, given: Mapping[str, Json]) -> Json:
    """Fill in placeholders. Text that is just one placeholder takes its value's type."""
    if isinstance(value, dict):
        return {
            key: _words(item, given) if key in _COMMAND else _filled(item, given)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_filled(item, given) for item in value]
    if isinstance(value, str):
        whole = _PLACEHOLDER.fullmatch(value)
        return given[whole[1]] if whole and whole[1] in given else _spelled(value, given)
    return value


def _words(value: Json, given: Mapping[str, Json]) -> Json:
    """Fill in placeholders as text, since that is all that a command can be given."""
    return _filled(value, {name: _spelled(f"{{{name}}}", given) for name in given})


def _spelled(text: str, given: Mapping[str, Json]) -> str:
    return _PLACEHOLDER.sub(lambda found: jsonio.compact(given.get(found[1], found[0])), text)


def work(
    table: TomlTable, base: ReplayRequest | None, prompt: str | None, sources: SpecFiles
) -> ReplayRequest | Command:
    kind, other = (_COMMAND, _EDITS) if "command" in table else (_EDITS, _COMMAND)
    if stray := [key for key in other if key in table]:
        having = "has a command" if kind is _COMMAND else "has no command"
        raise table.error(f"{stray[0]} means nothing to a config that {having}.")
    with _within(table):
        if "command" in table:
            return _command(table, prompt, sources.folder)
        if base is None:
            raise table.error("it needs a command, or a request: add [request], or use --from.")
        edits = _edits(table, base, sources)
        return replace(edits, prompt=... if prompt is None else prompt)(base)


def _split(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", _ESCAPE
    return list(lexer)


def _command(table: TomlTable, prompt: str | None, home: Path) -> Command:
    """Read a command. It is split into words first, so a prompt is always one word."""
    try:
        line = table.need("command")
        words = _split(line) if isinstance(line, str) else table.texts("command")
    except ValueError as error:
        raise table.error(f"its command cannot be split into words: {error}.") from error
    if not words or any("{prompt}" in word for word in words) != (prompt is not None):
        raise table.error("a command has {prompt} in it if, and only if, the spec has [prompts].")
    env = dict(table.texts("env"))
    if "\0" in "".join([*words, *env, *env.values(), prompt or ""]) or "=" in "".join(env):
        raise table.error(
            "no program can be given a NUL character, or a variable with = in its name."
        )
    if "cwd" in table and not (home / table.get("cwd")).is_dir():
        raise table.error(f"cwd is not a folder: {home / table.get('cwd')}.")
    if "agent" in table:
        from wirewitness import agents

        if not agents.named(table.get("agent")):
            known = [agent.name for agent in agents.all_agents()]
            raise table.error(f"no agent has that name. {toml.choices(table.get('agent'), known)}")
    argv = tuple(word.replace("{prompt}", prompt or "") for word in words)
    cwd = str((home / table.get("cwd") if "cwd" in table else Path()).resolve())
    return Command(argv, env, cwd, table.get("transcript"), table.get("agent"))


def _edits(table: TomlTable, base: ReplayRequest, sources: SpecFiles) -> Edits:
    return Edits(
        system=_system(table, sources),
        tools=_tools(table, base, sources),
        model=table.get("model", ...),
        unset=table.texts("unset"),
        set=list(table.leaves("set")),
    )


def _file_name(table: TomlTable, key: str) -> str:
    return str(TomlTable(table.get(key), f"{table.where}, {key}", _FILE).need("file"))


def _system(table: TomlTable, sources: SpecFiles) -> str | EllipsisType:
    given = table.get("system", True)
    if isinstance(given, dict):
        return sources.text(_file_name(table, "system")).strip("\n")
    if given is True:
        return ...
    return given or ""


def _tools(table: TomlTable, base: ReplayRequest, sources: SpecFiles) -> list[Tool] | EllipsisType:
    given = table.get("tools", True)
    if isinstance(given, dict):
        return _tools_from(_file_name(table, "tools"), sources)
    if given is True:
        return ...
    return [_tool(table, item, base) for item in given or []]


def _tool(table: TomlTable, item: Json, base: ReplayRequest) -> Tool:
    """Read a tool: the name of one of the request's own, or a table that defines a new one."""
    if isinstance(item, str):
        known = {tool.name: tool for tool in base.prompt.tools}
        if item not in known:
            hint = toml.choices(item, known) if known else "It has none."
            raise table.error(f"the request has no tool {item!r}. {hint}")
        return known[item]
    tool = TomlTable(item, f"{table.where}, tools", _TOOL)
    schema = tool.json(tool.get("parameters", {"type": "object", "properties": {}}), "parameters")
    return Tool(tool.need("name"), tool.get("description", ""), schema)


def _tools_from(name: str, sources: SpecFiles) -> list[Tool]:
    """Read a JSON list of tools, as OpenAI or Anthropic take them."""
    try:
        found = jsonio.loads(sources.text(name))
    except ValueError as error:
        raise UserError(f"{name} is not valid JSON: {error}.") from error
    if not isinstance(found, list) or not all(isinstance(item, dict) for item in found):
        raise UserError(f"{name} must hold a list of tools.")
    return [function_tool(item) for item in found]
