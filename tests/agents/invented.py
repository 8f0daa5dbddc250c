"""Random conversations, formats that nobody has used before, and ways to damage what is saved."""

import gzip
import json
import random
from dataclasses import dataclass, replace
from itertools import accumulate

import msgpack

from tests.agents.samples import write_lines, write_tables
from wirewitness.agents.transcript import WireCall
from wirewitness.basics.text import words
from wirewitness.basics.zstd import zstd
from wirewitness.model import Message, Opaque, Reply, Text, Thinking, ToolCall, ToolResult

WORDS = (
    "shelf jar crème order stock price Zoë count list again first because twelve kitchen "
    "Friday flour quickly brûlée below maybe window 抹茶 seven check weight box"
)
# What each thing is called in a format that uses the usual names.
USUAL = {name: name for name in ("role", "user", "assistant", "tool", "type", "text", "thinking")}
USUAL |= {"signature": "signature", "blocks": "content", "all": "messages", "reply": "response_id"}
USUAL |= {"call": "tool_call", "calls": "tool_calls", "result": "tool_result", "id": "call_id"}
USUAL |= {"name": "name", "arguments": "arguments"}


def sentence(rng):
    return " ".join(rng.sample(WORDS.split(), rng.randint(7, 14))).capitalize() + "."


def token(rng, length=24):
    return "".join(rng.choices("abcdefghijkmnpqrstuvwxyzABCDEFGH23456789", k=length)) + "7Q"


def conversation(rng):
    """A list of (role, parts, reply id), and the calls that it takes."""
    turns, calls = [], []
    is_signed = rng.random() < 0.6
    for _ in range(rng.randint(1, 3)):
        inputs = [("user", [Text(sentence(rng))], None)]
        for steps_left in range(rng.randint(0, 2), -1, -1):
            parts = [Thinking(f"{sentence(rng)}\n\n{sentence(rng)}")]
            if is_signed:
                parts.append(Opaque(token(rng, 60), signature=True))
            if not steps_left or rng.random() < 0.5:
                parts.append(Text(rng.choice([sentence(rng), sentence(rng), "Done.", "4"])))
            used = [_tool_call(rng) for _ in range(rng.randint(1, 2) if steps_left else 0)]
            reply = Reply((*parts, *used), f"resp_{token(rng)}")
            calls.append(WireCall(tuple(Message(r, tuple(p)) for r, p, _ in inputs), reply))
            turns += [*inputs, ("assistant", list(reply.parts), reply.id)]
            inputs = [("tool", [ToolResult(each.id, sentence(rng))], None) for each in used]
    return turns, calls


def _tool_call(rng):
    arguments = {"src": f"{token(rng, 5)}.txt", "dst": f"{token(rng, 5)}.txt", "force": False}
    return ToolCall(f"call_{token(rng)}", rng.choice(["move", "copy_file"]), arguments)


