import os
import signal
import sys

import psutil
import pytest

from tests.launch.agent import wait_for
from wirewitness.basics.errors import UserError
from wirewitness.launch import child

STUBBORN = """
import signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid, flush=True)
open("ready", "w").close()
time.sleep(float(sys.argv[1]))
"""


def unattended(code, *arguments, cwd=".", timeout=120, on_start=lambda child: None):
    argv = [sys.executable, "-c", code, *arguments]
    return child.unattended(argv, os.environ, str(cwd), timeout, on_start)


def test_an_unattended_agent_has_no_input_and_its_output_is_kept():
    code = "import sys; print(repr(sys.stdin.read())); sys.exit('trouble')"
    assert unattended(code) == (1, False, b"''\n", b"trouble\n")


@pytest.mark.parametrize(("seconds", "timeout", "status"), [("600", 0.1, 137), ("0", 120, 0)])
def test_nothing_outlives_an_unattended_run(tmp_path, monkeypatch, seconds, timeout, status):
    monkeypatch.setattr(child, "GRACE", 0.1)

    def ready(_):
        wait_for((tmp_path / "ready").exists)

    ended = unattended(STUBBORN, seconds, cwd=tmp_path, timeout=timeout, on_start=ready)
    assert (ended.status, ended.timed_out) == (status, bool(status))
    wait_for(lambda: gone(int(ended.stdout)))


def test_an_agent_may_outlast_its_launcher_to_save_its_work(monkeypatch):
    monkeypatch.setattr(child, "GRACE", 5)
    code = "import os, time\nif not os.fork(): time.sleep(0.2); print('saved')"
    assert unattended(code).stdout == b"saved\n"


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_signal_gives_the_status_that_a_shell_would():
    ended = unattended("import time; time.sleep(600)", on_start=lambda c: c.signal(signal.SIGTERM))
    assert (ended.status, ended.timed_out) == (143, False)


def test_a_file_that_is_no_program_is_a_users_error(tmp_path):
    (tmp_path / "agent").write_text("print('no interpreter line')")
    (tmp_path / "agent").chmod(0o755)
    with pytest.raises(UserError, match="Cannot run"):
        child.attended([str(tmp_path / "agent")], {}, ".")
