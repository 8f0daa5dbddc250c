"""Real agents under `wirewitness run`, against a local provider over TLS."""

import base64
import json
import subprocess
from pathlib import Path

import pytest

from tests.agents import real
from tests.agents.samples import read_one
from tests.support import wirewitness
from wirewitness.capture import open_capture
from wirewitness.model import Reply, Text
from wirewitness.playback import Provider


def losses(audit):
    found = (f for f in audit["findings"] if f["severity"] == "loss")
    return {(f["call"], f["part"], f["where"], f["cause"]) for f in found}


@pytest.mark.parametrize(
    ("name", "agent"), [("pi", "pi"), ("pi-1", "pi"), ("shipit-agent", "shipit-agent")]
)
def test_an_agent_that_keeps_everything_is_intact(tmp_path, name, agent):
    result = real.run(name, tmp_path)
    assert result.status == 0, result.stderr
    printed = json.loads(wirewitness("audit", "--json", result.capture, result.events).stdout)
    for audit in (result.audit, printed):
        assert (audit["verdict"], audit["agent"], audit["calls"]) == ("intact", agent, 2)


def test_a_framework_that_we_have_no_reader_for_needs_no_flags(tmp_path):
    result = real.run("langgraph", tmp_path)
    assert (result.status, result.audit["verdict"]) == (0, "intact"), result.stderr
    found = open_capture(result.capture).about.transcripts
    assert list(map(Path, found)) == [result.setup.cwd / "checkpoints.db"]


def test_llm_drops_reasoning_content(tmp_path):
    result = real.run("llm", tmp_path)
    assert (result.status, result.audit["verdict"]) == (0, "loss"), result.stderr
    assert losses(result.audit) == {(call, "thinking", "disk", "field-ignored") for call in (1, 2)}


def test_a_second_copy_of_the_agent_is_not_taken(tmp_path):
    """It runs in the same home and project, from start to end, while the first awaits a reply."""

    def script(read):
        def answer(request):
            if request.number == 1:
                with Provider(lambda _: Reply((Text("Another conversation."),))) as other:
                    twin = real.prepare("pi", tmp_path, other.url)
                    where = {"env": twin.env, "cwd": twin.cwd, "stdin": subprocess.DEVNULL}
                    subprocess.run(twin.command, capture_output=True, check=True, **where)
            return real.tool_loop(read)(request)

        return answer

    result = real.run("pi", tmp_path, script)
    saved = {path: path.read_text() for path in result.setup.home.rglob("*.jsonl")}
    ours = [path for path, content in saved.items() if "Another conversation." not in content]
    assert (len(saved), len(ours), result.audit["verdict"]) == (2, 1, "intact")
    assert list(map(Path, open_capture(result.capture).about.transcripts)) == ours


def test_llm_keeps_a_fragment_and_a_piped_image_in_tables_of_their_own(tmp_path):
    gif = b"GIF89a\1\0\1\0\0\0\0;"
    with real.loopback_only(), Provider(lambda _: Reply((Text("One dot."),))) as provider:
        setup = real.prepare("llm", tmp_path, provider.url)
        models = setup.home / ".llm" / "extra-openai-models.yaml"
        models.write_text(json.dumps([json.loads(models.read_text())[0] | {"vision": True}]))
        command = [setup.command[0], "-m", "local", "-f", "menu.txt", "-a", "-", "What is it?"]
        subprocess.run(command, input=gif, cwd=setup.cwd, env=setup.env, check=True)
    [question, _] = read_one(setup.home / ".llm" / "logs.db").turns
    words, image = question.parts
    assert words.text == f"{real.MENU}\nWhat is it?"
    assert (base64.b64decode(image.data), image.media_type) == (gif, "image/gif")
