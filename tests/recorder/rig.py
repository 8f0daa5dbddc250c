"""A recorder with clients that go through it: in this process, or as the real commands."""

import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
from websockets.sync.client import connect

from tests.recorder.servers import (
    CA,
    KEY,
    PATH,
    WAIT,
    Server,
    ask,
    server_context,
    until,
)
from tests.support import ROOT, WIREWITNESS
from wirewitness.capture import open_capture
from wirewitness.recorder import Proxy, Settings, standing


class Rig(ExitStack):
    """`route` is "relay" for our own proxy, or "stock" for mitmdump with our script."""

    def __init__(self, folder, ca_dir, route="relay"):
        super().__init__()
        folder.mkdir(exist_ok=True)
        self.folder, self.ca_dir, self.route, self.out = folder, ca_dir, route, folder / "capture"
        self.ca_file = ca_dir / "mitmproxy-ca-cert.pem"
        self.upstream_ca = folder / "upstream.pem"
        CA.cert_pem.write_to_path(self.upstream_ca)
        self.running = self.enter_context(ExitStack())

    def serve(self, handle, tls=True, alpn=(), **options):
        context = server_context(alpn) if tls is True else tls or None
        return self.enter_context(closing(Server(handle, context, **options)))

    def start(self, **settings):
        if self.route == "stock":
            return self.spawn()
        usual = {"ca_dir": self.ca_dir, "upstream_ca": self.upstream_ca}
        settings = Settings(self.out, **usual | settings)
        self.proxy = self.running.enter_context(Proxy(settings))
        self.host, self.port, self.url = settings.host, self.proxy.port, self.proxy.url
        return self

    def spawn(self, *arguments, **options):
        """Start a process of its own, whose output goes to `self.log`."""
        self.log = self.folder / "log"
        with self.log.open("w") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | options
            self.process = subprocess.Popen([*map(str, [*self._command(), *arguments])], **options)
        self.running.callback(self.process.wait)
        self.running.callback(self.process.terminate)
        self.host, self.port = until(self._listening)[:2]
        self.url = f"http://{self.host}:{self.port}"
        return self

    def _command(self):
        if self.route != "stock":
            folders = "--out", self.out, "--ca-dir", self.ca_dir, "--upstream-ca", self.upstream_ca
            return *WIREWITNESS, "record", "--port", 0, *folders
        return (
            *(Path(sys.executable).with_name("mitmdump"), "-p", 0, "-s", ROOT / "addons/record.py"),
            *("--listen-host", "127.0.0.1"),
            *("--set", f"wirewitness_out={self.out}", "--set", f"confdir={self.ca_dir}"),
            *("--set", f"ssl_verify_upstream_trusted_ca={self.upstream_ca}"),
        )

    def _listening(self):
        assert self.process.poll() is None, self.log.read_text()
        return next((each for each in standing.running() if each.capture == str(self.out)), None)

    @property
    def trust(self):
        return ssl.create_default_context(cafile=self.ca_file)

    def client(self, **options):
        options = {"proxy": self.url, "verify": self.trust, "timeout": WAIT} | options
        headers = {"Authorization": f"Bearer {KEY}"}
        return self.enter_context(httpx.Client(headers=headers, trust_env=False, **options))

    def post(self, server, body=None, path=PATH, **options):
        with closing(self.client(**options.pop("client", {}))) as client:
            return client.post(server.url + path, content=body or ask(), **options)

    def connect(self):
        sock = self.enter_context(socket.create_connection((self.host, self.port), WAIT))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return sock

    def tunnel(self, server, trust=None, headers=b""):
        """A socket to the server, through CONNECT."""
        sock = self.bare_tunnel(server, headers)
        if not server.context:
            return sock
        trust = trust or self.trust
        return self.enter_context(trust.wrap_socket(sock, server_hostname="localhost"))

    def bare_tunnel(self, server, headers=b""):
        sock, answer = self.connect(), b""
        sock.sendall(b"CONNECT %s HTTP/1.1\r\n%s\r\n" % (server.authority.encode(), headers))
        while not answer.endswith(b"\r\n\r\n"):
            answer += sock.recv(1) or b"\r\n"
        assert b" 200 " in answer
        return sock

    def websocket(self, url, **options):
        # This client reads in one thread and writes in another. With or without a proxy, it now and
        # then hangs if a session ticket of TLS 1.3 arrives while it writes.
        trust = self.trust
        trust.maximum_version = ssl.TLSVersion.TLSv1_2
        return connect(url, proxy=self.url, ssl=trust, max_size=None, **options)

    def calls(self):
        return list(open_capture(self.out))

    def ended(self, count=1):
        """The calls, once that many have ended; the recorder runs on."""
        until(lambda: sum(bool(call.head.ending) for call in self.calls()) >= count)
        return self.calls()

    def finish(self):
        self.running.close()
        return open_capture(self.out)

    def stored(self):
        """All that the capture holds, unpacked, to look for leaks in."""
        capture = self.finish()
        files = [path.read_bytes() for path in self.out.iterdir()]
        bodies = [call.request_body + call.response_body for call in capture]
        described = repr([capture.about, *(call.exchange for call in capture)]).encode()
        return b"".join([*files, *bodies, described])
