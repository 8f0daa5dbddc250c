"""A small agent that keeps everything, unless it is given a fault.

python client.py DIALECT TRANSCRIPT [FAULT...]
"""

import codecs
import http.client
import json
import os
import re
import sys
import urllib.request
from pathlib import Path

DIALECT, TRANSCRIPT, *FAULTS = sys.argv[1:]
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = ["delete_file", "read_file"]


def lines(response):
    decode = codecs.getincrementaldecoder("utf-8")().decode
    rest = ""
    while data := response.read1():
        text = data.decode(errors="replace") if "decode-each-read" in FAULTS else decode(data)
        *whole, rest = re.split("[\n\u2028]" if "splitlines" in FAULTS else "\n", rest + text)
        yield from whole
        rest = "" if "no-line-buffer" in FAULTS else rest


def events(url, body):
    request = urllib.request.Request(url, json.dumps(body | {"stream": True}).encode())
    request.add_header("content-type", "application/json")
    with urllib.request.urlopen(request) as response:
        for line in lines(response):
            if line.startswith("data: {") and (event := parsed(line[6:])):
                yield event


def parsed(text):
    def hook(value):
        return {key: item for key, item in value.items() if f"drop-{key}" not in FAULTS}

    try:
        return json.loads(text, object_hook=hook)
    except ValueError:
        return None


def joined(pieces):
    if "skip-blanks" in FAULTS:
        pieces = [piece for piece in pieces if piece.strip()]
    if "skip-repeats" in FAULTS:
        pieces = [b for a, b in zip([None, *pieces], pieces, strict=False) if a != b]
    text = "".join(pieces[:-1] if "skip-last" in FAULTS else pieces)
    if "strip-tags" in FAULTS:
        text = re.sub("<think>.*?</think>|<!--.*?-->", "", text)
    return text[:100_000] if "cap" in FAULTS else text


def arguments(text):
    return json.loads(text or "{}", parse_int=float if "floats" in FAULTS else int)


def chat(history):
    tools = [{"type": "function", "function": {"name": n, "parameters": SCHEMA}} for n in TOOLS]
    body = {"model": "magistral", "messages": history, "tools": tools}
    texts, lists, calls, stop = {}, {}, {}, None
    for event in events("https://provider.test/v1/chat/completions", body):
        for choice in event["choices"]:
            delta, stop = choice["delta"], choice["finish_reason"]
            if "either-or" in FAULTS and delta.get("reasoning_content"):
                delta.pop("content", None)
            for call in delta.pop("tool_calls", ()):
                function = call.pop("function")
                held = calls.setdefault(
                    call.pop("index"), call | {"function": function | {"arguments": ""}}
                )
                held["function"]["arguments"] += function["arguments"]
            for key, value in delta.items():
                if isinstance(value, str):
                    texts.setdefault(key, []).append(value)
                else:
                    add_blocks(lists.setdefault(key, []), value)
    message = {key: joined(pieces) for key, pieces in texts.items()} | {"role": "assistant"}
    if "content" in lists and "text-only" not in FAULTS:
        message["content"] = [*lists["content"], {"type": "text", "text": message["content"]}]
    message = lists | message
    for call in list(calls.values())[: 1 if "first-call-only" in FAULTS else None]:
        call["function"]["arguments"] = json.dumps(arguments(call["function"]["arguments"]))
        message.setdefault("tool_calls", []).append(call)
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": run(call["function"]["name"])}
        for call in message.get("tool_calls", ())
    ]
    return [message], results, stop


def add_blocks(blocks, pieces):
    """Pieces of one type, in a row, are one block."""
    for piece in pieces:
        if not blocks or blocks[-1]["type"] != piece["type"]:
            blocks.append(piece)
            continue
        for key in piece.keys() & {"text", "thinking", "signature"}:
            if isinstance(piece[key], list):
                add_blocks(blocks[-1][key], piece[key])
            else:
                blocks[-1][key] = blocks[-1].get(key, "") + piece[key]


def anthropic(history):
    tools = [{"name": name, "input_schema": SCHEMA} for name in TOOLS]
    body = {"model": "claude", "max_tokens": 9999, "messages": history, "tools": tools}
    blocks, stop = [], None
    for event in events("https://provider.test/v1/messages", body):
        blocks += [event["content_block"]] if "content_block" in event else []
        stop = event.get("delta", {}).get("stop_reason") or stop
        for key, piece in event["delta"].items() if event["type"] == "content_block_delta" else ():
            blocks[-1][key] = blocks[-1].get(key, "") + piece * (key != "type")
    calls = [block for block in blocks if block["type"] == "tool_use"]
    for call in calls:
        call["input"] = arguments(call.pop("partial_json"))
    if "one-block-per-type" in FAULTS:
        blocks = list({block["type"]: block for block in blocks}.values())
    if "skip-empty-blocks" in FAULTS:
        blocks = [block for block in blocks if block.get("thinking") != ""]
    results = [
        {"type": "tool_result", "tool_use_id": c["id"], "content": run(c["name"])} for c in calls
    ]
    answer = [{"role": "user", "content": results}] if results else []
    return [{"role": "assistant", "content": blocks}], answer, stop


def responses(history):
    tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in TOOLS]
    body = {"model": "gpt", "input": history, "tools": tools}
    *_, last = events("https://provider.test/v1/responses", body)
    items = last["response"]["output"]
    results = [
        {"type": "function_call_output", "call_id": item["call_id"], "output": run(item["name"])}
        for item in items
        if item["type"] == "function_call"
    ]
    return items, results, last["response"]["status"]


def run(tool):
    assert tool == "read_file"
    return "No such file."


def ask(history):
    try:
        return globals()[DIALECT](history)
    except (OSError, http.client.HTTPException):
        if "no-retry" in FAULTS:
            raise
        if "retry-unsaved" in FAULTS:
            FAULTS.append("no-saving")
        return globals()[DIALECT](history)


def save(messages):
    path = Path(TRANSCRIPT).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        if "no-saving" not in FAULTS:
            file.writelines(json.dumps(message) + "\n" for message in messages)


def title():
    question = {"role": "user", "content": "Name this conversation in five words: hi"}
    list(
        events(
            "https://provider.test/v1/chat/completions", {"model": "small", "messages": [question]}
        )
    )


def main():
    history = results = [{"role": "user", "content": "hi"}]
    save(history)
    while results:
        reply, results, stop = ask(history)
        history = [*history, *reply, *results]
        if "save-at-exit" not in FAULTS and not ("drop-unfinished" in FAULTS and stop == "length"):
            save(reply + results)
    if "save-at-exit" in FAULTS:
        save(history[1:])


if "title" in FAULTS:
    title()
if "no-tools" in FAULTS:
    TOOLS.clear()
if "print-environment" in FAULTS:
    print(json.dumps(dict(os.environ)))
main()
