"""The demo's steps. Every figure in them comes from the captures that they make."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from wirewitness import experiment, launch, replay
from wirewitness.basics.errors import UserError
from wirewitness.capture import locate, open_capture
from wirewitness.demo.model import ScriptedModel
from wirewitness.playback import Provider
from wirewitness.recorder import Settings

TIME_LIMIT = 120


class Story(ExitStack):
    """Runs the demo's steps. The scripted model serves for the length of the `with` block."""

    def __init__(self, out: Path | None) -> None:
        super().__init__()
        self._out = out

    def __enter__(self) -> Self:
        self._provider = self.enter_context(Provider(ScriptedModel(), tls=True))
        return self

    def run(self, name: str) -> launch.Run:
        """Run one of the agents through the proxy, with its transcript inside its capture."""
        out, provider = self._folder(name), self._provider
        transcript = out / "transcript.jsonl"
        command = [sys.executable, "-m", f"wirewitness.demo.{name}", provider.url, transcript.name]
        settings = Settings(out, cwd=out, upstream_ca=provider.ca_file, upstream_proxy="")
        run = launch.run(command, settings, transcripts=[transcript], timeout=TIME_LIMIT, settle=0)
        if run.status:
            last_words = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise UserError(f"The demo's {name} agent failed: {last_words}", " ".join(run.problems))
        locate.remember(out)
        return run

    def ablate(self, capture: Path) -> experiment.Results:
        """Send a capture's first request again, with and without its system prompt and tools."""
        plan = experiment.ablation(replay.recorded(open_capture(capture), 1))
        options = experiment.Options(own_ca=self._provider.ca_file)
        return experiment.run(plan, self._folder("ablate"), options)

    def _folder(self, name: str) -> Path:
        return self._out / name if self._out else locate.new_capture_path(f"demo-{name}")
