"""An agent gets only what its host really sends, since anything else would be unfair.

hosts.toml has the range of each host. A reply holds only the part of that range which the model
has and the request asks for, and those rules are here.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from wirewitness import providers
from wirewitness.dialects import Dialect, Sends
from wirewitness.dialects.shapes import dig
from wirewitness.model import Opaque, Part, Prompt, Thinking

_REASONING = ("thinking", "empty thinking", "summary", "signature", "encrypted")
# Claude thinks without being asked from version 5 on, and hides its thinking from 4.7 on.
_THINKS_ONLY_IF_ASKED = re.compile(r"claude-([a-z]+-)?[34]|gpt-[34]|deepseek-chat|mistral-")
_SHOWS_ITS_THINKING = re.compile(r"claude-([a-z]+-)?(3|4(?![-.][7-9]))")
# OpenRouter passes on what the model's own provider sends.
_OPENROUTER_MODELS = {
    "signature": "anthropic/",
    "summary": "openai/(?!gpt-oss)|x-ai/",
    "encrypted": "anthropic/|google/gemini|openai/(?!gpt-oss)|x-ai/",
}


@dataclass(frozen=True, slots=True)
class Shapes:
    """A probe may send these shapes in reply to one request."""

    sends: Sends
    mixes: bool
    host: str | None = None  # The provider, where these are its own shapes and not the dialect's.
    interleaves: bool = True
    whole_calls: bool = False
    ends_in_one_event: bool = False
    # The kinds of part that the host has, and does not send for this request, each with the reason.
    withheld: Mapping[str, str] = field(default_factory=dict)

    def why_withheld(self, part: Part) -> str | None:
        match part:
            case Thinking(summary=True):
                kind = "summary"
            case Thinking():
                kind = "thinking" if part.text else "empty thinking"
            case Opaque():
                kind = "signature" if part.signature else "encrypted"
            case _:
                kind = part.kind
        return self.withheld.get(kind)


def shapes_for(url: str, dialect: Dialect, prompt: Prompt, *, whole_range: bool) -> Shapes:
    """Return what the host at this URL may answer. An unknown host has the dialect's whole range.

    A stream can end in only one way, so with the whole range too it ends as the host's do.
    """
    provider = providers.of_url(url)
    entry = entries().get(provider.name, {}).get(dialect.name) if provider else None
    if provider is None or entry is None:
        return Shapes(dialect.sends, dialect.mixes)
    ends_in_one_event = entry.get("ends_in_one_event", False)
    if whole_range:
        return Shapes(dialect.sends, dialect.mixes, ends_in_one_event=ends_in_one_event)
    sends = dialect.sends._replace(
        thinking=tuple(entry.get("thinking", ())),
        summary=tuple(entry.get("summary", ())),
        signature=tuple(entry.get("signature", ())),
        encrypted=tuple(entry.get("encrypted", ())),
        refusals=entry.get("refusals", False),
    )
    withheld: dict[str, str] = {}
    for kinds, reason in _withheld(provider.name, prompt):
        for kind in kinds:
            withheld.setdefault(kind, reason)
    return Shapes(
        sends,
        mixes=entry.get("mixes", False),
        host=provider.name,
        interleaves=entry.get("interleaved", False),
        whole_calls=entry.get("whole_calls", False),
        ends_in_one_event=ends_in_one_event,
        withheld=withheld,
    )


def _withheld(host: str, prompt: Prompt) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield the kinds of part that the host would not send for this request, and the reason."""
    model, switches = prompt.model or "", dict(prompt.thinking)
    if prompt.thinking_mode == "off":
        yield _REASONING, "the request turns thinking off"
    if prompt.thinking_mode != "on" and _THINKS_ONLY_IF_ASKED.search(model):
        yield _REASONING, "the request does not ask this model to think"
    if host == "Anthropic":
        usual = "summarized" if _SHOWS_ITS_THINKING.search(model) else "omitted"
        display = dig(switches, "thinking", "display") or usual
        if display == "omitted":
            yield ("thinking",), "the request does not ask to see the thinking"
        if display == "summarized":
            yield ("empty thinking",), "the request gets its thinking in words"
    if host == "Gemini" and not dig(switches, "thinkingConfig", "includeThoughts"):
        yield ("thinking",), "the request does not ask to see the thinking"
    if host == "OpenAI" and not dig(switches, "reasoning", "summary"):
        yield ("thinking", "summary"), "the request does not ask to see the thinking"
    if host == "OpenAI" and not prompt.answer_schema:
        yield ("refusal",), "OpenAI documents that field only for an answer in a schema"
    if host == "OpenRouter":
        for kind, models in _OPENROUTER_MODELS.items():
            if not re.match(models, model):
                yield (kind,), "not sent by OpenRouter for this model"


@cache
def entries() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("hosts.toml").read_text(encoding="utf-8"))
