import gzip
import os

import pytest

from wirewitness.basics import files
from wirewitness.basics.errors import UserError
from wirewitness.basics.zstd import zstd

TEXT = '{"é": "抹茶"}\r\n'


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstd.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, pack, encoding):
    (tmp_path / "file").write_bytes(pack(TEXT.encode(encoding)))
    assert files.read_text(tmp_path / "file") == TEXT


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstd.compress])
def test_past_the_limit_a_file_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(files, "SIZE_LIMIT", 1000)
    (tmp_path / "file").write_bytes(pack(bytes(1001)))
    with pytest.raises(UserError, match="the limit for one file"):
        files.read_bytes(tmp_path / "file")


@pytest.mark.parametrize("pack", [gzip.compress, zstd.compress])
def test_a_cut_archive_names_the_file(tmp_path, pack):
    (tmp_path / "file").write_bytes(pack(os.urandom(5000))[:100])
    with pytest.raises(UserError, match=r"Cannot read .*file: "):
        files.read_bytes(tmp_path / "file")


def test_a_published_file_is_private_and_leaves_no_draft(tmp_path):
    path = tmp_path / "note"
    files.publish(path, b"old")
    files.publish(path, b"new")
    with pytest.raises(FileExistsError):
        files.publish(path, b"late", os.link)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"new")
    assert os.name == "nt" or path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_typed_text_has_plain_line_ends(tmp_path, encoding, end):
    (tmp_path / "file").write_bytes(f"one{end}café{end}".encode(encoding))
    assert files.read_typed(tmp_path / "file") == "one\ncafé\n"


def test_typed_text_in_a_legacy_encoding_is_refused_rather_than_changed(tmp_path):
    (tmp_path / "file").write_bytes("one\ncafé\n".encode("cp1252"))
    with pytest.raises(UserError, match=r"Line 2 of .*file is not UTF-8"):
        files.read_typed(tmp_path / "file")
