"""The recorder as a script for stock mitmdump and mitmweb."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mitmproxy import addonmanager, connection, ctx, http, tls

from wirewitness import dialects
from wirewitness.basics.errors import UserError
from wirewitness.capture import locate
from wirewitness.recorder import hosts, standing, tools, trust
from wirewitness.recorder.addon import Recorder
from wirewitness.recorder.settings import IDLE_TIMEOUT, Settings
from wirewitness.recorder.storing.ledger import Ledger, log


class Stock:
    name = "wirewitness"

    def __init__(self) -> None:
        self.addons: list[object] = []
        self._cleanup = ExitStack()

    def load(self, loader: addonmanager.Loader) -> None:
        loader.add_option("wirewitness_out", str, "", "The capture: a new or empty folder.")
        loader.add_option(
            "wirewitness_include", Sequence[str], [], "HOST[/PATH] to store besides model calls."
        )
        if not ctx.options.has_changed("tcp_timeout"):  # By default a reply may pause ten minutes.
            ctx.options.update(tcp_timeout=IDLE_TIMEOUT)

    def client_connected(self, client: connection.Client) -> None:
        """mitmproxy listens on every interface before a script can tell it not to."""
        if not (hosts.is_loopback(client.peername[0]) or ctx.options.proxyauth):
            client.error = "Other machines need a password: start mitmproxy with --proxyauth."
            log.warning("%s", client.error)

    def running(self) -> None:
        options = ctx.options
        out = Path(options.wirewitness_out or locate.new_capture_path("mitmproxy")).expanduser()
        reverse = next((mode for mode in options.mode if mode.startswith("reverse:")), None)
        settings = Settings(
            out,
            include=options.wirewitness_include,
            reverse=reverse,
            idle_timeout=options.tcp_timeout,
        )
        try:
            addons = [Recorder(Ledger(settings)), Bodies(), Tools()]
            self.addons += map(ctx.master.addons.register, addons)
        except UserError as error:
            log.error("%s", error)  # At start-up, this makes mitmproxy exit.
            return
        locate.remember(out)
        ca_file = Path(options.confdir, trust.CERTIFICATE_FILE).expanduser().absolute()
        for host, port, *_ in ctx.master.addons.get("proxyserver").listen_addrs()[:1]:
            self._cleanup.enter_context(standing.announced(host, port, ca_file, out))
        log.info("Recording to %s", out)

    def done(self) -> None:
        self._cleanup.close()


class Tools:
    """Tools such as git are not told of our CA, so their tunnels must stay closed here too."""

    def __init__(self) -> None:
        self._clients: set[str] = set()

    def http_connect(self, flow: http.HTTPFlow) -> None:
        if tools.is_tool(flow.request.headers.get("user-agent", "")):
            self._clients.add(flow.client_conn.id)

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        if data.context.client.id in self._clients:
            data.ignore_connection = True

    def client_disconnected(self, client: connection.Client) -> None:
        self._clients.discard(client.id)


class Bodies:
    """mitmproxy forgets what it streams. Other addons and the UI get model calls' bodies back."""

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        _keep(flow, flow.request)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        _keep(flow, flow.response)


def _keep(flow: http.HTTPFlow, message: Any) -> None:
    copy: Callable[[bytes], bytes] = message.stream
    parts: list[bytes] = []

    def keep(data: bytes) -> bytes:
        parts.append(data)
        if not data:
            message.raw_content = b"".join(parts)
            parts.clear()
        return copy(data)

    if callable(copy) and dialects.by_path(flow.request.pretty_url):
        message.stream = keep
