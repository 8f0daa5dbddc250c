"""The addresses that pages share, whether they are served or in the one file."""

from collections.abc import Callable

# `link(page, **values)` gives a page's address, or "" where there is no such page.
type Linker = Callable[..., str]


def in_conversation(link: Linker, call: int, words: str | None = None) -> str:
    """Return the place of a call in the conversation, where a search's words are then marked."""
    return link("conversation", first=call, q=words, _anchor=f"call-{call}")


def to_call(link: Linker, call: int) -> str:
    """Return a call's own page. The one file has such pages for only some of the calls."""
    return link("call", number=call) or in_conversation(link, call)


def in_one_file(page: str, number: int = 0, _anchor: str = "", **values: object) -> str:
    """This is the Linker of the one file, whose pages are sections of it."""
    if page in ("audit", "conversation", "context", "stats", "call", "events"):
        return f"#{_anchor}" if _anchor else f"#page-{page}-{number}".removesuffix("-0")
    return ""
