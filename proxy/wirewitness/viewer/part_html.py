"""The parts of replies and messages as HTML, wherever they appear. Templates know it as `parts`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from functools import cache

from markupsafe import Markup

from wirewitness.basics.jsonio import Json, compact
from wirewitness.basics.text import count, one_line
from wirewitness.model import (
    Citation,
    Media,
    Message,
    Opaque,
    Part,
    Refusal,
    Reply,
    ServerTool,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolResult,
    Unknown,
    text_of,
    to_json,
)
from wirewitness.viewer import markup
from wirewitness.viewer.elements import NOTHING, Inner, escaped, html_of, joined, tag, trusted
from wirewitness.viewer.rounds import RoundMessage, injected
from wirewitness.viewer.tools import EditLine, ToolUse, use_of

_TITLES = {"server_tool": "Provider's tool", "citation": "Citation", "unknown": "Unknown part"}


@cache
def icon(name: str) -> Markup:
    return tag("svg.icon", tag("use", href=f"#icon-{name}"), aria_hidden="true")


def chip(label: str, value: str | None = None, tone: str = "") -> Markup:
    bold = "" if value is None else f" <b>{escaped(value)}</b>"
    return trusted(f'<span class="chip {tone}">{escaped(label)}{bold}</span>')


def chips(values: Mapping[str, Json]) -> Markup:
    return joined([chip(name, None if it is True else compact(it)) for name, it in values.items()])


def outcome(state: str) -> Markup:
    if state == "complete":
        return NOTHING
    return chip(state, tone="good" if state == "in flight" else "warn")


def others(value: Json, *shown: str) -> dict[str, Json]:
    """Return the fields that a page doesn't lay out itself, so that none goes unshown."""
    if isinstance(value, dict):
        pairs = [(name, each) for name, each in value.items() if name not in shown]
    else:
        kind: type = type(value)
        pairs = [(name, getattr(value, name)) for name in _field_names(kind, shown)]
    return {
        name.replace("_", " "): each if isinstance(each, str | int) else to_json(each)
        for name, each in pairs
        if each is not None and each is not False and each not in ("", (), [])
    }


@cache
def _field_names(kind: type, without: tuple[str, ...]) -> list[str]:
    return [each.name for each in fields(kind) if each.name not in without]


def _other_fields(part: Part, *shown: str) -> Inner:
    rest = others(part, *shown)
    return trusted(f'<div class="chips">{chips(rest)}</div>') if rest else None


def copy(text: str, label: str = "Copy") -> Markup:
    """The text is kept as JSON, so that the browser changes none of its line ends."""
    as_json = json.dumps(text)
    return tag("button.button", icon("copy"), tag("span", label), data_do="copy", data_text=as_json)


def clamp(text: str, style: str = "plain", html: Markup | None = None) -> Markup:
    """Long text is cut to a height, and a click shows all of it. `html` stands for the text."""
    if len(text) <= 2400 and text.count("\n") <= 28:
        return tag(f"div.{style}", html or text)
    button = tag("button.button", "Show all", data_do="expand")
    return tag(f"div.{style}.clamp", html or text, button)


def table(values: Mapping[str, Json] | Iterable[tuple[str, Json]], quoted: bool = False) -> Markup:
    """With `quoted`, a string is shown as JSON, which tells "1000" from the number."""
    rows = []
    for name, value in values.items() if isinstance(values, Mapping) else values:
        text = compact(value)
        if quoted or not isinstance(value, str):
            shown = markup.pretty(value) if len(text) > 60 else markup.as_json(value)
        else:
            shown = value
        style = ' class="long"' if len(text) > 20 else ""
        rows.append(f"<dt>{escaped(name)}</dt><dd{style}>{escaped(shown)}</dd>")
    return trusted(f'<dl class="fields">{"".join(rows)}</dl>') if rows else NOTHING


def fold(
    style: str,
    icon_name: str,
    title: str,
    *inside: Inner,
    preview: str = "",
    note: str = "",
    open: bool = False,
) -> Markup:
    """Return a line that opens to show what is `inside`. `style` has classes of our own."""
    return trusted(
        f'<details class="fold {style}"{" open" if open else ""}><summary>{icon(icon_name)}'
        f'<b>{escaped(title)}</b><span class="preview">{escaped(one_line(preview, 200))}</span>'
        f'<span class="note">{escaped(note)}</span></summary>'
        f'<div class="inside">{html_of(inside)}</div></details>'
    )


