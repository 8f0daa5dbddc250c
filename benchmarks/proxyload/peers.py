"""The proxies that the benchmark compares, each in a process of its own."""

import asyncio
import contextlib
import os
import random
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.proxyload.wire import PATH, Endpoint, Exchange, Link, PlainLink

TEE = """\
import struct, time
log = open({out!r}, "ab")
def tee(data):
    log.write(struct.pack("<QI", time.time_ns(), len(data)) + data)
    return data
def request(flow):
    tee(flow.request.raw_content)
def responseheaders(flow):
    flow.response.stream = tee
def response(flow):
    log.flush()
def websocket_message(flow):
    tee(flow.websocket.messages[-1].content)
"""


@dataclass
class Peer:
    """On its own, this stands for the direct connection."""

    endpoint: Endpoint
    root: Path
    program: str = ""
    port: int = 0
    reverse: str | None = None  # The URL that it stands for, when it serves as a base URL.
    startup: float = 0.0
    tree: list[psutil.Process] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)

    name, ca = "direct", "mitmproxy-ca-cert.pem"

    def __post_init__(self) -> None:
        self.home, self.out, self.log = self.root / "home", self.root / "out", self.root / "log"
        self.home.mkdir(parents=True)
        self.environment = {"HOME": str(self.home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}

    def arguments(self) -> list[object]:
        return []

    def check(self, calls: int) -> None:
        """Raise unless what the proxy stored is complete, as far as we can read it."""

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()
        process = await self._start() if self.program else None
        try:
            yield
        finally:
            while self.links:
                self.links.pop().writer.close()
            if process:
                await asyncio.sleep(0.05)
                process.send_signal(signal.SIGINT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    await asyncio.to_thread(process.wait, 20)
                process.kill()
                process.wait()

    async def _start(self) -> subprocess.Popen[bytes]:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        words, began = [self.program, *map(str, self.arguments())], time.perf_counter()
        with self.log.open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(words, env=self.environment, **streams)
        while process.poll() is None:
            with contextlib.suppress(ConnectionRefusedError):
                socket.create_connection(("127.0.0.1", self.port)).close()
                self.startup, self.tree = time.perf_counter() - began, [psutil.Process(process.pid)]
                await self.settle(0.05)
                return process
            await asyncio.sleep(0.005)
        raise RuntimeError(f"{self.name} exited: {self.log.read_text()[-500:]}")

    async def connect(self, kind: type[Link] = Link) -> Link:
        """A connection after one call. claude-tap then closes a plain one, so that is new."""
        link = await self._open(kind)
        await link.post(Exchange(kind.body, kind.events(random.Random(0), "Hi")))
        if kind is PlainLink and not self.reverse:
            return await self._open(kind)
        return link

    async def _open(self, kind: type[Link]) -> Link:
        direct = self.endpoint.plain_port if kind is PlainLink else self.endpoint.port
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", self.port or direct, limit=1 << 20
        )
        self.links.append(link := kind(reader, writer, self.endpoint))
        if kind is not PlainLink:
            await self._start_tls(link)
        elif self.program and not self.reverse:
            link.target = b"http://localhost:%d%s" % (direct, PATH)
        await link.open()
        return link

    async def _start_tls(self, link: Link) -> None:
        reader, writer = link.reader, link.writer
        if self.program:
            target = b"localhost:%d" % self.endpoint.port
            writer.write(b"CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n" % (target, target))
            await reader.readuntil(b"\r\n\r\n")
        ca_file = self.home / self.ca if self.program else self.endpoint.ca_file
        tls = ssl.create_default_context(cafile=ca_file)
        tls.set_alpn_protocols([link.alpn])
        await writer.start_tls(tls, server_hostname="localhost")

    async def settle(self, quiet: float = 0.3) -> float:
        """Wait until deferred work is over, then return the CPU seconds of the process tree."""
        if not self.tree:
            await asyncio.sleep(quiet)
            return 0.0
        self.tree[1:] = self.tree[0].children(recursive=True)
        after = sum(map(_cpu_seconds, self.tree))
        for _ in range(200):
            await asyncio.sleep(quiet)
            before, after = after, sum(map(_cpu_seconds, self.tree))
            if after - before < quiet / 5:
                break
        return after

    def peak_memory(self) -> int:
        return sum(map(_peak_rss, self.tree))

    def disk(self) -> int:
        return sum(path.stat().st_size for path in self.out.rglob("*") if path.is_file())


class Mitmdump(Peer):
    """Stock mitmdump with the least script that streams and keeps every byte and its time."""

    name = "mitmdump"

    def arguments(self) -> list[object]:
        (self.home / "tee.py").write_text(TEE.format(out=str(self.out / "tee")))
        return [
            *("-q", "--listen-host", "127.0.0.1", "-p", self.port, "-s", self.home / "tee.py"),
            *("--mode", f"reverse:{self.reverse}" if self.reverse else "regular"),
            *("--set", f"confdir={self.home}"),
            *("--set", f"ssl_verify_upstream_trusted_ca={self.endpoint.ca_file}"),
        ]


class ClaudeTap(Peer):
    name, ca = "claude-tap", ".claude-tap/ca.pem"

    def arguments(self) -> list[object]:
        self.environment["SSL_CERT_FILE"] = str(self.endpoint.ca_file)
        self.environment["CLOUDTAP_DB"] = str(self.out / "traces.sqlite3")
        mode = ["reverse", "--tap-target", self.reverse] if self.reverse else ["forward"]
        return [
            *("--tap-no-launch", "--tap-no-live", "--tap-no-open", "--tap-proxy-mode", *mode),
            *("--tap-host", "127.0.0.1", "--tap-port", self.port),
        ]


class Wirewitness(Peer):
    name = "wirewitness"

    def arguments(self) -> list[object]:
        folders = "--out", self.out, "--ca-dir", self.home
        options = ["--upstream-ca", self.endpoint.ca_file, *folders]
        if self.reverse:
            options += ["--reverse", self.reverse]
        return ["record", "--port", self.port, *options]

    def check(self, calls: int) -> None:
        from wirewitness.capture import open_capture

        capture = open_capture(self.out)
        if capture.about.gaps or [call.outcome for call in capture] != ["complete"] * calls:
            raise RuntimeError("the capture is not complete")


class OtherVersion(Wirewitness):
    name = "other version"


class Floor(Peer):
    name = "floor"

    def arguments(self) -> list[object]:
        script = Path(__file__).with_name("floor.py")
        ports = self.port, self.endpoint.port, self.endpoint.plain_port
        return [script, *ports, self.endpoint.ca_file, self.home / self.ca]


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    own = times.user + times.system
    if sys.platform == "linux":  # The process's CPU clock counts nanoseconds, not 10 ms ticks.
        own = time.clock_gettime(~process.pid << 3 | 2)
    return own + times.children_user + times.children_system


def _peak_rss(process: psutil.Process) -> int:
    """The high-water mark on Linux, the present size elsewhere."""
    if sys.platform != "linux":
        return process.memory_info().rss
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024
