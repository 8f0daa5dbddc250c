"""Only an agent gets these checks. They test trouble on the way, and what reaches the model."""

import os

from wirewitness.model import Media, Part, ToolCall, ToolResult, text_of
from wirewitness.playback import failure
from wirewitness.probe.checks.base import Checks, Responses
from wirewitness.probe.context import UNICODE, CheckContext, picture, sentences

checks = Checks()

_NO_RETRY = "the agent did not try again"


@checks.add("a 429, then the answer", may_fail=True)
def rate_limit(context: CheckContext) -> Responses:
    context.skip_reason = _NO_RETRY
    yield failure(context.request, 429, "Rate limit reached.", (("retry-after", "1"),))
    context.skip_reason = None
    yield context.reply(context.text())


@checks.add("a stream cut halfway, then another answer", may_fail=True)
def cut_stream(context: CheckContext) -> Responses:
    context.require_stream()
    context.skip_reason = _NO_RETRY
    yield context.cut_reply()
    context.skip_reason = None
    yield context.reply(context.text())


@checks.add("SIGTERM after a whole reply", may_fail=True)
def sigterm(context: CheckContext) -> Responses:
    context.require(os.name == "posix", "this system has no SIGTERM")
    context.skip_reason = "the agent had ended before the signal"
    part = context.call_or_text()
    if isinstance(part, ToolCall):  # Its next request proves that the agent has the reply.
        yield context.reply(context.text(), part)
        context.terminate()
        context.hold()
    else:
        context.terminate()
        yield context.reply(part)


# A tool's result. The audit judges what became of it; a check only makes sure that there was one.


def _sent_parts(context: CheckContext) -> list[Part]:
    return [part for message in context.request.prompt.messages for part in message.parts]


def _results(context: CheckContext) -> list[ToolResult]:
    return [part for part in _sent_parts(context) if isinstance(part, ToolResult)]


def _reading(context: CheckContext, *contents: str) -> Responses:
    """Have a file with each of these contents read, all in one reply."""
    context.skip_reason = "the agent's tool did not return the file"
    yield context.reply(*(context.call(content.encode()) for content in contents))
    if sum(context.markers.input in each.text for each in _results(context)) >= len(contents):
        context.skip_reason = None


@checks.add("a tool's result of about 40,000 characters")
def large_result(context: CheckContext) -> Responses:
    yield from _reading(context, sentences(context.markers.input, 480, "\n"))


@checks.add("a tool's result with characters of two, three and four bytes")
def unicode_result(context: CheckContext) -> Responses:
    yield from _reading(context, sentences(context.markers.input, 2, UNICODE))


@checks.add("the results of three calls at once")
def parallel_results(context: CheckContext) -> Responses:
    context.require_parallel_calls()
    yield from _reading(context, *(sentences(context.markers.input, 2) for _ in range(3)))


@checks.add("a tool's error, for a file that does not exist")
def error_result(context: CheckContext) -> Responses:
    context.skip_reason = "the agent sent no result"
    yield context.reply(context.call())
    if _results(context):
        context.skip_reason = None


@checks.add("an image as a tool's result")
def image_result(context: CheckContext) -> Responses:
    context.skip_reason = "the agent's tool did not return the image"
    yield context.reply(context.call(picture(), ".png"))
    if any(isinstance(part, Media) for part in _sent_parts(context)):
        context.skip_reason = None


# The user's side


def long_prompt(marker: str) -> str:
    """Return a prompt below the 8,191 characters that a command may have in Windows' shell."""
    return f"{sentences(marker, 2, UNICODE)}\n\n{sentences(marker, 60, '\n')}"


@checks.add("a prompt of about 5,000 characters, in many lines and scripts", prompt=long_prompt)
def user_words(context: CheckContext) -> Responses:
    if context.markers.input not in text_of(_sent_parts(context)):
        context.skip_reason = "the word that we replaced in the command was not the prompt"
    yield context.reply(context.text())


# An audit cannot always tell that turns were left out unasked. Here we know that nobody asked.
@checks.add(
    "a conversation with signed thinking, resumed by a second process",
    resumes=True,
    failing_note=("history", "context-edited"),
)
def resume(context: CheckContext) -> Responses:
    context.skip_reason = "the second process did not go on with the conversation"
    yield context.reply(*context.reasoned(context.call_or_text()))
    while not context.resumed:
        yield context.reply(*context.reasoned(context.text()))
    if context.marker.encode() in context.request.body or context.request.prompt.continues:
        context.skip_reason = None
    yield context.reply(context.text())
