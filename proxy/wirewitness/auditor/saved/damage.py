"""Lines of a transcript that don't parse, and what they may have held of a reply."""

from wirewitness.agents.log import is_torn
from wirewitness.agents.transcript import Place, Record
from wirewitness.auditor.compare import content
from wirewitness.auditor.conversation import Step
from wirewitness.auditor.marks import PROOF, is_unique
from wirewitness.auditor.result import Aside
from wirewitness.auditor.saved.records import Records
from wirewitness.auditor.searching import Haystack


def doubt(step: Step, records: Records, *, torn_only: bool = False) -> Aside | None:
    """Any damage may stand for a whole turn; only what was once a record, for a part of one."""
    lines = (line for line in _near(step, records) if not torn_only or is_torn(line.strings[0]))
    line = next(lines, None)
    return Aside("unchecked", f"the transcript is damaged at {line.place}") if line else None


def broken_write(step: Step, records: Records) -> Place | None:
    """A torn line that begins this reply. At a file's end, a copy may just be cut short."""
    signs = [step.reply.id or "", *(content(part).strip()[:PROOF] for part in step.parts)]
    for line in _near(step, records) if records.after(step) else ():
        if line.place.line and any(map(Haystack([line]).mentions, filter(is_unique, signs))):
            return line.place
    return None


def _near(step: Step, records: Records) -> list[Record]:
    """Those between the turns of the neighbouring calls."""
    before, after = records.before(step), records.after(step)
    files = {turn.place.path for turn in (*before, *after, *records.turns.get(step, []))}
    return [
        line
        for line in records.damage
        if not files or line.place.path in files
        if not any(_precedes(line.place, turn.place) for turn in before)
        if not any(_precedes(turn.place, line.place) for turn in after)
    ]


def _precedes(one: Place, other: Place) -> bool:
    return one.path == other.path and 0 < (one.line or 0) < (other.line or 0)
