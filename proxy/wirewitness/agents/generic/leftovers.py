"""The last look for a missing part: in the strings that the format gave no meaning."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

from wirewitness.agents.generic.addresses import ITEM, Address, Format
from wirewitness.agents.generic.copies import LearnedCopy
from wirewitness.agents.generic.logs import begins_log
from wirewitness.agents.generic.names import Meaning
from wirewitness.agents.generic.unpacking import Unopened, json_in, strings, unpack
from wirewitness.agents.generic.wire import DISTINCT, HEADING, Value, WireValues, letters_of
from wirewitness.agents.transcript import OtherRecord, Turn
from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.model import Text, Thinking

_PARTS: tuple[Meaning, ...] = ("thinking", "opaque", "text", "arguments")
_SOUGHT = 20  # Parts of each kind. A format treats them all alike, and each costs a search.


def unreadable_shapes(
    format: Format, copy: LearnedCopy, held: Counter[Value], wire: WireValues
) -> list[OtherRecord]:
    """Find records that have all the letters of a missing part, in a shape that we can't read.

    A reply may be wrapped in a template or spread over several fields. That is no proved loss.
    """
    sought = _sought(_without_a_place(copy, held, wire))
    unexplained = _unexplained(format.root, copy) if sought else set()
    found: list[OtherRecord] = []
    if not unexplained:
        return found
    for place, record in format.source:
        letters = letters_of("".join(_leftovers(format, format.root, record, unexplained)))
        for value in [each for each in sought if all(x in letters for x in sought[each])]:
            found.append(OtherRecord((_reason(value.meaning),), place))
            del sought[value]
    return found


def reshaped(
    turns: Iterable[Turn], held: Counter[Value], wire: WireValues
) -> Iterator[OtherRecord]:
    """Find turns that have a missing part inside another part, or its words in another order."""
    sought = _sought(value for value in wire.values.values() if value not in held)
    rearranged = {_sorted_letters(value.text) for value in sought if "**" in value.text}
    for turn in turns:
        if turn.role != "assistant" or not sought:
            continue
        words = [part for part in turn.parts if isinstance(part, Text | Thinking)]
        changed = [part for part in words if not wire.exact(part.text)]
        for heading, body in pairwise(words):  # The heading stood in the middle of its thought.
            is_heading = isinstance(heading, Thinking) and heading.text.startswith("**")
            if is_heading and _sorted_letters(heading.text + body.text) in rearranged:
                yield OtherRecord((_reason("thinking"),), turn.place)
        for part in changed:
            if meaning := _marked_inside(part, sought, wire):
                yield OtherRecord((_reason(meaning),), turn.place)


def _marked_inside(
    part: Text | Thinking, sought: dict[Value, list[str]], wire: WireValues
) -> Meaning | None:
    """The meaning of a missing part that stands inside this one, with some mark around it.

    Thinking that runs straight into the answer has no such mark, and is a real loss.
    """
    letters = letters_of(part.text)
    for value, texts in sought.items():
        if value.meaning != part.kind and all(text in letters for text in texts):
            rest = part.text.replace(value.text, "", 1)
            # Words may well mention the value of an argument, but hardly its name too.
            names = json_in(value.text) if value.meaning == "arguments" else None
            has_names = not isinstance(names, dict) or all(name in rest for name in names)
            if has_names and rest.strip() and not wire.exact(rest):
                return value.meaning
    return None


def _reason(meaning: Meaning) -> str:
    return f"a reply's {meaning} in a shape that we cannot read"


def _sorted_letters(text: str) -> str:
    return "".join(sorted(letters_of(text)))


def _without_a_place(copy: LearnedCopy, held: Counter[Value], wire: WireValues) -> Iterator[Value]:
    """The wire's values of those kinds, such as thinking, of which the copy holds none."""
    placed = {value.meaning for value in held}
    if any("arguments" in each.meanings for each in copy.addresses):
        placed.add("arguments")
    return (value for value in wire.values.values() if value.meaning not in placed)


def _sought(missing: Iterable[Value]) -> dict[Value, list[str]]:
    """Choose the missing parts to search for, each with the letters that would show it."""
    sought: dict[Value, list[str]] = {}
    counts = Counter[str]()
    for value in missing:
        if value.meaning in _PARTS and counts[value.meaning] < _SOUGHT:
            is_call = value.meaning == "arguments"
            if is_call:
                texts = list(strings(jsonio.loads_or_none(value.text)))
            else:
                texts = HEADING.split(value.text)[::2]  # Headings may have a field of their own.
            letters = [letters_of(text) for text in texts]
            if sum(map(len, letters)) >= DISTINCT or (is_call and any(letters)):
                counts[value.meaning] += 1
                sought[value] = letters
    return sought


def _unexplained(root: Address, copy: LearnedCopy) -> set[Address]:
    """The addresses outside logs and other speakers' messages that nothing has accounted for."""
    inside = {root}
    for address in root.tree():
        is_read = address.named or address.found or (address.is_incidental and not address.children)
        is_elsewhere = address in copy.apart or address.speaker not in (None, "assistant")
        if address.parent in inside and not (is_read or is_elsewhere or begins_log(address)):
            inside.add(address)
    return set() if root in copy.apart else inside


def _leftovers(
    format: Format, address: Address | None, value: Json, unexplained: set[Address]
) -> Iterator[str]:
    """Yield the strings and numbers of a record that stand at unexplained addresses."""
    if isinstance(value, int | float):
        yield str(value)
    if not address or address not in unexplained:
        return
    if isinstance(value, bytes):
        with suppress(Unopened):
            value = unpack(value)
    if isinstance(value, str) and (inner := json_in(value)) is not None:
        value = inner
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _leftovers(format, address.children.get(ITEM), item, unexplained)
    elif isinstance(value, dict):
        tags, steps = format.layout(value)
        holder = address.children.get(tags)
        if holder and holder in unexplained:
            for step, item in zip(steps, value.values(), strict=True):
                yield from _leftovers(format, holder.children.get(step), item, unexplained)
