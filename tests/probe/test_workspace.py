from pathlib import Path

import pytest

from wirewitness import agents
from wirewitness.basics.errors import UserError
from wirewitness.probe import Target, workspace
from wirewitness.probe.environment import KEY, environment

SECRET = "sk-real0123456789abcdefghij"


def throwaway(target):
    return workspace.throwaway(target, workspace.list_project(target, target.cwd / "out"))


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")


def test_no_secret_is_inherited(tmp_path):
    names = ["OPENAI_API_KEY", "ACME_API_KEY_2", "GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "UNNAMED"]
    given = dict.fromkeys(names, SECRET) | {"DATABASE_URL": "postgres://me:hunter2@db.test/x"}
    env = environment(Target(["agent"], env=given | {"MODE": "fast"}), tmp_path)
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
    env = environment(Target(["agent"], env=dict(given)), tmp_path)
    assert [name for name, value in env.items() if value == "/real"] == []
    assert env["HOME"] == str(tmp_path)


def test_programs_below_the_real_home_still_start(private_home, tmp_path):
    (private_home / ".pyenv").mkdir()
    given = {"HOME": str(private_home), "USERPROFILE": str(private_home), "JAVA_HOME": "/jdk"}
    env = environment(Target(["agent"], env=given), tmp_path)
    assert (env["PYENV_ROOT"], env["JAVA_HOME"]) == (str(private_home / ".pyenv"), "/jdk")
    assert "VOLTA_HOME" not in env


def test_copies_take_their_places_and_lead_back_nowhere(private_home):
    project, linked = private_home / "project", private_home / "dotfiles" / "models.json"
    for file in (linked, project / "ci" / ".codex" / "config.toml", private_home / ".pi" / "a"):
        file.parent.mkdir(parents=True)
        file.write_text("mine")
    (private_home / ".pi" / "models.json").symlink_to(linked)
    target = Target(["agent"], copies=[Path("~/.pi"), Path("ci/.codex")], cwd=project)
    with throwaway(target) as space:
        home = space.home
        assert (home / ".codex" / "config.toml").read_text() == "mine"
        assert (home / ".pi" / "models.json").read_text() == "mine"
        (home / ".pi" / "models.json").write_text("changed")
    assert linked.read_text() == "mine"
    assert not home.exists()


def test_a_missing_copy_is_refused(tmp_path):
    with pytest.raises(UserError, match="Cannot copy gone"):
        workspace.home_files(Target(["agent"], copies=[Path("gone")], cwd=tmp_path))


def test_the_folder_is_copied_but_for_packages_history_and_what_is_too_large(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "ENTRY_LIMIT", 10)
    project = tmp_path / "project"
    write(project, "agent.py", "lib/a.py", "node_modules/x/i.js", ".git/config", "out/text/log")
    write(project, "chat.db", "chat.db-wal", *(f"data/{number}" for number in range(20)))
    with throwaway(Target(["agent"], transcripts=[Path("chat.db")], cwd=project)) as space:
        files = {file.relative_to(space.folder) for file in workspace.files_at(space.folder)}
        assert files == {Path("agent.py"), Path("lib/a.py"), Path(".git/HEAD")}
        assert (space.folder / "node_modules/x/i.js").exists()
    assert (project / "node_modules/x/i.js").exists()


def test_the_hidden_folders_of_a_home_are_never_copied(private_home):
    write(private_home, "agent.py", ".ssh/id", ".local/bin/agent")
    with throwaway(Target(["agent"], cwd=private_home)) as space:
        assert [file.name for file in workspace.files_at(space.folder)] == ["agent.py"]
        program = str(private_home / ".local/bin/agent")
        assert space.words([program]) == [program]


def test_paths_in_a_command_lead_into_the_copy(tmp_path):
    project = tmp_path / "project"
    write(tmp_path, "project/agent.py", "project/.venv/pyvenv.cfg", "project/.venv/python", "x.py")
    target = Target(["agent"], transcripts=[tmp_path / "chat.json"], cwd=project)
    with throwaway(target) as space:
        expected = {
            f"{project}/agent.py": f"{space.folder}/agent.py",
            f"--log={project}/new/log": f"--log={space.folder}/new/log",
            f"{tmp_path}/chat.json": f"{space.root}/elsewhere/chat.json",
            ".venv/python": f"{project}/.venv/python",
            "../x.py": f"{tmp_path}/x.py",
        }
        unchanged = ["./agent.py", "anthropic/claude", "https://provider.test/v1", "a/b " * 2000]
        assert space.words([*expected, *unchanged]) == [*expected.values(), *unchanged]
