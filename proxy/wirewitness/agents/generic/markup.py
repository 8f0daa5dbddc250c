"""Formats that write a whole reply as one text, with the thinking in tags and a line for a call."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from wirewitness.agents.generic.names import Meaning
from wirewitness.agents.generic.wire import DISTINCT, WireValues
from wirewitness.basics import jsonio
from wirewitness.model import Opaque, Part, Text, Thinking, ToolCall

_THINKING = re.compile(r"\s*<((?:think|thought|reasoning)[\w-]*)>(.*?)(?:</\1>|\Z)", re.DOTALL)
_TOKEN = re.compile(rf"[\w+/-]{{{DISTINCT},}}=*", re.ASCII)
_WORD = re.compile(r"[\w.-]+")


class Segment(NamedTuple):
    meaning: Meaning
    part: Part


def split(text: str, wire: WireValues) -> list[Segment]:
    """Split a text into its parts. A line with a signature or a call's id is not read as words."""
    segments: list[Segment] = []
    start = 0
    while tagged := _THINKING.match(text, start):
        segments += _lines(tagged[2], "thinking", wire)
        start = tagged.end()
    return [*segments, *_lines(text[start:], "text", wire)]


def _lines(text: str, meaning: Meaning, wire: WireValues) -> Iterator[Segment]:
    words: list[str] = []
    for line in text.split("\n"):
        if segment := _marked(line, wire):
            yield from _words(words, meaning)
            yield segment
            words = []
        else:
            words.append(line)
    yield from _words(words, meaning)


def _words(lines: list[str], meaning: Meaning) -> Iterator[Segment]:
    if text := "\n".join(lines).strip():
        yield Segment(meaning, Thinking(text) if meaning == "thinking" else Text(text))


def _marked(line: str, wire: WireValues) -> Segment | None:
    for token in _TOKEN.findall(line):
        for value in wire.exact(token):
            if value.meaning == "opaque":
                return Segment("opaque", Opaque(token, signature=value.signature))
            if value.meaning == "call id" and (call := _call(line, token, wire)):
                return Segment("arguments", call)
    return None


def _call(line: str, id: str, wire: WireValues) -> ToolCall | None:
    """Read a line such as `@read(call_1): {"path": "a.txt"}` as a tool call."""
    before, brace, rest = line.partition("{")
    name = next((word for word in _WORD.findall(before) if ("tool", word) in wire.values), None)
    if name and id in before:
        with suppress(ValueError):
            return ToolCall(id, name, jsonio.EXACT.raw_decode(brace + rest)[0])
    return None
