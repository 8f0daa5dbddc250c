"""Only a gateway gets these checks. They test how a reply ends, and what a request passes on.

Each has an `ask`, which is the client's part. The function itself is the provider's part.
"""

from functools import partial

from wirewitness.model import Part, Reply, Text, Usage
from wirewitness.playback import failure
from wirewitness.probe.checks.base import Checks, Responses
from wirewitness.probe.context import PAUSE, UNICODE, CheckContext
from wirewitness.probe.gateway.client import READ_FILE, GatewayClient

checks = Checks()


def _answer(context: CheckContext) -> Responses:
    yield context.reply(context.text())


def _ask_whole(client: GatewayClient) -> None:
    client.ask(stream=False)


@checks.add("an answer that is not streamed", ask=_ask_whole)
def whole_reply(context: CheckContext) -> Responses:
    yield from _answer(context)


@checks.add(
    "the provider's token counts", ask=GatewayClient.ask, failing_note=("reply", "usage-differs")
)
def usage(context: CheckContext) -> Responses:
    reply = Reply((Text(context.sentences(1)),), usage=Usage(input=1234, output=567))
    yield context.encoded(reply).paced(PAUSE)  # The counts may follow the last text.


# Gateways try again by themselves, so every attempt gets the same.


@checks.add("an error status with a message", ask=GatewayClient.ask, may_fail=True)
def provider_error(context: CheckContext) -> Responses:
    while True:
        yield failure(context.request, 400, context.sentences(1))


@checks.add("an error in the middle of a stream", ask=GatewayClient.ask, may_fail=True)
def stream_error(context: CheckContext) -> Responses:
    context.require_stream()
    while True:
        yield context.encoded(Reply((context.text(),), error="The server is overloaded."))


@checks.add("a stream cut halfway", ask=GatewayClient.ask, may_fail=True)
def cut_stream(context: CheckContext) -> Responses:
    context.require_stream()
    while True:
        yield context.cut_reply()


# The request


def _ask_with_system_prompt(client: GatewayClient) -> None:
    client.system = client.words(20, "\n")
    client.ask()


@checks.add("a system prompt of many lines", ask=_ask_with_system_prompt)
def system_prompt(context: CheckContext) -> Responses:
    yield from _answer(context)


def _ask_at_length(client: GatewayClient) -> None:
    client.say(client.words(200, f"{UNICODE}\n"))
    client.ask()


@checks.add("a prompt of about 25,000 characters, in many lines and scripts", ask=_ask_at_length)
def user_words(context: CheckContext) -> Responses:
    yield from _answer(context)


def _ask_as(template: str, client: GatewayClient) -> None:
    client.say_as(template)
    client.ask()


@checks.add("an image from the user", ask=partial(_ask_as, "image"))
def image(context: CheckContext) -> Responses:
    yield from _answer(context)


@checks.add("a marker for the prompt cache", ask=partial(_ask_as, "cached"))
def cache_marker(context: CheckContext) -> Responses:
    yield from _answer(context)


def _ask_with_tools(client: GatewayClient) -> None:
    client.tools = [READ_FILE]
    client.ask()


@checks.add("a tool, with its description and schema", ask=_ask_with_tools)
def tools(context: CheckContext) -> Responses:
    yield from _answer(context)


def _ask_for_thinking(client: GatewayClient) -> None:
    client.thinks = True
    client.ask()


@checks.add("the setting that asks for much thinking", ask=_ask_for_thinking)
def effort(context: CheckContext) -> Responses:
    yield from _answer(context)


# The second request of a tool loop


def _calling(context: CheckContext, *parts: Part) -> Responses:
    """Reply with these parts, which hold a tool call, and expect the request with its result."""
    context.skip_reason = "the client's second request did not reach the provider"
    yield context.reply(*parts)
    context.skip_reason = None


@checks.add(
    "a tool's result of about 40,000 characters", ask=partial(GatewayClient.use_tool, length=320)
)
def large_result(context: CheckContext) -> Responses:
    yield from _calling(context, context.call())


@checks.add("the results of three calls at once", ask=GatewayClient.use_tool)
def parallel_results(context: CheckContext) -> Responses:
    yield from _calling(context, context.call(), context.call(), context.call())


@checks.add(
    "a tool's result marked as an error", ask=partial(GatewayClient.use_tool, template="error")
)
def error_result(context: CheckContext) -> Responses:
    yield from _calling(context, context.call())


@checks.add(
    "an image as a tool's result", ask=partial(GatewayClient.use_tool, template="image_result")
)
def image_result(context: CheckContext) -> Responses:
    yield from _calling(context, context.call())


def _think_and_use_tool(client: GatewayClient) -> None:
    client.thinks = True
    client.use_tool()


@checks.add("signed thinking, which goes back with a tool's result", ask=_think_and_use_tool)
def earlier_thinking(context: CheckContext) -> Responses:
    yield from _calling(context, *context.reasoned(context.call()))


@checks.add("`reasoning_content`, which goes back with a tool's result", ask=_think_and_use_tool)
def earlier_reasoning(context: CheckContext) -> Responses:
    yield from _calling(context, context.thought("reasoning_content"), context.call())
