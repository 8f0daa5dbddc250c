"""These phrases fill the sentences of a report, where a plain value will not do."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from wirewitness.agents.transcript import GENERIC
from wirewitness.auditor.facts import Fact
from wirewitness.auditor.report.sentences import NOUNS, REASONS, fill
from wirewitness.auditor.summary import CallSummary
from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import count, listed, one_line
from wirewitness.conversation import Step
from wirewitness.conversation.signs import tool_calls
from wirewitness.secrets.comparing import hide


def quoted(text: str, limit: int) -> str:
    """Shorten recorded text for a sentence. Keys are hidden first, as a cut would disguise one."""
    return one_line(hide(text[: limit + 4096]), limit)


def switches(settings: Mapping[str, Json]) -> str:
    spelt = ", ".join(f"{name}={jsonio.dumps(value).decode()}" for name, value in settings.items())
    return one_line(spelt, 200) or "no thinking switch"


def failure(step: Step) -> str:
    status, ending = step.exchange.status or 0, step.exchange.ending
    if status >= 400:
        return f"the provider answered {status} ({quoted(step.reply.error or '', 60)})"
    if step.reply.error:
        return f"the provider sent an error ({quoted(step.reply.error, 60)})"
    if step.stopped_by_client:
        return "the agent hung up before the reply ended"
    if step.outcome == "complete":
        return "the reply has nothing that the agent can use"
    if ending in ("recorder stopped", "damaged", "timeout"):
        return f"the recording of the reply ends early ({ending})"
    if not status:
        return "the provider never answered"
    if step.parts and step.parts[-1].kind == "tool_call":
        return "the provider cut the stream inside a tool call"
    return "the provider cut the stream"


def reason(outcome: CallSummary) -> str | None:
    """Say why a call was set aside."""
    if not (aside := outcome.aside):
        return None
    noun = NOUNS.get(aside.values.get("part", ""))
    return fill(
        REASONS[aside.topic], {**aside.values, "failure": failure(outcome.step), "noun": noun}
    )


def agent_name(agent: str | None) -> str:
    return agent if agent and agent != GENERIC else "the agent"


def holder(agent: str | None, where: str) -> str:
    return f"{agent_name(agent)} {'printed' if where == 'events' else 'saved'}"


def _said(fact: Fact) -> str:
    sizes = Counter[str]()
    for part in fact.step.parts:
        sizes[part.kind] += len(getattr(part, "text", ""))
    sent = [f"{count(size, 'character')} of {kind}" for kind, size in sizes.items() if size]
    if len(calls := tool_calls(fact.step.parts)) == 1:
        sent.append(f"a call to {one_line(calls[0].name)}")
    elif calls:
        sent.append(count(len(calls), "tool call"))
    return listed(sent) if sent else "a reply"


def _went(fact: Fact) -> str:
    """List what left the context, such as "2 prompts, 12 replies and 9 tool results"."""
    nouns = {
        "prompts": ("prompt",),
        "replies": ("reply", "replies"),
        "results": ("tool result",),
        "files": ("image or file", "images or files"),
    }
    return listed(
        [count(fact.values[key], *noun) for key, noun in nouns.items() if fact.values[key]]
    )


def _amount(fact: Fact) -> str:
    if tokens := fact.values.get("tokens"):
        return f"about {count(tokens, 'token')}"
    return count(fact.values["characters"], "character")


def _given(fact: Fact) -> str:
    if fact.part != "tool_result":
        return "The user's message"
    tool = fact.values.get("tool")
    return f"The result of {one_line(tool)}" if tool else "A tool's result"


def _left_out(fact: Fact) -> str:
    verbs = {"gateway": "not passed on", "next_request": "not sent back", "events": "not printed"}
    return verbs.get(fact.where, "not saved")


def _ending(fact: Fact) -> str:
    return "" if fact.step.whole else f" before the call ended ({fact.step.exchange.ending})"


def _returned(fact: Fact) -> str:
    later = fact.step.followers
    return f", though call {later[0].number} goes on from it" if later else ""


def _status(fact: Fact) -> str:
    status = fact.step.exchange.status or 0
    return f" with {status}" if status >= 400 else ""


def _billed(fact: Fact) -> str:
    tokens = fact.values["billed_tokens"]
    return f", for {count(tokens, 'reasoning token')}" if tokens else ""


_PHRASES: dict[str, Callable[[Fact], object]] = {
    "amount": _amount,
    "billed": _billed,
    "ending": _ending,
    "error": lambda fact: quoted(fact.step.reply.error or "", 300),
    "failure": lambda fact: failure(fact.step),
    "given": _given,
    "holder": lambda fact: holder(fact.values.get("agent"), fact.where),
    "later": lambda fact: fact.later and fact.later.number,
    "later_error": lambda fact: quoted((fact.later or fact.step).reply.error or "", 300),
    "left_out": _left_out,
    "model": lambda fact: one_line(fact.step.model),
    "noun": lambda fact: NOUNS[fact.part],
    "returned": _returned,
    "said": _said,
    "status": _status,
    "switches": lambda fact: switches(fact.step.prompt.thinking),
    "went": _went,
}


class Phrases(dict[str, Any]):
    """This holds a fact's values, and makes each phrase as a template asks for it."""

    def __init__(self, fact: Fact, **more: object) -> None:
        recorded = {k: quoted(v, 200) for k, v in fact.values.items() if isinstance(v, str)}
        super().__init__({**fact.values, **recorded, **more})
        self._fact = fact

    def __missing__(self, name: str) -> object:
        return _PHRASES[name](self._fact)
