"""The program that `ahead` starts. It writes the replies of the capture that its argument names."""

import pickle
import sys
from dataclasses import fields, is_dataclass
from functools import partial
from itertools import batched, islice
from pathlib import Path
from typing import Any

from wirewitness import model
from wirewitness.capture.folder.reader import StoredCapture

_BATCH = 8  # A pipe holds several such batches, so neither process waits for the other.


class _Pickler(pickle.Pickler):
    """This sends our dataclasses as calls of their constructors, which are quicker to load."""

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind.__module__ == model.__name__ and is_dataclass(kind):
            values = {field.name: getattr(value, field.name) for field in fields(kind)}
            return partial(kind, **values), ()
        return NotImplemented


def main() -> None:
    path, skipped, mode = sys.argv[1:]
    calls, timed = islice(StoredCapture(Path(path)), int(skipped), None), mode == "timed"
    replies = (
        (call.reply_by_path, (call.first_token, call.duration) if timed else None) for call in calls
    )
    for batch in batched(replies, _BATCH):
        _Pickler(sys.stdout.buffer).dump(batch)
        sys.stdout.buffer.flush()
