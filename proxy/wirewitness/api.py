"""The functions of the Python API. docs/python-api.md describes them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from wirewitness.basics.errors import UserError
from wirewitness.basics.files import AnyPath
from wirewitness.capture import Capture, live, locate, open_capture

if TYPE_CHECKING:
    from wirewitness.auditor.result import Audit


def open(path: AnyPath | None = None) -> Capture:
    """Open a capture folder, a HAR file or a mitmproxy flow file; by default the newest capture."""
    return open_capture(locate.newest() if path is None else locate.named(os.fspath(path)))


def audit(
    capture: Capture | AnyPath | None = None,
    *transcripts: AnyPath | Iterable[AnyPath],
    agent: str | None = None,
    accept: Iterable[str] = (),
    wire_only: bool = False,
) -> "Audit":
    """Compare the wire with what the agent saved and sent back, as `wirewitness audit` does."""
    from wirewitness import auditor

    groups = ([each] if isinstance(each, str | os.PathLike) else each for each in transcripts)
    paths = [Path(path) for group in groups for path in group]
    accepted = (accept,) if isinstance(accept, str) else tuple(accept)
    if not wire_only:
        return auditor.audit_run(_opened(capture), paths, agent=agent, accept=accepted)
    if paths:
        raise UserError("wire_only and a transcript do not go together.")
    return auditor.audit(_opened(capture), accept=accepted, wire_only=True)


def watch(capture: Capture | AnyPath | None = None) -> Iterator[live.LiveEvent]:
    """The events of `wirewitness watch --json`, from the first call until the recorder stops."""
    return live.follow(_opened(capture).path)


def _opened(capture: Capture | AnyPath | None) -> Capture:
    return capture if isinstance(capture, Capture) else open(capture)
