"""An agent that would leave its calls to a daemon makes them itself under `run`."""

import os
import shlex
import sys
from tempfile import TemporaryDirectory

import psutil
import pytest

from tests.agents import real
from tests.agents.screen import Screen
from tests.support import WIREWITNESS
from wirewitness.basics import jsonio
from wirewitness.launch.daemons import without_daemon
from wirewitness.model import Reply, Text, text_of
from wirewitness.playback import Provider

COMMANDS = {
    "codex": "codex --no-daemon",
    "env A=1 codex resume --last": "env A=1 codex --no-daemon resume --last",
    "codex resume --no-daemon": None,
    "codex exec hi": None,
    "codex --remote=unix://": None,
    "pi -p codex": None,
}


def codex_whose_help_is(text, folder):
    (folder / "codex").write_text(f"#!{sys.executable}\nprint({text!r})")
    (folder / "codex").chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.defpath}"}


@pytest.mark.parametrize(("given", "run"), COMMANDS.items(), ids=list(COMMANDS))
def test_the_option_goes_after_the_agents_name(given, run, tmp_path):
    env = codex_whose_help_is("--no-daemon  Run alone", tmp_path)
    assert without_daemon(given.split(), env, str(tmp_path)) == (run or given).split()


def test_a_version_without_the_option_is_not_given_it(tmp_path):
    env = codex_whose_help_is("--model  The model", tmp_path)
    assert without_daemon(["codex"], env, str(tmp_path)) == ["codex"]


def converse(screen, command, question):
    screen.enter(f"clear; {command}; echo ended-$((6 * 7))", until="OpenAI Codex")
    screen.wait(lambda: "loading" not in screen.text)
    screen.enter(question, until=question.upper())
    screen.enter("/quit", until="ended-42")


def test_the_real_codex_works_before_during_and_after(tmp_path):
    """Its settings leave the daemon on, as they do by default."""

    def shout(request):
        return Reply((Text(text_of(request.prompt.messages[-1].parts).upper()),))

    with real.loopback_only(), Provider(shout) as provider, TemporaryDirectory() as short:
        setup = real.prepare("codex", short, provider.url)  # A socket's path has to be short.
        config = setup.home / ".codex" / "config.toml"
        settings = config.read_text().replace("daemon_auto_start = false", "")
        settings = settings.replace('model = "gpt-5.5"', "")
        config.write_text(f'{settings}\n[projects."{setup.cwd}"]\ntrust_level = "trusted"\n')
        (config.parent / "auth.json").write_text('{"OPENAI_API_KEY": "made-up-key-0000"}')
        codex, screen = setup.command[0], Screen(setup)

        def under_run(name):
            report = tmp_path / f"{name}.json"
            words = [*WIREWITNESS, "run", "--json-file", str(report), "--", codex]
            converse(screen, shlex.join(words), f"question {name}")
            return jsonio.loads(report.read_bytes())["verdict"]

        def daemons():
            ours = [each for each in psutil.process_iter(["environ"]) if each.info["environ"]]
            ours = [each for each in ours if each.info["environ"].get("HOME") == str(setup.home)]
            return [each for each in ours if "app-server" in each.cmdline()]

        try:
            assert (under_run("first"), daemons()) == ("intact", [])
            converse(screen, codex, "question between")
            assert daemons()
            assert under_run("second") == "intact"
            converse(screen, codex, "question after")
        finally:
            print(screen.tmux("capture-pane", "-p"))
            screen.tmux("kill-server")
            for daemon in daemons():
                daemon.kill()
