"""One call as lines for the terminal. All recorded text passes through `printable` here."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import takewhile

import click

from wirewitness.basics import jsonio, units
from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import count, one_line, printable
from wirewitness.capture import Call
from wirewitness.cli import output
from wirewitness.cli.output.capture_text import OUTCOME_COLOURS, status
from wirewitness.model import (
    Citation,
    Media,
    Message,
    Opaque,
    Part,
    Prompt,
    Refusal,
    ServerTool,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    Unknown,
    to_json,
)

_PREVIEW_LINES, _PREVIEW_SIZE = 8, 800
_MODES = {"on": "on", "off": "off", "default": "the provider's default"}


def _heading(text: str) -> str:
    return output.styled(printable(text), bold=True)


def lines(call: Call) -> Iterator[str]:
    yield _heading(f"Call {call.number}: {call.head.method} {call.url}")
    facts = _facts(call) | (_prompt_facts(call.prompt) if call.dialect else {})
    yield from (f"  {name:<9} {value}" for name, value in facts.items() if value)
    if not call.dialect:
        yield "\nThis is not a model call. --request and --response give its bodies."
        return
    for message in _newest(call.prompt.messages):
        yield from _message(message.role, message.parts, preview=True)
    yield from _message("reply", call.reply.parts)
    for number, parts in enumerate(call.reply.alternatives, 2):
        yield from _message(f"choice {number}", parts)
    if call.reply.error is not None:
        yield output.styled(f"  error: {printable(call.reply.error)}", fg="red")


def _facts(call: Call) -> dict[str, str]:
    reply, ending = call.reply, call.exchange.ending
    notes = [
        output.styled(status(call), fg=OUTCOME_COLOURS[call.outcome]),
        f"stop reason {one_line(reply.stop_reason)}" if reply.stop_reason else "",
        "its request is damaged" if ending != call.head.ending else "",
        ending if ending not in ("complete", "damaged") else "",
        "a credential in a body is masked" if call.head.masked else "",
    ]
    times = [
        units.moment(call.head.started),
        "" if call.first_token is None else f"first token after {units.seconds(call.first_token)}",
        f"took {units.seconds(call.duration)}" if call.duration else "",
    ]
    tokens = {name: n for name, n in to_json(reply.usage).items() if isinstance(n, int)}
    if tokens.get("input_total") == tokens.get("input"):
        tokens.pop("input_total", None)
    return {
        "model": f"{one_line(call.model or '?')} ({call.dialect.name})" if call.dialect else "",
        "status": _commas(notes),
        "time": _commas(times),
        "tokens": _commas(f"{n:,} {name.replace('_', ' ')}" for name, n in tokens.items()),
    }


def _prompt_facts(prompt: Prompt) -> dict[str, str]:
    switches = f" ({_settings(prompt.thinking)})" if prompt.thinking else ""
    names = one_line(", ".join(tool.name for tool in prompt.tools), 200)
    continues = f", continuing {one_line(prompt.continues)}" if prompt.continues else ""
    return {
        "purpose": prompt.purpose or "",
        "thinking": _MODES[prompt.thinking_mode] + switches,
        "sampling": _settings(prompt.sampling),
        "other": one_line(_settings(prompt.other), 200),
        "cache": one_line(", ".join(prompt.cache_markers), 200),
        "system": f"{count(len(prompt.system), 'character')} (--system)" if prompt.system else "",
        "tools": f"{len(prompt.tools)}: {names} (--tools)" if prompt.tools else "",
        "history": f"{count(len(prompt.messages), 'message')}{continues} (--messages)",
    }


def _commas(items: Iterable[str | None]) -> str:
    return ", ".join(filter(None, items))


def _settings(values: Mapping[str, Json]) -> str:
    return printable(", ".join(f"{name}={_json(value)}" for name, value in values.items()))


def _json(value: Json, indent: bool = False) -> str:
    return jsonio.dumps(value, indent=indent).decode()


def _newest(messages: tuple[Message, ...]) -> list[Message]:
    """What the request adds after the model's last turn."""
    return list(takewhile(lambda message: message.role != "assistant", messages[::-1]))[::-1]


