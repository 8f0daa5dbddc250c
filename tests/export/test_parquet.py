import io
import json
import re

import duckdb
import pyarrow.parquet as pq

from tests.captures import ENDING, chunk, exchange, stored, tool
from tests.export.helpers import WAYS, called, exported, forgetful_run
from tests.support import ROOT
from wirewitness.capture import open_capture
from wirewitness.export import parquet
from wirewitness.model import Reply, Text

REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")
GUIDE = (ROOT / "docs" / "looking.md").read_text("utf-8")


def table_of(folder, *exchanges):
    return pq.ParquetFile(io.BytesIO(exported(open_capture(stored(folder, *exchanges)), "parquet")))


def test_a_row_holds_the_call(tmp_path):
    call = exchange([chunk(reasoning_content="Hm."), tool(0, "read", '{"a": 1}'), *ENDING])
    (row,) = table_of(tmp_path / "one", call).read().to_pylist()
    assert json.loads(row["parts"])[0]["field"] == "reasoning_content"
    assert row["started"].timestamp() == call.started
    wanted = {
        "capture": "one",
        "call": 1,
        "model": "m-1",
        "outcome": "complete",
        "first_token": 0.25,
        "input_tokens": 100,
        "reasoning_tokens": None,
        "thinking": "Hm.",
        "tool_calls": [{"id": "call_0", "name": "read", "arguments": '{"a": 1}'}],
        "system": "Be brief.",
        "request": call.request.decode(),
        "response": b"".join(read.data for read in call.reads),
    }
    assert {name: row[name] for name in wanted} == wanted


def test_values_that_parquet_cannot_hold_do_not_stop_it(tmp_path):
    events = [chunk(content="a\ud83d", usage={"prompt_tokens": 10**30})]
    other = exchange([b"\xff"], url="https://example.com/", request=b"\xff")
    first, second = table_of(tmp_path, exchange(events), other).read().to_pylist()
    assert (first["text"], first["input_tokens"]) == ("a\\ud83d", None)
    assert (second["dialect"], second["request"], second["response"]) == (None, "\\xff", b"\xff")


def test_rows_are_written_in_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 50_000)
    file = table_of(tmp_path, *[exchange()] * 10)
    assert file.num_row_groups == 4
    assert file.read()["call"].to_pylist() == list(range(1, 11))


def test_the_docs_list_every_column_in_order():
    section = REFERENCE.partition("## Parquet")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert re.findall(r"`(\w+)`", " ".join(cells)) == parquet.SCHEMA.names


def test_duckdb_reads_many_captures_with_the_documented_query(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "exports").mkdir()
    runs = [forgetful_run(tmp_path / name) for name in ("a", "b")]
    runs += [open_capture(stored(tmp_path / way, called(way, Reply((Text("a"),))))) for way in WAYS]
    for number, capture in enumerate(runs):
        (tmp_path / "exports" / f"{number}.parquet").write_bytes(exported(capture, "parquet"))
    (query,) = re.findall(r"```sql\n(.*?)```", GUIDE, re.DOTALL)
    losses = [row for row in duckdb.sql(query).fetchall() if "loss" in row]
    assert losses == [("generic", "loss", "field-ignored", 2, 2)]
    rows = duckdb.sql("SELECT verdict, audit_status FROM 'exports/0.parquet'").fetchall()
    assert rows == [("loss", "intact"), ("loss", "loss")]
