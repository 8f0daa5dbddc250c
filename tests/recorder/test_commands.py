"""`record`, `env` and stock mitmdump, used by hand with real clients."""

import json
import shlex
import signal
import socket
import ssl
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import anthropic
import openai
import pytest
import trustme
from mitmproxy import ctx
from mitmproxy.connection import Client

from tests.recorder import servers as s
from tests.recorder.rig import Rig
from tests.support import WIREWITNESS, wirewitness
from wirewitness.capture import open_capture
from wirewitness.model import Reply, Text, Thinking
from wirewitness.playback import Provider, encoded
from wirewitness.recorder import environment, trust
from wirewitness.recorder.stock import Stock

THOUGHT = "Seventeen twenties, and three more seventeens."
ANSWER = "Seventeen times twenty-three is 391, which you can check by adding 340 and 51."
REPLY = Reply(parts=(Thinking(THOUGHT), Text(ANSWER)))
MESSAGES = [{"role": "user", "content": "What is 17*23?"}]


def in_shell(script):
    """Run it as a user would, after `eval "$(wirewitness env)"`."""
    command = f'eval "$({shlex.join(WIREWITNESS)} env)" && {script}'
    return subprocess.run(["sh", "-c", command], capture_output=True, check=True).stdout


def curl(url, *options):
    return ["curl", "-sSN", "-d", s.ask().decode(), *map(str, options), url + s.PATH]


@pytest.mark.parametrize("route", ["relay", "stock"])
def test_the_manual_way(tmp_path, route):
    events = [s.event(ANSWER), s.event("", "stop"), s.DONE]
    with Rig(tmp_path / "r", tmp_path / "it's a $(CA) é", route) as rig:
        server = rig.serve(s.Http1(s.streamed(events)))
        rig.spawn()
        assert in_shell(shlex.join(curl(server.url))) == b"".join(events)
        assert rig.finish().about.gaps == ()
    for saved, verdict in {ANSWER: "intact", ANSWER[:-6]: "loss"}.items():
        turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": saved}]
        (tmp_path / "saved.json").write_text(json.dumps(turns))
        audit = wirewitness("audit", rig.out, tmp_path / "saved.json", "--json")
        assert json.loads(audit.stdout)["verdict"] == verdict


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_record_prints_a_line_per_call_and_finishes_on_a_signal(rig, stop):
    server = rig.serve(s.Http1())
    rig.spawn().post(server, path=f"{s.PATH}?key={s.KEY}")
    s.until(lambda: f"{server.url}{s.PATH}?key=[masked]" in rig.log.read_text())
    rig.post(server)
    rig.process.send_signal(stop)
    assert rig.process.wait() == 0
    log, about = rig.log.read_text(), rig.finish().about
    assert (log.count(s.PATH), about.gaps, about.live) == (2, (), False)
    assert f"Recorded 2 calls in {rig.out}" in log
    assert wirewitness("show", "--json").stdout.count("\n") == 2


