"""Calls for a title, a router or a classifier are not the conversation, and never get the check."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import quote

from rapidfuzz import fuzz

from wirewitness import agents
from wirewitness.basics import jsonio
from wirewitness.conversation import SIDE_CALL
from wirewitness.model import Prompt, Reply, Text, text_of
from wirewitness.playback import Request, Response, encoded
from wirewitness.probe.tools import WORDS, simplest


@dataclass(frozen=True, slots=True)
class PlainRequests:
    """A later request is told to be a side call, or not, by which of these it resembles."""

    command: Sequence[str]
    requests: Sequence[Request] = ()
    saved: Sequence[bytes] = ()  # The bodies of those whose replies are in the transcript.
    prompt: str | None = None  # The words that take the usual prompt's place in this run.

    @property
    def unexplained(self) -> list[Request]:
        """Return the requests that are no known side call of a known agent."""
        return [request for request in self.requests if not self._known_kind(request)]

    @property
    def opening(self) -> Request | None:
        """Return the request that opens the conversation."""
        return max(self.unexplained, key=self._likelihood, default=None)

    @property
    def prompt_index(self) -> int | None:
        """Tell which word of the command is the user's prompt.

        It is one that makes up whole lines of a user's message. Failing that it is the last one
        that stands anywhere in such a message, as agents may wrap the prompt in quotes or tags.
        """
        messages = self.opening.prompt.messages if self.opening else ()
        parts = [part for each in messages if each.role == "user" for part in each.parts]
        said = "\n".join(part.text for part in parts if isinstance(part, Text))
        for edges in ("^{}$", r"(?<![\w/.-]){}(?![\w/-])"):
            for index in range(len(self.command) - 1, 0, -1):
                word = self.command[index].strip()
                if word and re.search(edges.format(re.escape(word)), said, re.MULTILINE):
                    return index
        return None

    @property
    def has_unknown_side_calls(self) -> bool:
        return any(map(self._is_unknown_side_call, self.unexplained))

    def side_call(self, request: Request) -> str | None:
        """Return the kind of side call that a request is, or None."""
        return self._known_kind(request) or (
            "auxiliary" if self._is_unknown_side_call(request) else None
        )

    def _known_kind(self, request: Request) -> str | None:
        agent = agents.of_request(request.headers) or agents.of_command(self.command)
        return agent.side_call(request.headers, request.prompt) if agent else None

    def _is_unknown_side_call(self, request: Request) -> bool:
        opening = self.opening
        if opening is None or _goes_on(request.prompt, opening.prompt):
            return False
        starts = [self._start_of(each.prompt) for each in self.unexplained]
        nearest = max(starts, key=partial(fuzz.ratio, self._start_of(request.prompt)))
        return nearest != self._start_of(opening.prompt)

    def _start_of(self, prompt: Prompt) -> str:
        """Return the start of a request, as it would be with the usual prompt."""
        question = _question(prompt)
        if self.prompt and self.prompt_index:
            question = question.replace(self.prompt, self.command[self.prompt_index])
        tools = " ".join(tool.name for tool in prompt.tools)
        return "\n".join(text[:1000] for text in (tools, prompt.system, question))

    def _likelihood(self, request: Request) -> tuple[object, ...]:
        prompt = request.prompt
        saved = request.body in self.saved
        typed = _question(prompt) in self.command
        in_prose = not prompt.answer_schema
        return len(prompt.tools), saved, typed, in_prose, prompt.stream, -request.number


def _question(prompt: Prompt) -> str:
    return next((text_of(each.parts) for each in prompt.messages if each.role == "user"), "")


def _goes_on(prompt: Prompt, opening: Prompt) -> bool:
    answered = any(message.role == "assistant" for message in prompt.messages)
    return bool(prompt.continues) or (answered and prompt.tools == opening.tools)


def answer(request: Request, kind: str) -> Response:
    """Answer with a few words, or with the simplest JSON that the request's schema allows."""
    schema = request.prompt.answer_schema
    text = jsonio.dumps(simplest(schema)).decode() if schema else WORDS
    response = encoded(request, Reply((Text(text),)))
    return replace(response, headers=(*response.headers, (SIDE_CALL, quote(kind))))
