"""How to run each real agent, unattended, against a provider at a URL of ours."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path

KEY = "made-up-key-0000"
READ_FILE = "def read_file(path: str) -> str:\n    'Read a file.'\n    return open(path).read()"


@dataclass
class Recipe:
    command: list[str]  # The prompt is added at the end.
    read: tuple[str, dict]  # The tool call that reads menu.txt.
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, object] = field(default_factory=dict)  # Below the home; JSON unless text.


def pi(url, cwd):
    model = {"id": "glm-5.1", "reasoning": True}
    local = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": KEY, "models": [model]}
    return Recipe(
        ["pi", "--mode", "json", "--provider", "local", "--model", "glm-5.1", "-p"],
        ("read", {"path": "menu.txt"}),
        {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
        {".pi/agent/models.json": {"providers": {"local": local}}},
    )


def claude_code(url, cwd):
    quiet = ["DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "DISABLE_ERROR_REPORTING"]
    options = "--model claude-sonnet-4-5 --tools Read --output-format stream-json --verbose -p"
    return Recipe(
        ["claude", *options.split()],
        ("Read", {"file_path": f"{cwd}/menu.txt"}),
        dict.fromkeys([*quiet, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"], "1")
        | {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": url},
    )


def codex(url, cwd):
    config = f"""
        model = "gpt-5.5"
        model_reasoning_summary = "detailed"
        openai_base_url = "{url}/v1"
        sandbox_mode = "read-only"
        check_for_update_on_startup = false
        web_search = "disabled"
        analytics.enabled = false
        [features]
        plugins = false
        apps = false
        goals = false
        image_generation = false
        daemon_auto_start = false
    """
    return Recipe(
        ["codex", "exec", "--skip-git-repo-check", "--json"],
        ("exec_command", {"cmd": "cat menu.txt", "login": False}),
        {"CODEX_API_KEY": KEY},
        {".codex/config.toml": config},
    )


def _unobserved():
    return {
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }


def gemini_cli(url, cwd):
    settings = _unobserved() | {"security": {"auth": {"selectedType": "gemini-api-key"}}}
    return Recipe(
        ["gemini", "--skip-trust", "-o", "stream-json", "-m", "gemini-3-flash-preview", "-p"],
        ("read_file", {"file_path": "menu.txt"}),
        {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url},
        {".gemini/settings.json": settings},
    )


def qwen_code(url, cwd):
    return Recipe(
        ["qwen", "--auth-type", "openai", "-o", "stream-json", "-p"],
        ("read_file", {"file_path": f"{cwd}/menu.txt"}),
        {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{url}/v1", "OPENAI_MODEL": "qwen3-coder-plus"},
        {".qwen/settings.json": _unobserved()},
    )


def opencode(url, cwd):
    off = ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"]
    config = {"autoupdate": False, "share": "disabled", "snapshot": False, "permission": "allow"}
    config["provider"] = {"anthropic": {"options": {"baseURL": f"{url}/v1"}}}
    options = "run --pure --format json --thinking -m anthropic/claude-sonnet-4-6 --variant high"
    return Recipe(
        ["opencode", *options.split()],
        ("read", {"filePath": "menu.txt"}),
        {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"ANTHROPIC_API_KEY": KEY},
        {".config/opencode/opencode.json": config},
    )


def hermes(url, cwd):
    model = {"default": "glm-5.1", "provider": "custom", "base_url": f"{url}/v1", "api_key": KEY}
    config = {
        "model": model | {"context_length": 200_000},
        "model_catalog": {"enabled": False},
        "security": {"tirith_enabled": False, "allow_lazy_installs": False},
    }
    checked = {"ts": time.time(), "behind": 0, "rev": None, "ver": "0.19.0"}
    return Recipe(
        ["hermes", "chat", "-Q", "-t", "file", "-q"],
        ("read_file", {"path": "menu.txt"}),
        files={".hermes/config.yaml": config, ".hermes/.update_check": checked},
    )


def llm(url, cwd):
    model = {"model_id": "local", "model_name": "glm-5.1", "api_base": f"{url}/v1"}
    return Recipe(
        ["llm", "-m", "local", "--functions", READ_FILE],
        ("read_file", {"path": "menu.txt"}),
        {"LLM_USER_PATH": str(cwd.parent / "llm")},
        {"llm/extra-openai-models.yaml": [model | {"supports_tools": True}]},
    )


def shipit_agent(url, cwd):
    return Recipe(
        ["python", str(Path(__file__).with_name("shipit_client.py")), f"{url}/v1"],
        ("read_file", {"path": "menu.txt"}),
        {"OPENAI_API_KEY": KEY},
    )


# By the names under which they are installed.
RECIPES = {
    "pi": pi,
    "pi-1": pi,
    "claude-code": claude_code,
    "codex": codex,
    "gemini-cli": gemini_cli,
    "qwen-code": qwen_code,
    "opencode": opencode,
    "hermes": hermes,
    "llm": llm,
    "shipit-agent": shipit_agent,
}


def write_files(home, files):
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(content if isinstance(content, str) else json.dumps(content))
