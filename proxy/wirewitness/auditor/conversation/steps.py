"""Reading the calls of a capture as steps of conversations."""

import re
from dataclasses import replace

from wirewitness import agents
from wirewitness.agents import Agent
from wirewitness.auditor.conversation import Step
from wirewitness.auditor.conversation.linking import Linker, skip
from wirewitness.capture import Call
from wirewitness.capture.history import Prompts
from wirewitness.model import Prompt, Reply

SIDE_CALL = "x-wirewitness-side-call"  # With this header our own provider marks such a call.
_DROPPED = re.compile(rb'\{[^{}]*"thinking_dropped"[^{}]*\}')  # In `input_transformations`.
_REASON = re.compile(rb'"reason":\s*"(\w+)"')


class StepReader:
    """Makes steps of a capture's model calls, given in order."""

    def __init__(self, agent: Agent | None = None) -> None:
        """`agent` sent the calls whose headers name none."""
        self._agent, self._prompts, self._linker = agent, Prompts(), Linker()
        self._last = Prompt()

    def add(self, call: Call) -> Step:
        prompt, fresh = self._prompts.read(call)
        self._last = prompt = _sharing(prompt, self._last)
        step = _step(call, prompt, agents.of_request(call.head.request_headers) or self._agent)
        self._linker.add(step, prompt.messages, fresh)
        return step


def _step(call: Call, prompt: Prompt, agent: Agent | None) -> Step:
    headers = call.head.request_headers
    end = skip(prompt.messages, len(prompt.messages), assistant=True)  # Past a prefill.
    return Step(
        number=call.number,
        exchange=replace(call.exchange, request=b"", reads=()),
        dialect=call.dialect.name if call.dialect else "",
        model=prompt.model or call.reply.model or "",
        outcome=call.outcome,
        undecoded=(call.outcome, call.exchange.ending, call.reply) == ("cut", "complete", Reply()),
        prompt=replace(prompt, messages=prompt.messages[skip(prompt.messages, end) : end]),
        reply=call.reply,
        size=len(prompt.messages),
        side=prompt.purpose
        or (agent.side_call(headers, prompt) if agent else None)
        or call.response_header(SIDE_CALL),
        thread=agent.thread(headers, prompt) if agent else None,
        subagent=bool(agent and agent.is_subagent(headers, prompt)),
        dropped=_dropped(call.response_body),
    )


def _dropped(body: bytes) -> tuple[str, ...]:
    """Anthropic lists the thinking blocks of a request that it kept from the model, and why."""
    entries = _DROPPED.findall(body) if b'"thinking_dropped"' in body else ()
    return tuple(dict.fromkeys(reason.decode() for e in entries for reason in _REASON.findall(e)))


def _sharing(prompt: Prompt, earlier: Prompt) -> Prompt:
    """Thousands of calls repeat one system prompt and one list of tools: keep a single copy."""
    if prompt.tools is not earlier.tools and prompt.tools == earlier.tools:
        prompt = replace(prompt, tools=earlier.tools)
    if prompt.system is not earlier.system and prompt.system == earlier.system:
        prompt = replace(prompt, system=earlier.system)
    return prompt
