"""This writes a request as a command for a POSIX shell, with its key as a variable."""

import json
import re

from wirewitness.basics.errors import UserError
from wirewitness.basics.text import printable
from wirewitness.replay.keys import Destination, Key
from wirewitness.replay.request import ReplayRequest
from wirewitness.secrets import credentials

_PLACE = "\0"  # No header holds it, so it can mark where the variable goes.
_UNNAMED = Key("WIREWITNESS_KEY")  # For a host that we don't know: nobody has it set by chance.


def curl(request: ReplayRequest, destination: Destination | None = None) -> str:
    """Write the command. Its body is piped from the shell's printf, which has no size limit."""
    destination = destination or Destination()
    request = destination.aim(request)
    request.refuse_masked()
    if credentials.in_body(request.body):
        raise UserError("The request's body holds a credential, which is never printed.")
    # curl asks for the encodings that it can undo; --globoff keeps brackets in a URL literal.
    lines = [f"curl -sS --no-buffer --globoff --compressed {_quoted(request.url)}"]
    for name, value in request.headers:
        if name.lower() != "accept-encoding":
            lines.append("-H " + _quoted(f"{name}: {value}" if value else f"{name};"))
    key = destination.key(request)
    if key is None and request.keyed:
        key = _UNNAMED
    if key:
        headers = key.headers(request, _PLACE)
        lines += [_key_header(key, name, value) for name, value in headers.items()]
    command = " \\\n  ".join([*lines, "--data-binary @-"])
    return f"printf %s {_quoted(_shown(request))} |\n{command}"


def _quoted(text: str) -> str:
    """Quote a text so that both sh and fish read it alike. Fish obeys some backslashes."""
    return "'" + re.sub(r"""\\(?=[\\']|\Z)|'""", lambda found: f"'\\{found[0]}'", text) + "'"


def _key_header(key: Key, name: str, value: str) -> str:
    """Write a key's header. Its name and scheme are ours, so they need no quoting."""
    return f'-H "{name}: {value.replace(_PLACE, f"${key.variable}")}"'


def _shown(request: ReplayRequest) -> str:
    """Return the body as it is, or with JSON escapes if a terminal would obey some of it."""
    text = request.body.decode("utf-8", "surrogatepass")
    if "\t" not in text and printable(text) == text:
        return text
    return json.dumps(request.json, separators=(",", ":"))
