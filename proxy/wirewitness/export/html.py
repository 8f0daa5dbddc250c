"""One page that opens offline: the audit, the conversation and the calls.

The capture is read once, unmasked, for the audit, the pages and the search for keys together. What
the pages show is masked afterwards, so a message that every request repeats is masked only once.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

from wirewitness.basics import garbage
from wirewitness.basics.errors import UserError
from wirewitness.capture import Call
from wirewitness.export import keys
from wirewitness.export.masked_capture import MaskedCapture
from wirewitness.export.side_job import SideJob
from wirewitness.model import Media, Opaque
from wirewitness.secrets import by_pattern, lengths
from wirewitness.viewer.charts import statistics_of
from wirewitness.viewer.dialogue import CaptureSnapshot
from wirewitness.viewer.findings import Card, Column, Highlight
from wirewitness.viewer.links import in_one_file
from wirewitness.viewer.one_file import OneFile
from wirewitness.viewer.rounds import Round


@garbage.young_objects_only()
def write(capture: MaskedCapture, file: BinaryIO) -> None:
    if capture.only is not None:
        raise UserError("The page takes a whole capture.", f"Leave out :{capture.only}.")
    run = CaptureSnapshot(capture.source, capture.transcripts)
    with (
        lengths.in_use(capture.source.about.credential_lengths),
        SideJob(partial(statistics_of, link=in_one_file), run.total, deferred=True) as statistics,
    ):
        # A second core decodes during the reading, searches for keys during the audit, and works
        # out the statistics while the page is written.
        with capture.unmasked_calls(for_page=True) as calls:
            run.read_all(calls)
            capture.audit = run.audit
            statistics.send(run.samples)
        statistics.close()
        page = OneFile(run, _PageMasks(capture), statistics.result)
        file.writelines(piece.encode("utf-8", "backslashreplace") for piece in page.html())


class _PageMasks:
    """This masks each text of a value whole, before a page cuts it up or marks it up."""

    def __init__(self, capture: MaskedCapture) -> None:
        self._capture, self._secrets = capture, capture.secrets
        self._masked_url = cache(by_pattern.mask_url if capture.masks else str)

    def calls(self, numbers: Sequence[int]) -> Iterator[Call]:
        return self._capture.searched_calls(numbers)

    def of_wire[T](self, value: T) -> T:
        """Mask what was recorded. Its keys are known by now, and it seldom holds one."""
        if isinstance(value, Round):
            value.place = self._masked_url(value.place)
        if not self._secrets:
            return value
        if (data := keys.as_json(value)) and not self._secrets.may_be_in(data):
            return value
        masked: T = self._masked(value, self._secrets.mask)
        if isinstance(value, Round) and keys.as_json(masked) != data:
            self._capture.masked_calls.add(value.number)
        return masked

    def of_audit[T](self, value: T) -> T:
        """Mask what may quote a transcript, which can have keys of its own."""
        masked: T = self._masked(value, cache(self._capture.clean))
        return masked

    def _masked(self, value: Any, mask: Callable[[str], str]) -> Any:
        def inner(item: Any) -> Any:
            return self._masked(item, mask)

        match value:
            case str():
                return mask(value)
            case int() if value >= 10**19 and mask(str(value)) != str(value):
                return mask(str(value))  # A key may be all digits.
            case Opaque() | Media() if "://" not in value.data:  # It may look like a key by chance.
                return replace(value, data=self._secrets.mask(value.data))
            case Path():
                return Path(mask(str(value)))
            case Card(columns=(wire, *others)) if mask(wire.text) != wire.text:
                # Another view may hold the secret cut short, in a shape that the mask lets by.
                hidden = [it if it.text in ("", wire.text) else _withheld(it) for it in others]
                return Card(inner(value.findings), inner((wire, *hidden)))
            case Column() if (whole := mask(value.text)) != value.text:
                return replace(value, spans=(Highlight(whole),))
            case dict():
                return {inner(key): inner(item) for key, item in value.items()}
            case tuple() if hasattr(value, "_fields"):
                return type(value)(*map(inner, value))
            case tuple() | list():
                return type(value)(map(inner, value))
            case _ if is_dataclass(value) and not isinstance(value, type):
                own = {each.name: inner(getattr(value, each.name)) for each in fields(value)}
                return replace(value, **own)
        return value


def _withheld(column: Column) -> Column:
    return replace(column, spans=(), remark="Left out: it may hold part of a masked secret.")
