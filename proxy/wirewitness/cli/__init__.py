"""The command line. A command lives in the module of its name, imported only when it runs."""

import importlib
import io
import os
import sys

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


class Commands(click.Group):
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
        sys.stdout = sys.stdout or io.TextIOWrapper(io.BytesIO())  # It is None once closed.
        if isinstance(sys.stdout, io.TextIOWrapper):  # Spell out what its encoding lacks.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except (KeyboardInterrupt, click.Abort):
            sys.exit(130)
        except BrokenPipeError:
            _drop_unwritable_output()
            sys.exit(141)
        except UserError as error:
            problem = str(error)
        except OSError as error:
            _drop_unwritable_output()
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


def _crash_report(command: str | None) -> str:
    """The traceback and the versions, without keys, because the user will paste it in public."""
    import platform
    import traceback
    from importlib.metadata import version

    from wirewitness.secrets import credentials

    trace = traceback.format_exc()
    for key in credentials.in_environment(os.environ):
        trace = trace.replace(key, credentials.MASK)
    versions = ", ".join(f"{name} {version(name)}" for name in ("wirewitness", "mitmproxy"))
    system = f"Python {platform.python_version()}, {platform.platform()}"
    return printable(f"{credentials.mask_text(trace)[0]}In `{command}` with {versions}, {system}")


def _drop_unwritable_output() -> None:
    """Python would try it again as it exits, complain, and change the status."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="wirewitness", prog_name="wirewitness")
def main() -> None:
    """Did the model send less, or did the agent lose it?

    \b
      wirewitness run -- pi -p "What is 17*23?"

    Exit status: 0 fine, 1 loss, 2 bad input or usage, 3 inconclusive.
    """
