"""`wirewitness env`: print the variables that point a shell at a standing proxy."""

import os
import re
import shlex
import sys
from pathlib import Path

import click

from wirewitness.basics import jsonio
from wirewitness.cli.options.recording import ca_dir_option
from wirewitness.recorder import environment, standing, trust
from wirewitness.recorder.proxy import proxy_url


def _sh(name: str, value: str) -> str:
    return f"export {name}={shlex.quote(value)}"


def _fish(name: str, value: str) -> str:
    escaped = re.sub(r"['\\]", r"\\\g<0>", value)
    return f"set -gx {name} '{escaped}';"


def _powershell(name: str, value: str) -> str:
    escaped = re.sub("['‘’‚‛]", r"\g<0>\g<0>", value)  # It takes curly quotes for straight ones.
    return f"$env:{name} = '{escaped}'"


_SHELLS = {"sh": _sh, "fish": _fish, "powershell": _powershell}


def env_command() -> str:
    """What to type in the agent's shell. On Windows that is PowerShell, unless $SHELL is set."""
    if sys.platform == "win32" and "SHELL" not in os.environ:
        return "wirewitness env --shell powershell | Invoke-Expression"
    return 'eval "$(wirewitness env)"'


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), help="Which proxy.  [default: the newest]")
@ca_dir_option
@click.option("--shell", type=click.Choice(list(_SHELLS)), default="sh", show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the variables as one JSON object.")
def command(port: int | None, ca_dir: Path | None, shell: str, as_json: bool) -> None:
    """Print the proxy and CA variables that point a shell at `wirewitness record`.

    \b
      eval "$(wirewitness env)"
      wirewitness env --shell fish | source
      wirewitness env --shell powershell | Invoke-Expression
    """
    found = next((each for each in standing.running() if port in (None, each.port)), None)
    host, port = (found.host, found.port) if found else ("127.0.0.1", port or 8080)
    if not found:
        click.echo(f"No recorder is known on port {port}. Start `wirewitness record`.", err=True)
    ca_file = Path(found.ca_file) if found and not ca_dir else trust.ensure_ca(ca_dir)
    url = proxy_url(host, port, os.environ.get("WIREWITNESS_PASSWORD"))
    variables = environment(url, ca_file, os.environ)
    if as_json:
        click.echo(jsonio.dumps(variables, indent=True))
    else:
        click.echo("\n".join(_SHELLS[shell](*each) for each in variables.items()))
