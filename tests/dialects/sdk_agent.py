"""A small agent on an official SDK: python sdk_agent.py API URL TRANSCRIPT [forgetful] PROMPT

It streams, runs its one tool, and saves every message. A forgetful one drops the thinking.
"""

import json
import sys
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
READ = {"name": "read", "description": "Read a file.", "parameters": SCHEMA}


def read(arguments):
    try:
        return Path(arguments["path"]).read_text(encoding="utf-8")
    except (OSError, ValueError) as error:
        return str(error)


def cohere_reply(events):
    blocks, calls, plan = {}, {}, ""
    for event in events:
        if event.type in ("content-start", "content-delta"):
            content = event.delta.message.content
            if event.type == "content-start":
                blocks[event.index] = {"type": content.type, content.type: ""}
            kind = blocks[event.index]["type"]
            blocks[event.index][kind] += getattr(content, kind) or ""
        elif event.type == "tool-plan-delta":
            plan += event.delta.message.tool_plan
        elif event.type == "tool-call-start":
            calls[event.index] = event.delta.message.tool_calls.dict()
        elif event.type == "tool-call-delta":
            function = calls[event.index]["function"]
            function["arguments"] += event.delta.message.tool_calls.function.arguments
    fields = {"content": [*blocks.values()], "tool_plan": plan, "tool_calls": [*calls.values()]}
    return {"role": "assistant"} | {name: value for name, value in fields.items() if value}


def with_cohere(url, prompt, history, forgetful):
    import cohere

    sdk = cohere.ClientV2("made-up", base_url=url)
    tools = [{"type": "function", "function": READ}]
    history.append({"role": "user", "content": prompt})
    while history[-1]["role"] != "assistant":
        reply = cohere_reply(sdk.chat_stream(model="command-a", messages=history, tools=tools))
        if forgetful:
            reply.pop("tool_plan", None)
            reply["content"] = [it for it in reply.get("content", ()) if it["type"] == "text"]
        history.append(reply)
        for call in reply.get("tool_calls", ()):
            result = read(json.loads(call["function"]["arguments"]))
            history.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def add_delta(step, delta):
    match delta.type:
        case "thought_summary":
            step.setdefault("summary", [{"type": "text", "text": ""}])
            step["summary"][0]["text"] += delta.content.text
        case "thought_signature":
            step["signature"] = delta.signature
        case "text":
            step.setdefault("content", [{"type": "text", "text": ""}])
            step["content"][0]["text"] += delta.text
        case "arguments_delta":
            step["arguments"] = (step.get("arguments") or "") + delta.arguments


def interaction_steps(events):
    steps = {}
    for event in events:
        if event.event_type == "step.start":
            start = event.step.model_dump(exclude_none=True)
            steps[event.index] = {name: value for name, value in start.items() if value}
        elif event.event_type == "step.delta":
            add_delta(steps[event.index], event.delta)
    return list(steps.values())


def with_interactions(url, prompt, history, forgetful):
    from google import genai

    sdk = genai.Client(api_key="made-up", http_options={"base_url": url})
    ask = {"model": "gemini-3-pro", "tools": [{"type": "function"} | READ], "store": False}
    history.append({"type": "user_input", "content": [{"type": "text", "text": prompt}]})
    while history[-1]["type"] in ("user_input", "function_result"):
        steps = interaction_steps(sdk.interactions.create(**ask, input=history, stream=True))
        history += [step for step in steps if not (forgetful and step["type"] == "thought")]
        for call in steps:
            if call["type"] == "function_call":
                call["arguments"] = json.loads(call["arguments"])
                answer = {"call_id": call["id"], "name": call["name"]}
                result = read(call["arguments"])
                history.append({"type": "function_result", **answer, "result": result})


if __name__ == "__main__":
    api, url, transcript, *faults, prompt = sys.argv[1:]
    history = []
    try:
        converse = {"cohere": with_cohere, "gemini-interactions": with_interactions}[api]
        converse(url, prompt, history, "forgetful" in faults)
    finally:
        lines = "".join(json.dumps(item) + "\n" for item in history)
        Path(transcript).expanduser().write_text(lines, encoding="utf-8")
