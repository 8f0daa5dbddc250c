"""A request's settings are sorted here into thinking switches, sampling and the rest.

The tables serve every dialect, because hosts and gateways borrow each other's spellings.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from wirewitness.basics.jsonio import Json
from wirewitness.dialects.shapes import Object, as_list, dig, without

# Names are compared in lower case and without underscores.
_GROUPS = {
    "additionalmodelrequestfields", "extrabody", "generationconfig", "google", "inferenceconfig",
    "options", "provideroptions", "textgenerationconfig",
}  # fmt: skip
_LIMITS = (
    "maxcompletiontokens", "maxoutputtokens", "maxtokens", "maxnewtokens", "maxgenlen",
    "maxtokencount", "maxtokenstosample", "numpredict",
)  # fmt: skip
_SAMPLING = {
    "candidatecount", "frequencypenalty", "logitbias", "minp", "n", "presencepenalty", "randomseed",
    "repeatpenalty", "repetitionpenalty", "seed", "stop", "stopsequences", "temperature", "topk",
    "topp", "k", "p", *_LIMITS,
}  # fmt: skip
_EFFORTS = {
    "effort", "maxreasoningeffort", "reasoning", "reasoningconfig", "reasoningeffort", "think",
    "thinkinglevel",
}  # fmt: skip
# Any name that holds one of these is a thinking switch.
_SWITCHES = ("think", "reasoning", "effort", "chattemplatekwargs")
_DECIDING = {
    "budgettokens", "effort", "enabled", "enablethinking", "maxtokens", "reasoning",
    "reasoningconfig", "reasoningeffort", "think", "thinking", "thinkingbudget", "thinkinglevel",
    "tokenbudget", "type",
}  # fmt: skip
_SCHEMA_PLACES = (
    "response_format.json_schema.schema", "response_format.json_schema", "response_format.schema",
    "text.format.schema", "output_config.format.schema", "output_format.schema",
    "generationConfig.responseJsonSchema", "generationConfig.responseSchema",
    "responseFormat.schema", "format",
)  # fmt: skip
_OFF = (False, "none", "off", "disabled", "between_tools")  # A budget of 0 equals False.
_UNSET = (None, "", "default", "provider-default", "auto", "THINKING_LEVEL_UNSPECIFIED")


class RequestSettings(NamedTuple):
    thinking: Object
    sampling: Object
    other: Object


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def sort_settings(fields: Object, *, all_groups: bool = False) -> RequestSettings:
    """Sort the settings, also those in a group such as `generationConfig`.

    What is neither a switch nor sampling stays in its group.

    The AI SDK's `providerOptions` holds a group for each provider.
    """
    thinking, sampling, other = settings = RequestSettings({}, {}, {})
    for name, value in fields.items():
        plain = _plain(name)
        if (plain in _GROUPS or all_groups) and isinstance(value, dict):
            inner = sort_settings(value, all_groups=plain == "provideroptions")
            thinking |= inner.thinking
            sampling |= inner.sampling
            other |= {name: inner.other} if inner.other else {}
        elif plain == "outputconfig" and isinstance(value, dict) and "effort" in value:
            thinking[name] = {"effort": value["effort"]}
            other |= {name: without(value, "effort")} if len(value) > 1 else {}
        elif any(word in plain for word in _SWITCHES) or _asks_for_reasoning(name, value):
            thinking[name] = value
        else:
            (sampling if plain in _SAMPLING else other)[name] = value
    return settings


def _asks_for_reasoning(name: str, value: Json) -> bool:
    return name == "include" and "reasoning.encrypted_content" in as_list(value)


def max_tokens(sampling: Object) -> int | None:
    """Return the limit on a reply. Ollama spells "no limit" as a negative number."""
    limits = {_plain(name): value for name, value in sampling.items() if type(value) is int}
    return next((limits[name] for name in _LIMITS if limits.get(name, -1) >= 0), None)


def answer_schema(other: Object) -> Json:
    schemas = (dig(other, *place.split(".")) for place in _SCHEMA_PLACES)
    return next((schema for schema in schemas if isinstance(schema, dict)), None)


def effort(switches: Object) -> str | None:
    for name, value in switches.items():
        if isinstance(value, dict) and (level := effort(value)):
            return level
        if isinstance(value, str) and _plain(name) in _EFFORTS and value not in _UNSET:
            return value.lower()
    return None


def thinking_mode(switches: Object) -> Literal["on", "off", "default"]:
    """Say whether thinking is on. One switch that says off outweighs the others."""
    votes = set(_votes(without(switches, "output_config", "outputConfig")))
    if not votes:
        return "default"
    return "off" if False in votes else "on"


def _votes(switches: Object) -> Iterator[bool]:
    for name, value in switches.items():
        if isinstance(value, dict):
            yield from _votes(value)
        elif _plain(name) in _DECIDING and value not in _UNSET:
            yield value not in _OFF
        elif _plain(name) == "disablereasoning" and value is not None:
            yield not value
