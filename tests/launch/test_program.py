import sys
from pathlib import Path

import pytest

from wirewitness.basics.errors import UserError
from wirewitness.launch.program import resolve

SHIMS = {
    "npm": (
        '@ECHO off\r\nIF EXIST "%dp0%\\node.exe" (\r\n  SET "_prog=%dp0%\\node.exe"\r\n)\r\n'
        'endLocal & "%_prog%"  "%dp0%\\node_modules\\@a\\pi\\cli.js" %*\r\n',
        ["node", "node_modules/@a/pi/cli.js"],
    ),
    "pnpm": (
        '@SETLOCAL\r\n"%~dp0\\node.exe"  "%~dp0\\global\\pi\\cli.js" %*\r\n',
        ["node", "global/pi/cli.js"],
    ),
    "native binary": ('"%dp0%\\node_modules\\pi\\pi.exe"   %*\r\n', ["node_modules/pi/pi.exe"]),
    "another batch file": ("@python agent.py %*\r\n", ["pi.cmd"]),
}


def executable(path, text=""):
    path.write_text(text)
    path.chmod(0o755)


@pytest.mark.parametrize(("shim", "expected"), SHIMS.values(), ids=list(SHIMS))
def test_a_prompt_never_passes_through_an_npm_shim(tmp_path, shim, expected):
    executable(tmp_path / "pi.cmd", shim)
    executable(tmp_path / "node")
    argv = resolve(["pi.cmd", "a & b %c%"], {"PATH": str(tmp_path)}, ".")
    assert argv == [*(str(tmp_path / each) for each in expected), "a & b %c%"]


def test_a_relative_program_is_found_from_the_agents_folder(tmp_path):
    executable(tmp_path / "agent")
    assert resolve(["./agent"], {}, str(tmp_path)) == [str(tmp_path / "agent")]


def test_the_agents_own_path_is_searched():
    python = Path(sys.executable)
    assert resolve([python.name], {"PATH": str(python.parent)}, ".") == [str(python)]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "no such command"),
        ("", "no such command"),
        ("pi -p hello", "separate words"),
        ("./notes.txt", "not an executable"),
    ],
)
def test_a_program_that_cannot_run_is_explained(tmp_path, name, message):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(UserError, match=message):
        resolve([name], {"PATH": str(tmp_path)}, str(tmp_path))
