"""The words that formats commonly use in keys and tags. They serve where the wire shows nothing."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from wirewitness.agents.values import word_set

type Speaker = Literal["system", "user", "assistant", "tool"]
type Meaning = Literal[
    "system",
    "user",
    "media",
    "result",
    "heading",
    "thinking",
    "opaque",
    "text",
    "arguments",
    "tool",
    "call id",
    "reply id",
]

REPLIES: tuple[Meaning, ...] = ("text", "thinking", "arguments", "opaque", "heading")
INPUTS: tuple[Meaning, ...] = ("user", "result", "system", "media")
LABELS: tuple[Meaning, ...] = ("tool", "call id", "reply id")  # They name a part, and are none.
WORDS_OF: dict[Speaker, Meaning] = {
    "system": "system",
    "user": "user",
    "assistant": "text",
    "tool": "result",
}

_SPEAKERS: dict[Speaker, frozenset[str]] = {
    "assistant": word_set("assistant ai model bot agent llm gpt"),
    "user": word_set("user human"),
    "system": word_set("system developer"),
    "tool": word_set("tool function"),
}
_ALSO_THINGS = word_set("model bot agent llm")  # {"type": "agent"} is seldom a message.
# Keys that say whose words they hold, as in {"question": …, "answer": …}.
_KEYS_OF: dict[Speaker, frozenset[str]] = {
    "assistant": word_set("assistant ai bot answer reply response completion"),
    "user": word_set("user human question prompt query"),
    "system": word_set("system instructions"),
}
_SPEAKER_KEYS = word_set("sender speaker author who from source")
_TAG_KEYS = _SPEAKER_KEYS | word_set("role type kind subtype event channel")
_PLAIN = word_set(
    "content contents text message messages msg part parts block blocks chunk data value body "
    "payload item items input output json kwargs additional prompt chat answer reply refusal "
    "final"
)
_THINKING = word_set("thinking reasoning think")
_THOUGHT = word_set("thought thoughts")  # In ReAct formats this is the reply's ordinary text.
_ABOUT_THINKING = word_set("summary details description is")
_OPAQUE = word_set("signature encrypted redacted opaque")
_CALL = word_set("call calls use invocation invocations requests")
_RESULT = word_set("result results output return response observation observations")
_ARGUMENTS = word_set("arguments args input parameters params")
_MEDIA = word_set("image images audio inline document media")
_MEDIA_KEYS = word_set("data url bytes image images base64")
_TITLE = word_set("title summary topic subject name heading label")
_INCIDENTAL = word_set(
    "id uuid status state reason model name tool version level mode provider position index idx "
    "seq sequence order step count timestamp time ts at"
)
_COPY = word_set("log logs raw hooks index fts search cache preview last choices candidates")
_DIAGNOSTIC = word_set("debug trace traces telemetry otel span spans trajectory")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_WORD_LIKE = re.compile(r"[A-Za-z$_][A-Za-z_.:/ -]{0,60}\d?")


@lru_cache(maxsize=1 << 14)
def split(name: str) -> tuple[str, ...]:
    """The words of a name such as "toolCallId" or "tool_call_id", in lower case."""
    return tuple(word.lower() for word in _WORD.findall(name))


def is_word_like(text: str) -> bool:
    """Whether a string may be one of a few that a program chooses from, such as "tool-call"."""
    return _WORD_LIKE.fullmatch(text) is not None and text.count(" ") < 2


def is_identifier(key: str) -> bool:
    """Whether a key is a number or an id, and so differs from one record to the next."""
    return key.isdigit() or sum(map(str.isdigit, key)) > 3


def is_tag(key: str) -> bool:
    """Whether a key's value says what kind of thing its object is."""
    said = split(key)
    if said[:1] == ("is",):
        return len(said) == 2 and (bool(speaker_in(said[1])) or said[1] in _THINKING | _THOUGHT)
    return bool(said) and said[-1] in _TAG_KEYS and said[0] not in ("mime", "media")


def only_names_speakers(key: str) -> bool:
    """Whether a key is a tag only where its value is a speaker, as "source" is."""
    return not _SPEAKER_KEYS.isdisjoint(split(key)[-1:])


def is_flag(key: str) -> bool:
    """Whether a key marks thinking when it is true."""
    return key in _THINKING | _THOUGHT


