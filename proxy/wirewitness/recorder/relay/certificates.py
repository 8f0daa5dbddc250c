"""What it takes to open TLS: our certificates for clients, and the roots that servers must have.

This is the slowest module to load, so the server loads it in the background.
"""

import asyncio
import contextlib
import ipaddress
import ssl
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from mitmproxy import certs
from mitmproxy.tls import ClientHello

from wirewitness.recorder import trust

_KEPT = 256  # How many hosts' certificates stay in memory.


class Certificates:
    def __init__(self, ca_file: Path, roots: Sequence[str]) -> None:
        self._key_file = ca_file.with_name(trust.KEY_FILE)
        pem = self._key_file.read_bytes()
        self._key: Any = load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True)
        self._issuer = x509.load_pem_x509_certificates(pem)[0]
        self._outward = _verifying_context(roots)
        self._inward: dict[tuple[str, str | None, str], ssl.SSLContext] = {}

    def outward(self, roots: Sequence[str] = ()) -> ssl.SSLContext:
        """Return a context that verifies a server against these roots, or else the usual ones."""
        return _verifying_context(roots) if roots else self._outward

    async def inward(self, host: str, protocol: str | None, revocations_url: str) -> ssl.SSLContext:
        """Return a context in which we are `host`.

        A new one is signed while other traffic flows.
        """
        key = host, protocol, revocations_url
        if not (context := self._inward.get(key)):
            context = await asyncio.to_thread(self._sign, *key)
            if len(self._inward) >= _KEPT:
                self._inward.clear()
            self._inward[key] = context
        return context

    def _sign(self, host: str, protocol: str | None, revocations_url: str) -> ssl.SSLContext:
        """Windows refuses a certificate that gives no address for its revocation list."""
        leaf = certs.dummy_cert(
            self._key, self._issuer, host, [_subject(host)], crl_url=revocations_url
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.TemporaryDirectory() as folder:  # The ssl module reads only files.
            (file := Path(folder, "leaf.pem")).write_bytes(leaf.to_pem())
            context.load_cert_chain(file, self._key_file)
        if protocol:
            context.set_alpn_protocols([protocol])
        return context

    def revocations(self) -> bytes:
        """Return our certificate revocation list (CRL), which is empty."""
        return certs.dummy_crl(self._key, self._issuer)

    @staticmethod
    def parse_hello(message: bytes) -> ClientHello | None:
        """Parse the first message of a handshake, or return None if it is no ClientHello."""
        try:
            return ClientHello(message[4:]) if message[0] == 1 else None
        except EOFError:
            return None


def _verifying_context(roots: Sequence[str]) -> ssl.SSLContext:
    """Roots are added one by one, so that a damaged one costs only itself."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    for root in dict.fromkeys(roots):
        with contextlib.suppress(ssl.SSLError, TypeError):
            context.load_verify_locations(cadata=root)
    return context


def _subject(host: str) -> x509.IPAddress | x509.DNSName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
