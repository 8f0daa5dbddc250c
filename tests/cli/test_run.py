import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.launch import agent
from tests.launch.agent import ANSWER, THINKING
from tests.support import WIREWITNESS, wirewitness
from wirewitness.capture import locate, open_capture
from wirewitness.launch.diagnosis import FAILED
from wirewitness.model import Reply, Text, Thinking
from wirewitness.playback import Provider, in_turn

pty = pytest.importorskip("pty")  # Windows has neither that nor these signals.

SAVE = "save(transcript, message)"
LOSE = f"del message['reasoning_content']; {SAVE}"
LINGER = f"{SAVE}; print('ready', flush=True); time.sleep(600)"


@pytest.fixture(scope="module")
def provider():
    with Provider(in_turn(Reply((Thinking(THINKING), Text(ANSWER)))), tls=True) as provider:
        yield provider


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def arguments(provider):
    def build(code, *options):
        ours = ["run", "--upstream-ca", str(provider.ca_file), "--transcript", "log.jsonl"]
        theirs = [sys.executable, agent.__file__, provider.url, "log.jsonl", code]
        return [*ours, *options, "--", *theirs]

    return build


def python(code, *options):
    return wirewitness("run", *options, "--", sys.executable, "-c", code)


def test_the_agent_keeps_its_streams_and_the_capture_remembers_the_run(arguments, tmp_path):
    echoing = arguments(f"{SAVE}; print(input().upper())", "--out", "out")
    done = wirewitness(*echoing, input="hi\n", stdin=None)
    assert (done.returncode, done.stdout) == (0, "HI\n")
    assert f"{len(THINKING)} characters" in done.stderr
    about = open_capture("out").about
    assert (about.command[0], about.cwd, about.exit_status) == (sys.executable, str(tmp_path), 0)
    assert about.transcripts == (str(tmp_path / "log.jsonl"),)
    assert json.loads(wirewitness("audit", "--json", cwd="/").stdout)["verdict"] == "intact"


STATUSES = {
    "a loss alone changes nothing": (LOSE, [], 0, "loss"),
    "a loss fails on request": (LOSE, ["--fail-on-loss"], 1, "loss"),
    "an accepted loss passes": (LOSE, ["--fail-on-loss", "--accept", "thinking"], 0, "intact"),
    "a failed agent comes first": (f"{LOSE}; sys.exit(7)", ["--fail-on-loss"], 7, "loss"),
    "no transcript was written": ("pass", ["--fail-on-loss"], 3, "inconclusive"),
}


@pytest.mark.parametrize(
    ("code", "options", "status", "verdict"), STATUSES.values(), ids=list(STATUSES)
)
def test_exit_status(arguments, code, options, status, verdict):
    done = wirewitness(
        *arguments(code, "--json", "--out", "out", "--json-file", "out/audit.json", *options)
    )
    assert (done.returncode, json.loads(done.stderr)["verdict"]) == (status, verdict)
    assert Path("out/audit.json").read_text() == done.stderr.lstrip()


