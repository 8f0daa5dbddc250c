"""Which tunnels are opened, and what the capture says of the others."""

import os
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from types import SimpleNamespace

import httpx
import pytest
import trustme
from cryptography import x509
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.recorder import servers as s
from wirewitness.capture import open_capture
from wirewitness.launch.diagnosis import explain
from wirewitness.recorder import tools

REPLY = b"".join(s.EVENTS)
PRIVATE = trustme.CA()
versions = pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])


def trusting(ca):
    context = ssl.create_default_context()
    ca.configure_trust(context)
    return context


def hello(protocols=()):
    context, outgoing = ssl.create_default_context(), ssl.MemoryBIO()
    context.set_alpn_protocols(protocols)
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="localhost").do_handshake()
    return outgoing.read()


def call(sock):
    sock.sendall(s.post(s.ask()))
    s.read_until(sock, s.streamed())


@versions
def test_an_unknown_clients_call_to_an_unknown_host_is_recorded(rig, version):
    context = s.server_context()
    context.maximum_version = version
    server = rig.serve(s.Http1(), context)
    call(rig.start().tunnel(server, headers=b"User-Agent: Go-http-client/1.1\r\n"))
    capture = rig.finish()
    assert (len(capture), capture.about.unopened, server.connections) == (1, {}, 1)


def test_a_server_that_we_cannot_verify_is_left_to_the_client(rig):
    server = rig.serve(s.Http1(), s.server_context(certificate=PRIVATE.issue_cert("localhost")))
    assert rig.start().post(server, client={"verify": trusting(PRIVATE)}).content == REPLY
    capture = rig.finish()
    assert len(capture) == 0
    assert "could not verify" in capture.about.unopened[server.authority]


def asking_for_a_certificate(version, mode):
    context = s.server_context()
    context.maximum_version, context.verify_mode = version, mode
    PRIVATE.configure_trust(context)
    return context


@versions
@pytest.mark.parametrize("mode", [ssl.CERT_REQUIRED, ssl.CERT_OPTIONAL])
def test_a_clients_own_certificate_reaches_the_server(rig, version, mode):
    def name_the_client(sock):
        sock.sendall(sock.getpeercert()["subjectAltName"][0][1].encode())

    server = rig.serve(name_the_client, asking_for_a_certificate(version, mode))
    PRIVATE.issue_cert("client.test").configure_cert(context := trusting(s.CA))
    assert s.read_rest(rig.start().tunnel(server, context)) == b"client.test"
    assert rig.finish().about.unopened == {server.authority: "it asks for a client certificate"}


@pytest.mark.parametrize(("host", "calls"), [("a.openai.azure.com", 1), ("mtls.api.openai.com", 0)])
def test_a_provider_that_asks_everyone_for_a_certificate_is_still_recorded(rig, host, calls):
    context = asking_for_a_certificate(ssl.TLSVersion.TLSv1_3, ssl.CERT_OPTIONAL)
    s.CA.issue_cert(host).configure_cert(context)
    server, loopback_only = rig.serve(s.Http1(), context), rig.serve(s.NextProxy(), tls=False)
    server.url = server.url.replace("localhost", host)
    s.CA.configure_trust(both := rig.start(upstream_proxy=loopback_only.url).trust)
    assert rig.post(server, client={"verify": both}).content == REPLY
    assert len(rig.finish()) == calls


