"""A log that has several runs with the same replies, as playback and scripts give them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wirewitness.agents.transcript import Transcript
from wirewitness.auditor.conversation import Step

DOUBT = "the log has several runs with these replies, and the last one lacks some of it"


def last_run(steps: Sequence[Step], logs: Sequence[Transcript]) -> Iterator[Transcript]:
    """Each log from where the run's first question is last asked anew."""
    question = next((step.asked.strip() for step in steps if step.owed), "")
    times = sum(step.asked.strip() == question for step in steps if step.owed)
    for log in logs:
        asked = [
            index
            for index, record in enumerate(log.unread)
            if record.role == "user" and question in map(str.strip, record.strings)
        ]
        yield replace(log, unread=log.unread[asked[-times] :]) if 0 < times < len(asked) else log
