"""A process that outlives a run keeps its network, and its life."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.launch import agent
from tests.launch.agent import ANSWER, wait_for
from tests.support import WIREWITNESS, wirewitness
from wirewitness import witness
from wirewitness.capture import open_capture
from wirewitness.launch import survivors
from wirewitness.launch.survivors import ProxyUsers
from wirewitness.model import Reply, Text
from wirewitness.playback import Provider, in_turn

# It waits to be told, calls the model with the environment that it inherited, and ends.
DAEMON = f"""
import os, sys
sys.path.insert(0, {str(Path(agent.__file__).parent)!r})
from agent import Path, ask, wait_for
Path("draft").write_text(os.environ["HTTPS_PROXY"])
os.rename("draft", "proxy")
wait_for(Path("go").exists)
try:
    answer = ask(sys.argv[1])["content"]
except OSError as error:
    answer = repr(error)
Path("draft").write_text(answer)
os.rename("draft", "answer")
"""
DETACH = """
import os, subprocess, sys, time
quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
subprocess.Popen([sys.executable, "-c", *sys.argv[1:]], start_new_session=True, **quiet)
while not os.path.exists("proxy"): time.sleep(0.02)
"""


@pytest.fixture(params=[True, False], ids=["TLS", "plain HTTP"])
def provider(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Provider(in_turn(Reply((Text(ANSWER),))), tls=request.param) as provider:
        if provider.ca_file:
            monkeypatch.setenv("SSL_CERT_FILE", str(provider.ca_file))
        yield provider
    Path("go").touch()


def answer_of_the_daemon():
    Path("go").touch()
    wait_for(Path("answer").exists)
    return Path("answer").read_text()


def port_is_closed():
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", int(Path("proxy").read_text().split(":")[-1])))


def test_a_daemon_keeps_its_network_and_the_standby_ends_after_it(provider):
    command = [sys.executable, "-c", DETACH, DAEMON, provider.url]
    done = wirewitness("run", "--out", "out", "--", *command)
    assert "Still running, and no longer recorded: python" in done.stderr
    assert answer_of_the_daemon() == ANSWER
    assert len(open_capture("out")) == 0
    wait_for(port_is_closed)


def test_an_agent_keeps_its_network_when_we_are_killed(provider):
    command = [*WIREWITNESS, "run", "--", sys.executable, "-c", DAEMON, provider.url]
    with subprocess.Popen(command) as run:
        wait_for(Path("proxy").exists)
        run.kill()
    assert answer_of_the_daemon() == ANSWER


def test_a_child_of_the_python_api_keeps_its_network(provider):
    with witness():
        subprocess.run([sys.executable, "-c", DETACH, DAEMON, provider.url], check=True)
    assert answer_of_the_daemon() == ANSWER


def test_a_run_that_leaves_nothing_says_nothing(tmp_path):
    code = "import os; open('proxy', 'w').write(os.environ['HTTPS_PROXY'])"
    done = wirewitness("run", "--json", "--", sys.executable, "-c", code, cwd=tmp_path)
    assert json.loads(done.stderr)["exit_status"] == 0
    assert "Still running" not in done.stderr


def test_only_newer_processes_with_our_address_are_ended():
    def sleeper(env):
        code = "print(flush=True); input()"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen([sys.executable, "-c", code], env=env, **pipes)
        process.stdout.readline()
        return process

    with socket.create_server(("127.0.0.1", 0)) as listener:
        ours = os.environ | {"https_proxy": f"http://127.0.0.1:{listener.getsockname()[1]}"}
        with sleeper(ours) as older:
            users = ProxyUsers.from_now_on(listener)
            with sleeper(ours) as user, sleeper(os.environ) as stranger, sleeper({}) as blank:
                assert psutil.Process(blank.pid) in users.unreadable()
                users.end()
                assert user.wait() != 0
                assert [each.poll() for each in (older, stranger, blank)] == [None] * 3


def test_on_windows_the_standby_is_the_real_python_in_our_virtual_environment(monkeypatch):
    windows = SimpleNamespace(**vars(sys) | {"platform": "win32"})
    monkeypatch.setattr(survivors, "sys", windows)
    monkeypatch.setattr(subprocess, "CREATE_NO_WINDOW", 0, raising=False)
    options = survivors._detached(None)
    assert options["executable"] == sys._base_executable
    script = "import os, wirewitness; print(os.getpid())"
    with subprocess.Popen(["python", "-Pc", script], stdout=subprocess.PIPE, **options) as process:
        assert int(process.stdout.read()) == process.pid