def test_a_client_that_has_refused_us_is_let_through_and_others_are_still_recorded(rig):
    server, theirs = rig.start().serve(s.Http1()), trusting(s.CA)
    theirs.set_ciphers("ECDHE+AESGCM")
    with pytest.raises(ssl.SSLCertVerificationError):
        rig.tunnel(server, theirs)
    s.until(lambda: rig.proxy.diagnosis.refused)
    assert "refused our certificate for localhost" in explain(rig.proxy.diagnosis)[0]
    call(rig.tunnel(server, theirs))
    call(rig.tunnel(server))
    capture = rig.finish()
    assert (len(capture), list(capture.about.unopened)) == (1, [server.authority])
    assert "refused" not in repr([explain(rig.proxy.diagnosis), capture.about])


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_node_which_refuses_without_a_word_is_let_through_at_its_second_try(rig):
    server = rig.start().serve(s.Http1())
    script = f"""require("http")
        .request("{rig.url}", {{method: "CONNECT", path: "{server.authority}"}})
        .on("connect", (_, socket) => require("tls")
            .connect({{socket, servername: "localhost", ca: process.env.CA}}, () => process.exit(0))
            .on("error", () => process.exit(1)))
        .end()"""
    variables = {"PATH": os.environ["PATH"], "CA": rig.upstream_ca.read_text()}
    assert subprocess.run(["node", "-e", script], env=variables).returncode == 1
    s.until(lambda: rig.proxy.diagnosis.refused)
    assert subprocess.run(["node", "-e", script], env=variables).returncode == 0


@pytest.mark.parametrize("whose", ["ours", "theirs"])
def test_curl_with_a_ca_file_is_opened_only_if_the_file_holds_ours(rig, whose):
    server, file = rig.start().serve(s.Http1()), rig.ca_file if whose == "ours" else rig.upstream_ca
    curl = ["curl", "-sx", rig.url, "--cacert", file.name, "-d", s.ask(), server.url + s.PATH]
    output = subprocess.check_output(curl, cwd=file.parent, env={"PATH": os.environ["PATH"]})
    capture = rig.finish()
    assert output == REPLY
    assert (len(capture), len(capture.about.unopened)) == ((1, 0) if whose == "ours" else (0, 1))


def test_a_client_that_checks_after_the_handshake_is_let_through_at_its_third_try(rig):
    def issuer():
        with rig.tunnel(server, lax) as sock:
            issued = x509.load_der_x509_certificate(sock.getpeercert(binary_form=True))
            sock.shutdown(socket.SHUT_WR)
            s.read_rest(sock)
        return "ours" if "wirewitness" in issued.issuer.rfc4514_string() else "theirs"

    server, lax = rig.start().serve(s.Http1()), ssl.create_default_context()
    lax.check_hostname, lax.verify_mode = False, ssl.CERT_NONE
    assert [issuer() for _ in range(3)] == ["ours", "ours", "theirs"]


def test_a_client_that_has_trusted_us_is_never_said_to_refuse(rig):
    server = rig.start().serve(s.Http1())
    call(rig.tunnel(server))
    for _ in range(3):
        with rig.bare_tunnel(server) as sock:
            sock.sendall(hello())
            assert sock.recv(1)
    call(rig.tunnel(server))
    capture = rig.finish()
    assert (len(capture), capture.about.unopened, explain(rig.proxy.diagnosis)) == (2, {}, [])


def test_a_client_that_leaves_before_our_certificate_has_not_refused_it(rig):
    def late(sock):
        left.wait(s.WAIT)
        with s.server_context().wrap_socket(sock, server_side=True) as secure:
            s.Http1()(secure)

    left = threading.Event()
    server = rig.start().serve(late, tls=False)
    sock = rig.bare_tunnel(server)
    sock.sendall(hello())
    sock.shutdown(socket.SHUT_WR)
    left.set()
    assert s.read_rest(sock) == b""
    with rig.trust.wrap_socket(rig.bare_tunnel(server), server_hostname="localhost") as sock:
        call(sock)
    assert (len(rig.finish()), rig.proxy.diagnosis.refused) == (1, {})


@pytest.mark.parametrize("how", ["a tool", "another protocol"])
def test_what_cannot_be_a_model_call_is_not_opened_and_is_no_news(rig, how):
    server, theirs = rig.start().serve(s.Http1()), trusting(s.CA)
    if how == "another protocol":
        theirs.set_alpn_protocols(["postgresql"])
    call(rig.tunnel(server, theirs, b"User-Agent: git/2.50\r\n" if how == "a tool" else b""))
    capture = rig.finish()
    assert (len(capture), capture.about.unopened, server.connections) == (0, {}, 1)


