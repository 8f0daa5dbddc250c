"""What in a request can bear on the reply, and what only labels or carries it."""

import re
from collections.abc import Mapping
from functools import cache

from wirewitness.agents import all_agents
from wirewitness.basics.headers import Headers
from wirewitness.basics.jsonio import Json
from wirewitness.model import Prompt

MARKERS = "cache markers"

# Fields that name a session, a user or a trace.
_LABELS = frozenset({
    "client_metadata", "diagnostics", "labels", "metadata", "prompt_cache_key", "requestMetadata",
    "safety_identifier", "session_id", "user", "user_prompt_id",
})  # fmt: skip

_ID = re.compile(r"\]\.(\w+\.)*(id|(tool_call|tool_use|call)_id|toolUseId)$")

_MATTERS = re.compile(
    r"beta|reasoning|thinking|effort|(^|-)model$|provider|service-tier|^x-amzn-bedrock-"
    r"|^anthropic-version$|^openai-(intent|organization|project)$|^x-initiator$"
)
_TRANSPORT = re.compile(
    r"^(:|accept|content-|sec-|proxy-)|^(host|connection|upgrade|te|transfer-encoding)$"
)

# Names are in lower case and without underscores.
_SYNONYMS = {
    **dict.fromkeys(("maxtokens", "maxcompletiontokens", "maxoutputtokens"), "max_tokens"),
    **dict.fromkeys(("stop", "stopsequences"), "stop"),
    "numpredict": "max_tokens",
    "candidatecount": "n",
    "topp": "top_p",
    "topk": "top_k",
    "frequencypenalty": "frequency_penalty",
    "presencepenalty": "presence_penalty",
}


@cache
def _label_line() -> re.Pattern[str]:
    """Some agents open their system prompt with a line that is different in every call."""
    starts = [re.escape(agent.label_line) for agent in all_agents() if agent.label_line]
    return re.compile(rf"\A(?:{'|'.join(starts)}).*\s*" if starts else "(?!)")


def system_of(prompt: Prompt) -> str:
    return _label_line().sub("", prompt.system)


def fields_of(prompt: Prompt) -> dict[str, Json]:
    """Return the settings that are neither thinking nor sampling."""
    fields = {name: value for name, value in prompt.other.items() if name not in _LABELS}
    return fields | {"stream": prompt.stream, MARKERS: list(prompt.cache_markers)}


def headers_of(headers: Headers) -> dict[str, Json]:
    """Return the headers that switch features or choose a model. Lists of features are sets."""
    found: dict[str, dict[str, None]] = {}
    for name, value in headers:
        if _MATTERS.search(name.lower()):
            found.setdefault(name.lower(), {}).update(
                dict.fromkeys(map(str.strip, value.split(",")))
            )
    return {name: sorted(values) for name, values in found.items()}


def labels_of(prompt: Prompt, headers: Headers) -> dict[str, Json]:
    """Return the ids and client details, which no model reads."""
    labels = {name: value for name, value in prompt.other.items() if name in _LABELS}
    if line := _label_line().match(prompt.system):
        labels["billing line"] = line[0].strip()
    named = ((name.lower(), value) for name, value in headers)
    return labels | {n: v for n, v in named if not (_MATTERS.search(n) or _TRANSPORT.search(n))}


def without_labels(body: Json) -> Json:
    """Return a request's JSON with no ids, also inside an envelope."""
    if isinstance(body, list):
        return [_without_billing(item) for item in body]
    if isinstance(body, str):
        return _label_line().sub("", body)
    if not isinstance(body, dict):
        return body
    return {
        name: without_labels(value) if name in ("request", "system") else value
        for name, value in body.items()
        if name not in _LABELS
    }


def is_id(path: str) -> bool:
    """Is this the id of a message or a tool call? Every run makes its own."""
    return bool(_ID.search(path))


def _without_billing(block: Json) -> Json:
    if isinstance(block, dict) and isinstance(block.get("text"), str):
        return block | {"text": _label_line().sub("", block["text"])}
    return block


def common_sampling(sampling: Mapping[str, Json]) -> dict[str, Json]:
    """Return the sampling settings under one name for every dialect."""
    return {_SYNONYMS.get(name.replace("_", "").lower(), name): v for name, v in sampling.items()}


def common_schema(schema: Json) -> Json:
    """Return a JSON Schema with its types in lower case: Gemini writes "OBJECT"."""
    if isinstance(schema, list):
        return [*map(common_schema, schema)]
    if not isinstance(schema, dict):
        return schema
    return {
        name: value.lower() if name == "type" and isinstance(value, str) else common_schema(value)
        for name, value in schema.items()
    }
