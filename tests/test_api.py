import subprocess
import sys

import pytest

import wirewitness
from benchmarks import traffic
from tests.captures import exchange, har, har_entry, stored
from tests.support import ROOT, corpus
from wirewitness.capture import locate


def modules_after(code):
    script = f"import sys, wirewitness\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_importing_the_package_imports_only_what_loads_its_names():
    loaded = {name for name in modules_after("") if name.startswith("wirewitness.")}
    assert loaded == {"wirewitness.basics", "wirewitness.basics.lazy"}


def test_reading_and_auditing_need_no_mitmproxy(tmp_path):
    folder, transcripts = map(str, traffic.write(tmp_path, 2))
    file = str(har(tmp_path / "a.har", har_entry()))
    code = (
        f"[call.to_json() for path in {[folder, file]!r} for call in wirewitness.open(path)]\n"
        f"wirewitness.audit({folder!r}, {transcripts!r})"
    )
    assert modules_after(code).isdisjoint({"mitmproxy", "click", "rich"})


def test_every_name_resolves_and_no_other():
    assert all(getattr(wirewitness, name).__name__ == name for name in wirewitness.__all__)
    with pytest.raises(AttributeError):
        _ = wirewitness.opne


def test_the_default_is_the_newest_capture(tmp_path):
    locate.remember(stored(tmp_path, exchange()))
    [call] = wirewitness.open()
    assert wirewitness.thinking_of(call.reply.parts) == "Let me think."
    assert next(wirewitness.watch())["type"] == "call_started"


@pytest.mark.parametrize("dialect", traffic.DIALECTS)
def test_the_benchmarks_traffic_audits_as_intact(tmp_path, dialect):
    capture, transcripts = traffic.write(tmp_path, 4, dialect)
    audit = wirewitness.audit(wirewitness.open(capture), list(transcripts.iterdir()))
    assert (audit.verdict, audit.calls, audit.losses) == ("intact", 4, ())
    assert wirewitness.audit(capture, wire_only=True).verdict == "intact"


def test_the_example_in_the_manual_runs(monkeypatch, capsys):
    example = (ROOT / "docs/python-api.md").read_text().split("```")[1].removeprefix("python")
    monkeypatch.chdir(corpus("agents/llm-deepseek-tool-loop"))
    exec(example, {})
    assert "1 thinking disk" in capsys.readouterr().out


def test_a_loss_is_found_and_can_be_accepted():
    case = corpus("agents/llm-deepseek-tool-loop")
    paths = str(case / "wire.har"), case / "persisted"
    audit = wirewitness.audit(*paths)
    assert {(it.part, it.where) for it in audit.losses} >= {("thinking", "disk")}
    assert wirewitness.audit(*paths, accept=["thinking"]).verdict == "intact"
