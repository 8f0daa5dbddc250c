import json
import os
import sys
from collections import Counter

import pytest

from benchmarks import traffic
from tests.captures import exchange, request, stored
from tests.export.helpers import KEY, called, exported, forgetful_run
from tests.support import wirewitness
from wirewitness import export
from wirewitness.basics.errors import UserError
from wirewitness.capture import Call, open_capture
from wirewitness.export import target
from wirewitness.model import Reply, Text, Thinking

ENDINGS = {
    "openai-chat": "sse",
    "ollama": "ndjson",
    "bedrock-converse": "eventstream",
    "openai-responses on a WebSocket": "jsonl",
}


@pytest.fixture
def capture(tmp_path):
    reply = Reply((Thinking(f"It is {KEY} here, and I will think some more."), Text("Done.")))
    return stored(tmp_path / "capture", exchange(), called("anthropic", reply, f"Use\n{KEY}"))


def test_plain_files_are_the_bodies_with_the_ending_of_their_framing(tmp_path):
    reply = Reply((Text("Hello there"),))
    calls = [called(way, reply) for way in ENDINGS]
    calls += [called("ollama", reply, stream=False), exchange([b"<html>"], status=502)]
    capture, out = stored(tmp_path / "capture", *calls), tmp_path / "new" / "calls"
    assert wirewitness("export", capture, "--format", "files", "-o", out).returncode == 0
    for call, ending in zip(open_capture(capture), [*ENDINGS.values(), "json", "txt"], strict=True):
        stem = f"000{call.number}"
        assert (out / f"{stem}.request.json").read_bytes() == call.request_body
        assert (out / f"{stem}.response.{ending}").read_bytes() == call.response_body
        head = json.loads((out / f"{stem}.headers.json").read_bytes())
        assert (head["url"], head["status"]) == (call.url, call.status)
        assert head["response_headers"] == [list(pair) for pair in call.head.response_headers]
    assert len(list(out.iterdir())) == 3 * len(calls)


def test_json_lines_are_those_of_show(capture):
    result = wirewitness("export", capture, "--format", "jsonl", "-o", "-", "--no-mask")
    assert result.stdout == wirewitness("show", capture, "--json").stdout
    assert KEY in result.stdout


def test_one_call_keeps_its_number(capture, tmp_path):
    (out := tmp_path / "empty").mkdir()
    wirewitness("export", f"{capture}:2", "--format", "files", "-o", ".", cwd=out)
    assert [path.name[:4] for path in out.iterdir()] == ["0002"] * 3


@pytest.mark.parametrize("format", export.FORMATS)
def test_every_format_is_private_and_says_what_it_masked(capture, tmp_path, format):
    result = wirewitness("export", capture, "-o", out := tmp_path / f"out.{format}")
    assert (result.returncode, result.stdout) == (0, "")
    assert result.stderr.splitlines()[:2] == [
        f"Exported 2 calls to {out}.",
        "Masked 1 key in call 2: 1 × sk-proj-…",
    ]
    for path in (out, *out.glob("*")):
        assert os.name == "nt" or not path.stat().st_mode & 0o077
        assert path.is_dir() or KEY[8:13].encode() not in path.read_bytes()


def test_the_page_has_the_verdict_and_no_key_from_the_transcript(tmp_path):
    thought = "The user has pasted a credential, so I should tell them where it belongs."
    reply = Reply((Thinking(thought), Text(f"It is {KEY} here, and I will say some more.")))
    capture = stored(tmp_path / "capture", called("anthropic", reply, f"Use\n{KEY}"))
    other = "ghp_" + "A1b2" * 9
    saved = [{"role": "user", "content": f"Use\n{KEY}"}]
    saved += [
        {
            "role": "assistant",
            "thinking": thought,
            "content": f"It is {KEY} here, and I will {other}",
        }
    ]
    (transcript := tmp_path / "saved.json").write_text(json.dumps(saved))
    result = wirewitness("export", capture, "-f", "html", "-o", "-", "--transcript", transcript)
    audit = json.loads(wirewitness("audit", capture, transcript, "--json").stdout)
    assert audit["verdict"] == "loss"
    assert audit["headline"][1:] in result.stdout
    assert "saved.json" in result.stdout
    assert "It is [masked] here, and I will" in result.stdout
    assert not [piece for piece in (KEY[8:13], KEY[-5:], other[4:12]) if piece in result.stdout]


