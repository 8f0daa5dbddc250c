"""Real tools against loopback servers: the same status and bytes with and without `run`.

The "public" server's CA stands for a public one: the variables name it, so every tool and the
proxy trust it. The "private" server's CA is known only to the tool that is told of it.
"""

import io
import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
import tarfile
import threading
import zipfile
from contextlib import ExitStack, closing
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest
import trustme

from tests.recorder import servers as s
from tests.support import WIREWITNESS
from wirewitness.recorder.relay import dialling

PIP = (
    f"{sys.executable} -m pip download -q --no-cache-dir --retries 0 --disable-pip-version-check"
    " -d got thing -i"
)
NPM = "npm pack thing --fetch-retries 0 --no-update-notifier --cache ../cache-$$-$N --registry"
MACHINE_SETTINGS = "NPM_CONFIG_GLOBALCONFIG", "PIP_CONFIG_FILE", "GIT_CONFIG_SYSTEM"
TOOLS = {
    "curl": [
        "curl -s $PLAIN/data",
        "curl -s $PUBLIC/data",
        "curl -s --cacert $W/public.pem $PUBLIC/data",
        "curl -s --cacert $W/private.pem $PRIVATE/data",
        "curl -sk $PRIVATE/data",
        "curl -s --cert $W/client.pem $MUTUAL/data",
        "curl -s $NAMED/data",
        "! curl -s $PRIVATE/data",
        "! curl -s $MUTUAL/data",
        "! curl -s http://$CLOSED/",
        "! curl -s https://$CLOSED/",
    ],
    "wget": [
        "wget -q $PLAIN/data",
        "wget -q --ca-certificate $W/public.pem $PUBLIC/data",
        "wget -q --ca-certificate $W/private.pem $PRIVATE/data",
        "! wget -q $PRIVATE/data",
        "! wget -q http://$CLOSED/",
        "! wget -q https://$CLOSED/",
    ],
    "git": [
        "git clone -q $PLAIN/repo.git .",
        "git -c http.sslCAInfo=$W/public.pem clone -q $PUBLIC/repo.git .",
        "git -c http.sslCAInfo=$W/private.pem clone -q $PRIVATE/repo.git .",
        "git -c http.sslVerify=false clone -q $PRIVATE/repo.git .",
        "git -c http.sslCAInfo=$W/public.pem -c http.sslCert=$W/client.pem"
        " clone -q $MUTUAL/repo.git .",
        "! git clone -q $PRIVATE/repo.git .",
        "! git clone -q http://$CLOSED/repo.git .",
    ],
    "npm": [
        f"{NPM} $PLAIN",
        f"{NPM} $PUBLIC",
        f"{NPM} $PUBLIC --cafile $W/public.pem",
        f"{NPM} $PRIVATE --cafile $W/private.pem",
        f"! {NPM} http://$CLOSED",
    ],
    "pip": [
        f"{PIP} $PLAIN/simple",
        f"{PIP} $PUBLIC/simple",
        f"{PIP} $PRIVATE/simple --trusted-host localhost",
        f"{PIP} $PRIVATE/simple --cert $W/private.pem",
        f"! {PIP} http://$CLOSED/simple",
    ],
    "go": [
        "$W/fetch $PLAIN/data",
        "$W/fetch $PUBLIC/data",
        "$W/fetch $PRIVATE/data $W/private.pem",
        "! $W/fetch $PRIVATE/data",
        "! $W/fetch http://$CLOSED/",
        "! $W/fetch https://$CLOSED/",
    ],
}
# A line that starts with "!" fails. These fail with another status through any proxy, since it is
# the proxy to which they connect. The manual lists them.
OTHER_STATUS = {
    "! curl -s http://$CLOSED/": (7, 56),
    "! curl -s https://$CLOSED/": (7, 56),
    "! wget -q http://$CLOSED/": (4, 8),
}
# Go would go around any proxy for localhost, so this program takes the proxy by hand.
FETCH = """package main

import ("crypto/tls"; "crypto/x509"; "io"; "log"; "net/http"; "net/url"; "os")

func main() {
	transport := &http.Transport{}
	if proxy, _ := url.Parse(os.Getenv("HTTPS_PROXY")); proxy.Host != "" {
		transport.Proxy = http.ProxyURL(proxy)
	}
	if len(os.Args) > 2 {
		pem, _ := os.ReadFile(os.Args[2])
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem)
	}
	response, err := (&http.Client{Transport: transport}).Get(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	io.Copy(os.Stdout, response.Body)
}
"""


class Files(SimpleHTTPRequestHandler):
    """Static files, and one npm package whose address is that of whichever server is asked."""

    def do_GET(self):
        if self.path != "/thing":
            return super().do_GET()
        scheme = "https" if isinstance(self.request, ssl.SSLSocket) else "http"
        dist = {"tarball": f"{scheme}://{self.headers['Host']}/thing.tgz"}
        version = {"name": "thing", "version": "1.0.0", "dist": dist}
        package = {"name": "thing", "versions": {"1.0.0": version}}
        return self.wfile.write(
            s.whole(json.dumps(package).encode(), 200, b"Connection: close\r\n")
        )

    def log_message(self, *_):
        pass


