"""Recognises the clients that need special care, such as tools that call no model.

Such a tool often has its own list of trusted CAs, and a client that refuses our certificate has
failed already. So it has to be known before the handshake: by the User-Agent of its CONNECT, or by
the process that holds the other end of its socket.
"""

import re
import sys
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import psutil

from wirewitness.recorder import trust

# None of these runs an agent's code in its own process, as `bun`, `deno` or `java` may.
_SCRIPTS = r"npm|npx|npm-cli|npx-cli|pnpm|yarn|corepack|poetry|conda|gem|composer"
_PROGRAMS = (
    r"git|git-remote-https?|git-lfs|gh|glab|uvx?|mamba|micromamba|go|cargo|rustup"
    r"|kubectl|helm|terraform|tofu"
)
_TOOLS = re.compile(f"{_SCRIPTS}|{_PROGRAMS}")
_PIP = re.compile(r"pip[\d.]*")
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby[\d.]*|php[\d.]*")
_SUFFIX = re.compile(r"\.(exe|[cm]?js|phar)$")
# These hosts serve code and packages, and no model. What fetches from them often has its own CAs.
_PACKAGE_HOSTS = frozenset({
    "github.com", "codeload.github.com", "raw.githubusercontent.com", "ghcr.io",
    "objects.githubusercontent.com", "release-assets.githubusercontent.com",
    "registry.npmjs.org", "registry.yarnpkg.com", "nodejs.org", "jsr.io",
    "index.crates.io", "static.crates.io", "static.rust-lang.org",
    "proxy.golang.org", "sum.golang.org", "rubygems.org", "index.rubygems.org", "api.nuget.org",
    "repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "services.gradle.org",
    "registry-1.docker.io", "auth.docker.io", "conda.anaconda.org", "formulae.brew.sh",
})  # fmt: skip
# How the CONNECT of a client begins that takes its CAs from the system or from its runtime, and
# not from our variables. On Windows that includes curl, which uses schannel there.
_OWN_TRUST = ("java/", "apache-httpclient/", "okhttp/")
_OWN_TRUST_ON = {"darwin": ("go-http-client/",), "win32": ("go-http-client/", "curl/")}
_LONGEST_RETRY_DELAY = 600  # In seconds. curl doubles its delay up to this.
_SETTLING_TIME = 2.0  # In seconds.
_ID_LIFETIME = 10.0  # Seconds after which an id that we knew may belong to a new process.


def is_tool(name: str) -> bool:
    """Return whether a program's name, or a User-Agent, is that of a tool that calls no model."""
    return bool(_TOOLS.fullmatch(re.split("[/ ]", name)[0].lower()))


def is_package_host(host: str) -> bool:
    return host in _PACKAGE_HOSTS


def may_ignore_our_ca(user_agent: str) -> bool:
    return user_agent.lower().startswith(_OWN_TRUST + _OWN_TRUST_ON.get(sys.platform, ()))


def program(argv: Sequence[str]) -> str:
    """Return the name of what a command line runs: its executable, or a tool's script."""
    words = [word for word in argv if word]
    if len(words) == 1 and not Path(words[0]).is_absolute():
        words = words[0].split()  # npm replaces its command line with a title: "npm install".
    names = [_name(word) for word in words if not word.startswith("-")]
    if len(names) < 2:
        return names[0] if names else ""
    executable, script = names[:2]
    is_known_script = re.fullmatch(_SCRIPTS, script) or _PIP.fullmatch(script)
    return script if _INTERPRETER.fullmatch(executable) and is_known_script else executable


def _name(path: str) -> str:
    return _SUFFIX.sub("", re.split(r"[/\\]", path)[-1].lower())


class ClientQuirks(NamedTuple):
    """What a client's command line says about its connections. For most it says nothing."""

    is_tool: bool = False
    distrusts_us: bool = False  # It may call a model, but would refuse our certificate.
    roots: Sequence[str] = ()  # What it was told to verify its server against.
    patience: float = 0  # Seconds for which it would try a closed port again.


