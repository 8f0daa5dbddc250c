"""These checks send the shapes of reply that an agent has to keep and a gateway to pass on."""

import re

from wirewitness.model import Refusal, Text, Thinking
from wirewitness.probe.checks.base import Checks, Responses
from wirewitness.probe.context import UNICODE, CheckContext, Inapplicable, in_separate_reads
from wirewitness.probe.tools import with_number

checks = Checks()

_TOKENS_PER_SENTENCE = 25


@checks.add("a plain answer")
def text(context: CheckContext) -> Responses:
    yield context.reply(context.text())


# Thinking, under each of its names


@checks.add("thinking as Anthropic, Gemini, Bedrock, Cohere and Ollama send it")
def thinking(context: CheckContext) -> Responses:
    yield context.reply(
        *context.thinking("thinking", "thought", "reasoningContent"), context.call_or_text()
    )


@checks.add("thinking in `reasoning_content` (DeepSeek, z.ai, Moonshot)")
def reasoning_content(context: CheckContext) -> Responses:
    yield context.reply(context.thought("reasoning_content"), context.call_or_text())


@checks.add("thinking in `reasoning` (vLLM, Groq, Ollama)")
def reasoning(context: CheckContext) -> Responses:
    yield context.reply(context.thought("reasoning"), context.call_or_text())


@checks.add("thinking in `reasoning_text` (Copilot; open models on the Responses API)")
def reasoning_text(context: CheckContext) -> Responses:
    yield context.reply(context.thought("reasoning_text"), context.call_or_text())


@checks.add("thinking in `reasoning_details`, mirrored in `reasoning` (OpenRouter)")
def reasoning_details(context: CheckContext) -> Responses:
    yield context.reply(context.thought("reasoning_details"), context.call_or_text())


@checks.add("a summary of the thinking in two sections (OpenAI Responses)")
def reasoning_summary(context: CheckContext) -> Responses:
    yield context.reply(
        *(context.thought("summary", summary=True) for _ in range(2)), context.call_or_text()
    )


@checks.add("signed `thinking_blocks`, mirrored in `reasoning_content` (LiteLLM)")
def thinking_blocks(context: CheckContext) -> Responses:
    thought = context.thought("thinking_blocks")
    yield context.reply(
        thought, context.opaque("thinking_blocks", signature=True), context.call_or_text()
    )


@checks.add("thinking as a list in `content` (Mistral)")
def thinking_chunks(context: CheckContext) -> Responses:
    thought = context.thought("content")
    # The dialect's own SDKs expect a string there, so no other host could send this.
    asked = f"{context.request.url} {context.request.prompt.model}"
    context.require(re.search("(?i)m(ag)?istral", asked), "sent only by Mistral")
    yield context.reply(thought, context.text())


@checks.add("thinking between <think> tags in the text")
def think_tags(context: CheckContext) -> Responses:
    yield context.reply(context.thought("<think>"), context.text())


@checks.add("the end of the thinking and the start of the text in one delta")
def mixed_delta(context: CheckContext) -> Responses:
    context.require(context.shapes.mixes, context.not_sent)
    context.require_stream()
    yield context.reply(context.thought(), context.text(), mixed=True)


@checks.add("thinking and text in turn, twice")
def interleaved(context: CheckContext) -> Responses:
    context.require(context.shapes.interleaves, context.not_sent)
    if not context.sends.interleaved:  # A whole reply has one field for each.
        context.require_stream()
    yield context.reply(*context.thinking(), context.text(), *context.thinking(), context.text())


@checks.add("150,000 characters of thinking, or as much as the request's limit allows")
def long_thinking(context: CheckContext) -> Responses:
    room = (context.request.prompt.max_tokens or 1_000_000) // _TOKENS_PER_SENTENCE
    yield context.reply(*context.thinking(length=min(1_750, max(1, room - 5))), context.text())


# What only the provider can read


@checks.add("a signature on the thinking; from Gemini, on the part after it")
def signature(context: CheckContext) -> Responses:
    yield context.reply(*context.signed(context.call_or_text()))


