"""What a gateway does not forward is a loss if the far dialect could have carried it."""

from dataclasses import replace
from typing import Any

from wirewitness.auditor.facts import Fact
from wirewitness.conversation import Step


def could_carry(near: Step, far: Step, field: str | None) -> bool:
    return field is None or near.dialect is far.dialect or field in far.dialect.request_fields


def lacks(
    near: Step,
    far: Step,
    topic: str,
    field: str | None = None,
    part: str = "request",
    **values: Any,
) -> Fact:
    """Make the fact for something in the request that is not forwarded.

    It is a loss, unless the far dialect lacks the `field` that would have to carry it.
    """
    values["far"] = far.number
    fact = Fact(near, "loss", part, "gateway", topic, values, later=far)
    if not could_carry(near, far, field):
        return replace(fact, severity="note", values=values | {"no_field": far.dialect.name})
    return fact
