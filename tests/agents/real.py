"""Running the real agents: with a fresh home, made-up keys, and no network but loopback."""

import base64
import hashlib
import os
import shutil
import socket
import struct
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import pytest

from scripts import install_agents
from tests.agents.recipes import RECIPES, STOOD_IN_FOR, write_files
from tests.support import wirewitness
from wirewitness import agents, launch
from wirewitness.basics import jsonio
from wirewitness.model import Opaque, Reply, Text, Thinking, ToolCall, ToolResult, Usage
from wirewitness.playback import Provider
from wirewitness.recorder import Settings

PROMPT = "Read menu.txt and tell me what is cheapest."
MENU = "Crème brûlée 6 €\n抹茶ラテ 4 €\n"
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def program(name, command=None):
    """The path of a program that `name` installs; the test skips without it."""
    if not install_agents.is_installed(name):
        pytest.skip(f"{name} is not installed; run: python scripts/install_agents.py {name}")
    places = ("node_modules/.bin", "node_modules/@*/*/bin", "bin", "Scripts")
    folders = [str(each) for place in places for each in (install_agents.HOME / name).glob(place)]
    if command == "node":
        folders = [install_agents.search_path(os.environ["PATH"])]
    return shutil.which(command or name, path=os.pathsep.join(folders))


@dataclass
class Setup:
    command: list[str]  # The prompt is its last word.
    env: dict[str, str]  # The whole environment.
    cwd: Path
    home: Path
    read: tuple[str, dict]  # The name and arguments of a tool call that reads menu.txt.


def prepare(name, folder, url, *, prompt=PROMPT, options=()):
    """Make a home and a project in `folder`, for an agent whose provider is at `url`."""
    home = Path(folder).resolve() / "home"
    cwd = home / "project"
    recipe = RECIPES[name](url, cwd)
    first, *rest = recipe.command
    command = [program(name, first), *map(str, options), *rest, prompt]
    write_files(home, recipe.files | {"project/menu.txt": MENU, "tmp/.keep": ""})
    env = {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ}
    env |= {"HOME": str(home), "USERPROFILE": str(home), "TMPDIR": str(home / "tmp")}
    env |= {"PATH": install_agents.search_path(os.environ["PATH"]), "LANG": "C.UTF-8"}
    return Setup(command, env | recipe.env, cwd, home, recipe.read)


def tool_loop(read):
    """A script: think and call the tool `read`, then think and answer. Side calls get a word."""
    name, arguments = read or (None, None)

    def script(request):
        usage = Usage(input=1000 + request.number, output=50)
        can_read = not read or name in {tool.name for tool in request.prompt.tools}
        if not can_read or _is_side_call(request):
            return Reply((Text("Menu"),), usage=usage)
        if not read or _has_result(request.prompt):
            parts = _thoughtful(request, "4 € is less than 6 €.", Text("The 抹茶ラテ, at 4 € 🍵"))
        else:
            call = ToolCall(f"call_{request.number:04}", name, arguments)
            parts = _thoughtful(request, "The menu is a file.", Text("I'll open it."), call)
        return Reply(parts, usage=usage)

    return script


def _has_result(prompt):
    """Whether a tool has answered since the model last spoke. A reminder may follow the result."""
    latest = takewhile(lambda message: message.role != "assistant", reversed(prompt.messages))
    return any(isinstance(part, ToolResult) for message in latest for part in message.parts)


def _is_side_call(request):
    agent = agents.of_request(request.headers)
    return agent and agent.side_call(request.headers, request.prompt)


def _thoughtful(request, text, *answer):
    """Thinking and an answer, signed as the dialect's providers sign them."""
    data = base64.b64encode(hashlib.sha512(f"{request.number}{text}".encode()).digest()).decode()
    match request.dialect.name:
        case "openai-chat":
            return Thinking(text, field="reasoning_content"), *answer
        case "openai-responses":
            return Thinking(text, summary=True), Opaque(data), *answer
        case "gemini":
            return Thinking(f"**Planning**\n\n{text}\n\n"), *answer, Opaque(data, signature=True)
    return Thinking(text), Opaque(data, signature=True), *answer


@contextmanager
def loopback_only():
    """Give this thread, and whatever it starts, a network of its own where the machine allows."""
    with ExitStack() as stack:
        try:
            outer = stack.enter_context(Path("/proc/thread-self/ns/net").open("rb"))
            os.unshare(os.CLONE_NEWNET)
        except OSError:
            isolated = False
        else:
            isolated = True
            stack.callback(os.setns, outer)
            _raise_loopback()
        yield isolated


def _raise_loopback():
    import fcntl

    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


@dataclass
class Result:
    status: int
    audit: dict  # As `audit --json` prints it.
    capture: Path
    events: Path  # What the agent printed.
    stderr: str
    setup: Setup


def run(name, folder, script=tool_loop, **how):
    """`wirewitness run` on an agent, against a provider over TLS that serves `script(read)`."""
    folder = Path(folder).resolve()
    if name in STOOD_IN_FOR:
        return _run_with_stand_in(name, folder, script, **how)
    with loopback_only(), Provider(lambda request: answer(request), tls=True) as provider:
        setup = prepare(name, folder, provider.url, **how)
        answer = script(setup.read)
        capture, report, events = folder / "capture", folder / "audit.json", folder / "events.jsonl"
        options = ["--out", capture, "--json-file", report, "--upstream-ca", provider.ca_file]
        done = wirewitness(
            "run", *options, "--", *setup.command, cwd=setup.cwd, env=setup.env, timeout=240
        )
    events.write_text(done.stdout, encoding="utf-8")
    assert report.exists(), done.stderr
    audit = jsonio.loads(report.read_bytes())
    return Result(done.returncode, audit, capture, events, done.stderr, setup)


def _run_with_stand_in(name, folder, script, **how):
    """The command has no option for a scripted stand-in, so this calls the function behind it."""
    with loopback_only(), Provider(lambda request: answer(request)) as provider:
        setup = prepare(name, folder, provider.url, **how)
        answer = script(setup.read)
        capture, events = folder / "capture", folder / "events.jsonl"
        settings = Settings(capture, ca_dir=folder / "ca", cwd=setup.cwd, stand_in=provider.port)
        done = launch.run(setup.command, settings, env=setup.env, timeout=240)
    events.write_bytes(done.stdout)
    return Result(done.status, done.audit.to_json(), capture, events, done.stderr.decode(), setup)
