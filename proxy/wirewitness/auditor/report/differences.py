"""This module words a part that another view holds differently."""

from wirewitness.auditor.compare import Difference, content
from wirewitness.auditor.evidence import edits
from wirewitness.auditor.report.sentences import HARMLESS
from wirewitness.basics.text import count, one_line
from wirewitness.model import Opaque, ToolCall


def describe(difference: Difference, holder: str) -> str:
    """Say what the model sent, and what is kept of it.

    `holder` is who has the other text, with a verb: "pi saved", "call 3 sends back".
    """
    part = difference.wire
    size = count(len(content(part)), "character")
    if isinstance(part, ToolCall):
        sent = f"called {one_line(part.name)}"
    elif isinstance(part, Opaque):
        sent = f"sent {'a signature' if part.signature else 'encrypted reasoning'} of {size}"
    else:
        sent = f"sent {size} of {part.kind}"
    return f"The model {sent}; {holder} {_what_is_kept(difference)}"


def why_harmless(difference: Difference) -> str:
    return HARMLESS[difference.reason].format(detail=difference.detail) if difference.reason else ""


def _what_is_kept(difference: Difference) -> str:
    part, kept = difference.wire, difference.kept
    if difference.nature == "rewritten":
        return f"it rewritten ({why_harmless(difference)})"
    if difference.nature == "added":
        return f"{len(content(kept)):,}: all of it, with more around it"
    if difference.reason:
        return f"the same ({why_harmless(difference)})"
    if difference.nature == "moved":
        return "the same in another place"
    if isinstance(part, ToolCall):
        return _what_is_kept_of_call(difference, part)
    if difference.nature == "unlabelled":
        return "the text without its phase"
    size, sent = len(content(kept)), content(part)
    if not size:
        return "none"
    if isinstance(part, Opaque):
        return f"another value, of {size:,}"
    if sent != content(kept) == sent.strip():
        return f"{size:,}, without the white space at its ends"
    return f"{size:,} that differ" if size >= len(sent) else f"{size:,}"


def _what_is_kept_of_call(difference: Difference, call: ToolCall) -> str:
    kept = difference.kept
    if difference.nature == "unlabelled":
        return "the call under another id than its result"
    if not isinstance(kept, ToolCall):
        return "no such call"
    if kept.name != call.name:
        return f"a call to {one_line(kept.name)}"
    if not (changed := edits(difference)):
        return "other arguments"
    verb = "left out" if all(change.kept is None for change in changed) else "changed"
    return f"the call with `{one_line(', '.join(change.path for change in changed), 60)}` {verb}"
