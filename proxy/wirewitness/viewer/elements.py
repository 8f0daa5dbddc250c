"""HTML elements, made in Python.

Whole pages are templates. What a long run repeats thousands of times is made here, which takes a
fraction of the time. As in a template, every string is escaped unless it is Markup already.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from html import escape

from markupsafe import Markup

from wirewitness.basics.text import printable

type Inner = str | None  # None is left out.

# This is `Markup(html)`, without the time that its constructor takes.
trusted: Callable[[str], Markup] = partial(str.__new__, Markup)
NOTHING = Markup()
_PLAIN_ASCII = b"\t\n" + bytes(range(0x20, 0x7F))


def visible(text: str) -> str:
    """Return recorded text with its control characters spelled out."""
    if text.isprintable() or _is_plain(text):
        return text
    return printable(text.replace("\r\n", "\n"))


def _is_plain(text: str) -> bool:
    """Tell, sooner than `printable` would, that a text of several lines needs no change."""
    if text.isascii():
        return not text.encode().translate(None, _PLAIN_ASCII)
    return text.replace("\n", " ").isprintable()


def escaped(text: Inner) -> str:
    """Return the HTML of a text. The few hottest elements put it into a plain string."""
    if not text:
        return ""
    if type(text) is Markup:
        return text
    if not text.isprintable():
        text = visible(text)
    # `in` finds out several times as fast as `replace` that a character is not there.
    if "&" in text:
        text = text.replace("&", "&amp;")
    if "<" in text:
        text = text.replace("<", "&lt;")
    if ">" in text:
        text = text.replace(">", "&gt;")
    return text


def tag(selector: str, *children: Inner, **attributes: object) -> Markup:
    """Return an element, such as `tag("a.button", "Go", href=url, data_go=True)`.

    The selector has the element's name and its classes. An attribute is left out if it is None or
    False.
    """
    opening, closing = _opening_and_closing(selector)
    if attributes:
        opening += _attributes(attributes)
    return trusted(f"{opening}>{html_of(children)}{closing}")


def joined(children: Iterable[Inner]) -> Markup:
    return trusted(html_of(children))


def html_of(children: Iterable[Inner]) -> str:
    """This is `joined` for a plain string that is being put together."""
    return "".join([it if type(it) is Markup else escaped(it) for it in children])


def _attributes(values: Mapping[str, object]) -> str:
    html = ""
    for name, value in values.items():
        if value is not None and value is not False:
            html += " " + name.replace("_", "-")
            if value is not True:
                html += '="' + escaped(str(value)).replace('"', "&quot;") + '"'
    return html


@cache
def _opening_and_closing(selector: str) -> tuple[str, str]:
    name, *classes = filter(None, selector.split("."))
    opening = f'<{name} class="{escape(" ".join(classes))}"' if classes else f"<{name}"
    return opening, "" if name == "img" else f"</{name}>"
