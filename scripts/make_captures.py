"""Record the sample captures in captures/ afresh: python -m scripts.make_captures"""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from wirewitness.capture import open_capture
from wirewitness.capture.store import Writer
from wirewitness.demo.story import Story

CAPTURES = Path(__file__).parent.parent / "captures"
SAMPLES = {"chat": "chat-loss", "coder": "coder-intact"}
TRANSCRIPT = "transcript.jsonl"


def publish(source: Path, target: Path) -> None:
    """Copy a capture's calls and transcript, and none of the paths of the machine that made it."""
    capture = open_capture(source)
    command = ("python", *capture.about.command[1:])
    shutil.rmtree(target, ignore_errors=True)
    with Writer(target, replace(capture.about, command=command, cwd=None)) as writer:
        for call in capture:
            writer.add(call.exchange)
    shutil.copy(source / TRANSCRIPT, target)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, Story(Path(folder)) as story:
        for agent, name in SAMPLES.items():
            publish(story.run(agent).capture, CAPTURES / name)
