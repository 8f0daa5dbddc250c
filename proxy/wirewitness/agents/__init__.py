"""What agents save: reading it, finding it, and what is particular to each agent."""

from typing import TYPE_CHECKING

from wirewitness.agents.invocation import Invocation
from wirewitness.agents.registry import (
    all_agents,
    ca_variables,
    named,
    of_command,
    of_path,
    of_request,
    uses_daemon,
)
from wirewitness.basics import lazy

if TYPE_CHECKING:
    from wirewitness.agents.base import Agent
    from wirewitness.agents.finding import FoundFiles, find_transcripts
    from wirewitness.agents.reader import DatabaseReader, Reader
    from wirewitness.agents.reading import each_transcript, read_transcripts
else:  # An agent that `run` starts should not wait for the readers to load.
    __getattr__ = lazy.importer(
        __name__,
        {
            "Agent": "base",
            "FoundFiles": "finding",
            "find_transcripts": "finding",
            "DatabaseReader": "reader",
            "Reader": "reader",
            "each_transcript": "reading",
            "read_transcripts": "reading",
        },
    )

__all__ = [
    "Agent",
    "DatabaseReader",
    "FoundFiles",
    "Invocation",
    "Reader",
    "all_agents",
    "ca_variables",
    "each_transcript",
    "find_transcripts",
    "named",
    "of_command",
    "of_path",
    "of_request",
    "read_transcripts",
    "uses_daemon",
]
