import json
import re
import signal
import ssl
import subprocess

import httpx

from tests.support import ROOT, WIREWITNESS, wirewitness
from wirewitness.capture import open_capture

CAPTURE = ROOT / "captures" / "chat-loss"


def test_one_port_is_a_proxy_and_a_base_url(tmp_path):
    call = open_capture(CAPTURE).call(1)
    command = [*WIREWITNESS, "playback", CAPTURE, "--port", "0", "--out", tmp_path / "new"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(m[1] for line in process.stderr if (m := re.search(r"on (http\S+)", line)))
            env = json.loads(wirewitness("env", "--json").stdout)
            trust = ssl.create_default_context(cafile=env["SSL_CERT_FILE"])
            with httpx.Client(proxy=env["HTTPS_PROXY"], verify=trust) as client:
                proxied = client.post(call.url, json=call.request)
            direct = httpx.post(f"{url}/v1/chat/completions", json=call.request)
            stray = httpx.post(f"{url}/v1/chat/completions", json=call.request | {"model": "other"})
        finally:
            process.send_signal(signal.SIGTERM)
        remarks = process.stderr.read()
    assert proxied.content == direct.content == call.response_body
    assert "Call 1" in stray.json()["error"]["message"]
    assert "no recorded call matches" in remarks
    assert process.returncode == 0
    assert [each.status for each in open_capture(tmp_path / "new")] == [200, 200, 400]


def test_a_missing_capture_is_one_line():
    done = wirewitness("playback", "absent")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
