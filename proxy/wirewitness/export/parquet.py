"""Parquet: a row for each call, with one schema whatever the dialect."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.capture import Call
from wirewitness.capture.listing import with_prompts
from wirewitness.export.findings import FindingsByCall
from wirewitness.export.masked_capture import MaskedCapture
from wirewitness.export.values import storable
from wirewitness.model import ToolCall, text_of, thinking_of, to_json

ROW_GROUP_BYTES = 16 << 20
_ROW_OVERHEAD = 16 << 10

_TEXT, _COUNT = pa.string(), pa.int64()
_TOOL_CALL = pa.struct({"id": _TEXT, "name": _TEXT, "arguments": _TEXT})
_COUNTS = ("input", "output", "reasoning", "cache_read", "cache_write", "input_total")
_FINDING = pa.struct(
    dict.fromkeys(("severity", "part", "where", "cause", "message"), _TEXT)
    | {"next_call": _COUNT, "tokens": _COUNT, "cost": pa.float64()}
)
# Columns may be added at the end. None is renamed, removed or given another type.
SCHEMA = pa.schema(
    {"capture": _TEXT, "call": _COUNT, "started": pa.timestamp("us", "UTC")}
    | dict.fromkeys(("url", "dialect", "model", "response_id"), _TEXT)
    | {"status": _COUNT}
    | dict.fromkeys(("outcome", "ending", "stop_reason", "error", "purpose"), _TEXT)
    | {"masked": pa.bool_(), "first_token": pa.float64(), "duration": pa.float64()}
    | {f"{name}_tokens": _COUNT for name in _COUNTS}
    | {"thinking_mode": _TEXT, "thinking_chars": _COUNT, "thinking": _TEXT, "text": _TEXT}
    | {"tool_calls": pa.list_(_TOOL_CALL), "parts": _TEXT}
    | {"system": _TEXT, "tools": pa.list_(_TEXT), "messages": _COUNT}
    | {"request": _TEXT, "response": pa.binary()}
    | dict.fromkeys(("agent", "verdict", "audit_status"), _TEXT)
    | {"findings": pa.list_(_FINDING)}
)
_REPEATING = ["capture", "url", "dialect", "model", "outcome", "ending", "stop_reason", "system"]


def write(capture: MaskedCapture, file: BinaryIO) -> None:
    findings = FindingsByCall(capture)
    run = {
        "capture": capture.path.resolve().name,
        "agent": findings.agent,
        "verdict": findings.verdict,
    }
    rows = (storable(run | _row(call, findings)) for call in with_prompts(capture))
    small = [name for name in SCHEMA.names if name not in ("request", "response")]
    options = {"use_dictionary": _REPEATING, "write_statistics": small}
    with pq.ParquetWriter(file, SCHEMA, compression="zstd", **options) as writer:
        for group in _groups(rows):
            writer.write_table(pa.Table.from_batches(group))


def _groups(rows: Iterable[Json]) -> Iterator[list[pa.RecordBatch]]:
    """Each row goes into Arrow's memory at once: held as strings, they fragment the heap."""
    group, size = [], 0
    for row in rows:
        group.append(pa.RecordBatch.from_pylist([row], SCHEMA))
        size += len(row["request"]) + len(row["response"]) + _ROW_OVERHEAD
        if size >= ROW_GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _row(call: Call, findings: FindingsByCall) -> dict[str, Json]:
    prompt, reply = call.prompt, call.reply
    thinking = thinking_of(reply.parts)
    return {f"{name}_tokens": getattr(reply.usage, name) for name in _COUNTS} | {
        "call": call.number,
        "started": datetime.fromtimestamp(call.head.started, UTC),
        "url": call.url,
        "dialect": call.dialect and call.dialect.name,
        "model": call.model,
        "response_id": reply.id,
        "status": call.status,
        "outcome": call.outcome,
        "ending": call.exchange.ending,
        "stop_reason": reply.stop_reason,
        "error": reply.error,
        "purpose": prompt.purpose,
        "masked": call.head.masked,
        "first_token": call.first_token,
        "duration": call.duration,
        "thinking_mode": prompt.thinking_mode,
        "thinking_chars": len(thinking),
        "thinking": thinking,
        "text": text_of(reply.parts),
        "tool_calls": [_tool_call(part) for part in reply.parts if isinstance(part, ToolCall)],
        "parts": jsonio.dumps(to_json(reply.parts)),
        "system": prompt.system,
        "tools": [tool.name for tool in prompt.tools],
        "messages": len(prompt.messages),
        "request": _valid_utf8(call.request_body),
        "response": call.response_body,
        "audit_status": findings.status(call.number),
        "findings": findings.of(call.number),
    }


def _valid_utf8(body: bytes) -> bytes:
    """Arrow takes bytes for text, which saves encoding every request again."""
    try:
        body.decode()
    except UnicodeDecodeError:
        return body.decode(errors="backslashreplace").encode()
    return body


def _tool_call(call: ToolCall) -> Json:
    return {"id": call.id, "name": call.name, "arguments": call.raw or jsonio.dumps(call.arguments)}
