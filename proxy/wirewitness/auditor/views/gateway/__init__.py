"""This package compares the two sides of a gateway, between any two dialects.

`near` is the client's call to the gateway, and `far` is the gateway's call to the provider. What
the receiving dialect has no standard field for is a note. What it could have carried is a loss.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wirewitness.auditor.facts import Fact
from wirewitness.auditor.views.gateway.messages import check_messages
from wirewitness.auditor.views.gateway.reply import check_reply
from wirewitness.auditor.views.gateway.settings import check_settings
from wirewitness.conversation import Step


def check_gateways(steps: Sequence[Step]) -> Iterator[Fact]:
    for far in steps:
        if near := far.serves:
            facts = list(check_reply(near, far))
            if not far.is_retry or near.is_retry:
                facts += check_settings(near, far)
                facts += check_messages(near, far)
            yield from (replace(fact, layer="gateway") for fact in facts)
