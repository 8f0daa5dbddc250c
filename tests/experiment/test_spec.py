import json
import sys

import pytest

from tests.support import ROOT, cli
from tests.trials import SYSTEM, recording, thinks
from wirewitness import experiment
from wirewitness.basics.errors import UserError
from wirewitness.experiment.spec import configs, read_spec
from wirewitness.model import Reply, Text, Thinking
from wirewitness.playback import Provider

START = '[request]\nurl = "https://example.com/v1"\nmodel = "m"\n[prompts]\np = "Why?"\n'
CONFIG = START + '[[config]]\nname = "a"\n'


def read(folder, text):
    (folder / "spec.toml").write_bytes(text.encode())
    return read_spec(folder / "spec.toml")


MISTAKES = [
    ("trails = 3\n" + CONFIG, "there is no key 'trails'. Did you mean 'trials'?"),
    ('trials = "3"\n' + CONFIG, "trials must be a whole number"),
    ("trials = 0\n" + CONFIG, "trials must be from 1"),
    ('measure = "thinking"\n' + CONFIG, "Did you mean 'thinking_chars'?"),
    (CONFIG + "Tools = false", "[[config]] 1: there is no key 'Tools'. Did you mean 'tools'?"),
    (CONFIG + "temperature = 0", "there is no key 'temperature'. Choose from"),
    (CONFIG + 'tools = ["read"]', "the request has no tool 'read'"),
    (CONFIG + 'tools = [{nmae = "x"}]', "tools: there is no key 'nmae'"),
    (CONFIG + 'system.file = "nowhere.md"', "[[config]] 1: Cannot read"),
    (CONFIG + "set.when = 2027-01-01", "when holds 2027-01-01, which is not JSON"),
    (CONFIG + 'unset = ["seed"]', "[[config]] 1: Cannot unset seed"),
    (CONFIG + 'each.level = ["x"]\nmodel = "{levle}"', "nothing but the name uses {level}"),
    (CONFIG + 'each.n = [1, 2]\nset.n = "{n}"', "2 configs are named 'a'"),
    (CONFIG + 'command = "pi {prompt}"\ntools = false', "tools means nothing to a config that has"),
    (CONFIG + 'command = "pi \\u0000 {prompt}"', "a NUL character"),
    (CONFIG + 'command = "pi"', "has {prompt} in it"),
    (CONFIG + 'command = "pi {prompt}"\nagent = "pie"', "Did you mean 'pi'?"),
    (CONFIG + '[[compare]]\na = "a"\nb = "aa"', "there is no config 'aa'. Did you mean 'a'?"),
    (CONFIG + '[[compare]]\na = "a"\nb = "a"', "a and b are the same"),
    (CONFIG.replace("model", "key_env"), "[request]: there is no key 'key_env'"),
    (CONFIG.replace("[[config]]", "[config]"), "config must be a list"),
    (START, "it has no [[config]]"),
    ('[[config]]\nname = "a"', "add [request], or use --from"),
    ("a = \n", "is not valid TOML: Invalid value (at line 1"),
]


@pytest.mark.parametrize(("text", "words"), MISTAKES, ids=[words for _, words in MISTAKES])
def test_a_mistake_is_named_with_its_place(tmp_path, text, words):
    with pytest.raises(UserError) as error:
        read(tmp_path, text)
    assert str(error.value).startswith(str(tmp_path / "spec.toml"))
    assert words in str(error.value)


def test_a_request_from_scratch_needs_a_url_from_somewhere(tmp_path):
    read(tmp_path, CONFIG.replace("url = ", "# "))
    assert "has no URL" in cli("experiment", tmp_path / "spec.toml", "--dry-run").stderr


def test_a_bom_and_crlf_change_nothing(tmp_path):
    text = CONFIG + 'system = """\nOne.\nTwo é."""\n'
    clean, saved = read(tmp_path, text), read(tmp_path, "\ufeff" + text.replace("\n", "\r\n"))
    assert saved.cells[0].work.prompt.system == "One.\nTwo é."
    assert saved.cells[0].id == clean.cells[0].id


def test_configs_edit_a_recorded_call_beside_the_spec(tmp_path):
    recording(tmp_path)
    text = """
        request.from = "recorded:1"
        [[config]]
        name = "as it was"
        [[config]]
        each = { budget = [10, 20], model = ["x"] }
        model = "{model}-1"
        system = false
        tools = ["shell", { name = "new" }]
        set.thinking = { type = "enabled", budget_tokens = "{budget}" }
    """
    plan = read(tmp_path, text)
    assert [(a.config, b.config) for a, b in plan.families[0]] == [
        ("as it was", "10 x"),
        ("as it was", "20 x"),
    ]
    first, _, last = (cell.work.prompt for cell in plan.cells)
    assert (first.system, last.system, last.model) == (SYSTEM, "", "x-1")
    assert [tool.name for tool in last.tools] == ["shell", "new"]
    assert last.thinking == {"thinking": {"type": "enabled", "budget_tokens": 20}}


def test_a_prompt_is_one_word_of_a_command_whatever_it_holds(tmp_path):
    text = """
        prompts.p = "it's $(a) b"
        [[config]]
        each.n = [1]
        command = "x -n {n} 'a b' {prompt}"
    """
    assert read(tmp_path, text).cells[0].work.argv == ("x", "-n", "1", "a b", "it's $(a) b")


def test_on_windows_a_backslash_in_a_command_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(configs, "_ESCAPE", "")
    text = CONFIG + r"""command = 'C:\bin\pi.exe "C:\My files\" #1 {prompt}'"""
    argv = read(tmp_path, text).cells[0].work.argv
    assert argv == ("C:\\bin\\pi.exe", "C:\\My files\\", "#1", "Why?")


