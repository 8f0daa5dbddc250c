"""Company proxies and CAs, base URLs, excluded hosts, IPv6, and who may connect."""

import base64
import ssl
import stat
from pathlib import Path

import httpx
import pytest
import trustme

from tests.recorder import servers as s
from tests.support import free_port
from wirewitness.basics.errors import UserError
from wirewitness.launch.diagnosis import explain
from wirewitness.recorder import environment, hosts, trust

REPLY = b"".join(s.EVENTS)
LOGIN = "Proxy-Authorization: Basic " + base64.b64encode(b"me:p@ss:w").decode()


def company(rig, tls=False, **options):
    server = rig.serve(handler := s.NextProxy(**options), tls)
    return handler, server.url.replace("://", "://me:p%40ss:w@")


@pytest.mark.parametrize("tls", [False, True], ids=["http proxy", "https proxy"])
def test_an_inherited_proxy_is_used_with_its_credentials(rig, tls):
    proxy, url = company(rig, tls)
    server = rig.serve(origin := s.Http1())
    client = rig.start(environ={"HTTPS_PROXY": url}).client()
    for _ in range(2):
        assert client.post(server.url + s.PATH, content=s.ask()).content == REPLY
    [head] = proxy.heads
    assert head.startswith(f"CONNECT {server.authority} ")
    assert LOGIN in head
    assert origin.header("proxy-authorization") is None
    assert [call.response_body for call in rig.finish()] == [REPLY] * 2
    assert LOGIN[-12:].encode() not in rig.stored()


def test_plain_http_goes_to_its_proxy_as_it_came_unless_it_is_exempt(rig):
    proxy, url = company(rig)
    far, near = rig.serve(s.Http1(), tls=False), rig.serve(origin := s.Http1(), tls=False)
    client = rig.start(
        environ={"http_proxy": url, "NO_PROXY": f"a.test, {near.authority}"}
    ).client()
    for server in (far, near):
        assert client.post(server.url + s.PATH, content=s.ask()).content == REPLY
    [head] = proxy.heads
    assert head.startswith(f"POST {far.url}{s.PATH} ")
    assert LOGIN in head
    assert origin.header("proxy-authorization") is None
    assert [call.url for call in rig.finish()] == [far.url + s.PATH, near.url + s.PATH]


@pytest.mark.parametrize(
    "settings", [{"upstream_proxy": ""}, {"no_proxy": "localhost"}, {"NO_PROXY": "*"}], ids=str
)
def test_the_inherited_proxy_can_be_bypassed_and_the_call_is_still_recorded(rig, settings):
    proxy, url = company(rig)
    environ = {"HTTPS_PROXY": url} | settings
    rig.start(environ=environ, upstream_proxy=settings.get("upstream_proxy"))
    rig.post(rig.serve(s.Http1()))
    assert (proxy.heads, len(rig.finish())) == ([], 1)
    assert environment(rig.url, rig.ca_file, environ)["no_proxy"] == ""


def test_an_inherited_proxy_that_is_this_one_is_no_loop(rig):
    port = free_port()
    rig.start(port=port, environ={"HTTPS_PROXY": f"localhost:{port}"})
    assert rig.post(rig.serve(s.Http1())).content == REPLY
    assert len(rig.finish()) == 1


def test_a_proxy_that_refuses_us_is_explained(rig):
    rig.start(upstream_proxy=company(rig, refuse=True)[1])
    with pytest.raises(httpx.ProxyError, match="502"):
        rig.post(rig.serve(s.Http1()))
    rig.finish()
    assert "the next proxy answered with 407" in next(iter(rig.proxy.diagnosis.failures))


def test_plain_http_in_a_tunnel_does_not_take_the_proxy_for_tls(rig):
    """Node asks for a tunnel even to a local model."""
    proxy, url = company(rig)
    sock = rig.start(environ={"HTTPS_PROXY": url}).tunnel(rig.serve(s.Http1(), tls=False))
    sock.sendall(s.post(s.ask()))
    assert (rig.ended()[0].response_body, proxy.heads) == (REPLY, [])


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
def test_a_company_ca_is_trusted_beside_the_public_ones(rig, variable, monkeypatch, tmp_path):
    public = trustme.CA()
    public.cert_pem.write_to_path(tmp_path / "public.pem")
    monkeypatch.setattr(trust.certifi, "where", lambda: str(tmp_path / "public.pem"))
    environ = {variable: str(rig.upstream_ca), "CURL_CA_BUNDLE": str(tmp_path / "gone")}
    rig.start(upstream_ca=None, environ=environ)
    for tls in (True, s.server_context(certificate=public.issue_cert("localhost"))):
        assert rig.post(rig.serve(s.Http1(), tls)).content == REPLY


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
@pytest.mark.parametrize(
    "certificate",
    [trustme.CA().issue_cert("localhost", "127.0.0.1"), s.CA.issue_cert("other.test", "::1")],
    ids=["unknown issuer", "wrong name"],
)
def test_an_upstream_that_cannot_be_verified_gets_nothing(rig, certificate, host):
    server = rig.serve(origin := s.Http1(), s.server_context(certificate=certificate))
    server.url = server.url.replace("localhost", host)
    rig.start(reverse=server.url)
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        rig.post(server)  # The client sees the server's own certificate.
    for target in (s.PATH, server.url + s.PATH):  # Here it is we who would make the connection.
        sock = rig.connect()
        sock.sendall(s.post(s.ask(), target))
        assert s.read_to_end(sock) == (b"", "reset")
    rig.finish()
    assert origin.heads == []
    assert "--upstream-ca" in explain(rig.proxy.diagnosis)[0]


