"""A diff in one sentence."""

from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from wirewitness.basics.text import count, listed, one_line
from wirewitness.diff.content import MessageChange
from wirewitness.diff.meaning import MARKERS
from wirewitness.diff.sections import ReplySizes, RequestSections
from wirewitness.diff.values import ValueChange
from wirewitness.diff.words import WordRun

_VERBS = {"added": "adds", "removed": "drops", "changed": "changes", "moved": "reorders"}


def summary(diff: RequestSections, requests: str = "") -> str:
    """`requests` stands in for what is said of them."""
    return "; ".join(filter(None, (requests or _requests(diff), _replies(*diff.replies)))) + "."


def _requests(diff: RequestSections) -> str:
    if diff.same:
        return "The requests are the same"
    by_verb: dict[str, list[str]] = {verb: [] for verb in (*_VERBS.values(), "sets")}
    for verb, what in (*_content(diff), *_settings(diff)):
        by_verb.setdefault(verb, []).append(what)
    if diff.spelling and any(by_verb.values()):
        by_verb["changes"].append(_counted([change.path for change in diff.spelling], "field"))
    if clauses := [f"{verb} {listed(things)}" for verb, things in by_verb.items() if things]:
        return "B " + ", ".join(clauses)
    if diff.inherited:
        return "The requests differ only in their earlier history"
    where = _counted([change.path or "(all)" for change in diff.spelling], "field")
    return f"The requests' JSON differs in {where}"


def _content(diff: RequestSections) -> Iterator[tuple[str, str]]:
    if diff.system:
        yield _system(diff.system)
    for kind, verb in _VERBS.items():
        if names := [tool.name for tool in diff.tools if tool.kind == kind]:
            yield verb, _counted(names, "tool")
        if found := [change for change in diff.messages if change.kind == kind]:
            yield verb, _messages(found)


def _system(spans: tuple[WordRun, ...]) -> tuple[str, str]:
    if len(spans) == 1:
        size = f"{len(spans[0].text):,}"
        article = "an" if size.startswith("8") or size.split(",")[0] in ("11", "18") else "a"
        return _VERBS[spans[0].kind], f"{article} {size}-character system prompt"
    added, removed = (sum(len(s.text) for s in spans if s.kind == k) for k in ("added", "removed"))
    return "changes", f"the system prompt (+{added:,} −{removed:,} characters)"


def _messages(found: list[MessageChange]) -> str:
    messages = count(len({(change.a, change.b) for change in found}), "message")
    if all(change.part in ("thinking", "opaque") for change in found):
        return f"the thinking of {messages}"
    return messages


def _settings(diff: RequestSections) -> Iterator[tuple[str, str]]:
    others = [*diff.sampling, *diff.fields]
    if diff.messages:  # Cache markers move with every new message.
        others = [change for change in others if change.path != MARKERS]
    groups = {"models": diff.model, "thinking switches": diff.thinking, "settings": others}
    for nouns, found in groups.items():
        if len(found) == 1:
            yield "sets", f"{one_line(found[0].path, 40)} {found[0].values(40)}"
        elif found:
            yield "changes", f"{len(found):,} {nouns}"
    if diff.headers:
        yield "changes", _counted([change.path for change in diff.headers], "header")
    endpoint = {change.path: change for change in diff.endpoint}
    if dialect := endpoint.get("dialect"):
        yield "speaks", f"{dialect.b} where A speaks {dialect.a}"
    elif url := endpoint.get("url"):
        yield "goes to", one_line(_destination(url))


def _destination(url: ValueChange) -> str:
    try:
        old, new = urlsplit(url.a).netloc, urlsplit(url.b).netloc
    except ValueError:
        return "another URL"
    return new if old != new else "another path"


def _counted(names: Sequence[str], noun: str) -> str:
    return f"the {noun} {one_line(names[0], 60)}" if len(names) == 1 else count(len(names), noun)


def _replies(a: ReplySizes | None, b: ReplySizes | None) -> str:
    if a is None or b is None:
        return ""
    if (a.outcome, b.outcome) != ("complete", "complete"):
        return f"reply {a.outcome} → {b.outcome}".replace("_", " ")
    if not (a.thinking or b.thinking) and (a.reasoning_tokens or b.reasoning_tokens):
        counts = (
            "unknown" if n is None else f"{n:,}" for n in (a.reasoning_tokens, b.reasoning_tokens)
        )
        return "reasoning tokens " + " → ".join(counts)
    return f"thinking {a.thinking:,} → {b.thinking:,}"
