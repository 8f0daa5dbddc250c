"""A model says a key, and an agent damages the text around it in every way that we know of.

No report or export may then hold 16 characters of the key, and masking may change no verdict.
"""

import base64
import json
import random
import re
import string
from dataclasses import replace
from itertools import accumulate, cycle, groupby
from pathlib import Path

import httpx
import pyarrow.parquet
import pytest

import wirewitness
from tests.auditor.building import ANTHROPIC, Run, tool_call
from tests.support import cli
from wirewitness import Opaque, Reply, Text, Thinking, ToolCall
from wirewitness.auditor.causes import NAMES
from wirewitness.playback import encoded
from wirewitness.recorder import Settings
from wirewitness.recorder.storing.ledger import Ledger
from wirewitness.recorder.storing.stored import Head
from wirewitness.recorder.storing.taps import open_tap

WORDS = "river café ledger go go naïve signal\u2028 orbit meadow  quartz lantern copper 東京 harbor"
# What an agent keeps of a text's deltas.
BUGS = {
    "faithful": "".join,
    "field-ignored": lambda deltas: "",
    "first delta only": lambda deltas: deltas[0],
    "last delta only": lambda deltas: deltas[-1],
    "opening-piece-dropped": lambda deltas: "".join(deltas[1:]),
    "closing-piece-dropped": lambda deltas: "".join(deltas[:-1]),
    "stopped-early": lambda deltas: "".join(deltas[: len(deltas) // 2]),
    "late start": lambda deltas: "".join(deltas[len(deltas) // 2 :]),
    "deltas-doubled": lambda deltas: "".join(delta * 2 for delta in deltas),
    "snapshot-appended": lambda deltas: "".join(deltas) * 2,
    "running totals": lambda deltas: "".join(accumulate(deltas)),
    "repeats-removed": lambda deltas: "".join(delta for delta, _ in groupby(deltas)),
    "blank-deltas-dropped": lambda deltas: "".join(delta for delta in deltas if delta.strip()),
    "separator-inserted": "\n".join,
    "each-delta-trimmed": lambda deltas: "".join(delta.strip() for delta in deltas),
    "glued": lambda deltas: "".join(deltas).replace(" ", ""),
    "utf-8-split": lambda deltas: re.sub("[éï]", "\ufffd\ufffd", "".join(deltas)),
    "mojibake": lambda deltas: "".join(deltas).encode().decode("latin-1"),
    "unicode-line-split": lambda deltas: "".join(it for it in deltas if "\u2028" not in it),
    "events lost": lambda deltas: "".join(it for n, it in enumerate(deltas) if n % 9 != 1),
    "length-cap": lambda deltas: "".join(deltas)[:100],
    "escaped": lambda deltas: json.dumps("".join(deltas)).replace("/", "\\/"),
}
# What it sends of a tool's result, given where the key stands in it.
CUTS = [
    lambda text, at: text,
    lambda text, at: text[: at + 30],
    lambda text, at: text[at + 12 :],
    lambda text, at: text[: at + 70] + " [truncated]",
    lambda text, at: f"<output>{text}</output>",
]
KEYS = {  # The prefix and the alphabet.
    "in the environment": ("", string.ascii_letters + string.digits + "+/"),
    "in a header": ("", string.ascii_letters + string.digits),
    "known by its shape": ("sk-proj-", string.ascii_letters + string.digits + "_"),
}


def sentence(chance, key, place):
    """Return some words with the key at their start, in their middle or at their end."""
    words = [
        "go",
        "go",
        *chance.sample(WORDS.split(" "), 15),
        "n" + str(chance.getrandbits(chance.randint(20, 120))),
    ]
    words.insert({"start": 0, "middle": 10, "end": len(words)}[place], key)
    return " ".join(words)


def record(out, key, seed, place, size, headers):
    """Run a conversation with one bug in each turn, saved and sent back as the bug leaves it."""
    chance = random.Random(seed)

    def script(request):
        thinking = Thinking(sentence(chance, key, place), "reasoning_content")
        command = {"command": sentence(chance, key, place)}
        parts = (
            thinking,
            Text(f"Step {request.number}."),
            ToolCall(f"c{request.number}", "sh", command),
        )
        reply = Reply(parts, f"reply-{request.number:04}", stop_reason="tool_calls")
        return encoded(request, reply, split=lambda text: re.findall(f"(?s).{{1,{size}}}", text))

    messages, saved = [{"role": "user", "content": "Deploy it."}], []
    with wirewitness.witness(script=script, out=out), httpx.Client(headers=headers) as client:
        for bug, cut in zip(BUGS.values(), cycle(CUTS)):
            body = {"model": "deepseek-reasoner", "stream": True, "messages": messages}
            response = client.post("https://api.deepseek.com/chat/completions", json=body)
            reply_id, message = kept(response.text, bug)
            whole = f"{sentence(chance, key, 'end')} {sentence(chance, '', 'end')}"
            result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"]}
            messages += [message, result | {"content": cut(whole, whole.index(key))}]
            saved += [{"id": reply_id} | message, result | {"content": whole}]
    Path(f"{out}.json").write_text(json.dumps([messages[0], *saved]))


def kept(stream, bug):
    events = [json.loads(line[6:]) for line in stream.split("\n") if line.startswith("data: {")]
    deltas = [choice["delta"] for event in events for choice in event["choices"]]
    calls = [call for delta in deltas for call in delta.get("tool_calls", ())]
    arguments = [it for call in calls if (it := call["function"].get("arguments"))]
    thinking = [it for delta in deltas if (it := delta.get("reasoning_content"))]
    function = {"name": "sh", "arguments": bug(arguments)}
    return events[0]["id"], {
        "role": "assistant",
        "reasoning_content": bug(thinking),
        "content": "".join(delta.get("content") or "" for delta in deltas),
        "tool_calls": [{"id": calls[0]["id"], "type": "function", "function": function}],
    }


def outputs(transcript="capture.json"):
    """Yield the name and the text of every report and export."""
    audit = ["audit", "capture", transcript]
    for form in (["--junit", "out/junit.xml"], ["--verbose"], ["--markdown"], ["--json"]):
        yield form[0], cli(*audit, *form).output
    yield "api", repr(wirewitness.audit("capture", transcript).findings)
    for format in ("html", "har", "jsonl", "parquet", "otlp", "files"):
        audited = ["--transcript", transcript] if format == "html" else []
        result = cli("export", "capture", "-f", format, "-o", f"out/{format}", *audited)
        assert "Masked" in result.output or "no key" in result.output, result.output
    yield "parquet", str(pyarrow.parquet.read_table("out/parquet").to_pylist())
    for entry in json.loads(Path("out/har").read_text("utf-8"))["log"]["entries"]:
        if (content := entry["response"]["content"]).get("encoding"):
            yield "har", base64.b64decode(content["text"]).decode()
    yield "har, decoded", repr([call.reply for call in wirewitness.open("out/har")])
    yield "html, as text", re.sub("<[^>]*>", "", Path("out/html").read_text("utf-8"))
    for path in Path("out").rglob("*"):
        if path.is_file():
            yield path.name, path.read_bytes().decode("latin-1")


def leaks(key, texts):
    pieces = re.compile("|".join(re.escape(key[at : at + 16]) for at in range(len(key) - 15)))
    plain = [(name, text.replace("\\", "")) for name, text in texts]
    return {
        name: text[max(0, found.start() - 80) : found.end() + 40]
        for name, text in plain
        if (found := pieces.search(text))
    }


def losses(name):
    audit = wirewitness.audit(name, f"{name}.json")
    return {
        (list(BUGS)[it.call - 1], it.part, it.where): {it.cause, *it.other_causes}
        for it in audit.losses
    }


@pytest.fixture(
    params=[(1, "start", 27), (2, "middle", 7), (3, "end", 17)], ids=lambda it: f"at the {it[1]}"
)
def case(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    Path("out").mkdir()
    return request.param


def plant(kind, case, monkeypatch):
    prefix, alphabet = KEYS[kind]
    key = prefix + "".join(random.Random(case[0]).choices(alphabet, k=48))
    if kind == "in the environment":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", key)
    record("capture", key, *case, {"x-api-key": key} if kind == "in a header" else {})
    return key


@pytest.mark.parametrize("kind", KEYS)
def test_no_report_or_export_holds_16_characters_of_the_key(kind, case, monkeypatch):
    key = plant(kind, case, monkeypatch)
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY", raising=False)  # Reports are made elsewhere too.
    assert not leaks(key, outputs())
    assert {part for _, part, _ in losses("capture")} >= {"thinking", "tool_call", "tool_result"}


@pytest.mark.parametrize("kind", ["in the environment", "in a header"])
def test_masking_changes_no_verdict_and_names_no_other_cause(kind, case, monkeypatch):
    key = plant(kind, case, monkeypatch)
    masked = losses("capture")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY", raising=False)
    record("plain", key, *case, {})
    assert wirewitness.open("capture").call(1).exchange.masked
    assert not wirewitness.open("plain").call(1).exchange.masked
    plain = losses("plain")
    # Where a cut falls inside the key, no replay can prove its cause.
    cuts = {"opening-piece-dropped", "closing-piece-dropped", "stopped-early", "length-cap"}
    cuts.add("events lost")
    assert masked.keys() == plain.keys()
    for (bug, part, where), causes in plain.items():
        found = masked[bug, part, where]
        if not found & causes:  # In a request, a cut key's mask may take a letter beside it.
            assert (found, bug in cuts or where == "next_request") == ({None}, True), bug


def store(run, out, headers):
    """Pass a made-up run through the recorder's storing, which masks it, with its reads intact."""
    ledger = Ledger(Settings(Path(out)))
    for each in run.exchanges:
        tap = open_tap(ledger, Head(each.started, "POST", each.url, headers))
        tap.sent(each.started, each.request)
        tap.answered(each.started, (each.status, each.response_headers))
        for read in each.reads:
            tap.received(*read)
        tap.end(each.ended, each.ending)
    ledger.close(0, None)


def in_sevens(text):
    return re.findall("(?s).{1,7}", text)


def straddled(frames):
    """One event's line lies in two reads."""
    return [*frames[:3], frames[3][:60], frames[3][60:], *frames[4:]]


def closed_early(frames):
    """The last delta shares its event with finish_reason."""
    last = max(n for n, frame in enumerate(frames) if b'"content":"' in frame)
    frames[last] = frames[last].replace(b'"finish_reason":null', b'"finish_reason":"stop"')
    return frames


def chat_bugs(say, key):
    """A run in which each reply holds the key, and meets another bug."""
    run = Run(Path("run"))

    def turn(*parts, **how):
        run.ask(f"Question {len(run.exchanges)}.").reply(*parts, split=in_sevens, **how)

    for bug in BUGS.values():
        turn(
            Thinking(text := say()),
            Text("Done."),
            save=[Thinking(bug(in_sevens(text))), Text("Done.")],
        )
    turn(Text(text := say()), save=[Text("".join(in_sevens(text)[:-1]))], reads=closed_early)
    turn(Text(text := say()), save=[Text(text[:14] + text[21:])], reads=straddled)
    thought, text = Thinking(say()), say()
    turn(thought, Text(text), save=[thought, Text(text[7:])], mixed=True)
    turn(Thinking(a := say()), Text(b := say()), save=[Text(a + b)])
    for bug in (str.strip, lambda delta: delta if delta.strip() else ""):
        text = "Twice: twice: twice: " + " " * 14 + say()
        turn(Text(text), save=[Text("".join(map(bug, in_sevens(text))))])
    turn(Text(text := "so so, " * 3 + say()), save=[Text(text[14:])])
    turn(Text(text := say()), save=[Text(text.replace("東", "\ufffd\ufffd"))])
    call = tool_call(id="call_emptied", command=say())
    turn(call, save=[replace(call, arguments={})])
    call = tool_call(id="call_rounded", command=say(), order=2**63 + 1025)
    turn(call, save=[replace(call, arguments=call.arguments | {"order": 9223372036854778000})])
    a, b = (tool_call(id=f"call_merged_{n}", command=say()) for n in (1, 2))
    turn(a, b, send=[ToolCall(a.id, a.name, None, a.raw + b.raw)])
    turn(tool_call(id="call_relabelled", command=say()))
    run.history[-2]["tool_calls"][0]["id"] = "call_0"
    turn(Text(say()), save=None)
    turn(Text("Still here."))
    turn(Text(say()), save=None, reads=lambda frames: frames[:-4], ending="client closed")
    return run


def signed_bugs(say, key):
    run = Run(Path("run"), ANTHROPIC)
    for bug in (
        lambda a, first, b, second: [a, first, b],
        lambda a, first, b, second: [a, first, b, replace(second, data=second.data[:30])],
        lambda a, first, b, second: [a, second, b, first],
        lambda a, first, b, second: [Thinking(a.text + b.text), second],
        lambda a, first, b, second: [a, first],
    ):
        number = len(run.exchanges)
        first, second = (Opaque(f"c2lnbmVk{number}{n}" * 6, signature=True) for n in (1, 2))
        parts, answer = (Thinking(say()), first, Thinking(say()), second), Text(say())
        run.ask(f"Question {number}: is {key} ours?")
        run.reply(*parts, answer, save=[*bug(*parts), answer], split=in_sevens)
    return run


def unsent_keys(say, key):
    """A run whose files hold the key, whole, glued or cut, though no request's body does."""
    run = Run(Path("run"))
    for number, form in enumerate([key, f"value{key}follows", key[:24], f'"{key[-30:]}"']):
        harmless = f"These are the settings of service {number}, as they stand in its folder. "
        run.ask(f"{harmless}Use {form} there.", sent=harmless)
        run.reply(tool_call(id=f"call_{number}", path=f"settings {number}"))
        run.result(f"{harmless * 2}\n{form}\nThat is all.", sent=harmless * 2)
        run.reply(Text(f"I read {number} files."), save=[Text(f"I read {form} files.")])
    thought = Thinking("There is nothing more to read.")
    saved = [Thinking(f"{thought.text}\n{key}"), call := tool_call(id="call_last", path="the end")]
    run.ask(f"{key} is next. Go on.", sent="is next. Go on.").reply(
        thought, call, save=saved, send=[Thinking("There is"), call]
    )
    return run.reply(Text("That was the last."))


def verdicts(capture, run):
    audit = wirewitness.audit(capture, run.transcript())
    places = {(each.call, each.part, each.where) for each in audit.losses}
    return places, {cause for each in audit.losses for cause in (each.cause, *each.other_causes)}


@pytest.mark.parametrize("kind", KEYS)
def test_every_known_cause_is_found_and_shows_no_key(kind, case, monkeypatch):
    seed, place, _ = case
    prefix, alphabet = KEYS[kind]
    chance, named = random.Random(seed), set()
    key = prefix + "".join(chance.choices(alphabet, k=48))
    for bugs in (chat_bugs, signed_bugs, unsent_keys):
        folder = Path(bugs.__name__).absolute()
        (folder / "out").mkdir(parents=True)
        with monkeypatch.context() as patch:
            patch.chdir(folder)
            run = bugs(lambda: sentence(chance, key, place) + " 東\u2028 café", key)
            store(run, "plain", ())
            with monkeypatch.context() as recording:
                if kind == "in the environment":
                    recording.setenv("AWS_SECRET_ACCESS_KEY", key)
                store(run, "capture", (("x-api-key", key),) if kind == "in a header" else ())
            places, causes = verdicts("plain", run)
            named |= causes
            assert places
            assert verdicts("capture", run)[0] == places
            assert not leaks(key, outputs(str(run.transcript())))
    assert named >= set(NAMES)


@pytest.mark.parametrize("text", ["{}", "It is {}", "{}, I think.", "a {}-{} b", "<a>{}</a>"])
def test_a_loss_wholly_inside_a_key_is_seen_without_the_key(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    key = "q7Zk-2mW9xT4vLp8Rb3N-c6Yh1Jd5Fs0Ga"
    other = ("x-other-key", "Xy12-ab34-Zq")
    copies = {key: "intact", key[:-1]: "loss", key[3:]: "loss", key[:9] + key[16:]: "loss"}
    for number, (copy, verdict) in enumerate(copies.items()):
        run = Run(Path(f"run{number}")).ask(f"Is it {other[1]}?").reply(Text("No, not that."))
        run.ask("Then what?").reply(
            Text(text.format(key, key)), save=[Text(text.format(copy, key))]
        )
        store(run, f"capture{number}", (("x-api-key", key), other))
        audit = wirewitness.audit(f"capture{number}", run.transcript())
        assert audit.verdict == verdict
        assert all(each.evidence.kept != each.evidence.wire for each in audit.losses)
        assert not leaks(key, [("findings", repr(audit.findings))])


@pytest.mark.parametrize("wrapper", ["{}", "<a>{}</a>"])
def test_keys_that_hold_what_follows_them_accuse_no_faithful_agent(wrapper, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chance, letters = random.Random(wrapper), "aB3dE9:/-,\\"
    for number in range(15):
        keys = ["k7" + "".join(chance.choices(letters, k=size)) + "Z" for size in (10, 21, 40)]
        words = [chance.choice(keys) + chance.choice([*":/-, ", ""]) for _ in range(4)]
        text, run = "".join(words) + " will do.", Run(Path(f"run{number}"))
        run.ask(f"Is it {keys[0]}?").reply(Text(text), save=[Text(wrapper.format(text))])
        store(run, f"capture{number}", tuple(("x-api-key", key) for key in keys))
        audit = wirewitness.audit(f"capture{number}", run.transcript())
        assert audit.verdict == "intact", audit.losses
        assert not leaks(keys[2].replace("\\", ""), [("findings", repr(audit.findings))])
