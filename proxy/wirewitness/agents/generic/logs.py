"""Telling the conversation from logs, indexes, and raw copies of requests and responses."""

from collections.abc import Sequence

from wirewitness.agents.generic import names
from wirewitness.agents.generic.addresses import ITEM, Address
from wirewitness.agents.generic.names import INPUTS, REPLIES
from wirewitness.agents.values import word_set

_ENVELOPE = word_set("usage usageMetadata stop_reason finish_reason choices candidates")
_HISTORIES = word_set("messages contents input history prompt")
_ANSWERS = word_set("response reply completion output choices")


def outside_logs(roots: Sequence[Address]) -> list[Address]:
    """Return the addresses that may be the conversation's.

    A key such as "debug" or "raw" is a sign of a log. But a conversation may itself be called
    "log". So the signs are counted along each path, and an address is ruled out only by a
    conversation that has fewer of them.
    """
    sources = [_least_loglike(root) for root in roots]
    conversations = [signs for signs, addresses in sources if is_conversation(addresses)]
    return [
        address
        for signs, addresses in sources
        if not conversations or signs <= min(conversations)
        for address in _in_their_speakers_messages(addresses)
    ]


def is_conversation(addresses: Sequence[Address]) -> bool:
    """Whether a source has messages with roles, or both sides of an exchange."""
    on_wire = [each for each in addresses if each.is_on_wire]
    has_user = any("user" in each.meanings for each in on_wire)
    has_reply = any(each.is_reply for each in on_wire)
    return (has_user and has_reply) or any(each.has_role for each in on_wire)


def begins_log(address: Address) -> bool:
    """Whether the last step of a path leads into a log or a raw copy."""
    return _is_sign(address) or _is_request(address)


def _least_loglike(root: Address) -> tuple[int, list[Address]]:
    """Return the fewest signs of a log on any reply's path, and the addresses with no more."""
    signs = {root: sum(map(names.names_copy, root.source.labels))}
    for address in root.tree():
        if address.parent and address.parent in signs and not _is_request(address):
            signs[address] = signs[address.parent] + (1 if _is_sign(address) else 0)
    addresses = [each for each in signs if _is_content(each)]
    replies = [each for each in addresses if each.is_reply]
    replies += [each for each in signs if each.speaker == "assistant"]
    replies = [each for each in replies if not _is_in_another_message(each)]
    least = min(signs[each] for each in replies or addresses or [root])
    return least, [each for each in addresses if signs[each] <= least]


def _in_their_speakers_messages(addresses: list[Address]) -> list[Address]:
    """Leave out the addresses that only quote words which have a proper place elsewhere.

    A tool's record may quote a sub-agent's answer, and many records quote the user's question.
    """
    has_users = any(each.named == "user" and each.is_on_wire for each in addresses)
    has_replies = any(each.is_reply and each.voice_of == "assistant" for each in addresses)
    proved = {meaning for each in addresses if each.is_proved for meaning in each.meanings}
    has_roles = any(each.has_role for each in addresses)

    def is_quotation(address: Address) -> bool:
        if has_roles and address.voice and not address.has_role and not address.is_on_wire:
            return True  # Its tag only sounds like a speaker, as in {"type": "model", …}.
        if address.is_reply:
            return has_replies and address.voice_of not in ("assistant", None)
        if address.named:
            return False
        only_resembles = not address.found and address.meanings[0] in proved
        return only_resembles or (has_users and address.meanings == ("user",))

    return [each for each in addresses if not is_quotation(each)]


def _is_content(address: Address) -> bool:
    """Whether an address holds a part of the conversation. A title is none."""
    if not address.meanings or address.meanings[0] not in (*REPLIES, *INPUTS):
        return False
    is_words = set(address.meanings) <= {"text", "user"}
    return not (is_words and not address.named and names.names_title(address.key))


def _is_sign(address: Address) -> bool:
    """Whether the last step of a path is a sign of a log."""
    return any(map(names.names_copy, address.labels)) or _is_envelope(address)


def _is_envelope(address: Address) -> bool:
    """Whether an object is a provider's whole response, kept inside the message made from it."""
    outer = address.parent.voice if address.parent else None
    if not outer or not isinstance(address.step, tuple):
        return False
    if _ENVELOPE.isdisjoint(address.children) and not address.speaker:
        return False
    said = [each for each in outer.tree() if {"text", "arguments"} & set(each.meanings)]
    texts = [each for each in said if "text" in each.meanings]
    if texts and not any(each.is_within(address) for each in texts):
        return False  # A whole response would repeat the text. This only adds to the message.
    said += [each for each in outer.tree() if each.named == "user"]
    return {each.is_within(address) for each in said} == {True, False}


def _is_in_another_message(address: Address) -> bool:
    speakers = [each.speaker for each in address.path if each.speaker]
    return bool(speakers) and speakers[-2:] not in (["assistant"], ["assistant", "assistant"])


def _is_request(address: Address) -> bool:
    """Whether a step leads into a copy of a request, which repeats the earlier messages."""
    is_named = any(map(names.names_request, address.labels)) and not names.names_call(
        address.labels
    )
    is_beside_answer = address.parent and not _ANSWERS.isdisjoint(address.parent.children)
    is_history = address.step in _HISTORIES and ITEM in address.children and is_beside_answer
    if not is_named and not is_history:
        return False
    inside = [each for each in address.tree() if each.meanings]
    if is_named:
        return any(each.is_reply or each.has_role for each in inside)
    # The messages beside an answer are its request only if they don't have that answer too.
    assert address.parent
    beside = (each for each in address.parent.tree() if not each.is_within(address))
    answers = {value for each in beside if each.is_reply for value in each.found}
    return not answers <= {value for each in inside for value in each.found}