@pytest.mark.parametrize("reader", ["stuck", "gone"])
def test_record_does_not_depend_on_whoever_reads_its_output(rig, reader):
    server = rig.serve(s.Http1())
    rig.spawn(stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with rig.process.stdout as output:
        if reader == "gone":
            output.close()
        client = rig.client()
        for _ in range(100):  # Their lines are more than a pipe holds.
            client.post(f"{server.url}{s.PATH}?{'x' * 4000}", content=s.ask()).raise_for_status()
        rig.process.terminate()
        assert rig.process.wait(s.WAIT) == 0
    capture = rig.finish()
    assert (len(capture), capture.about.gaps) == (100, ())


def test_stock_mitmdump_leaves_a_tools_tunnel_closed(tmp_path, ca_dir):
    with Rig(tmp_path, ca_dir, "stock") as rig:
        server, theirs = rig.serve(s.Http1()), ssl.create_default_context(cafile=rig.upstream_ca)
        sock = rig.spawn().tunnel(server, theirs, b"User-Agent: git/2.50\r\n")
        sock.sendall(s.post(s.ask()))
        s.read_until(sock, s.DONE)
        assert len(rig.finish()) == 0


def test_a_port_in_use_is_one_line_and_leaves_no_capture(private_home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = wirewitness("record", "--port", taken.getsockname()[1])
    assert (result.returncode, result.stderr.count("\n"), "--port" in result.stderr) == (2, 1, True)
    assert list((private_home / "captures").iterdir()) == []


def test_env_follows_the_recorder_that_is_alive(rig):
    rig.spawn()
    assert json.loads(wirewitness("env", "--json").stdout)["https_proxy"] == rig.url
    rig.process.kill()
    rig.process.wait()
    result = wirewitness("env")
    assert "export HTTPS_PROXY=http://127.0.0.1:8080\n" in result.stdout
    assert "wirewitness record" in result.stderr


@pytest.mark.parametrize(("shell", "quoted"), [("fish", "a\\'b\\\\c"), ("powershell", "a''b\\c")])
def test_env_quotes_for_other_shells(tmp_path, shell, quoted):
    assert quoted in wirewitness("env", "--shell", shell, "--ca-dir", tmp_path / "a'b\\c").stdout


def test_our_ca_joins_the_roots_that_a_child_trusts(ca_dir, tmp_path):
    ca_file, company = ca_dir / trust.CERTIFICATE_FILE, trustme.CA()
    pem = company.cert_pem.bytes().decode()
    saved = "\ufeff" + (company.private_key_pem.bytes().decode() + pem).replace("\n", "\r\n")
    (tmp_path / "company.pem").write_text(saved, encoding="utf-8", newline="")
    theirs = dict.fromkeys(["AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"], str(tmp_path / "company.pem"))
    variables = environment("http://127.0.0.1:1", ca_file, theirs)
    for name in theirs:
        assert Path(variables[name]).read_text() == ca_file.read_text() + pem
    roots = trust.certificates(Path(variables["SSL_CERT_FILE"]))
    assert set(roots) == {ca_file.read_text(), *trust.public_roots()}
    assert environment("http://127.0.0.1:1", ca_file, variables) == variables


def test_in_stock_mitmdump_other_addons_see_every_flow_with_its_bodies(tmp_path, ca_dir):
    with Rig(tmp_path, ca_dir, "stock") as rig:
        server = rig.serve(s.Http1())
        rig.spawn("-w", tmp_path / "flows").post(server)
        rig.post(server, path="/elsewhere")
        [ours] = rig.finish()
    [theirs] = open_capture(tmp_path / "flows")
    assert (theirs.request_body, theirs.response_body) == (ours.request_body, ours.response_body)
    assert "/elsewhere" in rig.log.read_text()


@pytest.mark.parametrize(
    ("peer", "login", "admitted"),
    [("::1", None, True), ("192.0.2.1", None, False), ("192.0.2.1", "me:secret", True)],
)
def test_stock_mitmdump_serves_others_only_with_a_password(monkeypatch, peer, login, admitted):
    monkeypatch.setattr(ctx, "options", SimpleNamespace(proxyauth=login), raising=False)
    client = Client(peername=(peer, 1), sockname=(peer, 2))
    Stock().client_connected(client)
    assert (client.error is None) == admitted


def by_openai(url):
    client = openai.OpenAI(base_url=url + "/v1", api_key=s.KEY)
    create = client.chat.completions.with_streaming_response.create
    with create(model="m", messages=MESSAGES, stream=True) as response:
        yield from response.iter_bytes()


def by_anthropic(url):
    create = anthropic.Anthropic(
        base_url=url, api_key=s.KEY
    ).messages.with_streaming_response.create
    with create(model="m", messages=MESSAGES, max_tokens=9, stream=True) as response:
        yield from response.iter_bytes()


def by_curl(url):
    with subprocess.Popen(curl(url), stdout=subprocess.PIPE) as process:
        yield from iter(process.stdout.read1, b"")


@pytest.mark.parametrize("client", [by_openai, by_anthropic, by_curl])
def test_real_clients_get_the_same_bytes_as_they_come(rig, client, monkeypatch):
    arrived, frames = threading.Event(), []

    def script(request):
        response = encoded(request, REPLY)
        frames[:] = frames or response.chunks
        return replace(response, chunks=frames).between(lambda _: wait_for(arrived))

    def wait_for(event):
        assert event.wait(s.WAIT), "the first event was held back"

    def fetch(variables):
        arrived.clear()
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        return b"".join(arrived.set() or piece for piece in client(provider.url))

    with Provider(script, tls=True) as provider:
        direct = fetch(dict.fromkeys(["SSL_CERT_FILE", "CURL_CA_BUNDLE"], provider.ca_file))
        rig.start(upstream_ca=provider.ca_file)
        proxied = fetch(environment(rig.url, rig.ca_file, {}))
    [call] = rig.finish()
    assert direct == proxied == b"".join(frames) == call.response_body
    assert provider.requests[0].headers == provider.requests[1].headers
    assert provider.requests[0].body == provider.requests[1].body == call.request_body


def test_an_agent_is_started_before_the_relay_and_the_auditor_load():
    slow = {"mitmproxy", "asyncio", "rapidfuzz", "wirewitness.auditor", "wirewitness.dialects"}
    check = f"import sys, wirewitness.cli.run, wirewitness.launch; print({slow} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


def test_reading_variables_does_not_load_mitmproxy():
    check = "import sys, wirewitness.cli.env; sys.exit('mitmproxy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
