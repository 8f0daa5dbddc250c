"""Deciding what each address holds: as the wire shows, or else as its keys and tags say."""

from collections import Counter
from collections.abc import Iterator

from wirewitness.agents.generic import names
from wirewitness.agents.generic.addresses import ITEM, Address
from wirewitness.agents.generic.names import INPUTS, LABELS, REPLIES, Meaning

_ORDER = (*REPLIES, *INPUTS, *LABELS)


def interpret(root: Address) -> None:
    """Give every address of a format its meanings.

    First each address is judged alone, from its names and from the wire's values that were found
    there. Then fields that look like a tool call's are recognised by their neighbours, and meanings
    that the rest of the format contradicts are corrected.
    """
    addresses = [each for each in root.tree() if isinstance(each.step, str)]
    for address in addresses:
        address.named = _named(address)
        address.meanings = _meanings(address)
    for holder in root.tree():
        if holder.is_object:
            _name_call(holder)
    has_thinking_field = any(each.meanings == ("thinking",) for each in addresses)
    for address in addresses:
        _settle(address, has_thinking_field)
    for address in addresses:
        if "arguments" in address.meanings:
            # Empty or damaged arguments are still known by the call's id.
            for each in beside(address, "call id"):
                address.similar.update(each.found)


def beside(address: Address, meaning: Meaning) -> Iterator[Address]:
    """The fields of this meaning in the objects that enclose an address, within its item."""
    for holder in reversed(address.path[len(address.item.path) : -1]):
        if isinstance(holder.step, tuple):
            yield from (each for each in holder.children.values() if meaning in each.meanings)


def _taught(address: Address) -> set[Meaning]:
    """The meanings of the wire's values that were found at an address.

    A value can have two meanings: a sub-agent's answer is also a tool's result. Such a value adds a
    meaning only if no other value there has settled on one of the two.
    """
    lessons = address.lessons or {frozenset(value.meaning for value in address.similar)}
    taught = {meaning for lesson in lessons if len(lesson) == 1 for meaning in lesson}
    for lesson in lessons:
        if lesson and taught.isdisjoint(lesson):
            taught.add(address.named if address.named in lesson else min(lesson, key=_ORDER.index))
    return taught


def _only_wraps(address: Address) -> bool:
    """Whether its strings are JSON that resembles a value only because it contains one."""
    if address.found or address.has_plain_strings or not address.similar:
        return False
    is_json_text = all(value.meaning != "arguments" for value in address.similar)
    return is_json_text and any(each.is_proved for each in address.tree())


def _meanings(address: Address) -> tuple[Meaning, ...]:
    """Choose between what the wire showed at an address and what its names say.

    Well-known names win: thinking that stands in "content" was misfiled by the agent, and must be
    read as text. The exceptions are names that formats really use for two things, such as
    "thought".
    """
    if _only_wraps(address):
        address.named = None
        return ()
    taught, named = _taught(address), address.named
    if not address.parent or (address.is_incidental and not address.is_proved):
        taught &= set(LABELS)  # An answer "ok" is not saved by "status": "ok".
    if not taught.issubset(LABELS):
        taught -= set(LABELS)
    if not named or (taught == {"arguments"} and named != "result"):
        address.named = None
        if taught == {"user"} and names.names_result(address.key):
            address.is_sent_as_user = True
            return ("result",)
        return tuple(sorted(taught, key=_ORDER.index))
    if named == "thinking" and "text" in taught and names.may_be_text(_labels(address)[1]):
        return ("text", "thinking") if "thinking" in taught else ("text",)
    if named == "text" and taught == {"thinking"} and _has_unusual_tag(address):
        return ("thinking",)
    if named == "user" and "result" in taught:
        return ("user", "result")
    if named in ("text", "user") and taught in ({"result"}, {"media"}, {"opaque"}):
        return tuple(taught)
    return (named,)


def _has_unusual_tag(address: Address) -> bool:
    """Whether its message has a tag that may mark thinking, such as "channel": "analysis"."""
    tags = address.voice.tags if address.voice else ()
    return any(not names.speaker_of(*tag) and not names.is_plain(tag[1]) for tag in tags)