def _size(text: str) -> str:
    return count(len(text), "character")


def reply(
    shown: Reply,
    results: Mapping[int, Sequence[Part]] | None = None,
    *,
    open: bool = False,
    results_due: bool = False,
) -> Markup:
    pieces = [every(shown.parts, "assistant", results, open=open, results_due=results_due)]
    for number, choice in enumerate(shown.alternatives, 2):
        title, inside = f"Choice {number}", every(choice, "assistant", open=open)
        pieces.append(fold("other", "branch", title, inside, preview=text_of(choice), open=open))
    if shown.error is not None:
        pieces.append(tag("div.notice.bad", tag("b", "Error"), tag("span.plain", shown.error)))
    return joined(pieces) if len(pieces) > 1 else pieces[0]


def message(shown: Message | RoundMessage, number: int | None = None) -> Markup:
    """`number` is its place in a request's history."""
    heading: list[Inner] = [shown.role]
    if number:
        heading += [" ", tag("small", str(number))]
    if isinstance(shown, Message) and shown.cached:
        heading += [" ", chip("cache marker")]
    return tag(
        f"div.message.{shown.role}",
        tag("h4", *heading),
        tag("div.stack", every(shown.parts, shown.role)),
        id=number and f"message-{number}",
        data_at=number,
        data_stop=bool(number),
    )


def every(
    parts: Sequence[Part],
    role: str,
    results: Mapping[int, Sequence[Part]] | None = None,
    *,
    open: bool = False,
    results_due: bool = False,
) -> Markup:
    """Return the parts in order, each signature inside the thinking that it signs.

    `results` has each tool call's by its index. With `results_due`, a call without one is marked.
    """
    pieces = []
    for at, part in enumerate(parts):
        if isinstance(part, Thinking):
            pieces.append(_thinking(part, _signature_of(parts, at), open))
        elif isinstance(part, ToolCall):
            own = results.get(at, ()) if results else ()
            pieces.append(_tool_call(part, own, open, unanswered=results_due and not own))
        elif not (at and _signature_of(parts, at - 1)):
            pieces.append(_part(part, role, open))
    return joined(pieces)


def _signature_of(parts: Sequence[Part], at: int) -> Opaque | None:
    """Return the signature of the part at this index, if that is signed thinking."""
    after = parts[at + 1] if isinstance(parts[at], Thinking) and at + 1 < len(parts) else None
    return after if isinstance(after, Opaque) and after.signature else None


def _part(part: Part, role: str, open: bool = False) -> Markup:
    match part:
        case Text():
            return _text(part, role) if part.text.strip() else NOTHING
        case Opaque():
            return _opaque(part)
        case Refusal():
            return tag("div.notice.warn", tag("b", "Refusal"), tag("span.plain", part.text))
        case ToolResult():
            return _result_without_call(part)
        case Media():
            return _media(part)
        case ServerTool() | Citation() | Unknown():
            return _raw(part, open)
    return every([part], role, open=open)


def _thinking(part: Thinking, signature: Opaque | None, open: bool) -> Markup:
    title = "Thinking summary" if part.summary else "Thinking"
    inside = [
        clamp(part.text) if part.text else None,
        _other_fields(part, "text"),
        _opaque(signature) if signature else None,
    ]
    if part.text.strip():
        size = _size(part.text)
        return fold("thinking", "spark", title, *inside, preview=part.text, note=size, open=open)
    why = "encrypted: signed, but not shown" if signature else "empty"
    return fold("thinking hidden", "lock", title, *inside, preview=why)


def _opaque(part: Opaque) -> Markup:
    style = "opaque" if part.signature else "thinking hidden"
    title = "Signature" if part.signature else "Encrypted reasoning"
    return fold(style, "lock", title, _payload(part), note=_size(part.data))


def _payload(part: Opaque | Media) -> Markup:
    return joined([tag("pre.payload.scroll", part.data), _other_fields(part, "data", "signature")])


def _text(part: Text, role: str) -> Markup:
    text, rest = part.text, _other_fields(part, "text")
    if role == "assistant":
        if not (rendered := markup.markdown(text)):
            return joined([clamp(text, "prose", tag("p.plain", text)), rest])
        as_sent = tag("details.as-sent", tag("summary", "As sent"), tag("pre.scroll", text))
        return joined([clamp(text, "prose", rendered), as_sent, rest])
    if name := injected(part):
        preview = text.partition(">")[2]
        note = fold("injected", "info", name, clamp(text), preview=preview, note=_size(text))
        return joined([note, rest])
    return joined([clamp(text), rest])


