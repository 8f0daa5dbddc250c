"""A spec may read only certain files and recorded calls.

A spec can come from anyone, and what it reads goes to a URL of its author's choice. So it gets
only what can have come with it, unless the user names more, and the plan lists all that it read.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from wirewitness import replay
from wirewitness.basics import files
from wirewitness.basics.errors import UserError
from wirewitness.capture import locate, open_capture
from wirewitness.secrets import by_pattern, credentials


class SpecFiles:
    """This reads the files that a spec names, and refuses those that could hold secrets.

    `allowed` holds what the user named. A folder there counts as the spec's own, and a file as
    safe.
    """

    def __init__(self, folder: Path, allowed: Sequence[Path] = ()) -> None:
        self.folder = folder
        self.used: set[str] = set()
        self._allowed = [_real(path) for path in (folder, *allowed)]

    def text(self, name: str) -> str:
        path = _real(self.folder / name)
        trusted = path in self._allowed
        if not trusted:
            self._check_place(path)
        text = files.read_typed(path)
        if not trusted and _holds_credential(text):
            raise _refusal(path, "holds what looks like a credential")
        self.used.add(str(path))
        return text

    def recorded(self, source: str) -> replay.ReplayRequest:
        """Read the request of CAPTURE:N, from beside the spec or else from the usual places."""
        beside = (self.folder / re.sub(r":\d+$", "", source)).exists()
        path, number = locate.resolve(str(self.folder / source) if beside else source)
        if number is None:
            raise UserError("from needs a call's number, as in CAPTURE:1.")
        self.used.add(f"{_real(path)}:{number}")
        return replay.recorded(open_capture(path), number)

    def _check_place(self, path: Path) -> None:
        inner = [path.relative_to(it) for it in self._allowed if path.is_relative_to(it)]
        if not inner:
            raise _refusal(path, "lies outside the spec's folder")
        if all(_is_hidden(each) for each in inner):
            raise _refusal(path, "is a hidden file")


def _real(path: Path) -> Path:
    """Follow every link, so that none leads out of a folder unseen."""
    if "\0" in str(path):
        raise UserError("No file has a NUL character in its name.")
    return Path(os.path.realpath(path))


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _holds_credential(text: str) -> bool:
    known = credentials.in_environment(os.environ)
    return any(key in text for key in known) or by_pattern.mask_text(text)[0] != text


def _refusal(path: Path, reason: str) -> UserError:
    hint = "If you mean to send it, name it with --allow-read."
    return UserError(f"{path} {reason}, so a spec may not read it.", hint)
