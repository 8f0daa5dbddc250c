"""JSON Lines: for each call, the object that `show --json` prints."""

from typing import BinaryIO

from wirewitness.basics import jsonio
from wirewitness.capture import Capture
from wirewitness.capture.listing import json_objects


def write(capture: Capture, file: BinaryIO) -> None:
    file.writelines(jsonio.dumps(call) + b"\n" for call in json_objects(capture))
