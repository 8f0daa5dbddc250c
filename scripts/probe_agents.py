"""Probe the real agents and gateways, and print the figures of docs/scorecard.md.

    python scripts/install_agents.py
    python -m scripts.probe_agents                    # all that are installed
    python -m scripts.probe_agents --out cards codex  # one, keeping its captures

Each runs in an empty folder, with no configuration but what stands here. With root on Linux it
has no network but loopback. A run whose result is already in --out is not repeated. The status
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
from tests.agents.recipes import write_files
from tests.support import ROOT, wirewitness
from wirewitness.basics import jsonio

READ_FILE = "def read_file(path: str, offset: int = 0): return open(path).read()[offset:]"
SHIPIT = "tests/agents/shipit_client.py"

LITELLM = "litellm --config litellm.yaml --host 127.0.0.1 --port 4000"
COPILOT = (
    "env COPILOT_OFFLINE=true COPILOT_PROVIDER_TYPE=anthropic COPILOT_MODEL=claude-sonnet-4-6"
    " COPILOT_PROVIDER_BASE_URL=https://api.anthropic.com COPILOT_PROVIDER_API_KEY=made-up"
)

# Each agent is set to ask for thinking. Continue never asks, but Sonnet 5 thinks unasked.
_SONNET = {"name": "Sonnet", "provider": "anthropic", "model": "claude-sonnet-5"}
_MODELS = {
    "claude": {"model": "anthropic/claude-sonnet-4-5"},
    "chat": {
        "model": "hosted_vllm/qwen3",
        "api_base": "https://provider.test/v1",
        "use_chat_completions_api": True,
    },
}
_DEEPSEEK = {
    "name": "deepseek",
    "api_base_url": "https://api.deepseek.com/chat/completions",
    "api_key": "made-up",
    "models": ["deepseek-reasoner"],
    "transformer": {"use": ["deepseek"]},
}
# A gateway gets every shape of its provider's dialect. The scorecard counts these checks as
# skipped, since the host that the gateway is set up for never sends them.
NOT_FROM_VLLM = (
    "reasoning-text reasoning-details reasoning-summary thinking-blocks interleaved signature"
    " encrypted-reasoning refusal earlier-thinking"
)
NOT_FROM_DEEPSEEK = f"{NOT_FROM_VLLM} reasoning think-tags mixed-delta stream-error"
FILES = {
    "litellm.yaml": {
        "model_list": [
            {"model_name": name, "litellm_params": model} for name, model in _MODELS.items()
        ]
    },
    ".claude-code-router/config.json": {
        "Providers": [_DEEPSEEK],
        "Router": {"default": "deepseek,deepseek-reasoner"},
    },
    "crush.json": {
        "models": {
            "large": {"provider": "anthropic", "model": "claude-sonnet-4-5-20250929", "think": True}
        }
    },
    ".hermes/config.yaml": {"agent": {"reasoning_effort": "high"}},
    "cn.yaml": {
        "name": "probe",
        "version": "1",
        "schema": "v1",
        "models": [_SONNET | {"apiKey": "made-up", "roles": ["chat"]}],
    },
}


class Run(NamedTuple):
    program: str  # The name under which it is installed.
    command: str
    options: str = ""  # Those of the probe.
    unsent: str = ""  # The names of the checks that do not count.


def through(port: int, path: str, model: str) -> str:
    return f"--gateway http://127.0.0.1:{port}/v1/{path} --model {model}"


RUNS = {
    "pi": Run("pi-1", "pi -p hi"),
    "claude-code": Run("claude-code", "claude --thinking-display summarized -p hi"),
    "codex": Run(
        "codex",
        "codex exec --skip-git-repo-check -m gpt-5.5 -c model_reasoning_summary=detailed hi",
    ),
    "gemini-cli": Run("gemini-cli", "gemini --skip-trust -p hi"),
    "qwen-code": Run(
        "qwen-code",
        "env OPENAI_BASE_URL=https://api.deepseek.com qwen --auth-type openai -m deepseek-reasoner"
        " -p hi",
    ),
    "llm": Run("llm", f"llm --functions '{READ_FILE}' hi"),
    "shipit-agent": Run("shipit-agent", f"python {SHIPIT} https://api.z.ai/api/paas/v4 hi"),
    "opencode": Run("opencode", "opencode run --variant high -m anthropic/claude-sonnet-4-6 hi"),
    "hermes": Run(
        "hermes",
        "hermes chat --provider openrouter --model anthropic/claude-sonnet-4.5 -t file -q hi",
        "--copy .hermes",
    ),
    "copilot-cli": Run("copilot-cli", f"{COPILOT} copilot --allow-all-tools -p hi"),
    "cline": Run(
        "cline",
        "cline -P anthropic -k made-up -m claude-sonnet-4-6 --thinking high --auto-approve true"
        " 'say hi'",
    ),
    "kilo": Run("kilo", "kilo run --variant high -m anthropic/claude-sonnet-4-6 hi"),
    "continue": Run("continue", "cn --config ./cn.yaml -p hi"),
    "crush": Run(
        "crush",
        "env CRUSH_DISABLE_PROVIDER_AUTO_UPDATE=1 crush run -q hi",
    ),
    "aider": Run(
        "aider",
        "aider --model deepseek/deepseek-reasoner --no-git --yes-always --no-check-update"
        " --no-analytics --no-pretty -m hi",
    ),
    "openclaw": Run(
        "openclaw",
        "openclaw agent --local --session-id s1 --model anthropic/claude-sonnet-4-6 -m hi",
    ),
    "litellm-anthropic-to-chat": Run(
        "litellm", LITELLM, through(4000, "messages", "chat"), NOT_FROM_VLLM
    ),
    "litellm-chat-to-anthropic": Run(
        "litellm", LITELLM, through(4000, "chat/completions", "claude")
    ),
    "litellm-responses-to-chat": Run(
        "litellm", LITELLM, through(4000, "responses", "chat"), NOT_FROM_VLLM
    ),
    "claude-code-router": Run(
        "claude-code-router",
        "ccr start",
        f"{through(3456, 'messages', 'claude-sonnet-4-5')} --copy .claude-code-router",
        NOT_FROM_DEEPSEEK,
    ),
}


def probe(run: Run, folder: Path, *options: str) -> dict:
    """The scorecard, as `probe --json` prints it."""
    card = folder / "scorecard.json"
    if not card.exists():
        words = [str(ROOT / word) if word == SHIPIT else word for word in shlex.split(run.command)]
        name = next(word for word in words if word != "env" and "=" not in word)
        programs = Path(real.program(run.program, name)).parent
        with tempfile.TemporaryDirectory() as home, real.loopback_only():
            write_files(Path(home, "project"), FILES)
            path = os.pathsep.join([str(programs), search_path(os.environ["PATH"])])
            # The probe puts its own made-up key in this variable, and sends that to the gateway.
            env = {"HOME": home, "PATH": path, "LANG": "C.UTF-8", "LITELLM_MASTER_KEY": "any"}
            usual = ["--json", "--jobs", 1, "--timeout", 280, "--out", folder]
            arguments = [*usual, *shlex.split(run.options), *options, "--", *words]
            done = wirewitness("probe", *arguments, cwd=Path(home, "project"), env=env)
        if not done.stdout:
            sys.exit(done.stderr)
        card.write_text(done.stdout, encoding="utf-8")
    return jsonio.loads(card.read_bytes())


def row(label: str, card: dict) -> str:
    run = RUNS[label]
    version = re.split("@|==", PACKAGES[run.program][0])[-1]
    counted = [each for each in card["checks"] if each["name"] not in run.unsent.split()]
    judged = {each["name"]: each["result"] for each in counted if each["result"] != "skipped"}
    bugs = []
    for bug in card["bugs"]:
        names = ", ".join(f"`{name}`" for name in bug["checks"] if name in judged)
        if names:
            bugs.append(f"{bug['part'] or 'crash'}: {names}")
    cells = [
        f"{label} {version}",
        card["host"] or card["dialect"],
        f"{list(judged.values()).count('pass')} of {len(judged)}",
        len(card["checks"]) - len(judged),
        "; ".join(bugs),
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("labels", nargs="*", metavar="NAME", help=", ".join(RUNS))
    parser.add_argument("--out", type=Path, help="a folder in which to keep the captures")
    arguments = parser.parse_args()
    names = arguments.labels or [label for label, run in RUNS.items() if is_installed(run.program)]
    if unknown := set(names) - {*RUNS, *(run.program for run in RUNS.values())}:
        parser.error(f"there is no run or program called {min(unknown)}")
    labels = [
        label for name in names for label, run in RUNS.items() if name in (label, run.program)
    ]
    missing = {RUNS[label].program for label in labels if not is_installed(RUNS[label].program)}
    if missing or not labels:
        parser.error(f"install them first: python scripts/install_agents.py {' '.join(missing)}")
    print("| Program | Provider | Passed | Skipped | Bugs |")
    print("|---|---|---|---|---|")
    judged = []
    with tempfile.TemporaryDirectory() as scratch:
        for label in dict.fromkeys(labels):
            card = probe(RUNS[label], Path(arguments.out or scratch).resolve() / label)
            judged.append(any(check["result"] != "skipped" for check in card["checks"]))
            print(row(label, card), flush=True)
    sys.exit(0 if all(judged) else 1)


if __name__ == "__main__":
    main()