def _media(part: Media) -> Markup:
    address = markup.picture(part.data, part.media_type)
    picture = tag("img", src=address, alt="A recorded picture", loading="lazy") if address else None
    preview, size = part.media_type or part.data, _size(part.data)
    return fold("media", "image", "Media", picture or _payload(part), preview=preview, note=size)


def _raw(part: ServerTool | Citation | Unknown, open: bool) -> Markup:
    name = part.name if isinstance(part, ServerTool) else ""
    return fold(
        f"other {part.kind}",
        "query" if isinstance(part, Unknown) else "globe",
        _TITLES[part.kind],
        tag("pre.json.scroll", markup.pretty(part.raw)),
        _other_fields(part, "raw"),
        preview=name or compact(part.raw or ""),
        open=open,
    )


def _tool_call(call: ToolCall, results: Sequence[Part], open: bool, unanswered: bool) -> Markup:
    use, inside = use_of(call), []
    failed = any(isinstance(each, ToolResult) and each.error for each in results)
    if call.arguments is None and call.raw:
        inside.append(tag("p.remark", "The arguments are not JSON."))
    inside.append(table(use.rest))
    inside += map(_edit, use.edits)
    if use.written is not None:
        inside.append(tag("pre.written.scroll", use.written))
    if open and call.raw and call.arguments is not None:
        as_sent = tag("pre.json.scroll", markup.coloured(call.raw))
        inside.append(fold("opaque", "code", "Arguments as sent", as_sent))
    inside += [_result(it) if isinstance(it, ToolResult) else _part(it, "tool") for it in results]
    note = chip("no result", tone="warn") if unanswered else _size_of_change(use)
    return fold(
        "tool failed" if failed else "tool",
        "pen" if use.edits or use.written else "tool",
        call.name or "(no name)",
        *inside,
        _other_fields(call, "name", "arguments", "raw"),
        preview=use.subject,
        note=joined([note, " ", tag("del", "error")]) if failed else note,
        open=open,
    )


def _edit(lines: Sequence[EditLine]) -> Markup:
    return tag("div.edit.scroll", joined(tag(f"div.{line.kind}", line.text) for line in lines))


def _size_of_change(use: ToolUse) -> Markup:
    if use.edits:
        added, removed = use.count("added"), use.count("removed")
        return joined([tag("ins", f"+{added}"), " ", tag("del", f"−{removed}")])
    return tag("ins", count(len(use.written.splitlines()), "line")) if use.written else NOTHING


def _result(part: ToolResult) -> Markup:
    style, title = ("result failed", "Error") if part.error else ("result", "Result")
    text = f'<pre class="scroll">{escaped(part.text)}</pre>' if part.text else ""
    heading = f"<h4>{title} <small>{_size(part.text)}</small></h4>"
    return trusted(f'<div class="{style}">{heading}{text}</div>')


def _result_without_call(part: ToolResult) -> Markup:
    return fold(
        "tool failed" if part.error else "tool",
        "back",
        part.name or "Tool result",
        _result(part),
        _other_fields(part, "text", "name", "error"),
        preview=part.text,
        note=_size(part.text),
    )


def system(text: str, title: str = "System prompt", *, copyable: bool = False) -> Markup:
    button = tag("div.chips", copy(text)) if copyable else None
    return fold("setup", "page", title, clamp(text), button, preview=text, note=_size(text))


def tools(shown: Sequence[Tool], suffix: str = "", *, copyable: bool = False) -> Markup:
    title, names = count(len(shown), "tool") + suffix, ", ".join(each.name for each in shown)
    definitions = (_definition(each, copyable) for each in shown)
    return fold("setup", "tool", title, *definitions, preview=names)


def _definition(tool: Tool, copyable: bool) -> Markup:
    inside = [clamp(tool.description) if tool.description else None, table(tool.options, True)]
    if tool.schema is not None:
        inside.append(tag("pre.json.scroll", markup.pretty(tool.schema)))
    if copyable:
        description = copy(tool.description, "Copy the description")
        schema = copy(markup.as_json(tool.schema), "Copy the schema")
        inside.append(tag("div.chips", description, schema))
    return fold("schema", "code", tool.name, *inside, preview=tool.description)
