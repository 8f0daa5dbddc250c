"""The newer APIs that have a conversation are probed, each through its official SDK."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from scripts import install_agents
from tests.agents import real
from wirewitness.capture import open_capture
from wirewitness.probe import Target, probe

AGENT = Path(__file__).with_name("sdk_agent.py")
URL, TRANSCRIPT = "https://provider.test", Path("~/chat.jsonl")
AI_SDK_AGENT = """
const fs = require("fs");
const { createGateway, jsonSchema, stepCountIs, streamText } = require(process.argv[1]);
const model = createGateway({ baseURL: process.argv[2], apiKey: "made-up" })("anthropic/claude");
const schema = { type: "object", properties: { path: { type: "string" } }, required: ["path"] };
const execute = ({ path }) => fs.promises.readFile(path, "utf8");
const tools = { read: { inputSchema: jsonSchema(schema), execute } };
const messages = [{ role: "user", content: process.argv.at(-1) }];
const kept = (part) => part.type !== "reasoning" || !process.argv.includes("forgetful");
streamText({ model, tools, messages, stopWhen: stepCountIs(5) }).responseMessages.then((added) => {
  const saved = [...messages, ...added.map((it) => ({ ...it, content: it.content.filter(kept) }))];
  const lines = saved.map((it) => JSON.stringify(it) + "\\n");
  fs.writeFileSync(require("os").homedir() + "/chat.jsonl", lines.join(""));
});
"""
# Each API with a check that sends it thinking, and the field that the thinking is in.
THINKING = [
    ("cohere", "thinking", "thinking"),
    ("cohere", "tool-call", "tool_plan"),
    ("gemini-interactions", "signature", "summary"),
    ("vercel-gateway", "signature", "reasoning"),
]


def command(api):
    if api != "vercel-gateway":
        return [sys.executable, "-I", str(AGENT), api, URL, str(TRANSCRIPT)]
    real.program("vercel-ai")
    node = shutil.which("node", path=install_agents.search_path(os.environ["PATH"]))
    package = install_agents.HOME / "vercel-ai/node_modules/ai"
    return [node, "-e", AI_SDK_AGENT, str(package), f"{URL}/v4/ai"]


@pytest.mark.parametrize(("api", "check", "field"), THINKING)
@pytest.mark.parametrize("faults", [[], ["forgetful"]], ids=["faithful", "forgetful"])
def test_only_an_agent_that_drops_the_thinking_fails(api, check, field, faults, tmp_path):
    target = Target([*command(api), *faults, "hi"], transcripts=[TRANSCRIPT], cwd=tmp_path)
    with real.loopback_only():
        (result,) = probe(target, tmp_path / "out", [check]).results
    lost = {loss.part for loss in result.losses if loss.where == "disk"} - {"opaque"}
    assert (result.outcome, lost) == (("fail", {"thinking"}) if faults else ("pass", set()))
    first, _ = open_capture(result.capture)
    assert (first.dialect.name, first.reply.parts[0].field) == (api, field)