@checks.add("a signed thinking block with no text (recent Claude models)")
def hidden_thinking(context: CheckContext) -> Responses:
    signature = context.opaque("signature", signature=True)
    yield context.reply(context.sendable(Thinking("")), signature, context.call_or_text())


@checks.add("a redacted thinking block (Anthropic, Bedrock)")
def redacted_thinking(context: CheckContext) -> Responses:
    redacted = context.opaque("redacted_thinking", "redactedContent")
    yield context.reply(*context.thinking(), redacted, context.call_or_text())


@checks.add("encrypted reasoning (OpenAI Responses, OpenRouter)")
def encrypted_reasoning(context: CheckContext) -> Responses:
    yield context.reply(
        context.opaque("encrypted_content", "reasoning_details"), context.call_or_text()
    )


# Text that is easy to damage


@checks.add("characters of two, three and four bytes, each split across reads", websocket=False)
def split_characters(context: CheckContext) -> Responses:
    context.require(not context.sends.base64_events, "the text travels as base64")
    response = context.reply(context.text(UNICODE))
    yield in_separate_reads(
        response, lambda body: [m.end() for m in re.finditer(b"[\xc2-\xf4]", body)]
    )


@checks.add("lines of the stream split across reads", websocket=False)
def split_lines(context: CheckContext) -> Responses:
    context.require_stream()
    response = context.reply(Text(context.sentences(8)))
    yield in_separate_reads(response, lambda body: range(7, len(body), len(body) // 11))


@checks.add("U+2028, U+2029 and U+0085, which JSON need not escape")
def line_separators(context: CheckContext) -> Responses:
    answer = context.text(" One\u2028two, three\u2029four, five\x85six. ")
    yield context.reply(answer, ascii=context.sends.escapes_separators)


@checks.add("deltas that hold nothing but whitespace")
def whitespace_deltas(context: CheckContext) -> Responses:
    context.require_stream()
    code = context.text("\n\n    if ready:\n    \treturn 1\n\n")
    yield context.reply(code, split=re.compile(r"\s+|\S+").findall)


@checks.add("the same delta several times in a row")
def repeated_deltas(context: CheckContext) -> Responses:
    context.require_stream()
    yield context.reply(context.text(" The mask is 1 0 0 0 1 1 in binary. "))


@checks.add("an HTML comment in a code block, and an emoji with a zero-width joiner")
def markup(context: CheckContext) -> Responses:
    yield context.reply(context.text("\n\n```html\n<!-- keep this -->\n<p>👩\u200d🔬</p>\n```\n\n"))


@checks.add("thinking, then an answer that quotes a <think> tag in a code block")
def quoted_tags(context: CheckContext) -> Responses:
    quote = context.text("\n\n```xml\n<think>an example of the tag</think>\n```\n\n")
    yield context.reply(*context.thinking(), quote)


# Tool calls


@checks.add("text and a tool call")
def tool_call(context: CheckContext) -> Responses:
    # Cohere has the words before a tool call in a field of their own.
    plans = "tool_plan" in context.sends.thinking
    yield context.reply(context.thought("tool_plan") if plans else context.text(), context.call())


@checks.add("three calls to one tool in one reply")
def parallel_tool_calls(context: CheckContext) -> Responses:
    context.require_parallel_calls()
    yield context.reply(context.call(), context.call(), context.call())


@checks.add("an argument that a 64-bit float cannot hold")
def large_integer(context: CheckContext) -> Responses:
    context.require(not context.sends.float_numbers, "the host sends every number as a float")
    call = with_number(context.call(), context.request.prompt.tools, 1234567890123456789)
    if call is None:
        raise Inapplicable("the tool's schema allows no such number")
    yield context.reply(call)


# Other endings


@checks.add("a refusal in its own field (OpenAI)", may_fail=True)
def refusal(context: CheckContext) -> Responses:
    yield context.reply(
        context.sendable(Refusal(f"I can't help with that. {context.sentences(1)}"))
    )


@checks.add("an answer that stops at the token limit", may_fail=True)
def token_limit(context: CheckContext) -> Responses:
    yield context.reply(Text(f"{context.sentences(1)} The next point is"), out_of_tokens=True)
