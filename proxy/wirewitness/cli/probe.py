"""`wirewitness probe`: test an agent or a gateway, with no key and no network."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wirewitness.basics import files
from wirewitness.basics.interrupts import like_ctrl_c
from wirewitness.basics.text import printable
from wirewitness.capture import locate
from wirewitness.cli.options import PATH
from wirewitness.cli.options.auditing import accept_option, agent_option, report_options
from wirewitness.cli.output import echo, print_json, say, styled, table

if TYPE_CHECKING:
    from wirewitness.probe import Result, Scorecard

COLOURS = {"passed": "green", "skipped": "yellow"}
CLEAR_LINE = f"\r{'':40}\r"


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, metavar="-- COMMAND…")
@click.option("--check", "names", metavar="NAME", multiple=True, help="Only this one; may repeat.")
@click.option("--list", "listing", is_flag=True, help="List the checks, and run nothing.")
@click.option(
    "--transcript",
    "transcripts",
    type=PATH,
    multiple=True,
    help="A file or folder that the agent writes, if it is not found; may repeat.",
)
@click.option(
    "--copy",
    "copies",
    type=PATH,
    multiple=True,
    help="Configuration to copy into the throwaway home; may repeat.",
)
@click.option("--all-shapes", is_flag=True, help="Send what any host of the dialect sends.")
@click.option(
    "--tool",
    metavar="NAME[=JSON]",
    help="A harmless tool to call. In its arguments, {file} is a file to read.",
)
@click.option("--final-tool", metavar="NAME[=JSON]", help="The call that ends the agent's loop.")
@click.option(
    "--resume",
    metavar="WORDS",
    help="What takes the prompt's place to resume, such as '{prompt} --continue'.",
)
@click.option("--gateway", metavar="URL", help="COMMAND is a gateway, which serves this endpoint.")
@click.option("--model", metavar="NAME", help="The model to ask the gateway for.")
@click.option(
    "--header",
    "headers",
    metavar="'NAME: VALUE'",
    multiple=True,
    help="A header to send to the gateway; may repeat.",
)
@agent_option
@accept_option
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86_400, min_open=True),
    metavar="SECONDS",
    help="The limit for each run, and for a gateway's start.  [default: 60]",
)
@click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Runs of an agent at once.  [default: one per core, up to 4]",
)
@click.option("--out", type=PATH, metavar="DIR", help="A new or empty folder for the captures.")
@report_options
def command(
    words: tuple[str, ...],
    names: tuple[str, ...],
    listing: bool,
    timeout: float | None,
    jobs: int | None,
    out: Path | None,
    as_json: bool,
    markdown: bool,
    junit: Path | None,
    **options: Any,
) -> None:
    """Play the provider, send replies that agents tend to damage, and audit what is kept.

    \b
      wirewitness probe -- pi -p hi
      wirewitness probe -- python agent.py "Say hello"
      wirewitness probe --gateway http://127.0.0.1:4000/v1/messages \\
          --model m -- litellm --config config.yaml

    An agent runs once for each check, with made-up keys, a throwaway home and a copy of the
    current folder. No model is called.
    Exit status: 0 if no check fails, 1 if one does, 3 if none could be judged.
    """
    from wirewitness.probe import Target, probing, report
    from wirewitness.probe.checks import chosen
    from wirewitness.probe.target import TIMEOUT

    if as_json and markdown:
        raise click.UsageError("--json and --markdown do not go together.")
    _check_kind(options)
    checks = chosen(names, gateway=bool(options["gateway"]))
    if listing:
        return _list([(check.name, check.about) for check in checks], as_json)
    if not words:
        raise click.UsageError("Give the agent's command, as in: wirewitness probe -- pi -p hi")
    target = Target(words, timeout=timeout or TIMEOUT, **options)
    probing.validate(target)
    if junit:
        files.write_private(junit, b"")  # Fail before the agent runs; leave no old result.
    with like_ctrl_c("SIGTERM", "SIGHUP"), _with_notes():  # Either signal cleans up as Ctrl-C does.
        card = probing.probe(
            target,
            out or locate.new_capture_path(f"probe-{Path(words[0]).stem}"),
            names,
            jobs=jobs or probing.JOBS,
            on_result=_show_progress,
        )
    if sys.stderr.isatty():
        click.echo(CLEAR_LINE, err=True, nl=False)
    if junit:
        files.write_private(junit, report.junit(card).encode())
    if as_json:
        print_json(card.to_json())
    elif markdown:
        echo(report.markdown(card), end="")
    else:
        _print_summary(card)
    sys.exit(card.exit_status)


@contextmanager
def _with_notes() -> Iterator[None]:
    """Print what an interrupted probe has to say about the user's files."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        for note in getattr(interrupt, "__notes__", ()):
            say(printable(note))
        raise


def _check_kind(options: dict[str, Any]) -> None:
    for_agents = ("transcripts", "agent", "tool", "final_tool", "resume")
    if options["gateway"] and any(options[name] for name in for_agents):
        raise click.UsageError(
            "--transcript, --agent, --tool, --final-tool and --resume do not go with --gateway."
        )
    if not options["gateway"] and (options["model"] or options["headers"]):
        raise click.UsageError("--model and --header go with --gateway.")


def _list(checks: list[tuple[str, str]], as_json: bool) -> None:
    if as_json:
        print_json({"checks": [{"name": name, "about": about} for name, about in checks]})
    else:
        echo("\n".join(table(["check", "what is sent"], checks)))


def _show_progress(result: "Result") -> None:
    """Show the latest result on a terminal, in one line that the next result overwrites."""
    if result.capture and sys.stderr.isatty():
        click.echo(f"{CLEAR_LINE}{result.check.name}: {result.outcome}", err=True, nl=False)


def _print_summary(card: "Scorecard") -> None:
    from wirewitness.probe import report

    echo(f"{styled(card.headline, bold=True)} {report.setting(card)}".rstrip())
    for bug in card.bugs:
        echo("\n" + styled(report.title(bug), fg="red", bold=True))
        for label, text in report.entry(card, bug):
            echo(f"  {styled(label.ljust(9), dim=True)}{text}")
    echo("")
    for label, text in report.others(card):
        echo(f"{styled(label.ljust(9), fg=COLOURS[label])}{text}")
    echo("")
    for line in (*card.advice, f"The captures are in {card.folder}"):
        echo(printable(line))
