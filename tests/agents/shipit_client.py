"""shipit-agent is a library, so this is the smallest program that uses it: URL, then prompt."""

import json
import sys
from pathlib import Path

from shipit_agent import Agent, FileSessionStore, FileTraceStore, FunctionTool
from shipit_agent.llms import OpenAIChatLLM


def read_file(path: str) -> str:
    """Return the text of a file."""
    return Path(path).read_text()


url, prompt = sys.argv[1:]
agent = Agent(
    llm=OpenAIChatLLM("glm-5.1", base_url=url),
    tools=[FunctionTool.from_callable(read_file)],
    session_id="menu",
    session_store=FileSessionStore(Path.home() / ".shipit" / "sessions"),
    trace_store=FileTraceStore(Path.home() / ".shipit" / "traces"),
    auto_use_skills=False,
    observability=False,
)
for event in agent.stream(prompt):
    print(json.dumps(event.to_dict()))
