"""The differences in two requests' JSON that a comparison of their Prompts does not show.

A Prompt has no place for a cache marker's lifetime, a picture's `detail`, or a field that is new.
No list of such fields could be complete, so each difference in the JSON is tried out: it alone is
made in A, and the dialect reads the result. If that changes nothing which the diff shows, the
difference is reported here. Each message is tried on its own, and so is the rest of the request.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice

from wirewitness import dialects
from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.dialects import Dialect
from wirewitness.diff import meaning
from wirewitness.diff.align import align
from wirewitness.diff.content import MessageChange, message_content, tool_content
from wirewitness.diff.sections import RequestSide
from wirewitness.diff.values import ValueChange, changes, located_changes, with_change

TRIED = 500  # Of the differences within one message, or in the rest, this many are tried.

type Reading = tuple[object, ...]  # What each section of the diff sees of some JSON.


def spelling_changes(
    a: RequestSide, b: RequestSide, shown: Sequence[MessageChange]
) -> list[ValueChange]:
    """The two sides speak one dialect. `shown` is what differs in their messages' content."""
    old, new = meaning.without_labels(a.body()), meaning.without_labels(b.body())
    if old is None or new is None:
        return []
    if not (a.dialect and isinstance(old, dict) and isinstance(new, dict)):
        return list(changes(old, new))
    dialect = dialects.named(a.dialect)
    held = bool(a.prompt.continues or b.prompt.continues)
    (old_rest, old_items), (new_rest, new_items) = (
        _split(dialect, body, len(side.prompt.messages), held)
        for side, body in ((a, old), (b, new))
    )
    found = list(_rest_changes(a.dialect, a.url, jsonio.dumps(old_rest), jsonio.dumps(new_rest)))
    in_a, in_b = {change.a for change in shown}, {change.b for change in shown}
    if not (old_items or new_items):
        return found
    old_start = len(dialect.items(old)) - len(old_items)
    new_start = len(dialect.items(new)) - len(new_items)
    for i, j in _pairs(a, b):
        was, now = _item(old_items, i), _item(new_items, j)
        if j is not None:
            path = f"{dialect.history}[{new_start + j}]"
            if i is not None:
                found += _message_changes(dialect, was, now, path, shown=i in in_a or j in in_b)
            elif j not in in_b:
                found.append(ValueChange(path, "added", b=now))
        elif i is not None and i not in in_a:
            path = f"{dialect.history}[{old_start + i}]"
            found.append(ValueChange(path, "removed", a=was))
    return found


def _item(items: list[Json], index: int | None) -> Json:
    return items[index] if index is not None and index < len(items) else None


def _split(dialect: Dialect, body: Json, messages: int, held: bool) -> tuple[Json, list[Json]]:
    """Return the request without its messages, and those. Leading system items stay in it."""
    inner = dialect.inner(body)
    items = inner.get(dialect.history)
    if not isinstance(items, list):
        return body, []
    leading = len(items) - messages
    rest = inner | {dialect.history: [] if held else items[:leading]}

    def swapped(value: Json) -> Json:
        if value is inner:
            return rest
        return {k: swapped(v) for k, v in value.items()} if isinstance(value, dict) else value

    return swapped(body), items[leading:]


def _pairs(a: RequestSide, b: RequestSide) -> Iterator[tuple[int | None, int | None]]:
    left, right = (list(enumerate(side.prompt.messages))[side.known :] for side in (a, b))
    pairs = align(
        left,
        right,
        lambda each: message_content(each[1]),
        lambda each: (each[1].role, tuple(part.kind for part in each[1].parts)),
        lambda each: each[1].role == "assistant",
    )
    return ((old[0] if old else None, new[0] if new else None) for old, new in pairs)


def _message_changes(
    dialect: Dialect, old: Json, new: Json, path: str, *, shown: bool
) -> Iterator[ValueChange]:
    def read(item: Json) -> Reading:
        markers = list(dialect.cache_markers({dialect.history: [item]}))
        return message_content(dialect.message(item)) if shown else None, markers

    return _unshown_changes(old, new, path, read)


@lru_cache(maxsize=8)  # The calls of a conversation differ only in their messages.
def _rest_changes(dialect: str, url: str, old: bytes, new: bytes) -> tuple[ValueChange, ...]:
    read = partial(_read_rest, dialects.named(dialect), url)
    return tuple(_unshown_changes(jsonio.loads(old), jsonio.loads(new), "", read))


def _read_rest(dialect: Dialect, url: str, body: Json) -> Reading:
    prompt = dialect.prompt(url, body)
    return (
        prompt.model,
        meaning.system_of(prompt),
        [tool_content(tool) for tool in prompt.tools],
        [message_content(message) for message in prompt.messages],
        repr(prompt.thinking),  # As text, 1 differs from True.
        repr(prompt.sampling),
        repr(prompt.other),
        prompt.stream,
        prompt.cache_markers,
    )


def _unshown_changes(
    old: Json, new: Json, path: str, read: Callable[[Json], Reading]
) -> Iterator[ValueChange]:
    """Yield the differences that alone change none of the sections in which the two differ."""
    if not (differences := list(islice(located_changes(old, new, path), TRIED))):
        return
    before = read(old)
    differing = [at for at, now in enumerate(read(new)) if now != before[at]]
    for keys, change in differences:
        tried = read(with_change(old, keys, change)) if differing else before
        if all(tried[at] == before[at] for at in differing):
            yield change
