"""A probed program gets variables that lead to no secret and to none of the user's history."""

import os
import re
import site
from pathlib import Path

from wirewitness import agents, providers
from wirewitness.probe.target import Target
from wirewitness.secrets import by_pattern, signs
from wirewitness.secrets.masks import MASK

KEY = "made-up-key-0000000000000000"

_SETTINGS = {
    # AWS's SDKs would ask the machine's metadata service for credentials, and go round the proxy.
    "AWS_EC2_METADATA_DISABLED": "true",
    # `uv run` would point the user's own virtual environment at our copy of the project.
    "UV_NO_SYNC": "1",
}
# From a key in one of these, agents conclude that the user wants this provider or a subscription.
_STEERING_KEYS = {"ANTHROPIC_AUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "HF_TOKEN"}
_AWS_CONFIG = f"""[default]
region = us-east-1
aws_access_key_id = {KEY}
aws_secret_access_key = {KEY}
"""

# What moves any program's files out of the home, or leads to a store of credentials.
_OVERRIDES = re.compile(
    r"XDG_.*|.*_HOME|.*_(CONFIG|DATA|STATE|SESSION|RUNTIME|AGENT|USER)_(DIR|FILE|PATH)"
    r"|.*_CREDENTIALS(_FILE)?|.*_(TOKEN|KEY)_FILE|AWS_(DEFAULT_)?PROFILE|AWS_CONTAINER_.*"
    r"|CLOUDSDK_CONFIG|KUBECONFIG|NETRC|ALL_PROXY|GIT_(DIR|WORK_TREE|INDEX_FILE)|(OLD)?PWD|INIT_CWD"
    r"|(LOCAL)?APPDATA|HOMEDRIVE|HOMEPATH|.*_HEADERS|SSH_AUTH_SOCK|DBUS_SESSION_BUS_ADDRESS",
    re.IGNORECASE,
)
_SECRET_WORD = re.compile(r"(^|_)(API_?KEYS?|SECRETS?|PASSWORD)(_|$)", re.IGNORECASE)
# Programs installed below the real home need these to start; with each, its usual folder there.
_TOOLCHAINS = {
    "ASDF_DATA_DIR": ".asdf",
    "BUN_INSTALL": ".bun",
    "CARGO_HOME": ".cargo",
    "JAVA_HOME": None,
    "MISE_CONFIG_DIR": ".config/mise",
    "MISE_DATA_DIR": ".local/share/mise",
    "PNPM_HOME": None,
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "RUSTUP_HOME": ".rustup",
    "UV_CACHE_DIR": ".cache/uv",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "UV_TOOL_DIR": ".local/share/uv/tools",
    "VOLTA_HOME": ".volta",
    "npm_config_cache": ".npm",
}
# The variables that point into the home, and where.
_PLACES = {"HOME": "", "USERPROFILE": "", "TMPDIR": "tmp", "TEMP": "tmp", "TMP": "tmp"}
if os.name == "nt":
    _PLACES |= {"APPDATA": "AppData/Roaming", "LOCALAPPDATA": "AppData/Local"}


def make_home(home: Path) -> None:
    """Make a new home, with the folders that its variables name and made-up AWS credentials."""
    for place in (*_PLACES.values(), ".aws"):
        (home / place).mkdir(parents=True, exist_ok=True)
    (home / ".aws" / "config").write_text(_AWS_CONFIG)


def environment(target: Target, home: Path) -> dict[str, str]:
    known = agents.all_agents()
    moving = {name for agent in known for name in agent.home_variables}
    inherited = {
        name: _without_secrets(name, value)
        for name, value in target.env.items()
        if name in _TOOLCHAINS or not (name in moving or _OVERRIDES.fullmatch(name))
    }
    key_names = providers.KEY_VARIABLES.union(target.profile.key_variables) - _STEERING_KEYS
    keys = dict.fromkeys(key_names, KEY)
    places = {name: str(home / place) for name, place in _PLACES.items()}
    return _toolchains(target) | inherited | keys | _SETTINGS | places


def _without_secrets(name: str, value: str) -> str:
    secret = signs.is_secret_header(name) or _SECRET_WORD.search(name)
    if secret and value.lower() not in ("", "0", "1", "false", "true"):
        return KEY
    return by_pattern.mask_text(by_pattern.mask_url(value))[0].replace(MASK, KEY)


def _toolchains(target: Target) -> dict[str, str]:
    usual = {name: target.home / place for name, place in _TOOLCHAINS.items() if place}
    user_base = site.getuserbase().replace(str(Path.home()), str(target.home), 1)
    folders = usual | {"PYTHONUSERBASE": Path(user_base)}
    return {name: str(folder) for name, folder in folders.items() if folder.is_dir()}
