from pathlib import Path

import pytest

from wirewitness.model import Tool
from wirewitness.probe.tools import NO_SUCH_TOOL, harmless_call

MISSING = Path("nowhere.txt")
FILE = str(MISSING)


def tool(name, required="", optional="", kind="string"):
    properties = {each: {"type": kind} for each in f"{required} {optional}".split()}
    return Tool(name, "Only reads.", {"properties": properties, "required": required.split()})


CHOSEN = {
    "the reader among others": (
        [tool("bash", "command"), tool("write", "path"), tool("Read", "file_path", "offset")],
        ("Read", {"file_path": FILE}),
    ),
    "a strict schema": (
        [tool("read", "path offset limit")],
        ("read", {"path": FILE, "offset": 1, "limit": 1}),
    ),
    "nothing required": ([tool("list_dir", optional="depth dir")], ("list_dir", {"dir": FILE})),
    "the next best": (
        [tool("glob", "pattern"), tool("read", "path mode")],
        ("glob", {"pattern": FILE}),
    ),
}
REFUSED = {
    "a shell": tool("exec_command", "cmd"),
    "a name that only begins well": tool("read_and_delete", "path"),
    "a description is no promise": tool("archive", "path"),
    "an argument that we don't know": tool("read", "path action"),
    "a list of files": tool("read_file", "path", kind="array"),
    "no schema": Tool("read"),
}


@pytest.mark.parametrize(("tools", "expected"), CHOSEN.values(), ids=list(CHOSEN))
def test_a_read_only_tool_is_called_on_a_missing_file(tools, expected):
    call = harmless_call(tools, MISSING)
    assert (call.name, call.arguments) == expected


@pytest.mark.parametrize("other", REFUSED.values(), ids=list(REFUSED))
def test_no_other_tool_is_ever_named(other):
    assert harmless_call([other], MISSING).name == NO_SUCH_TOOL


def test_a_number_goes_where_the_tool_takes_one():
    assert harmless_call([tool("read", "path", "offset")], MISSING, 7).arguments["offset"] == 7
    assert harmless_call([tool("read", "path")], MISSING, 7).arguments["id"] == 7