@pytest.mark.parametrize(
    ("system", "client", "host", "include", "is_opened", "is_named"),
    [
        ("linux", "Java/21.0.4", "example.test", (), False, True),
        ("linux", "Java/21.0.4", "example.test", ["example.test/v1"], True, False),
        ("linux", "curl/8.9.1", "example.test", (), True, False),
        ("win32", "curl/8.9.1", "example.test", (), False, True),
        ("darwin", "Go-http-client/1.1", "example.test", (), False, True),
        ("darwin", "Go-http-client/1.1", "api.openai.com", (), True, False),
        ("linux", "", "repo.maven.apache.org", (), False, False),
        ("linux", "", "github.com", ["github.com/login"], True, False),
    ],
)
def test_a_client_with_its_own_cas_is_opened_only_for_a_provider(
    rig, monkeypatch, system, client, host, include, is_opened, is_named
):
    monkeypatch.setattr(tools, "sys", SimpleNamespace(platform=system))
    server = rig.serve(s.Http1(), s.server_context(certificate=s.CA.issue_cert(host)))
    server.authority = server.authority.replace("localhost", host)
    loopback_only = rig.serve(s.NextProxy(), tls=False)
    rig.start(upstream_proxy=loopback_only.url, include=include)
    sock = rig.bare_tunnel(server, f"User-Agent: {client}\r\n".encode())
    trust = rig.trust if is_opened else trusting(s.CA)
    with trust.wrap_socket(sock, server_hostname=host) as secure:
        call(secure)
    capture = rig.finish()
    assert (bool(len(capture)), bool(capture.about.unopened)) == (is_opened, is_named)


def test_a_hello_in_several_records_is_put_together(rig):
    content, sock = hello()[5:], rig.start().bare_tunnel(rig.serve(s.Http1()))
    for piece in (content[:2], content[2:90], content[90:]):
        for byte in b"\x16\x03\x01" + len(piece).to_bytes(2) + piece:
            sock.sendall(bytes([byte]))
    assert sock.recv(1) == b"\x16"
    sock.close()
    assert s.until(lambda: rig.proxy.diagnosis.refused)  # So it was we who answered.


@settings(max_examples=60, deadline=None, suppress_health_check=list(HealthCheck), derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_damaged_hello_is_no_bug_of_ours(rig, changes):
    data = bytearray(hello(["h2"]))
    for position, byte in changes:
        data[position] = byte
    server = (rig if hasattr(rig, "port") else rig.start()).serve(s.Http1())
    with rig.bare_tunnel(server) as sock, suppress(OSError):
        sock.sendall(data)
        sock.shutdown(socket.SHUT_WR)
        s.read_rest(sock)
    assert rig.proxy.diagnosis.stopped is None
    assert open_capture(rig.out).about.gaps == ()


def test_our_certificate_names_a_revocation_list_that_we_serve(rig):
    rig.start(password="s3cret")
    with rig.client().stream("GET", rig.serve(s.Http1()).url) as response:
        tls = response.extensions["network_stream"].get_extra_info("ssl_object")
        [url] = tls.getpeercert()["crlDistributionPoints"]
    revocations = x509.load_der_x509_crl(httpx.get(url, trust_env=False).content)
    ca = x509.load_pem_x509_certificate(rig.ca_file.read_bytes())
    assert (len(revocations), revocations.is_signature_valid(ca.public_key())) == (0, True)


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["npm install ./a/b", "", ""], True),
        (["/usr/bin/node", "/usr/lib/npm/bin/npm-cli.js", "ci"], True),
        ([r"C:\Program Files\nodejs\node.exe", r"C:\npm\bin\npm-cli.js"], True),
        ([r"C:\Git\git-remote-https.exe", "origin"], True),
        (["/a/Python", "-I", "-m", "poetry", "lock"], True),
        (["/my tools/bin/gh"], True),
        (["claude", "-p", "git"], False),
        (["python3", "go.py"], False),
        (["python3", "agent.py", "npm"], False),
        (["bun", "run", "agent.ts"], False),
        ([], False),
    ],
)
def test_a_tool_is_told_by_its_command_line(argv, expected):
    assert tools.is_tool(tools.program(argv)) == expected
