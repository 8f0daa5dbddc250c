"""From the command that a user types to the program that the system starts."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

from wirewitness.basics import files
from wirewitness.basics.errors import UserError

# The line of an npm shim that hands the arguments on: "%dp0%\node_modules\pi\cli.js" %*
_NPM_TARGET = re.compile(r'"%~?dp0%?\\([^"]+)"\s+%\*')


def resolve(command: Sequence[str], env: Mapping[str, str], cwd: str) -> list[str]:
    """Return the command with its program's full path.

    A program that isn't there is a UserError.
    """
    name, *arguments = command
    search = env.get("PATH", os.defpath)
    is_path = Path(name).name != name
    found = shutil.which(str(Path(cwd, name)) if is_path else name, path=search)
    if found is None and is_path and Path(cwd, name).exists():
        raise UserError(f"Cannot run {name}: it is not an executable file.")
    if found is None:
        quoted = " " in name and not arguments
        hint = "Give the command and its arguments as separate words." if quoted else ""
        raise UserError(f"Cannot run {name}: no such command.", hint)
    return [*_behind_shim(Path(found).absolute(), search), *arguments]


def _behind_shim(program: Path, search: str) -> list[str]:
    """On Windows npm installs a batch file, and cmd.exe would act on the & and % of a prompt."""
    match = program.suffix.lower() == ".cmd" and _NPM_TARGET.search(files.read_text(program))
    if not match:
        return [str(program)]
    target = program.parent.joinpath(*PureWindowsPath(match[1]).parts)
    if target.suffix.lower() == ".exe":
        return [str(target)]
    node = shutil.which("node", path=f"{program.parent}{os.pathsep}{search}")
    return [node, str(target)] if node else [str(program)]
