"""Our certificate authority, and bundles in which it joins the roots already trusted."""

import contextlib
import hashlib
import os
import re
import ssl
from collections.abc import Iterable, Mapping
from pathlib import Path

import certifi

from wirewitness.agents import ca_variables
from wirewitness.basics.errors import UserError
from wirewitness.basics.files import publish, read_bytes, read_text
from wirewitness.capture.locate import data_folder

# mitmproxy's names, so that stock mitmdump can share the folder.
KEY_FILE = "mitmproxy-ca.pem"
CERTIFICATE_FILE = "mitmproxy-ca-cert.pem"

REVOCATIONS_PATH = "/wirewitness.crl"  # Where the proxy serves its certificate revocation list.

# The variables that name trusted certificates to runtimes, libraries and common tools.
_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NODE_EXTRA_CA_CERTS",
    "DENO_CERT",
)
# We never open these tools' tunnels, so we leave their variables alone: each would override the
# tool's own configuration. A company CA that they name is still one to trust.
_TOOL_VARIABLES = ("GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "PIP_CERT")

_CERTIFICATE = re.compile(r"-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[^-]+-----END \1-----")


def variables() -> list[str]:
    """Return every variable that names trusted certificates, even if only one agent reads it."""
    return [*_VARIABLES, *ca_variables()]


def ensure_ca(folder: Path | None) -> Path:
    """Create the authority unless it exists, and return its certificate's file."""
    folder = (folder or data_folder() / "ca").absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    key_file, ca_file = folder / KEY_FILE, folder / CERTIFICATE_FILE
    if not key_file.exists():
        # A link never replaces a file, so of two first starts both go on with the winner's key.
        with contextlib.suppress(FileExistsError):
            publish(key_file, _new_ca(), os.link)
    if key_file.stat().st_mode & 0o077:
        key_file.chmod(0o600)
    _keep(ca_file, certificates(key_file)[0].encode())
    return ca_file


def check_key(ca_file: Path) -> None:
    key_file = ca_file.with_name(KEY_FILE)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(key_file, password="")
    except ssl.SSLError as error:
        hint = "Delete it to get a new one."
        raise UserError(f"{key_file} holds no CA with an unencrypted key.", hint) from error


def _new_ca() -> bytes:
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
    from mitmproxy.certs import create_ca

    key, certificate = create_ca("wirewitness", "wirewitness", 2048)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private + certificate.public_bytes(Encoding.PEM)


def _keep(path: Path, data: bytes) -> None:
    if not (path.exists() and path.read_bytes() == data):
        publish(path, data)


def certificates(path: Path) -> list[str]:
    """Return the certificates in a PEM or DER file, and nothing else that it holds."""
    if (data := read_bytes(path)).startswith(b"\x30\x82"):
        return [ssl.DER_cert_to_PEM_cert(data)]
    found = ["\n".join(each[0].splitlines()) for each in _CERTIFICATE.finditer(read_text(path))]
    if not found:
        raise UserError(f"{path} holds no certificate.")
    return [each + "\n" for each in found]


def inherited(paths: Iterable[str | None]) -> list[str]:
    """Return the certificates that variables point to.

    Clients put up with stale ones, and so do we.
    """
    found: list[str] = []
    for path in map(Path, filter(None, dict.fromkeys(paths))):
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        for file in files:
            with contextlib.suppress(UserError):
                found += certificates(file)
    return found


def public_roots() -> list[str]:
    """Return what Python clients trust, and what the system does."""
    roots = inherited([certifi.where(), ssl.get_default_verify_paths().openssl_cafile])
    if os.name == "nt":
        store = ssl.create_default_context().get_ca_certs(binary_form=True)
        roots += map(ssl.DER_cert_to_PEM_cert, store)
    return roots


def usual_roots(environ: Mapping[str, str]) -> list[str]:
    """Return the roots that verify servers: the public ones, and those that variables name."""
    names = [*variables(), *_TOOL_VARIABLES, "SSL_CERT_DIR"]
    return inherited(map(environ.get, names)) + public_roots()


def bundle(folder: Path, roots: Iterable[str]) -> Path:
    """Return a file of these roots, named by its content so that no child sees it change."""
    data = "".join(dict.fromkeys(roots)).encode()
    path = folder / f"bundle-{hashlib.sha256(data).hexdigest()[:16]}.pem"
    _keep(path, data)
    return path
