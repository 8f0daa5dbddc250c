"""`wirewitness run`: run an agent through the proxy and audit what it saved."""

import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wirewitness.basics import files, jsonio
from wirewitness.basics.text import printable
from wirewitness.capture import locate, open_capture
from wirewitness.cli.options import PATH
from wirewitness.cli.options.auditing import accept_option, agent_option, verbose_option
from wirewitness.cli.options.recording import capture_folder, recorder_options
from wirewitness.cli.output import say

if TYPE_CHECKING:
    from wirewitness.launch import Run


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND…")
@click.option(
    "--transcript",
    "transcripts",
    type=PATH,
    multiple=True,
    help="A file or folder that the agent will write; may repeat. Known agents need none.",
)
@agent_option
@accept_option
@click.option(
    "--fail-on-loss",
    is_flag=True,
    help="If the agent succeeds, exit as the audit does: 1 for a loss, 3 if inconclusive.",
)
@verbose_option
@click.option("--json", "as_json", is_flag=True, help="Report as one line of JSON, on stderr.")
@click.option("--json-file", type=PATH, help="Write that JSON to a file as well.")
@click.option("--playback", metavar="CAPTURE", help="Answer from a capture; reach no provider.")
@click.option("--timing", is_flag=True, help="With --playback, keep the recorded pace.")
@click.option("--strict", is_flag=True, help="With --playback, answer only unchanged requests.")
@recorder_options
def command(
    words: tuple[str, ...],
    transcripts: tuple[Path, ...],
    agent: str | None,
    accept: tuple[str, ...],
    fail_on_loss: bool,
    verbose: bool,
    as_json: bool,
    json_file: Path | None,
    playback: str | None,
    timing: bool,
    strict: bool,
    out: Path | None,
    **options: Any,
) -> None:
    """Run an agent through the proxy, find what it saved, and audit it.

    \b
      wirewitness run -- pi -p "What is 17*23?"
      wirewitness run --transcript chat.jsonl --fail-on-loss -- python agent.py

    The agent has the terminal, stdin and stdout. The report goes to stderr once it has ended, and
    the exit status is the agent's.
    """
    from wirewitness import launch
    from wirewitness.recorder import Settings, put_traffic_first

    if (timing or strict) and not playback:
        raise click.UsageError("--timing and --strict go with --playback.")
    if json_file and not (out and json_file.resolve().parent == out.resolve()):
        files.write_private(json_file, b"")  # Fail before the agent runs; leave no old verdict.
    put_traffic_first()
    with ExitStack() as stack:
        player = None
        if playback:
            from wirewitness.playback import Playback

            recorded = open_capture(locate.resolve(playback)[0])
            player = Playback(recorded, timing=timing, strict=strict)
            options["stand_in"] = stack.enter_context(player.provider()).port
        settings = Settings(
            stack.enter_context(capture_folder(out, Path(words[0]).stem)), **options
        )
        run = launch.run(
            words,
            settings,
            transcripts=transcripts,
            agent=agent,
            accept=accept,
            on_start=lambda _: locate.remember(settings.out),
        )
    from wirewitness.auditor.result import EXIT_STATUS

    unmatched = player.unmatched if player else []
    problems = [*unmatched, *run.problems]
    document = run.audit.to_json() | {"exit_status": run.status, "problems": problems}
    if json_file:
        files.write_private(json_file, jsonio.dumps(document) + b"\n")
    with suppress(OSError):  # After a hang-up there is no terminal to write to.
        click.echo(err=True)  # The agent may have left a line unfinished.
        if as_json:
            click.echo(jsonio.dumps(document), err=True)
        else:
            _report(run, problems, verbose)
    verdict = run.audit.exit_status or (EXIT_STATUS["inconclusive"] if unmatched else 0)
    sys.exit(run.status or (verdict if fail_on_loss else 0))


def _report(run: "Run", problems: list[str], verbose: bool) -> None:
    from wirewitness.auditor import report
    from wirewitness.launch.verdict import with_problems

    report.terminal(with_problems(run.audit, problems), sys.stderr, verbose=verbose)
    if run.status:
        say(f"The agent exited with status {run.status}.")
    if run.survivors:
        say(
            f"Still running, and no longer recorded: {printable(', '.join(run.survivors))}. A"
            " process of ours passes that traffic on unopened, and ends when it is not needed."
        )
    say(f"The capture is in {run.capture}")