def test_a_transcript_that_is_written_after_the_agent_ends_is_waited_for(arguments):
    late = f"""
import os
parent = os.getpid()
if not os.fork():
    wait_for(lambda: os.getppid() != parent)
    time.sleep(0.3)
    {SAVE}
"""
    assert wirewitness(*arguments(late, "--fail-on-loss")).returncode == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_is_passed_on_and_the_capture_is_finished(arguments, number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [*WIREWITNESS, *arguments(LINGER, "--json")]
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
        report = json.loads(process.stderr.read().splitlines()[-1])
    assert (process.returncode, report["verdict"]) == (128 + number, "intact")
    assert open_capture(locate.newest()).about.gaps == ()


class Terminal:
    """A command in the foreground of a real pseudo-terminal."""

    def __init__(self, *command):
        self.keys, side = pty.openpty()
        login = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"
        self.process = subprocess.Popen([sys.executable, "-c", login, *command], stdin=side)
        os.close(side)
        self.screen = b""

    def type(self, keys):
        os.write(self.keys, keys)

    def expect(self, text):
        while text not in self.screen:
            self.screen += os.read(self.keys, 4096)
        before, _, self.screen = self.screen.partition(text)
        return before


def test_ctrl_c_reaches_the_agent_once_and_does_not_stop_the_proxy(arguments):
    code = f"""
import signal
presses = []
signal.signal(signal.SIGINT, lambda *_: presses.append(1))
print("ready", sys.stdin.isatty(), sys.stdout.isatty())
wait_for(lambda: presses)
second = ask(url)
print("presses", len(presses), second["content"])
{SAVE}
"""
    terminal = Terminal(*WIREWITNESS, *arguments(code))
    assert terminal.expect(b"ready True True") == b""
    terminal.type(b"\x03")
    terminal.expect(f"presses 1 {ANSWER}".encode())
    terminal.expect(b"The capture is in")
    assert terminal.process.wait() == 0


@pytest.mark.parametrize("suspend", ["", "os.kill(os.getpid(), signal.SIGSTOP)"])
def test_a_suspended_agent_gives_the_shell_back_and_resumes(arguments, suspend):
    code = f"import os, signal\nprint('ready')\n{suspend}\nprint(input().upper())\n{SAVE}"
    job = '"$@"; echo suspended; fg > /dev/null; echo "ended $?"'
    terminal = Terminal("bash", "-m", "-c", job, "bash", *WIREWITNESS, *arguments(code))
    terminal.expect(b"ready\r\n")
    terminal.type(b"" if suspend else b"\x1a")
    terminal.expect(b"suspended")
    terminal.type(b"again\n")
    terminal.expect(b"AGAIN")
    terminal.expect(b"ended 0")
    assert terminal.process.wait() == 0


POST = "import urllib.request as u, ssl; u.urlopen('{url}/v2/talk', b'{{}}'{more})"
SILENCES = {
    "never used the proxy": "pass",
    "refused our certificate": POST.replace("{more}", ", context=ssl.SSLContext(16)"),
    "--include 127.0.0.1": POST.replace("{more}", ""),
    "called no model": "import urllib.request as u; u.urlopen('{url}/v1/models')",
}


@pytest.mark.parametrize(("reason", "code"), SILENCES.items(), ids=list(SILENCES))
def test_an_empty_capture_is_explained(provider, reason, code):
    done = python(code.format(url=provider.url), "--json", "--upstream-ca", provider.ca_file)
    report = json.loads(done.stderr.splitlines()[-1])
    [problem] = [problem for problem in report["problems"] if problem != FAILED]
    assert (report["verdict"], reason in problem) == ("inconclusive", True)


def test_a_provider_that_the_proxy_does_not_trust_is_explained(provider):
    done = wirewitness("run", sys.executable, agent.__file__, provider.url, "log.jsonl")
    assert "--upstream-ca" in done.stderr


MISTAKES = {
    "no such command": ["--", "no-such-agent"],
    "nobody": ["--agent", "nobody", "--", "touch", "ran"],
    "thinkign": ["--accept", "thinkign", "--", "touch", "ran"],
    "absent": ["--playback", "absent", "--", "touch", "ran"],
    "nowhere": ["--json-file", "nowhere/audit.json", "--", "touch", "ran"],
}


@pytest.mark.parametrize(("word", "options"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_mistake_is_one_line_and_comes_before_the_agent_runs(word, options):
    done = wirewitness("run", *options)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert word in done.stderr
    assert [*Path().iterdir(), *locate.captures_folder().glob("*")] == []


def test_a_recorded_loss_is_reproduced_and_its_fix_proved_without_the_provider(arguments, provider):
    wirewitness(*arguments(LOSE, "--out", "reported"))
    asked = len(provider.requests)
    options = ["--playback", "reported", "--fail-on-loss"]
    statuses = [wirewitness(*arguments(code, *options)).returncode for code in (LOSE, SAVE)]
    assert (statuses, len(provider.requests)) == ([1, 0], asked)


STALE = "import os; os.utime(transcript, (1.5, 1.5))"
STRAY = f"""
{SAVE}
QUESTION["content"] = "And 18*23?"
try: ask(url)
except OSError: pass
"""


@pytest.mark.parametrize(
    ("code", "reason"), [(STALE, "left from an earlier run"), (STRAY, "no recorded call matches")]
)
def test_a_playback_that_proves_nothing_does_not_pass(arguments, code, reason):
    wirewitness(*arguments(SAVE, "--out", "good"))
    done = wirewitness(*arguments(code, "--playback", "good", "--fail-on-loss"))
    assert done.returncode == 3
    assert reason in done.stderr


APPENDS = {
    "JSON Lines": """
print(json.dumps(QUESTION), json.dumps(message), sep="\\n", file=open(transcript, "a"))
""",
    "text": "print(QUESTION['content'], *message.values(), sep='\\n', file=open(transcript, 'a'))",
    "one document": """
log = Path(transcript)
old = json.loads(log.read_text())["messages"] if log.exists() else []
log.write_text(json.dumps({"saved": time.time(), "messages": [*old, QUESTION, message]}))
""",
    "written afresh": """
Path(transcript).write_text(json.dumps({"saved": time.time(), "messages": [QUESTION, message]}))
""",
    "a file for each run": """
Path(transcript).mkdir(exist_ok=True)
save(Path(transcript, str(time.time())), message)
""",
}


@pytest.mark.parametrize("code", APPENDS.values(), ids=list(APPENDS))
def test_an_earlier_copy_of_the_reply_hides_no_loss(arguments, code):
    cut = f"message['reasoning_content'] = THINKING[:40]\n{code}"
    runs = [wirewitness(*arguments(each, "--fail-on-loss")) for each in (code, code, cut)]
    assert [run.returncode for run in runs] == [0, 0, 1]


def test_an_agent_that_fails_at_once_is_not_first_accused_of_avoiding_the_proxy():
    done = python("raise SystemExit('no key')", "--json")
    assert "wirewitness probe" in json.loads(done.stderr.splitlines()[-1])["problems"][0]