def fill(site, data):
    (site / "simple/thing").mkdir(parents=True)
    (site / "data").write_bytes(data)
    with zipfile.ZipFile(site / "simple/thing/thing-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            "thing-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: thing\nVersion: 1"
        )
        wheel.writestr("thing-1.dist-info/WHEEL", "Wheel-Version: 1.0")
        wheel.writestr("data", data)
    with tarfile.open(site / "thing.tgz", "w:gz") as package:
        manifest = b'{"name": "thing", "version": "1.0.0"}'
        (entry := tarfile.TarInfo("package/package.json")).size = len(manifest)
        package.addfile(entry, io.BytesIO(manifest))
        package.add(site / "data", "package/data")
    git = "git -c user.name=a -c user.email=a@example.test"
    steps = f"git init -q . && git add data && {git} commit -qm One && git update-server-info"
    subprocess.run(["sh", "-c", f"{steps} && mv .git repo.git"], cwd=site, check=True)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The variables that the tools' command lines use."""
    folder, private = tmp_path_factory.mktemp("world"), trustme.CA()
    fill(folder / "site", os.urandom(300_000))
    s.CA.cert_pem.write_to_path(folder / "public.pem")
    private.cert_pem.write_to_path(folder / "private.pem")
    private.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(
        folder / "client.pem"
    )
    mutual = s.server_context()
    mutual.maximum_version = ssl.TLSVersion.TLSv1_2  # In 1.3, chance picks curl's failing status.
    mutual.verify_mode = ssl.CERT_REQUIRED
    private.configure_trust(mutual)
    contexts = {
        "PLAIN": None,
        "PUBLIC": s.server_context(),
        "PRIVATE": s.server_context(certificate=private.issue_cert("localhost")),
        "MUTUAL": mutual,
    }
    files = partial(Files, client_address=("", 0), server=None, directory=folder / "site")
    with ExitStack() as stack:
        found = {
            name: stack.enter_context(closing(s.Server(files, context))).url
            for name, context in contexts.items()
        }
        found["NAMED"] = found["PUBLIC"].replace("localhost", "app.localhost")
        found["CLOSED"] = f"localhost:{stack.enter_context(s.closed_port())}"
        yield found | {"W": str(folder)}


def outcomes(lines, folder, variables, *wrapper):
    """For each line, its status and all that it printed or fetched."""
    folder.mkdir()
    commands = [line.removeprefix("! ") for line in lines]
    script = [
        f"N={n}; mkdir $N; (cd $N; {line}) > $N.out 2> $N.err; echo $? > $N.status"
        for n, line in enumerate(commands)
    ]
    command = [*wrapper, "sh", "-c", "\n".join(script)]
    subprocess.run(command, cwd=folder, env=variables, check=True, stdin=subprocess.DEVNULL)
    found = {}
    for n, line in enumerate(lines):
        files = [path for path in (folder / str(n)).rglob("*") if ".git" not in path.parts]
        data = b"".join(
            path.read_bytes() for path in [*files, folder / f"{n}.out"] if path.is_file()
        )
        found[line] = int((folder / f"{n}.status").read_text()), len(data), hash(data)
    return found


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_behaves_as_it_does_without_us(world, tmp_path, ca_dir, tool):
    if tool != "pip" and not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    public = f"{world['W']}/public.pem"
    variables = world | {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    variables |= dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT"], public)
    variables |= dict.fromkeys(MACHINE_SETTINGS, os.devnull)
    if tool == "go":
        (tmp_path / "fetch.go").write_text(FETCH)
        build = ["go", "build", "-o", f"{world['W']}/fetch", "fetch.go"]
        subprocess.run(build, cwd=tmp_path, env=variables | {"CGO_ENABLED": "0"}, check=True)
    lines = TOOLS[tool]
    direct = outcomes(lines, tmp_path / "direct", variables)
    run = *WIREWITNESS, "run", "--ca-dir", ca_dir, "--out", tmp_path / "capture", "--"
    through_us = outcomes(lines, tmp_path / "run", variables, *run)
    for line, (status, *data) in direct.items():
        succeeds = not line.startswith("!")
        assert (status == 0, data[0] >= 300_000) == (succeeds, succeeds), line
        our_status, *our_data = through_us[line]
        assert our_data == data, line
        assert our_status == status or (status, our_status) == OTHER_STATUS.get(line), line


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_curl_can_wait_for_a_server_to_start(rig, scheme, monkeypatch):
    def answer():
        with late.accept()[0] as sock:
            if scheme == "https":
                sock = s.server_context().wrap_socket(sock, server_side=True)
            with sock:
                s.Http1()(sock)

    late = rig.enter_context(socket.socket())
    late.bind(("127.0.0.1", 0))
    url = f"{scheme}://localhost:{late.getsockname()[1]}{s.PATH}"
    connect = dialling._connect

    async def listen_once_refused(address):
        try:
            return await connect(address)
        except ConnectionRefusedError:
            late.listen()
            threading.Thread(target=answer, daemon=True).start()
            raise

    monkeypatch.setattr(dialling, "_connect", listen_once_refused)
    curl = ["curl", "-sx", rig.start().url, "--cacert", rig.ca_file, "-d", s.ask(), url]
    curl += ["--retry", "30", "--retry-delay", "2", "--retry-connrefused"]
    assert subprocess.check_output(curl, env={"PATH": os.environ["PATH"]}) == b"".join(s.EVENTS)