@pytest.mark.parametrize("chained", [False, True], ids=["direct", "through a proxy"])
def test_an_excluded_host_shows_its_own_certificate(rig, chained):
    proxy, url = company(rig)
    server = rig.serve(s.Http1())
    rig.start(exclude=["LOCALHOST"], upstream_proxy=url if chained else None)
    theirs = ssl.create_default_context(cafile=rig.upstream_ca)
    assert rig.post(server, client={"verify": theirs}).content == REPLY
    capture = rig.finish()
    assert (len(capture), len(proxy.heads)) == (0, chained)
    assert capture.about.hosts[server.authority].requests == 1


@pytest.mark.parametrize("path", ["/chat/completions", "/api/v4/chat/completions"])
@pytest.mark.parametrize("proxied", [False, True], ids=["base url", "base url and proxy"])
def test_reverse_serves_an_agent_that_only_takes_a_base_url(rig, path, proxied):
    server = rig.serve(origin := s.Http1())
    rig.start(reverse=server.url + "/api/v4/")
    client = rig.client(proxy=rig.url if proxied else None)
    for _ in range(2):
        assert client.post(rig.url + path, content=s.ask()).content == REPLY
    assert (origin.header("host"), server.connections) == (server.authority.encode(), 1)
    capture = rig.finish()
    assert [call.url for call in capture] == [server.url + "/api/v4/chat/completions"] * 2
    assert capture.about.mode == "reverse"


def test_without_reverse_a_base_url_gets_advice(rig):
    answer = rig.start().client(proxy=None).post(rig.url + s.PATH, content=s.ask())
    assert (answer.status_code, "--reverse" in answer.text, len(rig.finish())) == (400, True, 0)


@pytest.mark.parametrize("tls", [True, False], ids=["https", "http"])
def test_ipv6_loopback_on_both_sides(rig, tls):
    server = rig.serve(s.Http1(), tls, host="::1")
    rig.start(host="::1")
    sock = rig.tunnel(server) if tls else rig.connect()
    sock.sendall(s.post(s.ask(), s.PATH if tls else server.url + s.PATH, host=server.authority))
    assert [(call.url, call.response_body) for call in rig.ended()] == [
        (server.url + s.PATH, REPLY)
    ]


@pytest.mark.parametrize("tls", [True, False], ids=["https", "http"])
def test_a_password_is_demanded_and_goes_no_further(rig, tls):
    server = rig.serve(origin := s.Http1(), tls)
    rig.start(password="s3cret w@rd")
    for login in ("", "wirewitness:wrong@"):
        try:
            status = rig.post(server, client={"proxy": f"http://{login}127.0.0.1:{rig.port}"})
        except httpx.ProxyError as refusal:
            status = refusal
        assert "407" in str(status)
    assert server.connections == 0
    assert rig.post(server).content == REPLY
    assert (origin.header("proxy-authorization"), len(rig.finish())) == (None, 1)


def test_a_base_url_needs_the_password_too(rig):
    server = rig.serve(s.Http1())
    rig.start(password="s3cret", reverse=server.url)
    answer = rig.client(proxy=None).post(f"http://127.0.0.1:{rig.port}{s.PATH}", content=s.ask())
    assert (answer.status_code, server.connections) == (407, 0)


BAD = {
    "needs a password": {"host": "0.0.0.0"},
    "--reverse is not": {"reverse": "api.example.test"},
    "HTTPS_PROXY is not": {"environ": {"HTTPS_PROXY": "socks5://me:hunter2@localhost:1"}},
    "--upstream-proxy is not": {"upstream_proxy": "http://localhost:port"},
    "holds no certificate": {"upstream_ca": Path(__file__)},
}


@pytest.mark.parametrize(("problem", "settings"), BAD.items(), ids=list(BAD))
def test_bad_settings_are_refused_before_a_capture_is_made(rig, problem, settings):
    with pytest.raises(UserError, match=problem) as refusal:
        rig.start(**settings)
    assert "hunter2" not in str(refusal.value)
    assert not rig.out.exists()


def test_the_key_and_the_capture_are_private(rig):
    rig.start().post(rig.serve(s.Http1()))
    rig.finish()
    for path in (rig.ca_dir / trust.KEY_FILE, rig.out, *rig.out.iterdir()):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    assert "PRIVATE" not in rig.ca_file.read_text()


@pytest.mark.parametrize(
    ("pattern", "host", "expected"),
    [
        ("example.test", "api.example.test", True),
        (".example.test", "example.test", True),
        ("*.Example.test", "API.example.test.", True),
        ("example.test", "badexample.test", False),
        ("example.test:443", "example.test", True),
        ("example.test:80", "example.test", False),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("::1", "::1", True),
        ("[::1]:443", "::1", True),
        ("0.1", "127.0.0.2", False),
    ],
)
def test_host_patterns(pattern, host, expected):
    assert hosts.matches([pattern], (host, 443)) == expected
