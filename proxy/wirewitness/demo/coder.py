"""A coding agent with a system prompt and tools. It keeps everything that it receives."""

import json
import math

from wirewitness.demo.client import QUESTION, ChatMessage, ask, save

SYSTEM = """\
You are a coding agent that works in the user's terminal. You read files, search them and do \
arithmetic with the tools that you are given.

# Manner
Be brief. Lead with the answer, and add an explanation only where the user asks for one or where \
leaving it out would mislead. Do not restate the question, and do not announce what you are about \
to do.

# Tools
Prefer a tool to a guess. Read a file before you describe it, and search before you say that \
something is absent. Call independent tools together. When a tool fails, read its message and \
change the call before you try again.

# Code
Follow the conventions of the file at hand. Make the smallest change that does the job, and leave \
unrelated code alone. Say which files you looked at, with their paths.

# Safety
Never print a secret. Ask before you do anything that cannot be undone."""


def tool(name: str, description: str, **properties: object) -> ChatMessage:
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


TOOLS = [
    tool("read", "Read a text file.", path={"type": "string"}),
    tool("search", "Find the lines that match a pattern.", pattern={"type": "string"}),
    tool("multiply", "Multiply numbers.", factors={"type": "array", "items": {"type": "number"}}),
]

if __name__ == "__main__":
    messages: list[ChatMessage] = [{"role": "system", "content": SYSTEM}, QUESTION]
    while messages[-1]["role"] != "assistant":
        messages.append(reply := ask(messages, tools=TOOLS))
        for call in reply.get("tool_calls", ()):
            product = math.prod(json.loads(call["function"]["arguments"])["factors"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(product)})
    save(messages)
    print(messages[-1]["content"])
