"""The example of docs/testing.md, run by pytest in a project of its own."""

import re
import subprocess
import sys

import pytest

from tests.support import ROOT

AGENT = """
import json
import anthropic

def run(question, log):
    client = anthropic.Anthropic(api_key="made-up")
    tools = [{"name": "read", "input_schema": {"type": "object"}}]
    sent, saved = [{"role": "user", "content": question}], []
    while True:
        reply = client.messages.create(
            model="claude-sonnet-4-6", max_tokens=2048, messages=sent, tools=tools,
            thinking={"type": "enabled", "budget_tokens": 1024},
        )
        blocks = [block.to_dict() for block in reply.content]
        unsigned = [{k: v for k, v in b.items() if k != "signature"} for b in blocks]
        saved.append({"role": "assistant", "content": SAVED})
        if reply.stop_reason != "tool_use":
            return log.write_text("".join(json.dumps(each) + "\\n" for each in saved))
        result = {"type": "tool_result", "tool_use_id": blocks[-1]["id"], "content": "soup 4"}
        sent += [{"role": "assistant", "content": SENT}, {"role": "user", "content": [result]}]
"""
AGENTS = {
    "faithful": ("blocks", "blocks", "1 passed"),
    "drops it from its log": ("unsigned", "blocks", r"(?s)E .*signature.*1 failed"),
    "drops it from its request": ("blocks", "unsigned", r"(?s)E .*signature.*1 failed"),
}


@pytest.mark.parametrize(("saved", "sent", "output"), AGENTS.values(), ids=list(AGENTS))
def test_the_documented_test_fails_when_a_signature_is_dropped(tmp_path, saved, sent, output):
    page = (ROOT / "docs" / "testing.md").read_text(encoding="utf-8")
    (tmp_path / "test_it.py").write_text(re.search(r"(?s)```python\n(.*?)```", page)[1])
    (tmp_path / "my_agent.py").write_text(AGENT.replace("SAVED", saved).replace("SENT", sent))
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert re.search(output, done.stdout), done.stdout


def test_loading_the_plugin_imports_nothing_else():
    code = """
import sys, pytest
before = set(sys.modules)
import wirewitness.pytest_plugin
print(*sorted(set(sys.modules) - before))
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert loaded.split() == [
        "wirewitness",
        "wirewitness.basics",
        "wirewitness.basics.lazy",
        "wirewitness.pytest_plugin",
    ]
