"""This module tells how a text reached the model: whole, cut in silence, or cut with a notice."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from typing import Literal

from rapidfuzz.distance import Postfix, Prefix

from wirewitness.auditor.compare import unmasked
from wirewitness.auditor.result import Evidence
from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.conversation.signs import DISTINCTIVE, leaves, resembles
from wirewitness.secrets.comparing import differ_only_by_masks, hide_in_both, hide_unsent

type Arrival = Literal["whole", "cut", "garbled", "announced", "reworded"]

_REMINDER = re.compile(r"\s*<(\w+[-_]reminder)>.*?</\1>", re.DOTALL)
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt]|)")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Tags, a fence, or JSON that leads to one string, all without their white space.
_OPENS_A_WRAPPER = re.compile(r"""(<[^<>]+>)+|```\w*|[\[{]*("type":"\w+",)?("\w+":)?["']""")
_CLOSES_A_WRAPPER = re.compile(r"""((</[\w-]+>){1,4}|```|["'][\]}]{0,4})\Z""")


def holds(sent: str, original: str) -> bool:
    """Tell whether a text is all there, perhaps in a wrapper, as JSON, or with other spacing."""
    if sent == original:
        return True
    sent, original = unmasked(sent, original)
    if original.strip() in sent or _plain(original) in _plain(sent):
        return True
    values = _values(original)  # JSON may be written again, with its keys in another order.
    return bool(values) and values <= _values(sent)


def arrival(sent: str, original: str) -> Arrival:
    """Tell in which way `original` arrived as `sent`.

    A notice is any text put in place of what went, so a silent "cut" leaves only the two ends, and
    an "announced" one has something between them. What the agent wraps around every such text is no
    notice. A text is "garbled" if only its characters outside ASCII have changed, and "reworded" if
    it is another rendering that is not taken for a cut.
    """
    sent, original = without_reminders(sent), without_reminders(original)
    if holds(sent, original) or differ_only_by_masks(original, sent):
        return "whole"
    sent, original = (text.strip() for text in unmasked(sent, original))
    if _is_rendering(sent, _parsed(original)):
        return "reworded"
    if _is_cut(sent, original) or _is_cut(_unwrapped(sent, original), _plain(original)):
        return "cut"
    if _ascii(sent) == _ascii(original):
        return "whole" if _visible(sent) == _visible(original) else "garbled"
    # A notice may be longer than what it stands for.
    shares_an_end = max(_shared_ends(sent, original)) >= DISTINCTIVE
    rest_is_gone = shares_an_end and not resembles(original, sent)
    return "announced" if len(sent) < len(original) or rest_is_gone else "reworded"


@lru_cache(maxsize=16)
def _plain(text: str) -> str:
    """Strip a text of white space, a terminal's colours and JSON's escapes, however deep."""
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "", text)
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # Joins the halves.
    return "".join(_COLOUR.sub("", text).split())


def _parsed(text: str) -> Json:
    return jsonio.loads_or_none(text) if text.lstrip().startswith(("{", "[")) else None


def _values(text: str) -> Counter[str]:
    """Count the strings and numbers of a text that is JSON. Some languages write 3.0 as 3."""
    return Counter(leaf.removesuffix(".0") for leaf in leaves(_parsed(text)))


def _is_rendering(sent: str, saved: Json) -> bool:
    """Tell whether a result that is saved as an object went as its longest field, or in full.

    Agents save more than the output, such as an exit code or how long the tool took.
    """
    if not isinstance(saved, dict) or not (values := list(leaves(saved))):
        return False
    fields = [value.strip() for value in saved.values() if isinstance(value, str)]
    if sent in fields and sent == max(values, key=len).strip():
        return True
    text, position = _plain(sent), 0
    for value in map(_plain, values):
        if (position := text.find(value, position)) < 0:
            return False
        position += len(value)
    return not _is_cut(text, _plain(jsonio.dumps(saved).decode()))


def _is_cut(sent: str, original: str) -> bool:
    """Tell whether nothing stands where the rest stood. A cut in a character leaves U+FFFD."""
    head, tail = _shared_ends(sent, original)
    return not sent[head : len(sent) - tail].strip().strip("\ufffd") or sent in original


def _unwrapped(sent: str, original: str) -> str:
    """Return what was sent in plain form, less a wrapper that opens just before the original."""
    sent = _plain(sent)
    start = sent.find(_plain(original)[:DISTINCTIVE])
    if start > 0 and _OPENS_A_WRAPPER.fullmatch(sent[:start]):
        return _CLOSES_A_WRAPPER.sub("", sent[start:])
    return sent


def _ascii(text: str) -> bytes:
    """Return what a wrong encoding leaves alone. It puts "?" for the rest, or nothing."""
    return text.encode("ascii", "ignore").replace(b"?", b"")


def _visible(text: str) -> str:
    """Drop hidden characters, as agents do on purpose because those can smuggle instructions."""
    return "".join(filter(str.isprintable, unicodedata.normalize("NFKC", text)))


def without_reminders(text: str) -> str:
    """Drop reminders in tags, which agents add to the newest message and later take out."""
    return _REMINDER.sub("", text).strip() if "reminder>" in text else text


def evidence(sent: str, original: str) -> Evidence:
    """Make the evidence for what a request lacks: `wire` is its text, and `kept` the whole one."""
    original, sent = hide_in_both(original, sent)
    original = hide_unsent(original, sent)
    head, tail = _shared_ends(sent, original)
    return Evidence(sent, original, head, ((head, len(original) - tail),))


def _shared_ends(one: str, other: str) -> tuple[int, int]:
    """Count the characters that two texts share at their start, and then at their end."""
    head = Prefix.similarity(one, other)
    return head, Postfix.similarity(one[head:], other[head:])
