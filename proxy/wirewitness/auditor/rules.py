"""What providers ask a client to send back is dated data in rules.toml, which explains it."""

import re
import tomllib
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import date
from functools import cache
from importlib.resources import files
from typing import Literal

from wirewitness import providers
from wirewitness.basics.jsonio import Json
from wirewitness.conversation import Step
from wirewitness.conversation.signs import tool_calls
from wirewitness.dialects.shapes import dig
from wirewitness.model import Opaque, Prompt, Thinking, thinking_of


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    """A rule is one entry of rules.toml, whose first lines explain these fields."""

    provider: str
    parts: Sequence[str]
    says: str
    source: str
    date: date
    hosts_of: Sequence[str] = ()
    not_hosts_of: Sequence[str] = ()
    models: str | None = None
    fields: str | None = None
    dialects: Sequence[str] | None = None
    only_models: str = ""
    when: Mapping[str, Json] | None = None
    unless_set: str | None = None
    later: Literal["tool turns", "all"] | None = None
    field: str | None = None
    on_its_call: bool = False
    advice: bool = False

    def __str__(self) -> str:
        return f"{self.provider}, as of {self.date}: {self.says}. {self.source}"

    def is_of_host(self, step: Step) -> bool:
        return _provider_name(step) in self.hosts_of

    def governs(self, step: Step) -> bool:
        """Tell whether this is a rule for the reply of this call."""
        model = step.model.lower()
        if self.dialects and step.dialect.name not in self.dialects:
            return False
        if not re.search(self.only_models, model) or _provider_name(step) in self.not_hosts_of:
            return False
        if self.is_of_host(step) or (self.models is not None and re.search(self.models, model)):
            return True
        pattern = self.fields
        return pattern is not None and any(re.search(pattern, name) for name in _fields(step))

    def holds_in(self, request: Prompt) -> bool:
        """Tell whether a later request has the settings under which the rule applies."""
        if self.unless_set and _setting(request, self.unless_set) is not None:
            return False
        return all(_setting(request, path) == value for path, value in (self.when or {}).items())

    def lasts(self, step: Step) -> bool:
        """Tell whether the rule still holds for this call's reply once the tool loop is over."""
        return self.later == "all" or (self.later == "tool turns" and bool(tool_calls(step.parts)))


def _provider_name(step: Step) -> str | None:
    provider = providers.of_url(step.exchange.url)
    return provider.name if provider else None


def _fields(step: Step) -> set[str]:
    """Name the fields of a reply's reasoning, but for Ollama's plain copy of its thinking."""
    thinking = thinking_of(step.parts)
    return {
        part.field or ""
        for part in step.parts
        if isinstance(part, Thinking) or (isinstance(part, Opaque) and part.data != thinking)
    }


def _setting(request: Prompt, path: str) -> Json:
    settings = {**request.other, **request.thinking, "tools": bool(request.tools)}
    return dig(settings, *path.split("."))


@cache
def all_rules() -> list[Rule]:
    data = tomllib.loads(files(__package__).joinpath("rules.toml").read_text("utf-8"))
    return [Rule(**rule) for rule in data["rule"]]


def find_rule(step: Step, request: Prompt, names: Set[str], *, in_loop: bool) -> Rule | None:
    """Find the rule by which a reply's part, known by these names, belongs in a later request.

    A demand comes before advice. Then the host's own rule is preferred, and then the dialect's.
    """
    found = [
        rule
        for rule in all_rules()
        if not names.isdisjoint(rule.parts)
        and (in_loop or rule.lasts(step))
        and rule.governs(step)
        and rule.holds_in(request)
    ]

    def rank(rule: Rule) -> tuple[bool, ...]:
        return rule.advice, not rule.is_of_host(step), not rule.dialects

    return min(found, key=rank, default=None)
