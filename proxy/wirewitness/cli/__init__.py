"""The command line. A command lives in the module of its name, imported only when it runs."""

import atexit
import errno
import gc
import importlib
import io
import os
import sys
from typing import Any

import click

from wirewitness.basics.errors import UserError
from wirewitness.basics.text import printable

COMMANDS = {
    "Start here": {
        "demo": "See the whole story, offline, in seconds.",
        "run": "Run an agent through the proxy and audit what it saved.",
        "probe": "Test what an agent keeps, with no key and no network.",
    },
    "Record": {
        "record": "Run a standing proxy.",
        "env": "Print the variables that point a shell at that proxy.",
        "playback": "Serve a capture's replies as the provider.",
    },
    "Look": {
        "audit": "Compare the wire with what the agent saved and sent back.",
        "ls": "List captures.",
        "show": "Show a capture, or one call.",
        "stats": "Thinking, tokens and latency per model.",
        "watch": "Follow a capture as it is written.",
        "view": "Open captures, transcripts and experiments in the browser.",
        "export": "Hand a capture on: files, HAR, HTML, Parquet, OpenTelemetry.",
    },
    "Find out why": {
        "diff": "What differs between two calls or captures.",
        "replay": "Send a recorded request again.",
        "ablate": "Find the part of a request that moves the thinking.",
        "experiment": "Run configs × prompts × trials.",
    },
}


# These take a prompt or another program's command, which must arrive as it was typed.
_VERBATIM = {"run", "probe", "replay"}


class Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        """On Windows click expands wildcards and variables in arguments, as a Unix shell would."""
        kwargs.setdefault("windows_expand_args", _VERBATIM.isdisjoint(sys.argv[1:2]))
        atexit.register(gc.freeze)  # Collecting garbage at exit takes a tenth of a short run.
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(10), job) for name, job in section.items()])

    def invoke(self, ctx: click.Context) -> object:
        """Run the command. Nothing that a user can cause prints a traceback or exits with 1."""
        _prepare_output()
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except (KeyboardInterrupt, click.Abort):
            sys.exit(130)
        except UserError as error:
            problem = str(error)
        except OSError as error:
            is_unwritable = _drop_unwritable_output()
            # Windows reports a pipe whose reader has gone as an invalid argument.
            is_closed_on_windows = is_unwritable and error.errno == errno.EINVAL
            if isinstance(error, BrokenPipeError) or is_closed_on_windows:
                sys.exit(141)
            reason = error.strerror or error
            problem = f"{error.filename}: {reason}." if error.filename else f"{reason}."
        except MemoryError:
            problem = "There is not enough memory for this input."
        except RecursionError:
            problem = "The input is nested too deeply."
        except Exception:
            click.echo(_crash_report(ctx.invoked_subcommand), err=True)
            problem = (
                "This is a bug in wirewitness. Please report it with the text above and what you"
                " ran. Add the input only if you can share it: it holds your prompts."
            )
        click.echo(f"Error: {printable(problem)}", err=True)
        sys.exit(2)


def _prepare_output() -> None:
    """Make sure that any text can be printed, whatever stdout is."""
    if sys.stdout is None:  # It was closed when the program started.
        sys.stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    if sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ:
        sys.stdout.reconfigure(encoding="utf-8")  # A file or a pipe would get the ANSI code page.
    sys.stdout.reconfigure(errors="backslashreplace")


def _crash_report(command: str | None) -> str:
    """The traceback and the versions, without keys, because the user will paste it in public."""
    import platform
    import traceback
    from importlib.metadata import version

    from wirewitness.secrets import by_pattern, credentials
    from wirewitness.secrets.masks import MASK

    trace = traceback.format_exc()
    for key in credentials.in_environment(os.environ):
        trace = trace.replace(key, MASK)
    versions = ", ".join(f"{name} {version(name)}" for name in ("wirewitness", "mitmproxy"))
    system = f"Python {platform.python_version()}, {platform.platform()}"
    return printable(f"{by_pattern.mask_text(trace)[0]}In `{command}` with {versions}, {system}")


def _drop_unwritable_output() -> bool:
    """Discard output that cannot be written, and return whether there was any.

    Python would otherwise fail on it again as it exits, and change the exit status.
    """
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return True
    return False


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="wirewitness", prog_name="wirewitness")
def main() -> None:
    """Did the model send less, or did the agent lose it?

    \b
      wirewitness run -- pi -p "What is 17*23?"

    Exit status: 0 fine, 1 loss, 2 bad input or usage, 3 inconclusive.
    """