class Processes:
    """Looks for a connection's client among this machine's processes, in one thread at a time."""

    def __init__(self, ca_file: Path) -> None:
        self._ours = trust.certificates(ca_file)[0]
        self._ordinary: set[int] = set()  # The ids of those that need no second look.
        self._unsettled: dict[int, psutil.Process] = {}  # Making one is slow, so they are kept.
        self._listed = 0.0

    def quirks(self, client_port: int, our_port: int) -> ClientQuirks:
        """Sockets are slow to list, so only a peculiar process is asked whether it has this one."""
        try:
            running = set(psutil.pids())
        except OSError:  # A sandbox may hide them.
            return ClientQuirks()
        if time.monotonic() - self._listed > _ID_LIFETIME:
            self._ordinary, self._unsettled = set(), {}
        self._ordinary &= running
        self._unsettled = {pid: each for pid, each in self._unsettled.items() if pid in running}
        self._listed = time.monotonic()
        for pid in running - self._ordinary:
            try:
                process = self._unsettled[pid] = self._unsettled.get(pid) or psutil.Process(pid)
                found = self._read_command(process)
                if found == ClientQuirks() and _is_settled(process):
                    self._ordinary.add(pid)
                if found != ClientQuirks() and _holds(process, client_port, our_port):
                    return found
            except (psutil.Error, OSError):  # It has ended, or it is another user's.
                self._ordinary.add(pid)
        return ClientQuirks()

    def _read_command(self, process: psutil.Process) -> ClientQuirks:
        argv = process.cmdline()
        name = program(argv)
        if name in ("curl", "wget"):
            roots = _roots_named(process, argv, "--cacert", "--ca-certificate")
            has_own_roots = roots is not None and self._ours not in roots
            distrusts_us = has_own_roots or "--pinnedpubkey" in argv
            return ClientQuirks(distrusts_us=distrusts_us, patience=_patience(argv))
        if _PIP.fullmatch(name):
            # REQUESTS_CA_BUNDLE, which we set, overrides pip's own settings. So pip trusts us
            # whatever it was told, and it falls to us to verify its server as it would have.
            return ClientQuirks(roots=_roots_named(process, argv, "--cert") or ())
        return ClientQuirks(is_tool=is_tool(name))


def _roots_named(process: psutil.Process, argv: Sequence[str], *options: str) -> list[str] | None:
    """Return the certificates in the file that one of these options names, if one is given."""
    words = [part for word in argv for part in word.split("=", 1)]
    files = [Path(process.cwd(), file) for option, file in pairwise(words) if option in options]
    if not files:
        return None
    if not files[-1].is_file():  # Reading a pipe would take its bytes away.
        return []
    return trust.inherited([str(files[-1])])


def _patience(argv: Sequence[str]) -> float:
    """Return the sum of the delays that `curl --retry-connrefused` makes, as it would make them."""
    if "--retry-connrefused" not in argv or "--retry-all-errors" in argv:
        return 0
    numbers = {name: int(word) for name, word in pairwise(argv) if re.fullmatch("[0-9]{1,6}", word)}
    retries = numbers.get("--retry", 0)
    if delay := numbers.get("--retry-delay"):
        total = retries * delay
    else:
        total = sum(min(2 ** min(retry, 10), _LONGEST_RETRY_DELAY) for retry in range(retries))
    return min(total, numbers.get("--retry-max-time") or total)


def _is_settled(process: psutil.Process) -> bool:
    """Return whether it will stay this program. A shell or a new process may turn into another."""
    is_shell = process.name().endswith("sh")
    return not is_shell and time.time() - process.create_time() > _SETTLING_TIME


def _holds(process: psutil.Process, client_port: int, our_port: int) -> bool:
    return any(
        each.raddr and (each.laddr.port, each.raddr.port) == (client_port, our_port)
        for each in process.net_connections("tcp")
    )
