"""A faithful client of each official SDK: client.py FUNCTION URL TRANSCRIPT

It asks one question with one tool, answers the model's calls, and saves every message as the SDK
gave it. `overfill` gives Ollama a question that is far too long for its context.
"""

import json
import sys
from pathlib import Path

MODEL = "smollm3"
QUESTION = "What does the soup cost? Use the tool."
TOOL = {"name": "price", "description": "Give the price of a dish."}
SCHEMA = {"type": "object", "properties": {"dish": {"type": "string"}}, "required": ["dish"]}
FUNCTION = {"type": "function", "function": TOOL | {"parameters": SCHEMA}}
PRICE = "4 €"
MOST_CALLS = 3

# Each function makes one call. It returns what the model said, and the results of its tool calls.


def chat(url, history):
    from openai import OpenAI

    with OpenAI(base_url=f"{url}/v1", api_key="none", timeout=None).chat.completions.stream(
        model=MODEL,
        messages=history,
        tools=[FUNCTION],
        max_completion_tokens=40,
        stream_options={"include_usage": True},
    ) as stream:
        message = stream.until_done().current_completion_snapshot.choices[0].message
    calls = message.tool_calls or []
    results = [{"role": "tool", "tool_call_id": call.id, "content": PRICE} for call in calls]
    return [message.to_dict(exclude_none=True)], results


def messages(url, history):
    from anthropic import Anthropic

    with Anthropic(base_url=url, api_key="none", timeout=None).messages.stream(
        model=MODEL, messages=history, tools=[TOOL | {"input_schema": SCHEMA}], max_tokens=2000
    ) as stream:
        blocks = stream.get_final_message().content
    said = {"role": "assistant", "content": [block.to_dict(exclude_none=True) for block in blocks]}
    results = [
        {"type": "tool_result", "tool_use_id": block.id, "content": PRICE}
        for block in blocks
        if block.type == "tool_use"
    ]
    return [said], [{"role": "user", "content": results}] if results else []


def responses(url, history):
    from openai import OpenAI

    tool = {"type": "function", "parameters": SCHEMA} | TOOL
    sdk = OpenAI(base_url=f"{url}/v1", api_key="none", timeout=None)
    *_, last = sdk.responses.create(model=MODEL, input=history, tools=[tool], stream=True)
    items = last.response.output
    results = [
        {"type": "function_call_output", "call_id": item.call_id, "output": PRICE}
        for item in items
        if item.type == "function_call"
    ]
    return [item.to_dict(exclude_none=True) for item in items], results


def ollama(url, history, **settings):
    from ollama import Client

    said = {"role": "assistant", "thinking": "", "content": "", "tool_calls": []}
    settings = settings or {"tools": [FUNCTION], "think": True}
    for chunk in Client(url).chat(MODEL, history, stream=True, **settings):
        said["thinking"] += chunk.message.thinking or ""
        said["content"] += chunk.message.content or ""
        said["tool_calls"] += [call.model_dump() for call in chunk.message.tool_calls or []]
    results = [{"role": "tool", "tool_name": "price", "content": PRICE} for _ in said["tool_calls"]]
    return [said], results


def overfill(url, history):
    return ollama(url, history, think=False, options={"num_ctx": 256, "num_predict": 100})


def main(name, url, transcript):
    ask = {each.__name__: each for each in (chat, messages, responses, ollama, overfill)}[name]
    question = QUESTION
    if ask is overfill:
        menu = " ".join(f"Dish {number} costs {number % 17 + 3} euros." for number in range(400))
        question = f"The soup costs 4 euros. {menu} In one sentence: what does the soup cost?"
    history = [{"role": "user", "content": question}]
    for _ in range(MOST_CALLS):
        said, results = ask(url, history)
        history += said
        Path(transcript).write_text("".join(json.dumps(item) + "\n" for item in history))
        if not results:
            break
        history += results


if __name__ == "__main__":
    main(*sys.argv[1:])
