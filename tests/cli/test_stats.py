import json
import re

from tests.captures import exchange, har, har_entry, stored
from tests.support import wirewitness
from wirewitness.capture import locate


def test_sources_are_added_up(tmp_path):
    sources = stored(tmp_path / "a", exchange()), har(tmp_path / "b.har", har_entry())
    for arguments in (sources, [tmp_path]):
        model = json.loads(wirewitness("stats", *arguments, "--json").stdout)["models"]["m-1"]
        assert (model["turns"], model["turns_with_thinking"], model["thinking_chars"]) == (2, 2, 26)


def test_the_tables_mark_an_unknown_price(tmp_path):
    locate.remember(stored(tmp_path, exchange()))
    rows = [re.split(r"  +", line) for line in wirewitness("stats").stdout.splitlines()]
    assert ["m-1", "1", "1 (100%)", "0", "13", "13", "13–13"] in rows
    assert ["m-1", "100", "7", "–", "–", "250 ms", "1.2 s", "0", "unknown"] in rows


def test_a_missing_file_is_one_line_and_status_2(tmp_path):
    result = wirewitness("stats", tmp_path / "missing.jsonl")
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
