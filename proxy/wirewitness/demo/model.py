"""The demo's scripted model: it thinks at length, unless it has a long system prompt or tools."""

import random
import re
from collections import defaultdict
from itertools import accumulate, count

from wirewitness.model import Part, Reply, Text, Thinking, ToolCall, ToolResult, Usage
from wirewitness.playback import Request

THOUGHTS = [
    "The user wants 17 times 23.",
    "Split 23 into 20 and 3.",
    "17 times 20 is 340.",
    "17 times 3 is 51.",
    "Together that is 391.",
    "I should check it.",
    "Split 17 instead.",
    "23 times 10 is 230.",
    "23 times 7 is 161.",
    "Their sum is 391 too.",
    "Both numbers are 3 away from 20, so the product is a difference of squares.",
    "20 squared is 400 and 3 squared is 9, which leaves 391 once more.",
    "The last digit agrees as well: 7 times 3 is 21, which ends in 1.",
    "Casting out nines, 17 leaves 8 and 23 leaves 5; 8 times 5 is 40, which leaves 4.",
    "The digits of 391 add up to 13, which also leaves 4, so that test passes.",
    "Modulo 11, 17 is 6 and 23 is 1, so the product should be 6; 391 is 385 plus 6.",
    "The size is plausible: it has to lie between 15 times 20 and 20 times 25.",
    "Long multiplication would write 51 in the first row and 340 in the second.",
    "Doubling gives 23, 46, 92, 184 and 368, and 17 is 16 plus 1, so 368 plus 23.",
    "That is 391 yet again, and I can also go backwards and divide.",
    "391 divided by 17: 17 goes into 39 twice with 5 left, and into 51 three times.",
    "Nothing is left over, so the quotient is exactly 23.",
    "Since 17 and 23 are both prime, 391 has no other factors but 1 and itself.",
    "That is a nice fact, but the user did not ask for it, so I will leave it out.",
    "They asked for steps, so the answer should show some working and not just a number.",
    "The difference of squares is the shortest way, though it looks like a trick.",
    "Splitting 23 works for any two numbers, and most people learn it at school.",
    "I could give both, with the second as a check, but one line is easier to read.",
    "A table would be too much for two partial products and a sum.",
    "I will show the two partial products, add them, and state the result.",
    "One last look at the sum: 340 plus 50 is 390, and one more makes 391.",
    "Every route gave the same number, so there is no reason to hedge.",
]
LONG_SYSTEM_PROMPT = 200
# Characters of thinking, by whether the request has a long system prompt and whether it has tools.
TYPICAL = {(False, False): 1500, (True, False): 150, (False, True): 210, (True, True): 130}
SPREAD = 0.15
ANSWER = Text("17 * 23 = 17 * 20 + 17 * 3 = 340 + 51 = 391.")


class ScriptedModel:
    """Answers the demo's agents. Thinking varies between trials, but is the same in each demo."""

    def __init__(self) -> None:
        self._trials: defaultdict[tuple[bool, bool], count[int]] = defaultdict(count)

    def __call__(self, request: Request) -> Reply:
        prompt = request.prompt
        kind = (len(prompt.system) > LONG_SYSTEM_PROMPT, bool(prompt.tools))
        if any(tool.name == "stock" for tool in prompt.tools):
            return _count_jars(request)
        if prompt.messages[-1].role == "tool":
            return _reply(request, "The tool says 391, as I expected.", ANSWER)
        noise = random.Random(f"{kind} {next(self._trials[kind])}").lognormvariate(0, SPREAD)
        thinking = _thinking(TYPICAL[kind] * noise)
        if any(tool.name == "multiply" for tool in prompt.tools):
            return _reply(request, thinking, ToolCall(None, "multiply", {"factors": [17, 23]}))
        return _reply(request, thinking, ANSWER)


def _count_jars(request: Request) -> Reply:
    """Ask for the stock list, and then add up as much of it as arrives."""
    last = request.prompt.messages[-1].parts[0]
    if not isinstance(last, ToolResult):
        return _reply(request, "I need the file.", ToolCall(None, "stock", {}))
    jars = sum(map(int, re.findall(r"(\d+) jars", last.text)))
    return _reply(request, "I will add up the shelves.", Text(f"There are {jars} jars."))


def _thinking(length: float) -> str:
    """The run of whole thoughts that comes nearest to a length."""
    return min(accumulate(THOUGHTS, "{} {}".format), key=lambda text: abs(len(text) - length))


def _reply(request: Request, thinking: str, last: Part) -> Reply:
    tokens = len(thinking) // 4
    usage = Usage(input=len(request.body) // 4, output=tokens + 20, reasoning=tokens)
    return Reply((Thinking(thinking, "reasoning_content"), last), usage=usage)
