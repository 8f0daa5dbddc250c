"""Recorded text as HTML. Whatever leaves here as Markup has been escaped here."""

import html
import re
from collections.abc import Sequence
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markupsafe import Markup, escape

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import printable
from wirewitness.diff.words import spelt_out
from wirewitness.viewer.elements import trusted, visible

MARKDOWN_LIMIT = 100_000  # Longer texts are shown plain, and longer JSON without colours.
_JSON_STRING = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)(:?)')
_WORD = re.compile(r"[^\W_]+")
_BLOCK_MARK = re.compile(r"\n(?: {4}|\t|[ \t]*(?:[-+*#>_~|:]|\d+[.)]))")
_BEFORE_A_WORD = ("", " ", "(", "[", '"', "“", "：", "，", "。")
_BULLETS = {"-": "minus", "+": "plus", "*": "star"}
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_BASE64 = re.compile(r"(?:data:([\w/]+);base64,)?([A-Za-z0-9+/]+=*)")


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://"))


@cache
def _parser() -> MarkdownIt:
    """Return a parser without HTML, images, and the rules that make written text vanish."""
    parser = _Markdown("js-default", {"breaks": True, "maxNesting": 20})
    parser.disable(["image", "reference", "entity", "escape", "strikethrough", "lheading"])
    parser.core.ruler.push("keep_signs", _keep_signs)
    parser.add_render_rule("link_open", _link)
    parser.add_render_rule("list_item_open", _item)
    for cell in ("th_open", "td_open"):
        parser.add_render_rule(cell, _cell)
    return parser


def _keep_signs(state: StateCore) -> None:
    """Only `**` before a word makes bold text.

    Other stars and underscores stay as they were written, because in `2*3*4`, `__init__.py` and
    `src/*.py lib/*.js` they are no emphasis.
    """
    for block in state.tokens:
        tokens, literal = block.children or [], list[bool]()
        for at, token in enumerate(tokens):
            if token.type in ("em_open", "strong_open"):
                before = tokens[at - 1].content[-1:] if at else ""
                literal.append(token.markup != "**" or before not in _BEFORE_A_WORD)
                stays = literal[-1]
            else:
                stays = token.type in ("em_close", "strong_close") and literal.pop()
            if stays:
                token.type, token.content = "text", token.markup


def _item(_: object, tokens: Sequence[Token], at: int, *rest: object) -> str:
    """An item keeps its own number or sign: a list may be 1, 1, 7, or the lines of a patch."""
    token = tokens[at]
    if token.info:
        return f'<li value="{int(token.info)}">'
    return f'<li class="{_BULLETS[token.markup]}">'


def _link(_: object, tokens: Sequence[Token], at: int, *rest: object) -> str:
    url = tokens[at].attrs["href"]
    return Markup('<a href="{0}" title="{0}" target="_blank" rel="noreferrer">').format(url)


def _cell(_: object, tokens: Sequence[Token], at: int, *rest: object) -> str:
    """The policy forbids style attributes, so alignment becomes a class."""
    side = str(tokens[at].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[at].tag} class="{side}">'


def markdown(text: str) -> Markup | None:
    """Return None for a text that is best shown as it was sent.

    That is one of which Markdown could make nothing, or of which it would swallow a word, as it
    does a table's surplus cells.
    """
    if len(text) > MARKDOWN_LIMIT:
        return None
    has_inline_mark = "`" in text or "**" in text or "](" in text or "<http" in text
    if not (has_inline_mark or _BLOCK_MARK.search("\n" + text)):
        return None
    text = visible(text)
    rendered = _parser().render(text)
    return Markup(rendered) if set(_WORD.findall(text)) <= set(_WORD.findall(rendered)) else None


def quoted(sentence: str) -> Markup:
    """Return one of our own sentences, with what it puts in backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(visible(sentence))))


def changed(text: str) -> str:
    """Return text that a diff adds or removes, with white space shown where it is all there is."""
    if text.isspace():
        return spelt_out(text).replace(" ", "·").replace("↵", "↵\n")
    return "\n".join(spelt_out(line).replace("⇥", "\t") for line in text.split("\n"))


def as_json(value: Json) -> str:
    """Unlike `compact`, it tells the string "1000" from the number."""
    return jsonio.dumps(value).decode()


def pretty(value: Json) -> Markup:
    return coloured(jsonio.dumps(value, indent=True).decode())


def coloured(text: str) -> Markup:
    """Return JSON text with its keys and strings marked."""
    text = html.escape(printable(text), quote=False)
    if len(text) > MARKDOWN_LIMIT:
        return trusted(text)
    pieces = _JSON_STRING.split(text)  # Each string comes with its colon, and what follows that.
    for at in range(1, len(pieces), 3):
        pieces[at] = f"<b>{pieces[at]}</b>" if pieces[at + 1] else f"<i>{pieces[at]}</i>"
    return trusted("".join(pieces))


def picture(data: str, media_type: str | None) -> str | None:
    """Return a data URL for a bitmap that the recording holds. Nothing else is ever an image."""
    found = _BASE64.fullmatch(data)
    kind = found and (found[1] or media_type)
    return f"data:{kind};base64,{found[2]}" if found and kind in _PICTURES else None
