"""What a tool call does, as far as its arguments say: its subject, its edits, what it writes."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from rapidfuzz.distance import Indel

from wirewitness.basics.jsonio import Json, compact
from wirewitness.model import ToolCall

_SUBJECTS = (
    "command", "cmd", "pattern", "query", "file_path", "filePath", "path", "absolute_path",
    "dir_path", "file", "filename", "url", "description", "subject", "summary", "prompt",
)  # fmt: skip
_REPLACEMENTS = (
    ("oldText", "newText"),
    ("old_string", "new_string"),
    ("oldString", "newString"),
    ("old_str", "new_str"),
    ("old_text", "new_text"),
)
_CONTENTS = ("content", "contents", "file_text")
_PATCH_OPENINGS = ("*** Begin Patch", "diff --git ", "--- ")
_ALIGNED_LINES = 20_000


class EditLine(NamedTuple):
    kind: str  # "added", "removed", "same" or "heading".
    text: str


@dataclass(slots=True)
class ToolUse:
    subject: str = ""
    edits: list[list[EditLine]] = field(default_factory=list)
    written: str | None = None
    rest: dict[str, Json] = field(default_factory=dict)  # Every argument that is none of those.

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for edit in self.edits for line in edit)


def use_of(call: ToolCall) -> ToolUse:
    arguments = call.arguments
    if not isinstance(arguments, dict):
        arguments = {"input": (call.raw or "") if arguments is None else arguments}
    use = ToolUse()
    use.rest = _without_edits(arguments, use)
    for name, value in list(use.rest.items()):
        if name == "edits" and isinstance(value, list) and value:
            left = [_without_edits(it, use) if isinstance(it, dict) else it for it in value]
            use.rest[name] = left
            if all(each == {} for each in left):
                del use.rest[name]
        elif isinstance(value, str) and value.startswith(_PATCH_OPENINGS) and name not in _CONTENTS:
            use.edits.append([_patch_line(line) for line in use.rest.pop(name).split("\n")])
        elif isinstance(value, str) and name in _CONTENTS and use.written is None:
            use.written = use.rest.pop(name)
    use.subject = _subject(use)
    return use


def _subject(use: ToolUse) -> str:
    value = next((use.rest[name] for name in _SUBJECTS if use.rest.get(name)), None)
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return shlex.join(value)
    if value:
        return compact(value)
    headings = (line.text for edit in use.edits for line in edit if line.kind == "heading")
    files = [text.partition("File: ")[2] or text[4:] for text in headings if _names_file(text)]
    said = (f"{name}: {compact(value)}" for name, value in use.rest.items() if value != "")
    return ", ".join(files or said) or use.written or ""


def _names_file(heading: str) -> bool:
    return "File: " in heading or heading.startswith("+++ ")


def _without_edits(arguments: dict[str, Json], use: ToolUse) -> dict[str, Json]:
    rest = dict(arguments)
    for old, new in _REPLACEMENTS:
        if isinstance(rest.get(old), str) and isinstance(rest.get(new), str):
            use.edits.append(list(_changed_lines(rest.pop(old), rest.pop(new))))
    return rest


def _changed_lines(old: str, new: str) -> Iterator[EditLine]:
    before, after = (text.split("\n") if text else [] for text in (old, new))
    aligned = len(before) + len(after) <= _ALIGNED_LINES
    done_before = done_after = 0
    blocks = Indel.opcodes(before, after).as_matching_blocks() if aligned else ()
    for at_before, at_after, size in (*blocks, (len(before), len(after), 0)):
        yield from (EditLine("removed", text) for text in before[done_before:at_before])
        yield from (EditLine("added", text) for text in after[done_after:at_after])
        done_before, done_after = at_before + size, at_after + size
        yield from (EditLine("same", text) for text in before[at_before:done_before])


def _patch_line(text: str) -> EditLine:
    if text.startswith(("*** ", "@@", "--- ", "+++ ", "diff ")):
        return EditLine("heading", text)
    kind = {"+": "added", "-": "removed", " ": "same"}.get(text[:1])
    return EditLine(kind, text[1:]) if kind else EditLine("same", text)
