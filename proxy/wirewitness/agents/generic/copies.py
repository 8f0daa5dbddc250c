"""Sorting addresses into copies of the conversation.

A format may hold the conversation twice, as in a list for the model and a list for the screen. If
we mixed them, a part that one has would hide its loss from the other.

Two addresses are rivals if they hold the same values of the wire. The addresses are taken in the
order of how much they look like the conversation itself, and each is accepted unless it has a rival
among those before it. Where rivals lie in different messages, the whole branch of the later one is
set apart. A branch that was set apart may then be read as a copy of its own.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

from wirewitness.agents.generic import logs
from wirewitness.agents.generic.addresses import Address
from wirewitness.agents.generic.names import INPUTS, REPLIES
from wirewitness.agents.generic.sources import RecordSource
from wirewitness.agents.generic.wire import DISTINCT, Value


@dataclass
class LearnedCopy:
    """The addresses at which one copy of the conversation stands."""

    main: list[Address] = field(default_factory=list)
    spare: list[Address] = field(default_factory=list)  # Read where a message lacks a main one.
    apart: list[Address] = field(default_factory=list)  # Branches that repeat its replies.

    @property
    def addresses(self) -> list[Address]:
        return self.main + self.spare

    @property
    def sources(self) -> list[RecordSource]:
        return list(dict.fromkeys(each.source for each in self.addresses))

    @property
    def name(self) -> str:
        return f"{self.addresses[0].source.name}: {self.addresses[0]}"

    def is_apart(self, address: Address) -> bool:
        return any(address.is_within(branch) for branch in self.apart)


def find_copies(roots: Sequence[Address]) -> list[LearnedCopy]:
    """Return the likeliest copy first, and then each other one that could differ from it."""
    addresses = _in_order_of_preference(logs.outside_logs(roots))
    first = _assemble(addresses)
    others = [branch for branch in first.apart if _is_a_copy(branch, addresses, first)]
    favouring = (sorted(addresses, key=lambda each: not each.is_within(b)) for b in others)
    return [first, *map(_assemble, favouring)]


def _in_order_of_preference(addresses: list[Address]) -> list[Address]:
    """Sort addresses by how much they look like the conversation, the likeliest first.

    Replies come before inputs, and messages with roles before those without. Next come the files
    and kinds of record that hold most of the wire, and then the fields that do. Each test only
    breaks the ties of those before it.
    """

    @cache
    def standing(branch: Address) -> tuple[bool, int]:
        inside = [each for each in addresses if each.is_within(branch)]
        return not any(each.has_role for each in inside), -len(_held(inside))

    def preference(address: Address) -> tuple[object, ...]:
        source, record = address.path[0], address.path[min(1, len(address.path) - 1)]
        # A reply's well-known field counts even if it is damaged. A tool's result often has
        # several forms, and the one that counts is the one that was sent.
        is_sent = address.is_reply or bool(address.found)
        return (
            (*REPLIES, *INPUTS).index(address.meanings[0]),
            not address.has_role,
            not address.voice,
            standing(source),
            standing(record),
            not is_sent,
            not address.named,
            -len(address.found.keys() | address.similar),
            -len(address.found),
            address.separator is not None,
            address.found.total(),
            len(address.path),
        )

    return sorted(addresses, key=preference)


def _assemble(addresses: list[Address]) -> LearnedCopy:
    """Build one copy from addresses in order of preference: its replies, and then its inputs.

    Inputs are taken from the files that hold its replies, and from other files only where they
    stand in messages with roles.
    """
    copy = LearnedCopy()
    for address in addresses:
        if address.is_reply and not copy.is_apart(address):
            _place_reply(address, copy)
    homes = {each.source for each in copy.main}
    copy.spare = [
        each
        for each in copy.spare
        if not copy.is_apart(each) and (each.source in homes or not homes)
    ]
    inputs = [each for each in addresses if not each.is_reply]
    for address in sorted(inputs, key=copy.is_apart):
        is_at_home = address.source in homes or not homes
        if is_at_home or (address.has_role and not copy.is_apart(address)):
            _place_input(address, copy)
    return copy


def _place_reply(address: Address, copy: LearnedCopy) -> None:
    """Add an address of replies to the copy, or set it apart if it repeats one that is in."""
    rival = next((each for each in copy.addresses if _are_rivals(each, address)), None)
    if not rival:
        if _is_needed(address, copy):
            (copy.main if address.is_on_wire else copy.spare).append(address)
    elif not _in_one_message(rival, address):
        copy.apart.append(next(each for each in address.path if not rival.is_within(each)))
    elif address.named:
        copy.spare.append(address)
    elif address.is_proved:
        copy.apart.append(address)


def _place_input(address: Address, copy: LearnedCopy) -> None:
    """Add an address of inputs to the copy: as a main one, or as a spare if it has a rival."""
    rival = next((each for each in copy.main if _are_rivals(each, address)), None)
    if not rival and address.is_on_wire:
        copy.main.append(address)
    elif address.named and not copy.is_apart(address):
        is_beside = not rival or _in_one_message(rival, address)
        if is_beside:
            copy.spare.append(address)


def _are_rivals(taken: Address, other: Address) -> bool:
    """Whether `other` repeats what the copy already has at the address `taken`."""
    if other.is_reply and _share_a_reply(taken, other):
        return True
    if set(taken.meanings).isdisjoint(other.meanings):
        return False
    if _in_one_message(taken, other):
        is_damaged_original = taken.named and not other.named and not taken.is_on_wire
        if is_damaged_original or not other.is_on_wire:
            return True
    mine, theirs = _holdings(taken), _holdings(other)
    for value in mine.keys() & theirs.keys():
        # Two agents may both say "Done", and a retry may say anything again.
        may_be_two = other.is_reply and (
            taken.source is not other.source or len(value.text) < DISTINCT
        )
        if not may_be_two or mine[value] + theirs[value] > len(value.calls):
            return True
    return False


def _in_one_message(one: Address, other: Address) -> bool:
    outer, inner = sorted((one.message, other.message), key=lambda each: len(each.path))
    return inner is outer or (inner.is_within(outer) and not inner.names_speaker)


def _share_a_reply(one: Address, other: Address) -> bool:
    """Whether files of two formats hold parts of the same reply, which makes them two copies.

    The tables of one database are exempt, since each may hold one kind of part.
    """
    if one.source.pattern == other.source.pattern:
        return False
    calls = {value.calls[0] for value in _held([one]) if len(value.calls) == 1}
    return any(value.calls[0] in calls for value in _held([other]) if len(value.calls) == 1)


def _is_needed(address: Address, copy: LearnedCopy) -> bool:
    """Whether to use an address. One that fits only weakly yields to a better one for its kind."""
    if address.meanings == ("heading",):
        return any(each.parent is address.parent for each in copy.main)
    if address.named or address.is_proved or address.meanings == ("arguments",):
        return True
    others = [each for each in copy.addresses if each.meanings == address.meanings]
    return not any(each.named or each.is_proved for each in others)


def _is_a_copy(branch: Address, addresses: list[Address], first: LearnedCopy) -> bool:
    """Whether a branch that was set apart counts as a copy, and not just as a display.

    It counts if it holds something that the first copy lacks, or is a whole conversation itself.
    """
    inside = [each for each in addresses if each.is_within(branch)]
    replies = [each for each in inside if each.is_reply and each.is_proved]
    held = _held(first.main)
    if not _held(replies) <= held or any(each.has_role for each in replies):
        return True
    kinds = {value.meaning for value in held} & {"text", "arguments"}
    has_all = kinds <= {meaning for each in inside for meaning in each.meanings}
    return not branch.parent and has_all and logs.is_conversation(inside)


def _holdings(address: Address) -> Counter[Value]:
    """How often each of the wire's values stands at an address. A changed one counts once."""
    return Counter(address.similar) | address.found


def _held(addresses: Iterable[Address]) -> set[Value]:
    """The parts of replies that stand unchanged at these addresses."""
    return {value for each in addresses if each.is_reply for value in each.found}
