"""This module notes the calls that paid again for what the prompt cache should have held."""

from collections.abc import Iterator, Sequence

from wirewitness import cache
from wirewitness.auditor.facts import Fact, note
from wirewitness.capture import Capture
from wirewitness.capture.history import Prompts
from wirewitness.conversation import Step

# Finding a reason takes two whole requests. So it is done for the dearest misses, until their
# prompts come to this many tokens.
EXPLAINED_TOKENS = 2_000_000


def check_cache(steps: Sequence[Step], capture: Capture) -> Iterator[Fact]:
    misses = []
    for step in steps:
        if not step.whole or step.side or step.upstream or not (earlier := step.last_success):
            continue
        if tokens := cache.tokens_missed(earlier.reply.usage, step.reply.usage):
            misses.append((tokens, earlier, step))
    misses.sort(key=lambda miss: -miss[0])
    read = 0
    prompts = Prompts(cache_markers=True)  # It parses a history that several requests share once.
    for tokens, earlier, step in misses:
        if read >= EXPLAINED_TOKENS:
            if not step.summary:
                yield note(
                    step, "cache-broken", "request", "request", "cache-missed", tokens=tokens
                )
            continue
        read += step.reply.usage.prompt_tokens or 0
        before, call = (capture.call(each.number) for each in (earlier, step))
        before.prompt, call.prompt = prompts.as_sent(before).prompt, prompts.as_sent(call).prompt
        if found := cache.explain(before, call):
            values = {"found": found, "tokens": found.tokens, "cost": found.cost}
            yield note(step, "cache-broken", "request", "request", "cache-broken", **values)
