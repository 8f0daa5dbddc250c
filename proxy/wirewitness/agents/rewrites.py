"""The changes that some agents always make to what they save, and that lose nothing.

A profile lists them by name. Each takes the part from the wire and returns it as the agent would
have saved it. A difference is harmless only if the listed rewrites together give the saved part.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from wirewitness.agents.values import as_text, opened
from wirewitness.basics.jsonio import Json
from wirewitness.model import Part, Text, Thinking, ToolCall
from wirewitness.secrets.masks import is_masked_form

PARAGRAPH_BREAK = "\n\n"
_BOLD = re.compile(r"\*\*((?:(?!\*\*).)*)\*\*", re.DOTALL)
_CHANGE_OF_FOLDER = re.compile(r"cd ((?:/|[A-Za-z]:\\)[^&\n]*) && ")
_LINE_END = re.compile(r"(\r\n|\n|\r)")
# What JavaScript takes for white space, which is not quite what Python does.
_SPACES = (
    " \t\v\f\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)
_WRITTEN_TEXT = {"Write": "content", "Edit": "new_string"}

type Folders = Collection[str]  # Where the agent worked; empty if that isn't known.


class Rewrite(NamedTuple):
    """One change that an agent makes, with the words in which a report describes it."""

    words: str
    apply: Callable[[Part, Part, Folders], Part]  # Given the wire's part and the saved one.


def reproduce(rewrites: Iterable[Rewrite], wire: Part, saved: Part, folders: Folders) -> str | None:
    """Words for the rewrites that turn `wire` into `saved`, or None if they don't."""
    applied = []
    for rewrite in rewrites:
        rewritten = rewrite.apply(wire, saved, folders)
        if _content(rewritten) != _content(wire):
            applied.append(rewrite.words)
        wire = rewritten
    return "; ".join(applied) if applied and _content(wire) == _content(saved) else None


def usual_rewrite(wire: Part, saved: Part | None) -> str | None:
    """Words for the change to a tool call, if it is one that some known agent makes on purpose.

    Of an agent without a profile we cannot know whether it does too, so that is no proved loss.
    """
    return reproduce(REWRITES.values(), wire, saved, ()) if isinstance(saved, ToolCall) else None


def _content(part: Part) -> object:
    """What a part says. Arguments are compared as JSON, in which true is not 1."""
    if isinstance(part, ToolCall) and isinstance(part.arguments, dict):
        return part.name, {name: as_text(value) for name, value in part.arguments.items()}
    return (part.kind, part.text) if isinstance(part, Text | Thinking) else part


def _arguments(part: Part) -> dict[str, Json]:
    return part.arguments if isinstance(part, ToolCall) and isinstance(part.arguments, dict) else {}


def _with_arguments(call: Part, changed: Mapping[str, Json]) -> Part:
    if isinstance(call, ToolCall) and changed:
        return replace(call, arguments=call.arguments | changed, raw=None)
    return call


def _spelled_values(wire: Part, saved: Part, folders: Folders) -> Part:
    """Parse arguments that are JSON in a string, as {"offset": "1"} becomes {"offset": 1}."""
    sent, changed = _arguments(wire), {}
    for name, kept in _arguments(saved).items():
        text = sent.get(name)
        became_a_value = isinstance(text, str) and not isinstance(kept, str)
        if became_a_value and as_text(kept) in (text, as_text(opened(text))):
            changed[name] = kept
    return _with_arguments(wire, changed)


def _default_replace_all(wire: Part, saved: Part, folders: Folders) -> Part:
    added = "replace_all" in _arguments(saved).keys() - _arguments(wire).keys()
    return _with_arguments(wire, {"replace_all": False} if added else {})


def _without_cd(wire: Part, saved: Part, folders: Folders) -> Part:
    command = _arguments(wire).get("command")
    if not isinstance(command, str) or command == _arguments(saved).get("command"):
        return wire
    found = _CHANGE_OF_FOLDER.match(command)
    if found and (found[1] in folders or not folders):
        return _with_arguments(wire, {"command": command[found.end() :]})
    return wire


def _without_trailing_spaces(wire: Part, saved: Part, folders: Folders) -> Part:
    """Strip the ends of a file's lines, except in Markdown, where they mean a line break."""
    name = _WRITTEN_TEXT.get(wire.name, "") if isinstance(wire, ToolCall) else ""
    text, file = _arguments(wire).get(name), str(_arguments(wire).get("file_path"))
    if not isinstance(text, str) or text == _arguments(saved).get(name):
        return wire
    if file.lower().endswith((".md", ".mdx")):
        return wire
    pieces = _LINE_END.split(text)  # Lines, with their ends between them.
    pieces[::2] = [line.rstrip(_SPACES) for line in pieces[::2]]
    return _with_arguments(wire, {name: "".join(pieces)})


def _subjects_moved(wire: Part, saved: Part, folders: Folders) -> Part:
    """Each thought's first bold phrase goes before it, and the space around thoughts is trimmed.

    Where one thought ended is not known here, so the saved paragraphs are struck off the wire's
    text one by one. Nothing may be left over.
    """
    if not (isinstance(wire, Thinking) and isinstance(saved, Thinking)):
        return wire
    rest = wire.text
    for paragraph in map(str.strip, saved.text.split(PARAGRAPH_BREAK)):
        rest = rest.lstrip()
        if rest.startswith(paragraph):
            rest = rest.removeprefix(paragraph)
        elif (bold := _BOLD.search(rest)) and paragraph == f"**{bold[1].strip()}**":
            rest = rest[: bold.start()] + rest[bold.end() :]
        else:
            return wire
    return wire if rest.strip() else saved


def _secrets_masked(wire: Part, saved: Part, folders: Folders) -> Part:
    """Accept the saved text if it only differs in words that became "***" or "sk-a...xyz"."""
    if not (isinstance(wire, Text) and isinstance(saved, Text)):
        return wire
    sent, kept = (re.split(r"(\s)", part.text.strip()) for part in (wire, saved))
    changed = [pair for pair in zip(sent, kept, strict=False) if pair[0] != pair[1]]
    masked = len(sent) == len(kept) and changed and all(is_masked_form(*pair) for pair in changed)
    return saved if masked else wire


REWRITES = {
    "spelled-values": Rewrite(
        "arguments that the model wrote as strings are saved as the values they spell",
        _spelled_values,
    ),
    "replace-all": Rewrite("an edit gains the default replace_all: false", _default_replace_all),
    "cd": Rewrite("a command loses its `cd` to the working folder", _without_cd),
    "trailing-spaces": Rewrite(
        "text for a file loses the spaces at the ends of its lines", _without_trailing_spaces
    ),
    "subjects": Rewrite("each thought is saved as a subject and a description", _subjects_moved),
    "masked-secrets": Rewrite(
        "text that looks like a secret is masked on purpose", _secrets_masked
    ),
}