def test_an_export_that_finds_no_transcript_says_so(tmp_path):
    capture = forgetful_run(tmp_path / "run").path
    assert "inconclusive" not in wirewitness("export", capture, "-o", tmp_path / "a.html").stderr
    (capture / "chat.json").unlink()
    said = wirewitness("export", capture, "-o", tmp_path / "b.html").stderr
    assert ("inconclusive" in said, "--transcript" in said) == (True, True)


def test_a_file_is_replaced_only_with_force(capture, tmp_path):
    (out := tmp_path / "out.har").write_text("mine")
    assert wirewitness("export", capture, "-o", out).returncode == 2
    assert out.read_text() == "mine"
    assert wirewitness("export", capture, "-o", out, "--force").returncode == 0
    assert len(open_capture(out)) == 2


MISTAKES = {
    "Choose a format": ["capture", "-o", "out.txt"],
    "Name a file": ["capture", "-f", "har"],
    "Name a folder": ["capture", "-f", "files", "-o", "-"],
    "is not a file": ["capture", "-f", "har", "-o", ".", "--force"],
    "is not an empty folder": ["capture", "-f", "files", "-o", ".", "--force"],
    "belongs to the capture": ["capture", "-f", "har", "-o", "capture/log", "--force"],
    "Cannot write": ["capture", "-o", "capture/log/out.har"],
    "There is no call 3": ["capture:3", "-o", "out.har"],
    "takes a whole capture": ["capture:1", "-o", "out.html"],
    "take --transcript": ["capture", "-o", "out.har", "--transcript", "a"],
    "holds no calls": ["empty", "-o", "out.har"],
}


@pytest.mark.parametrize(("words", "arguments"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_mistake_is_one_line_and_leaves_nothing(capture, tmp_path, words, arguments):
    stored(tmp_path / "empty")
    result = wirewitness("export", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert words in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["capture", "empty"]
    assert len(open_capture(capture)) == 2


def test_an_interrupted_export_leaves_what_was_there(tmp_path):
    def interrupted():
        with target.new_file(out, force=True) as file, target.new_folder(tmp_path / "b") as folder:
            file.write(b"half")
            (folder / "0001").touch()
            raise KeyboardInterrupt

    (out := tmp_path / "out").write_text("mine")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "mine")


@pytest.mark.parametrize(
    ("format", "library", "extra"),
    [("parquet", "pyarrow", "parquet"), ("otlp", "opentelemetry.attributes", "otel")],
)
def test_a_missing_extra_says_what_to_install(monkeypatch, format, library, extra):
    monkeypatch.delitem(sys.modules, f"wirewitness.export.{format}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(UserError, match=rf"pip install '\.\[{extra}\]'"):
        export.load(format)


def test_the_page_decodes_each_reply_once_but_for_the_calls_with_pages(tmp_path, monkeypatch):
    capture = open_capture(traffic.write(tmp_path, 70).capture)
    made, start = Counter(), Call.__init__
    monkeypatch.setattr(
        Call, "__init__", lambda it, n, *rest: made.update([n]) or start(it, n, *rest)
    )
    page = exported(capture, "html")
    assert (made[60], made[70], b'id="call-70"' in page) == (1, 1, True)


@pytest.mark.parametrize("calls", [60, 120], ids=["in this process", "in a second one"])
@pytest.mark.parametrize("format", ["html", "har"])
def test_a_key_that_only_a_late_call_gives_away_is_masked_in_all(tmp_path, calls, format):
    named, in_field = "Wm4Tq8Zr2Kx6Lp9Vd3", "Hb7Ns1Yc5Gf8Jw2Qe6"
    glued = f"x{KEY[8:]} x{named} x{in_field}"
    asked = [called("openai-chat", Reply((Text(glued),)), f"{n} {glued}") for n in range(calls)]
    last = [called("openai-chat", Reply((Text(f"{KEY} DB_PASSWORD={named}"),)))]
    last += [exchange(request=request(extra_headers={"x-api-key": in_field}))]
    page = exported(open_capture(stored(tmp_path, *asked, *last)), format).decode()
    assert f"{calls - 1} x" in page
    assert [it for it in (KEY[8:], named, in_field) if it[2:12] in page] == []
