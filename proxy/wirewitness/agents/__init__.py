"""What agents save: reading it, finding it, and what is particular to each agent."""

from wirewitness.agents.base import Agent
from wirewitness.agents.finding import FoundFiles, find_transcripts
from wirewitness.agents.invocation import Invocation
from wirewitness.agents.reader import DatabaseReader, Reader
from wirewitness.agents.reading import each_transcript, read_transcripts
from wirewitness.agents.registry import (
    all_agents,
    ca_variables,
    named,
    of_command,
    of_path,
    of_request,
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
]
