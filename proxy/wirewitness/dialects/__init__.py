"""We read and write these APIs. A dialect is told by path and body shape, never by host.

What belongs to one API is in `known/`. The modules here serve them all.
"""

from wirewitness.dialects.base import Decoder, Dialect
from wirewitness.dialects.caching import Caching
from wirewitness.dialects.encoding import Encoded, Sends, Style
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.reader import ReplyReader, read_reply
from wirewitness.dialects.registry import (
    all_dialects,
    by_path,
    for_path,
    for_poll,
    named,
    recognise,
)
from wirewitness.dialects.sockets import ends_turn

__all__ = [
    "Caching",
    "Decoder",
    "Dialect",
    "Encoded",
    "Fold",
    "ReplyReader",
    "Sends",
    "Style",
    "all_dialects",
    "by_path",
    "ends_turn",
    "for_path",
    "for_poll",
    "named",
    "read_reply",
    "recognise",
]
