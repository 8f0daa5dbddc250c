"""What fills a thread's prompt call by call, and the life of each piece of its history.

A provider counts only the whole prompt. So each piece is weighed by its length, and the provider's
count is shared out by weight. The system prompt and tools keep their tokens while they stay the
same. The totals are the provider's, and the shares are estimates.
"""

from collections import defaultdict, deque
from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wirewitness.basics.jsonio import compact
from wirewitness.conversation import Step
from wirewitness.conversation.signs import DISTINCTIVE, answer_of, parts_of
from wirewitness.diff.content import content_of
from wirewitness.model import (
    Media,
    Message,
    Opaque,
    Part,
    Prompt,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    text_of,
)
from wirewitness.viewer.rounds import injected

CATEGORIES = (
    "system prompt", "tools", "user's words", "agent's notes", "answers", "thinking", "tool calls",
    "tool results", "media",
)  # fmt: skip
_SETUP = 2  # So many of the categories come before the history.
_BY_KIND = {
    "thinking": "thinking",
    "opaque": "thinking",
    "tool_call": "tool calls",
    "tool_result": "tool results",
    "server_tool": "tool results",
    "media": "media",
}
_CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_PICTURE = 1500  # Providers scale a picture down to about this many, whatever its bytes.

type Weights = tuple[float, ...]  # Estimated tokens, for each category.
_NOTHING: Weights = (0,) * len(CATEGORIES)


def category_of(role: str, part: Part, summaries: Container[str] = ()) -> str:
    """`summaries` are the texts that compactions left in the user's name."""
    if part.kind in _BY_KIND:
        return _BY_KIND[part.kind]
    if role == "assistant":
        return "answers"
    noted = role == "system" or injected(part) or text_of([part]) in summaries
    return "agent's notes" if noted else "user's words"


def weight_of(part: Part) -> float:
    if isinstance(part, Media):
        return _TOKENS_PER_PICTURE
    if isinstance(part, Opaque) and part.signature:
        return 0
    text = part.raw if isinstance(part, ToolCall) and part.raw else content_of(part)
    return len(text) / _CHARACTERS_PER_TOKEN


def tool_weight(tool: Tool) -> float:
    size = len(tool.name) + len(tool.description) + len(compact(tool.schema))
    return size / _CHARACTERS_PER_TOKEN


def weights_of(messages: Iterable[Message]) -> Weights:
    weights = list(_NOTHING)
    for message in messages:
        for part in message.parts:
            weights[CATEGORIES.index(category_of(message.role, part))] += weight_of(part)
    return tuple(weights)


class PromptFilling(NamedTuple):
    """This is how the tokens of one call's prompt divide among the categories."""

    call: int
    counted: int | None  # The provider's tokens.
    weights: Weights
    # The provider's tokens for each estimated one, in the system prompt and tools and in the rest.
    setup_scale: float
    scale: float

    @property
    def amounts(self) -> list[float]:
        """Return the tokens of each category."""
        setup = [weight * self.setup_scale for weight in self.weights[:_SETUP]]
        return setup + [weight * self.scale for weight in self.weights[_SETUP:]]

    @property
    def tokens(self) -> int:
        return self.counted or round(sum(self.amounts))

    @property
    def shares(self) -> dict[str, int]:
        return {name: round(it) for name, it in zip(CATEGORIES, self.amounts, strict=True) if it}


def filling_of(
    call: int, counted: int | None, weights: Weights, last: PromptFilling | None = None
) -> PromptFilling:
    """Share out the provider's count by weight. `last` is for the call before in the thread."""
    setup, history = sum(weights[:_SETUP]), sum(weights[_SETUP:])
    if not (counted and setup + history):
        scales = (last.setup_scale, last.scale) if last else (1, 1)
        return PromptFilling(call, None, weights, scales[0], scales[1])
    if last and last.counted and last.weights[:_SETUP] == weights[:_SETUP]:
        rest = counted - setup * last.setup_scale
        if history and rest > 0:
            return PromptFilling(call, counted, weights, last.setup_scale, rest / history)
    scale = counted / (setup + history)
    return PromptFilling(call, counted, weights, scale, scale)


