import pytest

from benchmarks import traffic
from tests.support import corpus_files
from wirewitness.capture import listing, open_capture


def check(path):
    capture = open_capture(path)
    assert list(listing.json_objects(capture)) == [call.to_json() for call in capture]


@pytest.mark.parametrize("path", corpus_files("*/*/*.har"))
def test_sharing_the_history_changes_nothing_in_real_traffic(path):
    check(path)


@pytest.mark.parametrize("dialect", traffic.DIALECTS)
def test_nor_in_growing_conversations(tmp_path, dialect, monkeypatch):
    monkeypatch.setattr(listing, "_REMEMBERED_MESSAGES", 3)
    check(traffic.write(tmp_path, 12, dialect, length=5).capture)