def _message(title: str, parts: Iterable[Part], preview: bool = False) -> Iterator[str]:
    yield ""
    yield _heading(title.capitalize())
    for part in parts:
        label, body = _described(part)
        yield output.styled(f"  {one_line(label, 200)}", fg="cyan")
        for line in _text(_shortened(body) if preview else body):
            yield f"    {output.styled(line, dim=True) if isinstance(part, Thinking) else line}"


def _described(part: Part) -> tuple[str, str]:
    match part:
        case Thinking(text, field, summary):
            kind = "thinking summary" if summary else "thinking"
            return _commas([kind, count(len(text), "character"), field and f"in {field}"]), text
        case Opaque(data, field, signature):
            kind = "signature" if signature else "encrypted reasoning"
            return _commas([kind, count(len(data), "character"), field and f"in {field}"]), ""
        case Text(text) | Refusal(text):
            return f"{part.kind}, {count(len(text), 'character')}", text
        case ToolCall(id, name, None, raw):
            return _commas([f"tool call {name}", id, "arguments are not valid JSON"]), raw or ""
        case ToolCall(id, name, arguments):
            return _commas([f"tool call {name}", id]), _json(arguments, indent=True)
        case ToolResult(id, text, name, error):
            return _commas(["tool error" if error else "tool result", name, id]), text
        case Media(data, media_type):
            return _commas(["media", media_type, count(len(data), "character")]), ""
        case ServerTool(name, raw):
            return f"provider's tool {name}", _json(raw, indent=True)
        case Citation(raw) | Unknown(raw):
            return part.kind, _json(raw, indent=True)


def _shortened(text: str) -> str:
    start = "\n".join(text[:_PREVIEW_SIZE].split("\n")[:_PREVIEW_LINES])
    rest = len(text.rstrip()) - len(start)
    return f"{start}\n… and {count(rest, 'more character')} (--messages)" if rest > 0 else text


def _text(text: str) -> list[str]:
    return printable(text.replace("\r\n", "\n")).removesuffix("\n").split("\n") if text else []


def sections(calls: Iterable[Call], names: list[str], titled: bool) -> Iterator[str]:
    for call in calls:
        for name in names:
            found = list(_SECTIONS[name](call))
            if titled:
                yield from (_heading(f"Call {call.number}: {name}"), *(found or ["(none)"]), "")
            elif found:
                yield from found
            else:
                click.echo(f"Call {call.number} has nothing to show for --{name}.", err=True)


def _system(call: Call) -> Iterable[str]:
    return _text(call.prompt.system)


def _tools(call: Call) -> Iterator[str]:
    for tool in call.prompt.tools:
        schema = "" if tool.schema is None else _json(tool.schema, indent=True)
        yield _heading(tool.name)
        yield from (f"  {line}" for line in (*_text(tool.description), *_text(schema)))


def _messages(call: Call) -> Iterator[str]:
    for number, message in enumerate(call.prompt.messages, 1):
        title = f"{message.role} ({number}{', cache marker' if message.cached else ''})"
        yield from _message(title, message.parts)


def _thinking(call: Call) -> Iterable[str]:
    blocks = [part.text for part in call.reply.parts if isinstance(part, Thinking) and part.text]
    return _text("\n\n".join(blocks))


def _events(call: Call) -> Iterator[str]:
    frames = [(it.time, it.name, it.data) for it in call.stream().frames]
    reads = [(time - call.head.started, "", data) for time, data in call.body_reads()]
    for time, name, data in frames or reads:
        text = printable(data.decode("utf-8", "backslashreplace")).replace("\n", "\\n")
        label = output.styled(f"{one_line(name)} ", fg="cyan") if name else ""
        yield f"{output.styled(f'{time:8.3f} s', dim=True)}  {label}{text}"


def _headers(call: Call) -> Iterator[str]:
    head = call.head
    yield _heading(f"{head.method} {head.url}")
    yield from (printable(f"{name}: {value}") for name, value in head.request_headers)
    yield ""
    yield _heading(str(head.status or "No response"))
    yield from (printable(f"{name}: {value}") for name, value in head.response_headers)


_SECTIONS: dict[str, Callable[[Call], Iterable[str]]] = {
    "headers": _headers,
    "system": _system,
    "tools": _tools,
    "messages": _messages,
    "thinking": _thinking,
    "events": _events,
}
