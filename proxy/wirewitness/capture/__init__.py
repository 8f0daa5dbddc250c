"""Captures: our own store, HAR files and mitmproxy flow files, all read as numbered calls."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from wirewitness.basics import lazy
from wirewitness.basics.errors import UserError
from wirewitness.basics.files import AnyPath
from wirewitness.capture.folder.log import LOG
from wirewitness.capture.locate import is_capture, is_recording

if TYPE_CHECKING:
    from wirewitness.capture.base import Capture
    from wirewitness.capture.call import Call, Outcome
else:  # The recorder only writes, and starts sooner without these.
    __getattr__ = lazy.importer(__name__, {"Capture": "base", "Call": "call", "Outcome": "call"})

__all__ = ["Call", "Capture", "Outcome", "is_recording", "open_capture"]


def open_capture(path: AnyPath) -> Capture:
    """Open a capture folder, a HAR file or a mitmproxy flow file."""
    from wirewitness.capture.folder.reader import StoredCapture

    path = Path(path)
    try:
        if is_capture(path):
            return StoredCapture(path)
        if path.name == LOG and path.is_file():
            return StoredCapture(path.parent)
        if path.is_dir():
            raise UserError(f"{path} is not a capture.", "`wirewitness ls FOLDER` finds any in it.")
        if not path.exists():
            raise UserError(f"There is no capture at {path}.", "`wirewitness ls` lists them.")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    from wirewitness.capture.imported import ImportedCapture

    return ImportedCapture(path)
