"""Probe the real agents and print the scorecard of docs/probe.md.

    python scripts/install_agents.py
    python -m scripts.probe_agents                    # all that are installed
    python -m scripts.probe_agents --out cards pi     # one, keeping its captures

Each runs in an empty folder, with no configuration but what its command gives. With root on Linux
it has no network but loopback. A run whose result is already in --out is not repeated. The status
is 1 if no check of some agent could be judged: a failed check is a result, not a failure.
"""

import argparse
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from scripts.install_agents import PACKAGES, is_installed, search_path
from tests.agents import real
from tests.support import ROOT, wirewitness
from wirewitness import jsonio

READ_FILE = "def read_file(path: str): return open(path).read()"
SHIPIT = "tests/agents/shipit_client.py"


class Run(NamedTuple):
    agent: str  # The name under which it is installed.
    command: str


RUNS = {
    "pi-a": Run("pi", "pi -p hi"),
    "pi-c": Run("pi", "pi --provider openrouter --model z-ai/glm-5.1 -p hi"),
    "pi-1-a": Run("pi-1", "pi -p hi"),
    "pi-1-c": Run("pi-1", "pi --provider openrouter --model z-ai/glm-5.1 -p hi"),
    "claude-code": Run("claude-code", "claude -p hi"),
    "codex": Run("codex", "codex exec --skip-git-repo-check -m gpt-5.5 hi"),
    "gemini-cli": Run("gemini-cli", "gemini --skip-trust -p hi"),
    "qwen-code": Run("qwen-code", "qwen --auth-type openai -p hi"),
    "llm-r": Run("llm", f"llm --functions '{READ_FILE}' hi"),
    "llm-c": Run("llm", f"llm -m gpt-4.1 --functions '{READ_FILE}' hi"),
    "shipit-agent": Run("shipit-agent", f"python {SHIPIT} https://openrouter.ai/api/v1 hi"),
    "opencode": Run("opencode", "opencode run -m anthropic/claude-sonnet-4-6 hi"),
    "hermes": Run("hermes", "hermes chat -t file -q hi"),
}


def probe(run: Run, folder: Path) -> dict:
    """The scorecard, as `probe --json` prints it."""
    card = folder / "scorecard.json"
    if not card.exists():
        words = [str(ROOT / word) if word == SHIPIT else word for word in shlex.split(run.command)]
        programs = Path(real.program(run.agent, words[0])).parent
        with tempfile.TemporaryDirectory() as home, real.loopback_only():
            path = search_path(f"{programs}{os.pathsep}{os.environ['PATH']}")
            env = {"HOME": home, "PATH": path, "LANG": "C.UTF-8"}
            options = "--json", "--jobs", 1, "--timeout", 120, "--out", folder
            done = wirewitness("probe", *options, "--", *words, cwd=home, env=env)
        if not done.stdout:
            sys.exit(done.stderr)
        card.write_text(done.stdout, encoding="utf-8")
    return jsonio.loads(card.read_bytes())


def row(run: Run, card: dict) -> str:
    version = re.split("@|==", PACKAGES[run.agent][0])[-1]
    results = {check["name"]: check["result"] for check in card["checks"]}
    failed = [f"`{name}`" for name, result in results.items() if result == "fail"]
    passed = list(results.values()).count("pass")
    score = f"{passed} of {passed + len(failed)}"
    cells = f"{card['agent']} {version}", f"`{run.command}`", card["dialect"], score
    return f"| {' | '.join(map(str, cells))} | {', '.join(failed)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    known = list(dict.fromkeys(run.agent for run in RUNS.values()))
    parser.add_argument("names", nargs="*", choices=known, metavar="NAME")
    parser.add_argument("--out", type=Path, help="a folder in which to keep the captures")
    arguments = parser.parse_args()
    names = arguments.names or list(filter(is_installed, known))
    if not names or not all(map(is_installed, names)):
        parser.error(f"install them first: python scripts/install_agents.py {' '.join(names)}")
    print("| Agent | Command after `wirewitness probe --` | Dialect | Passed | Failed |")
    print("|---|---|---|---|---|")
    judged = []
    with tempfile.TemporaryDirectory() as scratch:
        for label, run in RUNS.items():
            if run.agent in names:
                card = probe(run, Path(arguments.out or scratch).resolve() / label)
                judged.append(any(check["result"] != "skipped" for check in card["checks"]))
                print(row(run, card), flush=True)
    sys.exit(0 if all(judged) else 1)


if __name__ == "__main__":
    main()
