"""The program that `ahead` starts. It writes the replies of the capture that its argument names."""

import pickle
import sys
from itertools import batched
from pathlib import Path

from wirewitness.capture.folder.reader import StoredCapture

_BATCH = 8  # A pipe holds several such batches, so neither process waits for the other.


def main() -> None:
    capture, timed = StoredCapture(Path(sys.argv[1])), sys.argv[2] == "timed"
    replies = (
        (call.reply_by_path, (call.first_token, call.duration) if timed else None)
        for call in capture
    )
    for batch in batched(replies, _BATCH):
        pickle.dump(batch, sys.stdout.buffer)
        sys.stdout.buffer.flush()
