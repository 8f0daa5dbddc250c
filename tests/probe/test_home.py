from pathlib import Path

import pytest

from wirewitness import agents
from wirewitness.errors import UserError
from wirewitness.probe import Subject
from wirewitness.probe.home import KEY, copied_files, environment, throwaway_home

SECRET = "sk-real0123456789abcdefghij"


def test_no_secret_is_inherited(tmp_path):
    names = ["OPENAI_API_KEY", "ACME_API_KEY_2", "GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "UNNAMED"]
    given = dict.fromkeys(names, SECRET) | {"DATABASE_URL": "postgres://me:hunter2@db.test/x"}
    env = environment(Subject(["agent"], env=given | {"MODE": "fast"}), tmp_path)
    assert [env[name] for name in [*names, "ANTHROPIC_API_KEY"]] == [KEY] * 6
    assert "hunter2" not in env["DATABASE_URL"]
    assert env["MODE"] == "fast"


def test_no_variable_that_moves_a_known_agents_files_is_inherited(tmp_path):
    class Consulted(dict):
        def get(self, name):
            self[name] = "/real"

    given = Consulted()
    for agent in agents.all_agents():
        list(agent.locations(agents.Invocation(["agent"], tmp_path, given)))
    assert {"HOME", "CODEX_HOME", "LLM_USER_PATH", "XDG_DATA_HOME"} <= given.keys()
    env = environment(Subject(["agent"], env=dict(given)), tmp_path)
    assert [name for name, value in env.items() if value == "/real"] == []
    assert env["HOME"] == str(tmp_path)


def test_programs_below_the_real_home_still_start(private_home, tmp_path):
    (private_home / ".pyenv").mkdir()
    given = {"HOME": str(private_home), "USERPROFILE": str(private_home), "JAVA_HOME": "/jdk"}
    env = environment(Subject(["agent"], env=given), tmp_path)
    assert (env["PYENV_ROOT"], env["JAVA_HOME"]) == (str(private_home / ".pyenv"), "/jdk")
    assert "VOLTA_HOME" not in env


def test_copies_take_their_places_and_lead_back_nowhere(private_home):
    project, linked = private_home / "project", private_home / "dotfiles" / "models.json"
    for file in (linked, project / "ci" / ".codex" / "config.toml", private_home / ".pi" / "a"):
        file.parent.mkdir(parents=True)
        file.write_text("mine")
    (private_home / ".pi" / "models.json").symlink_to(linked)
    subject = Subject(["agent"], copies=[Path("~/.pi"), Path("ci/.codex")], cwd=project)
    with throwaway_home(subject) as home:
        assert (home / ".codex" / "config.toml").read_text() == "mine"
        assert (home / ".pi" / "models.json").read_text() == "mine"
        (home / ".pi" / "models.json").write_text("changed")
    assert linked.read_text() == "mine"
    assert not home.exists()


def test_a_missing_copy_is_refused(tmp_path):
    with pytest.raises(UserError, match="Cannot copy gone"):
        copied_files(Subject(["agent"], copies=[Path("gone")], cwd=tmp_path))
