"""The target is the agent or gateway to probe, with the options that say how to run it."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wirewitness import agents
from wirewitness.agents import Agent
from wirewitness.basics.errors import UserError
from wirewitness.secrets.by_pattern import mask_command, mask_text

TIMEOUT = 60.0


@dataclass(frozen=True, slots=True)
class Target:
    """The fields are the options of `wirewitness probe`."""

    command: Sequence[str]
    transcripts: Sequence[Path] = ()
    copies: Sequence[Path] = ()
    agent: str | None = None
    accept: Sequence[str] = ()
    timeout: float = TIMEOUT
    all_shapes: bool = False
    tool: str | None = None
    final_tool: str | None = None
    resume: str | None = None
    gateway: str | None = None
    model: str | None = None
    headers: Sequence[str] = ()
    cwd: Path = field(default_factory=Path.cwd)
    env: Mapping[str, str] = field(default_factory=os.environ.copy, repr=False)

    @property
    def home(self) -> Path:
        """Return the user's real home."""
        return Path(self.env.get("USERPROFILE" if os.name == "nt" else "HOME") or Path.home())

    @property
    def profile(self) -> Agent:
        """Return the agent's profile, or an empty one."""
        return agents.named(self.agent or "") or agents.of_command(self.command) or Agent()

    @property
    def resume_words(self) -> Sequence[str]:
        """Return what takes the prompt's place in order to go on with the last conversation."""
        try:
            return shlex.split(self.resume) if self.resume else self.profile.resume
        except ValueError as error:
            raise UserError(f"Cannot read --resume: {error}.") from error

    @property
    def named(self) -> list[Path]:
        """Return where the named transcripts are among the user's own files."""
        return [self.absolute(path) for path in self.transcripts]

    def absolute(self, path: Path) -> Path:
        if path.is_relative_to("~"):
            path = self.home / path.relative_to("~")
        return Path(os.path.normpath(self.cwd / path))

    def command_line(self, *options: str) -> str:
        """Return the command that probes it again, with these options too and without any key."""
        words = ["wirewitness", "probe", *options, *self._options(), "--", *self.command]
        return mask_text(shlex.join(mask_command(words)))[0]

    def _options(self) -> Iterator[str]:
        values: dict[str, Sequence[object]] = {
            "--gateway": [self.gateway],
            "--model": [self.model],
            "--header": self.headers,
            "--transcript": self.transcripts,
            "--copy": self.copies,
            "--agent": [self.agent],
            "--tool": [self.tool],
            "--final-tool": [self.final_tool],
            "--resume": [self.resume],
            "--accept": self.accept,
            "--timeout": [f"{self.timeout:g}"] if self.timeout != TIMEOUT else [],
        }
        for option, given in values.items():
            for value in filter(None, given):
                yield from (option, str(value))
        if self.all_shapes:
            yield "--all-shapes"
