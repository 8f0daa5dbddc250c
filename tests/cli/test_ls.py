import json

from tests.captures import START, exchange, stored
from tests.support import ROOT, cli, wirewitness
from wirewitness.capture import locate
from wirewitness.capture.exchange import About
from wirewitness.capture.store import Writer


def test_with_no_captures_it_says_what_to_try():
    result = wirewitness("ls")
    assert (result.returncode, result.stdout) == (0, "")
    assert "wirewitness demo" in result.stderr


def test_each_capture_has_its_state_and_a_name_that_commands_take(tmp_path):
    finished = stored(locate.new_capture_path("pi"), exchange(), exchange(), command=("pi", "-p"))
    locate.remember(cut := stored(tmp_path / "cut", exchange(), started=START + 1))
    (cut / "log").write_bytes((cut / "log").read_bytes()[:-1])
    with Writer(locate.new_capture_path("live"), About(started=START + 2)):
        found = [json.loads(line) for line in wirewitness("ls", "--json").stdout.splitlines()]
    states = [(each["state"], each["calls"]) for each in found]
    assert states == [("finished", 2), ("incomplete", 1), ("recording", 0)]
    assert [each["name"] for each in found[:2]] == [finished.name, str(cut)]
    row = wirewitness("ls").stdout.splitlines()[1]
    assert "pi -p" in row
    assert "2 calls" in wirewitness("show", row.split()[-1]).stdout


def test_a_folder_is_searched(tmp_path):
    stored(tmp_path / "a" / "b", exchange())
    (tmp_path / "log").write_text("Not ours.")
    [line] = wirewitness("ls", tmp_path, "--json").stdout.splitlines()
    assert json.loads(line)["path"] == str(tmp_path / "a" / "b")


def test_a_long_command_is_shortened_to_fit_the_terminal(monkeypatch):
    stored(locate.new_capture_path("python"), exchange(), command=("python", "word " * 30))
    monkeypatch.setenv("COLUMNS", "100")
    assert 90 < max(map(len, wirewitness("ls").stdout.splitlines())) <= 100


def test_diff_alone_takes_the_newest_capture():
    locate.remember(ROOT / "captures" / "coder-intact")
    assert [call["call"] for call in json.loads(cli("diff", "--json").stdout)["calls"]] == [1, 2]
