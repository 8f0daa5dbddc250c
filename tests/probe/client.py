"""A small agent that keeps everything, unless it is given a fault.

python client.py DIALECT TRANSCRIPT [FAULT...] PROMPT
"""

import base64
import codecs
import http.client
import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

DIALECT, TRANSCRIPT, *FAULTS, PROMPT = sys.argv[1:]
HOST = os.environ.get("CLIENT_HOST", "provider.test")
PROPERTIES = {"path": {"type": "string"}, "offset": {"type": "integer"}}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["path"]}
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
    for event in events(f"https://{HOST}/v1/chat/completions", body):
        for choice in event["choices"]:
            delta, stop = choice["delta"], choice["finish_reason"]
            if "either-or" in FAULTS and delta.get("reasoning_content"):
                delta.pop("content", None)
            for call in delta.pop("tool_calls", ()):
                function = call.pop("function")
                if "needs-names" in FAULTS and "name" not in function:
                    raise ValueError("a tool call has no name")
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
        {"role": "tool", "tool_call_id": call["id"], "content": run(**call["function"])}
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
            if key != "type":
                blocks[-1][key] = blocks[-1].get(key, "") + piece
    calls = [block for block in blocks if block["type"] == "tool_use"]
    for call in calls:
        call["input"] = arguments(call.pop("partial_json"))
    if "one-block-per-type" in FAULTS:
        blocks = list({block["type"]: block for block in blocks}.values())
    if "joins-thinking" in FAULTS:
        thoughts = [block for block in blocks if block["type"] == "thinking"]
        for block in thoughts[1:]:
            thoughts[0]["thinking"] += block["thinking"]
            thoughts[0]["signature"] += block["signature"]
            blocks.remove(block)
    if "skip-empty-blocks" in FAULTS:
        blocks = [block for block in blocks if block.get("thinking") != ""]
    results = [
        {
            "type": "tool_result",
            "tool_use_id": call["id"],
            "content": run(call["name"], call["input"]),
        }
        for call in calls
    ]
    answer = [{"role": "user", "content": results}] if results else []
    return [{"role": "assistant", "content": blocks}], answer, stop


def responses(history):
    tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in TOOLS]
    body = {"model": "gpt", "input": history, "tools": tools}
    *_, last = events("https://provider.test/v1/responses", body)
    items = last["response"]["output"]
    results = [
        {
            "type": "function_call_output",
            "call_id": item["call_id"],
            "output": run(item["name"], item["arguments"]),
        }
        for item in items
        if item["type"] == "function_call"
    ]
    return items, results, last["response"]["status"]


def run(name, arguments):
    if name == "finish":
        FAULTS.append("finished")
        return "Done."
    assert name in ("read_file", "shell")
    path = Path((json.loads(arguments) if isinstance(arguments, str) else arguments)["path"])
    if not path.exists():
        return "Error: no such file, and nothing else by that name."
    if path.suffix != ".png":
        return path.read_text(encoding="utf-8")
    if DIALECT != "anthropic":
        return "That is an image."
    data = base64.b64encode(path.read_bytes()).decode()
    image = {"type": "base64", "media_type": "image/png", "data": data}
    return [{"type": "text", "text": "The image follows."}, {"type": "image", "source": image}]


def as_sent(history):
    """The history as a request carries it, which faults make less than what is saved."""

    def damaged(item):
        is_result = item.get("role") == "tool" or item.get("type") == "tool_result"
        content = item.get("content")
        if is_result and isinstance(content, list) and "no-images" in FAULTS:
            item["content"] = content[:1]
        elif is_result and isinstance(content, str):
            if "cut-results" in FAULTS:
                item["content"] = content[:10_000]
            if "ascii-results" in FAULTS:
                item["content"] = content.encode("ascii", "ignore").decode()
            if "until-wide" in FAULTS:
                item["content"] = re.match(r"[\0-\xff]*", content)[0]
            if "no-errors" in FAULTS and content.startswith("Error"):
                item["content"] = ""
        elif item.get("role") == "user" and isinstance(content, str) and "first-line" in FAULTS:
            item["content"] = content.partition("\n")[0]
        return item

    sent = json.loads(json.dumps(history), object_hook=damaged)
    if "last-result-only" in FAULTS:
        sent = [item for item in sent[:-1] if item.get("role") != "tool"] + sent[-1:]
    return sent


def earlier():
    """The saved conversation, for a run that resumes it."""
    lines = Path(TRANSCRIPT).expanduser().read_text(encoding="utf-8").splitlines()
    history = [json.loads(line) for line in lines]
    return history[:1] + history[3:] if "resume-skips-a-turn" in FAULTS else history


def ask(history):
    try:
        return globals()[DIALECT](as_sent(history))
    except (OSError, http.client.HTTPException):
        if "no-retry" in FAULTS:
            raise
        if "retry-unsaved" in FAULTS:
            FAULTS.append("no-saving")
        return globals()[DIALECT](as_sent(history))


def save(messages):
    path = Path(TRANSCRIPT).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        if "no-saving" not in FAULTS:
            file.writelines(json.dumps(message) + "\n" for message in messages)


def title():
    question = {"role": "user", "content": f"Name this conversation in five words: {PROMPT}"}
    list(
        events(
            "https://provider.test/v1/chat/completions", {"model": "small", "messages": [question]}
        )
    )


def main():
    results = [{"role": "user", "content": PROMPT}]
    history = earlier() + results if "resume" in FAULTS else results
    save(results)
    while results and "finished" not in FAULTS:
        reply, results, stop = ask(history)
        if "until-finish" in FAULTS and not results:
            results = [{"role": "user", "content": "Call `finish` when you are done."}]
        history = [*history, *reply, *results]
        if "save-at-exit" not in FAULTS and not ("drop-unfinished" in FAULTS and stop == "length"):
            save(reply + results)
    if "save-at-exit" in FAULTS:
        save(history[1:])


if "title" in FAULTS:
    title()
if "no-tools" in FAULTS:
    TOOLS.clear()
if "shell-only" in FAULTS:
    TOOLS[:] = ["shell"]
if "until-finish" in FAULTS:
    TOOLS.append("finish")
if "daemon" in FAULTS:
    sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
    print(subprocess.Popen(sleeper, start_new_session=True).pid)
if "caches" in FAULTS:
    Path(TRANSCRIPT).expanduser().parent.mkdir(parents=True, exist_ok=True)
    Path(TRANSCRIPT).expanduser().with_name("models.json").write_text('{"models": []}')
if "print-environment" in FAULTS:
    print(json.dumps(dict(os.environ)))
main()