def is_about_message(key: str) -> bool:
    """Whether a key such as "status" holds neither a message's words nor its kind."""
    return not _INCIDENTAL.isdisjoint(split(key)[-1:])


def speaker_in(word: str) -> Speaker | None:
    return next((speaker for speaker, names in _SPEAKERS.items() if word in names), None)


def speaker_of(key: str, value: str) -> Speaker | None:
    """The speaker that a tag names, as "role": "ai" and "type": "user.message" do."""
    said = [word for word in split(value) if word not in _PLAIN - {"output"}]
    if said and said[0] in _SPEAKERS["tool"]:
        # A block of type "tool" may as well be the model's call as its result.
        is_result = said[-1] in _RESULT or (len(said) == 1 and key != "type")
        return "tool" if is_result else None
    names_kind = key != "role" and not only_names_speakers(key) and "message" not in split(value)
    if len(said) != 1 or (names_kind and said[0] in _ALSO_THINGS):
        return None
    return speaker_in(said[0])


def speaker_of_key(key: str) -> Speaker | None:
    """The speaker that a key names, as "system_prompt" and "toolResult" do."""
    said = split(key)
    if len(said) > 1 and said[0] in _SPEAKERS["tool"] and said[-1] in _RESULT:
        return "tool"
    for speaker, names in _KEYS_OF.items():
        if said and said[0] in names and set(said) <= names | _PLAIN:
            return speaker
    return None


def meaning_of(speaker: Speaker | None, labels: Sequence[str], key: str) -> Meaning | None:
    """What the names say of a string. `labels` are the keys and tags since its message began.

    Words count only if every label is a well-known one: `content[].text` is what was said, and
    `content[].metadata.text` may be anything.
    """
    said = {word for label in labels for word in split(label)}
    last = set(split(key))
    if not said.isdisjoint(_MEDIA) and last and last <= _MEDIA_KEYS:
        return "media"
    if speaker in ("assistant", None) and not said.isdisjoint(_OPAQUE):
        is_payload = last <= _OPAQUE | _THINKING | _THOUGHT | _PLAIN
        if is_payload and (last & _OPAQUE or last == {"data"}):
            return "opaque"
    unusual = said - _PLAIN
    if speaker == "tool":
        return "result" if unusual <= _RESULT else None
    if speaker in ("assistant", None) and unusual & (_THINKING | _THOUGHT):
        return "thinking" if unusual <= _THINKING | _THOUGHT | _ABOUT_THINKING else None
    return WORDS_OF[speaker] if speaker and not unusual else None


def is_plain(label: str) -> bool:
    """Whether a name says no more than that this is what was said."""
    return bool(split(label)) and _PLAIN.issuperset(split(label))


def may_be_text(labels: Sequence[str]) -> bool:
    """Whether what these labels call thinking may be the reply's ordinary text."""
    return _THINKING.isdisjoint(word for label in labels for word in split(label))


def names_call(labels: Sequence[str]) -> bool:
    said = {word for label in labels for word in split(label)}
    return not said.isdisjoint(_CALL) and said.isdisjoint(_RESULT)


def names_arguments(key: str) -> bool:
    said = set(split(key))
    return bool(said & _ARGUMENTS) and said <= _ARGUMENTS | {"tool", "function", "json"}


def names_result(key: str) -> bool:
    return not _RESULT.isdisjoint(split(key))


def names_tool(key: str) -> bool:
    return split(key) in (("name",), ("tool",), ("tool", "name"), ("function", "name"))


def names_call_id(key: str) -> bool:
    return split(key)[-2:] in (("call", "id"), ("use", "id"), ("tool", "id"))


def names_title(key: str) -> bool:
    return not _TITLE.isdisjoint(split(key))


def names_request(label: str) -> bool:
    """Whether a key or tag names what was sent to the model."""
    said = set(split(label))
    return bool(said & {"request", "req"}) or {"input", "messages"} <= said


def names_copy(label: str) -> bool:
    """Whether a name is one that logs, indexes and raw responses have."""
    return not _COPY.isdisjoint(split(label)) or names_diagnostics(label)


def names_diagnostics(label: str) -> bool:
    return not _DIAGNOSTIC.isdisjoint(split(label))
