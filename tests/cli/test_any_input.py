"""Whatever is wrong inside a file, a command gives a result or one line, never a traceback."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.captures import har, har_entry
from tests.support import DIALECTS, ROOT, cli
from wirewitness import Reply, Text, Thinking, ToolCall, dialects
from wirewitness.dialects import Style

REPLY = Reply((Thinking("Look it up."), Text("One moment."), ToolCall("c1", "read", {"path": "a"})))
JUNK = 'null true -1 1e999 "" "\\ud800" "\\u001b[2J" [] {} [null] [[]] {"type":[]}'
SPEC = (ROOT / "examples" / "context.toml").read_text("utf-8")
TOML_JUNK = 'true -1 inf 2027-01-01 "" "{x}" "\\u0000" [] {} [[]] [{}] {file=1} {file="\\u0000"}'


def edits(junk):
    edit = st.tuples(st.integers(0, 10_000), st.sampled_from(junk.split()))
    return st.lists(edit, min_size=1, max_size=3)


def spoilt(text, changes):
    """Put junk in place of values, wherever `text` holds JSON."""
    decoder = json.JSONDecoder()
    for choice, junk in changes:
        starts = [at + 2 for at in range(len(text)) if text.startswith('":', at)]
        at = starts[choice % len(starts)]
        at += text[at] == " "
        try:
            text = text[:at] + junk + text[decoder.raw_decode(text, at)[1] :]
        except ValueError:
            text = text[:at] + junk
    return text


def assert_civil(*arguments):
    result = cli(*arguments)
    assert "Traceback" not in result.stderr
    assert result.exit_code in (0, 1, 3) or result.stderr.splitlines()[-1].startswith("Error: ")


@pytest.mark.parametrize("name", [name for name in DIALECTS if not name.startswith("bedrock")])
@settings(max_examples=12)
@given(asked=edits(JUNK), answered=edits(JUNK), saved=edits(JUNK))
def test_spoilt_bodies_and_transcripts(tmp_path_factory, name, asked, answered, saved):
    dialect, folder = dialects.named(name), tmp_path_factory.mktemp("spoilt")
    path, body = dialect.request("m", "What is in a?", stream=True)
    stream = b"".join(dialect.encode(REPLY, Style(True, str.split)).frames).decode()
    url, sent = f"https://example.test{path}", json.dumps(body)
    good = har_entry(url, sent.encode(), stream)
    bad = har_entry(url, spoilt(sent, asked).encode(), spoilt(stream, answered))
    wire, log = har(folder / "wire.har", bad, good), folder / "log.jsonl"
    log.write_text(spoilt(json.dumps({"role": "assistant", "content": "One moment."}), saved))
    assert_civil("audit", wire, log)
    assert_civil("show", f"{wire}:1")
    assert_civil("stats", wire)
    assert_civil("diff", f"{wire}:1", f"{wire}:2")
    assert_civil("export", wire, "-o", folder / "page.html")


@settings(max_examples=150)
@given(changes=edits(TOML_JUNK))
def test_spoilt_specs(tmp_path_factory, changes):
    lines = SPEC.replace('"agent/', f'"{ROOT.as_posix()}/examples/agent/').split("\n")
    settable = [at for at, line in enumerate(lines) if " = " in line]
    for choice, junk in changes:
        at = settable[choice % len(settable)]
        lines[at] = f"{lines[at].partition(' = ')[0]} = {junk}"
    (spec := tmp_path_factory.mktemp("spec") / "spec.toml").write_text("\n".join(lines), "utf-8")
    assert_civil("experiment", spec, "--dry-run")
