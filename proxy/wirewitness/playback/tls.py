"""The provider's certificate for loopback is signed by a CA that lives as long as it does."""

import ssl
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from mitmproxy import certs


def server_context(ca_file: Path) -> ssl.SSLContext:
    """Make the CA, and write its certificate to `ca_file` for clients to trust."""
    key, ca = certs.create_ca("wirewitness", "wirewitness built-in provider", 2048)
    names = [x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))]
    leaf = certs.dummy_cert(key, ca, "localhost", names)
    ca_file.write_bytes(ca.public_bytes(Encoding.PEM))
    chain = ca_file.with_name("server.pem")  # The ssl module loads keys from files alone.
    chain.write_bytes(
        key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) + leaf.to_pem()
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain)
    chain.unlink()
    return context
