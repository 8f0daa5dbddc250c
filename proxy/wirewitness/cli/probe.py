"""`wirewitness probe`: test what an agent keeps, with no key and no network."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wirewitness import files
from wirewitness.capture import locate
from wirewitness.cli.options import PATH
from wirewitness.cli.options.auditing import accept_option, agent_option, report_options
from wirewitness.cli.output import echo, print_json, styled, table
from wirewitness.interrupts import like_ctrl_c
from wirewitness.text import printable

if TYPE_CHECKING:
    from wirewitness.probe import Result, Scorecard

COLOURS = {"pass": "green", "fail": "red", "skipped": "yellow"}


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, metavar="-- COMMAND…")
@click.option("--check", "names", metavar="NAME", multiple=True, help="Only this one; may repeat.")
@click.option("--list", "listing", is_flag=True, help="List the checks, and run nothing.")
@click.option(
    "--transcript",
    "transcripts",
    type=PATH,
    multiple=True,
    help="A file or folder that the agent writes; may repeat. Known agents need none.",
)
@click.option(
    "--copy",
    "copies",
    type=PATH,
    multiple=True,
    help="Configuration to copy into the throwaway home; may repeat.",
)
@agent_option
@accept_option
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86_400, min_open=True),
    metavar="SECONDS",
    help="The limit for each run.  [default: 60]",
)
@click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Runs at once, where they share no file.  [default: one per core, up to 4]",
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
      wirewitness probe --transcript chat.jsonl -- python agent.py

    The agent runs once for each check, with made-up keys and a throwaway home. No model is called.
    Exit status: 0 if no check fails, 1 if one does, 3 if none could be judged.
    """
    from wirewitness.probe import Subject, probing, report
    from wirewitness.probe.subject import TIMEOUT

    if as_json and markdown:
        raise click.UsageError("--json and --markdown do not go together.")
    checks = probing.chosen(names)
    if listing:
        return _list([(check.name, check.about) for check in checks], as_json)
    if not words:
        raise click.UsageError("Give the agent's command, as in: wirewitness probe -- pi -p hi")
    subject = Subject(words, timeout=timeout or TIMEOUT, **options)
    probing.validate(subject)
    if junit:
        files.write_private(junit, b"")  # Fail before the agent runs; leave no old result.
    width = max(len(check.name) for check in checks)
    quiet = as_json or markdown
    with like_ctrl_c("SIGTERM", "SIGHUP"):  # The agents end, and the user's files are put back.
        card = probing.probe(
            subject,
            out or locate.new_capture_path(f"probe-{Path(words[0]).stem}"),
            names,
            jobs=jobs or probing.JOBS,
            on_result=lambda result: None if quiet else _print_result(result, width),
        )
    if junit:
        files.write_private(junit, report.junit(card).encode())
    if as_json:
        print_json(card.to_json())
    elif markdown:
        echo(report.markdown(card), end="")
    else:
        _print_summary(card)
    sys.exit(card.exit_status)


def _list(checks: list[tuple[str, str]], as_json: bool) -> None:
    if as_json:
        print_json({"checks": [{"name": name, "about": about} for name, about in checks]})
    else:
        echo("\n".join(table(["check", "what is sent"], checks)))


def _print_result(result: "Result", width: int) -> None:
    from wirewitness.probe.report import why

    outcome = styled(result.outcome.ljust(7), fg=COLOURS[result.outcome])
    reason = styled(why(result), dim=result.outcome == "skipped")
    echo(f"{outcome}  {result.check.name:<{width}}  {reason}".rstrip())


def _print_summary(card: "Scorecard") -> None:
    from wirewitness.probe import report

    for result in card.failures:
        echo("\n" + styled(result.check.name, fg="red", bold=True))
        for label, text in report.details(card, result):
            echo(f"  {styled(label.ljust(9), dim=True)}{text}")
    echo(f"\n{styled(card.headline, bold=True)} {report.setting(card)}".rstrip())
    for line in (*card.advice, f"The captures are in {card.folder}"):
        echo(printable(line))