@dataclass
class Format:
    names: dict
    layout: str
    container: str
    spells_arguments: bool
    shuffle: random.Random

    LAYOUTS = ("fields", "blocks", "items", "deltas")
    CONTAINERS = ("lines", "document", "column", "packed", "files", "snapshots", "checkpoints")

    @classmethod
    def invent(cls, rng):
        share = rng.choice([0, 0.4, 1])  # Of its names that are made up.
        names = {
            thing: "".join(rng.choices("bdfgkmnpqvxz", k=6)) if rng.random() < share else name
            for thing, name in USUAL.items()
        }
        layout, container = rng.choice(cls.LAYOUTS), rng.choice(cls.CONTAINERS)
        return cls(names, layout, container, rng.random() < 0.5, rng)

    @property
    def is_usual(self):
        return self.names == USUAL

    def save(self, turns, folder):
        folder.mkdir(parents=True, exist_ok=True)
        by_turn = [self._records(*turn) for turn in turns]
        histories = list(accumulate(by_turn))
        records, everything = histories[-1], self.names["all"]
        match self.container:
            case "lines":
                write_lines(folder / "chat.jsonl", records)
            case "document":
                saved = {"version": "4", "title": "Stock check", everything: records}
                (folder / "chat.json").write_text(json.dumps(saved, indent=2))
            case "column":
                write_tables(folder / "chat.db", said=[{"doc": each} for each in records])
            case "packed":
                pack = self.shuffle.choice([gzip.compress, zstd.compress, bytes])
                rows = [{"doc": pack(msgpack.packb(each))} for each in records]
                write_tables(folder / "chat.db", said=rows)
            case "files":
                for number, record in enumerate(records):
                    (folder / f"entry-{number}.json").write_text(json.dumps(record))
            case "snapshots":
                write_lines(folder / "chat.jsonl", [{everything: each} for each in histories])
            case "checkpoints":
                rows = [{"blob": msgpack.packb({everything: each})} for each in histories]
                write_tables(folder / "chat.db", checkpoints=rows)

    def _records(self, role, parts, reply_id):
        names = self.names
        head = {names["role"]: names[role], "tokens": {"output": 4}}
        if reply_id:
            head[names["reply"]] = reply_id
        if self.layout == "fields":
            return [self._shuffled(head | self._fields(parts))]
        blocks = self._blocks(parts)
        if self.layout == "blocks":
            return [self._shuffled(head | {names["blocks"]: blocks})]
        if self.layout == "deltas" and role == "assistant":
            blocks = [piece for block in blocks for piece in self._deltas(block)]
        return [self._shuffled(head | block) for block in blocks]

    def _fields(self, parts):
        names, fields = self.names, {}
        for part in parts:
            match part:
                case Text() | Thinking():
                    fields[names[part.kind]] = fields.get(names[part.kind], "") + part.text
                case Opaque():
                    fields[names["signature"]] = part.data
                case ToolCall():
                    fields.setdefault(names["calls"], []).append(self._call(part))
                case ToolResult():
                    fields |= {names["id"]: part.id, names["text"]: part.text}
        return fields

    def _blocks(self, parts):
        names, blocks = self.names, []
        for part in parts:
            match part:
                case Text() | Thinking():
                    blocks.append({names["type"]: names[part.kind], names["text"]: part.text})
                case Opaque() if blocks:
                    blocks[-1][names["signature"]] = part.data
                case Opaque():
                    blocks.append({names["type"]: names["thinking"], names["signature"]: part.data})
                case ToolCall():
                    blocks.append({names["type"]: names["call"]} | self._call(part))
                case ToolResult():
                    result = {names["id"]: part.id, names["text"]: part.text}
                    blocks.append({names["type"]: names["result"]} | result)
        return blocks

    def _deltas(self, block):
        text, kind = self.names["text"], self.names["type"]
        if not block.get(text):
            return [block]
        *first, last = words(block[text])
        return [*({kind: block[kind], text: piece} for piece in first), block | {text: last}]

    def _call(self, call):
        names = self.names
        arguments = json.dumps(call.arguments) if self.spells_arguments else call.arguments
        return {names["id"]: call.id, names["name"]: call.name, names["arguments"]: arguments}

    def _shuffled(self, record):
        return dict(self.shuffle.sample(list(record.items()), len(record)))


def _texts(change):
    def damage(part):
        return [replace(part, text=change(part.text))] if isinstance(part, Thinking) else [part]

    return damage


def _arguments(change):
    def damage(part):
        is_call = isinstance(part, ToolCall)
        return [replace(part, arguments=change(part.arguments))] if is_call else [part]

    return damage


# Each takes one part of a reply, and gives the parts that are saved for it.
DAMAGE = {
    "thinking dropped": lambda part: [] if isinstance(part, Thinking) else [part],
    "thinking cut": _texts(lambda text: text[:40]),
    "first word lost": _texts(lambda text: text.partition(" ")[2]),
    "deltas doubled": _texts(lambda text: "".join(word + word for word in words(text))),
    "mojibake": _texts(lambda text: text.encode().decode("latin-1")),
    "signature dropped": lambda part: [] if isinstance(part, Opaque) else [part],
    "signature cut": lambda p: [replace(p, data=p.data[:24])] if isinstance(p, Opaque) else [p],
    "answer emptied": lambda part: [] if isinstance(part, Text) else [part],
    "call dropped": lambda part: [] if isinstance(part, ToolCall) else [part],
    "flag flipped": _arguments(lambda sent: sent | {"force": True}),
    "arguments swapped": _arguments(lambda sent: sent | {"src": sent["dst"], "dst": sent["src"]}),
    "arguments emptied": _arguments(lambda sent: {}),
}


def damaged(turns, rng):
    """The name of a damage, and the turns after it has befallen one reply or all of them."""
    replies = [index for index, turn in enumerate(turns) if turn[0] == "assistant"]
    while True:
        name = rng.choice(sorted(DAMAGE))
        hit = replies if rng.random() < 0.5 else [rng.choice(replies)]
        saved = list(turns)
        for index in hit:
            role, parts, reply_id = turns[index]
            saved[index] = role, [kept for part in parts for kept in DAMAGE[name](part)], reply_id
        if saved != turns:
            return name, saved


def write_logs(calls, folder):
    """Everything that crossed the wire, as a debug log and as raw responses."""
    responses = []
    for call in calls:
        message = {"role": "assistant"} | Format(USUAL, "", "", True, None)._fields(
            call.reply.parts
        )
        responses.append({"id": call.reply.id, "choices": [{"message": message}]})
    write_lines(folder / "agent.log", [f"DEBUG got {json.dumps(each)}" for each in responses])
    write_lines(folder / "responses.jsonl", responses)
