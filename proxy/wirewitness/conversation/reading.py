"""This module turns the calls of a capture into linked steps."""

from collections import defaultdict
from dataclasses import replace
from operator import attrgetter
from urllib.parse import urlsplit

from wirewitness import agents
from wirewitness.agents import Agent
from wirewitness.basics import jsonio
from wirewitness.capture import Call, Capture
from wirewitness.capture.history import Prompts
from wirewitness.conversation.changes import run_start
from wirewitness.conversation.gateways import Gateways
from wirewitness.conversation.step import Step, position_at
from wirewitness.conversation.threads import Threads
from wirewitness.model import Message, Prompt, Reply, Tool

SIDE_CALL = "x-wirewitness-side-call"  # With this header our own provider marks such a call.

_is_cached = attrgetter("cached")


def read_steps(capture: Capture, agent: Agent | None = None) -> list[Step]:
    """Return a step for every model call of a capture.

    `agent` is taken to have sent the calls whose headers and command name no agent.
    """
    reader = StepReader(agents.of_command(capture.about.command) or agent)
    return [reader.add(call) for call in capture.decoded() if call.dialect]


class StepReader:
    """This makes steps of model calls that are given one by one, in order."""

    def __init__(self, agent: Agent | None = None) -> None:
        self._agent = agent
        self._prompts = Prompts()
        self._tools: tuple[Tool, ...] = ()
        self._tools_size = 0
        self._gateways = Gateways()
        self._threads_by_hops: dict[int, Threads] = defaultdict(Threads)

    def add(self, call: Call) -> Step:
        """Make the step for a call, and link it to any gateway's client and to its conversation."""
        prompt, fresh = self._prompts.read(call)
        if prompt.tools is not self._tools:
            self._tools, self._tools_size = prompt.tools, sum(map(_tool_size, prompt.tools))
        agent = agents.of_request(call.head.request_headers) or self._agent
        step = _make_step(call, prompt, agent, self._tools_size)
        self._gateways.link(step)
        if step.serves:
            step.side, step.subagent = step.serves.side, step.serves.subagent
            step.thread = step.serves.thread
        self._threads_by_hops[step.hops].link(step, prompt.messages, fresh)
        return step

    def history(self, step: Step) -> list[Message]:
        """Return all the messages of the step just added, with those that the server holds.

        A side call has none here. Messages that calls repeat are the same objects.
        """
        return self._threads_by_hops[step.hops].history(step)


def _make_step(call: Call, prompt: Prompt, agent: Agent | None, tools_size: int) -> Step:
    assert call.dialect
    headers, messages = call.head.request_headers, prompt.messages
    end = run_start(messages, len(messages), of_model=True)  # A prefill is no input.
    outcome = call.outcome
    return Step(
        number=call.number,
        exchange=replace(call.head, request=b"", reads=(), ending=call.ending),
        host=urlsplit(call.url).netloc.lower(),
        dialect=call.dialect,
        model=prompt.model or call.reply.model or "",
        outcome=outcome,
        undecoded=outcome == "cut" and call.ending == "complete" and call.reply == Reply(),
        prompt=replace(prompt, messages=messages[run_start(messages, end, of_model=False) : end]),
        reply=call.reply,
        position=position_at(messages, end),
        side=_side_call_kind(call, prompt, agent),
        thread=agent.thread(headers, prompt) if agent else None,
        subagent=bool(agent and agent.is_subagent(headers, prompt)),
        cache_marked=bool(prompt.cache_markers) or any(map(_is_cached, reversed(messages))),
        characters=len(prompt.system) + tools_size,
    )


def _side_call_kind(call: Call, prompt: Prompt, agent: Agent | None) -> str | None:
    """Return the kind of a side call, or None for a turn of the conversation.

    Side calls are told by headers and by the request's shape, never by a word in the prompt.
    """
    if prompt.purpose:
        return prompt.purpose
    if agent and (kind := agent.side_call(call.head.request_headers, prompt)):
        return kind
    if prompt.max_tokens == 1 and not prompt.tools:
        return "probe"
    if "suffix" in prompt.other:
        return "code completion"
    return call.response_header(SIDE_CALL)


def _tool_size(tool: Tool) -> int:
    return len(tool.name) + len(tool.description) + len(jsonio.dumps(tool.schema))