def with_setup(weights: Weights, system: str, tools: float) -> Weights:
    return len(system) / _CHARACTERS_PER_TOKEN, tools, *weights[_SETUP:]


@dataclass(slots=True)
class PartLife:
    """This follows one part of a message, from the request that first had it to the last."""

    category: str
    part: Part
    entered: int
    weight: float
    replaced: list[tuple[int, Part]] = field(default_factory=list)  # In each call, by what.
    left: int | None = None  # The first call that lacked it.


def summaries_in(step: Step) -> set[str]:
    """Return a request's new texts that quote the compaction before it, if only in part."""
    if not step.summary:
        return set()
    lines = [it for it in answer_of(step.summary.parts).splitlines() if len(it) >= DISTINCTIVE]
    texts = (part.text for part in parts_of(step.changes.added) if isinstance(part, Text))
    return {text for text in texts if any(line in text for line in lines)}


def _identity(part: Part) -> Hashable:
    """A tool result stays the same piece when its text is replaced."""
    if isinstance(part, ToolCall | ToolResult) and part.id:
        return part.kind, part.id
    return part.kind, content_of(part)


class ThreadContext:
    """This follows one conversation. Each call costs only what differs from the call before."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.fillings: list[PromptFilling] = []
        self.lives: list[PartLife] = []
        self._sums: list[Weights] = [_NOTHING]  # Of the history up to each message.
        self._alive: list[list[tuple[Part, PartLife]]] = []  # For each message of the history.
        self._system, self._tools, self._tools_weight = "", tuple[Tool, ...](), 0.0
        self._summaries: set[str] = set()

    @property
    def length(self) -> int:
        """Return how many messages the latest call's history has."""
        return len(self._alive)

    def add(self, step: Step, history: list[Message]) -> None:
        self._summaries |= summaries_in(step)
        self._follow_lives(step.number, step.unchanged, history[step.unchanged :])
        self._note_setup(step.prompt)
        weights = with_setup(self._sums[-1], self._system, self._tools_weight)
        last = self.fillings[-1] if self.fillings else None
        self.fillings.append(filling_of(step.number, step.reply.usage.prompt_tokens, weights, last))
        self.steps.append(step)

    def _note_setup(self, prompt: Prompt) -> None:
        """Note the system prompt and tools. Those that a request leaves to the server stay."""
        system, tools = prompt.system, prompt.tools
        if prompt.continues:
            system, tools = self._system or system, tools or self._tools
        if tools is not self._tools:
            self._tools_weight = sum(map(tool_weight, tools))
        self._system, self._tools = system, tools

    def _follow_lives(self, call: int, shared: int, messages: Sequence[Message]) -> None:
        """Weigh the messages that follow the shared ones, and find their parts' earlier selves."""
        earlier: dict[Hashable, deque[tuple[Part, PartLife]]] = defaultdict(deque)
        for pieces in self._alive[shared:]:
            for part, life in pieces:
                earlier[_identity(part)].append((part, life))
        del self._alive[shared:], self._sums[shared + 1 :]
        weights = list(self._sums[-1])
        for message in messages:
            alive = []
            for part in message.parts:
                if isinstance(part, Opaque) and part.signature:
                    continue
                category, weight = category_of(message.role, part, self._summaries), weight_of(part)
                weights[CATEGORIES.index(category)] += weight
                if earlier and (twins := earlier.get(_identity(part))):
                    was, life = twins.popleft()
                    if content_of(was) != content_of(part):
                        life.replaced.append((call, part))
                else:
                    life = PartLife(category, part, call, weight)
                    self.lives.append(life)
                alive.append((part, life))
            self._alive.append(alive)
            self._sums.append(tuple(weights))
        for twins in earlier.values():
            for _, life in twins:
                life.left = call
