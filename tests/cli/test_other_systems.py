"""What macOS and Windows do differently, as far as any system can imitate it."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest

from tests.auditor.building import Run
from tests.support import ROOT, cli, posix_only
from wirewitness import agents
from wirewitness.agents import Invocation
from wirewitness.agents.database import sqlite_uri
from wirewitness.cli.env import env_command
from wirewitness.model import Text, Thinking

# Only the command line and click are told that this is Windows: pathlib would stop working.
AS_ON_WINDOWS = """
import os, sys, types, click.core, wirewitness.cli

class Sys:
    platform = "win32"
    __getattr__ = staticmethod(lambda name: getattr(sys, name))

wirewitness.cli.sys = Sys()
click.core.os = types.SimpleNamespace(**vars(os) | {"name": "nt"})
"""
CAPTURE = ROOT / "captures" / "coder-intact"


def on_windows(*arguments, setup="", **options):
    program = f"{AS_ON_WINDOWS}\n{setup}\nwirewitness.cli.main()"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, **options)


def test_an_agents_command_is_not_expanded(tmp_path):
    (tmp_path / "notes.txt").touch()
    echo = [sys.executable, "-c", "import sys; print(sys.argv[1:])"]
    done = on_windows("run", "--", *echo, "*.txt", "$HOME", "~", cwd=tmp_path)
    assert done.stdout.strip() == b"['*.txt', '$HOME', '~']"


def test_paths_are_still_expanded():
    done = on_windows("stats", "--json", CAPTURE.parent / "coder-int*")
    assert json.loads(done.stdout)["models"]["scripted"]["turns"] == 2


def test_a_path_may_begin_with_a_tilde_that_no_shell_has_expanded(private_home):
    cli("audit", CAPTURE, "--junit", "~/audit.xml")
    assert (private_home / "audit.xml").exists()


def test_redirected_output_is_utf_8_whatever_the_code_page(tmp_path):
    capture = Run(tmp_path).ask("Tea?").reply(Thinking("抹茶"), Text("Yes.")).capture()
    setup = "sys.stdout.reconfigure(encoding='cp1252')"
    assert on_windows("show", f"{capture}:1", "--thinking", setup=setup).stdout.strip() == (
        "抹茶".encode()
    )


def test_a_closed_pipe_ends_quietly_though_it_is_called_an_invalid_argument():
    setup = """
import errno, io

class Closed(io.FileIO):
    def write(self, data):
        if os.path.samestat(os.fstat(1), os.stat(os.devnull)):
            return len(data)
        raise OSError(errno.EINVAL, "Invalid argument")

sys.stdout = io.TextIOWrapper(io.BufferedWriter(Closed(1, "w", closefd=False)))
"""
    done = on_windows("show", CAPTURE, setup=setup)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(("shell", "word"), [(None, "Invoke-Expression"), ("bash", "eval")])
def test_the_suggested_command_suits_the_shell(monkeypatch, shell, word):
    monkeypatch.setattr(os, "environ", {"SHELL": shell} if shell else {})
    monkeypatch.setattr(sys, "platform", "win32")
    assert word in env_command()


@pytest.mark.parametrize(("platform", "home"), [("win32", "profile"), ("darwin", "home")])
def test_the_home_is_the_one_that_agents_use(monkeypatch, platform, home):
    run = Invocation([], Path(), {"HOME": "home", "USERPROFILE": "profile"})
    monkeypatch.setattr(sys, "platform", platform)
    assert run.home.name == home


@pytest.mark.parametrize(
    "command",
    [
        [r"C:\Users\Zoe\AppData\Roaming\npm\LLM.CMD"],
        ["cmd.exe", "/C", "llm", "hi"],
        ["py", "-3", "-m", "llm"],
    ],
)
def test_an_agent_is_known_behind_the_launchers_of_windows(command):
    assert agents.of_command(command).name == "llm"


@posix_only
def test_a_database_opens_on_a_share(tmp_path):
    """Elsewhere two slashes lead to the root, so the first folder can stand for a server."""
    with closing(sqlite3.connect(tmp_path / "chat.db")) as database:
        database.execute("create table said (text)")
    share = PureWindowsPath(f"/{tmp_path / 'chat.db'}")
    with pytest.raises(sqlite3.OperationalError, match="authority"):
        sqlite3.connect(share.as_uri(), uri=True)
    with closing(sqlite3.connect(sqlite_uri(share.as_uri()) + "?mode=ro", uri=True)) as database:
        assert database.execute("select * from said").fetchall() == []


@pytest.mark.parametrize("name", [".DS_Store", "._chat.jsonl", "Thumbs.db"])
def test_what_a_file_manager_leaves_in_a_folder_hides_no_loss(tmp_path, name):
    run = Run(tmp_path).ask("How many jars are left?").reply(Text("Twelve jars are left."))
    (saved := tmp_path / "saved").mkdir()
    question = {"role": "user", "content": "How many jars are left?"}
    (saved / "chat.jsonl").write_text(json.dumps(question))
    (saved / name).write_bytes(b"\0\0\0\1Bud1" + bytes(4096))
    assert [each.path.name for each in agents.read_transcripts([saved])] == ["chat.jsonl"]
    assert run.audit(saved).verdict == "loss"