SHAPED, INHERITED = "sk-proj-madeUp0123456789abcdefgh", "made-up-0123456789"
PRIVATE = {
    "../diary.md": ("Dear diary", "outside the spec's folder"),
    "agent/../../diary.md": ("Dear diary", "outside the spec's folder"),
    ".env": ("A=b", "is a hidden file"),
    ".git/config": ("[core]", "is a hidden file"),
    "keys.txt": (f"Use {SHAPED}.", "looks like a credential"),
    "notes.txt": (f"Use {INHERITED}.", "looks like a credential"),
}


@pytest.mark.parametrize("key", ["system", "tools"])
@pytest.mark.parametrize("name", PRIVATE)
def test_a_spec_reads_no_private_file_unless_the_user_names_it(tmp_path, monkeypatch, key, name):
    monkeypatch.setenv("DB_PASSWORD", INHERITED)
    content, reason = PRIVATE[name]
    spec, path = tmp_path / "specs/spec.toml", (tmp_path / "specs" / name).resolve()
    for folder in (spec.parent, path.parent):
        folder.mkdir(exist_ok=True)
    path.write_text(json.dumps([{"name": "x", "description": content}]))
    spec.write_text(CONFIG + f'{key}.file = "{name}"')
    with Provider(lambda request: thinks(9)) as provider:
        command = ["experiment", spec, "--url", provider.url, "--trials", 1, "--yes"]
        refused = cli(*command)
        assert (refused.exit_code, provider.requests) == (2, [])
        assert reason in refused.stderr
        allowed = cli(*command, "--allow-read", path, "--out", tmp_path / "out")
    assert f"  read {path}\n" in allowed.stderr
    assert content.encode() in provider.requests[0].body
    assert INHERITED not in (tmp_path / "out/configs.json").read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_a_link_does_not_lead_out_of_the_specs_folder(tmp_path):
    (tmp_path / "specs").mkdir()
    (tmp_path / "diary.md").write_text("Dear diary")
    (tmp_path / "specs/system.md").symlink_to(tmp_path / "diary.md")
    with pytest.raises(UserError, match=r"diary\.md lies outside"):
        read(tmp_path / "specs", CONFIG + 'system.file = "system.md"')
    assert read_spec(tmp_path / "specs/spec.toml", allowed=[tmp_path]).reads


def test_a_spec_cannot_send_a_recorded_call_elsewhere_and_the_plan_names_the_call(tmp_path):
    path = recording(tmp_path).path.resolve()
    text = 'request.from = "recorded:1"\n[[config]]\nname = "a"'
    with pytest.raises(UserError, match=r"another host, https://other\.test"):
        read(tmp_path, 'request.url = "https://other.test/v1"\n' + text)
    assert read(tmp_path, text).reads == (f"{path}:1",)


def test_the_plan_masks_a_commands_keys_and_none_of_its_code(tmp_path):
    command = ["sh", "-c", "token=$(./upload)", "--api-key", INHERITED, "{prompt}"]
    read(tmp_path, CONFIG + f'command = {json.dumps(command)}\ncwd = "."')
    shown = f"run sh -c 'token=$(./upload)' --api-key '[masked]' 'Why?' in {tmp_path.resolve()}"
    assert shown in cli("experiment", tmp_path / "spec.toml", "--dry-run").stdout


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.toml")), ids=lambda it: it.name)
def test_the_examples_can_be_planned_without_a_key(path):
    done = cli("experiment", path, "--dry-run", "--json")
    assert json.loads(done.stdout)["calls"] >= 20


AGENT = """
import json, os, sys, urllib.request
if sys.argv[1] == "broken":
    sys.exit("Bad key " + os.environ["ZAI_API_KEY"])
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Why?"}]}).encode()
headers = {"authorization": "Bearer " + os.environ["ZAI_API_KEY"]}
request = urllib.request.Request("https://llm.test/v1/chat/completions", body, headers)
message = json.load(urllib.request.urlopen(request))["choices"][0]["message"]
if sys.argv[1] == "lossy":
    del message["reasoning_content"]
json.dump(message, open(sys.argv[2], "w"))
"""


def test_an_agents_trials_are_audited_and_a_stand_in_gets_no_real_key(tmp_path, monkeypatch):
    monkeypatch.setenv("ZAI_API_KEY", "made-up-key-0123456789")
    command = [sys.executable, "agent.py", "{how}", "{dir}/saved.json"]
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "spec.toml").write_text(f"""
        [[config]]
        each.how = ["careful", "lossy", "broken"]
        command = {json.dumps(command)}
        cwd = "."
        transcript = "{{dir}}/saved.json"
    """)
    reply = Reply(
        (Thinking("Seventeen times twenty-three. " * 10), Text("It is 391, I am quite sure."))
    )
    with Provider(lambda request: reply) as provider:
        options = ["--url", provider.url, "--trials", 1, "--out", tmp_path / "out", "--yes"]
        done = cli("experiment", tmp_path / "spec.toml", *options)
    assert done.exit_code == 1, done.output
    results = experiment.load(tmp_path / "out")
    careful, lossy, broken = (cell.trials[0] for cell in results.cells)
    assert [(it.verdict, it.thinking_chars) for it in (careful, lossy)] == [
        ("intact", 300),
        ("loss", 300),
    ]
    assert broken.failure == "the agent exited with 1: Bad key [masked]"
    assert "`careful` and `lossy` send identical requests" in results.findings[0]
    assert {it.header("authorization") for it in provider.requests} == {"Bearer no-key"}
