"""One page that opens offline: the audit, the conversation and the calls."""

from typing import BinaryIO

from wirewitness import viewer
from wirewitness.basics.errors import UserError
from wirewitness.export.masked_capture import MaskedCapture


def write(capture: MaskedCapture, file: BinaryIO) -> None:
    if capture.only is not None:
        raise UserError("The page takes a whole capture.", f"Leave out :{capture.only}.")
    file.writelines(
        piece.encode("utf-8", "backslashreplace")
        for piece in viewer.standalone(capture, capture.audit_with, capture.clean)
    )
