"""This module checks the model, system prompt, tools and switches that a gateway forwards."""

from collections.abc import Iterator
from dataclasses import replace

from wirewitness.auditor.facts import Fact, note
from wirewitness.auditor.views import cuts
from wirewitness.auditor.views.gateway.lacking import lacks
from wirewitness.auditor.views.notes import is_other_model, thinking_budget
from wirewitness.basics.jsonio import Json
from wirewitness.conversation import Step
from wirewitness.dialects.shapes import as_object
from wirewitness.model import Tool, text_of, thinking_of

_BILLING_LINE = "x-anthropic-billing-header:"  # Claude Code puts it in the system prompt.
# Each API has its own names for the levels above "high" and below "low".
_NEAREST_LEVELS = {
    ("xhigh", "high"),
    ("max", "high"),
    ("max", "xhigh"),
    ("xhigh", "max"),
    ("minimal", "low"),
}


def check_settings(near: Step, far: Step) -> Iterator[Fact]:
    yield from _model(near, far)
    yield from _settings(near, far)


def _model(near: Step, far: Step) -> Iterator[Fact]:
    asked, passed = near.prompt.model, far.prompt.model
    if asked and passed and not near.side and is_other_model(asked, passed):
        values = {"asked": asked, "passed": passed, "far": far.number}
        yield note(near, "model-differs", "request", "gateway", "model-changed", **values)


def _settings(near: Step, far: Step) -> Iterator[Fact]:
    if far.prompt.continues:
        return  # The server may hold them from an earlier call.
    yield from _system(near, far)
    yield from _tools(near, far)
    yield from _thinking(near, far)
    if near.cache_marked and not far.cache_marked:
        yield lacks(near, far, "markers-dropped", "cache_markers")
    elif _caches_the_history(near) and not _caches_the_history(far):
        yield lacks(near, far, "last-marker-dropped", "cache_markers")


def _caches_the_history(step: Step) -> bool:
    """Tell whether a cache marker stands on a new message, or on the request as a whole."""
    on_the_whole = any("[" not in place for place in step.prompt.cache_markers)
    return on_the_whole or any(message.cached for message in step.prompt.messages)


def _thinking(near: Step, far: Step) -> Iterator[Fact]:
    """Find changes to the settings for thinking.

    Between two dialects, a budget may stand for an effort, and no switch at all for "off".
    """
    sent, passed = near.prompt, far.prompt
    translated, switch = near.dialect is not far.dialect, ", ".join(sent.thinking)
    modes = sent.thinking_mode, passed.thinking_mode
    budget, new_budget = thinking_budget(sent), thinking_budget(passed)
    if sent.effort and passed.effort and sent.effort != passed.effort:
        fact = lacks(near, far, "effort-changed", was=sent.effort, now=passed.effort)
        is_nearest = translated and (sent.effort, passed.effort) in _NEAREST_LEVELS
        yield replace(fact, severity="note") if is_nearest else fact
    elif sent.effort and passed.effort:
        return
    elif modes in (("on", "off"), ("on", "default"), ("off", "on")):
        yield lacks(near, far, "switch-dropped", switch=switch)
    elif modes == ("off", "default"):
        if not translated or thinking_of(far.parts).strip():
            yield lacks(near, far, "switch-dropped", switch=switch)
    elif sent.effort and not (translated and passed.thinking):
        yield lacks(near, far, "switch-dropped", "effort", switch=switch)
    elif budget and new_budget and budget != new_budget and not translated:
        yield lacks(near, far, "budget-changed", was=budget, now=new_budget)


def _system(near: Step, far: Step) -> Iterator[Fact]:
    """Find lines of the system prompt that are not forwarded, even in a message.

    A prompt that is only reworded here and there is a note.
    """
    sent, passed = near.prompt.system, far.prompt.system
    if sent == passed:
        return
    lines = [line for line in sent.splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith(_BILLING_LINE)]
    anywhere = "\n".join([*far.added_texts, text_of(far.opening)])
    missing = [line for line in lines if not cuts.holds(anywhere, line)]
    if missing:
        fact = lacks(near, far, "system-dropped", was=len(sent), now=len(passed))
        has_own_words = any(not cuts.holds(sent, line) for line in passed.splitlines())
        is_reworded = has_own_words and len(missing) < len(lines)
        yield replace(fact, severity="note") if is_reworded else fact


def _tools(near: Step, far: Step) -> Iterator[Fact]:
    passed = {tool.name: tool for tool in far.prompt.tools}
    if names := [tool.name for tool in near.prompt.tools if tool.name not in passed]:
        fact = lacks(near, far, "tools-dropped", tools=", ".join(names))
        # Tools may be renamed, and a provider's own tools are not for any other.
        functions = [tool for tool in near.prompt.tools if _is_function(tool.schema)]
        yield fact if len(passed) < len(functions) else replace(fact, severity="note")
    for tool in near.prompt.tools:
        other = passed.get(tool.name)
        if other and other != tool:
            yield from _definition(near, far, tool, other)


def _definition(near: Step, far: Step, tool: Tool, passed: Tool) -> Iterator[Fact]:
    """Find a property that is gone from a tool's schema, or a description that is cut.

    A gateway may reword a description and rearrange a schema, as its provider needs them.
    """
    if missing := _properties(tool.schema) - _properties_anywhere(passed.schema):
        lost = ", ".join(sorted(missing))
        yield lacks(near, far, "schema-cut", tool=tool.name, properties=lost)
    was, now = tool.description.strip(), passed.description.strip()
    if was != now and was.startswith(now) and not cuts.holds(far.prompt.system, was):
        yield lacks(near, far, "description-cut", tool=tool.name, was=len(was), now=len(now))


def _is_function(schema: Json) -> bool:
    return not isinstance(schema, dict) or str(schema.get("type", "object")).lower() == "object"


def _properties(schema: Json) -> set[str]:
    """Return the names of an object's properties, and of those in its objects and lists."""
    if not isinstance(schema, dict):
        return set()
    own = as_object(schema.get("properties"))
    return set(own).union(*map(_properties, [*own.values(), schema.get("items")]))


def _properties_anywhere(value: Json) -> set[str]:
    """Return those names, and also the ones inside `anyOf`, `$defs` or any other keyword."""
    if isinstance(value, dict):
        own = as_object(value.get("properties"))
        return set(own) | _properties_anywhere(list(value.values()))
    if isinstance(value, list):
        return {name for each in value for name in _properties_anywhere(each)}
    return set()
