"""Real clients against SmolLM3-3B behind Ollama 0.24. record.py made these recordings."""

import json
import shutil

import pytest

from tests.real_model.record import RECORDINGS
from tests.support import ROOT, cli
from wirewitness.capture import open_capture
from wirewitness.model import thinking_of

# Each recording's dialect, and the notes that it earns.
EXPECTED = {
    "sdk-chat": ("openai-chat", {"setting-ignored"}),  # Ollama ignores max_completion_tokens.
    "sdk-messages": ("anthropic", set()),
    "sdk-responses": ("openai-responses", set()),
    "sdk-ollama": ("ollama", set()),
    "sdk-overfill": ("ollama", {"prompt-cut", "token-limit"}),
}


def audit(folder):
    report = json.loads(cli("audit", folder, "--json").stdout)
    return report["verdict"], report["findings"]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_faithful_client_is_intact_and_the_servers_faults_are_notes(name):
    dialect, notes = EXPECTED[name]
    verdict, findings = audit(RECORDINGS / name)
    assert (verdict, {it["cause"] for it in findings} - {None}) == ("intact", notes)
    for call in open_capture(RECORDINGS / name):
        assert (call.dialect.name, call.outcome) == (dialect, "complete")
        assert "unknown" not in {part.kind for part in call.reply.parts}


@pytest.mark.parametrize("name", [name for name in EXPECTED if name != "sdk-overfill"])
def test_real_thinking_that_is_saved_without_its_end_is_a_loss(name, tmp_path):
    folder = shutil.copytree(RECORDINGS / name, tmp_path / name)
    thinking = thinking_of(open_capture(folder).call(1).reply.parts).strip()
    saved = (folder / "transcript.jsonl").read_text(encoding="utf-8")
    cut = saved.replace(json.dumps(thinking)[1:-1], json.dumps(thinking[:60])[1:-1], 1)
    assert cut != saved
    (folder / "transcript.jsonl").write_text(cut, encoding="utf-8")
    verdict, findings = audit(folder)
    losses = [(it["call"], it["part"], it["where"]) for it in findings if it["severity"] == "loss"]
    assert (verdict, losses) == ("loss", [(1, "thinking", "disk")])


def test_llm_loses_the_thinking_that_ollama_sends():
    verdict, (finding,) = audit(ROOT / "captures/llm-ollama")
    assert (verdict, finding["part"], finding["cause"]) == ("loss", "thinking", "field-ignored")
