"""How an agent was started, which decides where it saves."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, takewhile
from pathlib import Path

from wirewitness.basics import files, jsonio
from wirewitness.basics.errors import UserError

# What may stand before the agent's own name: a launcher, an option, a number or a variable.
_PREAMBLE = re.compile(
    r"env|nice|nohup|time|timeout|npx|bunx|npm|pnpm|yarn|dlx|exec|node|bun|uv|uvx|pipx|tool|run"
    r"|python[\d.]*|py|cmd|-.*|[\d.]+[smh]?"
)
_ASSIGNMENT = re.compile(r"\w+=(?!=)")


def _bare(word: str) -> str:
    """A program or package without its folder, scope, version and extension."""
    name = re.split(r"[/\\]", word)[-1].lower()
    return re.sub(r"(@|==|\[).*|\.(exe|cmd|bat|ps1)$", "", name)


def _is_preamble(word: str) -> bool:
    is_option = word.startswith("-") or word.lower() == "/c"  # As in `cmd /c claude`.
    return bool(is_option or _ASSIGNMENT.match(word) or _PREAMBLE.fullmatch(_bare(word)))


def program_of(argv: Sequence[str]) -> str:
    """The program that a command runs, behind launchers such as `npx` and `env`."""
    return next((_bare(word) for word in argv if not _is_preamble(word)), "")


@dataclass(frozen=True, slots=True)
class Invocation:
    """The command, working folder and environment with which an agent was started."""

    command: Sequence[str]
    cwd: Path
    env: Mapping[str, str]

    @property
    def home(self) -> Path:
        """On Windows, Node, Python and Go go by USERPROFILE even where HOME is set."""
        home = self.value("USERPROFILE" if sys.platform == "win32" else "HOME")
        return Path(home or self.value("HOME") or self.value("USERPROFILE") or Path.home())

    def value(self, name: str) -> str | None:
        """A variable's value, which `env NAME=VALUE` in the command may have set."""
        words = takewhile(_is_preamble, self.command)
        assigned = dict(word.split("=", 1) for word in words if "=" in word)
        return assigned.get(name, self.env.get(name))

    def path(self, text: str) -> Path:
        """A path as the agent would read it."""
        return self.home / text[2:] if text[:2] in ("~", "~/", "~\\") else self.cwd / text

    def variable(self, name: str, default: Path) -> Path:
        """The path that a variable names."""
        value = self.value(name)
        return self.path(value) if value else default

    def options(self, *flags: str) -> Iterator[str]:
        """The values of these command-line options."""
        for word, following in pairwise([*self.command, ""]):
            flag, _, value = word.partition("=")
            if flag in flags and (value or following):
                yield value or following

    def paths(self, *flags: str) -> list[Path]:
        return [self.path(value) for value in self.options(*flags)]

    def setting(self, file: Path, *keys: str) -> list[Path]:
        """The path that a JSON settings file has under these keys, if it has one."""
        with suppress(UserError, ValueError, LookupError, TypeError):
            value = jsonio.loads(files.read_text(file))
            for key in keys:
                value = value[key]
            return [self.path(value)]
        return []
