from pathlib import Path

import pytest

from tests.captures import stored
from wirewitness.basics.errors import UserError
from wirewitness.capture import locate, open_capture


def test_new_paths_are_distinct_and_stay_in_the_captures_folder():
    paths = [locate.new_capture_path("../my agent:1") for _ in range(3)]
    assert len(set(paths)) == 3
    assert {path.parent for path in paths} == {locate.captures_folder()}
    assert all("-my-agent-1" in path.name and path.is_dir() for path in paths)


def test_the_default_folder_is_the_users_own(monkeypatch, private_home):
    monkeypatch.delenv("WIREWITNESS_CAPTURES")
    assert locate.new_capture_path("pi").is_relative_to(private_home)


def test_the_newest_is_the_last_remembered_that_still_exists(tmp_path):
    with pytest.raises(UserError, match="no capture yet"):
        locate.newest()
    inside, outside = stored(locate.new_capture_path("a")), stored(tmp_path / "out é")
    for path in (inside, outside, tmp_path / "deleted"):
        locate.remember(path)
    replayed = stored(locate.new_capture_path("z"))
    assert locate.all_captures() == [replayed, inside, outside]
    assert locate.newest() == outside


def test_what_a_spec_means(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    locate.remember(newest := stored(locate.new_capture_path("pi")))
    stored(tmp_path / "7")
    (tmp_path / "12:30").touch()
    meanings = {
        None: (newest, None),
        "3": (newest, 3),
        ":3": (newest, 3),
        f"{newest.name}:2": (newest, 2),
        "a.har:12": (Path("a.har"), 12),
        "C:\\runs\\a.har": (Path("C:\\runs\\a.har"), None),
        "7": (Path("7"), None),
        "12:30": (Path("12:30"), None),
        "12:30:1": (Path("12:30"), 1),
    }
    assert {spec: locate.resolve(spec) for spec in meanings} == meanings


@pytest.mark.parametrize("text", ['{"type": "session"}', "10:25:31 started\n", '{"log": "x"}', ""])
def test_a_transcript_is_no_recording(tmp_path, text):
    (tmp_path / "log").write_text(text)
    assert not locate.is_recording(tmp_path / "log")
    assert not locate.is_recording(tmp_path)


def test_what_is_no_capture_is_named(tmp_path):
    with pytest.raises(UserError, match="There is no capture at"):
        open_capture(tmp_path / "missing")
    with pytest.raises(UserError, match="is not a capture"):
        open_capture(tmp_path)
    with pytest.raises(UserError, match=r"no call 1 in .* holds 0 calls"):
        open_capture(stored(tmp_path) / "log").call(1)
