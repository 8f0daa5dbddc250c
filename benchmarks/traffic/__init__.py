"""Seeded traffic for every benchmark: a coding agent's growing conversations.

A conversation is a tool loop of `length` calls whose requests grow to about 1 MB. At the usual 200,
each reply has about 100 events. The words are the standard library's source. `write` makes a
capture, and the transcripts that pi would have saved, which audit as intact.

    python -m benchmarks.traffic FOLDER [CALLS] [DIALECT] [SEED]
"""

import random
import sysconfig
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from benchmarks.traffic.shapes import SHAPES, Shape, Step
from wirewitness import dialects
from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import words as in_words
from wirewitness.capture.exchange import About, Exchange, Read
from wirewitness.capture.store import Writer
from wirewitness.dialects import Style
from wirewitness.model import Reply, Usage

SIZES = (6, 600, 6000)
DIALECTS = tuple(SHAPES)
CALLS_PER_CONVERSATION = 200
HISTORY_SIZE, STEP_OVERHEAD = 985_000, 375
START = 1_800_000_000.0


class Traffic(NamedTuple):
    capture: Path
    transcripts: Path  # A folder with a file for each conversation.


@dataclass(frozen=True)
class Generated:
    conversation: int
    question: str
    step: Step
    reply: Reply
    exchange: Exchange


@cache
def library_source() -> str:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(file.read_text("utf-8") for file in files)


class Words:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def text(self, size: int) -> str:
        start = self.random.randrange(len(library_source()) - 2 * size)
        return library_source()[start : start + self.random.randint(size // 2, size * 3 // 2)]

    def prose(self, size: int) -> str:
        return " ".join(self.text(size).split()) or "Go on."

    def step(self, size: int) -> Step:
        """One that adds about `size` bytes to the history."""
        thinking, text = min(600, size // 8), min(250, size // 19)
        return Step(
            id=self.random.randbytes(12).hex(),
            thinking=self.prose(thinking),
            signature=b64encode(self.random.randbytes(180)).decode(),
            text=self.prose(text),
            arguments={"path": f"src/{self.random.randbytes(4).hex()}.py", "limit": 120},
            result=self.text(max(10, size - thinking - text - STEP_OVERHEAD)),
        )

    def tool(self, name: str) -> Json:
        schema = {"type": "object", "properties": {"path": {"type": "string"}}}
        return {"name": name, "description": self.prose(500), "parameters": schema}


def generate(
    calls: int, dialect: str = "openai-chat", seed: int = 1, length: int = CALLS_PER_CONVERSATION
) -> Iterator[Generated]:
    words, shape, time = Words(seed), SHAPES[dialect], START
    system = words.text(6000)
    tools = [words.tool(name) for name in ("read", "bash", "edit", "write")]
    for number in range(calls):
        conversation, turn = divmod(number, length)
        if turn == 0:
            question = words.prose(200)
            history = shape.opening(system, question)
        request = jsonio.dumps(shape.body(system, tools, history))
        step = words.step(HISTORY_SIZE // length)
        usage = Usage(input=len(request) // 4, output=len(step.thinking + step.text) // 4)
        reply = Reply(shape.parts(step), f"reply_{step.id}", shape.model, usage=usage)
        exchange = _exchange(shape, dialect, request, reply, time, words.random)
        yield Generated(conversation, question, step, reply, exchange)
        history += shape.items(step)
        time = exchange.reads[-1].time + words.random.uniform(0.05, 0.5)


def _exchange(
    shape: Shape, dialect: str, request: bytes, reply: Reply, started: float, chance: random.Random
) -> Exchange:
    style = Style(stream=True, split=in_words)
    encoded = dialects.named(dialect).encode(reply, style)
    time = started + chance.uniform(0.3, 1.2)
    reads = tuple(Read(time := time + chance.expovariate(50), frame) for frame in encoded.frames)
    return Exchange(
        "POST",
        shape.url,
        started,
        (("content-type", "application/json"), ("content-length", str(len(request)))),
        request,
        200,
        (("content-type", encoded.content_type),),
        reads,
        ended=time,
        ending="complete",
    )


def write(
    folder: Path,
    calls: int,
    dialect: str = "openai-chat",
    seed: int = 1,
    length: int = CALLS_PER_CONVERSATION,
) -> Traffic:
    traffic = Traffic(folder / "capture", folder / "transcripts")
    traffic.transcripts.mkdir(parents=True)
    with Writer(traffic.capture, About(started=START, mode="forward", command=("pi",))) as writer:
        generated = generate(calls, dialect, seed, length)
        for number, group in groupby(generated, lambda it: it.conversation):
            messages: list[Json] = []
            for call in group:
                writer.add(call.exchange)
                messages += _pi_messages(SHAPES[dialect], call, first=not messages)
            writer.about(ended=call.exchange.ended)
            _write_session(traffic.transcripts / f"{number:04}.jsonl", messages)
    return traffic


def _pi_messages(shape: Shape, call: Generated, first: bool) -> list[Json]:
    step, usage, stamp = call.step, call.reply.usage, int(call.exchange.started * 1000)
    user = {"role": "user", "content": [{"type": "text", "text": call.question}]}
    assistant = {
        "role": "assistant",
        "content": shape.pi_content(step),
        "api": shape.pi_api,
        "provider": shape.pi_provider,
        "model": shape.model,
        "usage": {"input": usage.input, "output": usage.output, "cacheRead": 0, "cacheWrite": 0},
        "stopReason": "toolUse",
        "responseId": call.reply.id,
    }
    result = {
        "role": "toolResult",
        "toolCallId": assistant["content"][-1]["id"],
        "toolName": "read",
        "content": [{"type": "text", "text": step.result}],
        "isError": False,
    }
    return [each | {"timestamp": stamp} for each in ([user] if first else []) + [assistant, result]]


def _write_session(path: Path, messages: list[Json]) -> None:
    def when(message: Json) -> str:
        return datetime.fromtimestamp(message["timestamp"] / 1000, UTC).isoformat()

    header = {"type": "session", "version": 3, "id": path.stem, "timestamp": when(messages[0])}
    lines = [header | {"cwd": "/project"}] + [
        {
            "type": "message",
            "id": f"{number:08x}",
            "parentId": f"{number - 1:08x}" if number else None,
            "timestamp": when(message),
            "message": message,
        }
        for number, message in enumerate(messages)
    ]
    path.write_bytes(b"".join(jsonio.dumps(line) + b"\n" for line in lines))
