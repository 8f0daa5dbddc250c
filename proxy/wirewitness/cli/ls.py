"""`wirewitness ls`: list captures."""

import shlex
import shutil
from pathlib import Path

import click

from wirewitness.basics import units
from wirewitness.basics.errors import UserError
from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import one_line, printable
from wirewitness.capture import locate
from wirewitness.capture.exchange import About
from wirewitness.capture.folder.log import LOG
from wirewitness.capture.folder.reader import StoredCapture
from wirewitness.cli import output

_FIXED = 52  # The width of a row without its command and its name.


@click.command("ls")
@click.argument("folder", required=False, type=click.Path(exists=True, path_type=Path))
@output.json_option
def command(folder: Path | None, as_json: bool) -> None:
    """List captures, the newest last: yours, or those under FOLDER.

    \b
      wirewitness ls
      wirewitness ls captures/ --json

    Any command takes a capture by the name in the last column.
    """
    paths = locate.captures_under(folder) if folder else locate.all_captures()
    entries = sorted(map(_entry, paths), key=lambda entry: entry.get("started") or 0)
    if as_json:
        for entry in entries:
            output.print_json(entry)
    elif entries:
        headings = ["started", ">calls", ">size", "state", "command", "capture"]
        spare = shutil.get_terminal_size((200, 0)).columns - _FIXED
        room = min(60, max(20, spare - max(len(entry["name"]) for entry in entries)))
        output.page(output.table(headings, (_row(entry, room) for entry in entries)))
    else:
        where = folder or locate.captures_folder()
        output.say(f"No captures in {where}. Try `wirewitness demo`.")


def _entry(path: Path) -> Json:
    entry = {"path": str(path), "name": locate.name_of(path)}
    try:
        capture = StoredCapture(path)
    except (OSError, UserError):
        return entry | {"state": "unreadable"}
    about = capture.noted
    return entry | {
        "state": _state(about),
        "calls": len(capture),
        "size": (path / LOG).stat().st_size,
        "started": about.started,
        "ended": about.ended,
        "mode": about.mode,
        "command": about.command,
        "exit_status": about.exit_status,
    }


def _state(about: About) -> str:
    if about.live:
        return "recording"
    return "incomplete" if about.gaps else "finished"


def _row(entry: Json, room: int) -> list[str]:
    colour = {"finished": None, "recording": "green"}.get(entry["state"], "yellow")
    program, *arguments = entry.get("command") or [""]
    command = shlex.join([Path(program).name, *arguments]) if program else entry.get("mode")
    return [
        units.moment(entry.get("started")),
        units.number(entry.get("calls")),
        units.size(entry["size"]) if "size" in entry else units.MISSING,
        output.styled(entry["state"], fg=colour),
        one_line(command or units.MISSING, room),
        printable(entry["name"]),
    ]