def _labels(address: Address) -> tuple[names.Speaker | None, list[str]]:
    """Whose words an address holds, and the names on the path since that was said."""
    labels: list[str] = []
    for each in reversed(address.path[1:]):
        if each.speaker:
            return each.speaker, labels + _kinds(each)
        if isinstance(each.step, str) and (speaker := names.speaker_of_key(each.step)):
            is_field = not address.voice and each is address
            if speaker == "tool" or is_field:
                return speaker, labels
        labels += each.labels
        if not address.voice and _is_block(each):
            break
    return None, labels


def _kinds(message: Address) -> list[str]:
    """The tags of a message that say that it is thinking. Its other tags are ignored."""
    labels = [label for label in message.labels if not names.speaker_of("role", label)]
    return [each for each in labels if names.meaning_of("assistant", [each], "") == "thinking"]


def _is_block(address: Address) -> bool:
    """Whether an object says by its own tag that it is thinking, as {"type": "reasoning"} does."""
    return bool(address.tags) and names.meaning_of(None, address.labels, "") == "thinking"


def _named(address: Address) -> Meaning | None:
    """What the keys and tags on an address's path say that it holds, if they are well known."""
    if not address.has_plain_strings and not address.similar and not address.found:
        return None
    if address.is_incidental or not address.key:
        return None
    speaker, labels = _labels(address)
    meaning = names.meaning_of(speaker, labels, address.key)
    if not address.has_plain_strings and not address.found and meaning != "result":
        return None
    if address.voice or speaker == "tool" or meaning in ("opaque", None):
        return meaning
    is_block = not speaker and any(each.tags for each in address.path)
    return meaning if is_block or _has_taught_sibling(address) else None


def _has_taught_sibling(address: Address) -> bool:
    """Whether the wire's values stand in the same object.

    Without that, a key such as "prompt" may just belong to a file of settings.
    """
    holder = next((each for each in reversed(address.path) if isinstance(each.step, tuple)), None)
    inside = holder.tree() if holder else []
    return any(not lesson.issubset(LABELS) for each in inside for lesson in each.lessons)


def _name_call(holder: Address) -> None:
    """Recognise a tool call's name, id and arguments by their keys, where the wire showed none."""
    fields = [each for step, each in holder.children.items() if step != ITEM]
    keys, context = [each.key for each in fields], fields[0].context if fields else []
    has_id, has_name = any(map(names.names_call_id, keys)), any(map(names.names_tool, keys))
    has_arguments = any(map(names.names_arguments, keys))
    is_call = has_id or names.names_call(context)
    is_result = any(names.speaker_of_key(label) == "tool" for label in context)
    for address in (each for each in fields if not each.meanings):
        is_bare_id = address.key == "id" and not has_id and (is_call or is_result)
        if names.names_call_id(address.key) or is_bare_id:
            address.meanings = ("call id",)
        elif names.names_tool(address.key) and (is_call or has_arguments):
            address.meanings = ("tool",)
        elif names.names_arguments(address.key) and not _is_schema(address):
            is_taught = any(each.found for each in beside(address, "tool"))
            if is_taught or (has_name and (is_call or address.voice_of == "assistant")):
                address.meanings = ("arguments",)


def _is_schema(address: Address) -> bool:
    """Whether a field holds a JSON schema, as the "parameters" of a tool's definition do."""
    return any(("type", "object") in each.tags for each in address.children.values())


def _settle(address: Address, has_thinking_field: bool) -> None:
    """Correct a meaning that the rest of the format contradicts."""
    if "arguments" in address.meanings and names.names_arguments(address.key):
        address.meanings, address.named = ("arguments",), "arguments"
    elif address.meanings == ("arguments",) and not address.found:
        if not any(beside(address, "tool")):
            address.meanings = ()  # It only has the same keys as some arguments.
    elif {"text", "thinking"} <= set(address.meanings) and has_thinking_field:
        address.meanings = tuple(each for each in address.meanings if each != "thinking")
    if any(each.meanings == ("arguments",) for each in address.path[:-1]):
        address.meanings = ()
    meant = ("user",) if address.is_sent_as_user else address.meanings
    if address.has_markup and address.meanings == ("text",):
        meant = REPLIES
    address.found = Counter({v: n for v, n in address.found.items() if v.meaning in meant})
    address.similar = {value for value in address.similar if value.meaning in meant}
