"""What the demo's agents share. They use nothing but the standard library.

Like any agent, they find the proxy and the certificates to trust in their environment.
"""

import json
import sys
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

type ChatMessage = dict[str, Any]

QUESTION: ChatMessage = {"role": "user", "content": "What is 17*23? Think step by step."}


def ask(messages: list[ChatMessage], **fields: object) -> ChatMessage:
    """Stream a chat completion from the URL in the first argument, and put its deltas together."""
    body = {"model": "scripted", "stream": True, "enable_thinking": True, "messages": messages}
    headers = {"Content-Type": "application/json", "Authorization": "Bearer made-up-key"}
    request = Request(
        f"{sys.argv[1]}/v1/chat/completions", json.dumps(body | fields).encode(), headers
    )
    reply: ChatMessage = {"role": "assistant", "reasoning_content": "", "content": ""}
    with urlopen(request) as response:
        for line in response:
            if line.startswith(b"data: {"):
                for choice in json.loads(line.removeprefix(b"data: "))["choices"]:
                    _add(choice["delta"], reply)
    return reply


def _add(delta: ChatMessage, reply: ChatMessage) -> None:
    for field in ("reasoning_content", "content"):
        reply[field] += delta.get(field) or ""
    for piece in delta.get("tool_calls") or ():
        calls = reply.setdefault("tool_calls", [])
        if piece["index"] == len(calls):
            function = {"name": piece["function"]["name"], "arguments": ""}
            calls.append({"id": piece["id"], "type": "function", "function": function})
        calls[piece["index"]]["function"]["arguments"] += piece["function"].get("arguments", "")


def save(messages: list[ChatMessage]) -> None:
    """Write a line for each message to the file in the second argument."""
    lines = "".join(json.dumps(message) + "\n" for message in messages)
    Path(sys.argv[2]).write_text(lines, encoding="utf-8")
