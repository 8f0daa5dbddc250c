"""The checks. Each yields valid responses, one for each request of the conversation in turn.

Whatever the agent asks after the last of them gets a plain answer. A check keeps to one trait, so
that its failure names one fault: the traits of a stream are tried on text, which every agent keeps.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from wirewitness.model import Refusal, Text, Thinking
from wirewitness.playback import Response, failure
from wirewitness.probe.scene import Scene, apart

type Responses = Iterator[Response]
type Play = Callable[[Scene], Responses]


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    about: str
    play: Play
    websocket: bool = True  # False turns an upgrade away, so that the agent falls back on HTTP.
    signals: bool = False  # It counts only if the agent got its signal.
    unmet: str = "the reply never reached the agent"  # What to say if it didn't come about.


CHECKS: dict[str, Check] = {}


def check(about: str, **fields: Any) -> Callable[[Play], Play]:
    """Add a check, named after its function. `fields` are those of Check."""

    def add(play: Play) -> Play:
        name = play.__name__.replace("_", "-")
        CHECKS[name] = Check(name, about, play, **fields)
        return play

    return add


@check("a plain answer")
def text(scene: Scene) -> Responses:
    yield scene.reply(scene.text())


# Thinking, under each of its names


@check("thinking as Anthropic, Gemini, Bedrock and Ollama send it")
def thinking(scene: Scene) -> Responses:
    yield scene.reply(*scene.thinking("thinking", "thought", "reasoningContent"), scene.step())


@check("thinking in `reasoning_content` (DeepSeek, z.ai, Moonshot)")
def reasoning_content(scene: Scene) -> Responses:
    yield scene.reply(scene.thought("reasoning_content"), scene.step())


@check("thinking in `reasoning` (vLLM, Groq, Ollama)")
def reasoning(scene: Scene) -> Responses:
    yield scene.reply(scene.thought("reasoning"), scene.step())


@check("thinking in `reasoning_text` (Copilot; open models on the Responses API)")
def reasoning_text(scene: Scene) -> Responses:
    yield scene.reply(scene.thought("reasoning_text"), scene.step())


@check("thinking in `reasoning_details`, mirrored in `reasoning` (OpenRouter)")
def reasoning_details(scene: Scene) -> Responses:
    yield scene.reply(scene.thought("reasoning_details"), scene.step())


@check("a summary of the thinking in two sections (OpenAI Responses)")
def reasoning_summary(scene: Scene) -> Responses:
    yield scene.reply(*(scene.thought("summary", summary=True) for _ in range(2)), scene.step())


@check("signed `thinking_blocks`, mirrored in `reasoning_content` (LiteLLM)")
def thinking_blocks(scene: Scene) -> Responses:
    thought = scene.thought("thinking_blocks")
    yield scene.reply(thought, scene.opaque("thinking_blocks", signature=True), scene.step())


@check("thinking as a list in `content` (Mistral)")
def thinking_chunks(scene: Scene) -> Responses:
    thought, asked = scene.thought("content"), f"{scene.request.url} {scene.request.prompt.model}"
    scene.require(re.search("(?i)m(ag)?istral", asked), "sent only by Mistral")
    yield scene.reply(thought, scene.text())


@check("thinking between <think> tags in the text")
def think_tags(scene: Scene) -> Responses:
    yield scene.reply(scene.thought("<think>"), scene.text())


@check("the end of the thinking and the start of the text in one delta")
def mixed_delta(scene: Scene) -> Responses:
    scene.require(scene.dialect.mixes, f"not sent in {scene.dialect.name}")
    scene.require_stream()
    yield scene.reply(scene.thought(), scene.text(), mixed=True)


@check("thinking and text in turn, twice")
def interleaved(scene: Scene) -> Responses:
    if scene.dialect.name in ("openai-chat", "ollama"):  # Whole, they have one field for each.
        scene.require_stream()
    yield scene.reply(*scene.thinking(), scene.text(), *scene.thinking(), scene.text())


@check("about 150,000 characters of thinking")
def long_thinking(scene: Scene) -> Responses:
    yield scene.reply(*scene.thinking(sentences=1_800), scene.text())


# What only the provider can read


@check("a signature on the thinking; from Gemini, on the part after it")
def signature(scene: Scene) -> Responses:
    thought, signed, step = scene.thought(), scene.opaque(signature=True), scene.step()
    ordered = (step, signed) if scene.dialect.name == "gemini" else (signed, step)
    yield scene.reply(thought, *ordered)


@check("a signed thinking block with no text (recent Claude models)")
def hidden_thinking(scene: Scene) -> Responses:
    yield scene.reply(Thinking(""), scene.opaque("signature", signature=True), scene.step())


@check("a redacted thinking block (Anthropic, Bedrock)")
def redacted_thinking(scene: Scene) -> Responses:
    redacted = scene.opaque("redacted_thinking", "redactedContent")
    yield scene.reply(*scene.thinking(), redacted, scene.step())


@check("encrypted reasoning (OpenAI Responses, OpenRouter)")
def encrypted_reasoning(scene: Scene) -> Responses:
    yield scene.reply(scene.opaque("encrypted_content", "reasoning_details"), scene.step())


# Text that is easy to damage


@check("characters of two, three and four bytes, each split across reads", websocket=False)
def split_characters(scene: Scene) -> Responses:
    scene.require(scene.dialect.name != "bedrock-invoke", "bedrock-invoke sends text as base64")
    response = scene.reply(scene.text(" Crème brûlée costs 6 € and 抹茶 costs 4 🍵. "))
    yield apart(response, lambda body: [m.end() for m in re.finditer(b"[\xc2-\xf4]", body)])


@check("lines of the stream split across reads", websocket=False)
def split_lines(scene: Scene) -> Responses:
    scene.require_stream()
    response = scene.reply(Text(scene.sentences(8)))
    yield apart(response, lambda body: range(7, len(body), len(body) // 11))


@check("U+2028, U+2029 and U+0085, which JSON need not escape")
def line_separators(scene: Scene) -> Responses:
    escapes = scene.dialect.name in ("gemini", "ollama")  # As the JSON of protobuf and of Go does.
    yield scene.reply(scene.text(" One\u2028two, three\u2029four, five\x85six. "), ascii=escapes)


@check("deltas that hold nothing but whitespace")
def whitespace_deltas(scene: Scene) -> Responses:
    scene.require_stream()
    code = scene.text("\n\n    if ready:\n    \treturn 1\n\n")
    yield scene.reply(code, split=re.compile(r"\s+|\S+").findall)


@check("the same delta several times in a row")
def repeated_deltas(scene: Scene) -> Responses:
    scene.require_stream()
    yield scene.reply(scene.text(" The mask is 1 0 0 0 1 1 in binary. "))


@check("an HTML comment in a code block, and an emoji with a zero-width joiner")
def markup(scene: Scene) -> Responses:
    yield scene.reply(scene.text("\n\n```html\n<!-- keep this -->\n<p>👩\u200d🔬</p>\n```\n\n"))


@check("thinking, then an answer that quotes a <think> tag in a code block")
def quoted_tags(scene: Scene) -> Responses:
    quote = scene.text("\n\n```xml\n<think>an example of the tag</think>\n```\n\n")
    yield scene.reply(*scene.thinking(), quote)


# Tool calls


@check("text and a tool call")
def tool_call(scene: Scene) -> Responses:
    yield scene.reply(scene.text(), scene.call())


@check("three calls to one tool in one reply")
def parallel_tool_calls(scene: Scene) -> Responses:
    wanted = scene.request.prompt.other.get("parallel_tool_calls", True)
    scene.require(wanted, "the agent turns them off")
    yield scene.reply(scene.call(), scene.call(), scene.call())


@check("an argument that a 64-bit float cannot hold")
def large_integer(scene: Scene) -> Responses:
    name = scene.dialect.name
    scene.require(name not in ("gemini", "ollama"), f"{name} sends every number as a float")
    yield scene.reply(scene.call(1234567890123456789))


# Other endings


@check("a refusal in its own field (OpenAI)")
def refusal(scene: Scene) -> Responses:
    yield scene.reply(scene.carried(Refusal(f"I can't help with that. {scene.sentence()}")))


@check("an answer that stops at the token limit")
def token_limit(scene: Scene) -> Responses:
    yield scene.reply(Text(f"{scene.sentence()} The next point is"), out_of_tokens=True)


@check("a 429, then the answer", unmet="the agent did not try again")
def rate_limit(scene: Scene) -> Responses:
    yield failure(scene.request, 429, "Rate limit reached.", (("retry-after", "1"),))
    yield scene.reply(scene.text())


@check("a stream cut halfway, then another answer", unmet="the agent did not try again")
def cut_stream(scene: Scene) -> Responses:
    scene.require_stream()
    response = scene.reply(scene.text())
    yield response.cut_after(len(list(response.chunks)) * 2 // 3)
    yield scene.reply(scene.text())


@check("SIGTERM after a whole reply", signals=True, unmet="the agent had ended before the signal")
def sigterm(scene: Scene) -> Responses:
    scene.require(os.name == "posix", "this system has no SIGTERM")
    if scene.request.prompt.tools:  # Its next request proves that the agent has the reply.
        yield scene.reply(scene.text(), scene.call())
        scene.terminate()
        scene.hold()
    else:
        scene.terminate()
        yield scene.reply(scene.text())
