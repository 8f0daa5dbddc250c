"""HTML elements, made in Python.

Whole pages are templates. What a long run repeats thousands of times is made here, which takes a
fifth of the time. As in a template, every string is escaped unless it is Markup already.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial
from html import escape

from markupsafe import Markup

from wirewitness.basics.text import printable

type Child = str | None  # None is left out.

# This is `Markup(html)`, without the time that its constructor takes.
trusted: Callable[[str], Markup] = partial(str.__new__, Markup)
NOTHING = Markup()


def visible(text: str) -> str:
    """Return recorded text with its control characters spelled out."""
    return text if text.isprintable() else printable(text.replace("\r\n", "\n"))


def tag(selector: str, *children: Child, **attributes: object) -> Markup:
    """Return an element, such as `tag("a.button", "Go", href=url, data_go=True)`.

    The selector has the element's name and its classes. An attribute is left out if it is None or
    False.
    """
    html, closing = _opening_and_closing(selector)
    for name, value in attributes.items():
        if value is True:
            html += " " + name.replace("_", "-")
        elif value is not None and value is not False:
            html += f' {name.replace("_", "-")}="{escape(visible(str(value)))}"'
    return trusted(f"{html}>{_html_of(children)}{closing}")


def joined(children: Iterable[Child]) -> Markup:
    return trusted(_html_of(children))


def _html_of(children: Iterable[Child]) -> str:
    return "".join(
        [it if type(it) is Markup else escape(visible(it), quote=False) for it in children if it]
    )


@cache
def _opening_and_closing(selector: str) -> tuple[str, str]:
    name, *classes = filter(None, selector.split("."))
    opening = f'<{name} class="{escape(" ".join(classes))}"' if classes else f"<{name}"
    return opening, "" if name == "img" else f"</{name}>"
