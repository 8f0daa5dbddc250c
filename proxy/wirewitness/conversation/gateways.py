"""Where a capture has both sides of a gateway, this links each far call to its near one.

The near call is the client's call to the gateway. The far call is the gateway's to the provider.
"""

import math
from collections.abc import Callable, Sequence
from ipaddress import ip_address
from urllib.parse import urlsplit

from wirewitness.basics.headers import header
from wirewitness.conversation.signs import (
    DISTINCTIVE,
    answer_of,
    contents,
    has_content,
    identifiers,
    is_unique,
    resembles,
    tool_calls,
)
from wirewitness.conversation.step import Step
from wirewitness.model import Part, Text, ToolResult, thinking_of


class Gateways:
    """A gateway's call begins while the client's call waits, and goes to another host.

    So does an agent's call for a title. The two are told apart by what they carry, and a gateway
    may damage any one thing, so there are several tests.
    """

    def __init__(self) -> None:
        self._waiting: list[Step] = []

    def link(self, far: Step) -> None:
        """Find the waiting call that this one passes on, by the first of `_TESTS` that fits."""
        started = far.exchange.started
        self._waiting = [step for step in self._waiting if _end(step) >= started]
        candidates = [near for near in self._waiting if _could_be_gateway(near, far)]
        for test in _TESTS:
            if near := next((near for near in candidates if test(near, far)), None):
                far.serves = near
                near.upstream.append(far)
                if far.whole and has_content(far.parts):  # Else the gateway may try again.
                    self._waiting.remove(near)
                break
        self._waiting.append(far)


def _end(step: Step) -> float:
    return step.exchange.ended or math.inf


def _could_be_gateway(near: Step, far: Step) -> bool:
    """Tell whether the hosts differ, and either the senders differ or the near host is local."""
    if near.host == far.host:
        return False
    programs = {header(step.exchange.request_headers, "user-agent") for step in (near, far)}
    return len(programs) > 1 or _is_local(near)


def _is_local(step: Step) -> bool:
    host = urlsplit(step.exchange.url).hostname or ""
    try:
        return ip_address(host).is_private
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal"))


def _question(step: Step) -> str:
    return "".join(part.text for part in step.inputs if isinstance(part, Text | ToolResult))


def _said(parts: Sequence[Part]) -> list[str]:
    names = "".join(call.name for call in tool_calls(parts))
    return [thinking_of(parts), answer_of(parts), names]


def _share_an_id(near: Step, far: Step) -> bool:
    shared = set(identifiers(near.parts)) & set(identifiers(far.parts))
    return any(is_unique(value) for _, value in shared) and _questions_agree(near, far)


def _questions_agree(near: Step, far: Step) -> bool:
    asked, passed = _question(near), _question(far)
    return asked in passed or resembles(asked, passed)


def _answers_agree(near: Step, far: Step) -> bool:
    if not (has_content(near.parts) and has_content(far.parts)):
        return True
    sent, passed = _said(far.parts), _said(near.parts)
    if any(
        one and other and resembles(one, other) for one, other in zip(sent, passed, strict=True)
    ):
        return True
    return resembles("".join(sent), "".join(passed))


def _same_question_and_answer(near: Step, far: Step) -> bool:
    return _question(near) == _question(far) and contents(near.parts) == contents(far.parts)


def _same_question(near: Step, far: Step) -> bool:
    return _question(near) == _question(far) and _answers_agree(near, far)


def _same_answer(near: Step, far: Step) -> bool:
    shared = set(contents(near.parts)) & set(contents(far.parts))
    return any(len(value) >= DISTINCTIVE for _, value in shared)


def _both_agree(near: Step, far: Step) -> bool:
    return _questions_agree(near, far) and _answers_agree(near, far)


def _same_request(near: Step, far: Step) -> bool:
    """Tell whether both ask one model the same, and the far call ends first. Replies may differ."""
    same_model = near.model.rpartition("/")[2] == far.model.rpartition("/")[2]
    same_setting = same_model and near.prompt.system == far.prompt.system and _is_local(near)
    return same_setting and _question(near) == _question(far) and _end(far) <= _end(near)


def _same_error(near: Step, far: Step) -> bool:
    """Tell whether the provider refused the far call, and the gateway passed that error on."""
    if far.outcome != "error" or near.outcome != "error" or _end(far) > _end(near):
        return False
    quoted = (far.reply.error or "") in (near.reply.error or "")
    return quoted or near.exchange.status == far.exchange.status


_TESTS: tuple[Callable[[Step, Step], bool], ...] = (
    _same_question_and_answer,
    _share_an_id,
    _same_question,
    _same_answer,
    _both_agree,
    _same_request,
    _same_error,
)
